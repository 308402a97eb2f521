//! The outbox's bounds, in virtual time.

use std::time::Duration;

use jiff::Timestamp;
use sheepdog::alerts::{Outbox, Receiver, Retryability, Route};
use sheepdog::model::{Question, QuestionKind, Topic};

use crate::scene::alert;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn receivers() -> [Receiver; 1] {
    [Receiver { place: 1, route: Route::Desktop, on: Topic::ALL.into(), timeout: Receiver::DEFAULT_TIMEOUT }]
}

fn holding(on: &str) -> Outbox {
    let mut outbox = Outbox::default();
    outbox.post(&alert(0, on), &receivers(), START);
    outbox
}

/// The seconds before each attempt at a letter that always fails so, until it is dead.
fn waits(retryability: Retryability) -> Vec<u64> {
    let (mut outbox, mut now, mut waits) = (holding("failed"), START, Vec::new());
    while let Some(wait) = outbox.next_attempt_in(now) {
        waits.push(wait.as_secs());
        now += wait;
        let (number, _) = outbox.take_due(now)[0];
        outbox.settle(number, Err(retryability.because("no")), now);
    }
    waits
}

#[test]
fn waits_double_up_to_five_minutes_and_end_after_a_day() {
    let waits = waits(Retryability::Transient(None));
    assert_eq!(waits[..12], [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
    assert!((86_400..86_700).contains(&waits.iter().sum::<u64>()));
}

#[test]
fn a_receiver_may_ask_for_an_hour_at_most() {
    assert_eq!(waits(Retryability::Transient(Some(Duration::MAX)))[..3], [0, 3600, 3600]);
}

#[test]
fn a_program_gets_eight_attempts_and_a_refusal_one() {
    assert_eq!(
        [Retryability::Doubtful, Retryability::Final].map(|retryability| waits(retryability).len()),
        [8, 1]
    );
}

#[test]
fn a_clock_that_is_set_back_holds_up_no_letter() {
    assert_eq!(holding("failed").take_due(START - Duration::from_hours(24)).len(), 1);
}

#[test]
fn a_flood_keeps_the_newest_and_the_one_being_attempted() {
    let mut outbox = holding("failed");
    outbox.take_due(START);
    (1..1200).for_each(|id| outbox.post(&alert(id, "failed"), &receivers(), START));
    let ids = |dead| -> Vec<usize> {
        outbox.letters().filter(|it| it.is_dead() == dead).map(|it| it.alert.id.parse().unwrap()).collect()
    };
    assert_eq!(ids(false), [0].into_iter().chain(701..1200).collect::<Vec<_>>());
    assert_eq!(ids(true), (201..701).collect::<Vec<_>>());
}

#[test]
fn two_tables_for_one_receiver_send_it_an_alert_once() {
    let mut outbox = Outbox::default();
    outbox.post(&alert(0, "failed"), &[receivers(), receivers()].concat(), START);
    assert_eq!(outbox.letters().count(), 1);
}

#[test]
fn an_alert_waits_a_moment_for_a_dialog_to_be_drawn() {
    let mut outbox = holding("needs_you");
    assert_eq!(outbox.next_attempt_in(START), Some(Duration::from_secs(2)));
    let question = Question {
        choices: Default::default(),
        id: "q".into(),
        kind: QuestionKind::Other,
        text: "Go?".into(),
        request: None,
        complete: true,
        options: vec![],
    };
    outbox.add_questions(|_| Some(question.clone()), START);
    assert_eq!(outbox.take_due(START)[0].1.alert.question, Some(question));
}
