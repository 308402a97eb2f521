//! `explain --screen`: how a kind's rules read a saved screen.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;

use crate::cli::launch::check_kind;
use crate::cli::print::{BOLD, FAINT, Out, harmless};
use crate::kinds;
use crate::model::units::show_length;
use crate::model::{Kind, Phase, QuestionKind, Screen, Trouble, text};
use crate::policy::{Failure, FailureKind, Reading, Scene, Work};

/// A screen of 500 rows by 1,000 columns is half of this.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Serialize)]
struct Verdict {
    phase: Phase,
    trouble: Option<Trouble>,
    can_type: bool,
    reset_at: Option<Timestamp>,
    rule: Option<String>,
    cannot_type_because: Option<&'static str>,
    error: Option<String>,
    goes_on_by_itself: bool,
    retry_in: Option<f64>,
    dialog: Option<ShownDialog>,
}

#[derive(Serialize)]
struct ShownDialog {
    kind: QuestionKind,
    text: String,
    options: Vec<String>,
    selected: Option<String>,
    way_on: Option<String>,
}

pub fn explain(out: Out, kind: Kind, file: &Path, now: &ZonedDateTime) -> Result<u8> {
    check_kind(kind)?;
    let screen = load(file).with_context(|| format!("cannot read a screen from {}", file.display()))?;
    let reading = kinds::read(kind, &screen);
    out.show(&verdict_of(&reading, now), |verdict| describe(verdict, &reading))?;
    Ok(0)
}

/// An offset or a zone in the text is also the zone of the screen's own times.
pub fn parse_time(text: &str) -> Result<ZonedDateTime, String> {
    let with_offset = || {
        let offset = Pieces::parse(text).ok()?.to_numeric_offset()?;
        let zone = if text.ends_with(['Z', 'z']) { TimeZone::system() } else { TimeZone::fixed(offset) };
        Some(ZonedDateTime::new(text.parse().ok()?, zone))
    };
    let local =
        || TimeZone::system().to_zoned_datetime(text.parse().ok().filter(|_| !text.contains('['))?).ok();
    let time = text.parse().ok().or_else(with_offset).or_else(local);
    time.ok_or_else(|| "write a time such as 2026-12-25T05:00:00Z or 2026-12-25T05:00[Asia/Tokyo]".into())
}

fn load(file: &Path) -> Result<Screen> {
    let source: Box<dyn Read> = if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is over 1 MiB; save one with `sheepdog screen NAME`");
    Ok(Screen::from_styled_text(&text::decode(&bytes).context("it is not UTF-8 or UTF-16 text")?))
}

fn verdict_of(reading: &Reading, now: &ZonedDateTime) -> Verdict {
    let failure = reading.failure.as_ref();
    let (phase, trouble) = match (reading.scene, failure.map(|failure| failure.kind)) {
        (Scene::Busy, _) => match reading.work {
            Some(Work::Request) => (Phase::Thinking, None),
            Some(Work::Tool(_)) => (Phase::Tool, None),
            None => (Phase::Working, None),
        },
        (_, Some(FailureKind::Limit)) => (Phase::Limited, None),
        (Scene::Dialog, _) | (_, Some(FailureKind::NeedsPerson | FailureKind::Login)) => {
            (Phase::NeedsYou, None)
        }
        (_, Some(FailureKind::Transient | FailureKind::ContextFull)) => (Phase::Idle, Some(Trouble::Errored)),
        (Scene::Idle, None) => (Phase::Idle, None),
        (Scene::Unknown, None) => (Phase::Unknown, None),
    };
    let cannot_type_because = match &reading.input {
        None if reading.scene == Scene::Dialog => Some("a dialog is open"),
        None => Some("no input box is showing"),
        Some(input) if input.draft.is_some() => Some("the input box holds a draft"),
        Some(_) if reading.goes_on_by_itself => Some("it will go on by itself, and a key would cancel that"),
        Some(_) => None,
    };
    let reset = |limit: &Failure| kinds::reset::time(&limit.message, now);
    Verdict {
        phase,
        trouble,
        can_type: cannot_type_because.is_none(),
        reset_at: failure.filter(|_| phase == Phase::Limited).and_then(reset),
        rule: reading.rule.clone(),
        cannot_type_because,
        error: failure.map(|failure| failure.message.clone()),
        goes_on_by_itself: reading.goes_on_by_itself,
        retry_in: reading.retry_in.map(|wait| wait.as_secs_f64()),
        dialog: reading.dialog.as_ref().map(|dialog| {
            let label = |place: Option<usize>| dialog.options.get(place?).cloned();
            let kind = dialog.kind;
            let text = dialog.text.clone();
            let options = dialog.options.clone();
            ShownDialog {
                kind,
                text,
                options,
                selected: label(dialog.selected),
                way_on: label(dialog.way_on),
            }
        }),
    }
}

fn describe(verdict: &Verdict, reading: &Reading) -> String {
    let trouble = verdict.trouble.map(|trouble| format!(" ({trouble})")).unwrap_or_default();
    let why =
        verdict.rule.as_ref().map_or("no rule matches it".into(), |rule| format!("by the rule `{rule}`"));
    let mut out =
        format!("The screen reads as {BOLD}{}{trouble}{BOLD:#}: {}.\n", verdict.phase, harmless(&why));
    let mut section = |title: &str, body: Option<String>| {
        if let Some(body) = body {
            out += &format!("\n{FAINT}{title}{FAINT:#}\n");
            out.extend(harmless(&body).lines().map(|line| format!("  {line}\n")));
        }
    };
    if let Some(dialog) = &reading.dialog {
        section(&format!("Dialog ({})", dialog.kind), Some(dialog.text.clone()));
        let options = dialog.options.iter().enumerate().map(|(place, label)| {
            let cursor = if dialog.selected == Some(place) { '>' } else { ' ' };
            format!("{cursor} {label}{}\n", if dialog.way_on == Some(place) { " (the way on)" } else { "" })
        });
        section("Options", Some(options.collect()).filter(|_| !dialog.options.is_empty()));
    }
    section("Error", verdict.error.clone());
    section("Resets", verdict.reset_at.map(|time| time.to_string()));
    section("Retries", reading.retry_in.map(|wait| format!("in {}", show_length(wait))));
    section(
        "Typing",
        Some(verdict.cannot_type_because.map_or("safe".into(), |why| format!("not now: {why}"))),
    );
    out
}
