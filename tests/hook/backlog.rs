//! Events that were not delivered the first time.

use std::fs;

use crate::mock::{Answer, Mock};
use crate::scene::{ADVISORY, VITAL, feed, flush, hook, label, payload, set_aside, waiting, without_daemon};
use crate::support::{Sandbox, until};

fn hook_in_run(sandbox: &Sandbox, mock: &Mock, run: &str, label: &str) {
    let mut command = sandbox.command(&["hook", "--url", &mock.url]);
    feed(command.env("SHEEPDOG_AGENT", "a").env("SHEEPDOG_RUN", run), payload(ADVISORY, label));
}

/// A sandbox with these waiting, and a server that has come back.
fn after_an_outage(labels: &[&str]) -> (Sandbox, Mock) {
    let (sandbox, mock) = (Sandbox::new(), Mock::status(503));
    labels.iter().for_each(|label| _ = hook(&sandbox, &["--url", &mock.url], payload(ADVISORY, label)));
    assert!(mock.posts().iter().all(|post| label(&post.event) == labels[0]), "one overtook the first");
    mock.answer(&[Answer::Status(200)]);
    (sandbox, mock)
}

#[test]
fn a_later_hook_carries_what_is_waiting_before_its_own_event() {
    let (sandbox, mock) = after_an_outage(&["1", "2", "3"]);
    hook(&sandbox, &["--url", &mock.url], payload(VITAL, "4"));
    assert_eq!(mock.taken(), ["1", "2", "3", "4"]);
    assert!(waiting(&sandbox).is_empty());
}

#[test]
fn a_flush_reads_no_payload_and_says_what_is_left() {
    let (sandbox, mock) = after_an_outage(&["1", "2", "3"]);
    mock.answer(&[Answer::Status(200), Answer::Status(500)]);
    assert!(hook(&sandbox, &["--flush", "--url", &mock.url], payload(VITAL, "x")).contains("2 events left"));
    mock.answer(&[Answer::Status(200)]);
    flush(&sandbox, &mock.url);
    assert_eq!(mock.taken(), ["1", "2", "3"]);
}

#[test]
fn a_flush_says_how_many_were_refused() {
    let (sandbox, mock) = after_an_outage(&["1", "2"]);
    mock.answer(&[Answer::Status(401)]);
    assert!(hook(&sandbox, &["--flush", "--url", &mock.url], "").contains("2 set aside"));
}

#[test]
fn a_refused_or_unreadable_entry_is_set_aside_and_holds_up_no_other() {
    let (sandbox, mock) = after_an_outage(&["1", "2"]);
    fs::write(sandbox.home.join("spool/0.json"), "{\"id\":").unwrap();
    mock.answer(&[Answer::Status(400), Answer::Status(200)]);
    let stderr = hook(&sandbox, &["--url", &mock.url], payload(VITAL, "3"));
    assert!(stderr.contains("cannot be read") && stderr.contains("spool.aside/0.json"), "{stderr}");
    assert_eq!((mock.taken(), set_aside(&sandbox)), (vec!["2".into(), "3".into()], 2));
}

#[test]
fn another_runs_backlog_does_not_hold_up_a_hooks_own_event() {
    let (sandbox, mock) = (Sandbox::new(), Mock::status(503));
    hook_in_run(&sandbox, &mock, "old", "1");
    mock.answer(&[Answer::Status(200), Answer::Status(503)]);
    hook_in_run(&sandbox, &mock, "new", "2");
    assert_eq!((mock.taken(), waiting(&sandbox)), (vec!["2".into()], vec!["1".into()]));
}

#[test]
fn hooks_that_run_at_once_against_a_flaky_server_keep_each_runs_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let flaky = [Answer::Status(200), Answer::Status(200), Answer::Status(503), Answer::HangUp];
    let script: Vec<_> = (0..1000).map(|_| random.choice(&flaky).unwrap().clone()).collect();
    let (sandbox, mock, runs) = (Sandbox::new(), Mock::answering(&script), ["a", "b", "c", "d", "e", "f"]);
    let labels = |run| (0..15).map(move |index| format!("{run}{index}"));
    std::thread::scope(|scope| {
        for run in runs {
            let (sandbox, mock) = (&sandbox, &mock);
            scope.spawn(move || labels(run).for_each(|label| hook_in_run(sandbox, mock, run, &label)));
        }
    });
    mock.answer(&[Answer::Status(200)]);
    flush(&sandbox, &mock.url);
    for run in runs {
        let taken: Vec<_> = mock.taken().into_iter().filter(|label| label.starts_with(run)).collect();
        assert_eq!(taken, labels(run).collect::<Vec<_>>());
    }
}

#[test]
fn a_hook_that_is_stuck_on_its_turn_blocks_no_other() {
    let (sandbox, mock) = after_an_outage(&["1"]);
    let turn = fs::File::open(sandbox.home.join("spool")).unwrap();
    turn.lock().unwrap();
    hook(&sandbox, &["--url", &mock.url], payload(VITAL, "2"));
    assert_eq!(mock.taken(), ["1", "2"]);
}

#[test]
fn a_flush_with_no_address_hands_the_spool_to_the_local_daemon() {
    let sandbox = without_daemon();
    hook(&sandbox, &[], payload(VITAL, "1"));
    fs::remove_file(sandbox.home.join("daemon.stopped")).unwrap();
    hook(&sandbox, &["--flush"], "");
    until("the spool to empty", || crate::scene::count_files(&sandbox.home.join("spool")) == 0);
    assert_eq!(sandbox.fields("claude-s1", "hook", "tool_use_id"), ["1"]);
}
