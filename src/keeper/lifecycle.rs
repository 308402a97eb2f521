//! Starting a run, noticing its end, and ending its tree.

use std::fs::File;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Keeper;
use super::census::Census;
use super::emulator::Emulator;
use super::gauges::Gauges;
use super::run::Run;
use super::transcript::Transcript;
use crate::model::{Exit, Screen, Size};
use crate::process::tree::{Ending, Marker};
use crate::protocol::frame::Channel;
use crate::protocol::keeper::{FromKeeper, Halt, Launch, NotStarted, Report};
use crate::state::lock::Lock;
use crate::state::output::Tail;
use crate::sys::process::{self, Change, Signal};
use crate::sys::terminal::Pty;

/// How long a launch waits for the `run` command that asked for it.
const VIEWER_PATIENCE: Duration = Duration::from_secs(30);

/// A stop this soon after a person's key is that key's doing.
const KEY_TO_STOP: Duration = Duration::from_secs(10);

/// How often a stopped process is asked after, where nothing tells that it has gone on.
const HALT_GLANCE: Duration = Duration::from_millis(250);

impl Keeper {
    pub(super) fn is_live(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.exit.is_none())
    }

    pub(super) fn launch(&mut self, launch: Launch) {
        self.timers.unclaimed = None;
        self.configure(launch.keeper_settings.clone());
        if launch.await_viewer && !self.peers.iter().any(|peer| peer.is_viewer()) {
            self.timers.await_viewer = Some(Instant::now() + VIEWER_PATIENCE);
            self.awaited = Some(launch);
        } else {
            self.start(launch);
        }
    }

    pub(super) fn abandon_launch(&mut self, why: &str) {
        if let Some(launch) = self.awaited.take() {
            self.report(Report::NotStarted { run: launch.run, cause: NotStarted::lasting(why) });
        }
    }

    pub(super) fn start(&mut self, launch: Launch) {
        let id = launch.run.clone();
        let started = match self.run {
            Some(_) => Err(NotStarted::passing(125, "an earlier run is still there")),
            None => self
                .prepare_terminal(launch.terminal)
                .map_err(|error| NotStarted::ours("cannot open a terminal for it", error))
                .and_then(|size| {
                    let started = self.start_counted(launch);
                    // It has woken this process, often on its own core, and is the one in a hurry.
                    std::thread::yield_now();
                    // A new run gets a blank screen, so that nothing of the last is read as its own.
                    size.into_iter().for_each(|size| self.emulator.clear(size));
                    started
                }),
        };
        match started {
            Ok(run) => {
                process::adopt_marked(Marker::new(&self.home, &self.name, &id).into_entries());
                let process = run.process.clone();
                let lock = Lock { process: process.clone(), run: id.clone(), started_at: Timestamp::now() };
                // On a full disk the agent reads as stopped, which is better than its not running.
                if let (Err(_), Some(census)) = (lock.write(&self.dir.running_lock()), &mut self.census) {
                    census.unwritten_lock = Some(lock);
                }
                (self.run, self.gauges) = (Some(run), Gauges::default());
                self.plan_reading();
                self.uplink.start_over();
                self.report(Report::Started { run: id, process });
            }
            Err(cause) => self.report(Report::NotStarted { run: id, cause }),
        }
    }

    fn start_counted(&mut self, launch: Launch) -> Result<Run, NotStarted> {
        let census = Census::open(&self.dir, &launch.run);
        let started = Run::start(&self.home, &self.name, launch, self.pty.as_ref(), census.cgroup.as_ref());
        match started {
            Ok(_) => self.census = Some(census),
            Err(_) => census.close(&self.dir),
        }
        started
    }

    /// Returns the terminal's size, if the run is to have one.
    fn prepare_terminal(&mut self, size: Option<Size>) -> std::io::Result<Option<Size>> {
        let Some(size) = size.map(Size::bounded) else { return Ok(None) };
        if self.pty.is_some() {
            return Ok(Some(self.emulator.size()));
        }
        let pty = Pty::open(size)?;
        pty.control()?;
        self.pty = Some(pty);
        self.log.note_size(size);
        Ok(Some(size))
    }

    /// The screen of the live run, or as the last one left it. Without a terminal, the last lines.
    pub(super) fn screen(&self) -> Screen {
        match (&self.ended, &self.pty) {
            (Some((_, _, screen)), _) if !self.is_live() => screen.clone(),
            _ => self.current_screen(),
        }
    }

    fn current_screen(&self) -> Screen {
        if self.pty.is_some() {
            return self.emulator.screen();
        }
        let mut emulator = Emulator::new(Size::DETACHED);
        emulator.feed(Tail::last_text(&self.dir, 16 * 1024).replace('\n', "\r\n").as_bytes(), true);
        emulator.screen()
    }

    /// True if any had exited.
    pub(super) fn collect_children(&mut self) -> bool {
        let mut any_exited = false;
        while let Some((pid, change)) = process::next_change() {
            any_exited |= matches!(change, Change::Exited(_));
            let is_main = self.run.as_ref().is_some_and(|run| run.process.pid == pid && run.exit.is_none());
            match change {
                Change::Exited(exit) if is_main => self.main_exited(exit),
                Change::Exited(exit) => self.errand_exited(pid, exit),
                Change::Stopped { from_keyboard } if is_main => self.main_stopped(from_keyboard),
                Change::Continued if is_main => self.set_halt(None),
                _ => {}
            }
        }
        if any_exited {
            self.note_activity();
        }
        any_exited
    }

    fn main_stopped(&mut self, from_keyboard: bool) {
        let last_keys = self.run.as_ref().and_then(|run| run.last_keys);
        let asked =
            last_keys.is_some_and(|(at, ctrl_z)| (ctrl_z || from_keyboard) && at.elapsed() < KEY_TO_STOP);
        let by_person = asked && self.suspend_with_typist();
        self.set_halt(Some(if by_person { Halt::Person } else { Halt::Signal }));
    }

    fn set_halt(&mut self, halt: Option<Halt>) {
        if let Some(run) = &mut self.run {
            run.vitals.halt = halt;
            self.uplink.note_change();
        }
        self.plan_glance();
    }

    pub(super) fn plan_glance(&mut self) {
        let is_halted = self.is_live() && self.run.as_ref().is_some_and(|run| run.vitals.halt.is_some());
        self.timers.glance =
            (is_halted && !process::TELLS_OF_CONTINUING).then(|| Instant::now() + HALT_GLANCE);
    }

    pub(super) fn continue_run(&mut self) {
        if let Some(run) = self.run.as_ref().filter(|run| run.exit.is_none()) {
            process::signal_group(run.process.pid, Signal::CONT);
        }
    }

    fn main_exited(&mut self, exit: Exit) {
        self.drain_output();
        let screen = self.current_screen();
        let Some(run) = &mut self.run else { return };
        run.exit = Some(exit);
        let id = run.launch.run.clone();
        let (since_keys, fed) = (run.last_keys.map(|(at, _)| at.elapsed()), run.fed);
        let last_words = match &mut run.transcript {
            Some(transcript) => Some(transcript.last_words(id.clone(), exit)),
            None => (run.launch.watch_screen && exit.is_own()).then(|| Report::LastWords {
                run: id.clone(),
                exit,
                lines: Vec::new(),
                stdout: screen.text(),
                stderr: String::new(),
            }),
        };
        self.ended = Some((id.clone(), exit, screen));
        last_words.into_iter().for_each(|report| self.report(report));
        self.report(Report::Exited { run: id, exit, since_keys, fed });
        self.end_run();
    }

    /// Begins to end the run's tree, or hurries to look at it again.
    pub(super) fn end_run(&mut self) {
        self.abandon_probes();
        if let Some(run) = &mut self.run {
            let marker = Marker::new(&self.home, &self.name, &run.launch.run);
            run.ending.get_or_insert_with(|| {
                Ending::of_run(Some(run.process.clone()), &self.keeper_settings, marker)
            });
            self.timers.step = Some((Instant::now(), false));
        }
    }

    pub(super) fn step_ending(&mut self, was_gone: bool) {
        let Some(Run { ending: Some(ending), exit, .. }) = &mut self.run else { return };
        let errands: Vec<u32> = self.errands.iter().map(|errand| errand.pid).collect();
        let cgroup = self.census.as_ref().and_then(|census| census.cgroup.as_ref());
        let found_none = ending.step_below_self(&errands, cgroup) && exit.is_some();
        let (pause, is_last_try) = (ending.pause(), ending.is_out_of_patience());
        // A child that exited during the walk may have left one of its own, which the walk missed.
        let is_gone = found_none && (!self.collect_children() || is_last_try);
        // A walk can also miss a process that is changing parents, so with any child left it takes two.
        if is_gone && (was_gone || !process::has_children()) {
            self.clear_run();
        } else {
            self.timers.step = Some((Instant::now() + pause, is_gone));
        }
    }

    fn clear_run(&mut self) {
        self.drain_output();
        let Some(run) = self.run.take() else { return };
        // Freeing a file can wait for the disk. These are freed on return, while the daemon is deciding.
        let _unlinked = [self.dir.running_lock(), self.dir.tree()].map(File::open);
        if let Some(census) = self.census.take() {
            census.close(&self.dir);
        }
        let _ = std::fs::remove_file(self.dir.running_lock());
        self.document = run.transcript.map(Transcript::into_document).unwrap_or_default();
        let leftovers = run.ending.map(Ending::leftovers).unwrap_or_default();
        self.report(Report::Cleared { run: run.launch.run, leftovers });
        self.flush_peers();

        if let Some(pty) = &self.pty {
            self.input.clear();
            let _ = pty.reset();
            let tidy = self.emulator.tidy_up();
            let _ = self.log.append(tidy.as_bytes());
            self.show(Channel::Stdout, tidy.as_bytes());
        }
        self.tell_viewers(&FromKeeper::RunEnded);
    }
}
