//! A program written for systemd's watchdog, using the `sd-notify` crate.

use std::io::BufRead;

use sd_notify::NotifyState;

use crate::support::{Sandbox, until};

/// Sends whatever notification each line of its terminal names.
fn be_the_service() {
    let mut timeout = 0;
    assert!(sd_notify::watchdog_enabled(false, &mut timeout));
    println!("the watchdog is {timeout} microseconds");
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let states = match line.as_str() {
            "ready" => vec![NotifyState::Ready, NotifyState::Status("serving")],
            "hurry" => vec![NotifyState::WatchdogUsec(100_000)],
            "extend" => vec![NotifyState::ExtendTimeoutUsec(4_000_000_000), NotifyState::Status("extended")],
            "trigger" => vec![NotifyState::WatchdogTrigger],
            "stopping" => vec![NotifyState::Stopping],
            _ => vec![NotifyState::Watchdog],
        };
        sd_notify::notify(false, &states).unwrap();
    }
}

/// Has this very test program run as the service, in a home too long for a socket's address.
fn service(test: &str) -> Option<Sandbox> {
    if std::env::var_os("BE_THE_SERVICE").is_some() {
        be_the_service();
        return None;
    }
    let (mut sandbox, program) =
        (Sandbox::with_home_named(&"long home ".repeat(20)), std::env::current_exe().unwrap());
    let command = [program.to_str().unwrap(), "--exact", &format!("watchdog::{test}"), "--nocapture"];
    sandbox.set("BE_THE_SERVICE", "1").start("app", &["probe=watchdog", "probe_timeout=10m"], &command);
    sandbox.wait_for_screen("app", "the watchdog is 600000000 microseconds");
    assert_eq!(sandbox.status("app")["phase"], "starting");
    sandbox.ok(&["send", "app", "ready", "--until", "working"]);
    Some(sandbox)
}

#[test]
fn its_status_shows_and_its_pings_are_replies_even_across_daemons() {
    let Some(sandbox) = service("its_status_shows_and_its_pings_are_replies_even_across_daemons") else {
        return;
    };
    let status = sandbox.status("app");
    assert_eq!(status["detail"], "serving");
    sandbox.ok(&["daemon", "stop"]);
    sandbox.ok(&["send", "app", "ping"]);
    until("a later reply", || sandbox.status("app")["last_reply"].as_str() > status["last_reply"].as_str());
    assert_eq!(sandbox.json(&["check", "app"])["responded"], true);

    sandbox.ok(&["send", "app", "extend"]);
    until("the extension", || {
        sandbox.json(&["explain", "app"])["deadlines"][0]["due_in"].as_f64() > Some(3000.)
    });
    sandbox.ok(&["send", "app", "stopping", "--until", "stopping"]);
}

#[test]
fn it_is_replaced_when_it_misses_the_timeout_that_it_asked_for() {
    let Some(sandbox) = service("it_is_replaced_when_it_misses_the_timeout_that_it_asked_for") else {
        return;
    };
    sandbox.ok(&["send", "app", "hurry"]);
    sandbox.nth_event("app", "run.started", 2);
    assert_eq!(sandbox.fields("app", "trouble.found", "why"), ["3 probes in a row went unanswered"]);
}

#[test]
fn it_is_replaced_at_once_when_it_triggers_the_watchdog() {
    let Some(sandbox) = service("it_is_replaced_at_once_when_it_triggers_the_watchdog") else { return };
    sandbox.ok(&["send", "app", "trigger"]);
    let evidence = sandbox.nth_event("app", "evidence", 1);
    sandbox.nth_event("app", "run.started", 2);
    assert_eq!(sandbox.fields("app", "remedy", "why")[0], "it sent WATCHDOG=trigger");
    assert!(
        std::path::Path::new(evidence["data"]["path"].as_str().unwrap())
            .join(sheepdog::process::evidence::DUMPED)
            .exists()
    );
}
