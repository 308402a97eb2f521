//! A hook in a home of its own, as in a container, and the real daemon.

use std::fs;

use crate::mock::Mock;
use crate::scene::{ADVISORY, VITAL, feed, flush, hook, payload, set_aside, waiting, without_daemon};
use crate::support::{Sandbox, eventually};

const SCRIPT: &str = "env | grep -E '^SHEEPDOG_(AGENT|RUN|TOKEN)=' > new; mv new marks; exec sleep 600";

/// With an agent, and the API's address.
fn host() -> (Sandbox, String) {
    let host = Sandbox::new();
    host.configure("[daemon]\nlisten = \"127.0.0.1:0\"");
    host.start_script("a", &[], SCRIPT);
    let url = format!("http://{}", host.json(&["daemon", "status"])["listen"].as_str().unwrap());
    (host, url)
}

/// Gives `guest` the variables of the host's newest run, and returns the run.
fn enter(guest: &mut Sandbox, host: &Sandbox) -> String {
    let marks = eventually("the run's variables", || Some(host.read("marks")).filter(|it| !it.is_empty()));
    fs::remove_file(host.work.join("marks")).unwrap();
    for (key, value) in marks.lines().filter_map(|line| line.split_once('=')) {
        guest.set(key, value);
    }
    host.status("a")["run"].as_str().unwrap().to_owned()
}

#[test]
fn an_old_runs_event_is_delivered_by_a_hook_with_a_newer_runs_token() {
    let ((host, url), mut guest, down) = (host(), Sandbox::new(), Mock::status(503));
    let old = enter(&mut guest, &host);
    hook(&guest, &["--url", &down.url], payload(VITAL, "old"));
    host.ok(&["restart", "a"]);
    let new = enter(&mut guest, &host);
    hook(&guest, &["--url", &url], payload(VITAL, "new"));
    flush(&guest, &url);
    assert_eq!(set_aside(&guest), 0);
    host.nth_event("a", "hook", 2);
    let events = host.events("a", "hook");
    for (label, run) in [("old", old), ("new", new)] {
        assert!(events.iter().any(|event| event["data"]["tool_use_id"] == label && event["run"] == *run));
    }
    assert!(events.len() == 2 && !format!("{events:?}").contains("run.a."));
}

#[test]
fn the_token_alone_says_which_run_an_event_is_from() {
    let ((host, url), mut guest) = (host(), Sandbox::new());
    let run = enter(&mut guest, &host);
    let mut command = guest.command(&["hook", "--url", &url]);
    feed(command.env_remove("SHEEPDOG_AGENT").env_remove("SHEEPDOG_RUN"), payload(VITAL, "1"));
    flush(&guest, &url);
    assert_eq!(host.nth_event("a", "hook", 1)["run"], run);
}

#[test]
fn what_a_runs_token_could_not_post_is_left_for_the_daemon_that_shares_the_spool() {
    let ((host, url), mut guest) = (host(), without_daemon());
    hook(&guest, &[], payload(VITAL, "local"));
    enter(&mut guest, &host);
    hook(&guest, &["--url", &url], payload(VITAL, "own"));
    host.nth_event("a", "hook", 1);
    assert_eq!((waiting(&guest)[0].as_str(), set_aside(&guest)), ("local", 0));
}

#[test]
fn events_from_hooks_at_once_are_each_applied_once_and_in_order() {
    let ((host, url), mut guest) = (host(), Sandbox::new());
    enter(&mut guest, &host);
    let (senders, labels) =
        (["a", "b", "c", "d"], |sender| (0..15).map(move |index| format!("{sender}{index}")));
    std::thread::scope(|scope| {
        for sender in senders {
            let send = |label: String| _ = hook(&guest, &["--url", &url], payload(ADVISORY, &label));
            scope.spawn(move || labels(sender).for_each(send));
        }
    });
    flush(&guest, &url);
    host.nth_event("a", "hook", 60);
    let applied = host.fields("a", "hook", "tool_use_id");
    for sender in senders {
        assert!(
            applied.iter().filter(|label| label.starts_with(sender)).cloned().eq(labels(sender)),
            "{applied:?}"
        );
    }
}

#[test]
fn a_bare_payload_is_read_as_the_kind_that_its_address_names() {
    let (host, url) = host();
    let token = format!("Bearer {}", host.ok(&["daemon", "token"]).trim());
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let post = |kind: &str| {
        let request = client.post(format!("{url}/hooks?kind={kind}")).header("authorization", &token);
        request.send(r#"{"type": "session.created", "properties": {"sessionID": "s1"}}"#)
    };
    for kind in ["claude", "unheard-of", "a/b"] {
        assert!(matches!(post(kind), Err(ureq::Error::StatusCode(400))), "{kind}");
    }
    post("opencode").unwrap();
    assert_eq!(host.nth_event("opencode-s1", "hook", 1)["data"]["event"], "session.created");
}
