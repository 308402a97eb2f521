//! A person's terminal, attached to an agent's.

use sheepdog::model::Size;
use vt100::MouseProtocolMode;

use crate::agents::{AWAIT, IDLE};
use crate::person::{DETACH, Person};
use crate::support::{SHEEPDOG, Sandbox, Signal, as_pid, is_alive, kill_and_wait, signal, until};

/// The alternate screen, mouse reports, bracketed paste, cursor keys and kitty's keyboard flags.
const SET_MODES: &str = r"printf '\033[?1049h\033[?1000h\033[?2004h\033[?1h\033[>1u'";

fn modes(person: &mut Person) -> [bool; 4] {
    let screen = person.screen();
    let mouse = screen.mouse_protocol_mode() != MouseProtocolMode::None;
    [screen.alternate_screen(), mouse, screen.bracketed_paste(), screen.application_cursor()]
}

#[test]
fn modes_set_long_ago_are_restored_on_attach_and_undone_however_it_ends() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["log_limit=1KiB"], &format!("{SET_MODES}; seq 2000; echo ready; {IDLE}"));
    sandbox.wait_for_screen("a", "ready");
    let partings: [&dyn Fn(&mut Person); 4] = [
        &|person| person.types(DETACH),
        &|_| drop(sandbox.ok(&["detach", "a"])),
        &|person| signal(person.command.id(), Signal::TERM),
        &|_| drop(sandbox.ok(&["stop", "a"])),
    ];
    for part in partings {
        let mut person = Person::attaches(&sandbox, "a", "ready");
        until("the modes to be set", || modes(&mut person) == [true; 4]);
        assert!(person.was_sent("\x1b[>1u") && person.pty.is_raw());
        part(&mut person);
        assert_eq!(person.exit_code(), 0);
        assert_eq!(modes(&mut person), [false; 4]);
        assert!(person.was_sent("\x1b[<1u") && !person.pty.is_raw());
    }
    assert_eq!(sandbox.runs("a"), 1);
}

#[test]
fn modes_are_undone_even_if_the_keeper_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["restart=never"], &format!("{SET_MODES}; echo ready; {IDLE}"));
    sandbox.wait_for_screen("a", "ready");
    let mut person = Person::attaches(&sandbox, "a", "ready");
    kill_and_wait(as_pid(&sandbox.status("a")["keeper_pid"]));
    person.exit_code();
    assert_eq!(modes(&mut person), [false; 4]);
}

#[test]
fn a_viewer_that_stops_reading_does_not_slow_the_agent_and_catches_up_afterwards() {
    let sandbox = Sandbox::new();
    // More than a keeper queues for a viewer. Titles, because they are little work for the screen model.
    let flood = r#"yes "$(printf '\033]0;%0500d\007' 0)" | head -n 12000"#;
    sandbox.start_script("a", &[], &format!("{AWAIT}; echo ready; await go; {flood}; echo the end; {IDLE}"));
    let mut person = Person::attaches(&sandbox, "a", "ready");
    signal(person.command.id(), Signal::STOP);
    sandbox.write("go", "");
    sandbox.wait_for_screen("a", "the end");
    signal(person.command.id(), Signal::CONT);
    person.sees("the end");
}

#[test]
fn a_read_only_viewer_neither_types_nor_resizes() {
    let sandbox = Sandbox::new();
    let script =
        format!("stty size > before; echo ready; read line; stty size > after; echo got $line; {IDLE}");
    sandbox.start_script("a", &[], &script);
    sandbox.wait_for_screen("a", "ready");
    let mut viewer = Person::runs(&sandbox, &["attach", "a", "--read-only"]);
    until("the viewer's picture", || viewer.was_sent("ready"));
    viewer.types(&format!("theirs\r{DETACH}"));
    assert_eq!(viewer.exit_code(), 0);
    sandbox.ok(&["send", "a", "ours"]);
    sandbox.wait_for_screen("a", "got ours");
    assert_eq!(sandbox.read("after"), sandbox.read("before"));
}

#[test]
fn the_agent_s_terminal_follows_the_size_of_the_person_s() {
    let sandbox = Sandbox::new();
    let script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done";
    let mut person = Person::runs(&sandbox, &["run", "--", "sh", "-c", script]);
    person.sees("24 80");
    person.pty.resize(Size { rows: 22, cols: 70 }).unwrap();
    signal(person.command.id(), Signal::WINCH);
    person.sees("22 70");
}

#[test]
fn a_query_is_answered_by_the_keeper_when_detached_and_only_by_the_terminal_when_attached() {
    let sandbox = Sandbox::new();
    let ask = r"printf '\033[3;5H\033[6n'; head -c 6";
    let script =
        format!("{AWAIT}; stty raw -echo; {ask} > detached; echo ready; await go; {ask} > attached; {IDLE}");
    sandbox.start_script("a", &[], &script);
    sandbox.wait_for_screen("a", "ready");
    assert_eq!(sandbox.read("detached"), "\x1b[3;5R");
    let mut person = Person::attaches(&sandbox, "a", "ready");
    sandbox.write("go", "");
    until("the query", || person.was_sent("\x1b[6n"));
    person.types("\x1b[7;7R");
    until("the answer", || sandbox.read("attached").len() == 6);
    assert_eq!(sandbox.read("attached"), "\x1b[7;7R");
}

#[test]
fn run_stays_attached_through_a_crash_and_ends_for_good_at_a_person_s_exit() {
    let sandbox = Sandbox::new();
    let run = ["run", "--name", "a", "--kind", "claude", "--", SHEEPDOG, "stand-in", "claude"];
    let mut person = Person::runs(&sandbox, &run);
    person.sees("❯");
    person.types("crash; say back again\r");
    sandbox.wait_for_hook("a", "Stop", 1);
    person.sees("● back again");
    person.types("/exit\r");
    assert_eq!((person.exit_code(), sandbox.phase("a"), sandbox.runs("a")), (0, "stopped".into(), 2));
}

#[test]
fn detaching_from_run_returns_125_and_leaves_the_agent_running() {
    let sandbox = Sandbox::new();
    let script = format!("echo ready; {IDLE}");
    let mut person = Person::runs(
        &sandbox,
        &["run", "--name", "a", "--set", "detach_key=ctrl-]", "--", "sh", "-c", &script],
    );
    person.sees("ready");
    person.types("\x1d");
    assert_eq!(person.exit_code(), 125);
    person.sees("sheepdog attach a");
    assert!(is_alive(sandbox.pid("a")));
}

#[test]
fn attach_says_why_when_there_is_no_terminal_or_no_run() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    sandbox.run(&["attach", "a"]).expect(1, "needs a terminal");
    sandbox.ok(&["stop", "a"]);
    sandbox.run(&["attach", "a"]).expect(3, "not running");
}
