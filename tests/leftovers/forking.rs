//! Children that keep forking while they are being killed.

use std::fs::File;

use crate::scene::{End, IDLE, Scene};
use crate::support::{Outcome, until};

fn start_hopper(scene: &Scene, command: &str) {
    scene.write("hopper.c", include_str!("hopper.c"));
    Outcome::of(scene.program("cc").args(["-o", "hopper", "hopper.c"]).spawn().unwrap()).expect(0, "");
    scene.launch(&[], &format!("{command} & {IDLE}"));
    scene.pid_in("hopper.pid");
    assert!(!is_lock_free(scene));
}

fn is_lock_free(scene: &Scene) -> bool {
    File::open(scene.work.join("held")).unwrap().try_lock().is_ok()
}

#[test]
fn a_chain_that_hops_pids_is_gone_when_its_run_is() {
    for command in ["env -i ./hopper stay", "env -i ./hopper setsid"] {
        for scene in Scene::each() {
            start_hopper(&scene, command);
            scene.end(End::Stop);
            assert!(is_lock_free(&scene), "{command}");
        }
    }
}

#[test]
fn a_chain_that_hops_pids_is_ended_by_its_marker_after_the_keeper_is_killed() {
    let scene = Scene::without_cgroups();
    start_hopper(&scene, "./hopper setsid");
    scene.end(End::BothKilled);
    // A link that is exiting shows no marker a moment before it lets go of the lock.
    until("the lock to be free", || is_lock_free(&scene));
}

#[test]
fn a_chain_with_no_environment_is_ended_by_its_cgroup_after_the_keeper_is_killed() {
    let Some(scene) = Scene::with_cgroups() else { return };
    start_hopper(&scene, "env -i ./hopper setsid");
    scene.end(End::BothKilled);
    assert!(is_lock_free(&scene) && scene.run_cgroups().is_empty());
}

#[test]
fn a_loop_that_ignores_term_and_replaces_its_child_is_gone_with_every_child() {
    for (scene, end) in Scene::each_ending(&[End::Stop, End::KeeperKilled]) {
        let child = r#"sh -c 'trap "" HUP; echo $$ > child; exec sleep 600'"#;
        let replace = format!("trap : TERM HUP; for _ in $(seq 500); do {child}; done");
        scene.write("loop.sh", replace);
        scene.launch(&[], &format!("sh loop.sh & {IDLE}"));
        scene.pid_in("child");
        scene.end(end);
        let left = scene.processes().into_iter().filter(|found| ["sh", "sleep"].contains(&&*found.name));
        assert_eq!(left.count(), 0);
    }
}

#[test]
fn a_kept_server_that_sheds_orphans_does_not_hold_its_run_open() {
    for (scene, end) in Scene::each_ending(&[End::Stop, End::KeeperKilled]) {
        let shed = r#"sh -c 'trap "" TERM; sleep 0.1 &'; sleep 0.01"#;
        scene
            .write("shed.sh", format!("trap '' HUP; echo $$ > server; while [ -e server ]; do {shed}; done"));
        scene.launch(&["keep=['sh shed.sh']"], &format!("sh shed.sh & {IDLE}"));
        let server = scene.running("server", "sh shed.sh");
        scene.end(end);
        assert!(server.is_running());
    }
}
