//! How `top` treats the terminal.

use crate::agents::IDLE;
use crate::person::Person;
use crate::support::{Sandbox, Signal, signal, until};

#[track_caller]
fn assert_restored(person: &mut Person) {
    let screen = person.screen();
    assert_eq!([screen.alternate_screen(), screen.hide_cursor(), screen.bracketed_paste()], [false; 3]);
    assert!(!person.pty.is_raw() && person.was_sent("\x1b[?7h"));
}

#[test]
fn it_is_restored_after_a_quit_or_a_signal() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    for key in ["q", "\x03"] {
        let mut person = Person::opens_top(&sandbox, "a");
        assert!(person.pty.is_raw() && person.screen().alternate_screen());
        person.types(key);
        assert_eq!(person.exit_code(), 0);
        assert_restored(&mut person);
    }
    for ending in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut person = Person::opens_top(&sandbox, "a");
        signal(person.command.id(), ending);
        assert_eq!(person.exit_code(), 128 + ending.as_raw());
        assert_restored(&mut person);
    }
    sandbox.assert_untouched("a");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can be made to panic")]
fn it_is_restored_before_a_panic_is_reported() {
    let mut sandbox = Sandbox::new();
    sandbox.ok(&["daemon", "start"]);
    let mut person = Person::runs(sandbox.set("SHEEPDOG_CRASH_AT", "top:1"), &["top"]);
    assert_eq!(person.exit_code(), 101);
    assert_restored(&mut person);
    person.sees("panicked");
}

#[test]
fn the_picture_follows_the_window_down_to_nothing_and_back() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    let mut person = Person::opens_top(&sandbox, "a");
    person.resizes(3, 20);
    until("a small picture", || {
        let rows = person.rows();
        rows[1].contains("working") && rows[3..].concat().is_empty() && rows[0].chars().count() <= 20
    });
    person.resizes(1, 1);
    person.stops_seeing("working");
    person.resizes(24, 80);
    until("the whole picture", || person.rows()[23].contains("q quit"));
}

#[test]
fn a_pipe_is_refused_with_a_pointer_to_ls() {
    Sandbox::new().run(&["top"]).expect(2, "`sheepdog ls`");
}
