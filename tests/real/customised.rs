//! A user's own hooks, goals, and tools that want a person.

use std::fs;

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, THINKING_TIMEOUT, TOOL_TIMEOUT, task};
use crate::support::until;

fn give_claude_a_hook(lab: &Lab, event: &str, command: &str) {
    let folder = lab.user_home().join(".claude");
    let hook = json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}});
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("settings.json"), hook.to_string()).unwrap();
}

const SEND_ON_ONCE: &str = r#"! mkdir once || echo '{"decision": "block", "reason": "go on @@1*hang@@"}'"#;

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_hang_after_a_stop_hook_has_sent_claude_on_is_nudged() {
    let lab = Lab::new();
    give_claude_a_hook(&lab, "Stop", SEND_ON_ONCE);
    lab.assign(Cli::Claude.bold(), &[THINKING_TIMEOUT], TASK);

    until("the nudge", || lab.model.requests().pop().is_some_and(|last| last.holds("cut short")));

    lab.wait_until_done();
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_hang_after_a_stop_hook_has_sent_a_headless_claude_on_is_resumed() {
    let lab = Lab::new();
    give_claude_a_hook(&lab, "Stop", SEND_ON_ONCE);
    lab.start("api", &[THINKING_TIMEOUT], &Cli::Claude.headless(&[], TASK));

    lab.wait("api", "done");

    assert_eq!(lab.remedies("api"), ["restart"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_user_s_hook_that_outlasts_thinking_timeout_is_left_alone() {
    let lab = Lab::new();
    give_claude_a_hook(&lab, "PostToolUse", "touch began; until [ -e go ]; do sleep 1; done");
    lab.assign(Cli::Claude.bold(), &[THINKING_TIMEOUT], &task("1*tool echo edited"));
    until("the hook", || lab.work.join("began").exists());

    lab.outlast(12);
    fs::write(lab.work.join("go"), "").unwrap();

    lab.wait_for_finished_work();
    assert!(lab.troubles("api").is_empty());
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_prompt_that_a_hook_refuses_needs_a_person() {
    let lab = Lab::new();
    give_claude_a_hook(&lab, "UserPromptSubmit", "echo the service is down >&2; exit 2");
    lab.assign(Cli::Claude.bold(), &[], TASK);

    lab.assert_waits("needs_you");

    assert!(lab.fields("api", "alert", "message")[0].contains("the service is down"));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_call_that_a_hook_keeps_refusing_is_a_loop() {
    let lab = Lab::new();
    give_claude_a_hook(&lab, "PreToolUse", "exit 2");
    lab.assign(Cli::Claude.bold(), &[], &task("loop echo deploy"));

    assert_eq!(lab.nth_event("api", "trouble.found", 1)["data"]["trouble"], "looping");
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn a_hang_in_a_goal_is_interrupted_and_the_goal_goes_on() {
    let lab = Lab::new();
    pursue(&lab, &[THINKING_TIMEOUT, "loop_repeats=off"], "1*hang");

    await_several_turns(&lab);

    // A nudge is logged once its effect has been seen, and the model may be quicker.
    until("the second remedy", || lab.remedies("api").len() > 1);
    // If the footer is slow to show that the goal has stopped, a plain nudge comes before `/goal resume`.
    let remedies = lab.remedies("api").join(" ");
    assert!(["interrupt nudge", "interrupt nudge nudge"].contains(&&*remedies), "{remedies}");
}

fn pursue(lab: &Lab, settings: &[&str], directive: &str) {
    lab.start("api", settings, Cli::Codex.bold());
    lab.wait("api", "idle");
    lab.ok(&["send", "api", &format!("/goal {}", task(directive))]);
}

fn await_goal_taken_up(lab: &Lab) {
    until("its remedy", || lab.fields("api", "remedy", "why").iter().any(|why| why.contains("its goal")));
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn a_goal_goes_on_after_its_loop_has_been_named_and_is_stopped_when_the_loop_comes_back() {
    let lab = Lab::new();
    pursue(&lab, &[], "1*ok");

    until("the advice", || lab.model.requests().pop().is_some_and(|last| last.holds("You are in a loop")));
    // Turns this quick may let the interrupt fall between two of them, and then the run is ended instead.
    lab.wait("api", "needs_you,failed");

    let requests = lab.model.requests().len();
    lab.outlast(1);
    assert!(lab.model.requests().len() <= requests + 1, "only a request that was on its way may follow");
    assert!(lab.fields("api", "alert", "message").iter().any(|it| it.contains("although it was told so")));
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn a_goal_that_a_usage_limit_has_stopped_goes_on_after_a_restart() {
    let lab = Lab::new();
    pursue(&lab, &["loop_repeats=off"], "1*usage");
    lab.wait("api", "limited");

    lab.ok(&["restart", "api"]);

    await_goal_taken_up(&lab);
    await_several_turns(&lab);
}

fn await_several_turns(lab: &Lab) {
    until("several turns", || lab.model.modes().iter().filter(|mode| *mode == "ok").count() > 3);
}

test_with!(codex, copilot: a_call_that_a_rule_keeps_denying_is_interrupted);
fn a_call_that_a_rule_keeps_denying_is_interrupted(cli: Cli) {
    let lab = Lab::new();
    let mut command = cli.bold().to_vec();
    if cli == Cli::Codex {
        let rules = lab.user_home().join(".codex/rules");
        fs::create_dir_all(&rules).unwrap();
        fs::write(rules.join("default.rules"), r#"prefix_rule(pattern=["touch"], decision="forbidden")"#)
            .unwrap();
    } else {
        command.extend(["--deny-tool", "shell(touch)"]);
    }
    lab.assign(&command, &[], &task("loop touch deployed"));

    assert_eq!(lab.nth_event("api", "remedy", 1)["data"]["remedy"], "interrupt");
    assert_eq!(lab.troubles("api")[0], "looping");
}

test_with!(claude, gemini, opencode: a_tool_that_is_at_work_outlasts_tool_timeout);
fn a_tool_that_is_at_work_outlasts_tool_timeout(cli: Cli) {
    let lab = Lab::new();
    let work = "1*tool touch began; until [ -e go ]; do sleep 1; done";
    lab.assign(cli.bold(), &[TOOL_TIMEOUT, "busy_tool_timeout=10m"], &task(work));
    until("the tool", || lab.work.join("began").exists());

    lab.outlast(12);
    fs::write(lab.work.join("go"), "").unwrap();

    lab.wait_for_finished_work();
    assert!(lab.troubles("api").is_empty());
}

#[test]
#[ignore = "needs the real Gemini CLI: run lab/test"]
fn a_tool_at_a_password_needs_a_person_and_is_named_when_it_is_interrupted() {
    let lab = Lab::new();
    let asking = r#"1*tool python3 -c "import getpass; getpass.getpass()""#;
    lab.assign(Cli::Gemini.bold(), &["tool_timeout=20s"], &task(asking));

    lab.wait("api", "needs_you");

    assert!(lab.status("api")["detail"].as_str().unwrap().contains("waiting for input"));
    lab.wait_for_finished_work();
    assert!(lab.model.last().holds("waiting for input"));
}
