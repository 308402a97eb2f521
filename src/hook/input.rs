//! Reading a payload from a stdin that may be huge, broken, or never closed.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::kinds::parse::Payload;
use crate::sys::{self, PollFd, PollFlags, terminal};

pub const STDIN_PATIENCE: Duration = Duration::from_millis(500);

/// Once time is up, what is there already is still read, up to what the largest pipe holds. A hook
/// that was starved or suspended would otherwise drop a payload that had come in good time.
const READ_LATE: usize = 1 << 20;

/// Most payloads fit the first read, and clearing room for a large one would take longer than reading them.
const FIRST_READ: usize = 4 << 10;
const LATER_READS: usize = 64 << 10;

pub fn read_payload() -> Result<Value> {
    let deadline = Instant::now() + STDIN_PATIENCE;
    let (stdin, mut buffer, mut payload) = (std::io::stdin(), vec![0; FIRST_READ], Payload::default());
    let mut late = 0;
    // A payload is whole at its last brace, whether or not stdin is ever closed.
    while !payload.is_whole() {
        let left = deadline.saturating_duration_since(Instant::now());
        let mut fds = [PollFd::new(&stdin, PollFlags::IN)];
        sys::poll(&mut fds, Some(left))?;
        let is_ready = !fds[0].revents().is_empty();
        if left.is_zero() && (!is_ready || late > READ_LATE) {
            bail!("no whole payload came on stdin within {} ms", STDIN_PATIENCE.as_millis());
        }
        if !is_ready {
            continue;
        }
        let count = terminal::read_stdin(&mut buffer).context("cannot read stdin")?;
        if count == 0 {
            break;
        }
        payload.push(&buffer[..count])?;
        late += if left.is_zero() { count } else { 0 };
        if count == FIRST_READ {
            buffer.resize(LATER_READS, 0);
        }
    }
    payload.parse()
}
