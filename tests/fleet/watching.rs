//! What `top` shows.

use crate::agents::{AWAIT, IDLE};
use crate::person::Person;
use crate::support::Sandbox;

#[test]
fn agents_their_screens_and_their_events_appear_as_they_come() {
    let sandbox = Sandbox::new();
    let mut person = Person::runs(&sandbox, &["top"]);
    person.sees("no agents");
    sandbox.start_script("a", &[], &format!("{AWAIT}; await go; echo $((6 * 7)) sheep; {IDLE}"));
    person.has_selected("a");
    person.sees("run.started");
    sandbox.write("go", "");
    person.sees("42 sheep");
    sandbox.ok(&["stop", "a"]);
    person.sees("1 ended");
    person.sees("42 sheep");
    sandbox.ok(&["rm", "a"]);
    person.sees("no agents");
}

#[test]
fn a_filter_narrows_the_table_and_escape_clears_it() {
    let sandbox = Sandbox::new();
    ["api", "web"].into_iter().for_each(|name| sandbox.start_script(name, &[], IDLE));
    let mut person = Person::opens_top(&sandbox, "api");
    person.types("/WEB\r");
    person.has_selected("web");
    person.stops_seeing("api");
    person.types("\x1b");
    person.sees("api");
    person.has_selected("web");
}

#[test]
fn explain_and_help_are_a_key_away() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["max_runtime=9h"], IDLE);
    let mut person = Person::opens_top(&sandbox, "a");
    person.types("e");
    person.sees("(max_runtime)");
    person.types("?");
    person.sees("the detach key");
    person.types("qe");
    person.has_selected("a");
}

#[test]
fn escapes_in_a_command_or_a_saved_screen_are_shown_and_not_obeyed() {
    let (sandbox, escape) = (Sandbox::new(), "\x1b]0;title\x07\u{9b}2J");
    sandbox.start_script("a", &[], &format!("sleep 600 # {escape}"));
    let mut person = Person::opens_top(&sandbox, "a");
    sandbox.ok(&["stop", "a"]);
    let saved =
        sheepdog::state::home::Home::at(&sandbox.home).unwrap().agent(&"a".parse().unwrap()).last_screen();
    std::fs::write(saved, format!("{escape} on the screen")).unwrap();
    person.sees("on the screen");
    assert!(!person.was_sent("\x1b]") && !person.was_sent("\x07") && !person.was_sent("\u{9b}"));
}
