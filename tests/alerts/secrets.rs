//! The values of an agent's variables stay out of alerts, events and the report.

use std::fs;

use serde_json::json;

use crate::mock::Mock;
use crate::support::{Outcome, SHEEPDOG, Sandbox, until};

const VALUE: &str = "hunter2-f81d4fae-7dec-11d0";

/// Enough of it to tell that a part has leaked.
const PART: &str = "hunter2-f";

fn with_secret(config: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_config(config);
    sandbox.set("DEPLOY_KEY", VALUE);
    sandbox
}

/// A script that sends the hooks of a turn, with the value in its prompt and in its last message.
fn turn(sandbox: &Sandbox) -> &'static str {
    for (event, field) in [("UserPromptSubmit", "prompt"), ("Stop", "last_assistant_message")] {
        let payload = json!({"hook_event_name": event, "session_id": "s1", field: format!("Use {VALUE}")});
        sandbox.write(event, payload.to_string());
    }
    "sheepdog hook < UserPromptSubmit; sheepdog hook < Stop"
}

/// The events, the report and the daemon's log name the variable, and hold no part of its value.
#[track_caller]
fn assert_masked(sandbox: &Sandbox) {
    let [events, report, json] =
        [&["events", "--json"][..], &["report"], &["report", "--json"]].map(|words| sandbox.ok(words));
    assert!(events.contains("$DEPLOY_KEY"), "{events}");
    for text in [events, report, json, fs::read_to_string(sandbox.home.join("daemon.log")).unwrap()] {
        assert!(!text.contains(PART), "{text}");
    }
}

#[test]
fn a_dialog_is_exact_in_status_and_masked_in_an_alert_that_offers_no_approval() {
    let (plain, slack) = (Mock::status(200), Mock::status(200));
    let sandbox = with_secret(&(plain.table("") + &slack.table("format = 'slack'")));
    sandbox.ask("a", &format!("Run deploy --key {VALUE}?"));

    let (alert, words) = (plain.nth(1), slack.nth(1).body);
    assert!(!alert.body.contains(PART) && !words.contains(PART), "{}\n{words}", alert.body);
    assert_eq!(alert.json()["question"]["complete"], false);
    assert!(words.contains("deploy --key [masked $DEPLOY_KEY]"), "{words}");
    assert!(!words.contains("sheepdog answer"), "{words}");

    let question = &sandbox.status("a")["question"];
    assert_eq!(question["request"], format!("Run deploy --key {VALUE}?"));
    assert_eq!(question["complete"], true);
    assert_masked(&sandbox);
}

#[test]
fn a_dialog_with_no_value_in_it_stays_complete() {
    let mock = Mock::status(200);
    let sandbox = with_secret(&mock.table(""));
    sandbox.ask("a", "Run deploy --key $DEPLOY_KEY?");
    let question = &mock.nth(1).json()["question"];
    assert!(question["complete"] == true && !question.to_string().contains("masked"), "{question}");
}

#[test]
fn ordinary_words_and_the_agents_name_leave_an_alert_complete_and_its_command_usable() {
    let slack = Mock::status(200);
    let mut sandbox = Sandbox::with_config(&slack.table("format = 'slack'"));
    sandbox.set("AWS_PROFILE", "production").set("STACK", "billing-v2");
    sandbox.ask("billing-v2", "Deploy billing-v2 to production?");
    let words = slack.nth(1).body;
    assert!(words.contains("Deploy billing-v2 to production?"), "{words}");
    assert!(words.contains("sheepdog answer billing-v2 --id"), "{words}");
}

#[test]
fn the_password_of_a_variables_url_is_masked_where_it_stands_alone() {
    let mock = Mock::status(200);
    let mut sandbox = Sandbox::with_config(&mock.table(""));
    sandbox.set("DATABASE_URL", format!("postgres://app:{VALUE}@db/shop"));
    sandbox.ask("a", &format!("Run PGPASSWORD={VALUE} psql?"));
    let alert = mock.nth(1).body;
    assert!(alert.contains("PGPASSWORD=[masked $DATABASE_URL]") && !alert.contains(PART), "{alert}");
}

