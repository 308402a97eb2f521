//! The faults, and the ledger of those that took effect.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::process::Child;
use std::time::{Duration, Instant};

use sheepdog::model::Identity;

use super::arena::{Arena, TERMINALS};
use super::flock::{Agent, Role};
use crate::descriptors::Famine;
use crate::scene;
use crate::support::{Process, Signal, process, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Agent,
    Keeper,
    Daemon,
    Guard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Target),
    Stop(Target),
    /// Leave it with no descriptors, or too few.
    Starve(Target),
    FillDisk,
    UseUpTerminals,
    ReplaceBinary,
    /// No fault, but it must hold through them: `sheepdog stop`.
    Dismiss,
}

/// How often each comes in one round.
pub const DECK: [(Fault, usize); 15] = [
    (Fault::Kill(Target::Agent), 7),
    (Fault::Kill(Target::Keeper), 5),
    (Fault::Kill(Target::Daemon), 2),
    (Fault::Kill(Target::Guard), 1),
    (Fault::Stop(Target::Agent), 2),
    (Fault::Stop(Target::Keeper), 2),
    (Fault::Stop(Target::Daemon), 1),
    (Fault::Stop(Target::Guard), 1),
    (Fault::Starve(Target::Keeper), 1),
    (Fault::Starve(Target::Daemon), 1),
    (Fault::Starve(Target::Guard), 1),
    (Fault::FillDisk, 1),
    (Fault::UseUpTerminals, 1),
    (Fault::ReplaceBinary, 1),
    (Fault::Dismiss, 1),
];

const MOST_DISMISSED: usize = 8;

/// After more restarts with no turn completed, sheepdog is right to give up.
const MOST_BLOWS_IN_A_TURN: usize = 2;

/// What undoes a fault. Nothing undoes a stop of a keeper or the guard: that is for sheepdog to do.
enum Relief {
    Continue(Identity),
    Feed(Famine),
    FreeDisk,
    FreeTerminals,
}

#[derive(Default)]
pub struct Ledger {
    pub struck: BTreeMap<Fault, usize>,
    /// The pids of the runs that were killed, or stopped where a probe would find them frozen.
    pub hurt: HashSet<u32>,
    /// The pid of each keeper that was killed, with the processes that it had on record.
    pub lost_keepers: HashMap<u32, Vec<Identity>>,
    /// The agents that a person has stopped, with how many runs each had had by then.
    pub dismissed: HashMap<String, usize>,
    pub story: Vec<String>,
}

pub struct Storm<'a> {
    arena: &'a Arena,
    agents: &'a [Agent],
    random: fastrand::Rng,
    lasting: Vec<(Instant, Relief)>,
    dismissals: Vec<(&'a Agent, Child)>,
    blows: HashMap<&'a str, usize>,
    pub ledger: Ledger,
}

impl<'a> Storm<'a> {
    pub fn new(arena: &'a Arena, agents: &'a [Agent], seed: u64) -> Self {
        let (lasting, dismissals, blows, ledger) = Default::default();
        Self { arena, agents, random: fastrand::Rng::with_seed(seed), lasting, dismissals, blows, ledger }
    }

    /// Deals the deck once, in a random order. Half of the faults fall on one agent, so that they pile up.
    pub fn round(&mut self, is_allowed: impl Fn(Fault) -> bool) {
        let mut deck: Vec<_> = DECK.iter().flat_map(|&(fault, count)| vec![fault; count]).collect();
        self.random.shuffle(&mut deck);
        let unlucky = self.random.usize(..self.agents.len());
        for fault in deck.into_iter().filter(|fault| is_allowed(*fault)) {
            // Drawn whether or not they are used, so that a seed deals the same whatever the timing.
            let chosen = [unlucky, self.random.usize(..self.agents.len())][self.random.usize(..2)];
            let [length, pause] = [500..4000, 0..500].map(|ms| Duration::from_millis(self.random.u64(ms)));
            let (agent, room) = (&self.agents[chosen], self.random.usize(..3));
            if self.strike(fault, agent, length, room).is_some() {
                *self.ledger.struck.entry(fault).or_default() += 1;
                self.ledger.story.push(format!(
                    "{:.3} {fault:?} {} {length:?}",
                    jiff::Timestamp::now(),
                    agent.name
                ));
            }
            std::thread::sleep(pause);
            self.relieve(Some(Instant::now()));
        }
    }

    /// Undoes what is due by then, or everything.
    pub fn relieve(&mut self, by: Option<Instant>) {
        for (_, relief) in self.lasting.extract_if(.., |(due, _)| by.is_none_or(|by| *due <= by)) {
            match relief {
                Relief::Continue(stopped) => _ = process::signal(&stopped, Signal::CONT),
                Relief::Feed(famine) => drop(famine),
                Relief::FreeDisk => self.arena.free_disk(),
                Relief::FreeTerminals => self.arena.limit_terminals(TERMINALS),
            }
        }
        if self.is_lasting(|relief| matches!(relief, Relief::FreeDisk)) {
            self.arena.fill_disk();
        }
        self.have_dismissals_returned();
    }

