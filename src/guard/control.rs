//! Ending the daemon and its guard from outside.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;

use crate::client::{Connection, PATIENCE};
use crate::model::{Event, Fact, Identity, Settings, Topic};
use crate::process::evidence;
use crate::process::own_processes::{daemon_of, guard_of};
use crate::protocol::api::Request;
use crate::state::home::{self, Home};
use crate::sys;
use crate::sys::process::{self, Process, Signal};

/// The name under which the daemon's own evidence is saved. No agent can have this name.
const EVIDENCE_NAME: &str = "sheepdog.daemon";

/// Whatever froze the daemon, a dead disk for one, may hold up the evidence too.
const EVIDENCE_TIMEOUT: Duration = Duration::from_secs(12);

/// How long a daemon has to stop by itself before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Kills a process and waits for it to go.
pub fn end(process: &Identity) -> Result<()> {
    process::signal(process, Signal::KILL).with_context(|| format!("cannot kill pid {}", process.pid))?;
    let began = Instant::now();
    while Process::find(process).is_some() {
        if began.elapsed() > PATIENCE {
            bail!("pid {} outlasts KILL", process.pid);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Returns once neither daemon nor guard is running, and none will start by itself.
pub fn stop(home: &Home) -> Result<()> {
    if !home.root().exists() {
        return Ok(());
    }
    // Write the marker first, so that neither the guard nor a hook starts another daemon.
    fs::write(home.stop_marker(), "")
        .with_context(|| format!("cannot write {}", home.stop_marker().display()))?;
    let began = Instant::now();
    let mut daemon = None;
    while daemon.as_ref().and_then(Process::find).is_some() || home::try_lock(&home.daemon_lock())?.is_none()
    {
        if daemon.as_ref().and_then(Process::find).is_none() {
            daemon = daemon_of(home).map(|found| found.identity);
        }
        if let Ok(mut connection) = Connection::open(&home.socket()) {
            let _ = connection.call::<()>(&Request::Shutdown, Some(began + STOP_TIMEOUT));
        }
        match (&daemon, began.elapsed()) {
            (_, waited) if waited > PATIENCE => {
                bail!("the daemon holds {} and will not stop", home.daemon_lock().display())
            }
            (Some(frozen), waited) if waited >= STOP_TIMEOUT => _ = process::signal(frozen, Signal::KILL),
            _ => {}
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    // A daemon that stops cleanly has already ended its guard.
    guard_of(home).map_or(Ok(()), |guard| end(&guard.identity))
}

/// Saves evidence of a frozen daemon, leaves an alert for the next daemon, and kills the frozen one. Returns
/// the alert's text.
pub fn replace_frozen(home: &Home, daemon: &Identity, why: &str) -> io::Result<String> {
    let request = evidence::Request {
        reason: "frozen".into(),
        why: why.into(),
        process: Some(daemon.clone()),
        dump: true,
        into: home.evidence_of(EVIDENCE_NAME),
        kept: Some(Settings::default().evidence_kept.get()),
        ..Default::default()
    };
    let (sender, saved) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || sender.send(evidence::capture(&request)));
    let evidence = match saved.recv_timeout(EVIDENCE_TIMEOUT).unwrap_or(Err(anyhow!("it took too long"))) {
        Ok(saved) => format!("the evidence is in {}", saved.path.display()),
        Err(error) => format!("there is no evidence: {error:#}"),
    };
    let alert_text =
        format!("the daemon (pid {}) was frozen and has been replaced: {why}; {evidence}", daemon.pid);
    // Leave the note before the kill, after which any hook may start the daemon that is to read the note.
    let _ = leave_note(home, alert_text.clone());
    process::signal(daemon, Signal::KILL).map(|_| alert_text)
}

/// Has the next daemon log an alert.
pub fn leave_note(home: &Home, message: String) -> io::Result<()> {
    let time = Timestamp::now();
    let id = Event::new_id(time, u64::from_ne_bytes(sys::random()));
    let path = home.notes().join(format!("{id}.json"));
    let event = Event::new(id, time, None, None, &Fact::Alert { on: Topic::Trouble, message });
    sys::create_private_dir(&home.notes())?;
    home::write_atomically(&path, &serde_json::to_vec(&event)?)
}
