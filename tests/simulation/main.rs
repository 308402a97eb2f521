//! The real policy in a simulated world, judged against that world's truth. See `docs/contributing/simulation.md`.

mod cli;
mod fault;
mod fleet;
mod judge;
mod keeper;
mod make;
mod member;
mod person;
mod socket;
mod tasks;
mod watched;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use sheepdog::model::{Phase, Remedy, Topic, Trouble};

use crate::fault::Fault;
use crate::fleet::Fleet;
use crate::world::{HOUR, Ms, Tally};

const SEEDS: u64 = 1000;

/// How many broken seeds are listed, and how much of the first one's trace is shown.
const MOST_LISTED: usize = 100;
const LAST_LINES: usize = 60;

const LINK_CASES: [&str; 4] = [
    "a report is repeated",
    "a command is sent again",
    "a command waits for the next keeper",
    "a launch never got its keeper",
];

#[derive(Default)]
struct Findings {
    seeds: u64,
    agent_time: Ms,
    tally: Tally,
    broken: Vec<(u64, String)>,
}

impl Findings {
    fn of(seed: u64) -> Self {
        let Ok(Fleet { world, members, .. }) = std::panic::catch_unwind(|| simulate(seed, false)) else {
            return Self { seeds: 1, broken: vec![(seed, "a panic".into())], ..Self::default() };
        };
        let broken = world.breach.map(|(promise, _, how)| (seed, format!("{promise:?}: {how}")));
        let agent_time = world.now * members.len() as Ms;
        Self { seeds: 1, agent_time, tally: world.tally, broken: Vec::from_iter(broken) }
    }

    fn add(mut self, other: Self) -> Self {
        (self.seeds, self.agent_time) = (self.seeds + other.seeds, self.agent_time + other.agent_time);
        other.tally.into_iter().for_each(|(what, count)| *self.tally.entry(what).or_default() += count);
        self.broken.extend(other.broken);
        self
    }
}

fn simulate(seed: u64, is_traced: bool) -> Fleet {
    let mut fleet = Fleet::new(seed, is_traced);
    fleet.run();
    fleet
}

/// The story of a seed. If it breaks a promise, only that of the agent concerned and of the machine.
fn trace(seed: u64) -> Vec<String> {
    let world = simulate(seed, true).world;
    let concerned = world.breach.and_then(|(_, subject, _)| subject);
    let is_shown =
        |subject: &Option<usize>| subject.is_none() || concerned.is_none() || *subject == concerned;
    world.trace.into_iter().flatten().filter(|(subject, _)| is_shown(subject)).map(|(_, line)| line).collect()
}

/// Runs the seeds from `first` on every core, until there have been enough of them and of agent-hours.
fn search(first: u64, seeds: u64, hours: u64) -> Findings {
    let (next, agent_time) = (AtomicU64::new(0), AtomicU64::new(0));
    let take = || {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        let findings = (seed < seeds || agent_time.load(Ordering::Relaxed) < hours * HOUR)
            .then(|| Findings::of(first + seed))?;
        agent_time.fetch_add(findings.agent_time, Ordering::Relaxed);
        Some(findings)
    };
    thread::scope(|scope| {
        let work = || std::iter::from_fn(take).fold(Findings::default(), Findings::add);
        let workers: Vec<_> =
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).fold(Findings::default(), Findings::add)
    })
}

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}

#[test]
fn the_promises_hold_under_faults_and_everything_settles() {
    if let Some(seed) = number_in("SIMULATION_SEED") {
        println!("{}", trace(seed).join("\n"));
        return assert_eq!(Findings::of(seed).broken, []);
    }
    let Findings { seeds, agent_time, tally, mut broken } =
        search(number_in("SIMULATION_FIRST").unwrap_or(0), SEEDS, number_in("SIMULATION_HOURS").unwrap_or(0));
    tally.iter().for_each(|((sort, what), count)| println!("{count:10} {sort} {what}"));
    println!("{seeds} seeds, {} agent-hours", agent_time / HOUR);
    broken.sort();
    if let Some((seed, _)) = broken.first() {
        broken.iter().take(MOST_LISTED).for_each(|(seed, how)| println!("seed {seed} breaks {how}"));
        let trace = trace(*seed);
        println!("\n{}", trace[trace.len().saturating_sub(LAST_LINES)..].join("\n"));
        panic!("{} of {seeds} seeds break a promise; SIMULATION_SEED={seed} replays the first", broken.len());
    }

    let expected = (Fault::ALL.iter().map(|fault| ("fault", fault.name())))
        .chain(Phase::ALL.iter().map(|phase| ("phase", phase.word())))
        .chain(Trouble::ALL.iter().map(|trouble| ("trouble", trouble.word())))
        .chain(
            Remedy::ALL.iter().filter(|it| **it != Remedy::Fallback).map(|remedy| ("remedy", remedy.word())),
        )
        .chain(Topic::ALL.iter().map(|topic| ("alert", topic.word())))
        .chain([
            ("task", "completed"),
            ("task", "passed"),
            ("task", "failed"),
            ("turn", "continued"),
            ("turn", "ends on a wake-up"),
            ("goal", "resumed"),
            ("tool", "outlasts tool_timeout"),
            ("tool", "is followed by a user's hook"),
            ("keystroke", "leaves insert mode"),
            ("keystroke", "refused"),
            ("person", "quits"),
            ("sheepdog", "stop"),
        ])
        .chain(LINK_CASES.map(|case| ("link", case)));
    let missed: Vec<_> = expected.filter(|what| !tally.contains_key(what)).collect();
    assert!(missed.is_empty(), "no seed reaches {missed:?}");
}

#[test]
fn a_seed_tells_the_same_story_every_time_and_another_seed_another() {
    assert_eq!(trace(1), trace(1));
    assert_ne!(trace(1), trace(2));
}
