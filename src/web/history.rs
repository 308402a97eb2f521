//! The routes that look back: the latest events, where an agent's time went, and what its evidence says.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use anyhow::Context;
use axum::Json;
use axum::extract::{Path, State};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Api;
use super::extract::{Named, Params};
use super::failure::Failure;
use crate::model::{Event, Fact, Name, Phase};
use crate::process::evidence;
use crate::protocol::api::{Code, Request};
use crate::state::home::Home;
use crate::state::store::history::History;

pub const LATEST: u32 = 200;

/// A timeline is cut into this many slices, so that a busy night is no larger than a quiet minute.
const SLICES: i32 = 400;

/// The minidump is not among them: it holds the process's memory.
pub const TEXT_FILES: [&str; 5] = ["summary.txt", "stacks.txt", "screen.txt", "output.txt", "report.json"];
const LONGEST_TEXT: u64 = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// Only this agent's events.
    #[param(value_type = Option<String>)]
    agent: Option<Name>,
    /// Include `hook`, `progress` and `phase` events, and those of slots and subagents.
    #[serde(default)]
    all: bool,
}

/// An event, with what it says in one line.
#[derive(Serialize, ToSchema)]
pub struct Described {
    #[serde(flatten)]
    event: Event,
    text: String,
}

impl From<Event> for Described {
    fn from(event: Event) -> Self {
        let text = match event.fact() {
            Some(Fact::Evidence { cause, .. }) => cause,
            Some(Fact::Remedy { remedy, why }) => format!("{}: {why}", remedy.word().replace('_', " ")),
            Some(Fact::TroubleFound { trouble, why } | Fact::TroubleCleared { trouble, why }) => {
                format!("{}: {why}", trouble.word().replace('_', " "))
            }
            Some(Fact::Alert { message, .. }) => message,
            Some(Fact::Phase { phase, .. }) => {
                event.describe().replacen(phase.word(), &phase.word().replace('_', " "), 1)
            }
            _ => event.describe(),
        };
        Self { event, text }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Window {
    /// How many seconds to look back; a day if it is left out.
    last: Option<u32>,
}

impl Window {
    pub fn seconds(&self) -> u32 {
        self.last.unwrap_or(86_400)
    }
}

#[derive(Serialize, ToSchema)]
pub struct Timeline {
    /// The start of the window, or the agent's first phase if that is later.
    from: Timestamp,
    to: Timestamp,
    /// Without gaps. Each 400th of the time shows the phase that took most of it.
    spans: Vec<Span>,
    /// The exact time in each phase.
    seconds: BTreeMap<&'static str, f64>,
    /// The troubles and remedies among its latest events, oldest first.
    marks: Vec<Described>,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
struct Span {
    phase: Phase,
    from: Timestamp,
    to: Timestamp,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct EvidenceFile {
    /// The last part of the folder's `path`.
    folder: String,
    /// `summary.txt`, `stacks.txt`, `screen.txt`, `output.txt` or `report.json`.
    file: String,
}

#[derive(Serialize, ToSchema)]
pub struct FileText {
    text: String,
    /// The file is over 1 MiB, and this is its beginning.
    cut: bool,
}

fn log(home: &Home) -> anyhow::Result<History> {
    History::open(&home.store())
}

/// The latest 200 events, newest first.
#[utoipa::path(get, path = "/history", params(Selection),
    responses((status = OK, description = "The events", body = Vec<Described>)))]
pub async fn history(
    State(api): State<Api>,
    Params(Selection { agent, all }): Params<Selection>,
) -> Result<Json<Vec<Described>>, Failure> {
    let events = api.off_thread(move |home| Ok(log(home)?.latest(agent.as_ref(), all, LATEST)?)).await?;
    Ok(Json(events.into_iter().map(Described::from).collect()))
}

/// An agent's phases, troubles and remedies over time.
#[utoipa::path(get, path = "/agents/{name}/timeline", params(Named, Window),
    responses((status = OK, description = "Its timeline", body = Timeline)))]
