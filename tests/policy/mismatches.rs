//! A CLI whose screen or hooks are not what its rules expect.

use sheepdog::model::Activity;
use sheepdog::policy::{Action, Reading, Trace, Transcribed};
use sheepdog::protocol::keeper::Command;

use crate::world::World;

#[test]
fn a_screen_that_no_rule_matches_gets_one_alert_that_names_the_version() {
    let mut world = World::idle(&[]);
    world.probes = None;
    world.read(Reading::default());
    world.pass("110s");
    world.person_types("");
    world.read(Reading::default());
    world.pass("110s");
    assert_eq!(world.alerts(), [""; 0], "a person may be in an editor");

    world.pass("8h");

    assert!(
        matches!(&world.alerts()[..], [alert] if alert.starts_with("needs_you: claude 9.9: no rule matches its screen"))
    );
    assert_eq!(world.agent.next_deadline(world.now), None);
    assert_eq!(
        (repaints(&world), world.remedies()),
        (2, vec![]),
        "one for each time that it became unreadable"
    );
}

fn repaints(world: &World) -> usize {
    world.pick(|action| matches!(action, Action::Keeper(Command::Probe { .. })).then_some(())).len()
}

#[test]
fn a_screen_that_other_output_has_spoilt_is_drawn_afresh_once_nobody_is_typing() {
    let mut world = World::idle(&[]);
    world.person_types("");
    world.read(Reading::default());
    world.pass("50s");
    assert_eq!(repaints(&world), 0);

    world.pass("1h");

    assert_eq!((repaints(&world), world.alerts()), (1, vec![]));
    assert!(world.agent.may_send(world.now).is_ok());
}

#[test]
fn a_stalled_agent_whose_screen_is_spoilt_still_gets_its_nudge() {
    let mut world = World::thinking(&["nudge=go on", "probe_interval=1h"]);
    world.read(Reading::default());
    world.pass("5m");
    assert_eq!(repaints(&world), 0);

    assert_eq!(world.take_nudge("2m"), "go on");
    assert_eq!(world.alerts(), [""; 0]);
}

#[test]
fn a_person_is_told_of_a_stall_whose_screen_stays_unreadable() {
    let mut world = World::thinking(&["probe_interval=1h"]);
    world.probes = None;
    world.read(Reading::default());

    world.pass("6m10s");

    assert!(matches!(&world.alerts()[..], [alert] if alert.ends_with("its input box is not showing")));
}

#[test]
fn a_turn_with_no_hook_at_all_gets_one_alert_unless_a_flag_has_turned_them_off() {
    for (command, alerts) in [("claude", 1), ("claude --bare", 0)] {
        let mut world = World::start(command, &[]);
        for _ in 0..2 {
            world.show("✻ Pondering…", Activity::Working);
            world.pass("5s");
            world.transcribe(Transcribed {
                trace: Some((Trace::Over(None), world.wall())),
                ..Transcribed::default()
            });
            world.show("● done", Activity::Done);
            world.pass("1m");
        }
        assert_eq!(
            world.alerts().iter().filter(|alert| alert.contains("claude 9.9: its hooks")).count(),
            alerts
        );
    }
}
