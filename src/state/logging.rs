//! Where `tracing`'s events go in the daemon, the guard and a keeper. Other processes log nothing.
//!
//! Each event is one line: the time, the level and the message. A failure to write is ignored, because
//! a full disk must not stop supervision.

use std::backtrace::Backtrace;
use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use jiff::Timestamp;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

use super::home::{self, AgentDir};
use crate::model::text;

/// Names the least important level that is logged.
pub const LEVEL_VARIABLE: &str = "SHEEPDOG_LOG";

/// A keeper's log is renamed at this size, replacing the one that was renamed before.
const LARGEST_KEEPER_LOG: u64 = 128 << 10;

/// In characters. A panic's message can quote text of any length.
const LONGEST_PANIC: usize = 2000;

/// Logs to stderr, which is `daemon.log` unless a person runs the daemon in the foreground.
pub fn start_for_daemon() {
    start(Destination::Stderr { prefix: "" });
}

/// Logs to stderr, which the guard shares with the daemon.
pub fn start_for_guard() {
    start(Destination::Stderr { prefix: "guard: " });
}

/// Runs a keeper, which has no stderr, with its log in the agent's directory. An error that ends it is
/// logged, and a panic that ends it leaves a record with a backtrace.
pub fn run_keeper(dir: &AgentDir, keeper: impl FnOnce() -> Result<()>) -> Result<()> {
    static LATEST_PANIC: Mutex<Option<(String, Backtrace)>> = Mutex::new(None);

    start(Destination::Rotated { newer: dir.keeper_log(), older: dir.older_keeper_log() });
    // The hook also sees the screen model's panics, which are caught, so it writes no record itself.
    panic::set_hook(Box::new(|panic| {
        let summary = text::cut(&text::one_line(&panic.to_string()), LONGEST_PANIC);
        tracing::error!("{summary}");
        if let Ok(mut latest) = LATEST_PANIC.lock() {
            *latest = Some((summary, Backtrace::force_capture()));
        }
    }));
    let ended = panic::catch_unwind(AssertUnwindSafe(keeper)).unwrap_or_else(|panic| {
        if let Some((summary, backtrace)) = LATEST_PANIC.lock().ok().and_then(|mut latest| latest.take()) {
            let (now, version) = (Timestamp::now(), env!("CARGO_PKG_VERSION"));
            let record = format!("{now:.0} {summary}\nsheepdog {version}\n\n{backtrace}");
            let _ = home::write_atomically(&dir.keeper_panic(), record.as_bytes());
        }
        panic::resume_unwind(panic)
    });
    ended.inspect_err(|error| tracing::error!("the keeper cannot go on: {error:#}"))
}

/// The time and the message of the last panic that ended one of this agent's keepers.
pub fn last_panic(dir: &AgentDir) -> Option<String> {
    fs::read_to_string(dir.keeper_panic()).ok()?.lines().next().map(text::one_line)
}

fn start(destination: Destination) {
    let asked = std::env::var(LEVEL_VARIABLE).ok().filter(|word| !word.is_empty());
    let level = asked.as_deref().map_or(Ok(LevelFilter::INFO), str::parse);
    let logger = Logger { level: *level.as_ref().unwrap_or(&LevelFilter::INFO), destination };
    if tracing::subscriber::set_global_default(logger).is_ok() && level.is_err() {
        let asked = asked.unwrap_or_default();
        tracing::warn!(
            "{LEVEL_VARIABLE}: {asked:?} is not off, error, warn, info, debug or trace; using info"
        );
    }
}

enum Destination {
    Stderr { prefix: &'static str },
    Rotated { newer: PathBuf, older: PathBuf },
}

/// Not `tracing-subscriber`, whose table of spans every keeper would hold in memory. Nothing here has spans.
struct Logger {
    level: LevelFilter,
    destination: Destination,
}

impl Subscriber for Logger {
    /// Libraries' events are left out: they may quote addresses and credentials.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
            && *metadata.level() <= self.level
            && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        let line =
            |prefix| format!("{:.0} {} {prefix}{message}\n", Timestamp::now(), event.metadata().level());
        let _ = match &self.destination {
            Destination::Stderr { prefix } => io::stderr().write_all(line(*prefix).as_bytes()),
            Destination::Rotated { newer, older } => append(newer, older, &line("")),
        };
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

/// Opens the file for each line, so that it costs no descriptor and comes back if it is deleted.
fn append(newer: &Path, older: &Path, line: &str) -> io::Result<()> {
    if newer.metadata().is_ok_and(|file| file.len() + line.len() as u64 > LARGEST_KEEPER_LOG) {
        fs::rename(newer, older)?;
    }
    File::options().create(true).append(true).open(newer)?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(level: LevelFilter, log: impl FnOnce()) -> [String; 2] {
        let folder = tempfile::tempdir().unwrap();
        let (newer, older) = (folder.path().join("newer"), folder.path().join("older"));
        let destination = Destination::Rotated { newer: newer.clone(), older: older.clone() };
        tracing::subscriber::with_default(Logger { level, destination }, log);
        [older, newer].map(|path| fs::read_to_string(path).unwrap_or_default())
    }

    #[test]
    fn only_sheepdogs_own_events_at_the_level_or_above_are_logged() {
        let [_, log] = logged(LevelFilter::INFO, || {
            tracing::debug!("too fine");
            tracing::error!(target: "async_nats", "a library's");
            tracing::warn!(pid = 7, "cannot {}", "write");
        });
        let (time, rest) = log.split_once(' ').unwrap();
        assert!(time.parse::<Timestamp>().is_ok(), "{log}");
        assert_eq!(rest, "WARN cannot write pid=7\n");
    }

    #[test]
    fn a_keepers_log_keeps_its_newest_lines_within_its_limit() {
        let filler = "x".repeat(1000);
        let files = logged(LevelFilter::INFO, || (0..500).for_each(|line| tracing::info!("{filler} {line}")));
        assert!(files.iter().all(|file| file.len() as u64 <= LARGEST_KEEPER_LOG));
        let both = files.concat();
        let numbers: Vec<u32> =
            both.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
        assert!(numbers.len() > 100 && numbers.iter().copied().eq(numbers[0]..500), "{numbers:?}");
    }
}
