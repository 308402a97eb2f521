//! Nothing that a run started is left, unless a rule names it.

use crate::puppet::{self, Puppet};
use crate::support::{Process, Sandbox, as_pid, is_alive, kill_and_wait, until};

#[test]
fn a_server_with_no_parent_and_no_environment_ends_with_its_run_and_a_stranger_does_not() {
    let (sandbox, stranger) = (Sandbox::new(), Puppet::start(&mut puppet::command("wait")));
    let script = "server deaf + pid leak + wait, server pid kept + until never, until go";
    sandbox.start_puppet("app", &["stop_timeout=200ms", r#"keep=["*until never"]"#], script);
    let [leak, kept] = ["leak", "kept"].map(|file| Process::of(sandbox.pid_in(file)).unwrap().identity);
    sandbox.write("go", "");
    sandbox.wait("app", "done");
    let alive = [&leak, &kept, &stranger.identity].map(|it| Process::find(it).is_some());
    sandbox.write("never", "");
    assert_eq!(alive, [false, true, true]);
    assert_eq!(sandbox.fields("app", "orphan.reaped", "pid"), [leak.pid.to_string()]);
    until("the kept one to leave", || Process::find(&kept).is_none());
}

#[test]
fn when_a_keeper_is_killed_its_tree_is_ended_and_the_agent_resumed() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("app", &["stop_timeout=200ms"], "deaf, child deaf + pid below + wait, wait");
    let (below, status) = (Process::of(sandbox.pid_in("below")).unwrap().identity, sandbox.status("app"));
    let first = Process::of(as_pid(&status["pid"])).unwrap().identity;
    kill_and_wait(as_pid(&status["keeper_pid"]));
    let second = as_pid(&sandbox.nth_event("app", "run.started", 2)["data"]["pid"]);
    assert!(Process::find(&first).is_none() && Process::find(&below).is_none() && is_alive(second));
}

/// On Windows the others are asked to leave by a Ctrl-C, which reaches all that share a console.
#[test]
fn a_kept_child_is_not_hit_by_what_stops_its_parent() {
    let sandbox = Sandbox::new();
    let script = "child pid kept + until over + pid lived, wait";
    sandbox.start_puppet("app", &["terminal=false", r#"keep=["*pid lived"]"#], script);
    let kept = sandbox.pid_in("kept");
    sandbox.ok(&["stop", "app"]);
    sandbox.write("over", "");
    assert_eq!(sandbox.pid_in("lived"), kept);
}
