//! A CLI whose screen or hooks are not what its rules expect.

use sheepdog::model::Activity;
use sheepdog::policy::{Reading, Trace, Transcribed};

use crate::world::World;

#[test]
fn a_screen_that_no_rule_matches_gets_one_alert_that_names_the_version() {
    let mut world = World::idle(&[]);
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
