//! Usage limits.

use std::time::Duration;

use sheepdog::model::{Activity, Phase, QuestionKind};
use sheepdog::policy::{Dialog, Failure, FailureKind::*, InputBox, Keystroke, Reading, Scene, Sight, Signal};

use crate::holds::captures;
use crate::world::World;

const HOUR: i64 = 3600;

fn limited(settings: &[&str], reset_at: Option<i64>) -> World {
    let mut world = World::thinking(settings);
    world.fail(Limit, "limit reached", reset_at);
    world
}

fn shown(reset_at: i64) -> Option<Failure> {
    Some(Failure {
        reset_at: jiff::Timestamp::from_second(reset_at).ok(),
        ..Failure::new(Limit, "limit reached")
    })
}

pub fn limit_menu() -> Reading {
    let (kind, options) = (QuestionKind::Limit, vec!["Keep trying".into()]);
    let dialog = Dialog {
        form: Default::default(),
        kind,
        text: "limit".into(),
        sight: Sight::Whole,
        options,
        selected: Some(0),
        way_on: Some(0),
        rows: vec![],
    };
    let failure = Some(Failure::new(Limit, "limit reached"));
    Reading { scene: Scene::Dialog, dialog: Some(dialog), failure, ..Reading::default() }
}

fn seconds(world: &World) -> i64 {
    world.now.0 as i64 / 1000
}

#[test]
fn a_limit_is_waited_out_with_one_alert_and_no_restart() {
    let mut world = limited(&[], Some(5 * HOUR));
    world.pass("2h");
    world.restart_daemon();
    world.pass("3h1m");
    assert_eq!((world.phase(), world.strokes()), (Phase::Limited, vec![]));
    assert_eq!(world.view().reset_at.unwrap().as_second(), 5 * HOUR);
    world.take_nudge("15s");
    world.end_turn();
    assert_eq!((world.remedies(), world.alerts()), (vec!["nudge"], vec!["limited: limit reached".into()]));
    assert_eq!((world.phase(), world.view().reset_at), (Phase::Idle, None));
}

#[test]
fn with_no_time_given_the_tries_grow_further_apart() {
    let mut world = limited(&[], None);
    let mut minutes = Vec::new();
    for _ in 0..6 {
        let began = seconds(&world);
        world.pass(&format!(
            "{}s",
            (world.agent.explain(world.now).deadlines[0].due_in.as_secs()).saturating_sub(1)
        ));
        world.take_nudge("5s");
        minutes.push((seconds(&world) - began + 30) / 60);
        world.fail(Limit, "limit reached", None);
    }
    assert_eq!((minutes, world.alerts().len(), world.openings().len()), (vec![1, 5, 15, 30, 60, 60], 1, 1));
}

#[test]
fn a_stated_time_that_was_wrong_is_not_read_as_tomorrows() {
    let mut world = limited(&[], Some(61));
    world.take_nudge("90s");
    world.fail(Limit, "limit reached", Some(61 + 24 * HOUR));
    world.take_nudge("90s");
}

#[test]
fn a_reset_goes_by_the_wall_clock_through_a_suspend() {
    let mut world = limited(&[], Some(5 * HOUR));
    world.suspended = Duration::from_hours(6);
    world.take_nudge("61s");
}

#[test]
fn a_structured_reset_beats_the_words() {
    let mut world = World::thinking(&[]);
    world.signal(Signal::LimitResets(jiff::Timestamp::from_second(100).unwrap()));
    world.fail(Limit, "limit reached", Some(HOUR));
    assert_eq!(world.view().reset_at.unwrap().as_second(), 100);
}

#[test]
fn a_cli_that_says_it_will_go_on_gets_no_key_unless_it_has_not_after_the_grace() {
    for goes_on in [true, false] {
        let mut world = limited(&[], Some(HOUR));
        let input = Some(InputBox { rows: Vec::new(), draft: None });
        let failure = shown(HOUR);
        world.read(Reading {
            scene: Scene::Idle,
            input,
            failure,
            goes_on_by_itself: true,
            ..Reading::default()
        });
        world.pass("1h3m");
        if goes_on {
            world.begin_turn("continue");
        }
        world.pass("1m");
        assert_eq!(world.strokes(), []);
        world.pass("15s");
        assert_eq!(world.strokes().len(), usize::from(!goes_on));
    }
}

#[test]
fn a_limits_dialog_is_answered_only_after_the_reset_and_only_with_the_way_on() {
    for way_on in [Some(1), None] {
        let mut world = World::thinking(&[]);
        let dialog = |selected| Reading {
            scene: Scene::Dialog,
            failure: shown(HOUR),
            dialog: Some(Dialog {
                form: Default::default(),
                kind: QuestionKind::Limit,
                text: "What now?".into(),
                sight: Sight::Whole,
                options: vec!["Upgrade".into(), "Keep trying".into()],
                selected: Some(selected),
                rows: Vec::new(),
                way_on,
            }),
            ..Reading::default()
        };
        world.read(dialog(0));
        world.pass("1h1m");
        assert_eq!((world.phase(), world.strokes()), (Phase::Limited, vec![]));
        world.pass_until("15s", |world| !world.strokes().is_empty() || world.alerts().len() == 2);
        world.read(dialog(1));
        world.pass("1s");
        assert_eq!(
            world.strokes(),
            if way_on.is_some() { vec![Keystroke::Next, Keystroke::Submit] } else { vec![] }
        );
    }
}

