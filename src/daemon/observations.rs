//! Passing an observation to an agent, with what only its kind and its files can add.

use jiff::tz::TimeZone;

use super::supervisor::Supervisor;
use super::{background, transcripts};
use crate::kinds::transcript::Reader;
use crate::kinds::{self, parse};
use crate::model::{Exit, Kind, Name, RunId, ToolRequest};
use crate::policy::{Failure, Observation};
use crate::process::git;
use crate::protocol::keeper::{Line, Report, Snapshot};

/// For something that happened once, and so has to be stored.
pub fn observe(supervisor: &mut Supervisor, name: &Name, observation: Observation) {
    // Either of these may lead to a restart, which must not open a twin of a conversation that has moved.
    if matches!(observation, Observation::Report(Report::Cleared { .. }) | Observation::Linked { .. }) {
        background::look_for_past_move(supervisor, name);
    }
    if let Observation::Report(Report::Cleared { run, .. }) = &observation
        && let Some((path, age)) =
            supervisor.agents().agent(name).and_then(|it| git::index_lock(it.working_dir()))
    {
        observe_in_memory(supervisor, name, Observation::GitLock { run: run.clone(), path, age });
    }
    if matches!(observation, Observation::Report(Report::Cleared { .. })) {
        transcripts::look(supervisor, name, transcripts::BYTES_AT_END_OF_RUN);
    }
    supervisor.mark_changed(name);
    observe_in_memory(supervisor, name, observation);
}

/// For what the keeper would show the next daemon again.
fn observe_in_memory(supervisor: &mut Supervisor, name: &Name, mut observation: Observation) {
    if let Some(failure) = observation.undated_limit() {
        let now = supervisor.now().wall.to_zoned_datetime(time_zone_of(supervisor, name));
        failure.reset_at = kinds::reset::time(&failure.message, &now);
    }
    supervisor.change_in_memory(name, |agent, now| agent.observe(observation, now));
}

pub fn take_snapshot(
    supervisor: &mut Supervisor,
    name: &Name,
    Snapshot { run, vitals, screen, lines }: Snapshot,
) {
    take_lines(supervisor, name, &run, lines);
    let kind = kind_of(supervisor, name);
    let reading = screen.map(|screen| {
        if kinds::of(kind).adapter().is_some_and(|adapter| adapter.hints_at_move(&screen)) {
            background::look_for_move(supervisor, name);
        }
        let mut reading = kinds::read(kind, &screen);
        if let Some(dialog) = &mut reading.dialog {
            if dialog.form.is_scrolling
                && let Some(reader) = transcripts::place(supervisor, name, None).and_then(Reader::at)
            {
                reader.complete(dialog);
            }
            reading.transcribed = waiting_calls(supervisor, name).unwrap_or_default();
        }
        reading.failure =
            reading.failure.map(|shown| whole_failure(supervisor, name, &shown).unwrap_or(shown));
        reading
    });
    observe_in_memory(supervisor, name, Observation::Snapshot { run, vitals: Box::new(vitals), reading });
}

pub fn take_lines(supervisor: &mut Supervisor, name: &Name, run: &RunId, lines: Vec<Line>) {
    for Line { number, event } in lines {
        let heard = parse::line(kind_of(supervisor, name), &event);
        observe_in_memory(supervisor, name, Observation::Line { run: run.clone(), number, heard });
    }
}

/// Reads the ends of a run's stdout and stderr.
pub fn take_last_words(supervisor: &mut Supervisor, name: &Name, run: RunId, exit: Exit, streams: [&str; 2]) {
    let kind = kind_of(supervisor, name);
    if let Some(output) = kinds::of(kind).last_output(streams) {
        observe(supervisor, name, Observation::LastOutput { run: run.clone(), output });
    }
    let [stdout, stderr] = streams;
    if supervisor.agents().agent(name).is_some_and(|agent| agent.is_headless())
        && let Some(failure) = parse::last_words(kind, exit, stdout, stderr)
    {
        observe(supervisor, name, Observation::LastWords { run, failure });
    }
}

fn kind_of(supervisor: &Supervisor, name: &Name) -> Kind {
    supervisor.agents().agent(name).map_or(Kind::Generic, |agent| agent.spec().settings.kind)
}

/// The tool calls that the CLI's transcript shows to be waiting.
fn waiting_calls(supervisor: &Supervisor, name: &Name) -> Option<Vec<ToolRequest>> {
    let agent = supervisor.agents().agent(name)?;
    let environment = || supervisor.home().agent(name).read_environment().ok();
    Some(kinds::of(agent.spec().settings.kind).adapter()?.waiting_calls(&environment, agent.session()?))
}

fn whole_failure(supervisor: &Supervisor, name: &Name, shown: &Failure) -> Option<Failure> {
    let agent = supervisor.agents().agent(name)?;
    let cli = kinds::of(agent.spec().settings.kind);
    let environment = || supervisor.home().agent(name).read_environment().ok();
    cli.screen()?.complete_failure(shown, &cli.adapter()?.latest_error(&environment, agent.session()?)?)
}

/// A limit's reset and `stop_at` are in the agent's own time zone, which may not be the daemon's.
pub fn time_zone_of(supervisor: &Supervisor, name: &Name) -> TimeZone {
    let variables = supervisor.home().agent(name).read_environment().unwrap_or_default().variables();
    let named = variables.get(std::ffi::OsStr::new("TZ")).and_then(|zone| zone.to_str());
    let zone =
        named.and_then(|zone| TimeZone::get(zone.trim_start_matches(':')).or(TimeZone::posix(zone)).ok());
    zone.unwrap_or_else(TimeZone::system)
}
