//! What `top`'s keys do to agents.

use crate::agents::IDLE;
use crate::person::{DETACH, Person};
use crate::support::{Sandbox, until};

#[test]
fn the_selection_and_a_confirmation_stay_with_their_agent_when_the_rows_move() {
    let sandbox = Sandbox::new();
    sandbox.start_script("b", &[], IDLE);
    let mut person = Person::opens_top(&sandbox, "b");
    person.types("x");
    person.sees("Stop b");
    sandbox.start_script("a", &[], IDLE);
    person.sees("2 agents");
    person.has_selected("b");
    person.types("y");
    person.sees("stopped b");
    assert_eq!([sandbox.phase("a"), sandbox.phase("b")], ["working", "stopped"]);
}

#[test]
fn only_a_typed_y_confirms_and_a_paste_is_never_commands() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    let mut person = Person::opens_top(&sandbox, "a");
    person.types("x\rrn\x1b[200~xyq\x1b[201~p");
    person.sees("working, paused");
    sandbox.assert_untouched("a");
    person.types("p");
    person.stops_seeing("working, paused");
    person.types("ry");
    person.sees("restarted a");
    assert_eq!(sandbox.runs("a"), 2);
}

#[test]
fn a_prompt_is_sent_and_one_that_is_refused_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("a", &[], &[]);
    let mut person = Person::opens_top(&sandbox, "a");
    person.types("sask Sûr?\r");
    sandbox.wait("a", "needs_you");
    person.sees("sent to a");
    person.types("sgo on\r");
    person.sees("cannot type at `a`");
    person.types("s");
    person.sees("send to a> go on");
    assert_eq!(sandbox.prompts("a"), ["ask Sûr?"]);
}

#[test]
fn a_dialog_is_answered_with_the_option_that_is_chosen() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "ask Delete the branch?");
    let mut person = Person::opens_top(&sandbox, "a");
    person.sees("a answer");
    person.types("a1\r");
    person.sees("answered a: Yes");
    sandbox.wait_for_screen("a", "Approved");
}

#[test]
fn approving_what_cannot_be_shown_has_to_be_confirmed() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &["--without", "PermissionRequest"], "ask Do you want to proceed?");
    let mut person = Person::opens_top(&sandbox, "a");
    person.sees("Not all that this would approve");
    person.types("a1\r");
    person.sees("all the same?");
    assert_eq!(sandbox.keys("a"), "");
    person.types("y");
    sandbox.wait_for_screen("a", "Approved");
}

#[test]
fn enter_attaches_and_the_detach_key_comes_back() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], "while read line; do echo got $line; done");
    let mut person = Person::opens_top(&sandbox, "a");
    for word in ["once", "twice"] {
        person.types("\r");
        until("the agent's terminal", || !person.screen().alternate_screen() && person.pty.is_raw());
        person.types(&format!("{word}\r"));
        person.sees(&format!("got {word}"));
        person.types(DETACH);
        person.has_selected("a");
    }
}

#[test]
fn words_that_were_meant_for_an_agent_that_has_just_ended_are_not_commands() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], &format!("echo ready; {IDLE}"));
    let mut person = Person::opens_top(&sandbox, "a");
    person.types("\r");
    until("the agent's screen", || person.rows()[0] == "ready");
    sandbox.ok(&["stop", "a"]);
    person.sees("a has ended");
    person.types("try quickly\r\x1b");
    person.sees("r restart");
    person.sees("1 ended");
    person.types("\r");
    person.sees("is not running");
    sandbox.assert_untouched("a");
}
