//! When sheepdog types, and when it must not.

use crate::person::{DETACH, Person};
use crate::support::{Outcome, Sandbox, until};

#[test]
fn a_nudge_waits_for_a_person_s_draft_and_leaves_it_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &["thinking_timeout=500ms", "typing_quiet=0"], &[]);
    sandbox.ok(&["pause", "a"]);
    let mut person = Person::attaches(&sandbox, "a", "❯");
    person.types("think\rhalf");
    person.sees("❯ half");
    sandbox.ok(&["unpause", "a"]);
    let is_held = || sandbox.fields("a", "alert", "message").iter().any(|it| it.contains("a person's draft"));
    until("an alert about the draft", is_held);
    assert_eq!(sandbox.keys("a"), "think\rhalf");
    sandbox.assert_untouched("a");

    person.types("\x7f\x7f\x7f\x7f");
    assert_eq!(sandbox.nth_event("a", "remedy", 1)["data"]["remedy"], "interrupt");
}

#[test]
fn a_dialog_that_opens_after_the_paste_gets_no_enter() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &[], &["--ask-on-paste", "Delete everything?"]);
    sandbox.run(&["send", "a", "say hello", "--wait", "60"]).expect(3, "pasted but not sent");
    sandbox.outlast("600ms");
    assert_eq!(sandbox.keys("a"), "\x1b[200~say hello\x1b[201~");
    assert_eq!(sandbox.phase("a"), "needs_you");
}

#[test]
fn send_until_waits_on_the_turn_that_it_began() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &[], &[]);
    sandbox.ok(&["send", "a", "think 500ms\nand a second line", "--until", "idle"]);
    assert_eq!(sandbox.status("a")["last_turn"]["outcome"], "completed");
    assert_eq!(sandbox.prompts("a"), ["think 500ms\nand a second line"]);
}

#[test]
fn send_wait_types_once_a_person_has_answered_the_dialog_and_gone_quiet() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &["typing_quiet=300ms"], &[], "ask Proceed?");
    let mut person = Person::attaches(&sandbox, "a", "1. Yes");
    let send =
        sandbox.command(&["send", "a", "say next", "--wait", "80s", "--until", "idle"]).spawn().unwrap();
    sandbox.run(&["send", "a", "say too soon", "--wait", "300ms"]).expect(3, "Proceed?");
    person.types("\r");
    Outcome::of(send).expect(0, "");
    assert_eq!(sandbox.keys("a"), "\r\x1b[200~say next\x1b[201~\r");
}

#[test]
fn nothing_is_typed_soon_after_a_person_has_typed() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &["typing_quiet=10m"], &[]);
    let mut person = Person::attaches(&sandbox, "a", "❯");
    person.types("say mine\r");
    sandbox.wait_for_hook("a", "Stop", 1);
    person.types(DETACH);
    sandbox.run(&["send", "a", "say ours"]).expect(3, "a person has been typing");
    assert_eq!(sandbox.keys("a"), "say mine\r");
}

#[test]
fn send_refuses_text_that_would_end_its_paste_and_an_agent_that_has_ended() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &[], &[]);
    sandbox.run(&["send", "a", "x\x1b[201~\r"]).expect(2, "control character");
    sandbox.ok(&["stop", "a"]);
    sandbox.run(&["send", "a", "hello", "--wait", "1h"]).expect(3, "not running");
    assert_eq!(sandbox.keys("a"), "");
}