#[test]
fn a_reset_beyond_limit_wait_is_left_to_a_person_at_once() {
    let mut world = limited(&["limit_wait=30m"], Some(HOUR));
    world.pass("2h");
    assert_eq!((world.phase(), world.strokes()), (Phase::NeedsYou, vec![]));
    assert_eq!(world.alerts(), ["needs_you: limit reached"]);
}

#[test]
fn a_limit_that_a_person_has_dealt_with_is_forgotten() {
    let mut world = limited(&[], Some(HOUR));
    world.begin_turn("another model");
    world.end_turn();
    world.pass("2h");
    assert_eq!((world.phase(), world.strokes()), (Phase::Idle, vec![]));
}

#[test]
fn a_hang_after_a_limit_still_gets_the_smallest_remedy() {
    let mut world = limited(&[], Some(10));
    world.take_nudge("30s");
    world.show("✻ Pondering…", Activity::Working);
    world.pass("6m1s");
    world.heed_interrupt();
    assert_eq!(world.remedies(), ["nudge", "interrupt"]);
}

#[test]
fn a_screen_from_before_a_quick_turn_does_not_begin_another_limit() {
    let mut world = limited(&[], Some(HOUR));
    world.read(Reading {
        scene: Scene::Idle,
        failure: shown(HOUR),
        goes_on_by_itself: true,
        ..Reading::default()
    });
    world.hook("UserPromptSubmit", serde_json::json!({"prompt": "go on"}));
    world.hook("Stop", serde_json::json!({}));
    assert_eq!((world.phase(), world.alerts().len()), (Phase::Idle, 1));
}

#[test]
fn after_a_stated_time_that_was_wrong_no_wait_is_skipped() {
    let mut world = limited(&[], Some(61));
    world.take_nudge("90s");
    for wait in ["90s", "6m", "16m"] {
        world.fail(Limit, "limit reached", None);
        world.take_nudge(wait);
    }
    assert!((21..23).contains(&(seconds(&world) / 60)));
}

#[test]
fn a_run_that_freezes_while_its_limit_holds_a_prompt_back_is_killed() {
    let mut world = World::thinking(&[]);
    world.fail(Limit, "limit reached", Some(30));
    world.person_types("a draft");
    world.pass("2m");
    (world.probes, world.vitals.unechoed) = (None, true);
    world.snapshot();
    world.pass("2m");
    assert_eq!(world.remedies(), ["kill", "restart"]);
}

#[test]
fn the_menu_at_a_limit_does_not_hold_back_a_restart_for_memory() {
    let mut world = World::thinking(&["max_memory=1000MiB"]);
    world.vitals.status = None;
    world.read(limit_menu());
    world.vitals.memory = 2000 << 20;
    world.snapshot();
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn a_limit_that_is_met_while_a_nudge_waits_is_still_tried_again() {
    let mut world = World::thinking(&["probe=off"]);
    world.person_types("a draft");
    world.pass("7m");
    world.vitals.status = None;
    world.read(limit_menu());
    world.pass("2m");
    assert_eq!(world.remedies().first(), Some(&"continue"), "{}", world.story());
}

#[test]
fn a_limit_calls_off_the_nudge_that_an_interrupt_was_owed() {
    let mut world = World::thinking(&[]);
    world.pass("6m");
    world.fail(Limit, "limit reached", Some(3600));
    world.pass("50m");
    assert_eq!((world.phase(), world.strokes()), (Phase::Limited, vec![Keystroke::Interrupt]));
}

#[test]
fn a_limit_that_crosses_an_interrupt_does_not_have_it_stalled_again() {
    let mut world = World::thinking(&[]);
    world.holds_writes = true;
    world.pass("6m");
    world.signal(Signal::TurnFailed(Failure::new(Limit, "limit reached")));
    world.pass("1s");
    assert_eq!(captures(&world), 1);
}

#[test]
fn a_limit_whose_try_was_held_for_long_is_tried_once() {
    let mut world = World::thinking(&[]);
    world.fail(Limit, "limit reached", None);
    world.person_types("half a thought");
    world.pass("1h");
    let saved = captures(&world);
    world.person_types("");

    world.take_nudge("2m");
    world.pass("1m");

    assert_eq!((world.remedies(), captures(&world) - saved), (vec!["nudge"], 1));
}

#[test]
fn a_countdown_to_a_distant_retry_gets_one_alert() {
    for (minutes, topics) in [(9, &[][..]), (180, &["limited"]), (400, &["needs_you"])] {
        let mut world = World::thinking(&[]);
        for passed in 0..3 {
            world.signal(Signal::Retrying { wait: Duration::from_mins(minutes - passed) });
            world.pass("1m");
        }
        let alerts = world.alerts();
        assert_eq!(alerts.iter().map(|it| it.split_once(':').unwrap().0).collect::<Vec<_>>(), topics);
    }
}
