//! OpenCode's plugin, run by Node.js on events that OpenCode sent.

use serde_json::{Value, json};

use crate::recorded::{hear, payloads, story};
use crate::support::kinds::OPENCODE;
use crate::support::{Outcome, Sandbox};

const PLUGIN: &str = include_str!("../../src/kinds/opencode/plugin.js");
const RECORD: &str = "{ cat; echo; } >> \"$HOME/told\"";

/// Loads it twice, as OpenCode may, and gives it every event at once.
const HOST: &str = "
    import { readFileSync } from 'node:fs';
    const project = { directory: '/project' };
    const load = async (copy) => (await import(`./plugin.mjs?${copy}`)).Sheepdog(project);
    const plugins = [await load(1), await load(2)];
    for (const event of JSON.parse(readFileSync('events.json', 'utf8'))) {
        for (const plugin of plugins) await plugin.event?.({ event });
    }
    await plugins[0].dispose();";

/// What the plugin's hook was told. Nothing, if there is no Node.js.
fn told(mut sandbox: Sandbox, hook: &str, events: &[Value]) -> Option<String> {
    sandbox.write("plugin.mjs", PLUGIN.replace(r#""__SHEEPDOG_HOOK__""#, &json!(hook).to_string()));
    sandbox.write("events.json", json!(events).to_string());
    sandbox.write("host.mjs", HOST);
    let work = sandbox.work.clone();
    let Ok(node) = sandbox.set("HOME", work).program("node").arg("host.mjs").spawn() else {
        eprintln!("skipped: there is no `node` on PATH");
        return None;
    };
    let outcome = Outcome::of(node);
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (0, "", ""));
    let lines = sandbox.read("told");
    let heard: Vec<_> =
        lines.lines().map(|line| hear(OPENCODE, &serde_json::from_str(line).unwrap())).collect();
    Some(story(&heard))
}

fn status(session: &str, status: &str) -> Value {
    json!({"type": "session.status", "properties": {"sessionID": session, "status": {"type": status}}})
}

#[test]
fn each_turn_is_told_once_and_in_order_with_one_end() {
    let Some(story) = told(Sandbox::new(), RECORD, &payloads(OPENCODE, "unfiltered")) else { return };
    // The recording has no steps of the model's, so no turn is known to have been completed.
    let turns = [
        "SessionStarted TurnStarted TurnInterrupted",
        "TurnStarted TurnInterrupted",
        "TurnStarted Retrying TurnInterrupted",
        "TurnStarted TurnFailed(Login)",
        "TurnStarted Asked Answered TurnInterrupted",
    ];
    assert!(story.starts_with(&turns.join(" ")), "{story}");
}

#[test]
fn a_conversation_that_a_person_has_left_does_not_end_the_runs_turn() {
    let mut sandbox = Sandbox::new();
    sandbox.set("SHEEPDOG_RUN", "1");
    let events = [status("old", "busy"), status("new", "busy"), status("old", "idle")];
    let Some(story) = told(sandbox, RECORD, &events) else { return };
    assert_eq!(story, "TurnStarted TurnStarted");
}

#[test]
fn a_dialog_is_answered_only_when_no_other_is_open() {
    let dialog =
        |r#type, id| json!({"type": r#type, "properties": {"sessionID": "s", "id": id, "requestID": id}});
    let (asked, replied) = ("permission.asked", "permission.replied");
    let events =
        [status("s", "busy"), dialog(asked, 1), dialog(asked, 2), dialog(replied, 1), dialog(replied, 2)];
    let Some(story) = told(Sandbox::new(), RECORD, &events) else { return };
    assert_eq!(story, "TurnStarted Asked Asked Answered");
}

#[test]
fn neither_a_strange_event_nor_a_broken_hook_reaches_opencode() {
    let strange = json!({"type": "session.status", "properties": {"sessionID": "s"}});
    let events = [json!(null), json!({}), strange, status("s", "busy")];
    for (hook, expected) in
        [(RECORD, "TurnStarted"), ("/nowhere/sheepdog", ""), ("echo a; exit 2", ""), ("\0", "")]
    {
        let Some(story) = told(Sandbox::new(), hook, &events) else { return };
        assert_eq!(story, expected);
    }
}
