//! `start`, `restart`, `stop`, `rm` and `wait`.

use sheepdog::sys::process::Signal;
use sheepdog::sys::{Stamp, executable_of};

use crate::agents::{AWAIT, IDLE};
use crate::support::{Outcome, SHEEPDOG, Sandbox, as_pid, is_alive, signal, until};

#[test]
fn start_without_a_command_resumes_the_conversation_with_a_new_prompt() {
    let sandbox = Sandbox::new();
    sandbox.run(&["start", "a"]).expect(1, "no agent named `a`");
    sandbox.stand_in("a", &[], &[], "say first");
    sandbox.wait_for_hook("a", "Stop", 1);
    let session = sandbox.status("a")["session_id"].clone();
    sandbox.run(&["start", "a"]).expect(3, "running already");
    sandbox.ok(&["stop", "a"]);
    sandbox.ok(&["start", "a", "--prompt", "say second"]);
    sandbox.wait_for_hook("a", "Stop", 2);
    assert_eq!(sandbox.prompts("a"), ["say first", "say second"]);
    assert_eq!(sandbox.status("a")["session_id"], session);
}

#[test]
fn an_agent_in_backoff_cannot_be_started_but_can_be_stopped() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["backoff=4m"], "exit 1");
    sandbox.wait("a", "backoff");
    sandbox.run(&["start", "a"]).expect(3, "waiting to restart");
    sandbox.ok(&["stop", "a"]);
    assert_eq!((sandbox.phase("a"), sandbox.runs("a")), ("stopped".into(), 2));
}

#[test]
fn restart_resumes_and_restart_fresh_begins_again_with_the_original_prompt() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "say task");
    sandbox.wait_for_hook("a", "Stop", 1);
    let session = sandbox.status("a")["session_id"].clone();
    assert_eq!(sandbox.json(&["restart", "a"])["session_id"], session);
    sandbox.wait("a", "idle");
    assert_ne!(sandbox.json(&["restart", "a", "--fresh"])["session_id"], session);
    sandbox.wait_for_hook("a", "Stop", 2);
    assert_eq!(sandbox.prompts("a"), ["say task", "say task"]);
    assert_eq!(sandbox.fields("a", "run.started", "resumed"), ["false", "true", "false"]);
}

#[test]
fn restart_when_idle_lets_the_turn_finish() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "think until go");
    sandbox.wait("a", "thinking");
    let restart = sandbox.command(&["restart", "a", "--when-idle"]).spawn().unwrap();
    sandbox.outlast("500ms");
    sandbox.assert_untouched("a");
    sandbox.write("go", "");
    Outcome::of(restart).expect(0, "restarted a");
    assert!(sandbox.runs("a") == 2 && sandbox.status("a")["last_turn"]["outcome"] == "completed");
}

