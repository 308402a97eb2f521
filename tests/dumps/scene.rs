//! Starts stuck programs and takes evidence of them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use sheepdog::model::Identity;
use sheepdog::process::evidence::Request;
use sheepdog::sys::inspect::{self, State};
use sheepdog::sys::process::{self, Process, Signal};
use tempfile::TempDir;

pub const SHEEPDOG: &str = env!("CARGO_BIN_EXE_sheepdog");

/// Polls for something that gives no other sign. The limit only turns a hang into a failure.
#[track_caller]
pub fn until(mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A test's own directory, with `stuck` built in it.
pub struct Scene(TempDir);

impl Scene {
    pub fn new() -> Self {
        Self::built_with(&[])
    }

    pub fn built_with(flags: &[&str]) -> Self {
        let scene = Self(TempDir::new().unwrap());
        fs::write(scene.path("stuck.c"), include_str!("stuck.c")).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(scene.path("")).args(["-pthread", "-o", "stuck", "stuck.c"]).args(flags);
        assert!(cc.status().unwrap().success());
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn out(&self) -> PathBuf {
        self.path("evidence")
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.path("home")).env("SHEEPDOG_HOME", self.path("state"));
        command
    }

    pub fn stuck(&self, arguments: &[&str]) -> Running {
        Running::start(self.command(self.path("stuck")).arg0("stuck").args(arguments))
    }

    pub fn shell(&self, script: &str) -> Running {
        Running::start(self.command("sh").args(["-c", script]))
    }

    /// `wrapper` is a mode of `stuck` to run it under.
    pub fn dump_command(&self, wrapper: Option<&str>, pid: u32) -> Command {
        let mut command = self.command(wrapper.map_or(SHEEPDOG.into(), |_| self.path("stuck")));
        command.args(wrapper.map(|mode| [mode, SHEEPDOG]).into_iter().flatten());
        command.args(["dump", "--pid", &pid.to_string(), "--out"]).arg(self.out()).arg("--json");
        command
    }

    pub fn dump(&self, pid: u32) -> Folder {
        Folder::from(&mut self.dump_command(None, pid))
    }

    /// For a capture in the test's own process, which cannot start a dumper.
    pub fn request(&self) -> Request {
        Request { reason: "requested".into(), into: self.out(), ..Request::default() }
    }
}

/// A process group, ended when it is dropped.
pub struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    /// The number on its `ready` line.
    pub detail: u32,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut running = Self { child, output, detail: 0 };
        running.detail = loop {
            if let Some((_, detail)) = running.line().split_once("ready ") {
                break detail.parse().unwrap();
            }
        };
        running
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn identity(&self) -> Identity {
        process::child_identity(self.pid())
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "it has exited");
        line.trim_end().to_owned()
    }

    /// The next line that it prints once it has been sent one.
    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.line()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(process::signal(&self.identity(), signal).unwrap());
    }

    pub fn is_all(&self, state: State) -> bool {
        inspect::threads(self.pid(), false).iter().all(|thread| thread.state == state)
    }

    /// Waits until no thread of its tree has run between two looks.
    pub fn asleep(self) -> Self {
        let mut earlier = Vec::new();
        until(|| {
            let below = process::descendants(self.pid(), |_| true);
            let pids = below.iter().map(Process::pid).chain([self.pid()]);
            let now: Vec<_> = pids.flat_map(|pid| inspect::threads(pid, false)).collect();
            now.iter().all(|thread| thread.state != State::Running)
                && std::mem::replace(&mut earlier, now.clone()) == now
        });
        self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        process::signal_group(self.pid(), Signal::KILL);
        let _ = self.child.wait();
    }
}

pub struct Folder {
    pub path: PathBuf,
    pub cause: String,
}

impl Folder {
    pub fn from(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let saved: Value = serde_json::from_slice(&output.stdout).unwrap();
        Self { path: saved["path"].as_str().unwrap().into(), cause: saved["cause"].as_str().unwrap().into() }
    }

    pub fn capture(request: &Request) -> Self {
        let saved = sheepdog::process::evidence::capture(request).unwrap();
        Self { path: saved.path, cause: saved.cause }
    }

    pub fn text(&self, name: &str) -> String {
        let read = |name| fs::read_to_string(self.path.join(name));
        read(name).unwrap_or_else(|_| panic!("no {name}:\n{}", read("summary.txt").unwrap()))
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.text("report.json")).unwrap()
    }

    /// The report's entry for a part that was not taken.
    pub fn missing(&self, part: &str) -> Value {
        let report = self.report();
        let entry = report["missing"].as_array().unwrap().iter().find(|entry| entry["part"] == part);
        entry.unwrap_or_else(|| panic!("{part} is not missing")).clone()
    }

    #[track_caller]
    pub fn blames(&self, start: &str) {
        assert!(self.cause.starts_with(start), "expected {start}\n{}", self.text("summary.txt"));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

pub fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
