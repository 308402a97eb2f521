//! sheepdog as process 1 of a PID namespace.

use std::fs;
use std::process::Child;

use crate::output_of;
use crate::support::{Outcome, Process, SHEEPDOG, Sandbox, Signal, eventually, process, signal, until};

const IDLE: &str = "echo >> started; while :; do sleep 0.05; done";

struct Container<'a> {
    sandbox: &'a Sandbox,
    unshare: Child,
    /// Its process 1, as it is numbered out here.
    first: u32,
}

fn spawn(sandbox: &Sandbox, arguments: &[&str]) -> Child {
    let namespaces = ["--pid", "--mount-proc", "--fork", "--kill-child", SHEEPDOG];
    sandbox.program("unshare").args(namespaces).args(arguments).spawn().unwrap()
}

impl<'a> Container<'a> {
    fn start(sandbox: &'a Sandbox, arguments: &[&str]) -> Self {
        let unshare = spawn(sandbox, arguments);
        let first = eventually("process 1", || process::descendants(unshare.id(), |_| false).pop()).pid();
        Self { sandbox, unshare, first }
    }

    fn serve(sandbox: &'a Sandbox) -> Self {
        let container = Self::start(sandbox, &["daemon", "run"]);
        until("a daemon", || sandbox.run(&["daemon", "status"]).code == 0);
        container
    }

    #[track_caller]
    fn exec(&self, arguments: &[&str]) -> String {
        let namespaces = ["--pid", "--mount", "--wd", "--target", &self.first.to_string(), SHEEPDOG];
        output_of(self.sandbox.program("nsenter").args(namespaces).args(arguments))
    }

    /// The children of process 1, zombies included.
    fn children(&self) -> Vec<u32> {
        let listed = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.first)).unwrap();
        listed.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    fn end_with(self, ending: Signal) -> Outcome {
        signal(self.first, ending);
        Outcome::of(self.unshare)
    }
}

