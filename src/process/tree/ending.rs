//! Judging and signalling the processes of a tree, however they were found.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::{Marker, can_see};
use crate::model::{Identity, Kind, Leftover, text};
use crate::policy::sparing::{Spared, program};
use crate::process::reason_to_spare;
use crate::process::secrets::Secrets;
use crate::protocol::keeper::KeeperSettings;
use crate::sys::process::{self, Process, Signal};

/// How often to look again while waiting for processes to go.
pub const STEP: Duration = Duration::from_millis(20);

/// The same once the grace is over, when all that is left is either dying or forking to get away.
const HURRIED_STEP: Duration = Duration::from_millis(2);

/// How long killing goes on. What is left then is in the kernel's hands, or shed by a spared server.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// A process that was killed less than this long ago is taken to be dying.
const TIME_TO_DIE: Duration = Duration::from_secs(1);

/// More leftovers than this are still ended, but not listed. The spared have as many places again.
const MOST_LISTED: usize = 200;

/// Ends a climb through parents that reused pids have bent into a circle.
const DEEPEST: usize = 1024;

/// One tree on its way out.
pub struct Ending {
    /// The run's own process: never spared, and no leftover.
    main: Option<Identity>,
    marker: Option<Marker>,
    keep: Vec<String>,
    /// The CLI whose processes get no TERM.
    kind_to_kill: Option<Kind>,
    kill_at: Instant,
    /// Counted from the first KILL, so that a machine that slept through the grace still gets its time.
    give_up_at: Option<Instant>,
    /// Proven to be the run's, which losing a parent does not undo.
    known: HashSet<Identity>,
    spared: HashSet<Identity>,
    told: HashSet<Identity>,
    killed: HashMap<Identity, Instant>,
    leftovers: BTreeMap<Identity, Leftover>,
}

impl Ending {
    pub fn new(main: Option<Identity>, keeper_settings: &KeeperSettings) -> Self {
        Self {
            main,
            marker: None,
            keep: keeper_settings.keep.clone(),
            kind_to_kill: None,
            kill_at: Instant::now() + keeper_settings.stop_timeout,
            give_up_at: None,
            known: HashSet::new(),
            spared: HashSet::new(),
            told: HashSet::new(),
            killed: HashMap::new(),
            leftovers: BTreeMap::new(),
        }
    }

    /// Also spares what bears the marker of another agent's run.
    pub fn of_run(main: Option<Identity>, keeper_settings: &KeeperSettings, marker: Marker) -> Self {
        Self { marker: Some(marker), ..Self::new(main, keeper_settings) }
    }

    /// Has the processes of that CLI killed at once. The rest get TERM, which a container's client has to pass on.
    pub fn killing(self, kind_to_kill: Option<Kind>) -> Self {
        Self { kind_to_kill, ..self }
    }

    /// Signals these processes and everything below them. True if none is left.
    pub fn step_listed(&mut self, listed: &[Identity]) -> bool {
        if !can_see() {
            return false;
        }
        let mut doomed = Vec::new();
        let known: HashSet<_> = listed.iter().chain(&self.known).cloned().collect();
        for found in known.iter().filter_map(Process::find) {
            if self.sort(&found, &mut doomed) {
                process::descendants(found.pid(), |below| {
                    !known.contains(&below.identity) && self.sort(below, &mut doomed)
                });
            }
        }
        self.signal(&doomed) && can_see()
    }

    pub fn leftovers(self) -> Vec<Leftover> {
        self.leftovers.into_values().collect()
    }

    /// How long to wait before the next step.
    pub fn pause(&self) -> Duration {
        if self.is_killing() && !self.is_out_of_patience() { HURRIED_STEP } else { STEP }
    }

    pub fn is_out_of_patience(&self) -> bool {
        self.give_up_at.is_some_and(|at| Instant::now() >= at)
    }

    /// Whether a round of KILL has been sent.
    pub(super) fn is_killing(&self) -> bool {
        self.give_up_at.is_some()
    }

    pub(super) fn spared(&self) -> impl Iterator<Item = &Identity> {
        self.spared.iter()
    }

    /// Takes those as proven to be the run's.
    pub(super) fn learn(&mut self, descendants: impl IntoIterator<Item = Identity>) {
        self.known.extend(descendants);
    }

    /// Whether the process is the run's own, or has been proven to descend from it.
    pub(super) fn knows(&self, found: &Process) -> bool {
        self.is_main(found) || self.known.contains(&found.identity)
    }

    pub(super) fn is_marked(&self, found: &Process) -> bool {
        self.marker.as_ref().is_some_and(|marker| marker.is_on(found))
    }

    pub(super) fn is_overdue(&self) -> bool {
        Instant::now() >= self.kill_at
    }

    /// Whether the process runs below one that has been spared.
    pub(super) fn is_shielded(&self, found: &Process) -> bool {
        let parent = |child: &Process| Process::of(child.parent);
        !self.spared.is_empty()
            && std::iter::successors(parent(found), parent)
                .take(DEEPEST)
                .any(|above| self.spared.contains(&above.identity))
    }

    fn is_main(&self, found: &Process) -> bool {
        self.main.as_ref().is_some_and(|main| found.is(main))
    }

