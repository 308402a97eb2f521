//! What a keeper passes on, put into the policy's terms by the agent's kind.

use jiff::tz::TimeZone;

use super::core::Core;
use crate::kinds::{self, parse};
use crate::model::{Exit, Kind, Name, RunId, ToolRequest};
use crate::policy::Observation;
use crate::protocol::keeper::{Line, Snapshot};

impl Core {
    fn kind_of(&self, name: &Name) -> Kind {
        self.agents.get(name).map_or(Kind::Generic, |entry| entry.agent().spec().settings.kind)
    }

    /// A snapshot is not stored for its own sake: the keeper sends another to the next daemon.
    pub fn take_snapshot(&mut self, name: &Name, Snapshot { run, vitals, screen, lines }: Snapshot) {
        self.take_lines(name, &run, lines);
        let adapter = kinds::of(self.kind_of(name)).adapter();
        if screen.as_ref().zip(adapter).is_some_and(|(screen, adapter)| adapter.hints_at_move(screen)) {
            self.look_for_move(name);
        }
        let mut reading = screen.map(|screen| kinds::read(self.kind_of(name), &screen));
        if let Some(reading) = reading.as_mut().filter(|reading| reading.dialog.is_some()) {
            // The hook that says what the dialog is about may be waiting.
            self.catch_up_with_spool();
            reading.transcribed = self.waiting_calls(name);
        }
        self.pass_on(name, Observation::Snapshot { run, vitals: Box::new(vitals), reading });
    }

    fn waiting_calls(&self, name: &Name) -> Vec<ToolRequest> {
        let Some(session) = self.agents.get(name).and_then(|it| it.agent().session()) else {
            return Vec::new();
        };
        let environment = || self.home.agent(name).read_environment().ok();
        let adapter = kinds::of(self.kind_of(name)).adapter();
        adapter.map(|adapter| adapter.waiting_calls(&environment, session)).unwrap_or_default()
    }

    pub fn take_lines(&mut self, name: &Name, run: &RunId, lines: Vec<Line>) {
        if !lines.is_empty() {
            // The hooks that ran before a line was printed must be heard before it.
            self.catch_up_with_spool();
        }
        for Line { number, event } in lines {
            let heard = parse::line(self.kind_of(name), &event);
            self.pass_on(name, Observation::Line { run: run.clone(), number, heard });
        }
    }

    pub fn take_last_words(&mut self, name: &Name, run: RunId, exit: Exit, stdout: &str, stderr: &str) {
        let kind = self.kind_of(name);
        if let Some(output) = kinds::of(kind).last_output([stdout, stderr]) {
            self.observe(name, Observation::LastOutput { run: run.clone(), output });
        }
        let is_headless = self.agents.get(name).is_some_and(|entry| entry.agent().is_headless());
        if is_headless && let Some(failure) = parse::last_words(kind, exit, stdout, stderr) {
            self.observe(name, Observation::LastWords { run, failure });
        }
    }

    fn pass_on(&mut self, name: &Name, observation: Observation) {
        let observation = self.dated(name, observation);
        self.apply(name, |agent, now| agent.observe(observation, now));
    }

    /// Adds when a usage limit resets. A CLI states that in its own time zone, which may not be the daemon's.
    pub fn dated(&self, name: &Name, mut observation: Observation) -> Observation {
        if let Some(failure) = observation.undated_limit() {
            let variables = self.home.agent(name).read_environment().unwrap_or_default().variables();
            let named = variables.get(std::ffi::OsStr::new("TZ")).and_then(|zone| zone.to_str());
            let zone =
                named.and_then(|it| TimeZone::get(it.trim_start_matches(':')).or(TimeZone::posix(it)).ok());
            let now = self.now.wall.to_zoned_datetime(zone.unwrap_or_else(TimeZone::system));
            failure.reset_at = kinds::reset::time(&failure.message, &now);
        }
        observation
    }
}
