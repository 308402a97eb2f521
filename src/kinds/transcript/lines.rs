//! Transcripts that are files of JSON lines, to which the CLI only appends. A position is an offset in bytes.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Record, Stream};

/// A longer line is skipped. Only a tool's result or an image is that long.
const LONGEST_LINE: u64 = 4 << 20;

/// About how many bytes are read for each step backwards.
const STRETCH: u64 = 64 << 10;

/// How many folders deep a subagent's file is looked for.
const DEEPEST: usize = 3;

pub fn read(path: &Path, from: u64, allowance: &mut u64, mut take: impl FnMut(&Value)) -> io::Result<u64> {
    let file = fs::metadata(path)?;
    // Opening a pipe would never return.
    if !file.is_file() || file.len() == from {
        return Ok(from);
    }
    // A file that has shrunk has been written anew.
    let mut position = if file.len() < from { 0 } else { from };
    let mut reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    reader.seek(SeekFrom::Start(position))?;
    let mut line = Vec::new();
    while *allowance > 0 {
        line.clear();
        let length = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
        // The CLI is still writing this line.
        if !line.ends_with(b"\n") && length < LONGEST_LINE {
            break;
        }
        position += length;
        *allowance = allowance.saturating_sub(length);
        // No piece of a line that is too long is valid JSON.
        if let Ok(value) = serde_json::from_slice(&line) {
            take(&value);
        }
    }
    Ok(position)
}

/// Some whole lines that end at an offset, or at the end of the file.
pub fn stretch_before(path: &Path, end: Option<u64>) -> io::Result<Range<u64>> {
    let file = fs::metadata(path)?;
    let end = end.unwrap_or(u64::MAX).min(if file.is_file() { file.len() } else { 0 });
    let mut length = STRETCH;
    while length < end {
        let mut reader = BufReader::new(File::open(path)?);
        reader.seek(SeekFrom::Start(end - length))?;
        let start = end - length + reader.take(length).skip_until(b'\n')? as u64;
        if start < end || length > LONGEST_LINE {
            return Ok(if start < end { start } else { end - length }..end);
        }
        length *= 4;
    }
    Ok(0..end)
}

/// Reads a stream with a function that makes a record of a line.
pub fn read_records(
    stream: &Stream,
    from: u64,
    allowance: &mut u64,
    parse: fn(&Value) -> Option<Record>,
    take: &mut dyn FnMut(Record),
) -> io::Result<u64> {
    read(&stream.path, from, allowance, |line| {
        if let Some(record) = parse(line) {
            take(record);
        }
    })
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Every file of JSON lines in a folder, or in those below it.
pub fn streams_below(folder: &Path) -> Vec<Stream> {
    let mut streams = Vec::new();
    let mut folders = vec![folder.to_owned()];
    for _ in 0..DEEPEST {
        for path in std::mem::take(&mut folders).iter().flat_map(|folder| entries(folder)) {
            match path.extension() {
                Some(ending) if ending == "jsonl" => streams.push(Stream { path, session: String::new() }),
                Some(_) => {}
                None => folders.push(path),
            }
        }
    }
    streams
}
