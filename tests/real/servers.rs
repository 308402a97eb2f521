//! The CLIs' own daemons, which serve other people's conversations and so outlive the run that started them.

use crate::cli::Cli;
use crate::lab::Lab;
use crate::support::{Process, as_pid, eventually, is_alive, kill_and_wait, process};

const SHARED: &str = "a server that other programs share";

/// Waits for a process of the agent `api` that has `word` in its command line.
fn server(lab: &Lab, word: &str) -> Process {
    let keeper = as_pid(&lab.status("api")["keeper_pid"]);
    let has = |found: &Process, word| found.arguments().iter().any(|argument| argument == word);
    // Codex first asks its server for help, to learn whether it knows the flag.
    let is_server = |found: &Process| has(found, word) && !has(found, "--help");
    eventually(word, || process::descendants(keeper, |_| true).into_iter().find(is_server))
}

#[track_caller]
fn assert_spared(lab: &Lab, server: &Process) {
    let found = lab.events("api", "orphan.found");
    let listed = found.iter().find(|event| event["data"]["pid"] == server.pid()).expect("it is listed");
    assert_eq!(listed["data"]["spared"], SHARED);
    assert!(Process::find(&server.identity).is_some());
}

/// Has the agent `api` start Claude Code's daemon, and somebody else a tool under it. Returns that tool's pid.
fn share_claude_s_daemon(lab: &Lab) -> u32 {
    lab.start_script("api", &[], "claude --bg '@@ok@@' && echo shared; sleep 600");
    lab.wait_for_screen("api", "shared");
    let mut stranger = lab.program("claude");
    stranger.args(["--bg", "@@tool echo $$ > tool; sleep 600@@"]).args(&Cli::Claude.bold()[1..]);
    assert!(stranger.status().unwrap().success());
    lab.pid_in("tool")
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn claude_s_daemon_and_a_stranger_s_conversation_outlive_the_run() {
    let lab = Lab::new();
    let (tool, daemon) = (share_claude_s_daemon(&lab), server(&lab, "--spawned-by"));
    lab.ok(&["stop", "api"]);
    lab.ok(&["orphans", "--reap"]);
    assert_spared(&lab, &daemon);
    assert!(is_alive(tool));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_background_conversation_that_has_lost_claude_s_daemon_outlives_the_run_too() {
    let lab = Lab::new();
    let tool = share_claude_s_daemon(&lab);
    kill_and_wait(server(&lab, "--spawned-by").pid());
    lab.ok(&["stop", "api"]);
    lab.ok(&["orphans", "--reap"]);
    assert!(is_alive(tool));
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn codex_s_app_server_and_its_updater_outlive_the_run() {
    let lab = Lab::new();
    // Through a script, so that it is not given `--no-daemon`.
    lab.start_script("api", &[], "codex");
    let servers = ["--managed-daemon", "pid-update-loop"].map(|word| server(&lab, word));
    lab.ok(&["stop", "api"]);
    servers.iter().for_each(|server| assert_spared(&lab, server));
}
