//! Ways to put sheepdog's own processes and files in trouble. The tests of `doctor` use them too.
#![allow(dead_code, reason = "each test program uses a part of it")]

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use sheepdog::state::home::Home;

use crate::support::{Outcome, Process, SHEEPDOG, Sandbox, Signal, eventually, process, signal, until};

pub fn home(sandbox: &Sandbox) -> Home {
    Home::at(&sandbox.home).unwrap()
}

/// The daemon's pid. Unlike a command, looking starts none and needs no answer.
pub fn daemon(sandbox: &Sandbox) -> Option<u32> {
    sheepdog::guard::daemon_of(&home(sandbox)).map(|found| found.pid())
}

pub fn guard(sandbox: &Sandbox) -> Option<u32> {
    sheepdog::guard::guard_of(&home(sandbox)).map(|found| found.pid())
}

/// Waits for a daemon other than `old` to answer, without starting one.
#[track_caller]
pub fn next_daemon(sandbox: &Sandbox, old: u32) -> u32 {
    eventually("another daemon", || {
        daemon(sandbox).filter(|pid| *pid != old)?;
        let status: Value =
            serde_json::from_str(&sandbox.run(&["daemon", "status", "--json"]).stdout).ok()?;
        Some(status["pid"].as_u64()? as u32)
    })
}

/// Starts a daemon, and returns its pid and its guard's.
#[track_caller]
pub fn guarded(sandbox: &Sandbox) -> (u32, u32) {
    sandbox.ok(&["daemon", "start"]);
    (sandbox.daemon_pid(), eventually("a guard", || guard(sandbox)))
}

