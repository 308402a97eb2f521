//! The agent as its keeper holds it: a console, at most one run, and the helper processes.
//!
//! This part starts each run, follows it to its end, and tells the peers as it goes.

use std::fs::File;
use std::time::{Duration, Instant};

use super::console::Console;
use super::helpers::{Helpers, Requester};
use super::peers::{ConnectionId, Peers, ViewerKind};
use super::run::Run;
use super::{CHUNK, earliest};
use crate::model::{Exit, Identity, Name, Probe, RunId, Screen, Settings, Size};
use crate::process::evidence;
use crate::protocol::frame::{Channel, Frame};
use crate::protocol::keeper::{
    Capture, CheckOrder, CheckOutcome, Farewell, FromKeeper, Halt, Input, KeeperSettings, Launch, NotStarted,
    Report, WritePrecondition,
};
use crate::state::home::{self, AgentDir, Home};
use crate::sys::process::{self, Change};
use crate::sys::{AsFd, BorrowedFd, Pipe};

/// How long a launch waits for the `run` command that asked for it.
const WAIT_FOR_VIEWER: Duration = Duration::from_secs(30);

/// A smaller screen would hide the input box from the screen rules.
const SMALLEST_READABLE: Size = Size { rows: 20, cols: 60 };

/// How a terminal's answer to a query about status reports begins. The keeper answers that one itself.
const STATUS_ANSWER: &[u8] = b"\x1b]7501;";

pub struct Agent {
    home: Home,
    name: Name,
    dir: AgentDir,
    settings: KeeperSettings,
    console: Console,
    pending: Option<PendingLaunch>,
    /// Kept until the last process of the run's tree has gone.
    run: Option<Run>,
    last_run: Option<EndedRun>,
    /// What the last headless run printed, if that is to be passed on only when no other run follows.
    held_output: Vec<u8>,
    helpers: Helpers,
}

/// A launch that waits for the `run` command to attach, so that the command misses no output.
struct PendingLaunch {
    launch: Launch,
    until: Instant,
}

/// Kept so that a crash can be written up after the next run has started.
struct EndedRun {
    id: RunId,
    exit: Exit,
    screen: Screen,
}

impl Agent {
    pub fn new(home: Home, name: Name) -> Self {
        let dir = home.agent(&name);
        Self {
            settings: KeeperSettings::from(&Settings::default()),
            console: Console::new(&dir),
            pending: None,
            run: None,
            last_run: None,
            held_output: Vec::new(),
            helpers: Helpers::default(),
            home,
            name,
            dir,
        }
    }

    pub fn console(&self) -> &Console {
        &self.console
    }

    pub fn console_mut(&mut self) -> &mut Console {
        &mut self.console
    }

    pub fn has_run(&self) -> bool {
        self.run.is_some()
    }

    pub fn is_running(&self, id: &RunId) -> bool {
        self.live_run().is_some_and(|run| run.id() == id)
    }

    pub fn run_and_process(&self) -> Option<(RunId, Identity)> {
        self.run.as_ref().map(|run| (run.id().clone(), run.process().clone()))
    }

    pub fn awaits_helper(&self) -> bool {
        self.helpers.is_any_awaited()
    }

