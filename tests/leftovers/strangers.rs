//! Processes that resemble a run's, and are never signalled.

use std::fs;

use serde_json::{Value, json};

use crate::scene::{End, Held, IDLE, Scene};
use crate::support::{Process, Signal, process};

/// Runs a command with the home's variables and more, and then checks that it was sent nothing.
fn with_decoy(scene: &Scene, variables: &[(&str, &str)], meanwhile: impl FnOnce(&Held)) {
    let mut child = scene.program("sleep").arg("600").envs(variables.iter().copied()).spawn().unwrap();
    let decoy = Held(Process::of(child.id()).unwrap());
    meanwhile(&decoy);
    assert!(decoy.is_running());
    // A fatal signal that was sent earlier would win.
    process::signal(&decoy.0.identity, Signal::USR1).unwrap();
    assert_eq!(sheepdog::sys::exit_of_status(child.wait().unwrap()).signal, Some(libc::SIGUSR1));
}

#[test]
fn a_decoy_with_the_same_command_line_and_agent_name_outlives_every_end() {
    for (scene, end) in Scene::each_ending(&[End::Stop, End::KeeperKilled, End::BothKilled]) {
        scene.launch(&[], &format!("(trap '' HUP TERM; sleep 600 & echo $! > own); {IDLE}"));
        let own = scene.running("own", "sleep 600");
        with_decoy(&scene, &[("SHEEPDOG_AGENT", "a")], |_| scene.end(end));
        assert!(!own.is_alive());
    }
}

#[test]
fn a_process_of_another_home_is_left_alone_even_with_the_same_run_id() {
    let scene = Scene::without_cgroups();
    scene.launch(&[], IDLE);
    let (run, other) = (sheepdog::process::tree::recorded(&scene.dir()).unwrap().0, scene.work.join("other"));
    let variables =
        [("SHEEPDOG_HOME", other.to_str().unwrap()), ("SHEEPDOG_AGENT", "a"), ("SHEEPDOG_RUN", &run.0)];
    with_decoy(&scene, &variables, |_| scene.end(End::KeeperKilled));
}

#[test]
fn a_process_that_has_a_recorded_pid_but_is_not_that_process_is_left_alone() {
    let scene = Scene::without_cgroups();
    scene.launch(&[], &format!("echo $$ > main; {IDLE}"));
    let main = scene.running("main", "sleep 600");
    scene.await_record(&main);
    with_decoy(&scene, &[], |decoy| {
        let path = scene.dir().path().join("tree.json");
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let mut earlier = decoy.0.identity.clone();
        earlier.start -= 1;
        record["descendants"] = json!([earlier]);
        fs::write(path, record.to_string()).unwrap();
        scene.end(End::KeeperKilled);
    });
}

#[test]
fn two_homes_with_an_agent_of_one_name_never_touch_each_others_processes() {
    let script =
        format!("(trap '' HUP; env -i sleep 601 & echo $! > child); echo $$ > main; echo up; {IDLE}");
    let other = Scene::without_cgroups();
    other.launch(&[], &script);
    let others = [other.running("main", "sleep 600"), other.running("child", "sleep 601")];
    other.await_record(&others[1]);
    for (scene, end) in Scene::each_ending(&[End::Stop, End::KeeperKilled]) {
        scene.launch(&[], &script);
        let own = scene.running("child", "sleep 601");
        scene.await_record(&own);
        scene.end(end);
        assert!(!own.is_alive() && others.iter().all(Held::is_running));
        fs::copy(other.dir().path().join("tree.json"), scene.dir().path().join("tree.json")).unwrap();
        assert_eq!(sheepdog::process::tree::recorded(&scene.dir()), None, "a copied record proves nothing");
    }
}
