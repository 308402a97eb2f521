//! What outlives a run on purpose.

use sheepdog::sys::cgroup;

use crate::scene::{End, Held, IDLE, Scene};
use crate::support::{Process, Sandbox, until};

const ENDS: [End; 2] = [End::Stop, End::KeeperKilled];

/// Outlasts the grace, so that the end comes to killing.
const STUBBORN: &str = "(trap '' HUP TERM; sleep 602 & echo $! > stubborn)";

#[test]
fn a_kept_service_and_its_worker_survive_and_the_service_is_listed() {
    for (scene, end) in Scene::each_ending(&ENDS) {
        scene.write("serve.sh", "trap '' HUP; echo $$ > service; sleep 601 & echo $! > worker; wait");
        scene.launch(&["keep=['sh serve.*']"], &format!("sh serve.sh & {STUBBORN}; {IDLE}"));
        let (service, worker) =
            (scene.running("service", "sh serve.sh"), scene.running("worker", "sleep 601"));
        let stubborn = scene.running("stubborn", "sleep 602");
        scene.end(end);
        assert!(service.is_running() && worker.is_running() && !stubborn.is_alive());
        assert_eq!(scene.why_spared(&service).unwrap(), "kept by the rule `sh serve.*`");
        assert!(!scene.was_reaped(&service) && scene.run_cgroups().is_empty());
        if let Some(above) = &scene.cgroup {
            assert_eq!(cgroup::of(worker.0.pid()).unwrap(), above.0);
        }
    }
}

#[test]
fn a_tmux_server_and_its_pane_survive_and_the_server_is_listed() {
    if std::process::Command::new("tmux").arg("-V").output().is_err() {
        return eprintln!("skipped: tmux is not installed");
    }
    for (scene, end) in Scene::each_ending(&ENDS) {
        let tmux = "tmux -S tmux.sock -f /dev/null new-session -d 'echo $$ > pane; exec sleep 601'";
        scene.launch(&[], &format!("SHELL=/bin/sh {tmux}; {STUBBORN}; {IDLE}"));
        let (pane, stubborn) = (scene.running("pane", "sleep 601"), scene.running("stubborn", "sleep 602"));
        let server = Held(Process::of(pane.0.parent).unwrap());
        scene.end(end);
        assert!(server.is_running() && pane.is_running() && !stubborn.is_alive());
        assert_eq!(scene.why_spared(&server).unwrap(), "a server that other programs share");
        assert!(scene.run_cgroups().is_empty());
    }
}

/// Has a run start the real `program` by a `script` that leaves the server's pid in the file `server`.
fn a_real_server_survives(program: &str, script: &str) {
    if sheepdog::sys::find_program(program, std::env::var_os("PATH").as_deref(), "/".as_ref()).is_err() {
        return eprintln!("skipped: {program} is not installed");
    }
    for (scene, end) in Scene::each_ending(&[End::Stop]) {
        scene.launch(&[], &format!("{script}; {STUBBORN}; {IDLE}"));
        let stubborn = scene.running("stubborn", "sleep 602");
        let server = Held(Process::of(scene.pid_in("server")).unwrap());
        scene.end(end);
        assert!(server.is_running() && !stubborn.is_alive());
        assert_eq!(scene.why_spared(&server).unwrap(), "a server that other programs share");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a subreaper")]
fn a_screen_server_survives() {
    let script = r#"SCREENDIR=$PWD/screens screen -dm sh -c 'echo $PPID > server; exec sleep 601'"#;
    a_real_server_survives("screen", script);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a subreaper")]
fn an_ssh_agent_survives() {
    a_real_server_survives(
        "ssh-agent",
        r#"eval "$(ssh-agent -s -a agent.sock)"; echo $SSH_AGENT_PID > server"#,
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a subreaper")]
fn a_gpg_agent_survives() {
    let script = "mkdir -m 700 ~/.gnupg; gpg-connect-agent 'getinfo pid' /bye | sed -n 's/^D //p' > server";
    a_real_server_survives("gpg-connect-agent", script);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a subreaper")]
fn a_daemon_started_inside_a_run_survives_it_with_its_agents_and_what_they_kept() {
    for (scene, end) in Scene::each_ending(&ENDS) {
        let inner = Sandbox::new();
        scene.write("live.sh", format!("echo $$ > live; {IDLE}"));
        scene.write("ended.sh", format!("trap '' HUP; sleep 603 & echo $! > kept; {IDLE}"));
        let sheepdog = format!("SHEEPDOG_HOME='{}' sheepdog", inner.home.display());
        let starts = format!(
            r#"{sheepdog} start a -- sh live.sh; {sheepdog} start b --set "keep=['sleep 603']" -- sh ended.sh"#
        );
        scene.launch(&[], &format!("{starts}; {STUBBORN}; {IDLE}"));
        let (live, kept) = (scene.running("live", "sleep 600"), scene.running("kept", "sleep 603"));
        let (stubborn, daemon) = (scene.running("stubborn", "sleep 602"), inner.daemon_pid());
        inner.ok(&["stop", "b"]);
        let keeper = scene.keeper().pid();
        until("the outer keeper to inherit it", || Process::of(kept.0.pid()).unwrap().parent == keeper);
        scene.end(end);
        assert!(live.is_running() && kept.is_running() && !stubborn.is_alive());
        assert_eq!((inner.daemon_pid(), inner.pid("a")), (daemon, live.0.pid()));
        inner.ok(&["stop", "a"]);
        assert!(scene.run_cgroups().is_empty());
    }
}
