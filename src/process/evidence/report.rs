//! `report.json`: everything that was found. The summary is written from it.

use jiff::Timestamp;
use serde::Serialize;

use super::Request;
use super::cause::{self, Cause, Kind};
use super::sample::{SampledProcess, Tree};
use crate::model::text::{count, one_line};
use crate::model::{Event, Exit, Identity, Name, RunId};
use crate::sys::inspect::{NO_MINIDUMP, Refusal, Stack};

pub const SUMMARY: &str = "summary.txt";
pub const REPORT: &str = "report.json";
pub const SCREEN: &str = "screen.txt";
pub const OUTPUT: &str = "output.txt";
pub const STACKS: &str = "stacks.txt";
pub const DUMP: &str = "process.dmp";
/// The file that a folder has if its process was dumped.
pub const DUMPED: &str = if NO_MINIDUMP.is_some() { STACKS } else { DUMP };
/// The report is last, so that a folder removed file by file is recognised until it is gone.
pub const FILES: [&str; 6] = [DUMP, STACKS, OUTPUT, SCREEN, SUMMARY, REPORT];

#[derive(Serialize)]
pub struct Report {
    pub agent: Option<Name>,
    pub run: Option<RunId>,
    pub time: Timestamp,
    pub reason: String,
    pub why: String,
    pub cause: String,
    pub cause_kind: Kind,
    /// The main process, unless it had ended.
    pub pid: Option<u32>,
    pub exit: Option<Exit>,
    pub dump: Option<Dumped>,
    pub missing: Vec<Missing>,
    #[serde(rename = "processes", serialize_with = "processes")]
    pub tree: Tree,
    pub events: Vec<Event>,
    #[serde(skip)]
    culprit: Option<u32>,
}

fn processes<S: serde::Serializer>(tree: &Tree, serializer: S) -> Result<S::Ok, S::Error> {
    tree.processes.serialize(serializer)
}

#[derive(Serialize)]
pub struct Dumped {
    pub pid: u32,
    /// The longest that any thread was held, in seconds.
    pub paused: f64,
}

#[derive(Serialize)]
pub struct Missing {
    pub part: String,
    #[serde(flatten)]
    pub refusal: Refusal,
}

impl Report {
    pub fn new(request: &Request, tree: Tree) -> Self {
        let mut report = Self {
            agent: request.agent.clone(),
            run: request.run.clone(),
            time: Timestamp::now(),
            reason: one_line(&request.reason),
            why: one_line(&request.why),
            cause: String::new(),
            cause_kind: Kind::Unknown,
            pid: request
                .process
                .as_ref()
                .map(|main| main.pid)
                .filter(|pid| tree.identities.contains_key(pid)),
            exit: request.exit,
            dump: None,
            missing: Vec::new(),
            tree,
            events: request.events.clone(),
            culprit: None,
        };
        report.note_gaps();
        report.conclude();
        report
    }

    fn note_gaps(&mut self) {
        let mut refused = Vec::<(Refusal, Vec<String>)>::new();
        for process in &self.tree.processes {
            let Some(refusal) = &process.refusal else { continue };
            match refused.iter_mut().find(|(known, _)| known == refusal) {
                Some((_, pids)) => pids.push(process.pid.to_string()),
                None => refused.push((refusal.clone(), vec![process.pid.to_string()])),
            }
        }
        for (refusal, pids) in refused {
            self.note_missing(&format!("the exact waits of pid {}", pids.join(", ")), refusal);
        }
        if self.tree.left_out > 0 {
            self.note_missing(
                &count(self.tree.left_out, "more process"),
                Refusal::because("the tree is too large"),
            );
        }
    }

    fn conclude(&mut self) {
        let Cause { kind, line, culprit, .. } = match self.pid {
            Some(pid) => cause::of_tree(&self.tree.processes, pid, self.reason == "stalled"),
            None => cause::of_end(self.exit),
        };
        self.cause_kind = kind;
        // A process that waits for its prompt is what a usage limit looks like, and explains nothing.
        self.cause = if self.reason == "limited" {
            "it was waiting for its usage limit to reset".into()
        } else {
            line
        };
        self.culprit = culprit;
    }

    pub fn note_missing(&mut self, part: &str, refusal: Refusal) {
        if part == DUMP {
            self.dump = None;
        }
        self.missing.push(Missing { part: part.to_owned(), refusal });
    }

    pub fn process(&self, pid: u32) -> Option<&SampledProcess> {
        self.tree.processes.iter().find(|process| process.pid == pid)
    }

    /// The processes to try to dump: the culprit, and then the main process, which may be the only one that
    /// Yama lets us trace.
    pub fn to_dump(&self) -> Vec<Identity> {
        let pids = self.culprit.filter(|pid| Some(*pid) != self.pid).into_iter().chain(self.pid);
        pids.filter_map(|pid| self.tree.identities.get(&pid).cloned()).collect()
    }

    /// Stacks tell a lock from a condition where the kernel's view cannot.
    pub fn refine_with_stacks(&mut self, pid: u32, stacks: &[Stack]) {
        let dumped = self.tree.processes.iter_mut().filter(|process| process.pid == pid);
        for thread in dumped.flat_map(|process| &mut process.threads) {
            let stack = stacks.iter().find(|stack| stack.thread == thread.now.id);
            thread.taking_lock = stack.is_some_and(cause::is_taking_lock);
        }
        self.conclude();
    }
}
