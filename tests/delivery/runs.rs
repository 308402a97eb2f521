//! Runs outlast the loss of a keeper and of the machine, and never double.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::scene;
use crate::support::{Outcome, SHEEPDOG, Sandbox, as_pid, is_alive, kill_and_wait, until};

/// Only KILL ends it. Its children share its lock, so a run that starts beside any of them says so.
const STUBBORN: &str = "
    trap '' HUP TERM
    exec 9> held
    flock -n 9 || echo $$ >> doubled
    setsid sleep 600 & echo $! >> pids
    echo $$ >> pids
    while :; do sleep 600; done
";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs flock and setsid")]
fn a_killed_keeper_costs_one_restart_and_leaves_nothing_of_the_old_run() {
    for is_daemon_down in [false, true] {
        let sandbox = Sandbox::new();
        let pids = || sandbox.read("pids").lines().map(|pid| pid.parse().unwrap()).collect::<Vec<u32>>();
        sandbox.start_script("a", &["stop_timeout=300ms"], STUBBORN);
        until("the first run", || pids().len() == 2);
        let keeper = as_pid(&sandbox.status("a")["keeper_pid"]);
        if is_daemon_down {
            scene::lose_daemon(&sandbox);
        }
        kill_and_wait(keeper);
        sandbox.nth_event("a", "run.started", 2);
        until("the second run", || pids().len() == 4);

        assert_eq!(pids().into_iter().map(is_alive).collect::<Vec<_>>(), [false, false, true, true]);
        assert_eq!(sandbox.read("doubled"), "");
        assert_eq!((sandbox.remedies("a"), sandbox.pid("a")), (vec!["restart".into()], pids()[3]));
    }
}

#[test]
fn after_a_reboot_only_background_agents_come_back() {
    let sandbox = Sandbox::new();
    sandbox.start("background", &["restart=never"], &["sleep", "600"]);
    sandbox.start("stopped", &["restart=always"], &["sleep", "600"]);
    sandbox.ok(&["stop", "stopped"]);
    let arguments = ["run", "--name", "foreground", "--set", "restart=always", "--", "sleep", "600"];
    let mut run = sandbox.command(&arguments).spawn().unwrap();
    sandbox.nth_event("foreground", "run.started", 1);
    scene::freeze(run.id());
    scene::cut_power(&sandbox);
    run.wait().unwrap();
    let sql = "UPDATE meta SET value = 'an earlier boot' WHERE key = 'boot'";
    assert_eq!(scene::open_store(&sandbox).execute(sql, []), Ok(1));

    sandbox.ok(&["daemon", "start"]);
    sandbox.nth_event("background", "run.started", 2);
    assert_eq!(sandbox.status("background")["state"], "running");
    for name in ["foreground", "stopped"] {
        sandbox.wait(name, "stopped");
        assert_eq!(sandbox.status(name)["state"], "stopped");
        assert_eq!(sandbox.events(name, "run.started").len(), 1);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setpriv")]
fn the_local_socket_refuses_another_user() {
    let sandbox = Sandbox::new();
    let as_nobody = |program: &std::path::Path, arguments: &[&str]| {
        let mut command = sandbox.program("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(program).args(arguments);
        Outcome::of(command.spawn().unwrap())
    };
    let (daemon, _) = scene::guarded(&sandbox);
    let program = scene::install(SHEEPDOG, sandbox.work.join("sheepdog"), "755");
    // With the modes out of the way, only the daemon's own check is left.
    for path in
        [sandbox.home.parent().unwrap(), &sandbox.work, &sandbox.home, &scene::home(&sandbox).socket()]
    {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    if as_nobody(&program, &["--version"]).code != 0 {
        return eprintln!("skipped: this user cannot become another");
    }
    assert_eq!(as_nobody(&program, &["daemon", "status"]).expect(1, "does not answer").stdout, "");
    assert_eq!(sandbox.daemon_pid(), daemon);
}
