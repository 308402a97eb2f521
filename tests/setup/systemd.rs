//! The unit, under a real `systemd --user`.

use std::fs;

use sheepdog::state::home::Home;
use sheepdog::sys::cgroup;

use crate::manager::Managed;
use crate::support::{Process, Sandbox, Signal, eventually, is_alive, kill_and_wait, signal, until};
use crate::{COUNTER, copy_of_sheepdog, files_below, finish, output_of};

/// An agent that counts, and the proof that nothing has disturbed it.
struct Counter(u32);

impl Counter {
    fn start(sandbox: &Sandbox) -> Self {
        sandbox.start_script("counter", &[], COUNTER);
        Self(sandbox.pid("counter"))
    }

    /// It uses no command that would start a daemon.
    #[track_caller]
    fn goes_on(&self, sandbox: &Sandbox) {
        let log = || fs::read_to_string(sandbox.home.join("agents/counter/output.log")).unwrap_or_default();
        let before = log().lines().count();
        until("more lines", || log().lines().count() > before + 2);
        let log = log();
        let lines = log.lines().filter_map(|line| line.split_once("line ")).take(before + 1);
        assert!(lines.map(|(_, number)| number.trim().parse::<usize>().unwrap()).eq(1..=before + 1), "{log}");
        assert!(is_alive(self.0));
    }

    #[track_caller]
    fn is_supervised(&self, sandbox: &Sandbox) {
        self.goes_on(sandbox);
        assert_eq!((sandbox.pid("counter"), sandbox.events("counter", "run.started").len()), (self.0, 1));
    }
}

