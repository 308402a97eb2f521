//! The commands that take over a person's terminal.

use std::process::Command;

use sheepdog::model::Size;

use crate::host::{self, Host};
use crate::support::{Sandbox, is_alive, until};

#[test]
fn a_person_attaches_types_and_detaches_and_the_agent_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("app", &["detach_key=ctrl-g"], "size, answer, wait");
    sandbox.wait_for_screen("app", "columns");
    host::play(&sandbox, "attach");
    sandbox.wait_for_screen("app", "got hello");
    assert!(is_alive(sandbox.pid("app")));
}

#[test]
fn top_lists_the_agents_until_it_is_told_to_quit() {
    let sandbox = Sandbox::new();
    sandbox.start_puppet("shepherd", &[], "wait");
    host::play(&sandbox, "top");
}

pub fn take_own_step(step: &str) {
    let (mut host, mut sheepdog) = (Host::new(Some(Size { rows: 30, cols: 100 })), Command::new("sheepdog"));
    sheepdog.arg(step).args((step == "attach").then_some("app"));
    let run = host.start(sheepdog);
    until("raw mode", || host.is_raw());
    if step == "attach" {
        host.wait_for("columns");
        host.press("hello\r");
        host.wait_for("got");
        host.press("\x07");
    } else {
        host.wait_for("shepherd");
        host.press("q");
    }
    assert_eq!(host.next_exit(), (run.process.pid, Some(0)));
}
