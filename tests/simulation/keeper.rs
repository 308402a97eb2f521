//! What a keeper does with its agent: it runs it, shows it, and carries out the daemon's commands.

use std::collections::HashMap;
use std::time::Duration;

use sheepdog::model::{Exit, Identity, Probe, RunId, Spec};
use sheepdog::policy::{Keystroke, LastOutput, Observation, Opening, Reading};
use sheepdog::protocol::keeper::{
    CheckOutcome, Command, Evidence, Probed, Report, RunningCommand, ToKeeper, Vitals, WritePrecondition,
};

use crate::cli::{Author, Cli, Doing, KILLED, Stillness, code};
use crate::fault::Fault;
use crate::judge::{Judge, Promise};
use crate::socket::{Incoming, Outgoing, Socket};
use crate::world::{MINUTE, Ms, NEVER, SECOND, World};

fn process() -> Identity {
    Identity { pid: 42, ..Identity::default() }
}

pub struct Keeper {
    pub cli: Cli,
    pub socket: Socket,
    /// What launches, keys and last words mean, by run or ticket. A real kind puts that in the messages.
    pub openings: HashMap<RunId, Opening>,
    pub strokes: HashMap<u64, Keystroke>,
    pub last_words: HashMap<RunId, Vec<Observation>>,
    /// The run whose tree is not yet gone, and when it will be.
    tree: Option<(RunId, Ms)>,
    keys: u64,
    typed_at: Option<Ms>,
    /// How much had been printed when input last went in.
    printed_at_input: Option<u64>,
    snapshot_due: Ms,
    shown: Option<Reading>,
    lines_shown: usize,
    /// A probe that waits for the agent to run again.
    probe: Option<u64>,
    captures: Vec<(Ms, Report)>,
    /// The check that is running, and when it ends.
    check: Option<(u64, Ms)>,
    has_prompt: bool,
    /// The longest that a spinner can go unshown without being probed.
    spinner_gap: Ms,
}

impl Keeper {
    pub fn new(cli: Cli, spec: &Spec) -> Self {
        Self {
            cli,
            socket: Socket::new(),
            openings: HashMap::new(),
            strokes: HashMap::new(),
            last_words: HashMap::new(),
            tree: None,
            keys: 0,
            typed_at: None,
            printed_at_input: None,
            snapshot_due: NEVER,
            shown: None,
            lines_shown: 0,
            probe: None,
            captures: Vec::new(),
            check: None,
            has_prompt: spec.prompt.is_some(),
            spinner_gap: spec.settings.probe_interval.as_millis() as Ms - SECOND / 2,
        }
    }

    pub fn due(&self) -> Ms {
        let mut due = self.cli.due().min(self.snapshot_due);
        due = self.tree.as_ref().map_or(due, |(_, gone_at)| due.min(*gone_at));
        due = self.check.map_or(due, |(_, ends_at)| due.min(ends_at));
        self.captures.first().map_or(due, |(done_at, _)| due.min(*done_at))
    }

    pub fn wake(&mut self, judge: &mut Judge, world: &mut World) {
        if self.cli.due() <= world.now {
            self.cli.act(world);
        }
        if let Some((run, _)) = self.tree.take_if(|(_, gone_at)| *gone_at <= world.now) {
            match self.socket.has_keeper() {
                true => self.report(Report::Cleared { run, leftovers: Vec::new() }, world),
                false => self.socket.incoming.send(Incoming::Swept(run), world),
            }
        }
        if self.captures.first().is_some_and(|(done_at, _)| *done_at <= world.now) {
            let (_, report) = self.captures.remove(0);
            judge.note_evidence(world.now);
            self.report(report, world);
        }
        if let Some((ticket, _)) = self.check.take_if(|(_, ends_at)| *ends_at <= world.now) {
            let code = world.pick(&[0, 1]);
            judge.tasks.see_check_end(code == 0);
            let outcome = CheckOutcome::Exited { code, output: String::new() };
            self.report(Report::Checked { ticket, outcome }, world);
        }
        self.look(judge, world);
    }

