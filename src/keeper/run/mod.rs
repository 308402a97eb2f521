//! One run, from the start of its main process until the last process of its tree has gone.

mod cleanup;
mod command;
mod notify;
mod sampler;
mod tree_recorder;
mod youngest_command;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use self::cleanup::Cleanup;
pub use self::command::{ProbeContext, inherited_variables};
use self::notify::NotifySocket;
use self::sampler::Sampler;
use self::tree_recorder::TreeRecorder;
use super::emulator::Emulator;
use super::headless_output::HeadlessOutput;
use super::helpers::Helpers;
use super::peers::{Viewers, is_transient, write_queue};
use super::{earliest, take_if_due};
use crate::model::{Exit, Identity, Kind, Name, RunId, Screen};
use crate::process::reason_to_spare;
use crate::process::tree::{Ending, Marker};
use crate::protocol::frame::Channel;
use crate::protocol::keeper::{Halt, KeeperSettings, Launch, NotStarted, Report, Snapshot, Vitals};
use crate::state::home::Home;
use crate::sys::process::{self, Process, Signal};
use crate::sys::terminal::Pty;
use crate::sys::{BorrowedFd, Pipe};

/// A stop this soon after a person's key is that key's doing.
const KEY_TO_STOP: Duration = Duration::from_secs(10);

/// Ctrl-Z as a plain terminal sends it, in kitty's keyboard protocol, and with `modifyOtherKeys`.
const CTRL_Z: [&[u8]; 3] = [b"\x1a", b"\x1b[122;5u", b"\x1b[27;5;122~"];

/// How often a stopped process is checked, on systems that send no signal when it continues.
const HALT_CHECK_EVERY: Duration = Duration::from_millis(250);

pub struct Run {
    id: RunId,
    process: Identity,
    stage: Stage,
    settings: KeeperSettings,
    probe_context: ProbeContext,
    marker: Marker,
    /// Whether snapshots carry the screen.
    reports_screen: bool,
    /// The CLI whose processes get KILL in place of TERM.
    kind_to_kill: Option<Kind>,
    /// The counts and states that snapshots carry.
    vitals: Vitals,
    /// Without a terminal: each of these, for as long as it is open.
    stdin: Option<Pipe>,
    stdout: Option<Pipe>,
    stderr: Option<Pipe>,
    has_taken_piped_input: bool,
    notify: Option<NotifySocket>,
    headless: Option<HeadlessOutput>,
    last_keys: Option<Keys>,
    /// The run has had the terminal in raw mode, as a full-screen program does.
    has_been_raw: bool,
    next_halt_check: Option<Instant>,
    sampler: Sampler,
    recorder: TreeRecorder,
}

enum Stage {
    Running,
    /// The tree is being ended, and the main process has not exited yet.
    Stopping(Cleanup),
    /// The main process has exited, and the rest of the tree is being ended.
    Exited(Cleanup),
}

/// What a person typed last.
#[derive(Clone, Copy)]
struct Keys {
    at: Instant,
    is_ctrl_z: bool,
}

impl Run {
    pub fn start(home: &Home, name: &Name, launch: Launch, pty: Option<&Pty>) -> Result<Self, NotStarted> {
        let marker = Marker::new(home, name, &launch.run);
        let mut recorder = TreeRecorder::open(home.agent(name), &launch.run);
        let spawned = match command::spawn(home, name, &launch, pty, recorder.cgroup()) {
            Ok(spawned) => spawned,
            Err(cause) => {
                recorder.discard();
                return Err(cause);
            }
        };
        // The child has woken this process, often on its own core, and is the one in a hurry.
        std::thread::yield_now();
        process::adopt_marked(marker.clone().into_entries());
        recorder.write_lock(&launch.run, &spawned.process);
        Ok(Self {
            id: launch.run,
            process: spawned.process,
            stage: Stage::Running,
            sampler: Sampler::new(
                launch.keeper_settings.weighs,
                launch.headless.is_some(),
                launch.watch_screen,
            ),
            settings: launch.keeper_settings,
            probe_context: spawned.probe_context,
            marker,
            reports_screen: launch.watch_screen,
            kind_to_kill: launch.headless.filter(|_| launch.needs_kill).map(|headless| headless.kind),
            vitals: Vitals {
                sees_commands: launch.watch_screen || launch.headless.is_some(),
                ..Vitals::default()
            },
            stdin: spawned.stdin,
            stdout: spawned.stdout,
            stderr: spawned.stderr,
            has_taken_piped_input: false,
            notify: spawned.notify,
            headless: launch.headless.map(HeadlessOutput::new),
            last_keys: None,
            has_been_raw: false,
            next_halt_check: None,
            recorder,
        })
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn process(&self) -> &Identity {
        &self.process
    }

    pub fn probe_context(&self) -> &ProbeContext {
        &self.probe_context
    }

    /// Whether its main process has yet to exit.
    pub fn is_live(&self) -> bool {
        !matches!(self.stage, Stage::Exited(_))
    }

    pub fn is_traced(&self) -> bool {
        Process::find(&self.process).is_some_and(|found| found.is_traced())
    }

    pub fn configure(&mut self, settings: KeeperSettings) {
        self.sampler.configure(settings.weighs);
        self.settings = settings;
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let sample = self.sampler.next_deadline().filter(|_| self.is_live());
        earliest([
            self.next_halt_check,
            self.cleanup().map(Cleanup::due),
            sample,
            self.recorder.next_deadline(),
        ])
    }

    // The run's pipes.

    pub fn stdin(&self) -> Option<&Pipe> {
        self.stdin.as_ref()
    }

    pub fn output_pipes(&self) -> impl Iterator<Item = &Pipe> {
        self.stdout.iter().chain(&self.stderr)
    }

    pub fn notify_fd(&self) -> Option<BorrowedFd<'_>> {
        self.notify.as_ref().map(NotifySocket::fd)
    }

