//! Programs that go quiet, spin, or run too long, and a night in which everything was suspended.

use std::net::TcpListener;
use std::path::Path;

use crate::support::{Sandbox, Signal, is_alive, signal, until};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs to see what a thread waits for")]
fn a_program_blocked_on_a_silent_connection_is_stalled_with_its_peer_in_the_evidence() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "test -e again && exit; : >again; exec 3<>/dev/tcp/127.0.0.1/{port}; echo GET >&3; echo sent; read <&3"
    );
    sandbox.start("app", &["silence_timeout=2s"], &["bash", "-c", &script]);
    sandbox.wait("app", "done");
    assert_eq!(
        (sandbox.fields("app", "trouble.found", "trouble"), sandbox.remedies("app")),
        (vec!["stalled".into()], vec!["restart".into()])
    );
    let cause = sandbox.fields("app", "evidence", "cause").remove(0);
    assert!(cause.contains(&format!("silent connection to 127.0.0.1:{port}")), "{cause}");
}

#[test]
fn a_busy_loop_that_ignores_term_is_named_and_killed_after_the_grace() {
    let sandbox = Sandbox::new();
    let script = "test -e again && exit; trap '' TERM; : >again; echo spinning; while :; do :; done";
    sandbox.start_script("app", &["silence_timeout=2s", "stop_timeout=300ms"], script);
    sandbox.wait("app", "done");
    assert_eq!(sandbox.fields("app", "run.exited", "signal"), ["9", "null"]);
    assert!(sandbox.fields("app", "evidence", "cause")[0].starts_with("busy loop"));
}

#[test]
fn max_runtime_ends_a_run_with_evidence_and_code_124() {
    let sandbox = Sandbox::new();
    let arguments = [
        "run",
        "--name",
        "app",
        "--set",
        "max_runtime=500ms",
        "--",
        "sh",
        "-c",
        "while sleep 0.1; do echo busy; done",
    ];
    sandbox.run(&arguments).expect(124, "max_runtime");
    assert_eq!(sandbox.status("app")["phase"], "failed");
    assert_eq!(sandbox.json(&["evidence", "app"])[0]["reason"], "max_runtime");
}

#[test]
fn time_for_which_everything_was_suspended_counts_against_no_agent() {
    let (sandbox, clock) = (Sandbox::new(), Sandbox::new());
    sandbox.start_script(
        "app",
        &["silence_timeout=4s", "max_runtime=1h"],
        "while sleep 0.1; do echo tick; done",
    );
    sandbox.wait_for_screen("app", "tick");
    let daemon = sandbox.daemon_pid();
    let signal_all = |sent| {
        sandbox.processes().iter().for_each(|it| _ = crate::support::process::signal(&it.identity, sent))
    };

    signal_all(Signal::STOP);
    clock.start_script("clock", &["silence_timeout=7s", "recover=false"], "exec sleep 600");
    clock.nth_event("clock", "trouble.found", 1);
    signal(daemon, Signal::CONT);

    let explained = sandbox.json(&["explain", "app"]);
    assert_eq!(
        (explained["trouble"].as_str(), explained["deadlines"][0]["name"].as_str()),
        (None, Some("silence_timeout"))
    );
    signal_all(Signal::CONT);
    let ticks = || sandbox.ok(&["logs", "app"]).lines().count();
    let before = ticks();
    until("it to work on", || ticks() > before + 5);
    assert_eq!(sandbox.events("app", "trouble.found"), [""; 0]);
}

#[test]
fn an_agent_is_dumped_with_no_daemon_and_only_its_newest_dumps_are_kept() {
    let mut sandbox = Sandbox::new();
    sandbox.set("API_KEY", "canary-in-the-environment");
    sandbox.start_script("app", &["evidence_kept=2"], "echo on the screen; read line");
    sandbox.wait_for_screen("app", "on the screen");
    let pid = sandbox.pid("app");
    sandbox.ok(&["daemon", "stop"]);

    let dumps: Vec<_> = (0..3).map(|_| sandbox.json(&["dump", "app"])).collect();

    assert_eq!((sandbox.run(&["daemon", "status"]).code, is_alive(pid)), (3, true));
    let listed: Vec<_> =
        sandbox.json(&["evidence", "app"]).as_array().unwrap().iter().map(|it| it["path"].clone()).collect();
    assert_eq!(listed, [dumps[1]["path"].clone(), dumps[2]["path"].clone()]);
    assert_eq!(dumps[2]["cause"].as_str().unwrap().starts_with("reading stdin"), cfg!(target_os = "linux"));
    let folder = Path::new(dumps[2]["path"].as_str().unwrap());
    let text = |file: &Path| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    assert!(
        text(&folder.join("screen.txt")).contains("on the screen")
            && text(&folder.join("summary.txt")).contains("run.started")
    );
    assert!(
        !std::fs::read_dir(folder).unwrap().flatten().any(|file| text(&file.path()).contains("canary-in"))
    );
}

#[test]
fn a_child_that_takes_the_tree_far_over_max_memory_has_it_restarted() {
    let sandbox = Sandbox::new();
    let script = "test -e again && exit; : >again; dd if=/dev/zero bs=65536k count=1 | sleep 600";
    sandbox.start_script("app", &["max_memory=32MiB"], script);
    sandbox.wait("app", "done");
    assert_eq!(sandbox.fields("app", "trouble.found", "trouble"), ["over_memory"]);
    assert_eq!(sandbox.json(&["evidence", "app"])[0]["reason"], "over_memory");
}
