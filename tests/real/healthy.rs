//! Agents that only look stuck.

use crate::lab::{CAUTIOUS_CLAUDE, Lab};

const IMPATIENT: [&str; 3] = ["thinking_timeout=6s", "probe_interval=1s", "probe_timeout=5s"];

/// Any key would show as a prompt, an interrupt, or text in the input box.
#[track_caller]
fn assert_untouched(lab: &Lab, name: &str, prompts: usize) {
    assert_eq!((lab.remedies(name), lab.events(name, "trouble.found")), (vec![], vec![]));
    let hooks = lab.hooks(name);
    assert_eq!(hooks.iter().filter(|hook| *hook == "UserPromptSubmit").count(), prompts, "{hooks:?}");
    assert!(!hooks.contains(&"Interrupt".into()), "{hooks:?}");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_quiet_tool_may_run_for_longer_than_thinking_may() {
    let lab = Lab::new();
    lab.claude("api", &IMPATIENT, "@@tool tail --pid=$$ -f /dev/null & sleep 15@@");
    lab.wait_for_turn("api", 1);
    assert_untouched(&lab, "api", 1);
    assert_eq!(lab.fields("api", "phase", "phase"), ["starting", "thinking", "tool", "thinking", "idle"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn an_answer_that_streams_slowly_is_progress() {
    let lab = Lab::new();
    lab.claude("api", &IMPATIENT, "@@slow 16@@");
    lab.wait_for_turn("api", 1);
    assert_untouched(&lab, "api", 1);
    assert!(!lab.events("api", "progress").is_empty());
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_dialog_and_an_idle_prompt_get_no_key_and_send_approves_nothing() {
    let lab = Lab::new();
    let settings = [&IMPATIENT[..], &["tool_timeout=6s"]].concat();
    lab.start("asking", &settings, &[&CAUTIOUS_CLAUDE[..], &["--", "@@tool touch approved@@"]].concat());
    lab.wait("asking", "needs_you");
    lab.start("idle", &settings, &CAUTIOUS_CLAUDE);
    lab.wait("idle", "idle");
    lab.run(&["send", "asking", "yes"]).expect(3, "waiting for a person");

    // By the time that this one has stalled, every deadline of the others has passed twice over.
    lab.start_script("clock", &["silence_timeout=13s", "recover=false"], "sleep 600");
    lab.nth_event("clock", "trouble.found", 1);

    assert_untouched(&lab, "asking", 1);
    assert_untouched(&lab, "idle", 0);
    assert!(!lab.work.join("approved").exists());
    assert!(lab.ok(&["screen", "asking"]).contains("❯ 1. Yes"));
    assert_eq!(lab.fields("asking", "alert", "on"), ["needs_you"]);
    assert_eq!(lab.status("asking")["detail"], "approve Bash: touch approved");
    assert_eq!(lab.json(&["explain", "idle"])["can_type"], true);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_shell_left_in_the_background_does_not_keep_it_working() {
    let lab = Lab::new();
    lab.claude("api", &IMPATIENT, "@@bg sleep 600@@");
    lab.wait_for_turn("api", 1);
    assert_eq!(lab.json(&["explain", "api"])["deadlines"], serde_json::json!([]));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn the_trust_dialog_needs_a_person_though_no_hook_says_so() {
    let lab = Lab::new();
    lab.ok(&["start", "api", "--dir", "/usr", "--prompt", "hello", "--", "claude"]);
    lab.wait("api", "needs_you");
    lab.run(&["send", "api", "yes"]).expect(3, "waiting for a person");
    assert_untouched(&lab, "api", 0);
}
