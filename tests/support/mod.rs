//! What the tests that run the real binary share: a throwaway home, and waiting for things to happen.
#![allow(dead_code, reason = "each test program uses a part of it")]

pub mod kinds;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::Value;
pub use sheepdog::sys::process::{self, Process, Signal};

pub const SHEEPDOG: &str = env!("CARGO_BIN_EXE_sheepdog");

/// The same with its drive, which a build for Wine leaves out.
pub fn built() -> PathBuf {
    std::path::absolute(SHEEPDOG).unwrap()
}

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        );
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn is_alive(pid: u32) -> bool {
    Process::of(pid).is_some()
}

/// Signals a process that the test started, directly or through sheepdog.
#[track_caller]
pub fn signal(pid: u32, signal: Signal) {
    let Some(found) = Process::of(pid) else { panic!("process {pid} is gone") };
    process::signal(&found.identity, signal).unwrap();
}

#[track_caller]
pub fn kill_and_wait(pid: u32) {
    signal(pid, Signal::KILL);
    until("the killed process to go", || !is_alive(pid));
}

#[track_caller]
pub fn as_pid(value: &Value) -> u32 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a pid")) as u32
}

/// An agent, or a list of them, less the memory, which is measured when it is measured.
pub fn steady(mut shown: Value) -> Value {
    match &mut shown {
        Value::Array(all) => all.iter_mut().for_each(|one| *one = steady(one.take())),
        Value::Object(fields) => _ = fields.remove("memory"),
        _ => {}
    }
    shown
}

/// Every regular file below a folder, in order.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] });
    let mut files: Vec<_> = all.filter(|path| path.is_file()).collect();
    files.sort();
    files
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let (identity, (done, awaited)) = (process::child_identity(child.id()), mpsc::channel::<()>());
        // A command that hangs fails its test instead of hanging it.
        std::thread::spawn(move || {
            if awaited.recv_timeout(PATIENCE * 2) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = process::signal(&identity, Signal::KILL);
            }
        });
        let output = child.wait_with_output().unwrap();
        drop(done);
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    /// Asserts the exit code, and that stderr says `text`.
    #[track_caller]
    pub fn expect(&self, code: i32, text: &str) -> &Self {
        assert!(
            self.code == code && self.stderr.contains(text),
            "expected {code} and {text:?}, got {self:?}"
        );
        self
    }
}

