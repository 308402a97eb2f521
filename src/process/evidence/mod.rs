//! Evidence folders: what an agent was doing when something went wrong, and the likely cause.

mod cause;
mod dump;
mod folder;
mod report;
mod sample;
mod summary;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::folder::Draft;
pub use self::report::DUMPED;
use self::report::{DUMP, Dumped, OUTPUT, REPORT, Report, SCREEN, STACKS, SUMMARY};
use crate::model::{Event, Exit, Identity, Name, RunId};
use crate::protocol::keeper::Capture;
use crate::sys::inspect::{NO_MINIDUMP, Refusal};

/// What to save, with the parts that only the keeper and the daemon hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Missing for a process that is no agent.
    pub agent: Option<Name>,
    pub run: Option<RunId>,
    /// One word: `frozen`, `stalled`, `crashed`, `requested`, ...
    pub reason: String,
    /// The reason as a sentence.
    pub why: String,
    /// The run's main process, unless it has ended.
    pub process: Option<Identity>,
    /// The run's keeper. The keeper's other children are orphans of the run.
    pub keeper: Option<u32>,
    /// How the run ended, if it has.
    pub exit: Option<Exit>,
    /// Whether to pause the process for a minidump and stacks.
    pub dump: bool,
    pub screen: Option<String>,
    /// The last of its output, as text.
    pub output: Option<String>,
    pub events: Vec<Event>,
    /// The directory to make the folder in.
    pub into: PathBuf,
    /// How many folders with a dump, and how many without, to leave there. Missing: prune nothing.
    pub kept: Option<u32>,
}

/// A folder that was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub path: PathBuf,
    pub cause: String,
    /// Whether the folder has a minidump, or stacks on a system without minidumps.
    pub dumped: bool,
}

/// A folder, as `evidence` lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub agent: Option<Name>,
    pub time: Timestamp,
    pub reason: String,
    pub cause: String,
    pub path: PathBuf,
}

/// Saves a folder. It fails only if nothing at all could be written.
pub fn capture(request: &Request) -> Result<Saved> {
    let failed = || format!("cannot save evidence in {}", request.into.display());
    let draft = Draft::begin(&request.into).with_context(failed)?;
    let mut report = Report::new(request, sample::take(request.process.as_ref(), request.keeper));
    let (minidump, stacks) = take_dump(request, &mut report);
    let given =
        |text: &Option<String>, why| text.clone().map(String::into_bytes).ok_or(Refusal::because(why));
    let parts = [
        (SCREEN, given(&request.screen, "sheepdog holds no screen for it")),
        (OUTPUT, given(&request.output, "sheepdog holds no output for it")),
        (STACKS, stacks),
        (DUMP, minidump),
    ];
    let mut written = Vec::new();
    for (name, part) in parts {
        match part.and_then(|bytes| draft.write(name, &bytes).map_err(write_failure)) {
            Ok(()) => written.push(name),
            Err(refusal) => report.note_missing(name, refusal),
        }
    }
    // On a full disk, drop the other parts, the largest first, to make room for the summary and the report.
    while let Err(error) = write_summary_and_report(&draft, &report) {
        if let Some(name) = written.pop() {
            draft.remove(name);
            report.note_missing(name, write_failure(error));
        } else if !std::mem::take(&mut report.tree.processes).is_empty() {
            report.note_missing("the processes", write_failure(error));
        } else {
            return Err(error).with_context(failed);
        }
    }
    let path = draft.publish(report.time, &report.reason).with_context(failed)?;
    if let Some(kept) = request.kept {
        folder::prune(&request.into, request.agent.as_ref(), kept);
    }
    Ok(Saved { path, cause: report.cause, dumped: written.contains(&DUMPED) })
}

type Part = Result<Vec<u8>, Refusal>;

fn write_failure(error: std::io::Error) -> Refusal {
    Refusal::because(format!("it could not be written: {}", error.kind()))
}

fn write_summary_and_report(draft: &Draft, report: &Report) -> std::io::Result<()> {
    draft.write(SUMMARY, summary::render(report).as_bytes())?;
    draft.write(REPORT, &serde_json::to_vec_pretty(report)?)
}

/// The minidump and the text of the stacks.
fn take_dump(request: &Request, report: &mut Report) -> (Part, Part) {
    let taken = match report.to_dump() {
        candidates if candidates.is_empty() => Err(Refusal::because("the process had ended")),
        _ if !request.dump => Err(Refusal::because("no dump was asked for")),
        candidates => dump::take(&candidates),
    };
    let dump = match taken {
        Ok(dump) => dump,
        Err(refusal) => return (Err(refusal.clone()), Err(refusal)),
    };
    report.dump = Some(Dumped { pid: dump.pid, paused: dump.paused });
    if let Some((pid, refusal)) = dump.passed_over {
        report.note_missing(&format!("a dump of pid {pid}"), refusal);
    }
    let stacks = dump.stacks.map(|stacks| {
        report.refine_with_stacks(dump.pid, &stacks);
        summary::stacks(report, dump.pid, &stacks).into_bytes()
    });
    (NO_MINIDUMP.map(Refusal::because).map_or(Ok(dump.minidump), Err), stacks)
}

/// The folders in one directory, oldest first.
pub fn list(dir: &Path) -> Vec<Entry> {
    folder::list(dir)
}

/// The body of `sheepdog dumper`, which is a separate process so that [`capture`] can give up on a dump.
pub fn dumper() -> Result<()> {
    dump::serve()
}

impl From<Capture> for Request {
    fn from(capture: Capture) -> Self {
        let Capture { reason, why, dump, events, into, kept } = capture;
        Self { reason, why, dump, events, into, kept, ..Self::default() }
    }
}
