//! A person's answer to a dialog.

use sheepdog::model::{Activity, Fact, QuestionKind};
use sheepdog::policy::{Action, Answer, Dialog, Keystroke, Reading, Scene, Sight};

use crate::requests::{announce, bash, kind_of};
use crate::world::World;

fn show(world: &mut World, text: &str, selected: usize) {
    show_as(world, QuestionKind::Permission, text, selected);
}

fn show_as(world: &mut World, kind: QuestionKind, text: &str, selected: usize) {
    let options = ["Yes", "Yes, and don’t ask again", "No"].map(String::from).to_vec();
    let dialog = Dialog {
        form: Default::default(),
        kind,
        text: text.into(),
        sight: Sight::Whole,
        options,
        selected: Some(selected),
        way_on: None,
        rows: Vec::new(),
    };
    world.read(Reading { scene: Scene::Dialog, dialog: Some(dialog), ..Reading::default() });
    world.pass("300ms");
}

fn asked() -> (World, String) {
    let mut world = World::thinking(&[]);
    show(&mut world, "Run `ls`?", 0);
    let id = world.view().question.unwrap().id;
    (world, id)
}

fn answer(world: &mut World, id: &str, label: &str) {
    let answer = Answer { id: id.into(), options: vec![label.into()], ..Answer::default() };
    world.act(|agent, now| agent.answer(answer, now));
    world.pass("300ms");
}

fn answers(world: &World) -> usize {
    world.pick(|it| matches!(it, Action::Record { fact: Fact::Answer { .. }, .. }).then_some(())).len()
}

fn outcomes(world: &World) -> Vec<bool> {
    world.pick(|action| if let Action::Sent(result) = action { Some(result.is_ok()) } else { None })
}

#[test]
fn a_dialog_that_an_answer_leads_straight_to_gets_its_own_alert() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "yes");
    show(&mut world, "Run `p", 0);
    show(&mut world, "Run `pwd`?", 0);
    world.pass("1m");

    assert_eq!(world.alerts(), ["needs_you: Run `ls`?", "needs_you: Run `pwd`?"]);
    assert_eq!(outcomes(&world), [true]);
}

#[test]
fn a_dialog_whose_command_begins_with_the_last_one_s_gets_one_alert_whenever_its_hook_comes() {
    let ask = |world: &mut World, command| announce(world, kind_of("claude"), &bash(command));
    for is_hook_late in [false, true] {
        let mut world = World::thinking(&[]);
        let early: &[_] = if is_hook_late { &["ls"] } else { &["ls", "ls -l", "pwd"] };
        early.iter().for_each(|command| ask(&mut world, command));
        show(&mut world, "Bash command\nls\nProceed?", 0);
        world.pass("1m");
        let id = world.view().question.unwrap().id;
        answer(&mut world, &id, "yes");

        show(&mut world, "Bash command\nls -l\nProceed?", 0);
        world.pass("1m");
        ask(&mut world, if is_hook_late { "ls -l" } else { "date" });
        world.pass("1m");

        assert_eq!(world.alerts().len(), 2, "{:?}", world.alerts());
    }
}

#[test]
fn a_question_that_follows_an_approval_at_the_terminal_gets_its_own_alert() {
    let (mut world, _) = asked();
    world.vitals.keys += 1;
    show_as(&mut world, QuestionKind::Question, "Which wood?", 0);
    world.pass("2m");

    assert_eq!(world.alerts(), ["needs_you: Run `ls`?", "needs_you: Which wood?"]);
}

#[test]
fn an_answer_at_the_terminal_is_logged_after_one_that_sheepdog_gave() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "yes");
    show(&mut world, "Run `pwd`?", 0);
    world.vitals.keys += 1;
    world.show("", Activity::Working);

    assert_eq!(answers(&world), 2);
}

#[test]
fn an_answer_at_the_terminal_is_logged_although_its_dialog_is_seen_half_erased() {
    let (mut world, _) = asked();
    world.vitals.keys += 1;
    show(&mut world, "Run `l", 0);
    world.show("", Activity::Working);
    world.pass("2m");

    assert_eq!((world.alerts().len(), answers(&world)), (1, 1));
}

#[test]
fn a_dialog_that_is_seen_half_erased_after_its_answer_gets_no_second_alert() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "yes");
    show(&mut world, "Run `l", 0);
    world.show("", Activity::Working);
    world.pass("1m");

    assert_eq!(world.alerts().len(), 1, "{:?}", world.alerts());
}

#[test]
fn a_dialog_whose_text_changes_with_nobody_at_it_gets_no_second_alert() {
    let (mut world, _) = asked();
    show(&mut world, "…`ls`?", 0);
    world.pass("1m");

    assert_eq!(world.alerts().len(), 1, "{:?}", world.alerts());
}