    /// Reads once from stdout or stderr, and returns how many bytes came.
    pub fn read_pipe(&mut self, channel: Channel, buffer: &mut [u8]) -> usize {
        let pipe = if channel == Channel::Stdout { &mut self.stdout } else { &mut self.stderr };
        match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
            Some(Ok(count @ 1..)) => return count,
            Some(Err(error)) if is_transient(&error) => {}
            _ => *pipe = None,
        }
        0
    }

    /// Reads what has been sent through `sd_notify`. False if the run has no socket for that.
    pub fn read_notifications(&mut self) -> bool {
        self.notify.as_ref().map(|notify| notify.read_into(&mut self.vitals.notified)).is_some()
    }

    /// Writes as much of `input` as fits, and closes stdin after the last byte. True if this call closed stdin.
    pub fn write_stdin(&mut self, input: &mut VecDeque<u8>, may_be_more: bool) -> bool {
        let Some(stdin) = &self.stdin else { return false };
        let waiting = input.len();
        let is_broken = write_queue(input, stdin).is_err();
        self.has_taken_piped_input |= input.len() < waiting;
        self.stdin.take_if(|_| is_broken || (input.is_empty() && !may_be_more)).is_some()
    }

    /// For a headless run, reads some output and returns what is to be passed on now.
    pub fn filter_headless_output(&mut self, channel: Channel, bytes: &[u8]) -> Option<Vec<u8>> {
        Some(self.headless.as_mut()?.take(channel, bytes))
    }

    // What has been seen of it.

    pub fn note_output(&mut self, length: usize, logged: io::Result<()>) {
        self.vitals.output += length as u64;
        self.vitals.unechoed = false;
        // The first error is kept until the run ends, so that a gap is reported however short it was.
        if let (None, Err(error)) = (&self.vitals.log_error, logged) {
            tracing::warn!("cannot write the agent's output to its log: {error}");
            self.vitals.log_error = Some(error.to_string());
        }
        self.note_activity();
    }

    /// Only activity leads to a look at the tree, so that an idle agent never wakes its keeper.
    pub fn note_activity(&mut self) {
        self.sampler.note_activity();
        self.recorder.note_activity();
    }

    /// A person has typed.
    pub fn note_keys(&mut self, keys: &[u8]) {
        let is_ctrl_z = CTRL_Z.iter().any(|sequence| keys.ends_with(sequence));
        self.last_keys = Some(Keys { at: Instant::now(), is_ctrl_z });
        self.vitals.keys += 1;
        self.expect_echo();
    }

    /// How many bursts of keys people have typed.
    pub fn keys_typed(&self) -> u64 {
        self.vitals.keys
    }

    pub fn expect_echo(&mut self) {
        self.vitals.unechoed = true;
    }

    pub fn note_terminal_mode(&mut self, pty: Option<&Pty>) {
        self.has_been_raw |= pty.is_some_and(Pty::is_raw);
    }

    /// Whether it has left raw mode to wait for an editor or a pager, and so could not redraw.
    pub fn has_lent_terminal(&self, pty: &Pty) -> bool {
        self.has_been_raw && !pty.is_raw() && self.vitals.halt != Some(Halt::Signal)
    }

    /// Looks at the run's processes, if that is due. True if there is news for the daemon.
    pub fn inspect_tree(&mut self, now: Instant, helpers: &Helpers) -> bool {
        let tree = Tree { main: &self.process, keep: &self.settings.keep, helpers };
        let has_news = self.is_live() && self.sampler.sample_if_due(now, &tree, &mut self.vitals);
        self.recorder.record_if_due(now, &tree, &self.marker);
        has_news
    }

    /// The run's present state, with the headless lines that came after `last_line`.
    pub fn snapshot(&self, emulator: Option<&Emulator>, viewers: &Viewers, last_line: u64) -> Snapshot {
        let headless = self.headless.as_ref();
        Snapshot {
            run: self.id.clone(),
            vitals: Vitals {
                status: emulator.and_then(Emulator::status).cloned(),
                viewers: viewers.count(),
                released: viewers.has_been_released(),
                has_printed: headless.is_some_and(HeadlessOutput::has_printed),
                takes_input: headless.is_some() && self.stdin.is_some(),
                ..self.vitals.clone()
            },
            screen: emulator.filter(|_| self.reports_screen).map(Emulator::screen),
            lines: headless.map(|headless| headless.lines_after(last_line)).unwrap_or_default(),
        }
    }

    // Being stopped by a signal.

    pub fn halt(&self) -> Option<Halt> {
        self.vitals.halt
    }

    pub fn set_halt(&mut self, halt: Option<Halt>) {
        self.vitals.halt = halt;
        let must_check = halt.is_some() && !process::TELLS_OF_CONTINUING;
        self.next_halt_check = must_check.then(|| Instant::now() + HALT_CHECK_EVERY);
    }

    /// True if a check is due of whether the stopped process has continued. Also plans the next check.
    pub fn take_halt_check(&mut self, now: Instant) -> bool {
        let is_due = take_if_due(&mut self.next_halt_check, now);
        if is_due && self.is_live() {
            self.set_halt(self.vitals.halt);
        }
        is_due
    }

    /// `from_keyboard` says that the signal which stopped it is the one that Ctrl-Z sends.
    pub fn was_stopped_by_key(&self, from_keyboard: bool) -> bool {
        self.last_keys
            .is_some_and(|keys| (keys.is_ctrl_z || from_keyboard) && keys.at.elapsed() < KEY_TO_STOP)
    }

    pub fn send_continue(&self) {
        process::signal_group(self.process.pid, Signal::CONT);
    }

    // The run's end.

    /// Begins to end the run's tree. If that has begun, brings the next sweep forward.
    pub fn end(&mut self) {
        let stage = if self.is_live() { Stage::Stopping } else { Stage::Exited };
        self.begin_cleanup(stage);
    }

    /// The main process has exited, leaving `screen`. Begins to end the rest, and returns what to report.
    pub fn note_exit(&mut self, exit: Exit, screen: &Screen) -> Vec<Report> {
        self.begin_cleanup(Stage::Exited);
        let last_words = match &mut self.headless {
            Some(headless) => Some(headless.last_words(self.id.clone(), exit)),
            None => (self.reports_screen && exit.is_own()).then(|| Report::LastWords {
                run: self.id.clone(),
                exit,
                lines: Vec::new(),
                stdout: screen.text(),
                stderr: String::new(),
            }),
        };
        let since_keys = self.last_keys.map(|keys| keys.at.elapsed());
        let (fed, at) = (self.has_taken_piped_input, Some(jiff::Timestamp::now()));
        let exited = Report::Exited { run: self.id.clone(), exit, since_keys, fed, at };
        last_words.into_iter().chain([exited]).collect()
    }

    fn begin_cleanup(&mut self, stage: fn(Cleanup) -> Stage) {
        let ending = match std::mem::replace(&mut self.stage, Stage::Running) {
            Stage::Running => Ending::of_run(Some(self.process.clone()), &self.settings, self.marker.clone())
                .killing(self.kind_to_kill),
            Stage::Stopping(cleanup) | Stage::Exited(cleanup) => cleanup.into_ending(),
        };
        self.stage = stage(Cleanup::starting_now(ending));
    }

    fn cleanup(&self) -> Option<&Cleanup> {
        match &self.stage {
            Stage::Running => None,
            Stage::Stopping(cleanup) | Stage::Exited(cleanup) => Some(cleanup),
        }
    }

    pub fn is_sweep_due(&self, now: Instant) -> bool {
        self.cleanup().is_some_and(|cleanup| cleanup.due() <= now)
    }

    /// Signals what is left of the tree. True if nothing is left, and the main process has been collected.
    pub fn sweep(&mut self, helpers: &Helpers) -> bool {
        let (Stage::Stopping(cleanup) | Stage::Exited(cleanup)) = &mut self.stage else { return false };
        cleanup.sweep(helpers, self.recorder.cgroup()) && !self.is_live()
    }

    /// True if the tree is surely gone. Otherwise it plans another sweep.
    pub fn conclude_sweep(&mut self, found_none: bool, has_child_exited: bool) -> bool {
        let (Stage::Stopping(cleanup) | Stage::Exited(cleanup)) = &mut self.stage else { return false };
        cleanup.conclude(found_none, has_child_exited)
    }

    /// Removes the run's files. Returns the report that the run is gone, and any output that was held back.
    pub fn close(self) -> (Report, Vec<u8>) {
        self.recorder.close();
        let leftovers = match self.stage {
            Stage::Running => Vec::new(),
            Stage::Stopping(cleanup) | Stage::Exited(cleanup) => cleanup.into_ending().leftovers(),
        };
        let held_output = self.headless.map(HeadlessOutput::into_document).unwrap_or_default();
        (Report::Cleared { run: self.id, leftovers }, held_output)
    }
}

/// Tells a run's own processes from the keeper's other descendants.
struct Tree<'a> {
    main: &'a Identity,
    keep: &'a [String],
    helpers: &'a Helpers,
}

impl Tree<'_> {
    fn is_helper(&self, found: &Process) -> bool {
        self.helpers.contains(found.pid())
    }

    /// Whether it is a shared server or matches `keep`, and so will outlive the run.
    fn is_spared(&self, found: &Process) -> bool {
        !found.is(self.main) && reason_to_spare(found, self.keep).is_some()
    }
}
