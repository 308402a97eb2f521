//! A user's own hooks, goals, and tools that want a person.

use std::fs;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, THINKING_TIMEOUT, TOOL_TIMEOUT, task};
use crate::profile;
use crate::support::until;

/// Returns the flags without which the CLI would not run the hook.
fn give_hook(lab: &Lab, cli: Cli, event: &str, command: &str) -> &'static [&'static str] {
    profile::add_hook(&lab.user_home(), cli, event, command);
    if cli == Cli::Codex { &["--dangerously-bypass-hook-trust"] } else { &[] }
}

const REFUSE: &str = r#"echo '{"decision": "block", "reason": "the gate is shut"}'"#;

const SEND_ON_ONCE: &str = r#"! mkdir once || echo '{"decision": "block", "reason": "go on %%1*hang%%"}'"#;

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_hang_after_a_stop_hook_has_sent_claude_on_is_nudged() {
    let lab = Lab::new();
    give_hook(&lab, Cli::Claude, "Stop", SEND_ON_ONCE);
    lab.assign(Cli::Claude.bold(), &[THINKING_TIMEOUT], TASK);

    until("the nudge", || lab.model.requests().pop().is_some_and(|last| last.holds("cut short")));

    lab.wait_until_done();
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);
}

test_with!(claude, codex, gemini: a_hang_after_a_stop_hook_has_sent_a_headless_run_on_is_resumed);
fn a_hang_after_a_stop_hook_has_sent_a_headless_run_on_is_resumed(cli: Cli) {
    let lab = Lab::new();
    let flags = give_hook(&lab, cli, "Stop", SEND_ON_ONCE);
    lab.start("api", &[THINKING_TIMEOUT], &cli.headless(flags, TASK));

    lab.wait("api", "done");

    assert_eq!(lab.remedies("api"), ["restart"]);
    assert!(lab.model.last().holds(TASK) && lab.model.last().holds("MOCK_DONE"));
}

test_with!(claude, gemini, qwen, copilot: a_user_s_hook_that_outlasts_thinking_timeout_is_left_alone);
fn a_user_s_hook_that_outlasts_thinking_timeout_is_left_alone(cli: Cli) {
    let lab = Lab::new();
    give_hook(&lab, cli, "PostToolUse", "touch began; until [ -e go ]; do sleep 1; done");
    lab.assign(cli.bold(), &[THINKING_TIMEOUT], &task("1*tool echo edited"));
    until("the hook", || lab.work.join("began").exists());

    lab.outlast(12);
    fs::write(lab.work.join("go"), "").unwrap();

    lab.wait_for_finished_work();
    assert!(lab.troubles("api").is_empty());
}

test_with!(claude, codex, gemini, qwen, copilot: a_prompt_that_a_hook_refuses_needs_a_person);
fn a_prompt_that_a_hook_refuses_needs_a_person(cli: Cli) {
    let lab = Lab::new();
    let flags = give_hook(&lab, cli, "UserPromptSubmit", REFUSE);
    lab.assign(&[cli.bold(), flags].concat(), &[], TASK);

    lab.assert_waits("needs_you");

    // Copilot CLI shows the reason like any other notice.
    let words = if cli == Cli::Copilot { "a hook refuses" } else { "the gate is shut" };
    let alerts = lab.fields("api", "alert", "message");
    assert!(alerts[0].contains(words), "{alerts:?}");
}

test_with!(claude, codex, gemini, qwen: a_headless_run_whose_prompt_a_hook_refuses_has_failed);
fn a_headless_run_whose_prompt_a_hook_refuses_has_failed(cli: Cli) {
    let lab = Lab::without_installed_hooks();
    let flags = give_hook(&lab, cli, "UserPromptSubmit", REFUSE);

    lab.start("api", &[], &cli.headless(flags, TASK));

    lab.wait("api", "failed");
    assert_eq!(lab.fields("api", "run.exited", "code"), ["0"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_call_that_a_hook_keeps_refusing_is_a_loop() {
    let lab = Lab::new();
    give_hook(&lab, Cli::Claude, "PreToolUse", "exit 2");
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
