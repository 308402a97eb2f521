//! The probes that sheepdog sends, and `check` and `recover`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::json;

use crate::support::{Outcome, Sandbox, is_alive, until};

const BRISK: &str = "probe_interval=100ms";

/// Only a `check` sends a second probe.
const ON_REQUEST: &str = "probe_interval=1h";

/// Waits until the agent has answered a probe, after which its silence counts.
fn await_first_answer(sandbox: &Sandbox, name: &str) {
    until("a first answer", || sandbox.status(name)["last_reply"].is_string());
}

#[test]
fn a_failing_command_leads_to_one_dump_a_kill_and_a_cooldown_that_outlasts_the_daemon() {
    let sandbox = Sandbox::new();
    let well = sandbox.write("well", "");
    sandbox.start_script(
        "app",
        &[BRISK, "probe=exec:test -e well -o ! -e seen-$SHEEPDOG_PID && touch seen-$SHEEPDOG_PID"],
        "exec sleep 600",
    );
    await_first_answer(&sandbox, "app");
    let first = sandbox.pid("app");

    // From here each run answers its first probe and no other.
    std::fs::remove_file(well).unwrap();
    let alert = sandbox.nth_event("app", "alert", 1);
    assert!(alert["data"]["message"].as_str().unwrap().contains("cooldown"), "{alert}");
    sandbox.ok(&["daemon", "stop"]);

    let check = sandbox.run(&["check", "app", "--json"]);
    assert_eq!(
        (check.code, &check.json()["should_force_kill"], &check.json()["in_cooldown"]),
        (3, &json!(true), &json!(true))
    );
    sandbox.run(&["recover", "app"]).expect(3, "cooldown");
    assert_eq!((sandbox.remedies("app"), is_alive(first)), (vec!["kill".into(), "restart".into()], false));
    assert_eq!(sandbox.status("app")["force_kill_count"], 1);
    let folders = sandbox.fields("app", "evidence", "path");
    assert_eq!(
        folders
            .iter()
            .filter(|folder| std::path::Path::new(folder).join(sheepdog::process::evidence::DUMPED).exists())
            .count(),
        2,
        "one for each run"
    );

    sandbox.ok(&["recover", "app", "--force"]);
    assert_eq!(sandbox.status("app")["force_kill_count"], 2);
}

#[test]
fn a_probe_that_never_succeeds_is_reported_and_kills_nothing() {
    let sandbox = Sandbox::new();
    sandbox.start_script("wrong", &[BRISK, "probe=exec:false"], "exec sleep 600");
    sandbox.start_script("missing", &[BRISK, "probe=exec:/no/such/probe"], "exec sleep 600");
    until("many misses", || sandbox.status("wrong")["consecutive_failures"].as_u64() > Some(10));
    for name in ["wrong", "missing"] {
        sandbox.nth_event(name, "alert", 1);
        let alerts = sandbox.fields(name, "alert", "message");
        assert!(alerts.len() == 1 && alerts[0].contains("is not working"), "{alerts:?}");
        assert_eq!(sandbox.remedies(name), [""; 0]);
    }
    assert_eq!(sandbox.status("missing")["consecutive_failures"], 0);
    assert_eq!(sandbox.status("wrong")["probe_answered"], false);
    assert!(sandbox.ok(&["status", "wrong"]).contains("never answered in this run"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn parallel_checks_share_one_probe_and_count_one_miss() {
    let sandbox = Sandbox::new();
    sandbox.start_script(
        "app",
        &[ON_REQUEST, "probe=exec:echo >>probes; ! test -p gate || ! cat gate"],
        "exec sleep 600",
    );
    await_first_answer(&sandbox, "app");
    Outcome::of(sandbox.program("mkfifo").arg("gate").spawn().unwrap());

    let checks: Vec<_> =
        (0..8).map(|_| sandbox.command(&["check", "app", "--json"]).spawn().unwrap()).collect();
    let is_waiting = |check: &std::process::Child| {
        std::fs::read_to_string(format!("/proc/{}/wchan", check.id()))
            .is_ok_and(|wait| wait.contains("unix_stream"))
    };
    until("every check to have asked", || checks.iter().all(is_waiting));
    sandbox.status("app");
    sandbox.write("gate", "");

    for check in checks.into_iter().map(Outcome::of) {
        assert_eq!(
            (check.code, &check.json()["responded"], &check.json()["consecutive_failures"]),
            (0, &json!(false), &json!(1))
        );
    }
    assert_eq!(sandbox.read("probes"), "\n\n");
}

#[test]
fn a_probe_that_hangs_is_a_miss_and_is_ended_before_the_next() {
    let sandbox = Sandbox::new();
    sandbox.start_script(
        "app",
        &[ON_REQUEST, "probe_timeout=200ms", "probe=exec:sleep 600 & echo $! >>probes; wait"],
        "exec sleep 600",
    );
    let first = sandbox.pid_in("probes");
    until("a miss", || sandbox.status("app")["consecutive_failures"] == 1);
    assert!(sandbox.json(&["check", "app"])["error"].as_str().unwrap().contains("no reply within 200ms"));
    until("the first probe to be gone", || !is_alive(first));
    sandbox.ok(&["stop", "app"]);
    until("every probe to be gone", || {
        sandbox.read("probes").lines().all(|pid| !is_alive(pid.parse().unwrap()))
    });
}

#[test]
fn http_answers_with_a_status_under_400_and_ignores_proxies() {
    let (listener, status) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU16::new(200)));
    let (address, served) = (listener.local_addr().unwrap(), status.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let status = served.load(Ordering::SeqCst);
            let _ =
                write!(stream, "HTTP/1.1 {status} X\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n");
        }
    });
    let mut sandbox = Sandbox::new();
    sandbox.set("http_proxy", "http://proxy.invalid");
    sandbox.start_script("app", &[ON_REQUEST, &format!("probe=http://{address}/health")], "exec sleep 600");
    await_first_answer(&sandbox, "app");
    for (code, responded) in [(302, true), (503, false), (204, true)] {
        status.store(code, Ordering::SeqCst);
        assert_eq!(sandbox.json(&["check", "app"])["responded"], responded, "{code}");
    }
}

#[test]
fn recover_spares_an_agent_that_answers_and_replaces_one_that_does_not() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.start_script(
        "app",
        &[ON_REQUEST, &format!("probe=tcp:{}", listener.local_addr().unwrap())],
        "exec sleep 600",
    );
    let first = sandbox.pid("app");
    sandbox.run(&["recover", "app"]).expect(3, "answers its probe");
    assert!(is_alive(first));

    drop(listener);
    // A child that another test is forking may hold the port for a moment longer.
    until("the port to close", || sandbox.json(&["check", "app"])["responded"] == false);
    sandbox.ok(&["recover", "app"]);
    assert!(!is_alive(first) && is_alive(sandbox.pid("app")));
    assert!(
        sandbox.nth_event("app", "evidence", 1)["seq"].as_u64()
            < sandbox.nth_event("app", "remedy", 1)["seq"].as_u64()
    );
}

#[test]
fn check_needs_a_probe_and_a_run() {
    let sandbox = Sandbox::new();
    sandbox.start_script("plain", &[], "exec sleep 600");
    sandbox.run(&["check", "plain"]).expect(1, "has no probe");
    sandbox.start_script("over", &["probe=exec:true"], "true");
    sandbox.wait("over", "done");
    sandbox.run(&["check", "over"]).expect(3, "not running");
}