/// A home of its own for one test. Dropping it ends everything that was started in it.
pub struct Sandbox {
    root: tempfile::TempDir,
    pub home: PathBuf,
    /// Where commands run.
    pub work: PathBuf,
    /// The whole environment of every command.
    pub variables: Vec<(OsString, OsString)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::with_home_named("home")
    }

    pub fn with_home_named(name: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let base = dunce::canonicalize(root.path()).unwrap();
        let (home, work, user) = (base.join(name), base.join("work"), base.join("user"));
        [&work, &user].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let beside = built().parent().unwrap().to_owned();
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths([beside].into_iter().chain(std::env::split_paths(&inherited))).unwrap();
        let mut sandbox = Self {
            root,
            home: home.clone(),
            work,
            variables: sheepdog::sys::essential_variables().collect(),
        };
        if cfg!(windows) {
            sandbox.set("USERPROFILE", &user).set("TEMP", &base).set("TMP", &base);
        }
        sandbox.set("SHEEPDOG_HOME", home).set("HOME", user).set("TMPDIR", base).set("LANG", "C.UTF-8");
        sandbox.set("PATH", path).set("TERM", "xterm-256color");
        sandbox
    }

    pub fn set(&mut self, key: &str, value: impl Into<OsString>) -> &mut Self {
        self.variables.push((key.into(), value.into()));
        self
    }

    /// The user's `HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.work.with_file_name("user")
    }

    /// Writes a file below the working directory.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// A file below the working directory; empty if it is not there.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.work.join(name)).unwrap_or_default()).into_owned()
    }

    /// Waits for a file that a script writes a pid to.
    #[track_caller]
    pub fn pid_in(&self, name: &str) -> u32 {
        eventually(name, || self.read(name).strip_suffix('\n')?.parse().ok())
    }

    pub fn configure(&self, config: &str) {
        sheepdog::sys::create_private_dir(&self.home).unwrap();
        sheepdog::state::home::write_atomically(&self.home.join("config.toml"), config.as_bytes()).unwrap();
    }

    /// Any program, with this sandbox's environment and directory, no stdin, and its output captured.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.work);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(SHEEPDOG);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(arguments).spawn().unwrap())
    }

    /// Runs a command with `input` on its stdin.
    pub fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            Outcome::of(child)
        })
    }

    /// Runs a command that must succeed, and returns its stdout.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.code, 0, "sheepdog {arguments:?}: {outcome:?}");
        outcome.stdout
    }

    /// What a query prints with `--json`, whatever its exit code.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[&["--json"], arguments].concat()).json()
    }

    /// Starts an agent with `KEY=VALUE` settings.
    #[track_caller]
    pub fn start(&self, name: &str, settings: &[&str], command: &[&str]) {
        let settings = settings.iter().flat_map(|setting| ["--set", setting]);
        self.ok(&["start", name]
            .into_iter()
            .chain(settings)
            .chain(["--"])
            .chain(command.iter().copied())
            .collect::<Vec<_>>());
    }

    #[track_caller]
    pub fn start_script(&self, name: &str, settings: &[&str], script: &str) {
        self.start(name, settings, &["sh", "-c", script]);
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.json(&["status", name])
    }

    #[track_caller]
    pub fn pid(&self, name: &str) -> u32 {
        as_pid(&self.status(name)["pid"])
    }

    #[track_caller]
    pub fn keeper_pid(&self, name: &str) -> u32 {
        as_pid(&self.status(name)["keeper_pid"])
    }

    #[track_caller]
    pub fn daemon_pid(&self) -> u32 {
        as_pid(&self.json(&["daemon", "status"])["pid"])
    }

    /// Waits for one of the comma-separated phases.
    #[track_caller]
    pub fn wait(&self, name: &str, phases: &str) {
        self.ok(&["wait", name, "--until", phases, "--timeout", &PATIENCE.as_secs().to_string()]);
    }

    #[track_caller]
    pub fn wait_for_screen(&self, name: &str, text: &str) {
        until(&format!("{text:?} on the screen"), || self.ok(&["screen", name]).contains(text));
    }

    pub fn all_events(&self) -> Vec<Value> {
        self.ok(&["events", "--json"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// An agent's events of one type.
    pub fn events(&self, name: &str, r#type: &str) -> Vec<Value> {
        self.all_events()
            .into_iter()
            .filter(|event| event["agent"] == name && event["type"] == r#type)
            .collect()
    }

    /// Waits for an agent's `count`th event of a type, and returns it.
    #[track_caller]
    pub fn nth_event(&self, name: &str, r#type: &str, count: usize) -> Value {
        eventually(&format!("{type} number {count}"), || self.events(name, r#type).into_iter().nth(count - 1))
    }

    /// One field of the data of each event of a type.
    pub fn fields(&self, name: &str, r#type: &str, field: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        self.events(name, r#type).iter().map(|event| text(&event["data"][field])).collect()
    }

    pub fn remedies(&self, name: &str) -> Vec<String> {
        self.fields(name, "remedy", "remedy")
    }

    /// Every process that was started with this home, and whatever is below those.
    pub fn processes(&self) -> Vec<Process> {
        let marker = [[b"SHEEPDOG_HOME=", self.home.as_os_str().as_encoded_bytes()].concat()];
        let marked = process::all().into_iter().filter(|found| found.has_variables(&marker));
        marked
            .flat_map(|found| process::descendants(found.pid(), |_| true).into_iter().chain([found]))
            .collect()
    }

    fn tell_the_story(&self) {
        if let Ok(store) = sheepdog::state::store::Store::open_to_read(&self.home.join("store.db")) {
            let events = store.events_after(None, 0, u32::MAX).unwrap_or_default();
            // An agent in a loop would crowd out how it got there.
            let runs = events.chunk_by(|a, b| a.agent == b.agent && a.describe() == b.describe());
            let runs: Vec<_> = runs.collect();
            for run in &runs[runs.len().saturating_sub(80)..] {
                let (event, agent) = (&run[0], run[0].agent.as_ref().map_or("-", |name| name.as_str()));
                let times = if run.len() > 1 { format!(" ({} times)", run.len()) } else { String::new() };
                eprintln!("{:.3} {agent} {} {}{times}", event.time, event.r#type, event.describe());
            }
        }
        for agent in fs::read_dir(self.home.join("agents")).into_iter().flatten().flatten().take(3) {
            for command in ["explain", "screen"] {
                eprintln!("{}", self.run(&[command, &agent.file_name().to_string_lossy()]).stdout);
            }
        }
        eprintln!("{}", fs::read_to_string(self.home.join("daemon.log")).unwrap_or_default());
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.tell_the_story();
        }
        // Keeps the guard and the hooks from starting another daemon.
        let _ = fs::write(self.home.join("daemon.stopped"), "");
        let began = Instant::now();
        loop {
            let left = self.processes();
            if left.is_empty() || began.elapsed() > PATIENCE {
                break;
            }
            left.iter().for_each(|found| _ = process::signal(&found.identity, Signal::KILL));
        }
    }
}
