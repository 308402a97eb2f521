//! Starting, stopping and restarting, and what survives a kill.

use serde_json::json;

use crate::puppet;
use crate::support::{Outcome, Process, Sandbox, as_pid, eventually, is_alive, kill_and_wait, until};

#[test]
fn the_demo_handles_every_scenario() {
    let verdicts = ["crash", "freeze", "stall", "leak", "early", "slow", "dialog"];
    let verdicts = verdicts.map(|scenario| json!({"scenario": scenario, "handled": true}));
    assert_eq!(Sandbox::new().json(&["demo"]), json!(verdicts));
}

#[test]
fn run_passes_bytes_and_the_exit_code_through() {
    let (sandbox, input) = (Sandbox::new(), "é\r\n\x1a\n".repeat(50_000));
    let outcome = Sandbox::feed(sandbox.command(&["run", "--"]).args(puppet::words("echo, exit 42")), &input);
    assert!(
        outcome.code == 42 && outcome.stderr.contains(&input),
        "{} {}",
        outcome.code,
        outcome.stderr.len()
    );
}

#[test]
fn an_agent_that_is_killed_is_restarted_and_its_lock_follows_it() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("app", &[], "size, wait");
    sandbox.wait_for_screen("app", "columns: 120");
    let (path, first) = (sandbox.home.join("agents/app/running.lock"), sandbox.pid("app"));
    let lock = || sandbox.json(&["lock", path.to_str().unwrap()]);
    assert_eq!(lock(), json!({"state": "running", "pid": first}));
    let copy = sandbox.write("copy", std::fs::read(&path).unwrap());

    kill_and_wait(first);
    let second = sandbox.nth_event("app", "run.started", 2)["data"]["pid"].clone();
    assert_eq!(sandbox.fields("app", "run.exited", "signal"), ["9"]);
    assert_eq!(lock(), json!({"state": "running", "pid": second}));
    assert_eq!(sandbox.json(&["lock", copy.to_str().unwrap()]), json!({"state": "stale", "pid": first}));

    sandbox.ok(&["stop", "app"]);
    assert_eq!(lock(), json!({"state": "stopped", "pid": null}));
}

#[test]
fn stop_asks_first_and_kills_an_agent_that_will_not_go() {
    let sandbox = Sandbox::new();
    for terminal in ["terminal=true", "terminal=false"] {
        sandbox.start_puppet("polite", &[terminal, "stop_timeout=1m"], "polite listening");
        sandbox.pid_in("listening");
        sandbox.ok(&["stop", "polite"]);
        assert_eq!(sandbox.read("listening"), "asked", "{terminal}");
    }
    sandbox.start_puppet("deaf", &["stop_timeout=200ms"], "deaf, pid deaf, wait");
    sandbox.pid_in("deaf");
    sandbox.ok(&["stop", "deaf"]);
    assert_eq!(sandbox.fields("deaf", "run.exited", "signal"), ["9"]);
}

#[test]
fn a_daemon_that_is_killed_is_replaced_and_costs_no_agent_and_no_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("app", &["restart=never"], "until go, exit 9");
    let (home, daemon) = (sheepdog::state::home::Home::at(&sandbox.home).unwrap(), sandbox.daemon_pid());
    eventually("a guard", || sheepdog::guard::guard_of(&home));
    kill_and_wait(daemon);
    sandbox.write("go", "");
    until("the guard's daemon", || sheepdog::guard::daemon_of(&home).is_some());
    sandbox.wait("app", "failed");
    assert_eq!(sandbox.fields("app", "run.exited", "code"), ["9"]);

    let daemon = as_pid(&sandbox.json(&["daemon", "status"])["pid"]);
    sandbox.ok(&["daemon", "stop"]);
    assert!(!is_alive(daemon) && sheepdog::guard::guard_of(&home).is_none());
}

#[test]
fn a_slot_is_held_by_a_command_whose_exit_code_is_passed_on() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["slot", "run", "build", "--"]);
    let holder = command.args(puppet::words("pid holding, until go, exit 4")).spawn().unwrap();
    sandbox.pid_in("holding");
    let holders = || sandbox.json(&["slot", "ls"])[0]["holders"].as_array().map_or(0, Vec::len);
    assert_eq!(holders(), 1);
    sandbox.write("go", "");
    Outcome::of(holder).expect(4, "");
    until("the slot to be free", || holders() == 0);
}

#[test]
fn doctor_finds_a_working_home_well() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("app", &[], "wait");
    let report = sandbox.json(&["doctor"]);
    let check = |name: &str| report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    for name in ["daemon", "guard", "keepers", "store", "spool", "locks", "permissions"] {
        assert_eq!(check(name).unwrap()["status"], "ok", "{report:#}");
    }
}

#[cfg(windows)]
#[test]
fn what_windows_lacks_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let watchdog = ["start", "app", "--set", "probe=watchdog", "--", "cmd"];
    for arguments in [&watchdog[..], &["service", "install"], &["hooks", "install", "--kind", "claude"]] {
        sandbox.run(arguments).expect(1, "is not available on Windows");
    }
}

#[cfg(windows)]
#[test]
fn an_exit_code_that_does_not_fit_a_byte_is_no_success() {
    let sandbox = Sandbox::new();
    for verb in [&["run", "--"][..], &["slot", "run", "build", "--"]] {
        Outcome::of(sandbox.command(verb).args(puppet::words("exit 512")).spawn().unwrap()).expect(255, "");
    }
}

#[test]
fn a_project_s_agents_come_up_and_go_down_and_leave_their_logs_until_they_are_removed() {
    let sandbox = Sandbox::new();
    let line = puppet::line("size, wait");
    sandbox.write(
        "sheepdog.toml",
        format!("[agents.plain]\ncommand = '{line}'\n[agents.shell]\ncommand = 'cd . && {line}'\n"),
    );
    sandbox.ok(&["up"]);
    ["plain", "shell"].into_iter().for_each(|name| sandbox.wait_for_screen(name, "columns: 120"));
    let program = |name| Process::of(sandbox.pid(name)).unwrap().name;
    assert!(program("plain").starts_with("portable-"), "{}", program("plain"));
    sandbox.ok(&["down"]);
    for name in ["plain", "shell"] {
        assert!(sandbox.ok(&["logs", name]).contains("columns: 120"));
        sandbox.ok(&["rm", name]);
        assert!(!sandbox.home.join("agents").join(name).exists());
    }
}

#[test]
fn the_page_is_served_and_answers_an_http_probe() {
    let sandbox = Sandbox::new();
    let served = sandbox.json(&["web", "--listen", "127.0.0.1:0"]);
    let probe = format!("probe=http://{}/", served["listen"].as_str().unwrap());
    sandbox.start_puppet("app", &[&probe, "probe_interval=1s"], "wait");
    until("an answer", || sandbox.status("app")["last_reply"].is_string());
}
