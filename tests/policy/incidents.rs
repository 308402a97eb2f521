//! Agents that fail together.

use serde_json::json;
use sheepdog::model::Fact;
use sheepdog::policy::{FailureKind::Transient, Ruling, review_incidents};
use sheepdog::protocol::api::Stopper;

use crate::world::World;

struct Fleet {
    worlds: Vec<World>,
    facts: Vec<Fact>,
}

impl Fleet {
    fn thinking(size: usize) -> Self {
        let start = |index| {
            let mut world =
                World::start_as(&format!("a{index}"), "claude", &["thinking_timeout=off"], |_| {});
            world.come_up();
            world.begin_turn("the task");
            world
        };
        Self { worlds: (0..size).map(start).collect(), facts: Vec::new() }
    }

    fn fail(&mut self, agents: std::ops::Range<usize>) {
        self.worlds[agents].iter_mut().for_each(|world| world.fail(Transient, "529", None));
    }

    fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            for ruling in review_incidents(self.worlds.iter().map(|world| &world.agent), self.worlds[0].now) {
                match ruling {
                    Ruling::Record(fact) => self.facts.push(fact),
                    Ruling::Assign(name, role) => {
                        let world = self.worlds.iter_mut().find(|world| world.agent.spec().name == name);
                        world.unwrap().act(|agent, now| agent.assign(role, now));
                    }
                }
            }
            self.worlds.iter_mut().for_each(|world| world.pass("1s"));
        }
    }

    /// Who has been typed at.
    fn tried(&self) -> Vec<usize> {
        (0..self.worlds.len()).filter(|index| !self.worlds[*index].strokes().is_empty()).collect()
    }
}

#[test]
fn many_that_fail_together_are_one_alert_one_scout_and_a_staggered_release() {
    let mut fleet = Fleet::thinking(6);
    fleet.fail(0..5);
    fleet.pass(7);
    fleet.worlds[0].take_nudge("1s");
    fleet.fail(5..6);
    fleet.pass(600);
    fleet.worlds.iter_mut().for_each(World::restart_daemon);
    fleet.pass(1);
    assert_eq!(fleet.tried(), [0]);

    fleet.worlds[0].end_turn();
    for released in 2..=6 {
        fleet.pass(if released == 2 { 4 } else { 3 });
        assert_eq!(fleet.tried().len(), released);
    }
    assert!(
        matches!(&fleet.facts[..], [Fact::IncidentOpened { .. }, Fact::Alert { .. }, Fact::IncidentClosed { agents, .. }] if agents.len() == 6)
    );
    assert!(fleet.worlds.iter().all(|world| world.alerts().is_empty()));
}

#[test]
fn two_together_and_a_third_much_later_are_no_incident() {
    let mut fleet = Fleet::thinking(3);
    fleet.fail(0..2);
    fleet.pass(7);
    fleet.worlds[..2].iter_mut().for_each(|world| _ = world.take_nudge("1s"));
    fleet.pass(60);
    fleet.fail(2..3);
    fleet.pass(7);
    assert_eq!((fleet.tried(), fleet.facts), (vec![0, 1, 2], vec![]));
}

#[test]
fn a_scout_that_is_stopped_or_paused_is_replaced() {
    let mut fleet = Fleet::thinking(4);
    fleet.fail(0..4);
    fleet.pass(1);
    fleet.worlds[0].act(|agent, now| agent.stop(Stopper::Person, now));
    fleet.worlds[1].act(|agent, now| agent.pause(None, now));
    fleet.pass(7);
    assert_eq!(fleet.tried(), [2]);
}

#[test]
fn an_incident_closes_when_people_have_taken_all_its_agents_over() {
    let mut fleet = Fleet::thinking(3);
    fleet.fail(0..3);
    fleet.pass(1);
    for world in &mut fleet.worlds {
        world.hook("SessionStart", json!({"source": "clear"}));
    }
    fleet.pass(1);
    assert!(matches!(fleet.facts.last(), Some(Fact::IncidentClosed { .. })), "{:?}", fleet.facts);
}

#[test]
fn a_scout_that_never_comes_up_again_is_replaced() {
    let mut fleet = Fleet::thinking(3);
    fleet.fail(0..3);
    fleet.pass(1);
    fleet.worlds[0].act(|agent, now| agent.restart(true, now));

    fleet.pass(130);

    assert_eq!(fleet.tried(), [1]);
}
