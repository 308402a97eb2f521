//! The watchdog, with systemd's own client.

use crate::lab::Lab;

#[test]
#[ignore = "needs systemd-notify: run lab/test"]
fn systemd_notify_is_heard_and_its_barrier_is_lifted() {
    let lab = Lab::new();
    // Each call ends with `BARRIER=1`, and fails if that is never acknowledged.
    let script =
        "systemd-notify --ready --status=serving && systemd-notify WATCHDOG=1 && echo heard; read line
                  systemd-notify WATCHDOG=trigger; sleep 600";
    lab.start_script("app", &["probe=watchdog"], script);
    lab.wait("app", "working");
    lab.wait_for_screen("app", "heard");
    assert_eq!(lab.status("app")["detail"], "serving");

    lab.ok(&["send", "app", "go on"]);
    assert_eq!(lab.nth_event("app", "remedy", 1)["data"]["why"], "it sent WATCHDOG=trigger");
}
