//! Agents whose owner or `run` command has gone.

use crate::support::{Outcome, Sandbox, Signal, is_alive, signal, until};
use crate::{BRISK, sandbox};

fn owned(sandbox: &Sandbox, owner: u32, command: &[&str]) {
    sandbox.ok(&[&["start", "app", "--owner", &owner.to_string()], command].concat());
}

#[test]
fn an_agent_finishes_its_turn_after_its_owner_exits_and_resumes_when_it_is_started_again() {
    let sandbox = sandbox(BRISK);
    let mut owner = sandbox.program("sleep").arg("600").spawn().unwrap();
    owned(
        &sandbox,
        owner.id(),
        &["--kind", "claude", "--prompt", "think until go", "--", "sheepdog", "stand-in", "claude"],
    );
    sandbox.wait("app", "thinking");
    let before = sandbox.status("app");

    sandbox.ok(&["daemon", "stop"]);
    owner.kill().and_then(|()| owner.wait()).unwrap();
    until("orphan_age to pass", || sandbox.json(&["orphans"])[0]["age"].as_f64() > Some(1.5));
    assert_eq!(
        (sandbox.status("app")["phase"].as_str(), sandbox.json(&["orphans"])[0]["reason"].as_str()),
        (Some("thinking"), Some("its owner has exited"))
    );
    sandbox.write("go", "");
    sandbox.wait("app", "stopped");
    assert_eq!(
        (
            sandbox.status("app")["last_turn"]["outcome"].as_str(),
            sandbox.events("app", "orphan.reaped").len()
        ),
        (Some("completed"), 1)
    );

    sandbox.ok(&["start", "app"]);
    sandbox.wait("app", "idle");
    assert_eq!(sandbox.status("app")["session_id"], before["session_id"]);
    assert_eq!(
        (sandbox.fields("app", "run.started", "resumed").pop().unwrap().as_str(), sandbox.json(&["orphans"])),
        ("true", serde_json::json!([]))
    );
}

#[test]
fn an_owner_must_exist() {
    Sandbox::new().run(&["start", "app", "--owner", "0", "--", "true"]).expect(1, "no process 0");
}

#[test]
fn a_run_whose_command_is_killed_is_closed_unless_it_is_to_be_kept() {
    let sandbox = sandbox(BRISK);
    let pids = ["keep", "close"].map(|choice| {
        let script = format!("trap '' TERM; echo $$ >{choice}; exec sleep 600");
        let settings = ["--set", &format!("on_lost_terminal={choice}"), "--set", "stop_timeout=200ms"];
        let run = sandbox
            .command(&[&["run", "--name", choice], &settings[..], &["--", "sh", "-c", &script]].concat())
            .spawn()
            .unwrap();
        let pid = sandbox.pid_in(choice);
        signal(run.id(), Signal::KILL);
        Outcome::of(run);
        pid
    });
    sandbox.wait("close", "stopped");
    assert_eq!(
        (pids.map(is_alive), sandbox.fields("close", "run.exited", "signal")),
        ([true, false], vec!["9".into()])
    );
}
