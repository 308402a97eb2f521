//! Starting a run, on pipes and on a terminal.

use std::io::Write;

use sheepdog::model::Size;
use sheepdog::sys::process::{self, Process, Signal};
use sheepdog::sys::{self, PollFd, PollFlags};

use crate::host::{self, Host, read_some};
use crate::puppet;
use crate::support::{Sandbox, eventually, until};

#[test]
fn a_run_on_pipes_gets_every_byte_of_its_input_and_then_its_end() {
    host::play(&Sandbox::new(), "pipes");
}

#[test]
fn runs_follow_each_other_on_one_terminal_which_has_its_size_and_takes_keys() {
    host::play(&Sandbox::new(), "terminal");
}

#[test]
#[cfg_attr(all(windows, target_env = "gnu"), ignore = "Wine, which runs this build, cannot resize a console")]
fn a_run_sees_its_terminal_s_new_size() {
    host::play(&Sandbox::new(), "resize");
}

#[test]
fn what_a_run_has_started_is_found_once_the_run_has_exited() {
    host::play(&Sandbox::new(), "orphan");
}

pub fn take_own_step(step: &str) {
    let terminal = || Host::new(Some(Size { rows: 20, cols: 77 }));
    match step {
        "pipes" => on_pipes(Host::new(None)),
        "terminal" => on_a_terminal(terminal()),
        "resize" => resize(terminal()),
        "orphan" => find_orphan(Host::new(None)),
        _ => panic!("`{step}` is no step"),
    }
}

fn on_pipes(mut host: Host) {
    let run = host.start(puppet::command("echo, exit 5"));
    let sent: Vec<u8> = (0..1_000_000u32).map(|index| (index % 251) as u8).collect();
    let (mut stdin, stderr, mut unsent, mut received) =
        (run.stdin, run.stderr.unwrap(), &sent[..], Vec::new());
    while read_some(&stderr, &mut received) {
        if let Some(Ok(count)) = stdin.as_ref().map(|mut stdin| stdin.write(unsent)) {
            unsent = &unsent[count..];
        }
        stdin.take_if(|_| unsent.is_empty());
        let mut fds = vec![PollFd::new(&stderr, PollFlags::IN)];
        fds.extend(stdin.as_ref().map(|stdin| PollFd::new(stdin, PollFlags::OUT)));
        sys::poll(&mut fds, None).unwrap();
    }
    assert!(received == sent, "{} bytes came back", received.len());
    assert_eq!(host.next_exit(), (run.process.pid, Some(5)));
}

fn on_a_terminal(mut host: Host) {
    for word in ["first", "second"] {
        let run = host.start(puppet::command("size, answer, exit 6"));
        host.wait_for("77");
        assert!(!host.is_raw());
        host.press(&format!("{word}\r"));
        host.wait_for("got");
        assert_eq!(host.next_exit(), (run.process.pid, Some(6)));
    }
}

fn resize(mut host: Host) {
    host.start(puppet::command("size, narrower 77"));
    host.wait_for("77");
    host.pty.as_ref().unwrap().resize(Size { rows: 20, cols: 66 }).unwrap();
    assert_eq!(host.next_exit().1, Some(0));
}

fn find_orphan(mut host: Host) {
    let mut command = puppet::command("child pid orphan + wait");
    command.env("MARK", std::process::id().to_string());
    let run = host.start(command);
    process::adopt_marked(vec![format!("MARK={}", std::process::id()).into()]);
    assert_eq!(host.next_exit(), (run.process.pid, Some(0)));
    let pid: u32 =
        eventually("a pid", || std::fs::read_to_string("orphan").ok()?.strip_suffix('\n')?.parse().ok());
    let below = || process::descendants(std::process::id(), |_| true);
    assert_eq!(below().iter().map(Process::pid).collect::<Vec<_>>(), [pid]);
    process::signal(&below()[0].identity, Signal::KILL).unwrap();
    until("nothing to be left", || below().is_empty());
}