    fn live_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.is_live())
    }

    pub fn configure(&mut self, settings: KeeperSettings, peers: &mut Peers) {
        self.console.limit_log(settings.log_limit);
        peers.viewers.tell_all(&FromKeeper::Attached { detach_key: settings.detach_key });
        if let Some(run) = &mut self.run {
            run.configure(settings.clone());
        }
        self.settings = settings;
    }

    // What the loop waits for.

    /// While the agent `is_held_up`, its output is not read, so that its writes block.
    pub fn output_sources(&self, is_held_up: bool) -> impl Iterator<Item = BorrowedFd<'_>> {
        let terminal = self.console.pty().map(|pty| &pty.master);
        let outputs = terminal.into_iter().chain(self.run.iter().flat_map(Run::output_pipes));
        outputs.filter(move |_| !is_held_up).map(AsFd::as_fd).chain(self.run.iter().flat_map(Run::notify_fd))
    }

    /// Where input is waiting to go, if any is.
    pub fn blocked_input(&self) -> Option<&Pipe> {
        let run = self.run.as_ref().filter(|_| self.console.has_input())?;
        self.console.pty().map(|pty| &pty.master).or(run.stdin())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        earliest([
            self.pending.as_ref().map(|pending| pending.until),
            self.console.next_deadline(),
            self.run.as_ref().and_then(Run::next_deadline),
            self.helpers.next_deadline(),
        ])
    }

    pub fn run_timers(&mut self, now: Instant, peers: &mut Peers) {
        if self.pending.as_ref().is_some_and(|pending| pending.until <= now) {
            self.cancel_launch("the command that asked for it never attached", peers);
        }
        self.console.run_timer(now);
        if self.run.as_mut().is_some_and(|run| run.take_halt_check(now)) {
            self.collect_children(peers);
        }
        if self.run.as_ref().is_some_and(|run| run.is_sweep_due(now)) {
            self.sweep_tree(peers);
        }
        if self.run.as_mut().is_some_and(|run| run.inspect_tree(now, &self.helpers)) {
            peers.daemon.note_change();
        }
        self.helpers.kill_overdue(now, peers);
    }

    // The life of a run.

    pub fn launch(&mut self, launch: Launch, peers: &mut Peers) {
        self.configure(launch.keeper_settings.clone(), peers);
        if launch.await_viewer && peers.viewers.count() == 0 {
            self.pending = Some(PendingLaunch { launch, until: Instant::now() + WAIT_FOR_VIEWER });
        } else {
            self.start(launch, peers);
        }
    }

    pub fn cancel_launch(&mut self, why: &str, peers: &mut Peers) {
        if let Some(PendingLaunch { launch, .. }) = self.pending.take() {
            peers.daemon.report(Report::NotStarted { run: launch.run, cause: NotStarted::lasting(why) });
        }
    }

    fn start(&mut self, launch: Launch, peers: &mut Peers) {
        let id = launch.run.clone();
        match self.spawn(launch) {
            Ok(run) => {
                let process = run.process().clone();
                tracing::debug!("run {id} started as pid {}", process.pid);
                self.run = Some(run);
                peers.daemon.resend_everything();
                peers.daemon.report(Report::Started { run: id, process });
            }
            Err(cause) => {
                tracing::debug!("run {id} did not start: {}", cause.why);
                peers.daemon.report(Report::NotStarted { run: id, cause });
            }
        }
    }

    fn spawn(&mut self, mut launch: Launch) -> Result<Run, NotStarted> {
        if self.run.is_some() {
            return Err(NotStarted::passing(125, "an earlier run is still there"));
        }
        if let Some(size) = launch.terminal {
            let opened = self.console.open_terminal(size.bounded());
            opened.map_err(|error| NotStarted::ours("cannot open a terminal for it", error))?;
        }
        // The settings may have changed while the launch was pending.
        launch.keeper_settings = self.settings.clone();
        let started = Run::start(&self.home, &self.name, launch, self.console.pty());
        // A new run gets a blank screen, so that nothing of the last is read as its own.
        self.console.clear_screen();
        started
    }

    pub fn continue_run(&self) {
        if let Some(run) = self.live_run() {
            run.send_continue();
        }
    }

    /// Begins to end the run's tree, or hurries to look at it again.
    pub fn end_run(&mut self) {
        self.helpers.kill_probes();
        if let Some(run) = &mut self.run {
            run.end();
        }
    }

    /// Deals with every child that has exited, stopped or continued. True if any had exited.
    pub fn collect_children(&mut self, peers: &mut Peers) -> bool {
        let mut has_any_exited = false;
        while let Some((pid, change)) = process::next_change() {
            has_any_exited |= matches!(change, Change::Exited(_));
            let is_main = self.live_run().is_some_and(|run| run.process().pid == pid);
            match change {
                Change::Exited(exit) if is_main => self.main_exited(exit, peers),
                Change::Exited(exit) => self.helpers.exited(pid, exit, peers),
                Change::Stopped { from_keyboard } if is_main => self.main_stopped(from_keyboard, peers),
                Change::Continued if is_main => self.set_halt(None, peers),
                _ => {}
            }
        }
        if has_any_exited && let Some(run) = &mut self.run {
            run.note_activity();
        }
        has_any_exited
    }

    /// If an attached person stopped the agent, their client stops too, as the agent would in their shell.
    fn main_stopped(&mut self, from_keyboard: bool, peers: &mut Peers) {
        let mut halt = Halt::Signal;
        if self.run.as_ref().is_some_and(|run| run.was_stopped_by_key(from_keyboard)) {
            self.drain_output(peers);
            if peers.viewers.suspend_typist() {
                halt = Halt::Person;
            }
        }
        self.set_halt(Some(halt), peers);
    }

    fn set_halt(&mut self, halt: Option<Halt>, peers: &mut Peers) {
        if let Some(run) = &mut self.run {
            run.set_halt(halt);
            peers.daemon.note_change();
        }
    }

    fn main_exited(&mut self, exit: Exit, peers: &mut Peers) {
        self.drain_output(peers);
        let screen = self.console.screen();
        let Some(run) = &mut self.run else { return };
        tracing::debug!("run {} {exit}", run.id());
        for report in run.note_exit(exit, &screen) {
            peers.daemon.report(report);
        }
        self.last_run = Some(EndedRun { id: run.id().clone(), exit, screen });
        self.helpers.kill_probes();
    }

    /// Signals what is left of a run that is being ended, and lets go of the run if that is nothing.
    fn sweep_tree(&mut self, peers: &mut Peers) {
        let found_none = self.run.as_mut().is_some_and(|run| run.sweep(&self.helpers));
        let has_child_exited = found_none && self.collect_children(peers);
        if self.run.as_mut().is_some_and(|run| run.conclude_sweep(found_none, has_child_exited)) {
            self.clear_run(peers);
        }
    }

    fn clear_run(&mut self, peers: &mut Peers) {
        self.drain_output(peers);
        let Some(run) = self.run.take() else { return };
        // Freeing a file can wait for the disk. These are freed on return, while the daemon is deciding.
        let _unlinked = [self.dir.running_lock(), self.dir.tree()].map(File::open);
        let (cleared, held_output) = run.close();
        self.held_output = held_output;
        peers.daemon.report(cleared);
        peers.flush();

        self.console.reset_terminal(&mut peers.viewers);
        peers.viewers.tell_all(&FromKeeper::RunEnded);
    }

    // Input and output.

    pub fn read_output(&mut self, peers: &mut Peers) {
        self.console.read_output(self.run.as_mut(), peers);
    }

    fn drain_output(&mut self, peers: &mut Peers) {
        self.console.drain_output(self.run.as_mut(), peers);
    }

    pub fn write_input(&mut self, peers: &mut Peers) {
        if let Some(run) = &mut self.run {
            self.console.write_input(run, peers);
        }
    }

    pub fn type_in(
        &mut self,
        input: Input,
        expected: &WritePrecondition,
        peers: &mut Peers,
    ) -> Result<(), &'static str> {
        self.console.type_in(input, expected, self.run.as_mut(), peers)
    }

    /// The screen of the live run, or as the last one left it.
    pub fn screen(&mut self, peers: &mut Peers) -> Screen {
        self.drain_output(peers);
        match (self.live_run(), &self.last_run) {
            (None, Some(last)) => last.screen.clone(),
            _ => self.console.screen(),
        }
    }

    pub fn send_snapshot(&mut self, peers: &mut Peers) {
        peers.daemon.set_in_frame(self.console.emulator().is_some_and(|it| it.is_in_frame()));
        peers.daemon.send_snapshot_if_due(|last_line| {
            let run = self.run.as_mut().filter(|run| run.is_live())?;
            run.note_terminal_mode(self.console.pty());
            Some(run.snapshot(self.console.emulator(), &peers.viewers, last_line))
        });
    }

    // Viewers.

    /// Makes a caller a viewer. A typist's terminal gives the agent its size.
    pub fn attach(&mut self, caller: ConnectionId, kind: ViewerKind, size: Option<Size>, peers: &mut Peers) {
        let greeting = FromKeeper::Attached { detach_key: self.settings.detach_key };
        peers.make_viewer(caller, kind, &greeting, self.console.pty().is_some());
        let size = size.filter(|_| kind == ViewerKind::Typist).map(Size::bounded);
        if let Some(size) = size {
            peers.viewers.note_size(caller, size);
        }
        if let Some(PendingLaunch { mut launch, .. }) = self.pending.take() {
            launch.terminal = launch.terminal.map(|asked| size.unwrap_or(asked));
            self.start(launch, peers);
        } else if let Some(size) = size {
            self.console.resize(size, peers);
        }
    }

    pub fn take_typist_input(&mut self, typist: ConnectionId, frame: Frame, peers: &mut Peers) {
        let Some(run) = self.run.as_mut().filter(|run| run.is_live() && self.console.pty().is_some()) else {
            return;
        };
        let is_passed_on = match frame.channel {
            Channel::Keys => {
                run.note_keys(&frame.payload);
                peers.viewers.note_typing(typist);
                peers.daemon.note_change();
                true
            }
            Channel::Reply => {
                peers.viewers.answering_terminal() == Some(typist)
                    && !frame.payload.starts_with(STATUS_ANSWER)
            }
            Channel::Pointer => true,
            _ => false,
        };
        if is_passed_on {
            self.console.queue_input(&frame.payload);
        }
    }

    /// A typist that has gone must not leave the agent suspended. The size becomes that of a typist who is left,
    /// and is never too small to read.
    pub fn lose_typist(&mut self, peers: &mut Peers) {
        if self.run.as_ref().is_some_and(|run| run.halt() == Some(Halt::Person)) {
            self.continue_run();
        }
        let Some(size) = self.console.emulator().map(|emulator| emulator.size()) else { return };
        let is_cramped = size.rows < SMALLEST_READABLE.rows || size.cols < SMALLEST_READABLE.cols;
        let wanted = peers.viewers.typists_size().or(is_cramped.then_some(Size::DETACHED));
        if let Some(wanted) = wanted.filter(|wanted| *wanted != size) {
            self.console.resize(wanted, peers);
        }
    }

    // Checks, probes and evidence.

    pub fn check(&mut self, order: &CheckOrder, peers: &mut Peers) {
        self.cancel_check(peers);
        if let Err(error) = self.helpers.start_check(&self.name, order) {
            let outcome = CheckOutcome::NotRun(format!("cannot start it: {error}"));
            peers.daemon.report(Report::Checked { ticket: order.ticket, outcome });
        }
    }

    pub fn cancel_check(&mut self, peers: &mut Peers) {
        self.helpers.cancel_check(peers);
    }

    /// A capture's dump traces the process too, for a moment, and does not count.
    pub fn is_debugged(&self) -> bool {
        !self.helpers.is_capturing() && self.run.as_ref().is_some_and(Run::is_traced)
    }

    /// The error says why the probe was not sent.
    pub fn probe(&mut self, ticket: u64, id: &RunId, probe: &Probe) -> Result<(), String> {
        self.helpers.kill_probes();
        let run = self.run.as_ref().filter(|_| self.is_running(id)).ok_or("the run has ended")?;
        if self.is_debugged() {
            return Err("a debugger is attached".into());
        }
        let started = match probe {
            Probe::Redraw => return self.console.force_redraw(run).map_err(String::from),
            Probe::Exec(line) => self.helpers.start_shell_probe(ticket, line, run.probe_context()),
            _ => self.helpers.start_network_probe(ticket, probe, run.probe_context()),
        };
        started.map_err(|error| format!("cannot start the probe: {error}"))
    }

    /// Saves evidence of the live run. That of a crash is of the last run, even if another has started.
    pub fn capture(&mut self, capture: Capture, requester: Requester, peers: &mut Peers) {
        self.drain_output(peers);
        let mut request = evidence::Request { agent: Some(self.name.clone()), ..capture.into() };
        match (self.live_run(), &self.last_run) {
            (Some(run), _) if request.reason != "crashed" => {
                request.run = Some(run.id().clone());
                request.process = Some(run.process().clone());
                request.keeper = Some(std::process::id());
                request.screen = Some(self.console.screen().text());
            }
            (_, Some(last)) => {
                request.run = Some(last.id.clone());
                request.exit = Some(last.exit);
                request.screen = Some(last.screen.text());
            }
            _ => return requester.answer(Err("it has no run to take evidence of".into()), peers),
        }
        if let Err(error) = self.helpers.start_capture(&request, requester) {
            requester.answer(Err(format!("cannot start the capture: {error}")), peers);
        }
    }

    // The keeper's exit.

    /// What to tell viewers when no daemon has said.
    pub fn farewell_of_last_run(&self) -> Option<Farewell> {
        Some(Farewell { code: self.last_run.as_ref()?.exit.shell_code()?, message: None })
    }

    pub fn save_last_screen(&self) {
        if let Some(last) = &self.last_run
            && let Err(error) = home::write_atomically(&self.dir.last_screen(), last.screen.text().as_bytes())
        {
            tracing::warn!("cannot save the last screen: {error}");
        }
    }

    pub fn show_held_output(&mut self, peers: &mut Peers) {
        for chunk in std::mem::take(&mut self.held_output).chunks(CHUNK) {
            self.console.show(Channel::Stdout, chunk, &mut peers.viewers);
        }
    }
}
