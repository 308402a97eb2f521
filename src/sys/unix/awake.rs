//! The system's lock against sleeping for idleness.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Each of these holds the lock for as long as the command after it runs.
#[cfg(target_os = "macos")]
const HOLDER: &[&str] = &["caffeinate", "-i"];
#[cfg(not(target_os = "macos"))]
const HOLDER: &[&str] = &["systemd-inhibit", "--what=idle", "--who=sheepdog", "--why=An agent is at work"];

/// The holder runs `cat` on a pipe from this process, so the lock ends when it is dropped or this process dies.
pub struct Lock {
    _holder: Child,
}

impl Lock {
    pub fn take() -> io::Result<Self> {
        let mut holder = Command::new(HOLDER[0]);
        holder
            .args(&HOLDER[1..])
            .arg("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self { _holder: holder.spawn()? })
    }
}