#[test]
fn a_turn_that_began_while_no_daemon_ran_is_not_taken_for_idleness() {
    let sandbox = Sandbox::new();
    let hook =
        |event| format!(r#"echo '{{"hook_event_name": "{event}", "session_id": "s"}}' | sheepdog hook"#);
    let [open, begin, end] = ["SessionStart", "UserPromptSubmit", "Stop"].map(hook);
    let script = format!("{AWAIT}; {open}; await begin; {begin}; echo > begun; await end; {end}; {IDLE}");
    sandbox.start_script("a", &["kind=claude", "probe=off"], &script);
    sandbox.wait("a", "idle");
    sandbox.ok(&["daemon", "stop"]);
    sandbox.write("begin", "");
    until("the turn", || sandbox.work.join("begun").exists());

    // Until its keeper is continued, the new daemon has only the stored phase to go by.
    let keeper =
        sandbox.processes().into_iter().find(|it| it.arguments().get(1).is_some_and(|it| it == "keeper"));
    let keeper = keeper.unwrap().pid();
    signal(keeper, Signal::STOP);
    let restart = sandbox.command(&["restart", "a", "--when-idle"]).spawn().unwrap();
    sandbox.run(&["wait", "a", "--until", "idle", "--timeout", "1s"]).expect(124, "");
    signal(keeper, Signal::CONT);
    sandbox.wait("a", "thinking");
    sandbox.assert_untouched("a");
    sandbox.write("end", "");
    Outcome::of(restart).expect(0, "restarted a");
}

#[test]
fn a_restart_keeps_the_first_environment_unless_it_is_refreshed() {
    let mut sandbox = Sandbox::new();
    sandbox.ok(&["daemon", "start"]);
    sandbox.set("COLOUR", "red").start_script("a", &[], &format!("echo $COLOUR >> seen; {IDLE}"));
    sandbox.set("COLOUR", "blue");
    let wait_for_runs = |count| until("a run's line", || sandbox.read("seen").lines().count() == count);
    wait_for_runs(1);
    sandbox.ok(&["restart", "a"]);
    wait_for_runs(2);
    sandbox.ok(&["restart", "a", "--refresh-env"]);
    wait_for_runs(3);
    assert_eq!(sandbox.read("seen"), "red\nred\nblue\n");
}

#[test]
fn after_an_upgrade_the_agent_lives_on_and_restart_replaces_its_old_keeper() {
    let sandbox = Sandbox::new();
    let installed = sandbox.work.join("sheepdog");
    let shell = |line: &str| {
        Outcome::of(sandbox.program("sh").args(["-ec", line, SHEEPDOG]).spawn().unwrap()).expect(0, "");
    };
    let keeper = || as_pid(&sandbox.status("a")["keeper_pid"]);
    shell(r#"cp "$0" sheepdog; touch -t 202001010000 sheepdog; ./sheepdog start a -- sleep 600"#);
    let old_keeper = keeper();
    shell("./sheepdog restart a");
    let pid = sandbox.pid("a");

    shell(r#"cp "$0" new; mv new sheepdog; ./sheepdog daemon stop; ./sheepdog daemon start"#);
    assert_eq!((sandbox.pid("a"), keeper()), (pid, old_keeper));
    shell("./sheepdog restart a");
    assert!(executable_of(keeper()).unwrap() == Stamp::of(installed).unwrap() && !is_alive(pid));
}

#[test]
fn stop_all_asks_with_term_first_and_leaves_no_process_or_lock() {
    let sandbox = Sandbox::new();
    sandbox.start_script(
        "polite",
        &[],
        "trap 'echo term > got; exit' TERM; echo $$ > polite; sleep 600 & wait",
    );
    sandbox.start_script("deaf", &["stop_timeout=200ms"], &format!("trap '' TERM; echo $$ > deaf; {IDLE}"));
    let pids = [sandbox.pid_in("polite"), sandbox.pid_in("deaf")];
    sandbox.ok(&["stop", "--all"]);
    assert_eq!((pids.map(is_alive), sandbox.read("got")), ([false; 2], "term\n".into()));
    assert_eq!(sandbox.fields("deaf", "run.exited", "signal"), ["9"]);
    let status = sandbox.run(&["status", "deaf", "--json"]);
    assert!(status.code == 3 && status.json()["state"] == "stopped", "{status:?}");
}

#[test]
fn rm_forgets_an_agent_and_its_log_but_not_one_that_is_running() {
    let sandbox = Sandbox::new();
    sandbox.start_script("live", &[], IDLE);
    sandbox.start_script("ended", &[], "echo bye");
    sandbox.wait("ended", "done");
    sandbox.run(&["rm", "live", "ended"]).expect(3, "`live` is running");
    sandbox.run(&["logs", "ended"]).expect(1, "no agent named `ended`");
    let listed = sandbox.json(&["ls", "--all"]);
    assert!(
        listed[0]["name"] == "live" && listed[0]["state"] == "running" && listed[1].is_null(),
        "{listed}"
    );
}

#[test]
fn wait_exits_0_at_a_listed_phase_3_at_another_final_one_and_124_at_its_timeout() {
    let sandbox = Sandbox::new();
    sandbox.start_script("good", &[], &format!("{AWAIT}; await go"));
    sandbox.start_script("bad", &["restart=never"], &format!("{AWAIT}; await go; exit 1"));
    let wait = |target, phases| sandbox.command(&["wait", target, "--until", phases]).spawn().unwrap();
    let waits =
        [wait("good", "done"), wait("bad", "done"), wait("--all", "done"), wait("--all", "done,failed")];
    sandbox.run(&["wait", "good", "--until", "done", "--timeout", "200ms"]).expect(124, "`good` is working");
    sandbox.write("go", "");
    assert_eq!(waits.map(|wait| Outcome::of(wait).code), [0, 3, 3, 0]);
    sandbox.run(&["wait", "nobody", "--until", "done"]).expect(1, "no agent named `nobody`");
    sandbox.run(&["wait", "good", "--until", "asleep"]).expect(2, "asleep");
}
