//! The latest events, timelines and the text of evidence.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::server::Server;
use crate::support::kill_and_wait;

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

/// Saves evidence of a new agent `a`, and returns the folder and its route.
fn dumped(server: &Server) -> (PathBuf, String) {
    server.start_agent("a");
    let path = PathBuf::from(server.sandbox.json(&["dump", "a"])["path"].as_str().unwrap());
    let route = format!("/api/v1/agents/a/evidence/{}", path.file_name().unwrap().display());
    (path, route)
}

#[test]
fn history_is_newest_first_and_leaves_the_routine_out_unless_asked() {
    let server = Server::start();
    server.start_agent("a");
    server.start_agent("b");
    assert_eq!(each(&server.get("/api/v1/history").ok(), "agent"), ["b", "a"]);
    let own = server.get("/api/v1/history?agent=a").ok();
    assert_eq!(each(&own, "text"), [format!("pid {}", server.sandbox.pid("a"))]);
    assert!(each(&server.get("/api/v1/history?agent=a&all=true").ok(), "type").contains(&"phase"));
}

#[test]
fn a_timeline_covers_its_time_and_marks_the_trouble_and_its_remedy() {
    let server = Server::start();
    server.start_agent("a");
    kill_and_wait(server.sandbox.pid("a"));
    server.sandbox.nth_event("a", "run.started", 2);
    server.sandbox.wait("a", "working");
    let timeline = server.get("/api/v1/agents/a/timeline").ok();
    assert_eq!(each(&timeline["marks"], "type"), ["trouble.found", "remedy"]);
    let starts = [each(&timeline["spans"], "from"), vec![timeline["to"].as_str().unwrap()]].concat();
    let ends = [vec![timeline["from"].as_str().unwrap()], each(&timeline["spans"], "to")].concat();
    assert_eq!(starts, ends);
    assert!(timeline["seconds"]["working"].as_f64().unwrap() > 0.0);

    assert_eq!(server.get("/api/v1/agents/a/timeline?last=0").ok()["marks"], serde_json::json!([]));
    server.get(&format!("/api/v1/agents/a/timeline?last={}", u32::MAX)).ok();
    server.get("/api/v1/agents/a/timeline?last=-1").error(400, "usage");
    server.get("/api/v1/agents/b/timeline").error(404, "not_found");
}

#[test]
fn evidence_is_served_as_text_and_cut_at_a_mebibyte() {
    let server = Server::start();
    let (path, route) = dumped(&server);
    let whole = server.get(&format!("{route}/summary.txt")).ok();
    assert_eq!(whole["text"], fs::read_to_string(path.join("summary.txt")).unwrap());
    assert_eq!(whole["cut"], false);
    fs::write(path.join("stacks.txt"), "x".repeat(2 << 20)).unwrap();
    let cut = server.get(&format!("{route}/stacks.txt")).ok();
    assert_eq!((cut["text"].as_str().unwrap().len(), &cut["cut"]), (1 << 20, &true.into()));
}

#[test]
fn only_the_known_text_files_of_listed_folders_are_served() {
    let server = Server::start();
    let (path, route) = dumped(&server);
    let unlisted = path.with_file_name("notes");
    fs::create_dir(&unlisted).unwrap();
    for file in [unlisted.join("summary.txt"), path.join("mine.txt"), path.join("process.dmp")] {
        fs::write(file, "private").unwrap();
    }
    fs::remove_file(path.join("summary.txt")).unwrap();
    std::os::unix::fs::symlink(path.join("mine.txt"), path.join("summary.txt")).unwrap();
    for file in ["process.dmp", "mine.txt", "summary.txt", "..%2Fnotes%2Fsummary.txt"] {
        server.get(&format!("{route}/{file}")).error(404, "not_found");
    }
    for folder in ["notes", "..", "..%2Fa%2Fnotes"] {
        server.get(&format!("/api/v1/agents/a/evidence/{folder}/summary.txt")).error(404, "not_found");
    }
    server.get("/api/v1/agents/a/evidence/%FF/summary.txt").error(400, "usage");
}
