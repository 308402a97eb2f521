//! A keeper, and its link to the daemon: slow at times, but in order, and nothing that it reports is lost.

use std::collections::VecDeque;
use std::time::Duration;

use sheepdog::model::{Exit, Identity, Probe, RunId, Spec};
use sheepdog::policy::{Action, Keystroke, LastOutput, Observation, Reading};
use sheepdog::protocol::keeper::{Command, Evidence, Probed, Report, Vitals, WritePrecondition};

use crate::cli::{Author, Cli, Doing, KILLED, Stillness, code};
use crate::fault::Fault;
use crate::judge::{Judge, Promise};
use crate::world::{Ms, NEVER, SECOND, World};

/// Messages in one direction, each with the moment at which it arrives.
pub struct Wire<T>(pub VecDeque<(Ms, T)>);

impl<T> Wire<T> {
    pub fn send(&mut self, message: T, world: &mut World) {
        let arrives =
            if world.befalls(Fault::SlowLink, 10) { world.after(10, 2 * SECOND) } else { world.now };
        self.0.push_back((arrives, message));
    }

    pub fn due(&self) -> Ms {
        self.0.front().map_or(NEVER, |(arrives, _)| *arrives)
    }

    pub fn take(&mut self, now: Ms) -> Option<T> {
        self.0.pop_front_if(|(arrives, _)| *arrives <= now).map(|(_, message)| message)
    }
}

fn process() -> Identity {
    Identity { pid: 42, ..Identity::default() }
}

pub struct Keeper {
    pub cli: Cli,
    pub commands: Wire<Action>,
    pub reports: Wire<Observation>,
    /// The run whose tree is not yet gone, and when it will be.
    tree: Option<(RunId, Ms)>,
    /// It has died, and the daemon has yet to notice.
    pub is_lost: bool,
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
    has_prompt: bool,
    /// The longest that a spinner can go unshown without being probed.
    spinner_gap: Ms,
}

impl Keeper {
    pub fn new(cli: Cli, spec: &Spec) -> Self {
        Self {
            cli,
            commands: Wire(VecDeque::new()),
            reports: Wire(VecDeque::new()),
            tree: None,
            is_lost: false,
            keys: 0,
            typed_at: None,
            printed_at_input: None,
            snapshot_due: NEVER,
            shown: None,
            lines_shown: 0,
            probe: None,
            captures: Vec::new(),
            has_prompt: spec.prompt.is_some(),
            spinner_gap: spec.settings.probe_interval.as_millis() as Ms - SECOND / 2,
        }
    }

    pub fn due(&self) -> Ms {
        let mut due = self.cli.due().min(self.snapshot_due);
        due = self.tree.as_ref().map_or(due, |(_, gone_at)| due.min(*gone_at));
        self.captures.first().map_or(due, |(done_at, _)| due.min(*done_at))
    }

    pub fn wake(&mut self, judge: &mut Judge, world: &mut World) {
        if self.cli.due() <= world.now {
            self.cli.act(world);
        }
        if let Some((run, _)) = self.tree.take_if(|(_, gone_at)| *gone_at <= world.now) {
            self.report(Report::Cleared { run, leftovers: Vec::new() }, world);
        }
        if self.captures.first().is_some_and(|(done_at, _)| *done_at <= world.now) {
            let (_, report) = self.captures.remove(0);
            judge.note_evidence(world.now);
            self.report(report, world);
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
    }

    fn report(&mut self, report: Report, world: &mut World) {
        if !self.is_lost {
            self.reports.send(Observation::Report(report), world);
        }
    }

    fn exited(&mut self, exit: Exit, judge: &mut Judge, world: &mut World) {
        let (run, since_keys) = (self.cli.run.clone(), self.typed_at.map(|at| world.now - at));
        judge.note_exit(exit, since_keys);
        self.lines_shown = 0;
        self.show_lines(world);
        if self.cli.process.has_no_conversation && exit.is_own() && !self.is_lost {
            self.reports.send(
                Observation::LastOutput { run: run.clone(), output: LastOutput::NoConversation },
                world,
            );
        }
        let since_keys = since_keys.map(Duration::from_millis);
        self.report(Report::Exited { run: run.clone(), exit, since_keys, fed: false }, world);
        (self.tree, self.probe) = (Some((run, world.after(1, 10 * SECOND))), None);
    }

    fn show_lines(&mut self, world: &mut World) {
        for (index, heard) in self.cli.process.lines.iter().enumerate().skip(self.lines_shown) {
            let (run, number, heard) = (self.cli.run.clone(), index as u64 + 1, heard.clone());
            self.reports.send(Observation::Line { run, number, heard }, world);
        }
        self.lines_shown = self.cli.process.lines.len();
    }

    fn snapshot(&mut self, world: &mut World) {
        self.snapshot_due = NEVER;
        if !self.cli.is_alive() || self.is_lost {
            return;
        }
        self.show_lines(world);
        let cli = &mut self.cli;
        let is_drawing = cli.make.has_screen() && cli.is_responsive();
        if is_drawing && cli.is_busy() {
            cli.process.printed += 1;
            self.snapshot_due = world.now + self.spinner_gap;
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
            has_printed: !process.lines.is_empty(),
            ..Vitals::default()
        });
        self.reports.send(Observation::Snapshot { run: cli.run.clone(), vitals, reading }, world);
    }