pub async fn timeline(
    State(api): State<Api>,
    Named { name }: Named,
    Params(window): Params<Window>,
) -> Result<Json<Timeline>, Failure> {
    _ = api.relay(Request::Status { name: name.clone() }).await?;
    api.off_thread(move |home| {
        let (log, to) = (log(home)?, Timestamp::now());
        let since = to - SignedDuration::from_secs(window.seconds().into());
        let exact = spans(&log.phases(&name, since)?, since, to);
        let from = exact.first().map_or(to, |span| span.from);
        let mut seconds = BTreeMap::new();
        for span in &exact {
            *seconds.entry(span.phase.word()).or_default() += span.to.duration_since(span.from).as_secs_f64();
        }
        let is_mark =
            |event: &Event| event.time >= from && matches!(&*event.r#type, "trouble.found" | "remedy");
        let marks = log.latest(Some(&name), false, 5 * LATEST)?.into_iter().rev().filter(is_mark);
        Ok(Json(Timeline {
            from,
            to,
            spans: sliced(&exact),
            seconds,
            marks: marks.map(Into::into).collect(),
        }))
    })
    .await
}

/// The wall clock may have been set back, so no phase begins before the last.
fn spans(phases: &[(Timestamp, Phase)], since: Timestamp, now: Timestamp) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for &(time, phase) in phases {
        let from = time.clamp(spans.last().map_or(since, |span| span.from), now);
        if let Some(span) = spans.last_mut() {
            span.to = from;
        }
        spans.push(Span { phase, from, to: now });
    }
    spans
}

fn sliced(mut exact: &[Span]) -> Vec<Span> {
    let (Some(&Span { from: start, .. }), Some(&Span { to: end, .. })) = (exact.first(), exact.last()) else {
        return Vec::new();
    };
    let edge = |slice: i32| start + end.duration_since(start) * slice / SLICES;
    let mut spans: Vec<Span> = Vec::new();
    for (from, to) in (0..SLICES).map(|slice| (edge(slice), edge(slice + 1))) {
        exact = &exact[exact.partition_point(|span| span.to <= from)..];
        let within = &exact[..exact.partition_point(|span| span.from < to)];
        let share = |phase: &Phase| -> SignedDuration {
            let own = within.iter().filter(|span| span.phase == *phase);
            own.map(|span| span.to.min(to).duration_since(span.from.max(from))).sum()
        };
        let phase = Phase::ALL.iter().copied().max_by_key(share).unwrap_or(Phase::Unknown);
        match spans.last_mut() {
            Some(last) if last.phase == phase => last.to = to,
            _ if from < to => spans.push(Span { phase, from, to }),
            _ => {}
        }
    }
    spans
}

/// A text file of one of an agent's evidence folders.
#[utoipa::path(get, path = "/agents/{name}/evidence/{folder}/{file}", params(Named, EvidenceFile),
    responses((status = OK, description = "Its text", body = FileText)))]
pub async fn evidence_file(
    State(api): State<Api>,
    Named { name }: Named,
    Path(EvidenceFile { folder, file }): Path<EvidenceFile>,
) -> Result<Json<FileText>, Failure> {
    api.off_thread(move |home| {
        // The request only chooses among known paths, and a link is no file of ours.
        let listed = evidence::list(&home.evidence_of(name.as_str())).into_iter();
        let path = (listed
            .map(|entry| entry.path)
            .find(|path| path.file_name().is_some_and(|it| *it == *folder)))
        .zip(TEXT_FILES.into_iter().find(|known| *known == file))
        .map(|(folder, file)| folder.join(file))
        .filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()))
        .ok_or_else(|| Code::NotFound.because(format!("the evidence of `{name}` has no such text file")))?;
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(LONGEST_TEXT + 1).read_to_end(&mut bytes));
        let cut = read.with_context(|| format!("cannot read {}", path.display()))? as u64 > LONGEST_TEXT;
        bytes.truncate(LONGEST_TEXT as usize);
        Ok(Json(FileText { text: String::from_utf8_lossy(&bytes).into_owned(), cut }))
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn span(phase: Phase, from: i64, to: i64) -> Span {
        Span { phase, from: at(from), to: at(to) }
    }

    #[test]
    fn spans_stay_in_the_window_and_in_order_whatever_the_clock_did() {
        let phases = [(5, Phase::Idle), (30, Phase::Tool), (20, Phase::Thinking), (99, Phase::Done)];
        let expected = [
            span(Phase::Idle, 10, 30),
            span(Phase::Tool, 30, 30),
            span(Phase::Thinking, 30, 50),
            span(Phase::Done, 50, 50),
        ];
        assert_eq!(spans(&phases.map(|(second, phase)| (at(second), phase)), at(10), at(50)), expected);
    }

    #[test]
    fn a_slice_shows_the_phase_that_took_most_of_it() {
        let busy =
            (0..3000).flat_map(|turn| [(at(turn * 10), Phase::Thinking), (at(turn * 10 + 3), Phase::Tool)]);
        let phases: Vec<_> = busy.chain([(at(30_000), Phase::NeedsYou)]).collect();
        let expected = [span(Phase::Tool, 0, 30_000), span(Phase::NeedsYou, 30_000, 40_000)];
        assert_eq!(sliced(&spans(&phases, at(0), at(40_000))), expected);
    }
}
