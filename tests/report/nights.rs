//! Reports on logs that are written into the store, so that hours can pass.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use sheepdog::model::{Event, RunId};
use sheepdog::state::store::{Store, WriteBatch};

use crate::support::Sandbox;

/// Minutes ago, agent, type and data.
type Entry = (u64, &'static str, &'static str, Value);

fn night(entries: impl IntoIterator<Item = Entry>) -> Sandbox {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    let event = |(index, (ago, agent, r#type, data)): (usize, Entry)| Event {
        seq: 0,
        id: index.to_string(),
        time: now - Duration::from_mins(ago),
        agent: agent.parse().ok(),
        run: Some(RunId("r".into())),
        r#type: r#type.into(),
        data,
    };
    let events: Vec<_> = entries.into_iter().enumerate().map(event).collect();
    sandbox.configure("");
    let mut store = Store::open(&sandbox.home.join("store.db")).unwrap();
    store.commit(&WriteBatch { events: &events, ..WriteBatch::default() }).unwrap();
    sandbox
}

fn phase(ago: u64, phase: &str) -> Entry {
    (ago, "a", "phase", json!({"phase": phase}))
}

fn found(ago: u64, trouble: &str) -> Entry {
    (ago, "a", "trouble.found", json!({"trouble": trouble, "why": "no progress"}))
}

fn cleared(ago: u64, why: &str) -> Entry {
    (ago, "a", "trouble.cleared", json!({"trouble": "stalled", "why": why}))
}

fn remedy(ago: u64, remedy: &str) -> Entry {
    (ago, "a", "remedy", json!({"remedy": remedy, "why": ""}))
}

/// Working, waiting, limited, stuck and idle, in tens of minutes, so that a slow test changes nothing.
fn tens(sandbox: &Sandbox, since: &str) -> [f64; 5] {
    let time = &sandbox.json(&["report", "--since", since])["agents"][0]["time"];
    ["working", "waiting", "limited", "stuck", "idle"]
        .map(|key| (time[key].as_f64().unwrap() / 600.0).round())
}

#[test]
fn a_phase_that_began_before_the_window_or_is_still_going_counts_for_its_part_within() {
    let sandbox = night([
        phase(5000, "idle"),
        phase(2000, "tool"),
        phase(600, "needs_you"),
        phase(500, "limited"),
        phase(300, "thinking"),
        found(250, "stalled"),
        cleared(220, "it made progress"),
        phase(200, "stopped"),
        phase(60, "idle"),
    ]);
    assert_eq!(tens(&sandbox, "24h"), [84.0 + 5.0 + 2.0, 10.0, 20.0, 3.0, 6.0]);
    assert_eq!(tens(&sandbox, "4h"), [2.0, 0.0, 0.0, 2.0, 6.0]);
    assert_eq!(tens(&sandbox, "30m"), [0.0, 0.0, 0.0, 0.0, 3.0]);
}

#[test]
fn a_clock_that_was_set_back_counts_no_time_twice() {
    let sandbox = night([phase(100, "tool"), phase(40, "idle"), phase(80, "tool"), phase(20, "done")]);
    assert_eq!(tens(&sandbox, "24h"), [8.0, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn a_remedy_has_worked_only_if_progress_or_a_long_peace_follows() {
    let restart = || vec![found(100, "stalled"), remedy(99, "restart"), cleared(98, "a new run is up")];
    let nudge = |end| vec![found(100, "stalled"), remedy(99, "nudge"), end];
    let progress = (97, "a", "progress", json!({}));
    for (story, expected) in [
        ([restart(), vec![found(92, "stalled")]].concat(), json!(["relapsed", false])),
        ([restart(), vec![progress, found(92, "stalled")]].concat(), json!(["recovered", true])),
        ([restart(), vec![found(10, "crashed")]].concat(), json!(["recovered", true])),
        ([nudge(cleared(98, "down")), vec![phase(98, "stopped")]].concat(), json!(["taken_over", null])),
        (nudge(cleared(98, "a person has taken over")), json!(["taken_over", null])),
        (nudge(phase(98, "failed")), json!(["failed", false])),
        (nudge(phase(98, "thinking")), json!(["ongoing", null])),
        (vec![found(100, "errored"), cleared(99, "it is idle now")], json!(["recovered", null])),
    ] {
        let trouble = &night(story.clone()).json(&["report"])["agents"][0]["troubles"][0];
        assert_eq!(json!([trouble["outcome"], trouble["worked"]]), expected, "{story:?}");
    }
}

#[test]
fn what_was_over_before_the_window_is_left_out_and_what_reaches_into_it_is_not() {
    let incident =
        |ago, r#type, why| (ago, "", r#type, json!({"kind": "claude", "why": why, "agents": ["a", "b"]}));
    let sandbox = night([
        (4000, "old", "phase", json!({"phase": "done"})),
        incident(3000, "incident.opened", "old"),
        found(3000, "crashed"),
        (2900, "a", "orphan.reaped", json!({"pid": 1, "command": "old"})),
        cleared(2900, "a new run is up"),
        incident(2900, "incident.closed", "old"),
        phase(2000, "thinking"),
        found(1500, "stalled"),
        incident(1500, "incident.opened", "overloaded"),
        incident(1380, "incident.closed", "it is over"),
        (5, "a", "of.a.later.release", json!({})),
    ]);
    let report = sandbox.json(&["report"]);
    let [agent] = &report["agents"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([agent["trouble_count"], agent["reaped_count"]]), json!([1, 0]));
    let text = sandbox.ok(&["report"]);
    assert!(text.contains("2 claude agents, for 2h: overloaded") && !text.contains("old"), "{text}");
    assert_eq!(sandbox.json(&["report", "old"])["incidents"], json!([]));
}

#[test]
fn a_night_of_crashes_is_counted_whole_and_told_in_a_few_lines() {
    let crash = |ago| [found(ago, "crashed"), remedy(ago, "restart"), cleared(ago, "a new run is up")];
    let sandbox = night([phase(1100, "working")].into_iter().chain((1..=1000).rev().flat_map(crash)));
    let agent = &sandbox.json(&["report"])["agents"][0];
    assert_eq!(json!([agent["trouble_count"], agent["restarts"]]), json!([1000, 1000]));
    assert_eq!(agent["troubles"].as_array().unwrap().len(), 100);
    let text = sandbox.ok(&["report"]);
    assert!(text.lines().count() < 15 && text.contains("900 earlier troubles"), "{text}");
}

#[test]
fn an_agents_words_stay_words_in_a_terminal_and_in_markdown() {
    let words = "\x1b]0;title\x07\n# Heading\n``code` <img src=x> @all";
    let sandbox = night([phase(20, "idle"), (9, "a", "hook", json!({"event": "Stop", "message": words}))]);
    let coloured = sandbox.command(&["report"]).env("CLICOLOR_FORCE", "1").spawn().unwrap();
    let text = crate::support::Outcome::of(coloured).stdout;
    assert!(text.contains("\x1b[1m") && text.contains(": ]0;title # Heading ``code` <img"), "{text:?}");
    let markdown = sandbox.ok(&["report", "--markdown"]);
    assert!(markdown.ends_with(": ``` ]0;title # Heading ``code` <img src=x> @all ```\n"), "{markdown}");
}
