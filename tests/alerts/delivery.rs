//! What arrives, when, and how often.

use std::time::Duration;

use serde_json::json;

use crate::mock::Answer::{HangUp, Silence, Status, With};
use crate::mock::{Mock, SECRET};
use crate::support::{Outcome, Sandbox, kill_and_wait, until};

#[test]
fn an_alert_is_its_event_with_a_link_that_holds_no_secret() {
    let mock = Mock::status(200);
    let daemon = "[daemon]\npublic_url = 'https://me:pw@dog.example/fleet/?token=t'\n";
    let sandbox = Sandbox::with_config(&(mock.table("") + daemon));
    sandbox.fail("a");
    let (post, event) = (mock.nth(1), sandbox.nth_event("a", "alert", 1));
    let expected = json!({
        "id": event["id"], "time": event["time"], "agent": "a", "on": "failed",
        "message": event["data"]["message"], "url": "https://dog.example/fleet/#/agents/a",
    });
    assert_eq!((post.json(), post.header("idempotency-key")), (expected, event["id"].as_str()));
}

#[test]
fn without_a_public_url_the_link_is_to_where_the_daemon_listens() {
    let mock = Mock::status(200);
    let sandbox = Sandbox::with_config(&mock.table("[daemon]\nlisten = '127.0.0.1:0'"));
    sandbox.fail("a");
    let listen = sandbox.json(&["daemon", "status"])["listen"].as_str().unwrap().to_owned();
    assert_eq!(mock.nth(1).json()["url"], format!("http://{listen}/#/agents/a"));
}

#[test]
fn an_alert_waits_for_a_receiver_that_is_down_and_arrives_once_with_the_same_id() {
    let mock = Mock::answering(&[HangUp, Status(408), Status(503)]);
    let sandbox = Sandbox::with_config(&mock.table(""));
    sandbox.fail("a");
    let letter = sandbox.letter_where("error", "HTTP 503 Service Unavailable");
    assert_eq!(letter["state"], "pending");
    assert!(sandbox.checkup().starts_with("warn: 1 alert pending"));
    sandbox.ok(&["daemon", "stop"]);
    mock.recover();
    sandbox.ok(&["daemon", "start"]);
    sandbox.await_empty_outbox();
    assert!(mock.posts().iter().all(|post| post.json()["id"] == letter["id"]));

    kill_and_wait(sandbox.daemon_pid());
    sandbox.fail("b");
    sandbox.await_empty_outbox();
    assert_eq!(mock.taken(), ["a", "b"]);
}

#[test]
fn whichever_commit_the_daemon_dies_at_each_stored_alert_arrives_and_no_other() {
    for (point, count) in ["before", "after"].into_iter().flat_map(|it| (2..=7).map(move |count| (it, count)))
    {
        let mock = Mock::status(200);
        let sandbox = Sandbox::with_config(&mock.table(""));
        let doomed = sandbox
            .command(&["daemon", "start"])
            .env("SHEEPDOG_CRASH_AT", format!("{point}:{count}"))
            .spawn();
        Outcome::of(doomed.unwrap());
        until("the agent", || {
            sandbox.run(&["start", "a", "--set", "restart=never", "--", "false"]);
            sandbox.ok(&["ls"]).contains("RESTARTS")
        });
        sandbox.nth_event("a", "alert", 1);
        sandbox.await_empty_outbox();
        let mut sent: Vec<_> = mock.posts().iter().map(|post| post.json()["id"].clone()).collect();
        sent.dedup();
        let stored: Vec<_> = sandbox.events("a", "alert").iter().map(|event| event["id"].clone()).collect();
        assert_eq!(sent, stored, "{point}:{count}");
    }
}

#[test]
fn each_receiver_gets_its_alerts_in_order_and_none_holds_up_another() {
    let (silent, down, up) = (Mock::answering(&[Silence]), Mock::status(500), Mock::status(200));
    let sandbox =
        Sandbox::with_config(&[silent.table("timeout = '10m'"), down.table(""), up.table("")].concat());
    ["a", "b", "c"].into_iter().for_each(|name| sandbox.fail(name));
    up.nth(3);
    down.recover();
    until("the rest", || down.taken().len() == 3);
    assert_eq!([up.taken(), down.taken()], [["a", "b", "c"]; 2]);
    assert_eq!(silent.posts().len(), 1);
}

#[test]
fn a_receiver_that_says_when_to_come_back_is_left_until_then() {
    let mock = Mock::answering(&[With(429, "retry-after: 3".into()), Status(200)]);
    let sandbox = Sandbox::with_config(&mock.table(""));
    sandbox.fail("a");
    assert!(mock.nth(2).at - mock.nth(1).at >= Duration::from_millis(2900));
}

#[test]
fn a_refusal_is_a_dead_letter_that_can_be_sent_to_the_corrected_address() {
    let (wrong, right) = (Mock::status(404), Mock::status(200));
    let sandbox = Sandbox::with_config(&wrong.table(""));
    sandbox.fail("a");
    let letter = sandbox.letter_where("state", "dead");
    assert_eq!((&letter["attempts"], &letter["error"]), (&json!(1), &json!("HTTP 404 Not Found")));
    assert!(sandbox.checkup().starts_with("warn: 1 alert given up on"));

    sandbox.configure(&right.table(""));
    assert_eq!(sandbox.json(&["alerts", "retry"]), json!({"count": 1}));
    sandbox.await_empty_outbox();
    assert_eq!((wrong.posts().len(), &right.nth(1).json()["id"]), (1, &letter["id"]));
    assert!(sandbox.checkup().starts_with("ok: 1 receiver"));
}

