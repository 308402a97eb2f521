//! Namespaces in which a storm can signal, fill and use up nothing but its own.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use sheepdog::state::home::Home;

use crate::scene;
use crate::support::{Outcome, Process, SHEEPDOG, Sandbox, process};

const INSIDE: &str = "SHEEPDOG_CHAOS_INSIDE";

/// Process 1: a shell collects every orphan while it waits for its command.
const INIT: [&str; 4] = ["sh", "-c", r#""$@"; exit"#, "init"];

/// The most terminals, out of the few thousand that the machine has.
pub const TERMINALS: u32 = 128;

pub struct Arena {
    pub sandbox: Sandbox,
    pub home: Home,
    bin: PathBuf,
}

/// Runs the calling test again in namespaces of its own, and there calls `test`.
pub fn enter(test: impl FnOnce(&Arena)) {
    if std::env::var_os(INSIDE).is_some() {
        assert_eq!(Process::of(std::process::id()).unwrap().parent, 1, "{INSIDE} is not for people to set");
        return test(&Arena::build());
    }
    let scratch = tempfile::tempdir().unwrap();
    // The parent-death signal ends the whole storm even if this process is killed.
    let mut again = Command::new("setpriv");
    again.args(["--pdeathsig", "KILL", "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    again.args((sheepdog::sys::user_id() != 0).then_some("--map-root-user")).args(INIT);
    again.arg(std::env::current_exe().unwrap()).args([
        "--ignored",
        "--nocapture",
        "--format=terse",
        "--exact",
    ]);
    again.arg(std::thread::current().name().unwrap()).env(INSIDE, "1").env("TMPDIR", scratch.path());
    assert!(again.status().expect("util-linux is needed").success(), "the storm failed; see above");
}

#[track_caller]
fn mount(kind: &str, options: &str, at: &Path) {
    let status = Command::new("mount").args(["-t", kind, "-o", options, kind]).arg(at).status();
    assert!(status.unwrap().success(), "cannot mount {kind} at {}", at.display());
}

impl Arena {
    fn build() -> Self {
        mount("tmpfs", "size=2g", &std::env::temp_dir());
        mount("devpts", &format!("newinstance,ptmxmode=666,max={TERMINALS}"), "/dev/pts".as_ref());
        let mut sandbox = Sandbox::new();
        fs::create_dir(&sandbox.home).unwrap();
        mount("tmpfs", "size=192m,mode=700", &sandbox.home);
        let bin = sandbox.work.with_file_name("bin");
        for copy in ["sheepdog", "spare"] {
            scene::install(SHEEPDOG, bin.join(copy), "755");
        }
        sandbox.write("agent.sh", include_str!("agent.sh"));
        sandbox.set("PATH", format!("{}:/usr/bin:/bin", bin.display())).set("SHEEPDOG_GUARD_PING", "5s");
        Self { home: scene::home(&sandbox), sandbox, bin }
    }

    /// A command of the installed binary, so that what it starts is of that binary too.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.program(self.bin.join("sheepdog"));
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Outcome {
        let outcome = Outcome::of(self.command(arguments).spawn().unwrap());
        outcome.expect(0, "");
        outcome
    }

    pub fn daemon(&self) -> Option<Process> {
        sheepdog::guard::daemon_of(&self.home)
    }

    pub fn guard(&self) -> Option<Process> {
        sheepdog::guard::guard_of(&self.home)
    }

    /// Everything in the namespace but process 1 and the test.
    pub fn processes(&self) -> Vec<Process> {
        process::all().into_iter().filter(|found| ![1, std::process::id()].contains(&found.pid())).collect()
    }

    /// Renames another build over the installed one, as an installer does. Two copies take turns.
    pub fn replace_binary(&self) {
        let [installed, spare, held] = ["sheepdog", "spare", "held"].map(|name| self.bin.join(name));
        File::open(&spare).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
        fs::hard_link(&installed, &held).unwrap();
        fs::rename(&spare, &installed).unwrap();
        fs::rename(&held, &spare).unwrap();
    }

    /// Terminals that are open stay so, whatever the limit.
    pub fn limit_terminals(&self, most: u32) {
        mount("devpts", &format!("remount,ptmxmode=666,max={most}"), "/dev/pts".as_ref());
    }

    /// Takes what room the home has. The daemon keeps making some, so it is worth repeating.
    pub fn fill_disk(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.ballast()).unwrap();
        let zeros = vec![0; 1 << 20];
        let full = std::iter::repeat_with(|| ballast.write_all(&zeros)).find_map(Result::err).unwrap();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    }

    pub fn free_disk(&self) {
        fs::remove_file(self.ballast()).unwrap();
    }

    fn ballast(&self) -> PathBuf {
        self.sandbox.home.join("ballast")
    }
}
