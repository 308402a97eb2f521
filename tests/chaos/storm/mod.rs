//! A hundred agents under seeded random faults. docs/contributing/chaos.md tells what is done and what must hold.

mod arena;
mod checks;
mod faults;
mod flock;
mod weight;

use std::time::{Duration, Instant};

use sheepdog::model::units::parse_length;

use self::arena::Arena;
use self::checks::Audit;
use self::faults::{Fault, Storm, Target};
use self::weight::Weights;
use crate::support::{eventually, until};

/// How many rounds a storm may run over, while some fault has yet to be seen to bite.
const MOST_EXTRA_ROUNDS: usize = 12;

#[test]
#[ignore = "needs namespaces and a minute or two; .ci/chaos runs it"]
fn a_hundred_agents_under_random_faults_keep_every_promise() {
    arena::enter(|arena| {
        let length = parse_length(&std::env::var("CHAOS_LENGTH").unwrap_or("1m".into())).unwrap();
        let seed =
            std::env::var("CHAOS_SEED").map_or_else(|_| fastrand::u64(..1 << 32), |it| it.parse().unwrap());
        println!("CHAOS_SEED={seed}");
        weather(arena, length, seed);
    });
}

fn weather(arena: &Arena, length: Duration, seed: u64) {
    let agents = &flock::start(arena, length);
    let mut storm = Storm::new(arena, agents, seed);
    let calm_down = |storm: &mut Storm| {
        let began = Instant::now();
        storm.relieve(None);
        until("each `stop` to return", || storm.have_dismissals_returned());
        let audit = Audit { arena, agents, ledger: &storm.ledger };
        audit.await_calm();
        audit.insist(audit.harm());
        let weights = eventually("the daemon", || Weights::take(arena, agents));
        println!("calm after {:.1?}: {weights:?}", began.elapsed());
        weights
    };
    let at_first = calm_down(&mut storm);

    let began = Instant::now();
    while began.elapsed() < length * 2 / 3 {
        storm.round(|_| true);
    }
    for extra in 0.. {
        let unseen = Audit { arena, agents, ledger: &storm.ledger }.unseen();
        if unseen.is_empty() {
            break;
        }
        assert!(extra < MOST_EXTRA_ROUNDS, "the storm has not brought about {unseen:?}");
        storm.round(|_| true);
    }
    calm_down(&mut storm);

    // One daemon lives through the last part, so that whatever it leaks adds up.
    let began = Instant::now();
    while began.elapsed() < length / 3 {
        storm.round(|fault| fault != Fault::Kill(Target::Daemon));
    }
    calm_down(&mut storm);

    let audit = Audit { arena, agents, ledger: &storm.ledger };
    // Again and again, because a hook or a capture holds descriptors for a moment.
    audit.await_clean(|| eventually("the daemon", || Weights::take(arena, agents)).growth_since(&at_first));
    arena.ok(&["stop", "--all"]);
    audit.await_clean(|| audit.lost_or_doubled());
    let listed = || arena.ok(&["ls", "--json"]).json();
    until("the keepers to go", || listed().as_array().unwrap().iter().all(|it| it["keeper_pid"].is_null()));
    arena.ok(&["daemon", "stop"]);
    audit.await_clean(|| audit.leaks());

    let journals: Vec<_> = agents.iter().map(|agent| agent.journal(arena)).collect();
    let total = |count: fn(&flock::Journal) -> usize| journals.iter().map(count).sum::<usize>();
    println!("faults: {:?}", storm.ledger.struck);
    println!(
        "{} runs; {} events accepted and {} refused; {} leftovers that nothing could prove",
        total(|it| it.runs.len()),
        total(|it| it.accepted.len()),
        total(|it| it.refused.len()),
        arena.processes().len(),
    );
}
