//! A real `systemd --user` of one test's own.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sheepdog::sys::{self, cgroup};

use crate::support::{Outcome, SHEEPDOG, Sandbox, as_pid, eventually, until};
use crate::{finish, output_of};

/// In namespaces of its own, the manager sees only its own cgroup, and a `/run` with no bus of the machine's.
const START: &str = r#"
    echo $$ > "$1/cgroup.procs"
    exec unshare --mount --cgroup sh -ec '
        mount -t tmpfs none /run
        mkdir -p /run/systemd/system
        mount -t tmpfs none /sys/fs/cgroup
        mount -t cgroup2 none /sys/fs/cgroup
        exec env -i HOME="$HOME" XDG_RUNTIME_DIR="$XDG_RUNTIME_DIR" /lib/systemd/systemd --user --log-target=console'
"#;

pub struct Managed {
    sandbox: Sandbox,
    manager: Child,
    cgroup: PathBuf,
    pub unit: String,
}

impl Managed {
    pub fn new() -> Self {
        Self::around(Sandbox::new())
    }

    pub fn around(mut sandbox: Sandbox) -> Self {
        let runtime = sandbox.work.with_file_name("runtime");
        sys::create_private_dir(&runtime).unwrap();
        sandbox.set("XDG_RUNTIME_DIR", runtime);
        let own = cgroup::of(std::process::id()).expect("a cgroup2 hierarchy");
        let cgroup = own.join(format!("sheepdog-test-{:x}", u64::from_ne_bytes(sys::random())));
        fs::create_dir(&cgroup).expect("a cgroup that may be divided");
        let unit = sandbox.json(&["service", "install", "--print"])["name"].as_str().unwrap().into();
        let managed = Self { manager: spawn(&sandbox, &cgroup), sandbox, cgroup, unit };
        managed.await_manager();
        managed
    }

    /// Kills the manager with all that it runs, and starts another, as a logout and a login would.
    pub fn log_in_again(&mut self) {
        self.end_manager();
        fs::create_dir(&self.cgroup).unwrap();
        self.manager = spawn(&self.sandbox, &self.cgroup);
        self.await_manager();
    }

    fn await_manager(&self) {
        let state = || finish(self.program("systemctl").args(["--user", "is-active", "default.target"]));
        until("the manager to start", || {
            assert!(crate::support::is_alive(self.manager.id()), "{}", self.read("manager.log"));
            state().code == 0
        });
    }

    fn end_manager(&mut self) {
        let _ = fs::write(self.cgroup.join("cgroup.kill"), "1");
        let _ = self.manager.wait();
        until("the manager's cgroup to go", || remove(&self.cgroup));
    }

    /// Whether the manager has the memory controller, which a machine may keep in a version 1 hierarchy.
    pub fn has_memory_controller(&self) -> bool {
        fs::read_to_string(self.cgroup.join("cgroup.controllers")).unwrap().contains("memory")
    }

    /// A program that sees the machine as the manager does.
    pub fn beside_manager(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.program("nsenter");
        command.args(["--mount", "--target", &self.manager.id().to_string()]).arg(program.as_ref());
        command
    }

    #[track_caller]
    pub fn service(&self, verb: &str) -> Outcome {
        let outcome = finish(self.beside_manager(SHEEPDOG).args(["service", verb]));
        outcome.expect(0, "");
        outcome
    }

    /// `systemctl --user` with these words, and then the unit's name.
    #[track_caller]
    pub fn systemctl(&self, words: &[&str]) -> String {
        output_of(self.beside_manager("systemctl").arg("--user").args(words).arg(&self.unit)).trim().into()
    }

    #[track_caller]
    pub fn property(&self, name: &str) -> String {
        self.systemctl(&["show", "--value", "--property", name])
    }

    /// Waits until the daemon that answers is the unit's main process, and returns its pid.
    #[track_caller]
    pub fn managed_daemon(&self) -> u32 {
        eventually("the unit's daemon to answer", || {
            let status = self.run(&["--json", "daemon", "status"]);
            let pid = (status.code == 0).then(|| as_pid(&status.json()["pid"]))?;
            (self.property("MainPID") == pid.to_string() && self.property("SubState") == "running")
                .then_some(pid)
        })
    }
}

fn spawn(sandbox: &Sandbox, cgroup: &Path) -> Child {
    let log = fs::File::create(sandbox.work.join("manager.log")).unwrap();
    let mut command = sandbox.program("sh");
    command.args(["-ec", START, "sh"]).arg(cgroup).stdout(Stdio::null()).stderr(log).spawn().unwrap()
}

fn remove(cgroup: &Path) -> bool {
    let inside = fs::read_dir(cgroup).into_iter().flatten().flatten().map(|entry| entry.path());
    inside.filter(|path| path.is_dir()).all(|part| remove(&part)) && fs::remove_dir(cgroup).is_ok()
}

impl Deref for Managed {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.read("manager.log"));
        }
        self.end_manager();
    }
}
