//! Doing what the daemon says.

use std::time::{Duration, Instant};

use super::Keeper;
use super::errand::{Errand, Purpose};
use super::run::Run;
use crate::model::{Exit, Probe, RunId, Size};
use crate::process::evidence;
use crate::protocol::keeper::{
    Capture, Command, Evidence, FromKeeper, Halt, Input, KeeperSettings, Probed, Report, WritePrecondition,
};
use crate::sys::shell;

/// Long enough for a program to see both sizes rather than no change.
const RESIZE_HOLD: Duration = Duration::from_millis(60);

impl Keeper {
    pub(super) fn obey(&mut self, id: u64, command: Command) {
        // After `Close`, commands are for the next keeper.
        if id <= self.uplink.last_command || self.closing.is_some() {
            return;
        }
        self.uplink.last_command = id;
        match command {
            Command::Launch(launch) => self.launch(*launch),
            Command::Configure(keeper_settings) => self.configure(keeper_settings),
            Command::End { run } if self.live(&run).is_some() => self.end_run(),
            Command::End { .. } => self.abandon_launch("it was stopped before it started"),
            Command::Continue { run } if self.live(&run).is_some() => self.continue_run(),
            Command::Continue { .. } => {}
            Command::Probe { ticket, run, probe } => {
                if let Err(why) = self.probe(ticket, &run, &probe) {
                    self.report(Report::Probed { ticket, result: Probed::NotSent(why) });
                }
            }
            Command::Write { ticket, input, precondition } => {
                let refused = self.write(input, &precondition).err().map(String::from);
                self.report(Report::Written { ticket, refused });
            }
            Command::Capture { ticket, capture } => {
                let traced = self.is_debugged();
                self.capture(capture, Purpose::Capture { ticket, traced });
            }
            Command::Notice(line) => self.tell_viewers(&FromKeeper::Notice(line)),
            Command::Close(farewell) => {
                self.closing = Some(farewell);
                self.end_run();
            }
        }
        self.report(Report::Applied { id });
    }

    pub(super) fn configure(&mut self, keeper_settings: KeeperSettings) {
        self.log.limit = keeper_settings.log_limit;
        self.tell_viewers(&FromKeeper::Attached { detach_key: keeper_settings.detach_key });
        self.keeper_settings = keeper_settings;
        self.plan_reading();
    }

