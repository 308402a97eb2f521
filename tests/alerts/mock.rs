//! A webhook on loopback that answers as it is told to, and remembers what it was sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::support::eventually;

/// In the path of every mock's address.
pub const SECRET: &str = "T0ps3cretT0ken";

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Status(u16),
    /// With one more header.
    With(u16, String),
    HangUp,
    Silence,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub head: String,
    pub body: String,
    pub answer: Answer,
    pub at: Instant,
}

impl Post {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[derive(Default)]
struct State {
    /// The last is repeated.
    script: Vec<Answer>,
    posts: Vec<Post>,
    is_over: bool,
}

pub struct Mock {
    pub url: String,
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn answering(script: &[Answer]) -> Self {
        Self::new(script, None)
    }

    pub fn secure(tls: ServerConfig) -> Self {
        Self::new(&[Answer::Status(200)], Some(Arc::new(tls)))
    }

    fn new(script: &[Answer], tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(Mutex::new(State { script: script.into(), ..State::default() }));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mock = Self { url: format!("{scheme}://{address}/{SECRET}"), address, state: state.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.lock().unwrap().is_over) {
                let (state, tls) = (state.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &state),
                    None => serve(stream, &state),
                });
            }
        });
        mock
    }

    pub fn status(status: u16) -> Self {
        Self::answering(&[Answer::Status(status)])
    }

    pub fn recover(&self) {
        self.state.lock().unwrap().script = vec![Answer::Status(200)];
    }

    /// Its table in `config.toml`, with `more` settings.
    pub fn table(&self, more: &str) -> String {
        format!("[[alerts]]\nwebhook = '{}'\n{more}\n", self.url)
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().unwrap().posts.clone()
    }

    #[track_caller]
    pub fn nth(&self, count: usize) -> Post {
        eventually(&format!("post number {count}"), || self.posts().into_iter().nth(count - 1))
    }

    /// The agent of each alert that it took, repeats included.
    pub fn taken(&self) -> Vec<String> {
        let taken = self.posts().into_iter().filter(|post| post.answer == Answer::Status(200));
        taken.map(|post| post.json()["agent"].as_str().unwrap_or("-").into()).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_over = true;
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    if head.is_empty() {
        return Ok(());
    }
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let answer = {
        let State { script, posts, .. } = &mut *state.lock().unwrap();
        let answer = if script.len() > 1 { script.remove(0) } else { script[0].clone() };
        let body = String::from_utf8(body).unwrap();
        posts.push(Post { head, body, answer: answer.clone(), at: Instant::now() });
        answer
    };
    let (status, header) = match answer {
        Answer::Status(status) => (status, String::new()),
        Answer::With(status, header) => (status, header + "\r\n"),
        Answer::HangUp => return Ok(()),
        Answer::Silence => return reader.read(&mut [0]).map(drop),
    };
    // As a careless server's would, the answer quotes the path.
    let length = SECRET.len();
    reader.get_mut().write_all(
        format!("HTTP/1.1 {status} X\r\n{header}content-length: {length}\r\n\r\n{SECRET}").as_bytes(),
    )
}
