//! Agents that stop getting anywhere, and the remedies for that.

use jiff::Timestamp;
use serde_json::Value;
use sheepdog::sys::inspect::SEES_SILENCE;

use crate::agents::IDLE;
use crate::support::{Sandbox, eventually, until};

#[test]
fn of_two_turning_spinners_only_the_hung_one_is_interrupted_and_nudged() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("slow", &["thinking_timeout=80s"], &[], "think until go");
    sandbox.stand_in("hung", &["thinking_timeout=3s", "nudge=Go on."], &[], "hang");
    sandbox.wait_for_hook("hung", "Stop", 1);
    sandbox.wait("hung", "idle");
    assert_eq!(sandbox.remedies("hung"), ["interrupt", "nudge"]);
    assert_eq!(sandbox.keys("hung"), "\x1b\x1b[200~Go on.\x1b[201~\r");
    assert_eq!(sandbox.runs("hung"), 1);
    let first = |r#type| sandbox.nth_event("hung", r#type, 1)["seq"].as_u64();
    assert!(first("evidence") < first("remedy"));
    assert_eq!(sandbox.fields("hung", "evidence", "cause")[0].contains("silent connection"), SEES_SILENCE);

    sandbox.write("go", "");
    sandbox.wait_for_hook("slow", "Stop", 1);
    sandbox.assert_untouched("slow");
    assert_eq!(sandbox.keys("slow"), "");
}

#[test]
fn a_nudge_that_brings_no_progress_is_followed_by_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.stand_in_at("a", &["thinking_timeout=1500ms"], "think; think; think", "thinking");
    sandbox.nth_event("a", "run.started", 2);
    assert_eq!(sandbox.remedies("a")[..3], ["interrupt", "nudge", "restart"]);
}

#[test]
fn an_agent_that_freezes_on_every_resume_gets_one_fresh_start_and_then_fails() {
    let sandbox = Sandbox::new();
    let settings =
        ["probe_interval=200ms", "probe_timeout=600ms", "kill_after=2", "kill_cooldown=0", "backoff=10ms"];
    sandbox.stand_in("a", &settings, &[], "deadlock; deadlock; deadlock; deadlock");
    sandbox.wait("a", "failed");
    let remedies = ["kill", "restart", "kill", "restart", "kill", "fresh_start", "kill", "give_up"];
    assert_eq!(sandbox.remedies("a"), remedies);
}

#[test]
fn an_errored_turn_is_nudged_after_a_wait_that_grows() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "error; error");
    sandbox.wait_for_hook("a", "StopFailure", 2);
    let is_retry = |deadline: &&Value| deadline["name"] == "error_backoff";
    let (trouble, due_in) = eventually("the next retry's deadline", || {
        let explanation = sandbox.json(&["explain", "a"]);
        let retry = explanation["deadlines"].as_array().unwrap().iter().find(is_retry)?;
        Some((explanation["trouble"].clone(), retry["due_in"].as_f64()))
    });
    assert!(trouble == "errored" && due_in > Some(6.0), "{trouble} {due_in:?}");
    assert_eq!(sandbox.remedies("a"), ["nudge"]);
    let time = |r#type| sandbox.nth_event("a", r#type, 1)["time"].as_str().unwrap().parse::<Timestamp>();
    assert!(time("remedy").unwrap().duration_since(time("trouble.found").unwrap()).as_secs() >= 4);
}

#[test]
fn with_recover_off_a_stall_gets_evidence_and_an_alert_but_no_remedy() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &["recover=false", "thinking_timeout=300ms"], &[], "think");
    let alert = sandbox.nth_event("a", "alert", 1);
    assert!(alert["data"]["message"].as_str().unwrap().contains("`recover` is off"), "{alert}");
    assert_eq!(sandbox.json(&["evidence", "a"])[0]["reason"], "stalled");
    sandbox.assert_untouched("a");
    assert_eq!(sandbox.keys("a"), "");
}

#[test]
fn with_recover_off_a_crash_is_not_restarted() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["recover=false"], "exit 4");
    sandbox.wait("a", "failed");
    assert_eq!((sandbox.runs("a"), &sandbox.status("a")["exit_code"]), (1, &4.into()));
}

#[test]
fn a_pause_holds_a_remedy_back_until_unpause() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &["thinking_timeout=500ms"], &[]);
    sandbox.ok(&["pause", "--all"]);
    sandbox.ok(&["send", "a", "think"]);
    sandbox.nth_event("a", "alert", 1);
    assert_eq!(sandbox.status("a")["paused"], true);
    sandbox.assert_untouched("a");

    sandbox.ok(&["unpause", "a"]);
    assert_eq!(sandbox.nth_event("a", "remedy", 1)["data"]["remedy"], "interrupt");
}

#[test]
fn a_pause_with_a_length_ends_by_itself() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    assert_eq!(sandbox.json(&["pause", "a", "--for", "200ms"])["paused"], true);
    until("the pause to end", || sandbox.status("a")["paused"] == false);
}