    /// Dooms a process or spares it. True if what is below it is to be sorted too.
    pub(super) fn sort(&mut self, found: &Process, doomed: &mut Vec<Process>) -> bool {
        if self.spared.contains(&found.identity) {
            return false;
        }
        let spared = match self.is_main(found) || self.told.contains(&found.identity) {
            true => None,
            // A daemon may have been started by the very run that it is ending.
            false if found.pid() == std::process::id() => Some(Spared::Ours),
            false => reason_to_spare(found, &self.keep).or_else(|| {
                let is_anothers = self.marker.as_ref().is_some_and(|marker| marker.is_another_agents(found));
                is_anothers.then(|| Spared::Because("it comes from another agent".into()))
            }),
        };
        let Some(spared) = spared else {
            self.known.insert(found.identity.clone());
            doomed.push(found.clone());
            return true;
        };
        self.spared.insert(found.identity.clone());
        process::shelter(&found.identity);
        if let Spared::Because(why) = spared {
            self.list(found, Some(why));
        }
        false
    }

    fn list(&mut self, found: &Process, spared: Option<String>) {
        let room = if spared.is_some() { 2 * MOST_LISTED } else { MOST_LISTED };
        if self.leftovers.len() < room || self.leftovers.contains_key(&found.identity) {
            let command =
                text::cut(&Secrets::of_process(found.pid()).clean(&found.arguments().join(" ")), 200);
            self.leftovers.insert(found.identity.clone(), Leftover { pid: found.pid(), command, spared });
        }
    }

    /// True if none of them is worth waiting for.
    pub(super) fn signal(&mut self, doomed: &[Process]) -> bool {
        let doomed = parents_first(doomed);
        if self.is_overdue() {
            self.give_up_at.get_or_insert_with(|| Instant::now() + KILL_PATIENCE);
            return doomed.iter().filter(|found| self.kill(found)).count() == 0;
        }
        // What a CLI starts while it shuts down, such as its last hook, is part of shutting down.
        if !doomed.iter().any(|found| self.is_main(found) && self.told.contains(&found.identity)) {
            doomed.iter().for_each(|found| self.ask_to_leave(found));
        }
        doomed.is_empty()
    }

    /// True if it is worth waiting for.
    fn kill(&mut self, found: &Process) -> bool {
        let is_main = self.is_main(found);
        // Listed first, while it still has a command line.
        if self.told.insert(found.identity.clone()) && !is_main {
            self.list(found, None);
        }
        let refused = process::signal(&found.identity, Signal::KILL).is_err();
        let since = self.killed.entry(found.identity.clone()).or_insert_with(Instant::now).elapsed();
        let is_awaited = is_main || !(refused || self.is_out_of_patience());
        if !is_awaited && (refused || since >= TIME_TO_DIE) {
            self.list(found, Some("it could not be killed".into()));
        }
        is_awaited
    }

    fn ask_to_leave(&mut self, found: &Process) {
        if self.told.contains(&found.identity) {
            return;
        }
        let arguments = found.arguments();
        if self.kind_to_kill.is_some_and(|kind| runs_cli(&arguments, kind)) {
            self.kill(found);
            return;
        }
        let rest = arguments.get(1..).unwrap_or_default();
        // A hook is carrying an event, and is gone in a moment by itself, or is about to become a daemon.
        if found.name == "sheepdog" && rest.first().is_some_and(|verb| verb == "hook") {
            return;
        }
        self.told.insert(found.identity.clone());
        // A process that has given its memory back is exiting by itself, as a CLI does just after its launcher.
        let is_exiting = Process::find(&found.identity).is_none_or(|now| now.memory == 0);
        if !self.is_main(found) && !is_exiting {
            self.list(found, None);
        }
        let is_shell =
            matches!(program(&arguments).trim_start_matches('-'), "sh" | "bash" | "dash" | "zsh" | "fish");
        // An interactive shell ignores TERM, and a stopped process acts on nothing until it is continued.
        let hang_up = is_shell && rest.iter().all(|argument| argument.starts_with('-'));
        let signals =
            [Some(Signal::TERM), hang_up.then_some(Signal::HUP), found.stopped.then_some(Signal::CONT)];
        for signal in signals.into_iter().flatten() {
            let _ = process::signal(&found.identity, signal);
        }
    }
}

/// Whether the program, or the script that it interprets, has the CLI's name.
fn runs_cli(arguments: &[String], kind: Kind) -> bool {
    let mut words = arguments.iter().filter(|word| !word.starts_with('-')).take(2);
    words.any(|word| Path::new(word).file_stem().is_some_and(|name| name == kind.word()))
}

/// A shell that outlived its command by a moment would go on to its next one.
fn parents_first(processes: &[Process]) -> Vec<&Process> {
    let parents: HashMap<_, _> = processes.iter().map(|process| (process.pid(), process.parent)).collect();
    let depth = |pid| std::iter::successors(Some(pid), |pid| parents.get(pid).copied()).take(DEEPEST).count();
    let mut ordered: Vec<_> = processes.iter().collect();
    ordered.sort_by_cached_key(|process| depth(process.pid()));
    ordered
}