fn with_two_requests() -> World {
    let mut world = World::thinking(&[]);
    for command in ["ls", "pwd"] {
        announce(&mut world, kind_of("claude"), &bash(command));
    }
    world
}

/// Two requests wait, the first is shown, and after a person's key the dialog has that text.
fn after_key_at_first_of_two(text: &str) -> (usize, usize) {
    let mut world = with_two_requests();
    show(&mut world, "Bash command\nls\nProceed?", 0);
    world.pass("1m");
    world.vitals.keys += 1;
    show(&mut world, text, 0);
    world.pass("2m");
    (world.alerts().len(), answers(&world))
}

#[test]
fn an_answer_at_the_terminal_is_logged_and_the_next_dialog_alerted_for_but_an_expanded_one_is_neither() {
    assert_eq!(after_key_at_first_of_two("Bash command\npwd\nProceed?"), (2, 1));
    assert_eq!(after_key_at_first_of_two("Bash command\nls\nShows the files\nProceed?"), (1, 0));
}

#[test]
fn a_dialog_that_the_cli_swaps_for_another_gets_a_second_alert_unless_that_happens_at_once() {
    for (after, alerts) in [("100ms", 1), ("1m", 2)] {
        let mut world = with_two_requests();
        show(&mut world, "Bash command\npwd\nProceed?", 0);
        world.pass(after);
        show(&mut world, "Bash command\nls\nProceed?", 0);
        world.pass("1m");

        assert_eq!(world.alerts().len(), alerts, "{:?}", world.alerts());
        assert!(world.alerts()[alerts - 1].contains("ls"), "{:?}", world.alerts());
    }
}

#[test]
fn a_swapped_dialog_gets_its_alert_although_its_hook_is_late_and_a_new_daemon_adds_none() {
    let mut world = World::thinking(&[]);
    for command in ["pwd", "ls"] {
        show(&mut world, &format!("Bash command\n{command}\nProceed?"), 0);
        announce(&mut world, kind_of("claude"), &bash(command));
        world.pass("1m");
    }
    assert!(matches!(&world.alerts()[..], [_, alert] if alert.contains("ls")), "{:?}", world.alerts());

    world.link_new_daemon_after(|_| {});
    show(&mut world, "Bash command\nls\nProceed?", 0);
    world.pass("1m");
    assert_eq!(world.alerts().len(), 2, "{:?}", world.alerts());
}

#[test]
fn an_alert_names_the_request_that_is_shown_although_another_was_announced_first() {
    let mut world = with_two_requests();
    show(&mut world, "Bash command\npwd\nProceed?", 0);
    world.pass("1m");

    assert!(matches!(&world.alerts()[..], [alert] if alert.contains("pwd")), "{:?}", world.alerts());
}

#[test]
fn the_selection_is_moved_and_seen_before_the_one_enter() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "no");
    show(&mut world, "Run `ls`?", 1);
    show(&mut world, "Run `ls`?", 2);
    world.redraw();
    world.pass("1m");
    assert_eq!(
        (world.strokes(), outcomes(&world)),
        (vec![Keystroke::Next, Keystroke::Next, Keystroke::Submit], vec![true])
    );
}

#[test]
fn a_dialog_that_stays_after_enter_is_a_failure_and_gets_no_second_enter() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "1");
    // Neither a screen that is being drawn again nor a person's key shows that it has closed.
    world.read(Reading::default());
    world.vitals.keys += 1;
    show(&mut world, "Run `ls`?", 0);
    world.pass("1m");
    assert_eq!((world.strokes(), outcomes(&world)), (vec![Keystroke::Submit], vec![false]));
    assert_ne!(world.view().question.unwrap().id, id);
}

#[test]
fn a_selection_that_does_not_move_gets_no_enter() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "No");
    world.pass("1m");
    assert_eq!((world.strokes(), outcomes(&world)), (vec![Keystroke::Next], vec![false]));
}

#[test]
fn a_dialog_that_changes_midway_gets_no_enter() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "Yes, and don't ask again");
    show(&mut world, "Run `rm -r .`?", 1);
    assert_eq!((world.strokes(), outcomes(&world)), (vec![Keystroke::Next], vec![false]));
}

#[test]
fn part_of_a_label_or_an_id_from_before_a_persons_key_gets_no_key_at_all() {
    let (mut world, id) = asked();
    answer(&mut world, &id, "Yes, and");
    world.vitals.keys += 1;
    show(&mut world, "Run `ls`?", 0);
    answer(&mut world, &id, "Yes");
    assert_eq!((world.strokes(), outcomes(&world)), (vec![], vec![false, false]));
}

#[test]
fn the_same_question_asked_again_has_another_id() {
    let (mut world, id) = asked();
    world.begin_turn("a hook approved it");
    show(&mut world, "Run `ls`?", 0);
    assert_ne!(world.view().question.unwrap().id, id);
}
