//! A sandbox whose runs do or do not get a cgroup, and the ways in which a run ends.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use sheepdog::state::home::{AgentDir, Home};
use sheepdog::sys::cgroup;

use crate::support::{Outcome, Process, Sandbox, Signal, eventually, kill_and_wait, process, until};

/// The end of a script that runs until it is ended, and outlives its terminal.
pub const IDLE: &str = "trap '' HUP; exec sleep 600";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Stop,
    KeeperKilled,
    BothKilled,
}

pub struct Scene {
    // Dropped in this order: the processes, and then the cgroup that they were in.
    sandbox: Sandbox,
    pub cgroup: Option<TestCgroup>,
}

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Scene {
    /// Where a cgroup could be made, the daemon runs in one that may not be divided.
    pub fn without_cgroups() -> Self {
        let made = TestCgroup::create().ok();
        made.iter().for_each(|made| fs::write(made.0.join("cgroup.max.descendants"), "0").unwrap());
        Self::within(made)
    }

    pub fn with_cgroups() -> Option<Self> {
        let made = TestCgroup::create().and_then(TestCgroup::delegate);
        Some(Self::within(Some(made.inspect_err(|why| eprintln!("skipped with cgroups: {why}")).ok()?)))
    }

    pub fn each() -> impl Iterator<Item = Self> {
        std::iter::once_with(Self::without_cgroups).chain(std::iter::once_with(Self::with_cgroups).flatten())
    }

    /// Each kind of scene with each end.
    pub fn each_ending(ends: &[End]) -> impl Iterator<Item = (Self, End)> {
        // Without its keeper, a `sleep` that is not yet on record can be found only by its variables.
        let ends = ends.iter().filter(|end| process::FINDS_EVERY_ORPHAN || **end == End::Stop);
        let all = ends.flat_map(|end| Self::each().map(|scene| (scene, *end)));
        all.inspect(|(scene, end)| eprintln!("{end:?} in {}", scene.home.display()))
    }

    pub fn within(cgroup: Option<TestCgroup>) -> Self {
        let sandbox = Sandbox::new();
        let members = cgroup.as_ref().map_or("/dev/null".into(), |cgroup| cgroup.0.join("cgroup.procs"));
        let mut shell = sandbox.program("sh");
        shell.args(["-c", r#"echo $$ > "$0" && exec sheepdog daemon start"#]).arg(members);
        Outcome::of(shell.spawn().unwrap()).expect(0, "");
        Self { sandbox, cgroup }
    }

    /// Starts the agent `a`, for one run with a short grace.
    pub fn launch(&self, settings: &[&str], script: &str) {
        self.start_script("a", &[&["restart=never", "stop_timeout=200ms"], settings].concat(), script);
    }

    /// Returns when sheepdog holds the run's tree to be gone.
    pub fn end(&self, end: End) {
        if end == End::Stop {
            return drop(self.ok(&["stop", "a"]));
        }
        let (agent, keeper) = (Process::of(self.pid("a")).unwrap(), self.keeper());
        if end == End::BothKilled {
            // Or it would see the agent go, and end the tree itself.
            process::signal(&keeper.identity, Signal::STOP).unwrap();
            until("the keeper to stop", || Process::find(&keeper.identity).unwrap().stopped);
            kill_and_wait(agent.pid());
        }
        kill_and_wait(keeper.pid());
        self.wait("a", "failed");
        assert!(Process::find(&agent.identity).is_none());
    }

    pub fn keeper(&self) -> Process {
        Process::of(Process::of(self.pid("a")).unwrap().parent).unwrap()
    }

    pub fn dir(&self) -> AgentDir {
        Home::at(&self.home).unwrap().agent(&"a".parse().unwrap())
    }

    /// Waits for the process whose pid is in a file to be running this command line.
    pub fn running(&self, file: &str, line: &str) -> Held {
        let pid = self.pid_in(file);
        Held(eventually(line, || Process::of(pid).filter(|found| found.arguments().join(" ") == line)))
    }

    pub fn await_record(&self, held: &Held) {
        until("the keeper to record it", || {
            sheepdog::process::tree::recorded(&self.dir())
                .is_some_and(|(_, all)| all.contains(&held.0.identity))
        });
    }

    /// The reason for which it was listed as spared.
    pub fn why_spared(&self, held: &Held) -> Option<String> {
        let found = self.events("a", "orphan.found");
        let listed = found.iter().find(|event| event["data"]["pid"] == held.0.pid())?;
        listed["data"]["spared"].as_str().map(String::from)
    }

    pub fn was_reaped(&self, held: &Held) -> bool {
        self.fields("a", "orphan.reaped", "pid").contains(&held.0.pid().to_string())
    }

    pub fn run_cgroups(&self) -> Vec<PathBuf> {
        self.cgroup.iter().flat_map(|cgroup| inside(&cgroup.0)).collect()
    }
}

/// A process that is killed with the test, even if it has nothing by which the sandbox could find it.
pub struct Held(pub Process);

impl Held {
    pub fn is_alive(&self) -> bool {
        Process::find(&self.0.identity).is_some()
    }

    pub fn is_running(&self) -> bool {
        Process::find(&self.0.identity).is_some_and(|found| !found.stopped)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = process::signal(&self.0.identity, Signal::KILL);
    }
}

/// A cgroup of one test's, below the one that the tests run in.
pub struct TestCgroup(pub PathBuf);

impl TestCgroup {
    pub fn create() -> Result<Self, String> {
        let own = cgroup::of(std::process::id()).ok_or("there is no cgroup2 hierarchy")?;
        let path = own.join(format!("sheepdog-test-{:x}", u64::from_ne_bytes(sheepdog::sys::random())));
        fs::create_dir(&path).map_err(|error| format!("cannot divide {}: {error}", own.display()))?;
        Ok(Self(path))
    }

    fn delegate(self) -> Result<Self, String> {
        let mark = |name| rustix::fs::setxattr(&self.0, name, b"1", rustix::fs::XattrFlags::empty());
        if rustix::process::geteuid().is_root() {
            let marked = mark("user.delegate").or_else(|_| mark("trusted.delegate"));
            marked.map_err(|error| format!("cannot mark a cgroup as delegated: {error}"))?;
        }
        Ok(self)
    }
}

impl Drop for TestCgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        until("the test's cgroup to go", || remove(&self.0));
    }
}

fn inside(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

fn remove(dir: &Path) -> bool {
    inside(dir).iter().all(|part| remove(part)) && fs::remove_dir(dir).is_ok()
}
