//! Looking at agents and acting on them.

use serde_json::json;

use crate::server::Server;
use crate::support::{as_pid, is_alive, steady, until};

#[test]
fn queries_answer_as_the_command_line_does() {
    let server = Server::with("[slots.build]\ncapacity = 2");
    let (token, sandbox) = (server.start_agent("a"), &server.sandbox);
    sandbox.wait_for_screen("a", "ready");
    let start = json!({"hook_event_name": "SubagentStart", "agent_id": "s1", "agent_type": "builder"});
    server.send_as(&token, "POST /hooks", start).ok();
    sandbox.nth_event("a", "subagent.started", 1);
    sandbox.ok(&["dump", "a"]);
    for (path, command) in [
        ("agents", &["ls"][..]),
        ("agents?all=true", &["ls", "--all"]),
        ("agents/a", &["status", "a"]),
        ("agents/a/screen", &["screen", "a"]),
        ("subagents", &["subagents"]),
        ("subagents?agent=a", &["subagents", "a"]),
        ("slots", &["slot", "ls"]),
        ("orphans", &["orphans"]),
        ("evidence", &["evidence"]),
        ("evidence?agent=a", &["evidence", "a"]),
    ] {
        let mut answer = server.get(&format!("/api/v1/{path}")).ok();
        assert!(answer != json!([]) || path == "orphans", "{path}");
        if path.starts_with("evidence") {
            let files = answer[0].as_object_mut().unwrap().remove("files").unwrap();
            assert_eq!(files[0], "summary.txt");
        }
        assert_eq!(steady(answer), steady(sandbox.json(command)), "{path}");
    }
}

#[test]
fn an_unknown_agent_is_not_found() {
    let server = Server::start();
    let queries = ["GET /api/v1/subagents?agent=ghost".into(), "GET /api/v1/evidence?agent=ghost".into()];
    for route in server.routes("ghost").into_iter().filter(|route| route.contains("ghost")).chain(queries) {
        let body = match route.rsplit('/').next() {
            Some("send") => r#"{"text": "hi"}"#,
            Some("tasks") => r#"{"prompt": "hi"}"#,
            Some("answer") => r#"{"id": "1", "option": "Yes"}"#,
            _ => "",
        };
        server.send(&route, &[], body).error(404, "not_found");
    }
}

#[test]
fn an_agent_can_be_restarted_stopped_and_started() {
    let server = Server::start();
    server.start_agent("a");
    server.post("/api/v1/agents/a/start", "").error(409, "running");
    let first = server.sandbox.pid("a");
    let second = as_pid(&server.post("/api/v1/agents/a/restart", json!({"fresh": true})).ok()["pid"]);
    assert!(!is_alive(first) && is_alive(second));
    assert_eq!(server.post("/api/v1/agents/a/stop", "").ok()["phase"], "stopped");
    assert!(!is_alive(second));
    assert!(is_alive(as_pid(&server.post("/api/v1/agents/a/start", "").ok()["pid"])));
}

#[test]
fn a_start_that_cannot_execute_the_command_is_an_error() {
    let server = Server::start();
    let dir = server.sandbox.write("gone/file", "").with_file_name("");
    server.sandbox.ok(&["start", "a", "--dir", "gone", "--", "sleep", "600"]);
    server.post("/api/v1/agents/a/stop", "").ok();
    std::fs::remove_dir_all(dir).unwrap();
    assert!(server.post("/api/v1/agents/a/start", "").error(422, "not_started").contains("is gone"));
}

#[test]
fn a_pause_lasts_until_unpause_or_for_its_length() {
    let server = Server::start();
    server.start_agent("a");
    assert_eq!(server.post("/api/v1/agents/a/pause", "").ok()["paused"], true);
    assert_eq!(server.post("/api/v1/agents/a/unpause", "").ok()["paused"], false);
    assert_eq!(server.post("/api/v1/agents/a/pause", json!({"for": 0.2})).ok()["paused"], true);
    until("the pause to end", || server.get("/api/v1/agents/a").ok()["paused"] == false);
}

#[test]
fn send_types_a_line_and_refuses_when_it_cannot() {
    let server = Server::start();
    server.sandbox.start_script("a", &[], "echo ready; read line; echo \"$line\" > got; exec sleep 600");
    server.sandbox.wait_for_screen("a", "ready");
    server.post("/api/v1/agents/a/send", json!({"text": "hello", "wait": "1m"})).ok();
    until("the line", || server.sandbox.read("got") == "hello\n");
    server.post("/api/v1/agents/a/stop", "").ok();
    server.post("/api/v1/agents/a/send", json!({"text": "hello"})).error(409, "unsafe_to_type");
}

#[test]
fn a_body_that_cannot_be_used_changes_nothing() {
    let server = Server::start();
    server.start_agent("a");
    let before = server.sandbox.status("a");
    for (verb, body) in [
        ("restart", r#"{"frsh": true}"#),
        ("restart", "{"),
        ("pause", r#"{"for": "soon"}"#),
        ("send", ""),
        ("send", r#"{"text": "\u001b[A"}"#),
        ("start", r#"{"prompt": "\u0000"}"#),
    ] {
        server.post(&format!("/api/v1/agents/a/{verb}"), body).error(400, "usage");
    }
    let after = server.sandbox.status("a");
    assert_eq!((&after["run"], &after["paused"]), (&before["run"], &before["paused"]));
}