    fn live(&self, id: &RunId) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.launch.run == *id && run.exit.is_none())
    }

    /// A dump traces the process too, for a moment.
    fn is_debugged(&self) -> bool {
        let is_capture = |errand: &Errand| {
            matches!(errand.purpose, Purpose::Capture { .. } | Purpose::CaptureForPeer { .. })
        };
        !self.errands.iter().any(is_capture) && self.run.as_ref().is_some_and(Run::is_traced)
    }

    fn write(&mut self, input: Input, precondition: &WritePrecondition) -> Result<(), &'static str> {
        let is_drained = self.drain_output();
        let run = self.live(&precondition.run).filter(|_| self.pty.is_some()).ok_or("the run has ended")?;
        let screen = self.emulator.screen();
        let stands = |(index, row): &(usize, String)| screen.rows.get(*index) == Some(row);
        let refusals = [
            (run.vitals.keys != precondition.keys, "a person has just typed"),
            (run.vitals.halt.is_some(), "the process is stopped"),
            (!self.input.is_empty(), "it has not read its earlier input"),
            (
                self.emulator.status().map(|status| status.activity) != precondition.activity,
                "its status has changed",
            ),
            (
                !precondition.rows.is_empty() && (!is_drained || !precondition.rows.iter().all(stands)),
                "the screen has changed",
            ),
        ];
        if let Some((_, why)) = refusals.iter().find(|(applies, _)| *applies) {
            self.uplink.start_over();
            return Err(why);
        }
        let bytes = match input {
            Input::Keys(keys) => keys,
            Input::Paste(text) if self.emulator.takes_pastes() => {
                format!("\x1b[200~{}\x1b[201~", text.as_str())
            }
            // Unbracketed, a line break would be an Enter, and a tab a key too.
            Input::Paste(text) => text.as_str().replace(['\n', '\t'], " "),
        };
        self.input.extend(bytes.as_bytes());
        if let Some(run) = &mut self.run {
            run.vitals.unechoed = true;
        }
        self.uplink.note_change();
        self.write_input();
        Ok(())
    }

    fn probe(&mut self, ticket: u64, run: &RunId, probe: &Probe) -> Result<(), String> {
        self.abandon_probes();
        let run = self.live(run).ok_or("the run has ended")?;
        if self.is_debugged() {
            return Err("a debugger is attached".into());
        }
        let purpose = Purpose::Probe { ticket };
        let errand = match probe {
            Probe::Redraw => return self.force_redraw().map_err(String::from),
            Probe::Exec(line) => {
                let mut command = run.shell(line);
                let search_path = command.get_envs().find(|(key, _)| *key == "PATH").and_then(|(_, it)| it);
                let is_missing = shell::hides_missing_program(line, search_path, &run.launch.dir);
                Errand::start(&mut command, purpose, false).map(|errand| errand.lacking(is_missing))
            }
            _ => Errand::start(&mut run.network_probe(probe), purpose, true),
        };
        self.errands.push(errand.map_err(|error| format!("cannot start the probe: {error}"))?);
        Ok(())
    }

    /// Narrows the terminal by a column for a moment. The screen model keeps its size throughout.
    fn force_redraw(&mut self) -> Result<(), &'static str> {
        let (Some(pty), Some(run)) = (&self.pty, &self.run) else { return Err("it has no terminal") };
        // It is waiting for an editor or a pager, and could not redraw if it wanted to.
        if run.was_raw && !pty.is_raw() && run.vitals.halt != Some(Halt::Signal) {
            return Err("it has handed its terminal to another program");
        }
        let size = self.emulator.size();
        pty.resize(Size { cols: size.cols - 1, ..size }).map_err(|_| "its terminal cannot be resized")?;
        self.timers.restore_size = Some(Instant::now() + RESIZE_HOLD);
        Ok(())
    }

    pub(super) fn abandon_probes(&mut self) {
        let is_probe = |errand: &&mut Errand| matches!(errand.purpose, Purpose::Probe { .. });
        self.errands.iter_mut().filter(is_probe).for_each(Errand::abandon);
    }

    pub(super) fn capture_for_peer(&mut self, peer: u64, capture: Capture) {
        self.capture(capture, Purpose::CaptureForPeer { peer });
    }

    fn capture(&mut self, capture: Capture, purpose: Purpose) {
        self.drain_output();
        let mut request = evidence::Request { agent: Some(self.name.clone()), ..capture.into() };
        match (&self.run, &self.ended) {
            (Some(run), _) if run.exit.is_none() && request.reason != "crashed" => {
                (request.run, request.process) = (Some(run.launch.run.clone()), Some(run.process.clone()));
                request.keeper = Some(std::process::id());
                request.screen = Some(self.screen().text());
            }
            (_, Some((run, exit, screen))) => {
                (request.run, request.exit, request.screen) =
                    (Some(run.clone()), Some(*exit), Some(screen.text()));
            }
            _ => return self.deliver(purpose, Err("it has no run to take evidence of".into())),
        }
        match Errand::capture(&request, purpose) {
            Ok(errand) => self.errands.push(errand),
            Err(error) => self.deliver(purpose, Err(format!("cannot start the capture: {error}"))),
        }
    }

    pub(super) fn errand_exited(&mut self, pid: u32, exit: Exit) {
        let Some(index) = self.errands.iter().position(|errand| errand.pid == pid) else { return };
        let errand = self.errands.remove(index);
        match errand.purpose {
            Purpose::Probe { ticket } => self.report(Report::Probed { ticket, result: errand.probed(exit) }),
            purpose => self.deliver(purpose, errand.captured(exit)),
        }
    }

    pub(super) fn abandon_overdue_errands(&mut self, now: Instant) {
        while let Some(errand) =
            self.errands.iter_mut().find(|errand| errand.deadline.is_some_and(|at| at <= now))
        {
            let purpose = errand.purpose;
            errand.abandon();
            self.deliver(purpose, Err("the capture took too long".into()));
        }
    }

    fn deliver(&mut self, purpose: Purpose, result: Result<Evidence, String>) {
        match purpose {
            Purpose::Capture { ticket, traced } => self.report(Report::Captured { ticket, result, traced }),
            Purpose::CaptureForPeer { peer } => self.tell(peer, &FromKeeper::Captured(result)),
            Purpose::Probe { .. } | Purpose::Abandoned => {}
        }
    }
}
