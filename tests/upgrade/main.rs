//! An upgrade from the real binary of an earlier commit, while its agents run. `.ci/upgrade` builds that binary.

#![cfg(unix)]

#[path = "../supervision/agents.rs"]
#[allow(dead_code, reason = "this test uses a part of it")]
mod agents;
#[path = "../support/mod.rs"]
mod support;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use self::agents::{AWAIT, IDLE};
use self::support::{Outcome, SHEEPDOG, Sandbox, as_pid, eventually, is_alive, kill_and_wait, until};

const RUNNING: [&str; 5] = ["working", "asking", "headless", "probed", "paused"];

/// Prints Claude Code's JSON lines. Its first run answers when told to, and its second ends the task.
const HEADLESS: &str = r#"
echo "$*" >> launches
echo '{"type": "system", "subtype": "init", "session_id": "s"}'
if [ $(wc -l < launches) = 1 ]; then
  await upgraded
  echo '{"type": "assistant", "session_id": "s", "message": {"content": [{"type": "text", "text": "On it"}]}}'
  exec sleep 600
fi
echo '{"type": "result", "subtype": "success", "session_id": "s", "result": "ready"}'
"#;

/// A machine with sheepdog installed at one path, which hooks and agents' commands name.
struct Machine {
    sandbox: Sandbox,
    installed: PathBuf,
}

impl Machine {
    /// Replaces the program as a package manager does, so that its running processes keep the old file.
    fn install(&self, program: impl AsRef<OsStr>) {
        let staged = self.installed.with_extension("new");
        Outcome::of(self.sandbox.program("cp").arg(program).arg(&staged).spawn().unwrap()).expect(0, "");
        fs::rename(staged, &self.installed).unwrap();
    }

    /// Runs whichever version is installed.
    #[track_caller]
    fn ok(&self, arguments: &[&str]) -> String {
        let outcome = Outcome::of(self.sandbox.program(&self.installed).args(arguments).spawn().unwrap());
        outcome.expect(0, "").stdout.clone()
    }

    fn status(&self, name: &str) -> Value {
        serde_json::from_str(&self.ok(&["status", name, "--json"])).unwrap()
    }

    fn start(&self, name: &str, settings: &[&str], command: &[&str]) {
        let settings: Vec<_> = settings.iter().flat_map(|setting| ["--set", setting]).collect();
        self.ok(&[&["start", name], &settings[..], &["--"], command].concat());
    }

    fn start_stand_in(&self, name: &str, script: &str, phase: &str) {
        self.start(
            name,
            &["kind=claude"],
            &[self.installed.to_str().unwrap(), "stand-in", "claude", "--", script],
        );
        self.ok(&["wait", name, "--until", phase, "--timeout", "90"]);
    }
}

fn start_agents(machine: &Machine) {
    let turn = "say before; think until stopped; tool touch between; think until upgraded; say after";
    machine.start_stand_in("working", turn, "thinking");
    machine.start_stand_in("asking", "ask Do you want to proceed?; say approved", "needs_you");
    until("the question", || machine.status("asking")["question"]["options"][0].is_string());

    machine.sandbox.write("claude", format!("{AWAIT}{HEADLESS}"));
    let headless = ["sh", "claude", "-p", "--output-format", "stream-json", "the task"];
    machine.start("headless", &["kind=claude"], &headless);
    until("its session", || machine.status("headless")["session_id"] == "s");

    machine.sandbox.write("healthy", "");
    let probe = ["probe=exec:test -e healthy && echo >> probes", "probe_interval=200ms"];
    machine.start("probed", &probe, &["sh", "-c", &format!("touch healthy; {IDLE}")]);
    machine.start("paused", &[], &["sh", "-c", IDLE]);
    machine.ok(&["pause", "paused"]);
    machine.start("stopped", &[], &["sh", "-c", IDLE]);
    machine.ok(&["stop", "stopped"]);
}

