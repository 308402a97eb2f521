//! The agent's input and output: its terminal if it has one, its log, and the input that it has yet to take.
//!
//! A console lasts from one run to the next. A run without a terminal brings its own pipes.

use std::collections::VecDeque;
use std::io;
use std::time::Instant;

use super::CHUNK;
use super::emulator::Emulator;
use super::peers::{Peers, ViewerKind, Viewers, write_queue};
use super::run::Run;
use super::terminal::Terminal;
use crate::model::{Screen, Size};
use crate::protocol::frame::Channel;
use crate::protocol::keeper::{Input, WritePrecondition};
use crate::state::home::AgentDir;
use crate::state::output::{Log, Tail};
use crate::sys::terminal::Pty;

/// With this much input waiting, viewers are not read and the answers to queries are dropped.
const MOST_INPUT: usize = 1 << 20;

/// An agent that is still printing after this many reads is not waited for.
const MOST_READS_TO_DRAIN: usize = 256;

/// Without a terminal, this many bytes from the end of the log stand for the screen.
const LOG_AS_SCREEN: i64 = 16 << 10;

pub struct Console {
    dir: AgentDir,
    terminal: Option<Terminal>,
    log: Log,
    /// Input that the agent has not taken yet.
    input: VecDeque<u8>,
    has_piped_input_ended: bool,
    /// For reading into. A new one for each read would cost more to clear than an echo costs to pass on.
    buffer: Vec<u8>,
}

impl Console {
    pub fn new(dir: &AgentDir) -> Self {
        Self {
            dir: dir.clone(),
            terminal: None,
            log: Log::new(dir),
            input: VecDeque::new(),
            has_piped_input_ended: false,
            buffer: vec![0; CHUNK],
        }
    }

    pub fn limit_log(&mut self, limit: Option<u64>) {
        self.log.limit = limit;
    }

    pub fn reopen_log(&mut self) {
        let limit = self.log.limit;
        self.log = Log::new(&self.dir);
        self.log.limit = limit;
    }

    pub fn pty(&self) -> Option<&Pty> {
        self.terminal.as_ref().map(Terminal::pty)
    }

    pub fn emulator(&self) -> Option<&Emulator> {
        self.terminal.as_ref().map(Terminal::emulator)
    }

    /// A terminal that is open already keeps its size.
    pub fn open_terminal(&mut self, size: Size) -> io::Result<()> {
        if self.terminal.is_none() {
            self.terminal = Some(Terminal::open(size)?);
            self.log.note_size(size);
        }
        Ok(())
    }