    /// Reports whatever has become of the agent.
    pub fn look(&mut self, judge: &mut Judge, world: &mut World) {
        judge.examine(&self.cli, world);
        if let Some(exit) = self.cli.process.exit.take() {
            self.exited(exit, judge, world);
        }
        if let Some(ticket) = self.probe.take_if(|_| self.cli.is_responsive()) {
            self.report(Report::Probed { ticket, result: Probed::Answered }, world);
        }
        if std::mem::take(&mut self.cli.process.is_redrawn) || self.snapshot_due <= world.now {
            self.snapshot(world);
        }
        if self.tree.is_none() && self.captures.is_empty() && self.check.is_none() {
            self.socket.exit_if_closed(world);
        }
    }

    fn report(&mut self, report: Report, world: &mut World) {
        self.socket.report(report, world);
    }

    fn exited(&mut self, exit: Exit, judge: &mut Judge, world: &mut World) {
        let (run, since_keys) = (self.cli.run.clone(), self.typed_at.map(|at| world.now - at));
        judge.note_exit(exit, since_keys);
        let mut last_words = self.lines_after(0);
        if self.cli.process.has_no_conversation && exit.is_own() {
            last_words.push(Observation::LastOutput { run: run.clone(), output: LastOutput::NoConversation });
        }
        if !last_words.is_empty() {
            self.last_words.insert(run.clone(), last_words);
            let [stdout, stderr] = [String::new(), String::new()];
            self.report(
                Report::LastWords { run: run.clone(), exit, lines: Vec::new(), stdout, stderr },
                world,
            );
        }
        let since_keys = since_keys.map(Duration::from_millis);
        self.report(Report::Exited { run: run.clone(), exit, since_keys, fed: false, at: None }, world);
        (self.tree, self.probe) = (Some((run, world.after(1, 10 * SECOND))), None);
    }

    fn lines_after(&self, count: usize) -> Vec<Observation> {
        let lines = (1..).zip(self.cli.process.lines.iter()).skip(count);
        lines
            .map(|(number, heard)| Observation::Line {
                run: self.cli.run.clone(),
                number,
                heard: heard.clone(),
            })
            .collect()
    }

    fn show_lines(&mut self, world: &mut World) {
        for line in self.lines_after(self.lines_shown) {
            self.socket.show(line, world);
        }
        self.lines_shown = self.cli.process.lines.len();
    }

    fn snapshot(&mut self, world: &mut World) {
        self.snapshot_due = NEVER;
        if !self.cli.is_alive() {
            return;
        }
        self.show_lines(world);
        let cli = &mut self.cli;
        let is_drawing = cli.make.has_screen() && cli.is_responsive();
        if is_drawing && cli.is_busy() {
            cli.process.printed += 1;
            self.snapshot_due = world.now + self.spinner_gap;
        }
        // All that shows of a headless run's compaction, if its hook is lost, is the summary coming in.
        if !cli.make.has_screen() && cli.is_responsive() && cli.process.doing == Doing::Compacting {
            cli.process.received += 1;
            self.snapshot_due = world.now + 10 * SECOND;
        }
        if let Some((command, true)) = cli.process.command.as_mut().filter(|_| !cli.process.is_hung) {
            command.work += 1;
            self.snapshot_due = self.snapshot_due.min(world.now + 5 * MINUTE);
        }
        let mut command = cli.process.command.as_ref().map(|(command, _)| command.clone());
        // A keeper takes some seconds to be sure that a process waits for input.
        let is_new = |command: &&mut RunningCommand| {
            world.policy_time().wall.duration_since(command.started_at).unsigned_abs()
                < Duration::from_secs(8)
        };
        if command.as_mut().filter(is_new).and_then(|command| command.reader.take()).is_some() {
            self.snapshot_due = self.snapshot_due.min(world.now + 8 * SECOND);
        }
        let reading = match &self.shown {
            _ if !cli.make.has_screen() => None,
            Some(_) if is_drawing && world.befalls(Fault::HalfFrame, 30) => {
                self.snapshot_due = world.now + 120;
                Some(Reading::default())
            }
            // A countdown stands still with its process.
            Some(shown) if !is_drawing && shown.retry_in.is_some() => None,
            _ => Some(cli.reading(world.now)).filter(|reading| Some(reading) != self.shown.as_ref()),
        };
        if reading.is_some() {
            self.shown.clone_from(&reading);
        }
        let process = &cli.process;
        let vitals = Box::new(Vitals {
            output: process.printed,
            keys: self.keys,
            unechoed: self.printed_at_input == Some(process.printed),
            status: cli.status(),
            halt: if let Some((Stillness::Stopped(halt), _)) = process.still { Some(halt) } else { None },
            memory: process.memory,
            received: process.received,
            sees_commands: true,
            command,
            has_printed: !process.lines.is_empty(),
            ..Vitals::default()
        });
        self.socket.show(Observation::Snapshot { run: cli.run.clone(), vitals, reading }, world);
    }