    /// A person's keys pass through it.
    pub fn note_keys(&mut self, judge: &mut Judge, world: &World) {
        (self.keys, self.typed_at, judge.typed_at) = (self.keys + 1, Some(world.now), Some(world.now));
        (self.printed_at_input, self.cli.process.is_redrawn) = (Some(self.cli.process.printed), true);
        self.cli.forgo_typed_prompt();
        // One who types between an interrupt and its nudge has taken over.
        self.cli.conversation.is_in_doubt |=
            self.cli.process.doing == Doing::Idle && self.cli.conversation.steps > 0;
        self.cli.process.draft.iter_mut().for_each(|(author, _)| *author = Author::Person);
        if self.cli.is_responsive() {
            self.cli.redraw();
        }
    }

    /// Tells a new daemon all that it holds.
    pub fn greet(&mut self, world: &mut World) {
        self.reports
            .0
            .retain(|(_, held)| !matches!(held, Observation::Snapshot { .. } | Observation::Linked { .. }));
        if !self.is_lost && (self.tree.is_some() || !self.reports.0.is_empty()) {
            let run = self.tree.as_ref().map(|(run, _)| (run.clone(), process()));
            self.reports.send(Observation::Linked { run }, world);
            self.start_over(world);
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
        self.tree.iter_mut().for_each(|(_, gone_at)| *gone_at = NEVER);
        (self.is_lost, self.probe, self.captures) = (true, None, Vec::new());
        self.reports.0 = [(world.now, Observation::KeeperLost)].into();
    }

    pub fn has_tree(&self) -> bool {
        self.tree.is_some()
    }

    pub fn obey(&mut self, action: Action, judge: &mut Judge, world: &mut World) {
        let is_live = |run: &RunId| self.cli.is_alive() && self.cli.run == *run;
        match action {
            _ if self.is_lost => {}
            Action::Launch { run, opening } => {
                world.require(
                    self.tree.is_none(),
                    Promise::OneRun,
                    format_args!("its last run is still there"),
                );
                self.reports.send(Observation::Linked { run: None }, world);
                self.cli.boot(run.clone(), &opening, self.has_prompt, world);
                (self.keys, self.typed_at, self.printed_at_input, self.shown) = (0, None, None, None);
                (self.tree, self.lines_shown) = (Some((run.clone(), NEVER)), 0);
                self.report(Report::Started { run, process: process() }, world);
            }
            Action::Sweep { run, .. } => self.tree = Some((run, world.after(10, 10 * SECOND))),
            Action::KillKeeper => self.die(judge, world),
            Action::Capture { ticket, dump, .. } => self.capture(ticket, dump, world),
            Action::Type { ticket, stroke, precondition } => {
                let refused = self.write(stroke, &precondition, judge, world).err().map(String::from);
                self.report(Report::Written { ticket, refused }, world);
            }
            Action::Keeper(Command::End { run }) if is_live(&run) => {
                let exit = if self.cli.is_responsive() { world.pick(&[code(143), code(0)]) } else { KILLED };
                self.cli.die(exit, world);
            }
            Action::Keeper(Command::Continue { run }) if is_live(&run) => {
                if let Some((Stillness::Stopped(_), _)) = self.cli.process.still {
                    self.cli.thaw(world);
                }
            }
            Action::Keeper(Command::Probe { ticket, run, probe }) => match (is_live(&run), probe) {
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
            _ => {}
        }
        self.look(judge, world);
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
            && self.commands.0.is_empty()
            && self.cli.spool.is_empty()
            && (self.reports.0.is_empty() || self.cli.process.doing == Doing::Serving)
    }
}
