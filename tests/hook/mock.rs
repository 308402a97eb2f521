//! A loopback server that answers as it is told to, and remembers what it was sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::scene::label;

#[derive(Clone, Debug)]
pub enum Answer {
    /// An error's message quotes the request's head, as a careless server's might.
    Status(u16),
    Redirect(String),
    HangUp,
    Silence,
    /// A head that never ends, a byte at a time.
    Drip,
}

#[derive(Clone, Debug)]
pub struct Post {
    /// In lower case.
    pub head: String,
    pub event: Value,
    pub answer: Answer,
}

#[derive(Default)]
struct State {
    /// The last is repeated.
    script: Mutex<Vec<Answer>>,
    posts: Mutex<Vec<Post>>,
    is_over: AtomicBool,
}

pub struct Mock {
    pub url: String,
    state: Arc<State>,
}

impl Mock {
    pub fn answering(script: &[Answer]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        mock.answer(script);
        let state = mock.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.is_over.load(Ordering::SeqCst))
            {
                let state = state.clone();
                thread::spawn(move || serve(&stream, &state));
            }
        });
        mock
    }

    pub fn status(status: u16) -> Self {
        Self::answering(&[Answer::Status(status)])
    }

    pub fn answer(&self, script: &[Answer]) {
        *self.state.script.lock().unwrap() = script.to_vec();
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.posts.lock().unwrap().clone()
    }

    /// The labels of the events that it took, less repeats, as a daemon would apply them.
    pub fn taken(&self) -> Vec<String> {
        let mut ids = std::collections::HashSet::new();
        let taken = self.posts().into_iter().filter(|post| matches!(post.answer, Answer::Status(200..300)));
        taken.filter(|post| ids.insert(post.event["id"].to_string())).map(|post| label(&post.event)).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.is_over.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(&self.url["http://".len()..]);
    }
}

fn serve(mut stream: &TcpStream, state: &State) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let answer = {
        let mut script = state.script.lock().unwrap();
        if script.len() > 1 { script.remove(0) } else { script[0].clone() }
    };
    let event = serde_json::from_slice(&body).unwrap_or_default();
    state.posts.lock().unwrap().push(Post { head: head.clone(), event, answer: answer.clone() });
    let mut reply = |status: u16, header: &str, body: &str| {
        let length = body.len();
        stream.write_all(
            format!("HTTP/1.1 {status} X\r\n{header}content-length: {length}\r\n\r\n{body}").as_bytes(),
        )
    };
    match answer {
        Answer::Status(200) => reply(200, "", r#"{"decision": "block"}"#),
        Answer::Status(status) => {
            let message = head.lines().find(|line| line.starts_with("authorization"));
            reply(status, "", &json!({"error": {"message": message}}).to_string())
        }
        Answer::Redirect(url) => reply(307, &format!("location: {url}\r\n"), ""),
        Answer::HangUp => Ok(()),
        Answer::Silence => reader.read(&mut [0]).map(drop),
        Answer::Drip => {
            b"HTTP/1.1 200 OK\r\nslow: ".iter().chain(std::iter::repeat(&b'x')).try_for_each(|byte| {
                thread::sleep(Duration::from_millis(20));
                stream.write_all(&[*byte])
            })
        }
    }
}