#[test]
fn clearing_forgets_the_dead_and_keeps_the_pending() {
    let (refusing, down) = (Mock::status(400), Mock::status(500));
    let sandbox = Sandbox::with_config(&(refusing.table("") + &down.table("")));
    sandbox.fail("a");
    sandbox.letter_where("state", "dead");
    assert_eq!(sandbox.ok(&["alerts", "clear"]), "forgot 1 dead alert\n");
    let left: Vec<_> = sandbox.letters().iter().map(|letter| letter["receiver"].clone()).collect();
    assert_eq!(left, ["#2 webhook"]);
}

#[test]
fn dead_letters_go_when_their_events_do() {
    let mock = Mock::status(400);
    let sandbox = Sandbox::with_config(&mock.table(""));
    sandbox.fail("a");
    sandbox.letter_where("state", "dead");
    sandbox.ok(&["daemon", "stop"]);
    sandbox.configure(&mock.table("[daemon]\nevents_kept = '1s'"));
    sandbox.ok(&["daemon", "start"]);
    sandbox.await_empty_outbox();
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Mock::status(200);
    let mock = Mock::answering(&[With(307, format!("location: {}", elsewhere.url))]);
    let sandbox = Sandbox::with_config(&mock.table(""));
    sandbox.fail("a");
    assert!(sandbox.letter_where("state", "dead")["error"].to_string().contains("no redirect is followed"));
    assert!(elsewhere.posts().is_empty());
}

#[test]
fn an_edit_applies_to_the_next_alert_and_a_mistake_leaves_the_receivers_as_they_were() {
    let (first, second) = (Mock::status(200), Mock::status(200));
    let sandbox = Sandbox::with_config(&first.table(""));
    for name in ["a", "b"] {
        let script = format!("until [ -e {name} ]; do sleep 0.05; done; exit 1");
        sandbox.start_script(name, &["restart=never"], &script);
    }
    sandbox.configure(&(second.table("") + &first.table("on = ['limited']")));
    sandbox.write("a", "");
    second.nth(1);
    sandbox.configure("[[alerts]\n");
    sandbox.write("b", "");
    second.nth(2);
    assert_eq!((first.posts().len(), second.taken()), (0, vec!["a".into(), "b".into()]));
}

#[test]
fn a_letter_outlasts_a_mistake_in_the_settings_but_not_its_receiver() {
    let mock = Mock::status(500);
    let sandbox = Sandbox::with_config(&mock.table(""));
    sandbox.fail("a");
    sandbox.ok(&["daemon", "stop"]);
    sandbox.configure("[[alerts]\n");
    sandbox.ok(&["daemon", "start"]);
    assert_eq!(sandbox.letter_where("error", "config.toml has a mistake")["state"], "pending");
    sandbox.configure("");
    assert_eq!(sandbox.letter_where("state", "dead")["error"], "its receiver is no longer in config.toml");
}

#[test]
fn trouble_of_sheepdogs_own_is_an_alert_too() {
    let mock = Mock::status(200);
    let sandbox = Sandbox::with_config(&mock.table(""));
    std::fs::write(sandbox.home.join("store.db"), "not a database ".repeat(100)).unwrap();
    sandbox.ok(&["daemon", "start"]);
    let alert = mock.nth(1).json();
    assert!(
        alert["agent"].is_null() && alert["message"].to_string().contains("the store is damaged"),
        "{alert}"
    );
}

#[test]
fn a_webhooks_address_is_in_no_file_or_output_but_the_settings() {
    let mocks = [Status(404), Status(500), HangUp].map(|answer| Mock::answering(&[answer]));
    let sandbox = Sandbox::with_config(&mocks.iter().map(|mock| mock.table("")).collect::<String>());
    sandbox.fail("a");
    until("three failures", || sandbox.letters().iter().filter(|it| it["error"].is_string()).count() == 3);
    for verb in
        [&["alerts", "ls"][..], &["alerts", "ls", "--json"], &["alerts", "test"], &["events"], &["report"]]
    {
        let said = format!("{:?} {}", sandbox.run(verb), sandbox.checkup());
        assert!(!said.contains(SECRET) && !said.contains("127.0.0.1"), "{said}");
    }
    let found =
        Outcome::of(sandbox.program("grep").args(["-rls", SECRET]).arg(&sandbox.home).spawn().unwrap());
    assert_eq!(found.stdout.trim(), sandbox.home.join("config.toml").to_str().unwrap());
}

#[test]
fn a_trial_says_how_each_receiver_did_and_needs_no_daemon() {
    let (good, bad, silent) = (Mock::status(200), Mock::status(403), Mock::answering(&[Silence]));
    let tables = [good.table(""), bad.table("format = 'slack'"), silent.table("timeout = '200ms'")];
    let sandbox = Sandbox::with_config(&tables.concat());
    let outcome = sandbox.run(&["alerts", "test", "--json"]);
    let trials = outcome.expect(1, "").json();
    let errors: Vec<_> =
        trials.as_array().unwrap().iter().map(|it| json!([it["receiver"], it["error"]])).collect();
    assert_eq!(
        json!(errors),
        json!([
            ["#1 webhook", null],
            ["#2 slack", "HTTP 403 Forbidden"],
            ["#3 webhook", "no answer in 200ms"]
        ])
    );
    sandbox.configure(&tables[0]);
    assert!(sandbox.ok(&["alerts", "test"]).contains("delivered"));
    assert!(sandbox.letters().is_empty() && sandbox.processes().is_empty());

    sandbox.configure("");
    sandbox.run(&["alerts", "test"]).expect(1, "there is no receiver; add an [[alerts]] table");
}
