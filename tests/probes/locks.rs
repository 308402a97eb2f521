//! The classifier, on sheepdog's own locks and on other tools'.

use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, as_pid, is_alive, kill_and_wait, until};

fn classify(sandbox: &Sandbox, contents: impl AsRef<[u8]>) -> (i32, Value) {
    sandbox.write("lock", contents);
    let outcome = sandbox.run(&["lock", "lock", "--json"]);
    (outcome.code, outcome.json())
}

fn verdict(code: i32, state: &str, pid: impl Into<Value>) -> (i32, Value) {
    (code, json!({"state": state, "pid": pid.into()}))
}

#[test]
fn a_live_pid_is_running_however_its_file_was_saved() {
    let (sandbox, pid) = (Sandbox::new(), std::process::id());
    let utf16: Vec<u8> = format!("\u{feff}{pid}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spellings = [
        format!("{pid}"),
        format!("\u{feff}  {pid}\r\n"),
        format!("{pid}\n/var/lib/postgresql\n5432\n"),
        format!(r#"{{"host": "here", "pid": {pid}}}"#),
        format!(r#"{{"pid": "{pid}", "started_at": "{}"}}"#, jiff::Timestamp::now()),
    ];
    for contents in spellings.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(classify(&sandbox, &contents), verdict(0, "running", pid), "{contents:?}");
    }
    assert!(!sandbox.home.exists(), "it needs no daemon");
}

#[test]
fn no_file_is_stopped_and_one_that_cannot_be_read_is_stale_with_no_pid() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(&["lock", "nothing"]), verdict(3, "stopped", Value::Null).1);
    Outcome::of(sandbox.program("mkfifo").arg("fifo").spawn().unwrap());
    for path in [".", "fifo"] {
        assert_eq!(sandbox.json(&["lock", path]), verdict(3, "stale", Value::Null).1);
    }
    for contents in ["", "soon", "{\"pid\": ", "{}", "[1]", &"1".repeat(2 << 20)] {
        assert_eq!(classify(&sandbox, contents), verdict(3, "stale", Value::Null));
    }
}

#[test]
fn a_zombie_a_dead_pid_and_one_that_names_no_process_are_stale() {
    let (sandbox, mut child) = (Sandbox::new(), Command::new("true").spawn().unwrap());
    until("a zombie", || !is_alive(child.id()));
    assert_eq!(classify(&sandbox, child.id().to_string()), verdict(3, "stale", child.id()));
    child.wait().unwrap();
    for pid in [child.id().into(), 0, -1, 1i64 << 32 | 1] {
        assert_eq!(classify(&sandbox, pid.to_string()), verdict(3, "stale", pid));
    }
}

#[test]
fn a_process_younger_than_its_file_or_its_started_at_is_a_reused_pid() {
    let (sandbox, pid) = (Sandbox::new(), std::process::id());
    assert_eq!(
        classify(&sandbox, json!({"pid": pid, "started_at": "2020-01-01T00:00:00+02:00"}).to_string()).0,
        3
    );
    let file = std::fs::File::options().append(true).open(sandbox.write("lock", pid.to_string())).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_hours(24)).unwrap();
    assert_eq!(sandbox.json(&["lock", "lock"]), verdict(3, "stale", pid).1);
}

#[test]
fn an_agent_s_lock_follows_its_run_with_the_daemon_down() {
    let sandbox = Sandbox::new();
    sandbox.start_script("app", &[], "trap '' HUP; exec sleep 600");
    let (path, status) = (sandbox.home.join("agents/app/running.lock"), sandbox.status("app"));
    let state = || sandbox.json(&["lock", path.to_str().unwrap()])["state"].clone();
    sandbox.ok(&["daemon", "stop"]);
    assert_eq!(state(), "running");

    let mut from_another_boot: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    from_another_boot["boot"] = "another".into();
    assert_eq!(classify(&sandbox, from_another_boot.to_string()).1["state"], "stale");

    kill_and_wait(as_pid(&status["keeper_pid"]));
    let _ = crate::support::Process::of(as_pid(&status["pid"])).map(|found| kill_and_wait(found.pid()));
    assert_eq!(state(), "stale");

    // With its socket's name taken no daemon can start, and `ls` reads the store and the locks.
    std::fs::create_dir(sandbox.home.join("daemon.sock")).unwrap();
    assert_eq!(sandbox.json(&["ls"])[0]["state"], "stale");
    assert!(sandbox.run(&["status", "app"]).expect(3, "last stored").stdout.contains("🟡 stale"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn a_pid_that_has_passed_to_another_process_is_stale_and_never_signalled() {
    let sandbox = Sandbox::new();
    let in_namespace = |script: &str| {
        let arguments =
            ["--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script];
        sandbox.program("unshare").args(arguments).spawn().map(Outcome::of)
    };
    if !in_namespace("echo 9 >/proc/sys/kernel/ns_last_pid").is_ok_and(|outcome| outcome.code == 0) {
        return eprintln!("skipped: choosing a pid needs a pid namespace, which this user may not create");
    }
    let outcome = in_namespace(
        r#"
        field() { sheepdog status app --json | sed "s/.*\"$1\":\([0-9]*\).*/\1/"; }
        sheepdog start app --set restart=never -- sleep 600
        agent=$(field pid) keeper=$(field keeper_pid)
        sheepdog daemon stop
        kill -9 "$keeper" "$agent"
        while test -e "/proc/$agent"; do sleep 0.05; done
        echo $((agent - 1)) >/proc/sys/kernel/ns_last_pid
        sleep 600 &
        test $! = "$agent"
        sheepdog lock "$SHEEPDOG_HOME/agents/app/running.lock" || true
        sheepdog stop app
        sheepdog start app
        sheepdog stop app
        grep -q 'State:.S' "/proc/$agent/status" && echo spared
        "#,
    );
    let outcome = outcome.unwrap();
    assert!(outcome.stdout.starts_with("stale") && outcome.stdout.ends_with("spared\n"), "{outcome:?}");
}
