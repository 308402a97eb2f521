//! Requests that are too large, too slow or too many.

use std::io::{Read, Write};

use crate::server::{Reply, Server};
use crate::support::until;

const LARGEST_BODY: usize = 4 << 20;

#[test]
fn a_body_declared_too_large_is_refused_before_it_is_sent() {
    let server = Server::start();
    let stream = server.open("POST /hooks", &[("Content-Length", &(LARGEST_BODY + 1).to_string())]);
    Reply::read(stream).error(413, "too_large");
}

#[test]
fn a_body_at_the_limit_is_taken() {
    let payload = r#"{"hook_event_name": "Stop"}"#;
    Server::start().post("/hooks", payload.to_owned() + &" ".repeat(LARGEST_BODY - payload.len())).ok();
}

#[test]
fn a_body_that_grows_too_large_is_refused() {
    let server = Server::start();
    let mut stream = server.open("POST /hooks", &[("Transfer-Encoding", "chunked")]);
    let _ = write!(stream, "{:x}\r\n{}\r\n", LARGEST_BODY + 1, " ".repeat(LARGEST_BODY + 1));
    Reply::read(stream).error(413, "too_large");
}

#[test]
fn a_body_is_not_waited_for_without_a_token() {
    let server = Server::start();
    let stream = server.open("POST /hooks", &[("Content-Length", "10"), ("Authorization", "")]);
    Reply::read(stream).error(401, "unauthorized");
}

#[test]
fn a_head_that_is_too_large_is_refused() {
    assert_eq!(Server::start().send("GET /health", &[("Cookie", &"x".repeat(100_000))], "").status, 431);
}

#[test]
fn clients_that_stall_are_dropped_and_hold_up_nobody() {
    let server = Server::start();
    let (silent, mut half) = (server.connect(), server.connect());
    half.write_all(b"GET /health HTTP/1.1\r\nHo").unwrap();
    let bodiless = server.open("POST /hooks", &[("Content-Length", "10")]);
    server.get("/api/v1/agents").ok();
    for mut stream in [silent, half] {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    Reply::read(bodiless).error(408, "timed_out");
}

#[test]
fn a_connection_too_many_is_turned_away_and_the_command_line_still_works() {
    let server = Server::start();
    server.start_agent("a");
    // These wait for as long as they are open, because the agent is never idle.
    let body = r#"{"when_idle": true}"#;
    let wait = |_| {
        let mut stream =
            server.open("POST /api/v1/agents/a/restart", &[("Content-Length", &body.len().to_string())]);
        stream.write_all(body.as_bytes()).unwrap();
        stream
    };
    let open: Vec<_> = (0..256).map(wait).collect();
    Reply::read(server.connect()).error(503, "unavailable");
    assert_eq!(server.sandbox.status("a")["state"], "running");
    drop(open);
    until("room again", || server.get("/health").status == 200);
}
