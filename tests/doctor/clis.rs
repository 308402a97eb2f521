use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use jiff::Timestamp;
use serde_json::json;

use crate::support::{SHEEPDOG, is_alive, until};
use crate::{clinic, examine, fake_claude};

#[test]
fn an_installed_cli_is_shown_with_its_version_or_with_why_it_gives_none() {
    let sandbox = clinic();
    examine(&sandbox).has("claude", "ok", &["9.9.9"]);
    fake_claude(&sandbox, "exit 5");
    examine(&sandbox).has("claude", "warn", &["code 5", "install it again"]);
}

#[test]
fn a_cli_that_hangs_is_given_up_on_and_leaves_nothing() {
    let sandbox = clinic();
    fake_claude(&sandbox, "sleep 600 & echo $! > child; wait");
    examine(&sandbox).has("claude", "warn", &["no answer"]);
    let child = sandbox.pid_in("child");
    until("its child to go", || !is_alive(child));
}

#[test]
fn only_a_running_agent_whose_hooks_are_overdue_is_named() {
    let sandbox = clinic();
    sandbox.write("payload", r#"{"hook_event_name": "SessionStart", "session_id": "s"}"#);
    let script = "case $SHEEPDOG_AGENT in '') echo 9.9.9; exit;; heard) sheepdog hook < payload;; esac; exec sleep 600";
    fake_claude(&sandbox, script);
    sandbox.start("heard", &["probe=off"], &["claude"]);
    sandbox.start("starting", &["probe=off", "start_timeout=1h"], &["claude"]);
    sandbox.nth_event("heard", "hook", 1);
    examine(&sandbox).has("claude", "ok", &["hooks arrive from 1 running agent"]);
    sandbox.start("silent", &["probe=off", "start_timeout=1ms"], &["claude"]);
    sandbox.nth_event("silent", "alert", 1);
    examine(&sandbox).has("claude", "warn", &["no hook has arrived from `silent`;", "restart"]);
}

#[test]
fn an_agent_whose_transcript_goes_on_without_hooks_is_named() {
    let sandbox = clinic();
    let path = sandbox.write("s.jsonl", "");
    let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "transcript_path": path});
    sandbox.write("payload", payload.to_string());
    fake_claude(
        &sandbox,
        "test -n \"$SHEEPDOG_AGENT\" || exec echo 9.9.9; sheepdog hook < payload; exec sleep 600",
    );
    sandbox.start("a", &["probe=off"], &["claude"]);
    sandbox.nth_event("a", "hook", 1);
    let has_row = || examine(&sandbox).0["checks"].as_array().unwrap().iter().any(|it| it["name"] == "hooks");
    assert!(!has_row());

    let mut transcript = fs::File::options().append(true).open(path).unwrap();
    until("turns without hooks to be noticed", || {
        let now = Timestamp::now();
        let prompt = json!({"type": "user", "timestamp": now, "message": {"content": "go on"}});
        let message = json!({"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"});
        let answer = json!({"type": "assistant", "timestamp": now, "message": message});
        transcript.write_all(format!("{prompt}\n{answer}\n").as_bytes()).unwrap();
        has_row()
    });
    examine(&sandbox).has("hooks", "warn", &["the hooks of `a` have stopped", "restart"]);
}

#[test]
fn hooks_whose_sheepdog_is_gone_are_named_unless_they_find_another() {
    let mut sandbox = clinic();
    fake_claude(&sandbox, "test -n \"$SHEEPDOG_AGENT\" || exec echo 9.9.9; exec sleep 600");
    let (bin, link) = (sandbox.work.join("bin"), sandbox.work.join("sheepdog"));
    symlink(SHEEPDOG, &link).unwrap();
    sandbox.set("PATH", format!("{}:{}:/usr/bin:/bin", sandbox.work.display(), bin.display()));
    sandbox.start("a", &["probe=off", "start_timeout=1h"], &["claude"]);
    sandbox.ok(&["hooks", "install", "--kind", "gemini"]);
    sandbox.ok(&["hooks", "install", "--kind", "opencode"]);
    examine(&sandbox).has("claude", "ok", &[]).has("gemini", "ok", &[]).has("opencode", "ok", &[]);

    fs::remove_file(&link).unwrap();
    let gone = format!("{}, which no longer exists", link.display());
    examine(&sandbox)
        .has("claude", "warn", &["`a`", &gone])
        .has("gemini", "warn", &[&gone, "hooks install --kind gemini"])
        .has("opencode", "warn", &[&gone]);

    symlink(SHEEPDOG, bin.join("sheepdog")).unwrap();
    examine(&sandbox).has("claude", "ok", &[]);
}
