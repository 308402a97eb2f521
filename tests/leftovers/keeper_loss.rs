//! What the daemon finds after a keeper is killed, and what the keeper records for that.

use std::fs;
use std::time::{Duration, Instant};

use crate::scene::{End, IDLE, Scene};
use crate::support::until;

const LOSSES: [End; 2] = [End::KeeperKilled, End::BothKilled];

/// Leaves a child with no parent, no environment and no regard for TERM.
const ESCAPE: &str = "(trap '' HUP TERM; env -i sleep 601 & echo $! > escaped)";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs to read the variables of `sleep`")]
fn a_marked_child_that_was_never_recorded_is_reaped() {
    for end in LOSSES {
        let scene = Scene::without_cgroups();
        scene.launch(&[], &format!("(trap '' HUP TERM; sleep 601 & echo $! > escaped); {IDLE}"));
        let escaped = scene.running("escaped", "sleep 601");
        scene.await_record(&escaped);
        fs::remove_file(scene.dir().path().join("tree.json")).unwrap();
        scene.end(end);
        assert!(!escaped.is_alive() && scene.was_reaped(&escaped));
    }
}

#[test]
fn a_double_forked_child_with_no_environment_is_reaped_by_the_record() {
    for end in LOSSES {
        let scene = Scene::without_cgroups();
        scene.launch(&[], &format!("{ESCAPE}; echo started; {IDLE}"));
        let escaped = scene.running("escaped", "sleep 601");
        scene.await_record(&escaped);
        scene.end(end);
        assert!(!escaped.is_alive() && scene.was_reaped(&escaped));
        assert_eq!(sheepdog::process::tree::recorded(&scene.dir()), None);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn an_idle_agent_does_not_wake_its_keeper_and_the_next_activity_is_recorded() {
    let scene = Scene::without_cgroups();
    scene.launch(&[], &format!("read _; {ESCAPE}; echo started; {IDLE}"));
    let status = format!("/proc/{}/status", scene.keeper().pid());
    let sleeps = || {
        let status = fs::read_to_string(&status).unwrap();
        status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap().to_owned()
    };
    let mut last = (sleeps(), Instant::now());
    until("the keeper to sleep for three times the gap between records", || {
        if sleeps() != last.0 {
            last = (sleeps(), Instant::now());
        }
        last.1.elapsed() > Duration::from_secs(3)
    });
    scene.ok(&["send", "a", "go"]);
    scene.await_record(&scene.running("escaped", "sleep 601"));
    scene.end(End::Stop);
    assert_eq!(sheepdog::process::tree::recorded(&scene.dir()), None);
}