fn await_starts(sandbox: &Sandbox, count: usize) {
    until("the command to start", || sandbox.read("started").len() == count);
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn the_commands_code_and_output_are_the_containers() {
    let sandbox = Sandbox::new();
    for (script, code) in [("exit 0", 0), ("exit 7", 7), ("kill -SEGV $$", 139)] {
        let outcome =
            Outcome::of(spawn(&sandbox, &["run", "--", "sh", "-c", &format!("echo hello; {script}")]));
        assert_eq!((outcome.code, &*outcome.stdout), (code, "hello\n"), "{outcome:?}");
    }
    Outcome::of(spawn(&sandbox, &["run", "--", "no-such-program"])).expect(127, "not found");
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn term_lets_the_command_finish_and_its_own_code_is_returned() {
    for (trap, ending, code) in [("exit 0", Signal::TERM, 0), ("exit 9", Signal::INT, 9)] {
        let sandbox = Sandbox::new();
        let script = format!("trap 'echo farewell; {trap}' TERM; {IDLE}");
        let container = Container::start(&sandbox, &["run", "--", "sh", "-c", &script]);
        await_starts(&sandbox, 1);
        let outcome = container.end_with(ending);
        assert_eq!((outcome.code, &*outcome.stdout), (code, "farewell\n"), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn signals_that_mean_nothing_to_sheepdog_reach_the_command() {
    let sandbox = Sandbox::new();
    let script = format!("for s in USR1 USR2 QUIT; do trap \"echo $s >> heard\" $s; done; {IDLE}");
    let container = Container::start(&sandbox, &["run", "--name", "app", "--", "sh", "-c", &script]);
    await_starts(&sandbox, 1);
    container.exec(&["wait", "app", "--until", "working"]);
    for (sent, name) in [(Signal::USR1, "USR1"), (Signal::USR2, "USR2"), (Signal::QUIT, "QUIT")] {
        signal(container.first, sent);
        until(name, || sandbox.read("heard").contains(name));
    }
    assert_eq!(container.end_with(Signal::TERM).code, 143);
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn orphans_are_reaped() {
    let sandbox = Sandbox::new();
    let container = Container::start(&sandbox, &["run", "--", "sh", "-c", IDLE]);
    await_starts(&sandbox, 1);
    let target = container.first.to_string();
    let script = "for i in 1 2 3; do sleep 600 >/dev/null 2>&1 & done";
    output_of(sandbox.program("nsenter").args(["--pid", "--target", &target, "sh", "-c", script]));
    let orphans = eventually("three orphans", || {
        let is_orphan = |pid: &u32| Process::of(*pid).is_some_and(|found| found.name == "sleep");
        Some(container.children().into_iter().filter(is_orphan).collect::<Vec<_>>())
            .filter(|it| it.len() == 3)
    });
    orphans.iter().for_each(|orphan| signal(*orphan, Signal::KILL));
    until("the zombies to go", || !container.children().iter().any(|child| orphans.contains(child)));
    container.end_with(Signal::TERM);
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn a_killed_container_starts_again_on_the_same_home_with_one_agent() {
    let sandbox = Sandbox::new();
    let container = Container::start(&sandbox, &["run", "--set", "restart=always", "--", "sh", "-c", IDLE]);
    await_starts(&sandbox, 1);
    container.exec(&["wait", "sh", "--until", "working"]);
    container.end_with(Signal::KILL);
    Outcome::of(spawn(&sandbox, &["run", "--", "sh", "-c", "exit 5"])).expect(5, "");
    assert_eq!(sandbox.read("started").len(), 1);
}

#[test]
#[ignore = "needs root, for a PID namespace and script: run .ci/system"]
fn a_detach_does_not_end_the_container() {
    let sandbox = Sandbox::new();
    let line = "exec unshare --pid --mount-proc --fork --kill-child sheepdog run -- \
                sh -c 'until test -e go; do sleep 0.05; done; exit 6'";
    let mut script = sandbox.program("script");
    let mut terminal =
        script.args(["-qefc", line, "seen"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    let _keyboard = terminal.stdin.take();
    until("the detach", || {
        sandbox.run(&["detach", "sh"]);
        sandbox.read("seen").contains("detached from sh")
    });
    let is_waiting = |found: &Process| found.arguments().get(1).is_some_and(|verb| verb == "wait");
    until("process 1 to wait for the agent", || sandbox.processes().iter().any(is_waiting));
    sandbox.write("go", "");
    Outcome::of(terminal).expect(6, "");
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn a_container_of_agents_outlasts_its_daemon_and_brings_them_back_after_a_stop() {
    let sandbox = Sandbox::new();
    let container = Container::serve(&sandbox);
    container.exec(&[
        "start",
        "app",
        "--",
        "sh",
        "-c",
        &format!("trap 'echo > farewell; exit' TERM; {IDLE}"),
    ]);
    await_starts(&sandbox, 1);
    let daemon = container.children()[0];
    signal(daemon, Signal::KILL);
    until("the daemon to be reaped", || !container.children().contains(&daemon));
    container.exec(&["status", "app"]);
    assert_eq!(sandbox.read("started").len(), 1);

    container.end_with(Signal::TERM).expect(0, "");
    assert_eq!(sandbox.read("farewell"), "\n");
    let container = Container::serve(&sandbox);
    await_starts(&sandbox, 2);
    container.end_with(Signal::TERM).expect(0, "");
}

#[test]
#[ignore = "needs root, for a PID namespace: run .ci/system"]
fn a_daemon_that_cannot_start_fails_the_container() {
    let mut sandbox = Sandbox::new();
    let file = sandbox.write("file", "");
    sandbox.set("SHEEPDOG_HOME", file);
    Outcome::of(spawn(&sandbox, &["daemon", "run"])).expect(1, "cannot use");
}