#[test]
fn a_prompt_and_a_command_that_is_cut_inside_a_value_are_masked() {
    let sandbox = with_secret("");
    // Only 120 characters of the command are kept.
    let script = format!("tool : {} {VALUE}", "x".repeat(100));
    sandbox.start("a", &["kind=claude"], &[SHEEPDOG, "stand-in", "claude", "--", &script]);
    until("the command", || sandbox.ok(&["events", "--json"]).contains("x $DEPLOY_KEY…"));
    assert_masked(&sandbox);
}

#[test]
fn a_last_message_is_exact_in_status_and_masked_in_its_alert() {
    let mock = Mock::status(200);
    let sandbox = with_secret(&mock.table("on = ['finished']"));
    sandbox.start_script("a", &["kind=claude"], &format!("{}; exec sleep 600", turn(&sandbox)));
    assert_eq!(mock.nth(1).json()["message"], "Use $DEPLOY_KEY");
    assert_eq!(sandbox.status("a")["last_turn"]["message"], format!("Use {VALUE}"));
    assert_masked(&sandbox);
}

#[test]
fn the_report_on_an_unnamed_run_is_masked_after_its_environment_has_gone() {
    let sandbox = with_secret("");
    sandbox.run(&["run", "--kind", "claude", "--set", "restart=never", "--", "sh", "-c", turn(&sandbox)]);
    let name = sandbox.json(&["ls", "--all"])[0]["name"].as_str().unwrap().to_owned();
    until("its deletion", || !sandbox.home.join("agents").join(&name).join("environment").exists());
    assert_eq!(sandbox.json(&["report"])["agents"][0]["last_turn"]["message"], "Use $DEPLOY_KEY");
    assert_masked(&sandbox);
}

#[test]
fn an_incident_is_masked_by_the_variables_of_its_agents() {
    let mock = Mock::status(200);
    let mut sandbox = Sandbox::with_config(&mock.table("on = ['incident']"));
    // The stand-in's error has these words.
    sandbox.set("QUOTED", "529 Overloaded");
    for name in ["a", "b", "c"] {
        let command = [SHEEPDOG, "stand-in", "claude", "--", "think until outage; error"];
        sandbox.start(name, &["kind=claude"], &command);
        sandbox.wait(name, "thinking");
    }
    sandbox.write("outage", "");
    let alert = mock.nth(1).body;
    assert!(alert.contains("$QUOTED"), "{alert}");
    assert!(!sandbox.ok(&["events", "--json"]).contains("529 Overloaded"));
}

#[test]
fn a_leftover_is_masked_by_a_variable_that_only_it_has() {
    let sandbox = Sandbox::new();
    sandbox.write("key", VALUE);
    sandbox.start_script(
        "a",
        &[],
        r#"export DEPLOY_KEY=$(cat key); sh -c 'touch up; sleep 600; :' "$DEPLOY_KEY" &
           until test -e up; do sleep 0.1; done"#,
    );
    sandbox.wait("a", "done");
    assert_masked(&sandbox);
}

#[test]
fn the_command_that_holds_a_slot_is_masked() {
    let sandbox = with_secret("");
    sandbox.ok(&["slot", "run", "s", "--", "true", VALUE]);
    assert_masked(&sandbox);
}

#[test]
fn an_agent_that_is_only_watched_is_masked_by_its_hooks() {
    let sandbox = with_secret("");
    Outcome::of(sandbox.program("sh").args(["-c", turn(&sandbox)]).spawn().unwrap()).expect(0, "");
    until("its last words", || sandbox.ok(&["report"]).contains("Use $DEPLOY_KEY"));
    assert_masked(&sandbox);
}

#[test]
fn a_value_stays_masked_while_its_run_goes_on_without_the_saved_environment() {
    let sandbox = with_secret("");
    sandbox.start("a", &["kind=claude"], &[SHEEPDOG, "stand-in", "claude"]);
    sandbox.wait("a", "idle");
    fs::remove_file(sandbox.home.join("agents/a/environment")).unwrap();
    sandbox.ok(&["send", "a", &format!("say Use {VALUE}")]);
    until("the prompt", || sandbox.ok(&["events"]).contains("say Use"));
    assert_masked(&sandbox);
}
