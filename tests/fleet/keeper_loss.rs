//! A terminal that stays attached while its keeper is killed.

use crate::agents::IDLE;
use crate::person::Person;
use crate::support::{Sandbox, Signal, as_pid, kill_and_wait, signal};

const NEWS: &str = "sheepdog: a: its keeper has gone; restarting";

/// Draws as an inline CLI does, with the cursor left above the last rows.
fn attached_run(sandbox: &Sandbox) -> Person {
    let first = r"touch ran; printf 'old output\n> old input box\nold footer\033[1A\033[3G'";
    let script = format!("if [ -e ran ]; then echo new run; else {first}; fi; {IDLE}");
    let run = ["run", "--name", "a", "--set", "restart=on-failure", "--", "sh", "-c", &script];
    let mut person = Person::runs(sandbox, &run);
    person.sees("old footer");
    person
}

#[track_caller]
fn assert_told_and_not_overprinted(person: &mut Person) {
    person.sees("new run");
    person.sees(NEWS);
    let mut terminal = vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 100);
    terminal.process(&person.received);
    let mut rows: Vec<_> = terminal.screen().rows(0, 80).collect();
    for back in 1..100 {
        terminal.screen_mut().set_scrollback(back);
        if terminal.screen().scrollback() == back {
            rows.insert(0, terminal.screen().rows(0, 80).next().unwrap());
        }
    }
    rows.retain(|row| !row.is_empty());
    rows.dedup();
    assert_eq!(rows, ["old output", "> old input box", "old footer", NEWS, "new run"]);
}

#[test]
fn the_person_is_told_and_the_new_run_goes_below_the_old_screen() {
    let sandbox = Sandbox::new();
    let mut person = attached_run(&sandbox);
    kill_and_wait(as_pid(&sandbox.status("a")["keeper_pid"]));
    assert_told_and_not_overprinted(&mut person);
}

#[test]
fn the_old_screen_and_the_news_survive_the_picture_of_a_run_that_has_already_begun() {
    let sandbox = Sandbox::new();
    let mut person = attached_run(&sandbox);
    signal(person.command.id(), Signal::STOP);
    kill_and_wait(as_pid(&sandbox.status("a")["keeper_pid"]));
    sandbox.wait_for_screen("a", "new run");
    signal(person.command.id(), Signal::CONT);
    assert_told_and_not_overprinted(&mut person);
}