#[test]
#[ignore = "needs an old binary in OLD_SHEEPDOG: run .ci/upgrade"]
fn a_new_daemon_takes_over_the_agents_of_old_keepers() {
    let sandbox = Sandbox::new();
    let machine = Machine { installed: sandbox.work.join("sheepdog"), sandbox };
    let sandbox = &machine.sandbox;
    machine.install(std::env::var_os("OLD_SHEEPDOG").expect("OLD_SHEEPDOG names the old binary"));
    start_agents(&machine);
    let before = RUNNING.map(|name| machine.status(name));
    let logged = machine.ok(&["events", "--json"]);

    // With no daemon, the old hook leaves a tool's events in the spool.
    machine.ok(&["daemon", "stop"]);
    sandbox.write("stopped", "");
    until("the tool to run", || sandbox.work.join("between").exists());
    machine.install(SHEEPDOG);
    machine.ok(&["daemon", "start"]);

    assert_nothing_has_changed(sandbox, &before, &logged);
    assert_eq!(sandbox.phase("headless"), "starting");
    sandbox.write("upgraded", "");
    assert_the_turn_ends_and_another_is_sent(sandbox);
    assert_the_dialog_is_answered(sandbox, &before[1]["question"]);
    assert_probes_go_on(sandbox);
    sandbox.wait("headless", "thinking");
    for (name, old) in RUNNING.iter().zip(&before) {
        sandbox.assert_untouched(name);
        assert_eq!(sandbox.status(name)["keeper_pid"], old["keeper_pid"], "{name}");
    }

    assert_troubles_are_recovered_from(sandbox);
    sandbox.ok(&["stop", "--all"]);
    for (name, old) in RUNNING.iter().zip(&before) {
        assert!(!is_alive(as_pid(&old["pid"])), "{name}");
        until("its old keeper to exit", || !is_alive(as_pid(&old["keeper_pid"])));
    }
    assert_eq!((sandbox.phase("stopped"), sandbox.runs("stopped")), ("stopped".into(), 1));

    // The old binary would misread the records that the new daemon has written.
    sandbox.ok(&["daemon", "stop"]);
    machine.install(std::env::var_os("OLD_SHEEPDOG").unwrap());
    let old_daemon = sandbox.program(&machine.installed).args(["daemon", "run"]).spawn().unwrap();
    Outcome::of(old_daemon).expect(1, "a newer sheepdog wrote it");
}

fn assert_nothing_has_changed(sandbox: &Sandbox, before: &[Value], logged: &str) {
    for (name, old) in RUNNING.iter().zip(before) {
        let new = sandbox.status(name);
        for key in ["pid", "keeper_pid", "run", "kind", "session_id", "paused"] {
            assert_eq!(new[key], old[key], "the {key} of {name}");
        }
    }
    assert_eq!(sandbox.status("paused")["paused"], true);
    assert_eq!((sandbox.phase("asking"), sandbox.phase("stopped")), ("needs_you".into(), "stopped".into()));

    let ids = |events: &[Value]| Vec::from_iter(events.iter().map(|event| event["id"].clone()));
    let old: Vec<Value> = logged.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!old.is_empty() && ids(&sandbox.all_events()).starts_with(&ids(&old)));
}

fn assert_the_turn_ends_and_another_is_sent(sandbox: &Sandbox) {
    sandbox.wait_for_hook("working", "Stop", 1);
    let hooks = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    assert_eq!(sandbox.fields("working", "hook", "event"), hooks);
    sandbox.ok(&["send", "working", "say again", "--wait", "90"]);
    sandbox.wait_for_screen("working", "● again");
    let log = sandbox.ok(&["logs", "working"]);
    assert!(log.contains("● before") && log.contains("● after"), "{log}");
}

fn assert_the_dialog_is_answered(sandbox: &Sandbox, before: &Value) {
    let question = eventually("the same question", || {
        let question = sandbox.status("asking")["question"].take();
        ["kind", "text", "options"].iter().all(|key| question[key] == before[key]).then_some(question)
    });
    sandbox.ok(&["answer", "asking", "--id", question["id"].as_str().unwrap(), "Yes", "--force"]);
    sandbox.wait_for_screen("asking", "● approved");
}

fn assert_probes_go_on(sandbox: &Sandbox) {
    let so_far = sandbox.read("probes").len();
    until("more probes", || sandbox.read("probes").len() >= so_far + 2);
}

fn assert_troubles_are_recovered_from(sandbox: &Sandbox) {
    sandbox.ok(&["send", "working", "crash; say back"]);
    assert_eq!(sandbox.nth_event("working", "run.started", 2)["data"]["resumed"], true);
    sandbox.wait_for_screen("working", "● back");
    sandbox.nth_event("working", "evidence", 1);
    assert_eq!(sandbox.fields("working", "run.exited", "signal"), ["9"]);

    kill_and_wait(sandbox.pid("headless"));
    sandbox.wait("headless", "done");
    assert!(sandbox.read("launches").lines().nth(1).unwrap().contains("--resume s"));

    fs::remove_file(sandbox.work.join("healthy")).unwrap();
    sandbox.nth_event("probed", "run.started", 2);
}
