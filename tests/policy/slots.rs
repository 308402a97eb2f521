//! Slots.

use std::num::NonZeroU32;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sheepdog::model::{Fact, Identity, Name, SlotSettings, SubagentState};
use sheepdog::policy::{Moment, Slots};

fn name(name: &str) -> Name {
    name.parse().unwrap()
}

fn process(pid: u32) -> Identity {
    Identity { pid, start: 1, serial: None, boot: "boot".into() }
}

fn slots(capacity: u32) -> Slots {
    let settings =
        SlotSettings { capacity: NonZeroU32::new(capacity).unwrap(), subagent_types: vec!["builder".into()] };
    let mut slots = Slots::default();
    slots.configure([(name("build"), settings)].into());
    slots
}

fn started(id: u32) -> Fact {
    Fact::SubagentStarted { id: id.to_string(), r#type: "builder".into() }
}

fn ended(id: u32) -> Fact {
    Fact::SubagentEnded {
        id: id.to_string(),
        r#type: "builder".into(),
        state: SubagentState::Stale,
        inferred: true,
    }
}

#[test]
fn the_gate_keeps_a_place_until_the_subagent_starts_or_the_place_expires() {
    let (mut slots, agent) = (slots(1), name("a"));
    assert_eq!(slots.gate(&agent, "t1", "builder", Moment(0)), Ok(()));
    assert!(slots.gate(&agent, "t2", "builder", Moment(0)).unwrap_err().contains("`build` allows 1"));
    assert_eq!(slots.gate(&agent, "t3", "reviewer", Moment(0)), Ok(()));
    slots.tick(slots.next_deadline().unwrap());
    assert_eq!(slots.gate(&agent, "t4", "builder", Moment(0)), Ok(()));
    slots.follow(&agent, &started(1));
    assert_eq!(
        (slots.views()[0].holders.clone(), slots.next_deadline()),
        (vec!["subagent 1 of a".into()], None)
    );
}

#[test]
fn a_capacity_that_contradicts_the_slot_s_own_is_refused() {
    let refusal =
        slots(2).request(&name("build"), NonZeroU32::new(3), process(1), "make".into()).unwrap_err();
    assert_eq!(refusal, "the slot `build` has a capacity of 2 in config.toml");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_slot_is_never_over_capacity_and_serves_commands_in_order(capacity in 1..4u32, steps in prop::collection::vec((0..4, 0..60u32), 1..60)) {
        let (mut slots, agent, mut served) = (slots(capacity), name("a"), Vec::new());
        for (index, (what, earlier)) in (0..).zip(steps.iter().copied()) {
            let logged = match what {
                0 => slots.request(&name("build"), None, process(index), format!("{index:02}")).unwrap(),
                1 => slots.follow(&agent, &started(index)).unwrap(),
                2 => slots.process_exited(&process(earlier)),
                _ => slots.follow(&agent, &ended(earlier)).unwrap_or_default(),
            };
            served.extend(logged.into_iter().filter_map(|(_, fact)| match fact {
                Fact::SlotTaken { holder, .. } => Some(holder.split_once('(')?.1.to_owned()),
                _ => None,
            }));
            let view = &slots.views()[0];
            prop_assert!(view.holders.len() <= capacity as usize);
            prop_assert!(view.waiting.is_empty() || view.holders.len() == capacity as usize);
        }
        prop_assert!(served.is_sorted());
        for index in 0..steps.len() as u32 {
            slots.process_exited(&process(index));
            slots.follow(&agent, &ended(index));
        }
        prop_assert!(slots.views()[0].holders.is_empty());
    }
}
