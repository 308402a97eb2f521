//! Who a process is, and signalling it.

use std::time::Duration;

use sheepdog::model::{Exit, Identity};
use sheepdog::sys::process::{self, Lookup, Process, Signal};
use sheepdog::sys::{self, PollFd, PollFlags, inspect, spawn};

use crate::puppet::{self, Puppet};
use crate::support::{Sandbox, is_alive, until};

fn start(sandbox: &Sandbox, script: &str) -> Puppet {
    Puppet::start(puppet::command(script).current_dir(&sandbox.work).env("SHEEPDOG_HOME", &sandbox.home))
}

#[test]
fn a_child_is_described_as_it_was_started() {
    let (sandbox, before) = (Sandbox::new(), jiff::Timestamp::now());
    let awkward = ["two words", r#"a "quoted" \" one\"#, r"C:\a b\", "é🐕"];
    let mut command = puppet::command("pid ready, wait");
    let child = Puppet::start(command.args(awkward).env("MARK", "é = 1").current_dir(&sandbox.work));
    let found = Process::of(sandbox.pid_in("ready")).unwrap();
    assert!(found.is(&child.identity) && !found.is_traced());
    assert_eq!(found.parent, std::process::id());
    assert!(found.arguments().ends_with(&awkward.map(String::from)), "{:?}", found.arguments());
    assert!(found.has_variables(&["MARK=é = 1".into()]) && !found.has_variables(&["MARK=é".into()]));
    assert!(inspect::environment(child.pid()).contains(&("MARK".into(), "é = 1".into())));
    assert!(found.started_at().unwrap() > before - Duration::from_secs(2));
    assert!(process::pids().unwrap().contains(&child.pid()));
    assert!(!inspect::threads(child.pid(), true).is_empty());
    assert_eq!(sys::executable_of(child.pid()).unwrap(), sys::Stamp::of(spawn::installed_path()).unwrap());
}

/// On Windows, 259 is also how a process says that it is still active.
#[test]
fn a_child_that_has_exited_is_gone_before_it_is_waited_for() {
    let child = Puppet::start(&mut puppet::command("exit 259"));
    until("its exit", || matches!(process::lookup(child.pid()), Lookup::Gone));
    assert!(!process::signal(&child.identity, Signal::KILL).unwrap());
    assert!(process::exit_watch(&child.identity).unwrap().is_none());
}

#[test]
fn numbers_that_are_no_pids_name_nothing() {
    assert!([0, u32::MAX, u32::MAX - 3].into_iter().all(|pid| matches!(process::lookup(pid), Lookup::Gone)));
}

#[test]
fn only_that_very_process_is_signalled_and_its_end_reads_as_a_kill() {
    let mut child = Puppet::start(&mut puppet::command("wait"));
    let earlier = Identity { start: child.identity.start - 1, ..child.identity.clone() };
    let of_another_boot = Identity { boot: "another".into(), ..child.identity.clone() };
    assert!([earlier, of_another_boot].iter().all(|other| !process::signal(other, Signal::KILL).unwrap()));

    let watch = process::exit_watch(&child.identity).unwrap().unwrap();
    let has_exited = |patience| {
        let mut fds = [PollFd::new(&watch, PollFlags::IN)];
        sys::poll(&mut fds, patience).unwrap();
        !fds[0].revents().is_empty()
    };
    assert!(!has_exited(Some(Duration::ZERO)));
    assert!(process::signal(&child.identity, Signal::KILL).unwrap());
    until("the watch to fire", || has_exited(None));
    let exit = child.exit();
    assert_eq!(exit, Exit { code: None, signal: Some(9) });
    assert!(exit.is_violent() && exit.to_string().contains("SIGKILL"));
}

#[test]
fn term_reaches_a_process_that_catches_it_and_ends_one_that_does_not() {
    let sandbox = Sandbox::new();
    let (mut catching, mut plain) = (start(&sandbox, "catch first"), start(&sandbox, "pid second, wait"));
    ["first", "second"].into_iter().for_each(|file| _ = sandbox.pid_in(file));
    assert!([&catching, &plain].iter().all(|it| process::signal(&it.identity, Signal::TERM).unwrap()));
    assert!(catching.exit().is_success() && sandbox.read("first") == "asked");
    assert_eq!(plain.exit().signal, Some(15));
}

#[tokio::test]
async fn an_exit_can_be_awaited() {
    let sandbox = Sandbox::new();
    let child = start(&sandbox, "until go");
    let told_to_go = async { sandbox.write("go", "") };
    tokio::join!(process::exit_of(&child.identity), told_to_go);
    assert!(!is_alive(child.pid()));
}

#[test]
fn a_group_is_found_and_killed_with_everything_below_its_leader() {
    let sandbox = Sandbox::new();
    let mut command = puppet::command("child pid below + wait, wait");
    let leader = Puppet::start(spawn::in_own_group(&mut command).current_dir(&sandbox.work));
    let below = sandbox.pid_in("below");
    assert_eq!(
        process::descendants(leader.pid(), |_| true).iter().map(Process::pid).collect::<Vec<_>>(),
        [below]
    );
    process::signal_group(leader.pid(), Signal::KILL);
    until("both to go", || !is_alive(leader.pid()) && !is_alive(below));
}

#[test]
fn a_group_that_is_dropped_takes_along_what_has_lost_its_parent() {
    let (sandbox, group) = (Sandbox::new(), spawn::Group::new().unwrap());
    let mut command = puppet::command("child pid orphan + wait");
    group.spawn(command.current_dir(&sandbox.work)).unwrap().wait().unwrap();
    let orphan = Process::of(sandbox.pid_in("orphan")).unwrap().identity;
    drop(group);
    until("the orphan to go", || Process::find(&orphan).is_none());
}

#[test]
fn every_process_has_the_same_boot_and_a_clock_that_advances() {
    let (began, child) = (sys::uptime(), Puppet::start(&mut puppet::command("wait")));
    assert!(child.identity.boot == process::boot_id() && process::boot_id().len() >= 8);
    assert!(sys::uptime() > began);
    assert_ne!(sys::random::<16>(), sys::random::<16>());
}

/// The kernel loads only such a program at a random address.
#[test]
#[cfg(target_os = "linux")]
fn the_program_is_position_independent() {
    use object::Object;

    let image = std::fs::read(crate::support::SHEEPDOG).unwrap();
    assert_eq!(object::File::parse(&*image).unwrap().kind(), object::ObjectKind::Dynamic);
}
