//! A daemon that listens, and a client plain enough to send what a library would not.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Sandbox, eventually};

pub struct Server {
    pub sandbox: Sandbox,
    pub address: String,
    pub token: String,
}

impl Server {
    pub fn start() -> Self {
        Self::with("")
    }

    /// With more lines for `config.toml`, which begin under `[daemon]`.
    pub fn with(config: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.configure(&format!("[daemon]\nlisten = \"127.0.0.1:0\"\n{config}"));
        let token = sandbox.ok(&["daemon", "token"]).trim().to_owned();
        let mut server = Self { sandbox, address: String::new(), token };
        server.start_daemon();
        server
    }

    pub fn start_daemon(&mut self) {
        self.sandbox.ok(&["daemon", "start"]);
        self.address = self.sandbox.json(&["daemon", "status"])["listen"].as_str().unwrap().to_owned();
    }

    /// Starts an agent that only waits, and returns its run's token.
    pub fn start_agent(&self, name: &str) -> String {
        let script = format!("echo \"$SHEEPDOG_TOKEN\" > {name}.token; echo ready; exec sleep 600");
        self.sandbox.start_script(name, &[], &script);
        let read = || Some(self.sandbox.read(&format!("{name}.token")).strip_suffix('\n')?.to_owned());
        eventually("the run's token", read)
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        stream
    }

    /// Sends a head such as `GET /health`, with `Host` and the user's token unless `headers` has
    /// them. A header with an empty value is left out.
    pub fn open(&self, line: &str, headers: &[(&str, &str)]) -> TcpStream {
        let bearer = format!("Bearer {}", self.token);
        let usual = [("Host", self.address.as_str()), ("Authorization", &bearer)];
        let usual = usual.into_iter().filter(|(key, _)| headers.iter().all(|(given, _)| given != key));
        let all = usual.chain(headers.iter().copied()).filter(|(_, value)| !value.is_empty());
        let fields: String = all.map(|(key, value)| format!("{key}: {value}\r\n")).collect();
        let mut stream = self.connect();
        stream.write_all(format!("{line} HTTP/1.1\r\n{fields}\r\n").as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let length = body.len().to_string();
        let mut stream = self.open(line, &[headers, &[("Content-Length", &length)]].concat());
        // A refusal may come before the body has gone.
        let _ = stream.write_all(body.as_bytes());
        Reply::read(stream)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), &[], "")
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.send(&format!("POST {path}"), &[], &body.to_string())
    }

    pub fn send_as(&self, token: &str, line: &str, body: impl ToString) -> Reply {
        self.send(line, &[("Authorization", &format!("Bearer {token}"))], &body.to_string())
    }

    /// Each route in the OpenAPI document, as a request line about `agent`.
    pub fn routes(&self, agent: &str) -> Vec<String> {
        let document = self.get("/api/v1/openapi.json").ok();
        let paths = document["paths"].as_object().unwrap().iter();
        let lines = paths.flat_map(|(path, item)| {
            let line =
                |method: &String| format!("{} {}", method.to_uppercase(), path.replace("{name}", agent));
            item.as_object().unwrap().keys().map(line)
        });
        lines.collect()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub rest: BufReader<TcpStream>,
}

impl Reply {
    pub fn read(stream: TcpStream) -> Self {
        let (mut rest, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(rest.read_line(&mut head).unwrap() > 0, "the answer ends after {head:?}");
        }
        Self { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), rest }
    }

    #[track_caller]
    pub fn text(mut self, status: u16, r#type: &str) -> String {
        let length = self.head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.rest.read_exact(&mut body).unwrap();
        let body = String::from_utf8(body).unwrap();
        assert!(self.status == status && self.head.contains(r#type), "{}{body}", self.head);
        body
    }

    #[track_caller]
    fn json(self, status: u16) -> Value {
        serde_json::from_str(&self.text(status, "application/json")).unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.json(200)
    }

    /// Asserts the status and the error's code, and returns its message.
    #[track_caller]
    pub fn error(self, status: u16, code: &str) -> String {
        let body = self.json(status);
        assert_eq!(body["error"]["code"], code, "{body}");
        body["error"]["message"].as_str().unwrap().to_owned()
    }

    /// The next server-sent event. Each is sent as one chunk, so the chunks' sizes are lines to skip.
    pub fn next_event(&mut self) -> Value {
        let mut lines = (&mut self.rest).lines().map(Result::unwrap);
        let mut field = |name| lines.find_map(|line| line.strip_prefix(name).map(String::from)).unwrap();
        let (id, event): (_, Value) = (field("id: "), serde_json::from_str(&field("data: ")).unwrap());
        assert_eq!(id, event["seq"].to_string());
        event
    }
}
