//! When a person is told.

use serde_json::json;
use sheepdog::model::{Activity, Status};
use sheepdog::policy::{Agent, FailureKind, SharedSettings};

use crate::world::{KILLED, SHARED_SETTINGS, World};

#[test]
fn an_alert_waits_until_whoever_was_typing_has_had_time_to_see_for_themselves() {
    for is_still_there in [true, false] {
        let mut world = World::thinking(&[]);
        world.person_types("");
        world.pass("10s");
        world.show("", Activity::Blocked);
        world.pass("10s");
        if is_still_there {
            world.person_types("");
        }
        world.pass("1h");
        assert_eq!(world.story(), if is_still_there { "alert@80" } else { "alert@60" });
    }
}

#[test]
fn the_end_of_a_turn_is_told_only_if_somebody_wants_that() {
    for tells_of_finishing in [true, false] {
        let mut world = World::thinking(&[]);
        world.agent.set_shared_settings(SharedSettings { tells_of_finishing, ..SHARED_SETTINGS });
        world.end_turn();
        world.pass("1h");
        assert_eq!(world.alerts(), ["finished: its turn is complete"].repeat(tells_of_finishing.into()));
    }
}

fn take_turn(world: &mut World) {
    world.agent.set_shared_settings(SharedSettings { tells_of_finishing: true, ..SHARED_SETTINGS });
    world.hook("UserPromptSubmit", json!({"prompt": "go"}));
    world.hook("Stop", json!({"last_assistant_message": "All done."}));
}

#[test]
fn a_turn_that_passed_while_no_daemon_ran_is_told_once() {
    let mut world = World::start("claude", &[]);
    world.come_up();
    world.restart_daemon_after(take_turn);
    world.pass("1h");
    world.hook("Stop", json!({"last_assistant_message": "All done."}));
    world.pass("1h");
    assert_eq!(world.alerts(), ["finished: All done."]);
}

#[test]
fn a_turn_that_was_sent_on_while_no_daemon_ran_is_told_only_at_its_end() {
    let mut world = World::idle(&[]);
    world.restart_daemon_after(|world| {
        take_turn(world);
        world.above = "✻ Pondering…".into();
        world.vitals.status = Some(Status { activity: Activity::Working, message: None });
    });
    assert!(world.agent.is_idle_in_doubt());
    world.pass("1m");
    assert!(world.phase().is_busy() && world.alerts().is_empty());
    world.end_turn();
    world.pass("1m");
    assert_eq!(world.alerts().len(), 1);
}

#[test]
fn a_turn_whose_hooks_overtake_the_report_of_the_start_is_told() {
    let mut world = World::thinking(&[]);
    world.holds_launches = true;
    world.act(|agent, now| agent.restart(true, now));
    take_turn(&mut world);
    world.report_start();
    world.pass("1s");
    assert_eq!(world.alerts(), ["finished: All done."]);
}

#[test]
fn a_crash_that_a_pause_leaves_unremedied_is_told() {
    let mut world = World::thinking(&[]);
    world.act(|agent, now| agent.pause(None, now));
    world.exit(KILLED);
    assert!(world.alerts()[0].ends_with("once it is unpaused"));
    world.act(Agent::unpause);
    world.pass("1s");
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn a_stall_that_a_draft_keeps_from_being_remedied_needs_a_person() {
    let mut world = World::thinking(&[]);
    world.person_types("also");
    world.pass("9h");
    let why = "no progress for 6m while thinking; no remedy is applied, because its input box holds a person's draft";
    assert_eq!((world.alerts(), world.view().detail), (vec![format!("needs_you: {why}")], Some(why.into())));
}

#[test]
fn a_standstill_is_told_of_although_a_lesser_alert_was_waiting_for_the_typing_to_stop() {
    let mut world = World::thinking(&["recover=false"]);
    world.person_types("");
    world.exit(KILLED);
    world.act(|agent, now| agent.start(None, now));
    world.come_up();
    world.begin_turn("go on");
    world.pass("30s");

    world.fail(FailureKind::Limit, "limit reached", Some(1));
    world.pass("2m");

    assert!(world.alerts().iter().any(|alert| alert.ends_with("`recover` is off")), "{:?}", world.alerts());
}

#[test]
fn a_dialog_that_follows_an_error_gets_its_own_alert_although_no_turn_was_seen_between_them() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::NeedsPerson, "no credit", None);
    world.pass("10s");

    world.show("", Activity::Blocked);
    world.pass("2m");

    assert_eq!(world.alerts().len(), 2, "{:?}", world.alerts());
}
