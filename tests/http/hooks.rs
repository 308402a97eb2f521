//! `POST /hooks`.

use std::fs;

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::{eventually, kill_and_wait};

fn event(id: &str, agent: impl Into<Value>, run: impl Into<Value>) -> Value {
    let (time, agent, run) = (jiff::Timestamp::now(), agent.into(), run.into());
    json!({"id": id, "time": time, "agent": agent, "run": run, "kind": "claude", "hook": {"event": "Stop"}})
}

fn hook_ids(server: &Server) -> Vec<Value> {
    let hooks = server.sandbox.all_events().into_iter().filter(|event| event["type"] == "hook");
    hooks.map(|event| event["id"].clone()).collect()
}

#[test]
fn an_event_is_applied_once_however_often_it_is_posted() {
    let server = Server::start();
    for id in ["one", "one", "two", "one"] {
        assert_eq!(server.post("/hooks", event(id, "a", "r")).ok(), json!({}));
    }
    assert_eq!(hook_ids(&server), ["one", "two"]);
}

#[test]
fn an_event_that_was_answered_survives_a_kill() {
    let mut server = Server::start();
    let ids = ["1", "2", "3", "4", "5"];
    for id in ids {
        let daemon = server.sandbox.daemon_pid();
        server.post("/hooks", event(id, "a", "r")).ok();
        kill_and_wait(daemon);
        server.start_daemon();
    }
    assert_eq!(hook_ids(&server), ids);
}

#[test]
fn an_event_that_cannot_be_stored_is_not_answered_as_taken() {
    let server = Server::start();
    let spool = server.sandbox.home.join("spool");
    let _ = fs::remove_dir(&spool);
    fs::write(spool, "in the way").unwrap();
    server.post("/hooks", event("one", "a", "r")).error(503, "unavailable");
}

#[test]
fn a_bare_payload_belongs_to_the_tokens_run_and_keeps_no_output() {
    let server = Server::start();
    let token = server.start_agent("a");
    let output = format!("{}\\ud83d", "private ".repeat(300_000));
    let payload = format!(r#"{{"hook_event_name": "PostToolUse", "tool_response": "{output}"}}"#);
    assert_eq!(server.send_as(&token, "POST /hooks", payload).ok(), json!({}));
    let event = server.sandbox.nth_event("a", "hook", 1);
    assert_eq!(event["run"], server.sandbox.status("a")["run"]);
    assert!(!event.to_string().contains("private"));
}

#[test]
fn a_bare_payload_with_the_users_token_is_named_for_its_session() {
    let server = Server::start();
    server.post("/hooks", json!({"hook_event_name": "Stop", "session_id": "45d7ebc3-0000"})).ok();
    server.sandbox.nth_event("claude-45d7ebc3", "hook", 1);
}

#[test]
fn a_runs_token_posts_no_other_runs_events() {
    let server = Server::start();
    let token = server.start_agent("a");
    let run = server.sandbox.status("a")["run"].clone();
    for other in [event("x", "b", run.clone()), event("y", "a", "other"), event("z", "b", ())] {
        server.send_as(&token, "POST /hooks", other).error(403, "forbidden");
    }
    server.sandbox.ok(&["restart", "a"]);
    server
        .send_as(&token, "POST /hooks", event("next", "a", server.sandbox.status("a")["run"].clone()))
        .error(403, "forbidden");
    server.send_as(&token, "POST /hooks", event("late", "a", run)).ok();
    assert_eq!(eventually("the event", || Some(hook_ids(&server)).filter(|ids| !ids.is_empty())), ["late"]);
}

#[test]
fn a_posted_events_text_is_capped_and_its_time_is_not_in_the_future() {
    let server = Server::start();
    let (mut posted, long) = (event("one", "a", "r"), "\u{1}".repeat(300));
    let task = json!({"id": long, "type": long, "status": long, "agent_type": long});
    posted["hook"] = json!({
        "event": "Stop", "prompt": long.repeat(100), "cwd": long.repeat(100), "tool_response": "private",
        "background_tasks": vec![task; 300],
    });
    posted["time"] = json!("2999-01-01T00:00:00Z");
    server.post("/hooks", posted).ok();
    let stored = server.sandbox.nth_event("a", "hook", 1);
    assert_eq!(stored["data"]["prompt"].as_str().unwrap().chars().count(), 8000);
    assert_eq!(stored["data"]["background_tasks"].as_array().unwrap().len(), 200);
    assert!(stored["data"].get("tool_response").is_none());
    assert!(stored["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() <= jiff::Timestamp::now());
}

#[test]
fn what_is_no_event_is_refused_for_good() {
    let server = Server::start();
    let events = [event("", "a", "r"), event(&"x".repeat(65), "a", "r"), event("id", "../a", "r")];
    let texts =
        ["", "{", "[]", "{}", "7", r#"{"hook_event_name": 1}"#, &"[".repeat(10_000)].map(String::from);
    for body in texts.into_iter().chain(events.map(|event| event.to_string())) {
        server.post("/hooks", body).error(400, "usage");
    }
    assert!(hook_ids(&server).is_empty());
}