/// Runs `daemon run` as a service manager would, and returns once it answers or has ended.
pub fn daemon_as_child(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Child {
    let mut command = sandbox.command(&["daemon", "run"]);
    command.envs(variables.iter().copied()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    until("the daemon", || {
        child.try_wait().unwrap().is_some() || sandbox.run(&["daemon", "status"]).code == 0
    });
    child
}

#[track_caller]
pub fn freeze(pid: u32) {
    signal(pid, Signal::STOP);
    until("the process to stop", || Process::of(pid).is_some_and(|found| found.stopped));
}

/// Leaves no daemon and no guard, as if both had been killed at once.
pub fn lose_daemon(sandbox: &Sandbox) {
    sandbox.ok(&["daemon", "stop"]);
    fs::remove_file(home(sandbox).stop_marker()).unwrap();
}

/// Leaves no process at all, and gives none the chance to react.
pub fn cut_power(sandbox: &Sandbox) {
    lose_daemon(sandbox);
    sandbox.processes().iter().for_each(|found| _ = process::signal(&found.identity, Signal::STOP));
    until("everything to go", || {
        let left = sandbox.processes();
        left.iter().for_each(|found| _ = process::signal(&found.identity, Signal::KILL));
        left.is_empty()
    });
}

/// Runs the hook. The payload is in a file, so that no load makes it late.
pub fn hook(sandbox: &Sandbox, variables: &[(&str, &str)], payload: &Value) -> Outcome {
    let mut input = sheepdog::sys::memory_file().unwrap();
    input.write_all(payload.to_string().as_bytes()).unwrap();
    input.rewind().unwrap();
    Outcome::of(sandbox.command(&["hook"]).envs(variables.iter().copied()).stdin(input).spawn().unwrap())
}

/// The messages of the alerts about sheepdog itself.
pub fn own_alerts(sandbox: &Sandbox) -> Vec<String> {
    let alerts = sandbox.all_events().into_iter().filter(|it| it["type"] == "alert" && it["agent"].is_null());
    alerts.map(|alert| alert["data"]["message"].as_str().unwrap().to_owned()).collect()
}

/// The messages of the alerts about an agent.
pub fn alerts(sandbox: &Sandbox, name: &str) -> String {
    sandbox.fields(name, "alert", "message").join("\n")
}

/// Starts the stand-in for Claude Code, and returns its conversation once that has had a turn.
pub fn converse(sandbox: &Sandbox, name: &str) -> Value {
    let start = ["start", name, "--kind", "claude", "--prompt", "say finished", "--"];
    sandbox.ok(&[&start[..], &[SHEEPDOG, "stand-in", "claude"]].concat());
    until("the end of its turn", || sandbox.status(name)["last_turn"].is_object());
    sandbox.status(name)["session_id"].clone()
}

pub fn open_store(sandbox: &Sandbox) -> rusqlite::Connection {
    rusqlite::Connection::open(home(sandbox).store()).unwrap()
}

/// Overwrites the first page of one table or index, while no daemon is running.
pub fn damage(sandbox: &Sandbox, table: &str) {
    let store = open_store(sandbox);
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let (page, size): (u32, u32) =
        store.query_row(sql, [table], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    store.close().unwrap();
    let mut file = fs::File::options().write(true).open(home(sandbox).store()).unwrap();
    file.seek(SeekFrom::Start(((page - 1) * size).into())).unwrap();
    file.write_all(&vec![0xee; size as usize]).unwrap();
}

/// Copies a program. Another process does it: a file that this one has open for writing may be open
/// in a child of another test too, and could then not be executed.
pub fn install(from: impl AsRef<Path>, to: PathBuf, mode: &str) -> PathBuf {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    assert!(succeeds(Command::new("install").args(["-m", mode]).arg(from.as_ref()).arg(&to)));
    to
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

/// Runs `test` with a home on a disk of its own, by running the calling test again in a mount namespace.
pub fn on_a_disk(options: &str, test: impl FnOnce(&Sandbox)) {
    const INSIDE: &str = "SHEEPDOG_TEST_HAS_MOUNTS";
    let mount = ["mount", "-t", "tmpfs", "-o", &format!("{options},mode=700"), "tmpfs"];
    if std::env::var_os(INSIDE).is_some() {
        let sandbox = Sandbox::new();
        fs::create_dir(&sandbox.home).unwrap();
        assert!(succeeds(Command::new(mount[0]).args(&mount[1..]).arg(&sandbox.home)));
        return test(&sandbox);
    }
    let scratch = tempfile::tempdir().unwrap();
    if !succeeds(Command::new("unshare").arg("-rm").args(mount).arg(scratch.path())) {
        return eprintln!("skipped: this user may not mount a tmpfs in a namespace of its own");
    }
    let mut again = Command::new("unshare");
    again
        .arg("-rm")
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()]);
    again.env(INSIDE, "1").env("TMPDIR", scratch.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let outcome = Outcome::of(again.spawn().unwrap());
    assert!(outcome.stdout.contains("1 passed"), "{}{}", outcome.stdout, outcome.stderr);
}

/// Takes all the room that is left, in a file that it returns.
pub fn fill_disk(sandbox: &Sandbox) -> PathBuf {
    let path = sandbox.home.join("ballast");
    let mut ballast = fs::File::options().create(true).append(true).open(&path).unwrap();
    while ballast.write_all(&[0; 4096]).is_ok() {}
    path
}

/// How many connections wait at the socket of a daemon that is not taking them.
pub fn callers(sandbox: &Sandbox) -> usize {
    let (table, socket) = (fs::read_to_string("/proc/net/unix").unwrap(), home(sandbox).socket());
    let is_unaccepted = |line: &&str| line.split_whitespace().nth(6) == Some("0");
    table.lines().filter(|line| line.ends_with(socket.to_str().unwrap())).filter(is_unaccepted).count()
}

/// Attaches to a child and stops it, as a debugger does. It lasts until the calling thread ends.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no program in coreutils or util-linux traces another")]
pub fn debug(child: &Child) -> bool {
    let (pid, none) = (child.id() as libc::pid_t, std::ptr::null_mut::<libc::c_void>());
    // SAFETY: neither request reads or writes memory.
    let is_held = unsafe {
        libc::ptrace(libc::PTRACE_SEIZE, pid, none, none) == 0
            && libc::ptrace(libc::PTRACE_INTERRUPT, pid, none, none) == 0
    };
    if !is_held {
        eprintln!("skipped: this user may not trace its own child");
    }
    is_held
}
