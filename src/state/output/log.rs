//! The raw log: two files, of which the older is dropped when the newer reaches half the limit.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::Readable;
use crate::model::Size;
use crate::state::home::{self, AgentDir};

struct Paths {
    newer: PathBuf,
    older: PathBuf,
    /// The largest that the terminal has been, which a replay needs.
    size: PathBuf,
}

impl Paths {
    fn of(dir: &AgentDir) -> Self {
        let path = |name| dir.path().join(name);
        Self { newer: path("output.log"), older: path("output.log.1"), size: path("output.size") }
    }

    fn size(&self) -> Option<Size> {
        serde_json::from_slice(&fs::read(&self.size).ok()?).ok().map(Size::bounded)
    }
}

/// The writing end.
pub struct Log {
    paths: Paths,
    /// The newer file and its length.
    open: Option<(File, u64)>,
    pub limit: Option<u64>,
}

impl Log {
    pub fn new(dir: &AgentDir) -> Self {
        Self { paths: Paths::of(dir), open: None, limit: None }
    }

    /// After an error the rest of these bytes are lost, and the next call tries afresh.
    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let half = self.limit.map_or(u64::MAX, |limit| (limit / 2).max(1));
        while !bytes.is_empty() {
            let (mut file, length) = match self.open.take() {
                Some(open) => open,
                None => {
                    let file = File::options().create(true).append(true).open(&self.paths.newer)?;
                    let length = file.metadata()?.len();
                    (file, length)
                }
            };
            if length >= half {
                fs::rename(&self.paths.newer, &self.paths.older)?;
                continue;
            }
            let (now, later) = bytes.split_at((half - length).min(bytes.len() as u64) as usize);
            file.write_all(now)?;
            self.open = Some((file, length + now.len() as u64));
            bytes = later;
        }
        Ok(())
    }

    pub fn note_size(&self, size: Size) {
        let before = self.paths.size();
        let largest =
            before.map_or(size, |it| Size { rows: it.rows.max(size.rows), cols: it.cols.max(size.cols) });
        if before != Some(largest) {
            // A failure is ignored: without the size, a replay only wraps lines differently.
            let _ =
                home::write_atomically(&self.paths.size, &serde_json::to_vec(&largest).unwrap_or_default());
        }
    }
}

/// The reading end, which follows the log through its rotations.
pub struct Tail {
    paths: Paths,
    current: Option<File>,
}

impl Tail {
    pub fn from_start(dir: &AgentDir) -> Self {
        let paths = Paths::of(dir);
        Self { current: File::open(&paths.older).ok(), paths }
    }

    /// The size of the agent's terminal, or nothing if it has only ever had pipes.
    pub fn size(&self) -> Option<Size> {
        self.paths.size()
    }

    /// The last `bytes` of output or fewer, as text.
    pub fn last_text(dir: &AgentDir, bytes: i64) -> String {
        let mut tail = Self { paths: Paths::of(dir), current: None };
        tail.current = File::open(&tail.paths.newer).ok();
        if let Some(file) = &mut tail.current {
            // The seek fails on a shorter file, which is then read whole.
            let _ = file.seek(SeekFrom::End(-bytes));
        }
        let size = tail.size();
        let mut raw = Vec::new();
        let mut text = String::new();
        let _ = tail.take(bytes as u64).read_to_end(&mut raw);
        let Some(size) = size else { return String::from_utf8_lossy(&raw).into_owned() };
        let mut readable = Readable::new(size);
        readable.feed(&raw, &mut text);
        readable.finish(&mut text);
        text
    }

    /// The file that follows the current one, if that is no longer being written.
    fn successor(&self) -> Option<File> {
        let is_current =
            |file: &File| self.current.as_ref().is_some_and(|it| crate::sys::is_same_file(it, file));
        let newer = File::open(&self.paths.newer).ok().filter(|newer| !is_current(newer))?;
        // After two rotations, the older file is one that has not been read either.
        let skipped = File::open(&self.paths.older).ok().filter(|older| !is_current(older));
        skipped.or(Some(newer))
    }
}

/// Reads nothing at the end of the log so far, and more once there is more.
impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Looked up first: a file that has a successor has all that it will ever have.
            let successor = self.successor();
            let count = self.current.as_mut().map_or(Ok(0), |file| file.read(buffer))?;
            if count > 0 || successor.is_none() {
                return Ok(count);
            }
            self.current = successor;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::home::Home;

    fn log(limit: u64) -> (tempfile::TempDir, AgentDir, Log) {
        let root = tempfile::tempdir().unwrap();
        let dir = Home::at(root.path()).unwrap().agent(&"a".parse().unwrap());
        fs::create_dir_all(dir.path()).unwrap();
        let log = Log { limit: Some(limit), ..Log::new(&dir) };
        (root, dir, log)
    }

    fn rest(tail: &mut Tail) -> String {
        io::read_to_string(tail).unwrap()
    }

    #[test]
    fn the_log_keeps_the_newest_output_within_its_limit() {
        let (_root, dir, mut log) = log(8);
        log.append(b"abcdefghijklmn").unwrap();
        assert_eq!(rest(&mut Tail::from_start(&dir)), "ijklmn");
    }

    #[test]
    #[cfg_attr(
        all(windows, target_env = "gnu"),
        ignore = "Wine, which runs this build, cannot replace an open file"
    )]
    fn a_follower_reads_everything_once_across_rotations() {
        let (_root, dir, mut log) = log(8);
        let mut tail = Tail::from_start(&dir);
        for part in ["ab", "cdef", "ghijklm", "n"] {
            log.append(part.as_bytes()).unwrap();
            assert_eq!(rest(&mut tail), part);
        }
    }
}
