//! The stream of events.

use std::fs;

use serde_json::json;

use crate::server::Server;
use crate::support::until;

#[test]
fn the_stream_gives_the_whole_log_and_then_what_happens_next() {
    let server = Server::start();
    // More than a page.
    let spool = server.sandbox.home.join("spool");
    fs::create_dir_all(&spool).unwrap();
    for id in 0..2100 {
        let time = jiff::Timestamp::now();
        let event = json!({"id": id.to_string(), "time": time, "kind": "claude", "hook": {"event": "Stop"}});
        fs::write(spool.join(".new"), event.to_string()).unwrap();
        fs::rename(spool.join(".new"), spool.join(format!("{id:04}.json"))).unwrap();
    }
    let log = server.sandbox.all_events();
    assert_eq!(log.len(), 2100);
    let mut stream = server.get("/api/v1/events");
    assert!(stream.head.contains("text/event-stream"));
    log.iter().for_each(|event| assert_eq!(stream.next_event(), *event));
    server.start_agent("a");
    assert_eq!(stream.next_event(), server.sandbox.all_events()[2100]);
}

#[test]
fn a_stream_resumes_after_its_last_event_even_with_a_new_daemon() {
    let mut server = Server::start();
    server.start_agent("a");
    let mut stream = server.get("/api/v1/events");
    let seq = stream.next_event()["seq"].to_string();
    let second = stream.next_event();
    server.sandbox.ok(&["daemon", "stop"]);
    server.start_daemon();
    assert_eq!(server.get(&format!("/api/v1/events?after={seq}")).next_event(), second);
    assert_eq!(
        server.send("GET /api/v1/events?after=0", &[("Last-Event-ID", &seq)], "").next_event(),
        second
    );
    server.send("GET /api/v1/events", &[("Last-Event-ID", "x")], "").error(400, "usage");
}

#[test]
fn a_stream_can_follow_one_agent_that_is_yet_to_start() {
    let server = Server::start();
    let mut stream = server.get("/api/v1/events?agent=b");
    server.start_agent("a");
    server.start_agent("b");
    assert_eq!(stream.next_event()["agent"], "b");
}

#[test]
fn followers_are_limited_and_leave_room_for_hooks() {
    let server = Server::start();
    let mut streams: Vec<_> = (0..64).map(|_| server.get("/api/v1/events?agent=quiet")).collect();
    assert!(streams.iter().all(|stream| stream.status == 200));
    server.get("/api/v1/events").error(503, "unavailable");
    server.post("/hooks", json!({"hook_event_name": "Stop"})).ok();
    streams.pop();
    until("room for another", || server.get("/api/v1/events").status == 200);
}