    /// A `stop` that fails, as when the daemon is killed under it, is tried again.
    pub fn have_dismissals_returned(&mut self) -> bool {
        for (agent, mut command) in std::mem::take(&mut self.dismissals) {
            match command.try_wait().unwrap() {
                None => self.dismissals.push((agent, command)),
                Some(status) if !status.success() => self.dismiss(agent),
                Some(_) => {
                    self.ledger.story.push(format!("{:.3} stopped {}", jiff::Timestamp::now(), agent.name));
                    self.ledger.dismissed.insert(agent.name.clone(), agent.journal(self.arena).runs.len());
                }
            }
        }
        self.dismissals.is_empty()
    }

    /// Nothing if it could not be seen to take effect, as when its target has gone.
    fn strike(&mut self, fault: Fault, agent: &'a Agent, length: Duration, room: usize) -> Option<()> {
        let due = Instant::now() + length;
        match fault {
            Fault::Kill(target) => self.kill(target, agent)?,
            Fault::Stop(target) => {
                let found = self.find(target, agent).filter(|found| !found.stopped)?;
                process::signal(&found.identity, Signal::STOP).unwrap().then_some(())?;
                if matches!(target, Target::Agent | Target::Daemon) {
                    self.lasting.push((due, Relief::Continue(found.identity.clone())));
                }
                self.ledger
                    .hurt
                    .extend((target == Target::Agent && agent.role.is_stand_in()).then_some(found.pid()));
                // It may have been continued already.
                (0..50).find(|_| {
                    std::thread::sleep(Duration::from_millis(2));
                    Process::find(&found.identity).is_some_and(|found| found.stopped)
                })?;
            }
            Fault::Starve(target) => {
                let found = self.find(target, agent)?;
                let is_starving =
                    |relief: &Relief| matches!(relief, Relief::Feed(it) if found.is(&it.process));
                (!self.is_lasting(is_starving)).then_some(())?;
                self.lasting.push((due, Relief::Feed(Famine::of(&found, room)?)));
                // What it then has to do takes descriptors.
                match target {
                    Target::Keeper => self.kill(Target::Agent, agent),
                    Target::Daemon => self.kill(Target::Keeper, agent),
                    _ => None,
                };
            }
            Fault::FillDisk => {
                (!self.is_lasting(|relief| matches!(relief, Relief::FreeDisk))).then_some(())?;
                // The store would otherwise write over its old journal, and need no room.
                let store = scene::open_store(&self.arena.sandbox);
                store.busy_timeout(Duration::from_millis(200)).unwrap();
                let _ = store.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
                drop(store);
                self.arena.fill_disk();
                self.lasting.push((due + length, Relief::FreeDisk));
            }
            Fault::UseUpTerminals => {
                self.arena.limit_terminals(1);
                self.lasting.push((due, Relief::FreeTerminals));
                self.kill(Target::Keeper, agent);
                File::open("/dev/ptmx").err()?;
            }
            Fault::ReplaceBinary => {
                self.arena.replace_binary();
                let running = fs::read_link(format!("/proc/{}/exe", self.arena.daemon()?.pid())).ok()?;
                running.to_str()?.ends_with(" (deleted)").then_some(())?;
            }
            Fault::Dismiss => {
                let is_asked = self.dismissals.iter().any(|(asked, _)| asked.name == agent.name);
                let count = self.dismissals.len() + self.ledger.dismissed.len();
                (!is_asked && count < MOST_DISMISSED && !self.ledger.dismissed.contains_key(&agent.name))
                    .then(|| self.dismiss(agent))?;
            }
        }
        Some(())
    }

    fn find(&self, target: Target, agent: &Agent) -> Option<Process> {
        match target {
            Target::Agent => agent.last_run(self.arena)?.process(),
            Target::Keeper => agent.keeper(self.arena),
            Target::Daemon => self.arena.daemon(),
            Target::Guard => self.arena.guard(),
        }
    }

    fn kill(&mut self, target: Target, agent: &'a Agent) -> Option<()> {
        let found = self.find(target, agent)?;
        if agent.role == Role::Working && matches!(target, Target::Agent | Target::Keeper) {
            let blows = self.blows.entry(&agent.name).or_default();
            (*blows < MOST_BLOWS_IN_A_TURN).then(|| *blows += 1)?;
        }
        let recorded =
            sheepdog::process::tree::recorded(&self.arena.home.agent(&agent.name.parse().unwrap()));
        process::signal(&found.identity, Signal::KILL).unwrap().then_some(())?;
        until("a killed process to go", || Process::find(&found.identity).is_none());
        match target {
            Target::Agent => _ = self.ledger.hurt.insert(found.pid()),
            Target::Keeper => {
                self.ledger
                    .lost_keepers
                    .insert(found.pid(), recorded.map(|(_, all)| all).unwrap_or_default());
            }
            Target::Daemon | Target::Guard => {}
        }
        Some(())
    }

    fn dismiss(&mut self, agent: &'a Agent) {
        self.dismissals.push((agent, self.arena.command(&["stop", &agent.name]).spawn().unwrap()));
    }

    fn is_lasting(&self, is_it: impl Fn(&Relief) -> bool) -> bool {
        self.lasting.iter().any(|(_, relief)| is_it(relief))
    }
}
