//! One test's corner of the lab's mock model.

use std::path::{Path, PathBuf};
use std::{env, fs};

use jiff::Timestamp;
use serde::Deserialize;

use crate::support::eventually;

pub struct Model {
    pub url: String,
    folder: PathBuf,
}

#[derive(Debug, Deserialize)]
pub struct Request {
    #[serde(rename = "t")]
    seconds: f64,
    pub model: String,
    /// The directive that the model acted on.
    pub mode: String,
    #[serde(rename = "conv")]
    conversation: Vec<(String, String)>,
}

impl Model {
    pub fn new() -> Self {
        let variable = |name| env::var(name).expect("these tests run only inside the lab: use lab/test");
        let tag = format!("test-{:x}", fastrand::u64(..));
        let folder = Path::new(&variable("LAB_MODEL_LOGS")).join(&tag);
        fs::create_dir(&folder).unwrap();
        Self { url: format!("{}/t/{tag}", variable("LAB_MODEL_URL")), folder }
    }

    /// A corner of its own, whose address has this ending.
    pub fn beside(&self, ending: &str) -> Self {
        let folder = PathBuf::from(format!("{}{ending}", self.folder.display()));
        fs::create_dir(&folder).unwrap();
        Self { url: format!("{}{ending}", self.url), folder }
    }

    /// Ends every fault, from the next request on.
    pub fn lift(&self) {
        fs::write(self.folder.join("lifted"), "").unwrap();
    }

    /// Every request so far, leaving out those that the CLI makes for its own purposes.
    pub fn requests(&self) -> Vec<Request> {
        let log = fs::read_to_string(self.folder.join("req.jsonl")).unwrap_or_default();
        let requests = log.lines().filter_map(|line| serde_json::from_str::<Request>(line).ok());
        requests.filter(|request| request.mode != "side").collect()
    }

    pub fn modes(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.mode).collect()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("the model has had no request")
    }

    /// Waits for a request that is handled in that mode.
    #[track_caller]
    pub fn first(&self, mode: &str) -> Request {
        eventually(&format!("a request for `{mode}`"), || {
            self.requests().into_iter().find(|it| it.mode == mode)
        })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let last = self.requests().pop().map(|request| request.conversation).unwrap_or_default();
            eprintln!("the model acted on {:.300}, last in:", self.modes().join(" "));
            for (kind, text) in &last[last.len().saturating_sub(10)..] {
                eprintln!("  {kind}: {:.300}", text.replace('\n', " "));
            }
        }
    }
}

impl Request {
    /// When it came, to the whole second before.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(self.seconds as i64).unwrap()
    }

    pub fn last_result(self) -> String {
        self.conversation.into_iter().rfind(|(kind, _)| kind == "result").expect("a tool's result").1
    }

    pub fn holds(&self, text: &str) -> bool {
        self.conversation.iter().any(|(_, said)| said.contains(text))
    }
}
