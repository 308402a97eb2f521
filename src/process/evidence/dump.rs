//! Both ends of the pipe to `sheepdog dumper`.
//!
//! The dumper is given an identity. It answers with a line of JSON, the minidump, and the stacks as JSON,
//! in that order so that the minidump survives a failure to name the frames.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::model::Identity;
use crate::process::secrets::Secrets;
use crate::sys::inspect::{self, DUMP_TIMEOUT, Refusal, Snapshot, Stack};
use crate::sys::process::Process;
use crate::sys::spawn;

#[derive(Serialize, Deserialize)]
struct Header {
    paused: f64,
    length: usize,
}

pub struct Dump {
    pub pid: u32,
    /// The longest pause of any thread, in seconds.
    pub paused: f64,
    pub minidump: Vec<u8>,
    pub stacks: Result<Vec<Stack>, Refusal>,
    /// A better candidate that could not be dumped.
    pub passed_over: Option<(u32, Refusal)>,
}

/// Dumps the first of `candidates` that allows it.
pub fn take(candidates: &[Identity]) -> Result<Dump, Refusal> {
    let deadline = Instant::now() + DUMP_TIMEOUT;
    let mut passed_over = None;
    for identity in candidates {
        match take_one(identity, deadline) {
            Ok(dump) => return Ok(Dump { passed_over, ..dump }),
            Err(refusal) => passed_over = passed_over.or(Some((identity.pid, refusal))),
        }
    }
    Err(passed_over.map_or_else(|| Refusal::because("there is no process"), |(_, refusal)| refusal))
}

fn take_one(identity: &Identity, deadline: Instant) -> Result<Dump, Refusal> {
    let is_stopped = || Process::find(identity).map(|process| process.stopped);
    let was_stopped = is_stopped() == Some(true);
    let answer = ask(identity, deadline);
    if answer.as_ref().is_ok_and(Vec::is_empty) {
        inspect::release(identity);
    }
    let cut_short = Refusal::because(match Instant::now() < deadline {
        true => "the dumper ended without an answer".into(),
        false => format!("the dumper was given up on after {} s", DUMP_TIMEOUT.as_secs()),
    });
    // The kernel puts a stopped process back by itself, running none of its code, but needs a moment.
    let mut tries = 0..200;
    while was_stopped && is_stopped() == Some(false) && tries.next().is_some() {
        thread::sleep(Duration::from_millis(2));
    }
    let answer = answer.map_err(|error| Refusal::because(format!("the dumper could not be run: {error}")))?;
    let (line, rest) =
        answer.split_at(answer.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let header = serde_json::from_slice::<Result<Header, Refusal>>(line).map_err(|_| cut_short.clone())??;
    let (minidump, stacks) = rest.split_at_checked(header.length).ok_or_else(|| cut_short.clone())?;
    let stacks = serde_json::from_slice(stacks).map_err(|_| cut_short);
    Ok(Dump {
        pid: identity.pid,
        paused: header.paused,
        minidump: minidump.to_vec(),
        stacks,
        passed_over: None,
    })
}

/// Whatever the dumper has written by `deadline`.
fn ask(identity: &Identity, deadline: Instant) -> io::Result<Vec<u8>> {
    let mut command = spawn::this_program();
    command.arg("dumper").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // In our process group, a Ctrl-Z could stop the dumper while it holds a thread.
    let mut dumper = spawn::in_own_group(&mut command).spawn()?;
    let (mut input, mut output) = dumper.stdin.take().zip(dumper.stdout.take()).expect("both are piped");
    // If this write fails, the dumper shows as one that does not answer.
    let _ = input.write_all(&serde_json::to_vec(identity)?);
    drop(input);
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            let _ = sender.send(buffer[..length].to_vec());
        }
    })?;
    let mut answer = Vec::new();
    let ended = loop {
        match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(bytes) => answer.extend(bytes),
            Err(error) => break error == RecvTimeoutError::Disconnected,
        }
    };
    let _ = dumper.kill();
    // Wait only if the dumper closed its output: one that is stuck in the kernel may outlast even KILL.
    if ended {
        let _ = dumper.wait();
    }
    Ok(answer)
}

pub fn serve() -> Result<()> {
    inspect::limit_own_life(DUMP_TIMEOUT + Duration::from_secs(1));
    let identity: Identity = serde_json::from_reader(io::stdin().lock())
        .context("`sheepdog dumper` is for sheepdog's own use; try `sheepdog dump`")?;
    let mut out = io::stdout().lock();
    let mut announce = |header: Result<Header, Refusal>, body: &[u8]| {
        out.write_all(&[&serde_json::to_vec(&header)?[..], b"\n", body].concat())?;
        out.flush()
    };
    let mut secrets = Secrets::default();
    secrets.add(inspect::environment(identity.pid));
    let snapshot = match Snapshot::take(&identity) {
        Ok(snapshot) => snapshot,
        Err(refusal) => return Ok(announce(Err(refusal), &[])?),
    };
    let minidump = snapshot.minidump(&|name| secrets.clean(name));
    announce(Ok(Header { paused: snapshot.pause().as_secs_f64(), length: minidump.len() }), &minidump)?;
    out.write_all(&serde_json::to_vec(&snapshot.stacks())?)?;
    Ok(out.flush()?)
}