    /// A person's keys pass through it.
    pub fn note_keys(&mut self, judge: &mut Judge, world: &World) {
        (self.keys, self.typed_at, judge.typed_at) = (self.keys + 1, Some(world.now), Some(world.now));
        (self.printed_at_input, self.cli.process.is_redrawn) = (Some(self.cli.process.printed), true);
        self.cli.forgo_typed_prompt();
        self.cli.leave_goal_to_person();
        // One who types between an interrupt and its nudge has taken over.
        let is_interrupted =
            self.cli.process.doing == Doing::Idle || self.cli.process.unread.contains(&Keystroke::Interrupt);
        self.cli.conversation.is_in_doubt |= is_interrupted && self.cli.conversation.steps > 0;
        self.cli.process.draft.iter_mut().for_each(|(author, _)| *author = Author::Person);
        if self.cli.is_responsive() {
            self.cli.redraw();
        }
    }

    fn start_over(&mut self, world: &mut World) {
        (self.shown, self.lines_shown) = (None, 0);
        self.snapshot(world);
    }

    /// What it held goes with it. The agent's tree lasts until the daemon sweeps.
    pub fn die(&mut self, judge: &mut Judge, world: &mut World) {
        // Only it knew how the run ended.
        judge.has_quit = false;
        self.cli.die(KILLED, world);
        self.cli.process.exit = None;
        (self.probe, self.check) = (None, None);
        self.captures.clear();
        self.socket.kill_keeper(world);
        self.abandon_tree();
    }

    /// The daemon begins to end the tree of a run that has no keeper.
    pub fn sweep(&mut self, run: RunId, world: &mut World) {
        self.tree = Some((run, world.after(10, 10 * SECOND)));
    }

    /// What is in flight goes with the daemon, and so does its sweep.
    pub fn lose_daemon(&mut self) {
        self.socket.lose_daemon();
        if !self.socket.has_keeper() {
            self.abandon_tree();
        }
    }

    fn abandon_tree(&mut self) {
        if let Some((_, gone_at)) = &mut self.tree {
            *gone_at = NEVER;
        }
    }

    pub fn has_run(&self) -> bool {
        (self.tree.is_some() || self.check.is_some()) && self.socket.has_keeper()
    }

    pub fn receive(&mut self, message: Outgoing, judge: &mut Judge, world: &mut World) {
        match message {
            Outgoing::Connect { may_start } => {
                let run = self.tree.as_ref().map(|(run, _)| (run.clone(), process()));
                if self.socket.connect(may_start, run, world) {
                    self.start_over(world);
                }
            }
            Outgoing::Message(ToKeeper::Command { id, command }) => {
                if self.socket.admit(id, &command, world) {
                    self.obey(command, judge, world);
                    self.report(Report::Applied { id }, world);
                }
            }
            Outgoing::Message(ToKeeper::Stored { seq }) => self.socket.forget_reports(seq),
            Outgoing::Message(other) => panic!("a daemon does not send {other:?}"),
        }
        self.look(judge, world);
    }

