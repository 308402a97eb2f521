//! The promises, held against the agents' journals and the process table.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;
use sheepdog::model::Event;
use sheepdog::state::store::Store;

use super::arena::Arena;
use super::faults::{DECK, Ledger};
use super::flock::{Agent, Journal, Role, Run};
use crate::support::Process;

/// Only a storm that is failing waits this long for calm.
const PATIENCE: Duration = Duration::from_secs(120);

/// A broken promise, and the agent that it is about.
pub type Breach = (String, String);

pub struct Audit<'a> {
    pub arena: &'a Arena,
    pub agents: &'a [Agent],
    pub ledger: &'a Ledger,
}

impl Audit<'_> {
    pub fn events(&self) -> Vec<Event> {
        let store = Store::open_to_read(&self.arena.home.store());
        store.and_then(|store| store.events_after(None, 0, u32::MAX)).unwrap_or_default()
    }

    /// Fails with the story of the first agents concerned.
    #[track_caller]
    pub fn insist(&self, breaches: Vec<Breach>) {
        let events = if breaches.is_empty() { return } else { self.events() };
        for (name, _) in breaches.iter().take(3) {
            let is_general =
                |line: &str| !["(Agent)", "(Keeper)", "Dismiss"].iter().any(|word| line.contains(word));
            let faults =
                self.ledger.story.iter().filter(|it| it.contains(&format!(" {name} ")) || is_general(it));
            let own = events.iter().filter(|it| it.agent.as_ref().is_some_and(|it| it.as_str() == name));
            let mut story: Vec<_> = own
                .filter(|event| event.r#type != "hook")
                .map(|it| format!("{:.3}   {:?} {} {}", it.time, it.run, it.r#type, it.describe()))
                .chain(faults.cloned())
                .collect();
            story.sort_by_key(|line| line.split(' ').next().map(String::from));
            let runs = self.agents.iter().find(|it| it.name == *name).map(|it| it.journal(self.arena).runs);
            eprintln!("--- {name}: {runs:?}\n{}", story.join("\n"));
        }
        panic!("{}", breaches.iter().map(|(name, what)| format!("\n{name}: {what}")).collect::<String>());
    }

    /// Waits until `look` finds nothing wrong.
    #[track_caller]
    pub fn await_clean(&self, mut look: impl FnMut() -> Vec<Breach>) {
        let began = Instant::now();
        while let breaches @ [_, ..] = &look()[..] {
            if began.elapsed() > PATIENCE {
                self.insist(breaches.to_vec());
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Waits for all to be well again. No command is run until a daemon has come back without one.
    #[track_caller]
    pub fn await_calm(&self) {
        let sent: Vec<_> = self.agents.iter().map(|it| it.journal(self.arena).accepted.len()).collect();
        self.await_clean(|| {
            if self.arena.daemon().is_none() || self.arena.guard().is_none() {
                return vec![("sheepdog".into(), "it has no daemon or no guard".into())];
            }
            let stopped = self.arena.processes().into_iter().filter(|found| found.stopped);
            let mut breaches: Vec<Breach> = stopped
                .map(|found| ("sheepdog".into(), format!("{:?} is stopped", found.arguments())))
                .collect();
            let listed = self.arena.ok(&["ls", "--json"]).json();
            for (agent, sent) in self.agents.iter().zip(&sent) {
                let view =
                    listed.as_array().unwrap().iter().find(|view| view["name"] == *agent.name).unwrap();
                if !self.is_well(agent, view, *sent) {
                    breaches.push((agent.name.clone(), format!("it has not settled: {view}")));
                }
            }
            breaches
        });
    }

    fn is_well(&self, agent: &Agent, view: &Value, sent_before: usize) -> bool {
        if self.ledger.dismissed.contains_key(&agent.name) {
            return view["phase"] == "stopped" && view["keeper_pid"].is_null();
        }
        let Journal { runs, accepted, .. } = agent.journal(self.arena);
        let is_shown = |run: &Run| view["pid"] == run.pid && view["keeper_pid"] == run.keeper;
        runs.last().is_some_and(|run| run.process().is_some() && is_shown(run))
            && agent.role.phases().iter().any(|phase| view["phase"] == *phase)
            && view["state"] == "running"
            && view["trouble"].is_null()
            && (!agent.role.reports() || accepted.len() > sent_before)
    }

    /// No twin, no healthy agent hurt or typed at, and none started again after `stop`.
    pub fn harm(&self) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for agent in self.agents {
            let mut breach = |what: String| breaches.push((agent.name.clone(), what));
            let Journal { runs, twins, .. } = agent.journal(self.arena);
            twins.iter().for_each(|id| breach(format!("run {id} began beside what was left of another")));
            for (run, next) in runs.iter().zip(&runs[1..]) {
                let lost_keeper =
                    self.ledger.lost_keepers.contains_key(&run.keeper) && next.keeper != run.keeper;
                if !lost_keeper && !self.ledger.hurt.contains(&run.pid) {
                    breach(format!("{run:?} was healthy, and was ended"));
                }
                // A launch that was never heard of is made again.
                if !lost_keeper && runs.iter().filter(|other| other.id == run.id).count() > 1 {
                    breach(format!("{run:?} shares its id"));
                }
            }
            if self.ledger.dismissed.get(&agent.name).is_some_and(|count| runs.len() > *count) {
                breach("it was started again after `stop`".into());
            }
            match &self.arena.sandbox.read(&format!("{}.keys", agent.name))[..] {
                "" => {}
                keys => breach(format!("{keys:?} was typed at it")),
            }
        }
        breaches
    }

    /// Each accepted event is stored once and in order, and no run starts or ends twice.
    pub fn lost_or_doubled(&self) -> Vec<Breach> {
        let (events, mut breaches) = (self.events(), Vec::new());
        for agent in self.agents {
            let mut breach = |what: String| breaches.push((agent.name.clone(), what));
            let Journal { runs, accepted, refused, .. } = agent.journal(self.arena);
            let mut places = HashMap::new();
            for event in
                events.iter().filter(|it| it.agent.as_ref().is_some_and(|it| it.as_str() == agent.name))
            {
                let key = match (&event.r#type[..], event.data["tool_use_id"].as_str(), &event.run) {
                    ("hook", Some(id), _) => format!("{} {id}", event.data["event"].as_str().unwrap()),
                    (kind @ ("run.started" | "run.exited"), _, Some(run)) => format!("{kind} {run}"),
                    _ => continue,
                };
                if places.insert(key.clone(), event.seq).is_some() {
                    breach(format!("{key} is stored twice"));
                }
            }
            let place = |id: &String| places.get(&format!("PostToolUse {id}"));
            accepted.iter().filter(|id| place(id).is_none()).for_each(|id| breach(format!("{id} is lost")));
            refused
                .iter()
                .filter(|id| place(id).is_some())
                .for_each(|id| breach(format!("{id} was refused")));
            if !accepted.iter().filter_map(place).is_sorted() {
                breach("its events are out of order".into());
            }
            // What a keeper had yet to hand over goes with it.
            for run in runs.iter().filter(|run| !self.ledger.lost_keepers.contains_key(&run.keeper)) {
                for key in ["run.started", "run.exited"].map(|kind| format!("{kind} {}", run.id)) {
                    if !places.contains_key(&key) {
                        breach(format!("{key} is lost"));
                    }
                }
            }
        }
        breaches
    }

    /// What is still there once everything has been stopped.
    pub fn leaks(&self) -> Vec<Breach> {
        let stubborn = self.agents.iter().filter(|agent| agent.role == Role::Stubborn);
        let runs: Vec<_> = stubborn
            .flat_map(|it| it.journal(self.arena).runs.into_iter().map(move |run| (it, run)))
            .collect();
        let judge = |found: Process| {
            let arguments = found.arguments();
            let maker = runs.iter().find(|(_, run)| arguments.last() == Some(&run.pid.to_string()));
            // With no marker, no parent and no record, nothing proves whose it is.
            let recorded = maker.and_then(|(_, run)| self.ledger.lost_keepers.get(&run.keeper));
            let name = maker.map_or("sheepdog".into(), |(agent, _)| agent.name.clone());
            recorded
                .is_none_or(|recorded| recorded.contains(&found.identity))
                .then(|| (name, format!("{arguments:?} (pid {}) is left", found.pid())))
        };
        self.arena.processes().into_iter().filter_map(judge).collect()
    }

    /// The faults that have not been dealt, or that sheepdog has not been seen to meet.
    pub fn unseen(&self) -> Vec<String> {
        let undealt = DECK.iter().filter(|(fault, _)| !self.ledger.struck.contains_key(fault));
        let mut unseen: Vec<_> = undealt.map(|(fault, _)| format!("{fault:?}")).collect();
        let mut told: String = self.events().iter().map(Event::describe).collect();
        told += &fs::read_to_string(self.arena.home.daemon_log()).unwrap_or_default();
        let signs = ["the store cannot be written", "cannot open a terminal", "Too many open files"];
        unseen.extend(signs.into_iter().filter(|sign| !told.contains(sign)).map(String::from));
        if self.agents.iter().all(|agent| agent.journal(self.arena).refused.is_empty()) {
            unseen.push("an event refused for lack of room".into());
        }
        let was_recorded =
            |run: &Run| self.ledger.lost_keepers.get(&run.keeper).is_some_and(|it| it.len() > 2);
        let mut stubborn = self.agents.iter().filter(|agent| agent.role == Role::Stubborn);
        if !stubborn.any(|agent| agent.journal(self.arena).runs.iter().any(was_recorded)) {
            unseen.push("the loss of a keeper that had leftovers on record".into());
        }
        unseen
    }
}
