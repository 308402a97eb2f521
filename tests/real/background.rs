//! A conversation that a person moves to the background of Claude Code's own daemon.

use std::time::{Duration, Instant};

use crate::cli::Cli;
use crate::lab::{Lab, STALL_SECONDS, TASK, THINKING_TIMEOUT, task};
use crate::pane::Pane;
use crate::support::{Outcome, eventually, kill_and_wait, until};

const MOVED: &str = "its conversation has moved to Claude Code's background";

fn attach(lab: &Lab) -> Pane<'_> {
    let pane = Pane::open(lab, "person");
    pane.keys(&["sheepdog attach api", "Enter"]);
    pane.expect("Claude Code");
    pane
}

/// Waits for the move to be reported in that phase, and returns the id that the report names.
#[track_caller]
fn reported(lab: &Lab, phase: &str) -> String {
    eventually("the move to be reported", || {
        let status = lab.status("api");
        let detail = status["detail"].as_str().filter(|it| it.contains(MOVED) && status["phase"] == phase)?;
        Some(detail.split_once("`claude attach ")?.1.split_once('`')?.0.to_owned())
    })
}

fn claude(lab: &Lab, arguments: &[&str]) -> String {
    Outcome::of(lab.program("claude").args(arguments).spawn().unwrap()).expect(0, "").stdout.clone()
}

#[track_caller]
fn assert_left_alone(lab: &Lab) {
    assert_eq!(lab.events("api", "run.started").len(), 1);
    assert_eq!((lab.remedies("api"), lab.troubles("api")), (vec![], vec![]));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn after_bg_it_is_reported_and_resumed_only_once_the_background_has_let_go() {
    let lab = Lab::new();
    lab.claude("api", &["restart=always"], &task("ok"));
    lab.wait_until_done();
    attach(&lab).enter("/bg");
    let job = reported(&lab, "stopped");
    for verb in ["start", "restart"] {
        lab.run(&[verb, "api"]).expect(3, &format!("claude stop {job}"));
    }
    assert_left_alone(&lab);

    take_back(&lab, &job);
    // Nothing was said in the background, so Claude Code may not have saved its copy.
    lab.wait_for_screen("api", TASK);
    assert_eq!(lab.troubles("api"), [""; 0]);
}

fn take_back(lab: &Lab, job: &str) {
    until("the background to open it", || claude(lab, &["agents", "--json"]).contains("\"status\""));
    claude(lab, &["stop", job]);
    // Sooner than a background that is starting up would be given up on.
    let began = Instant::now();
    until("the resume to be allowed", || lab.run(&["start", "api"]).code == 0);
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn what_was_said_in_the_background_is_resumed() {
    let lab = Lab::new();
    lab.claude("api", &[], &task("1*hang"));
    until("the request", || !lab.model.requests().is_empty());
    attach(&lab).enter("/bg");
    let job = reported(&lab, "stopped");
    lab.wait_until_saved(Cli::Claude, "MOCK_DONE");
    take_back(&lab, &job);
    lab.wait_for_screen("api", "MOCK_DONE");
    assert!(lab.status("api")["session_id"].as_str().unwrap().starts_with(&job));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn after_the_left_arrow_in_a_turn_its_viewer_is_neither_nudged_nor_restarted() {
    let lab = Lab::new();
    lab.claude("api", &[THINKING_TIMEOUT, "typing_quiet=1s"], &task("slow 600"));
    lab.wait_for_screen("api", "slow line 1");
    attach(&lab).keys(&["Left"]);
    let job = reported(&lab, "needs_you");
    lab.outlast(STALL_SECONDS);
    lab.run(&["send", "api", "hello"]).expect(3, MOVED);
    lab.run(&["restart", "api"]).expect(3, &format!("claude stop {job}"));
    assert_eq!(lab.alerts("api"), ["needs_you"]);

    kill_and_wait(lab.pid("api"));
    assert_eq!(reported(&lab, "stopped"), job);
    assert_left_alone(&lab);
    assert!(claude(&lab, &["agents", "--json"]).contains(&job));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_conversation_with_no_transcript_yet_is_seen_to_move_even_while_there_is_no_daemon() {
    let lab = Lab::new();
    lab.start("api", &[], &["claude"]);
    lab.wait("api", "idle");
    let pane = attach(&lab);
    lab.kill_daemon_for_good();
    pane.keys(&["Left"]);
    pane.expect("Your session moved");
    // Esc is refused until the background has started.
    until("the list to close", || {
        let is_listing = pane.text().contains("Your session moved");
        if is_listing {
            pane.keys(&["Escape"]);
        }
        !is_listing
    });
    reported(&lab, "needs_you");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn the_conversation_that_was_left_behind_is_supervised_if_a_person_opens_it() {
    let lab = Lab::new();
    lab.claude("api", &[], &task("ok"));
    lab.wait_until_done();
    let left_behind = lab.status("api")["session_id"].as_str().unwrap().to_owned();
    attach(&lab).enter("/bg");
    reported(&lab, "stopped");
    lab.start("old", &[], &["claude", "--resume", &left_behind]);
    lab.wait_for_screen("old", TASK);
    kill_and_wait(lab.pid("old"));
    lab.nth_event("old", "run.started", 2);
}
