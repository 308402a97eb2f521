//! `replay`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::cli::replay::{self, Recording, Tally};
use crate::cli::{Context, launch, listing};
use crate::config::Config;
use crate::model::{Kind, text};

/// The most bytes in a recording: about a million events.
const LONGEST: u64 = 512 << 20;

/// How many events share a write.
const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct Options {
    /// What `events --json` printed, or lines of {"t": SECONDS, "payload": HOOK_PAYLOAD}; - for stdin
    file: PathBuf,
    /// Which CLI was recorded [default: what the recording says, or else claude]
    #[arg(long)]
    kind: Option<Kind>,
    /// Any agent setting, such as thinking_timeout=10m; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    assignments: Vec<String>,
}

pub fn replay(cx: &mut Context, Options { file, kind, assignments }: Options) -> Result<u8> {
    let config = Config::load(&cx.home)?;
    let flags = launch::flags(kind, &assignments)?;
    let recording = read(&file)
        .and_then(|text| Recording::parse(&text, flags.kind()))
        .with_context(|| format!("cannot replay {}", file.display()))?;
    let recorded = recording.tally;
    let mut replayed = Tally::default();
    let mut page = Vec::new();
    replay::play(recording, &config, &flags, |event| {
        replayed.count(&event.r#type);
        page.push(event);
        match page.len() {
            PAGE => cx.out.show_each(&std::mem::take(&mut page), listing::event_line),
            _ => Ok(()),
        }
    })?;
    cx.out.show_each(&page, listing::event_line)?;
    cx.out.note(match recorded {
        Some(recorded) => format!("{replayed}; the recording has {recorded}"),
        None => replayed.to_string(),
    });
    Ok(0)
}

fn read(file: &Path) -> Result<String> {
    let too_long =
        format!("it is longer than {} MiB: record less, with `events --after` or `--agent`", LONGEST >> 20);
    let source: Box<dyn Read> = if file == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(file)?;
        ensure!(file.metadata()?.len() <= LONGEST, too_long);
        Box::new(file)
    };
    let mut bytes = Vec::new();
    ensure!(source.take(LONGEST + 1).read_to_end(&mut bytes)? as u64 <= LONGEST, too_long);
    let text = text::decode(&bytes).context("it is not text in UTF-8 or UTF-16")?;
    ensure!(!text.contains('\0'), "it {}", text::HAS_ZERO_BYTES);
    Ok(text)
}
