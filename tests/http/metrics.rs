//! `/metrics`. `tests/browser` puts it through promtool.

use std::collections::BTreeMap;

use crate::server::Server;
use crate::support::{kill_and_wait, until};

fn scrape(server: &Server) -> BTreeMap<String, f64> {
    let text = server.get("/metrics").text(200, "text/plain; version=0.0.4");
    let samples = text.lines().filter_map(|line| line.strip_prefix("sheepdog_")?.rsplit_once(' '));
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

#[test]
fn a_crash_is_counted_once_however_often_it_is_scraped_and_adds_no_series() {
    let server = Server::start();
    let before = scrape(&server);
    server.start_agent("a");
    kill_and_wait(server.sandbox.pid("a"));
    server.sandbox.nth_event("a", "run.started", 2);
    server.sandbox.wait("a", "working");
    for after in [scrape(&server), scrape(&server)] {
        assert!(after.keys().eq(before.keys()));
        assert_eq!(after["runs_started_total"], 2.0);
        assert_eq!(after[r#"troubles_total{trouble="crashed"}"#], 1.0);
        assert_eq!(after[r#"remedies_total{remedy="restart"}"#], 1.0);
        assert_eq!(after[r#"agents{kind="generic",phase="working"}"#], 1.0);
    }
}

#[test]
fn a_counter_does_not_fall_when_its_events_are_pruned() {
    let server = Server::with("events_kept = \"5s\"");
    server.start_agent("a");
    assert_eq!(scrape(&server)["runs_started_total"], 1.0);
    until("the event to be pruned", || server.sandbox.events("a", "run.started").is_empty());
    assert_eq!(scrape(&server)["runs_started_total"], 1.0);
}

#[test]
fn a_new_daemon_counts_from_zero() {
    let mut server = Server::start();
    server.start_agent("a");
    server.sandbox.ok(&["daemon", "stop"]);
    server.start_daemon();
    server.start_agent("b");
    assert_eq!(scrape(&server)["runs_started_total"], 1.0);
}

#[test]
fn every_metric_is_in_the_manual() {
    for series in scrape(&Server::start()).keys() {
        let name = format!("`sheepdog_{}`", series.split('{').next().unwrap());
        assert!(include_str!("../../docs/reference/http-api.md").contains(&name), "{name}");
    }
}