    fn obey(&mut self, command: Command, judge: &mut Judge, world: &mut World) {
        let is_live = |run: &RunId| self.cli.is_alive() && self.cli.run == *run;
        match command {
            Command::Launch(launch) => {
                let run = launch.run;
                let opening = self.openings.remove(&run).expect("a run is launched once");
                world.require(
                    self.tree.is_none(),
                    Promise::OneRun,
                    format_args!("its last run is still there"),
                );
                self.cli.boot(run.clone(), &opening, self.has_prompt, world);
                (self.keys, self.typed_at, self.printed_at_input, self.shown) = (0, None, None, None);
                (self.tree, self.lines_shown) = (Some((run.clone(), NEVER)), 0);
                self.report(Report::Started { run, process: process() }, world);
            }
            Command::Capture { ticket, capture } => self.capture(ticket, capture.dump, world),
            Command::Write { ticket, precondition, .. } => {
                let stroke = self.strokes.remove(&ticket).expect("a key is pressed once");
                let refused = self.write(stroke, &precondition, judge, world).err().map(String::from);
                self.report(Report::Written { ticket, refused }, world);
            }
            Command::End { run } if is_live(&run) => {
                let exit = if self.cli.is_responsive() { world.pick(&[code(143), code(0)]) } else { KILLED };
                self.cli.die(exit, world);
            }
            Command::Continue { run } if is_live(&run) => {
                if let Some((Stillness::Stopped(_), _)) = self.cli.process.still {
                    self.cli.thaw(world);
                }
            }
            Command::Probe { ticket, run, probe } => match (is_live(&run), probe) {
                (true, _) if self.is_debugged() => {
                    self.report(Report::Probed { ticket, result: Probed::NotSent("debugged".into()) }, world)
                }
                (true, Probe::Redraw) if self.cli.is_responsive() => self.cli.redraw(),
                (true, Probe::Redraw) => {}
                (true, _) => self.probe = Some(ticket),
                (false, _) => {
                    self.report(Report::Probed { ticket, result: Probed::NotSent("ended".into()) }, world)
                }
            },
            Command::Check(order) => {
                judge.tasks.see_check_begin(world);
                self.check = Some((order.ticket, world.after(100, 9 * MINUTE)));
            }
            Command::CancelCheck => self.check = None,
            Command::Close(_) => {
                world.require(
                    !self.cli.is_alive(),
                    Promise::HealthyIsUnharmed,
                    format_args!("its keeper is closed"),
                );
            }
            _ => {}
        }
    }

    fn is_debugged(&self) -> bool {
        matches!(self.cli.process.still, Some((Stillness::Debugger, _)))
    }

    fn capture(&mut self, ticket: u64, dump: bool, world: &mut World) {
        let is_hung = world.befalls(Fault::HungCapture, 10);
        let result = match is_hung || world.befalls(Fault::FailedCapture, 10) {
            true => Err("the disk is full".into()),
            false => Ok(Evidence { path: "/evidence".into(), cause: "unknown".into(), dumped: dump }),
        };
        let done_at = if is_hung { world.now + 20 * SECOND } else { world.after(50, 5 * SECOND) };
        self.captures.push((done_at, Report::Captured { ticket, result, traced: self.is_debugged() }));
        self.captures.sort_by_key(|(done_at, _)| *done_at);
    }

    fn write(
        &mut self,
        stroke: Keystroke,
        precondition: &WritePrecondition,
        judge: &mut Judge,
        world: &mut World,
    ) -> Result<(), &'static str> {
        let cli = &self.cli;
        if !cli.is_alive() || cli.run != precondition.run {
            return Err("the run has ended");
        }
        let stands = self.keys == precondition.keys
            && !matches!(cli.process.still, Some((Stillness::Stopped(_), _)))
            && cli.status().map(|status| status.activity) == precondition.activity
            && (precondition.rows.is_empty() || precondition.rows == cli.rows());
        if !stands {
            world.count("keystroke", "refused");
            // The refusal overtakes the snapshot.
            (self.shown, self.snapshot_due) = (None, world.now + 15);
            return Err("something has changed");
        }
        judge.see_keystroke(&stroke, cli, world);
        (self.printed_at_input, self.snapshot_due) = (Some(cli.process.printed), world.now + 15);
        self.cli.press(stroke, world);
        self.cli.process.is_redrawn = false;
        Ok(())
    }

    pub fn is_at_rest(&self) -> bool {
        self.due() == NEVER
            && self.socket.outgoing.0.is_empty()
            && self.cli.spool.is_empty()
            && (self.socket.incoming.0.is_empty() || self.cli.process.doing == Doing::Serving)
    }
}