    pub fn clear_screen(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            terminal.clear();
        }
    }

    pub fn screen(&self) -> Screen {
        if let Some(emulator) = self.emulator() {
            return emulator.screen();
        }
        let mut emulator = Emulator::new(Size::DETACHED);
        emulator.feed(Tail::last_text(&self.dir, LOG_AS_SCREEN).replace('\n', "\r\n").as_bytes(), true);
        emulator.screen()
    }

    pub fn resize(&mut self, size: Size, peers: &mut Peers) {
        if self.terminal.as_mut().is_some_and(|terminal| terminal.resize(size)) {
            self.log.note_size(size);
            peers.daemon.note_change();
        }
    }

    pub fn force_redraw(&mut self, run: &Run) -> Result<(), &'static str> {
        let terminal = self.terminal.as_mut().ok_or("it has no terminal")?;
        if run.has_lent_terminal(terminal.pty()) {
            return Err("it has handed its terminal to another program");
        }
        terminal.force_redraw().map_err(|_| "its terminal cannot be resized")
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.terminal.as_ref()?.next_deadline()
    }

    pub fn run_timer(&mut self, now: Instant) {
        if let Some(terminal) = &mut self.terminal {
            terminal.run_timer(now);
        }
    }

    /// Undoes whatever a run that has ended did to the terminal, and drops the keys that were meant for it.
    pub fn reset_terminal(&mut self, viewers: &mut Viewers) {
        let Some(terminal) = &self.terminal else { return };
        self.input.clear();
        let _ = terminal.pty().reset();
        let sequence = terminal.emulator().tidy_up();
        let _ = self.log.append(sequence.as_bytes());
        self.show(Channel::Stdout, sequence.as_bytes(), viewers);
    }

    /// Reads once from each source of output. True if any had something.
    pub fn read_output(&mut self, mut run: Option<&mut Run>, peers: &mut Peers) -> bool {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut has_read = false;
        if let Some(count @ 1..) = self.terminal.as_ref().map(|terminal| terminal.read(&mut buffer)) {
            has_read = true;
            self.take_output(Channel::Stdout, &buffer[..count], run.as_deref_mut(), peers);
        }
        if let Some(run) = run {
            if run.read_notifications() {
                peers.daemon.note_change();
            }
            for channel in [Channel::Stdout, Channel::Stderr] {
                if let count @ 1.. = run.read_pipe(channel, &mut buffer) {
                    has_read = true;
                    self.take_output(channel, &buffer[..count], Some(run), peers);
                }
            }
        }
        self.buffer = buffer;
        has_read
    }

    /// Reads all that has been printed so far. False if more kept coming.
    pub fn drain_output(&mut self, mut run: Option<&mut Run>, peers: &mut Peers) -> bool {
        (0..MOST_READS_TO_DRAIN).any(|_| !self.read_output(run.as_deref_mut(), peers))
    }

    fn take_output(&mut self, channel: Channel, bytes: &[u8], mut run: Option<&mut Run>, peers: &mut Peers) {
        let passed_on = run.as_mut().and_then(|run| run.filter_headless_output(channel, bytes));
        for chunk in passed_on.as_deref().unwrap_or(bytes).chunks(CHUNK) {
            let answers = self.show(channel, chunk, &mut peers.viewers);
            if self.has_room_for_input() && run.as_ref().is_some_and(|run| run.is_live()) {
                self.queue_input(answers.as_bytes());
            }
        }
        let logged = self.log.append(bytes);
        if let Some(run) = run {
            run.note_output(bytes.len(), logged);
        }
        peers.daemon.note_change();
    }

    /// Puts bytes before every viewer and on the screen. Returns the answers to any queries among them.
    pub fn show(&mut self, channel: Channel, bytes: &[u8], viewers: &mut Viewers) -> String {
        viewers.show(channel, bytes);
        let Some(terminal) = &mut self.terminal else { return String::new() };
        let answers = terminal.draw(bytes, viewers.answering_terminal().is_some());
        viewers.share_undo_modes(terminal.emulator().undo());
        answers
    }

    pub fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    pub fn has_room_for_input(&self) -> bool {
        self.input.len() < MOST_INPUT
    }

    pub fn queue_input(&mut self, bytes: &[u8]) {
        self.input.extend(bytes);
    }

    /// The run's stdin is closed once it has taken what is queued.
    pub fn end_input(&mut self) {
        self.has_piped_input_ended = true;
    }

    /// Writes as much of the queued input as the run takes without waiting.
    pub fn write_input(&mut self, run: &mut Run, peers: &mut Peers) {
        if self.has_input() {
            run.note_activity();
        }
        if let Some(terminal) = &self.terminal {
            let _ = write_queue(&mut self.input, &terminal.pty().master);
            return;
        }
        let may_be_more = !self.has_piped_input_ended && peers.viewers.has(ViewerKind::Pipes);
        if run.write_stdin(&mut self.input, may_be_more) {
            peers.daemon.note_change();
        }
    }

    /// Types for the daemon, unless something has changed since the daemon decided that typing was safe.
    pub fn type_in(
        &mut self,
        input: Input,
        expected: &WritePrecondition,
        mut run: Option<&mut Run>,
        peers: &mut Peers,
    ) -> Result<(), &'static str> {
        let is_drained = self.drain_output(run.as_deref_mut(), peers);
        let run = run.filter(|run| run.is_live() && *run.id() == expected.run);
        let (run, emulator) = run.zip(self.emulator()).ok_or("the run has ended")?;
        let has_same_rows = || {
            let screen = emulator.screen();
            is_drained
                && expected.rows.iter().all(|(index, row)| screen.rows.get(*index) == Some(row))
                && expected.shaded.as_ref().is_none_or(|(row, text)| screen.shaded_in(*row) == text)
        };
        let refusals = [
            (run.keys_typed() != expected.keys, "a person has just typed"),
            (run.halt().is_some(), "the process is stopped"),
            (self.has_input(), "it has not read its earlier input"),
            (emulator.status().map(|status| status.activity) != expected.activity, "its status has changed"),
            (!expected.rows.is_empty() && !has_same_rows(), "the screen has changed"),
        ];
        if let Some((_, why)) = refusals.iter().find(|(applies, _)| *applies) {
            tracing::debug!("refused to type: {why}");
            peers.daemon.resend_everything();
            return Err(why);
        }
        let keys = match input {
            Input::Keys(keys) => keys,
            Input::Paste(text) if emulator.takes_pastes() => format!("\x1b[200~{}\x1b[201~", text.as_str()),
            // Unbracketed, a line break would be an Enter, and a tab a key too.
            Input::Paste(text) => text.as_str().replace(['\n', '\t'], " "),
        };
        self.queue_input(keys.as_bytes());
        run.expect_echo();
        peers.daemon.note_change();
        self.write_input(run, peers);
        Ok(())
    }
}
