//! A person's answer to a dialog.

use sheepdog::model::QuestionKind;
use sheepdog::policy::{Action, Answer, Dialog, Keystroke, Reading, Scene, Sight};

use crate::world::World;

fn show(world: &mut World, text: &str, selected: usize) {
    let options = ["Yes", "Yes, and don’t ask again", "No"].map(String::from).to_vec();
    let (kind, selected) = (QuestionKind::Permission, Some(selected));
    let dialog = Dialog {
        form: Default::default(),
        kind,
        text: text.into(),
        sight: Sight::Whole,
        options,
        selected,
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

fn outcomes(world: &World) -> Vec<bool> {
    world.pick(|action| if let Action::Sent(result) = action { Some(result.is_ok()) } else { None })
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
