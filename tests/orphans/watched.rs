//! Agents that sheepdog did not start.

use std::io::Write;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{Sandbox, Signal, is_alive, signal, until};
use crate::{BRISK, sandbox};

const NAME: &str = "claude-0123abcd";
const SESSION: &str = "0123abcd-0000-4000-8000-000000000000";

/// A shell that stands for a CLI started by hand, and runs what it is told.
struct Cli(Child);

impl Cli {
    fn start(sandbox: &Sandbox) -> Self {
        let mut cli = Self(sandbox.program("sh").stdin(Stdio::piped()).spawn().unwrap());
        cli.tell("export CLAUDE_PID=$$");
        cli.hook("SessionStart", json!({"source": "startup", "cwd": sandbox.work}));
        until("it to be listed", || sandbox.json(&["ls"])[0]["phase"] == "idle");
        cli
    }

    fn tell(&mut self, line: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn hook(&mut self, event: &str, mut payload: Value) {
        (payload["hook_event_name"], payload["session_id"]) = (event.into(), SESSION.into());
        self.tell(&format!("echo '{payload}' | sheepdog hook"));
    }
}

impl Drop for Cli {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn it_has_phases_subagents_alerts_and_evidence_but_is_never_touched() {
    let sandbox = sandbox("[defaults]\nthinking_timeout = '300ms'\nmax_runtime = '1s'\n");
    let mut cli = Cli::start(&sandbox);
    let status = sandbox.status(NAME);
    assert_eq!(
        (&status["watched"], &status["state"], &status["pid"]),
        (&json!(true), &json!("running"), &json!(cli.0.id()))
    );

    sandbox.ok(&["daemon", "stop"]);
    cli.hook("UserPromptSubmit", json!({"prompt": "go"}));
    let alert = sandbox.nth_event(NAME, "alert", 1);
    cli.hook("SubagentStart", json!({"agent_id": "s1", "agent_type": "builder"}));
    cli.hook("Stop", json!({"background_tasks": [{"id": "s1", "type": "subagent", "status": "running"}]}));
    sandbox.wait(NAME, "working");

    assert!(
        alert["data"]["message"].as_str().unwrap().ends_with("because sheepdog did not start it"),
        "{alert}"
    );
    assert_eq!(
        (&sandbox.json(&["evidence", NAME])[0]["reason"], &sandbox.json(&["subagents", NAME])[0]["state"]),
        (&json!("stalled"), &json!("running"))
    );
    for verb in [
        &["stop", NAME][..],
        &["restart", NAME],
        &["start", NAME],
        &["send", NAME, "x"],
        &["recover", NAME, "--force"],
        &["screen", NAME],
    ] {
        sandbox.run(verb).expect(3, "only watched");
    }
    sandbox.ok(&["stop", "--all"]);
    assert!(is_alive(cli.0.id()) && sandbox.remedies(NAME).is_empty());
}

#[test]
fn it_leaves_ls_when_its_conversation_ends_and_comes_back_when_that_is_resumed() {
    let sandbox = Sandbox::new();
    let mut cli = Cli::start(&sandbox);
    cli.hook("SessionEnd", json!({"reason": "clear"}));
    cli.hook("Notification", json!({}));
    sandbox.nth_event(NAME, "hook", 3);
    assert_eq!(
        (sandbox.json(&["ls"]), &sandbox.json(&["ls", "--all"])[0]["phase"]),
        (json!([]), &json!("done"))
    );

    cli.hook("SessionStart", json!({"source": "resume"}));
    until("it to be listed again", || sandbox.json(&["ls"])[0]["phase"] == "idle");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid, and to read the variables of `sleep`")]
fn when_it_is_killed_its_leftovers_are_listed_and_reaped_only_on_request() {
    let sandbox = sandbox(BRISK);
    let mut cli = Cli::start(&sandbox);
    cli.tell("env -i sleep 600 & echo $! >server");
    cli.tell(&format!("(CLAUDE_CODE_SESSION_ID={SESSION} setsid sleep 600 & echo $! >escaped)"));
    cli.hook("Stop", json!({}));
    sandbox.nth_event(NAME, "hook", 2);
    let pids = [sandbox.pid_in("server"), sandbox.pid_in("escaped")];
    assert_eq!(sandbox.json(&["orphans"]), json!([]));

    signal(cli.0.id(), Signal::KILL);
    until("it to leave ls", || sandbox.json(&["ls"]) == json!([]));
    until("orphan_age to pass twice", || sandbox.json(&["orphans"])[1]["age"].as_f64() > Some(1.));
    assert_eq!((pids.map(is_alive), &sandbox.json(&["orphans"])[0]["state"]), ([true; 2], &json!("listed")));

    sandbox.ok(&["orphans", "--reap"]);
    assert_eq!(pids.map(is_alive), [false; 2]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a script to be known by its own name")]
fn what_the_tools_of_any_cli_leave_is_listed_once_it_is_killed() {
    // The processes of other tests have their session in their environment, and would pass for its leftovers.
    let session = format!("{:016x}", fastrand::u64(..));
    let after_tool = [
        ("gemini", json!({"hook_event_name": "AfterTool", "session_id": session})),
        ("opencode", json!({"type": "tool.execute.after", "properties": {"sessionID": session}})),
    ];
    for (kind, payload) in after_tool {
        let sandbox = sandbox(BRISK);
        let script = format!(
            "env -i sleep 600 & echo $! >server; echo '{payload}' | sheepdog hook --kind {kind}; read -r _"
        );
        let program = sandbox.work.join(kind);
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let cli = Cli(sandbox.program(program).args(["-c", &script]).stdin(Stdio::piped()).spawn().unwrap());
        until("it to be listed", || sandbox.json(&["ls"])[0]["kind"] == kind);

        signal(cli.0.id(), Signal::KILL);
        until("it to leave ls", || sandbox.json(&["ls"]) == json!([]));
        assert_eq!(sandbox.json(&["orphans"])[0]["pid"], sandbox.pid_in("server"), "{kind}");
    }
}