fn guard(managed: &Managed) -> Option<Process> {
    sheepdog::guard::guard_of(&Home::at(&managed.home).unwrap())
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn restarting_the_unit_costs_no_agent_and_no_output() {
    let managed = Managed::new();
    managed.service("install");
    let (counter, first) = (Counter::start(&managed), managed.managed_daemon());
    assert!(cgroup::of(counter.0).unwrap().parent().unwrap().ends_with(&managed.unit));
    managed.systemctl(&["restart"]);
    assert_ne!(managed.daemon_pid(), first);
    counter.is_supervised(&managed);
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn a_stopped_unit_leaves_its_agents_and_waits_for_a_person() {
    let managed = Managed::new();
    managed.service("install");
    let counter = Counter::start(&managed);
    let stops: [&dyn Fn() -> String; 2] =
        [&|| managed.systemctl(&["stop"]), &|| managed.ok(&["daemon", "stop"])];
    for stop in stops {
        stop();
        // This is what a hook starts.
        managed.ok(&["daemon", "run", "--on-demand"]);
        counter.goes_on(&managed);
        assert_eq!(managed.property("ActiveState"), "inactive");
        assert!(guard(&managed).is_none() && managed.run(&["daemon", "status"]).code == 3);

        counter.is_supervised(&managed);
        assert_eq!(managed.daemon_pid().to_string(), managed.property("MainPID"));
    }
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn a_killed_daemon_comes_back_inside_the_unit_with_or_without_its_guard() {
    let managed = Managed::new();
    managed.service("install");
    let counter = Counter::start(&managed);
    for has_guard in [true, false] {
        let (daemon, guard) = (managed.managed_daemon(), eventually("a guard", || guard(&managed)));
        if !has_guard {
            signal(daemon, Signal::STOP);
            kill_and_wait(guard.pid());
        }
        kill_and_wait(daemon);
        assert_ne!(managed.managed_daemon(), daemon);
        counter.is_supervised(&managed);
    }
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn stopping_a_frozen_daemon_is_not_undone_as_a_crash() {
    let managed = Managed::new();
    managed.service("install");
    signal(managed.managed_daemon(), Signal::STOP);
    managed.ok(&["daemon", "stop"]);
    assert!(["dead", "failed"].contains(&&*managed.property("SubState")));
    assert_eq!(managed.run(&["daemon", "status"]).code, 3);
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn an_upgrade_keeps_the_agents_and_the_daemon_in_the_unit() {
    let managed = Managed::new();
    let installed = copy_of_sheepdog(&managed, "bin");
    output_of(managed.beside_manager(&installed).args(["service", "install"]));
    let (counter, old) = (Counter::start(&managed), managed.managed_daemon());
    copy_of_sheepdog(&managed, "bin");
    finish(managed.program(&installed).args(["doctor", "--fix"]));
    assert_ne!(managed.managed_daemon(), old);
    counter.is_supervised(&managed);
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn a_kill_in_one_agent_harms_no_other() {
    let managed = Managed::new();
    managed.service("install");
    let (counter, daemon) = (Counter::start(&managed), managed.managed_daemon());
    managed.start_script("hog", &[], "sleep 600 & echo $! > child; wait; exec sleep 600");
    let hog = managed.pid("hog");
    // Killing for memory takes a memory controller, which a test cannot count on. These are the signals
    // that the kernel and systemd-oomd send, and the policy that systemd would then follow.
    kill_and_wait(managed.pid_in("child"));
    assert_eq!(managed.property("OOMPolicy"), "continue");
    counter.is_supervised(&managed);
    assert_eq!(managed.pid("hog"), hog);

    fs::write(cgroup::of(hog).unwrap().join("cgroup.kill"), "1").unwrap();
    managed.nth_event("hog", "run.started", 2);
    counter.is_supervised(&managed);
    assert_eq!(managed.managed_daemon(), daemon);
}

/// systemd-oomd passes over a cgroup whose `memory.oom.group` or `memory.current` it cannot read.
#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn each_run_has_the_memory_controller_however_the_daemon_is_restarted() {
    let managed = Managed::new();
    if !managed.has_memory_controller() {
        return eprintln!("skipped: the tests' cgroup hands no memory controller down");
    }
    managed.service("install");
    let counter = Counter::start(&managed);
    let changes: [&dyn Fn(); 4] = [
        &|| (),
        &|| _ = managed.systemctl(&["restart"]),
        &|| kill_and_wait(managed.managed_daemon()),
        &|| _ = output_of(managed.beside_manager("systemctl").args(["--user", "daemon-reload"])),
    ];
    for change in changes {
        change();
        managed.managed_daemon();
        let run = cgroup::of(counter.0).unwrap();
        assert!(run.file_name().unwrap().to_string_lossy().starts_with("sheepdog-run-"));
        assert_eq!(fs::read_to_string(run.join("memory.oom.group")).unwrap(), "0\n");
        until("its memory to be counted", || {
            fs::read_to_string(run.join("memory.current")).unwrap() != "0\n"
        });
        counter.is_supervised(&managed);
    }
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn no_process_stays_in_the_unit_itself_where_it_would_keep_the_controller_from_the_runs() {
    let managed = Managed::new();
    managed.service("install");
    managed.start_script(
        "a",
        &[r#"keep=["sleep 601"]"#],
        "setsid sleep 601 & echo $! > kept; exec sleep 600",
    );
    let (kept, run) = (managed.pid_in("kept"), cgroup::of(managed.pid("a")).unwrap());
    until("what is kept to run", || Process::of(kept).unwrap().arguments() == ["sleep", "601"]);
    let own = cgroup::of(managed.managed_daemon()).unwrap();
    managed.ok(&["stop", "a"]);
    assert_eq!(own, run.with_file_name("sheepdog-own"));
    assert_eq!(cgroup::of(kept).unwrap(), run.with_file_name("sheepdog-spared"));
    assert_eq!(fs::read_to_string(run.with_file_name("cgroup.procs")).unwrap(), "");
    assert!(!run.exists());
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn the_service_takes_over_from_a_daemon_on_demand_and_hands_back() {
    let managed = Managed::new();
    let (counter, on_demand) = (Counter::start(&managed), managed.daemon_pid());
    managed.service("install").expect(0, "loginctl enable-linger");
    let daemon = managed.managed_daemon();
    assert!(!is_alive(on_demand));
    assert_eq!(managed.systemctl(&["is-enabled"]), "enabled");
    counter.is_supervised(&managed);

    managed.service("remove");
    assert!(!is_alive(daemon) && is_alive(managed.daemon_pid()));
    assert_eq!(managed.property("LoadState"), "not-found");
    assert_eq!(files_below(&managed.user_home().join(".config")), [""; 0]);
    counter.is_supervised(&managed);
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn the_next_login_brings_the_agents_back_with_no_command() {
    let mut managed = Managed::new();
    managed.service("install");
    managed.start_script("worker", &[], "echo $$ >> runs; exec sleep 600");
    until("the first run", || managed.read("runs").lines().count() == 1);
    managed.log_in_again();
    until("the second run", || managed.read("runs").lines().count() == 2);
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn paths_may_hold_what_is_special_to_systemd() {
    for dir in ["my 100%h $HOME ${PATH}; é", r#"o'brien's "%n" \n $$ $HOME"#] {
        let managed = Managed::around(Sandbox::with_home_named(dir));
        let installed = copy_of_sheepdog(&managed, dir);
        output_of(managed.beside_manager(&installed).args(["service", "install"]));
        assert_eq!(fs::read_link(format!("/proc/{}/exe", managed.managed_daemon())).unwrap(), installed);
        managed.systemctl(&["stop"]);
        assert!(managed.home.join("daemon.stopped").exists() && managed.property("Result") == "success");
        let verdict =
            managed.beside_manager("systemd-analyze").args(["--user", "verify", &managed.unit]).spawn();
        assert_eq!(crate::support::Outcome::of(verdict.unwrap()).expect(0, "").stderr, "");
    }
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn a_unit_is_found_where_the_manager_would_not_look() {
    let mut sandbox = Sandbox::new();
    let elsewhere = sandbox.work.join("settings");
    sandbox.set("XDG_CONFIG_HOME", &elsewhere);
    let managed = Managed::around(sandbox);
    managed.service("install");
    managed.managed_daemon();
    managed.service("remove");
    assert!(
        files_below(&elsewhere).is_empty() && files_below(&managed.user_home().join(".config")).is_empty()
    );
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn a_service_that_cannot_start_leaves_nobody_without_a_daemon() {
    let managed = Managed::new();
    let installed = copy_of_sheepdog(&managed, "bin");
    output_of(managed.beside_manager(&installed).args(["service", "install"]));
    managed.ok(&["daemon", "stop"]);
    fs::remove_file(installed).unwrap();
    Counter::start(&managed).is_supervised(&managed);
    assert!(fs::read_to_string(managed.home.join("daemon.log")).unwrap().contains("without the service"));
}

#[test]
#[ignore = "needs root and systemd: run .ci/system"]
fn uninstall_leaves_no_service_and_no_process() {
    let managed = Managed::new();
    managed.service("install");
    output_of(managed.beside_manager(crate::support::SHEEPDOG).args(["uninstall", "--purge"]));
    assert_eq!(managed.property("LoadState"), "not-found");
    assert!(managed.processes().is_empty() && !managed.home.exists());
}
