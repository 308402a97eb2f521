//! sheepdog's own processes with no descriptors left, when they can look at no other.

use std::fs;
use std::process::Command;
use std::time::Duration;

use sheepdog::model::Identity;
use sheepdog::sys::process::Signal;

use crate::agent::{self, STUBBORN};
use crate::scene;
use crate::support::{Outcome, Process, Sandbox, is_alive, kill_and_wait, signal, until};

/// A lowered limit on a process's descriptors, until this is dropped.
pub struct Famine {
    pub process: Identity,
    limit: String,
}

impl Famine {
    /// Leaves it `room` more. Nothing if it has gone.
    pub fn of(found: &Process, room: usize) -> Option<Self> {
        let limit = prlimit(&found.identity, &["--nofile", "--output=SOFT", "--noheadings"])?;
        let is_free = |fd: &usize| fs::symlink_metadata(format!("/proc/{}/fd/{fd}", found.pid())).is_err();
        let lowered = (0..).filter(is_free).nth(room)?;
        prlimit(&found.identity, &[&format!("--nofile={lowered}:")])?;
        Some(Self { process: found.identity.clone(), limit })
    }
}

impl Drop for Famine {
    fn drop(&mut self) {
        prlimit(&self.process, &[&format!("--nofile={}:", self.limit)]);
    }
}

fn prlimit(process: &Identity, arguments: &[&str]) -> Option<String> {
    let pid = Process::find(process)?.pid();
    let output = Command::new("prlimit").arg(format!("--pid={pid}")).args(arguments).output().unwrap();
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Takes every descriptor, calls `meanwhile`, and gives them back after long enough to go wrong in.
fn starve(pid: u32, meanwhile: impl FnOnce()) {
    let _famine = Famine::of(&Process::of(pid).unwrap(), 0).unwrap();
    meanwhile();
    std::thread::sleep(Duration::from_secs(1));
}

#[test]
fn a_keeper_that_cannot_look_does_not_take_the_leftovers_for_gone() {
    let sandbox = Sandbox::new();
    let (run, left) = (agent::start(&sandbox, STUBBORN), agent::nth(&sandbox, "left", 1));
    starve(run.parent, || kill_and_wait(run.pid()));
    agent::nth(&sandbox, "runs", 2);
    assert!(!is_alive(left.pid()));
}

#[test]
fn a_daemon_that_cannot_look_starts_no_run_beside_that_of_a_lost_keeper() {
    let sandbox = Sandbox::new();
    let (run, (daemon, _)) = (agent::start(&sandbox, agent::PLAIN), scene::guarded(&sandbox));
    // With a keeper that is not its child, the loss frees one descriptor: enough to find nobody listening.
    scene::lose_daemon(&sandbox);
    sandbox.ok(&["daemon", "start"]);
    let daemon = scene::next_daemon(&sandbox, daemon);
    until("the link", || sandbox.status("a")["keeper_pid"] == run.parent);
    starve(daemon, || kill_and_wait(run.parent));
    agent::nth(&sandbox, "runs", 2);
    assert!(!is_alive(run.pid()));
}

#[test]
fn a_daemon_with_no_descriptors_still_takes_a_run_s_last_hook_before_its_exit() {
    let sandbox = Sandbox::new();
    let hook = r#"echo '{"hook_event_name": "Stop"}' | sheepdog hook"#;
    let script =
        format!("trap '{}; exit 0' USR1; echo $$ >> runs; sleep 600 & wait", hook.replace('\'', r"'\''"));
    let run = agent::start(&sandbox, &script);
    let (daemon, _) = scene::guarded(&sandbox);

    starve(daemon, || {
        signal(run.pid(), Signal::USR1);
        until("the run to end", || !is_alive(run.pid()));
    });

    let seq = |r#type| sandbox.nth_event("a", r#type, 1)["seq"].as_u64().unwrap();
    assert!(seq("hook") < seq("run.exited"));
}

#[test]
fn a_keeper_that_cannot_take_a_caller_does_not_spin() {
    let sandbox = Sandbox::new();
    let keeper = agent::start(&sandbox, agent::PLAIN).parent;
    let sleeps = || {
        let status = fs::read_to_string(format!("/proc/{keeper}/status")).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let famine = Famine::of(&Process::of(keeper).unwrap(), 0).unwrap();
    let (caller, before) = (sandbox.command(&["screen", "a"]).spawn().unwrap(), sleeps());
    until("it to sleep between attempts", || sleeps() > before + 20);
    drop(famine);
    Outcome::of(caller).expect(0, "");
}

#[test]
fn a_guard_that_could_not_look_for_a_while_goes_on_watching() {
    let mut sandbox = Sandbox::new();
    sandbox.set("SHEEPDOG_GUARD_PING", "500ms");
    let (first, guard) = scene::guarded(&sandbox);
    // The guard waits for a daemon of its own in another way.
    kill_and_wait(first);
    let daemon = scene::next_daemon(&sandbox, first);
    starve(guard, || {});
    scene::freeze(daemon);
    scene::next_daemon(&sandbox, daemon);
}
