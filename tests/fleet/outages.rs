//! `top` while the daemon or a keeper is away.

use crate::agents::IDLE;
use crate::person::Person;
use crate::support::{Sandbox, Signal, as_pid, kill_and_wait, signal, until};

#[test]
fn it_carries_on_with_the_next_daemon() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    let mut person = Person::opens_top(&sandbox, "a");
    kill_and_wait(sandbox.daemon_pid());
    sandbox.start_script("b", &[], IDLE);
    person.sees("2 agents");
    person.stops_seeing("last stored");
    person.types("p");
    person.sees("working, paused");
}

#[test]
fn a_daemon_that_a_person_stopped_stays_stopped_whatever_is_pressed() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    let mut person = Person::opens_top(&sandbox, "a");
    sandbox.ok(&["daemon", "stop"]);
    person.sees("the daemon is stopped");
    person.types("exy");
    until("a refusal of both", || person.screen().contents().matches("is stopped").count() == 3);
    assert_eq!(sandbox.run(&["daemon", "status"]).code, 3);
    sandbox.ok(&["daemon", "start"]);
    person.stops_seeing("last stored");
    assert_eq!(sandbox.phase("a"), "working");
}

#[test]
fn keys_work_while_the_daemon_and_a_keeper_are_frozen() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    sandbox.start_script("b", &[], &format!("echo $((6 * 7)) sheep; {IDLE}"));
    let mut person = Person::opens_top(&sandbox, "a");
    for pid in [as_pid(&sandbox.status("a")["keeper_pid"]), sandbox.daemon_pid()] {
        signal(pid, Signal::STOP);
    }
    person.sees("the keeper of `a` does not answer");
    person.sees("the daemon does not answer");
    person.types("pj");
    person.sees("42 sheep");
    person.types("q");
    assert_eq!(person.exit_code(), 0);
}
