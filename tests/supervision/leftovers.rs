//! What a run leaves behind.

use std::net::TcpListener;

use crate::agents::IDLE;
use crate::support::{Process, Sandbox, as_pid, is_alive, kill_and_wait, until};

#[test]
fn a_server_that_ignores_hangups_is_gone_before_its_killed_agent_runs_again() {
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", "trap '' HUP TERM; echo $$ > server; exec sleep 600");
    let script = format!("[ -e server ] || sh server.sh & {IDLE}");
    sandbox.start_script("a", &["stop_timeout=200ms"], &script);
    let server = sandbox.pid_in("server");
    kill_and_wait(sandbox.pid("a"));
    let second_run = sandbox.nth_event("a", "run.started", 2);
    let reaped = sandbox.nth_event("a", "orphan.reaped", 1);
    assert!(!is_alive(server) && as_pid(&reaped["data"]["pid"]) == server);
    assert!(reaped["seq"].as_u64() < second_run["seq"].as_u64());
}

#[test]
fn stop_ends_the_whole_tree_below_a_launcher_that_forwards_no_signal() {
    let sandbox = Sandbox::new();
    sandbox.write("inner.sh", "sleep 600 & echo $! > grandchild; echo $$ > child; wait");
    sandbox.start_script(
        "a",
        &["stop_timeout=200ms"],
        "sh inner.sh & trap '' TERM; while :; do sleep 600; done",
    );
    let tree = [sandbox.pid("a"), sandbox.pid_in("child"), sandbox.pid_in("grandchild")];
    sandbox.ok(&["stop", "a"]);
    assert_eq!(tree.map(is_alive), [false; 3]);
}

#[test]
fn a_listener_in_a_new_session_with_no_environment_is_reaped_and_its_port_freed() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "leak; think until go; exit 0");
    sandbox.wait_for_screen("a", "Serving on");
    let screen = sandbox.ok(&["screen", "a"]);
    let address = screen.lines().find_map(|line| line.strip_prefix("● Serving on ")).unwrap();
    assert!(TcpListener::bind(address).is_err());
    sandbox.write("go", "");
    sandbox.wait("a", "done");
    assert_eq!(sandbox.fields("a", "orphan.reaped", "command"), ["sleep 600"]);
    TcpListener::bind(address).unwrap();
}

#[test]
fn only_what_a_keep_rule_names_outlives_the_run() {
    let sandbox = Sandbox::new();
    let script = "trap '' HUP; sleep 601 & echo $! > kept; sleep 602 & echo $! > other; wait";
    sandbox.start_script("a", &["keep=['sleep *1']"], script);
    let (kept, other) = (sandbox.pid_in("kept"), sandbox.pid_in("other"));
    let has_begun = || Process::of(kept).unwrap().arguments() == ["sleep", "601"];
    until("the kept program to be executed", has_begun);
    sandbox.ok(&["stop", "a"]);
    assert_eq!((is_alive(kept), is_alive(other)), (true, false));
    assert!(sandbox.fields("a", "orphan.found", "pid").contains(&kept.to_string()));
    assert!(!sandbox.fields("a", "orphan.reaped", "pid").contains(&kept.to_string()));
}

#[test]
fn run_names_what_it_reaped() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&["run", "--", "sh", "-c", "sleep 600 & echo $! > left"]);
    let left = sandbox.pid_in("left");
    outcome.expect(0, &format!("(pid {left})"));
    assert!(!is_alive(left));
}
