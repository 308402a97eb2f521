//! Claude Code's background conversations.
//!
//! `/bg` and the left arrow hand a copy of the conversation, under a new id, to Claude Code's own daemon. After
//! `/bg` the CLI exits as if it had been quit, and after the arrow it stays as a viewer. No hook tells of
//! either, so its files are read. They are no promised interface: what cannot be understood shows no move.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::kinds::Background;
use crate::model::Environment;
use crate::policy::Move;
use crate::sys::{self, process::Process};

/// How much of the end of a transcript is read. Only a few short lines follow the one that records a move.
const TAIL: u64 = 256 << 10;

/// A conversation has a process within this long of its move.
const START_UP: SignedDuration = SignedDuration::from_mins(1);

/// The folder in which one agent's Claude Code keeps its state.
pub struct ConfigDir(PathBuf);

impl ConfigDir {
    pub fn of(environment: &Environment) -> Option<Self> {
        let variables = environment.variables();
        let folder =
            |key: &str| variables.get(OsStr::new(key)).filter(|it| !it.is_empty()).map(PathBuf::from);
        folder("CLAUDE_CONFIG_DIR")
            .or_else(|| Some(folder(sys::USER_HOME_VARIABLE)?.join(".claude")))
            .map(Self)
    }

    fn transcript(&self, session: &str) -> Option<File> {
        self.entries("projects").find_map(|project| File::open(project.join(format!("{session}.jsonl"))).ok())
    }

    fn job(&self, id: &str) -> Option<Value> {
        read(&self.0.join("jobs").join(id).join("state.json"))
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
    }
}

impl Background for ConfigDir {
    fn move_from_process(&self, pid: u32) -> Option<Move> {
        let viewer = read(&self.0.join(format!("sessions/{pid}.json")))?;
        let job = self.job(viewer["parkedJobId"].as_str()?)?;
        to(&job["sessionId"], &job["createdAt"])
    }

    fn move_from_conversation(&self, session: &str) -> Option<Move> {
        let (mut file, mut tail) = (self.transcript(session)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
        file.take(TAIL).read_to_end(&mut tail).ok()?;
        let lines = tail.rsplit(|byte| *byte == b'\n');
        let mut records = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let record = records.find(|it| it["type"] == "continued-in" && it["sessionId"] == session)?;
        to(&record["continuedInSessionId"], &record["timestamp"])
    }

    fn where_open(&self, moved: &Move) -> Option<String> {
        let is_starting = Timestamp::now().duration_since(moved.at) < START_UP
            && self.job(&moved.job).is_some_and(|job| job["state"] == "working");
        // The file outlasts a process that is killed, whose pid may have passed to another program.
        let is_claude = |found: Process| found.arguments().first().is_some_and(|it| it.contains("claude"));
        let holds_it = |open: Value| {
            let process = open["pid"].as_u64().and_then(|pid| Process::of(pid.try_into().ok()?));
            open["sessionId"] == moved.session && process.is_some_and(is_claude)
        };
        let files = self.entries("sessions").filter(|path| path.extension().is_some_and(|it| it == "json"));
        let Move { job, place, open_with, .. } = moved;
        (is_starting || files.filter_map(|path| read(&path)).any(holds_it)).then(|| {
            format!("{place}; `{open_with}` shows it, and after `claude stop {job}` sheepdog can resume it")
        })
    }

    /// It cannot be resumed until its transcript has a message in it.
    fn is_saved(&self, moved: &Move) -> bool {
        let Some(transcript) = self.transcript(&moved.session) else { return false };
        let mut lines = BufReader::new(transcript).split(b'\n').map_while(Result::ok);
        lines.any(|line| serde_json::from_slice::<Value>(&line).is_ok_and(|record| record["type"] == "user"))
    }
}

/// The id goes into a command line and into advice, so nothing but a UUID's characters will do.
fn job_id(session: &str) -> Option<&str> {
    session.get(..8).filter(|_| session.chars().all(|it| it.is_ascii_hexdigit() || it == '-'))
}

fn to(session: &Value, at: &Value) -> Option<Move> {
    let session = session.as_str()?;
    let job = job_id(session)?;
    Some(Move {
        session: session.into(),
        job: job.into(),
        place: "Claude Code's background".into(),
        open_with: format!("claude attach {job}"),
        at: time(at)?,
    })
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn read(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
