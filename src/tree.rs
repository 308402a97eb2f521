//! Ending what a run started: TERM, then KILL, sparing what is meant to outlive it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::home::{HOME_VARIABLE, Home, RUN_VARIABLE};
use crate::model::{Identity, Leftover, RunId, text};
use crate::policy::sparing::{Spared, program, reason_to_spare};
use crate::protocol::keeper::Care;
use crate::sys::process::{self, Process, Signal};

/// How often to look again while waiting for processes to go.
pub const STEP: Duration = Duration::from_millis(20);

/// A process that outlasts KILL by this long is in the kernel's hands, and is left there.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// More leftovers than this are still ended, but not listed.
const MOST_LISTED: usize = 200;

/// One tree on its way out.
pub struct Ending {
    /// The run's own process: never spared, and no leftover.
    main: Option<Identity>,
    keep: Vec<String>,
    kill_at: Instant,
    told: HashSet<Identity>,
    leftovers: BTreeMap<Identity, Leftover>,
}

impl Ending {
    pub fn new(main: Option<Identity>, care: &Care) -> Self {
        Self {
            main,
            keep: care.keep.clone(),
            kill_at: Instant::now() + care.stop_timeout,
            told: HashSet::new(),
            leftovers: BTreeMap::new(),
        }
    }

    /// Signals everything below this process but the children in `except`. True if none is left.
    pub fn step_below_self(&mut self, except: &[u32]) -> bool {
        let mut doomed = Vec::new();
        process::descendants(std::process::id(), |found| {
            !except.contains(&found.pid()) && self.sort(found, &mut doomed)
        });
        self.signal(&doomed)
    }

    /// Signals what carries a run's marker, for when its keeper is gone. True if none is left.
    pub fn step_marked(&mut self, home: &Home, run: &RunId) -> bool {
        let root = home.root().as_os_str().as_encoded_bytes();
        let marker =
            [[HOME_VARIABLE.as_bytes(), b"=", root].concat(), format!("{RUN_VARIABLE}={run}").into()];
        let all = process::all();
        let is_ours = |found: &&Process| {
            self.is_main(found) || self.told.contains(&found.identity) || found.has_variables(&marker)
        };
        let ours: HashSet<u32> = all.iter().filter(is_ours).map(Process::pid).collect();
        let mut children = HashMap::<u32, Vec<&Process>>::new();
        all.iter().for_each(|found| children.entry(found.parent).or_default().push(found));

        // From the top of the whole table, so that a spared server shields everything below it.
        let pids: HashSet<u32> = all.iter().map(Process::pid).collect();
        let mut stack: Vec<_> =
            all.iter().filter(|top| !pids.contains(&top.parent)).map(|top| (top, false)).collect();
        let mut doomed = Vec::new();
        while let Some((found, below_ours)) = stack.pop() {
            let is_ours = below_ours || ours.contains(&found.pid());
            if !is_ours || self.sort(found, &mut doomed) {
                stack.extend(
                    children.remove(&found.pid()).into_iter().flatten().map(|child| (child, is_ours)),
                );
            }
        }
        self.signal(&doomed)
    }

    /// Signals these processes and everything below them. True if none is left.
    pub fn step_listed(&mut self, listed: &[Identity]) -> bool {
        let mut doomed = Vec::new();
        let known: HashSet<_> = listed.iter().chain(&self.told).cloned().collect();
        for found in known.iter().filter_map(Process::find) {
            if self.sort(&found, &mut doomed) {
                process::descendants(found.pid(), |below| {
                    !known.contains(&below.identity) && self.sort(below, &mut doomed)
                });
            }
        }
        self.signal(&doomed)
    }

    pub fn leftovers(self) -> Vec<Leftover> {
        self.leftovers.into_values().collect()
    }

    fn is_main(&self, found: &Process) -> bool {
        self.main.as_ref().is_some_and(|main| found.is(main))
    }

    /// Dooms a process or spares it. True if what is below it is to be sorted too.
    fn sort(&mut self, found: &Process, doomed: &mut Vec<Process>) -> bool {
        let spared = match self.is_main(found) || self.told.contains(&found.identity) {
            true => None,
            false => reason_to_spare(&found.name, &found.arguments(), &self.keep),
        };
        match spared {
            Some(Spared::Ours) => {}
            Some(Spared::Because(why)) => self.list(found, Some(why)),
            None => doomed.push(found.clone()),
        }
        doomed.last().is_some_and(|last| last.pid() == found.pid())
    }

    fn list(&mut self, found: &Process, spared: Option<String>) {
        if self.leftovers.len() < MOST_LISTED || self.leftovers.contains_key(&found.identity) {
            let command = text::cut(&text::one_line(&found.arguments().join(" ")), 200);
            self.leftovers.insert(found.identity.clone(), Leftover { pid: found.pid(), command, spared });
        }
    }

    fn signal(&mut self, doomed: &[Process]) -> bool {
        let now = Instant::now();
        // What a CLI starts while it shuts down, such as its last hook, is part of shutting down.
        let is_shutting_down =
            doomed.iter().any(|found| self.is_main(found) && self.told.contains(&found.identity));
        let mut remaining = 0;
        for found in doomed {
            let overdue = now >= self.kill_at;
            if (overdue || !is_shutting_down) && self.told.insert(found.identity.clone()) {
                self.ask_to_leave(found);
            }
            let refused = overdue && process::signal(&found.identity, Signal::KILL).is_err();
            if (refused || now >= self.kill_at + KILL_PATIENCE) && !self.is_main(found) {
                self.list(found, Some("it could not be killed".into()));
            } else {
                remaining += 1;
            }
        }
        remaining == 0
    }

    fn ask_to_leave(&mut self, found: &Process) {
        let arguments = found.arguments();
        let rest = arguments.get(1..).unwrap_or_default();
        // A hook is carrying an event, and is gone in a moment by itself.
        if found.name == "sheepdog" && rest.first().is_some_and(|verb| verb == "hook") {
            return;
        }
        if !self.is_main(found) {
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
