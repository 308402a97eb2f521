//! A cgroup for each run, where one is delegated.

use std::fs;

use sheepdog::sys::cgroup;

use crate::scene::{End, Held, IDLE, Scene, TestCgroup};
use crate::support::Process;

#[test]
fn a_run_begins_in_a_cgroup_of_its_own_that_goes_with_it() {
    let Some(scene) = Scene::with_cgroups() else { return };
    scene.launch(&[], &format!("sleep 601 & echo $! > child; {IDLE}"));
    let child = scene.running("child", "sleep 601");
    assert_eq!(scene.run_cgroups(), [cgroup::of(child.0.pid()).unwrap()]);
    assert_eq!(cgroup::of(scene.keeper().pid()).unwrap(), scene.cgroup.as_ref().unwrap().0);
    scene.end(End::Stop);
    assert!(scene.run_cgroups().is_empty());
}

#[test]
fn a_run_that_cannot_start_leaves_no_cgroup() {
    let Some(scene) = Scene::with_cgroups() else { return };
    scene.write("broken", "#!/no/such/interpreter\n");
    let script = "chmod +x broken && exec sheepdog start a -- ./broken";
    let outcome = crate::support::Outcome::of(scene.program("sh").args(["-c", script]).spawn().unwrap());
    assert!(outcome.stderr.contains("cannot execute") && scene.run_cgroups().is_empty(), "{outcome:?}");
}

#[test]
fn membership_alone_is_proof_even_in_a_cgroup_that_the_run_made() {
    for end in [End::Stop, End::BothKilled] {
        let Some(scene) = Scene::with_cgroups() else { return };
        scene.launch(&[], IDLE);
        let inner = scene.run_cgroups()[0].join("inner");
        let mut child = scene.program("sleep").arg("601").env_clear().spawn().unwrap();
        let member = Held(Process::of(child.id()).unwrap());
        fs::create_dir(&inner).unwrap();
        fs::write(inner.join("cgroup.procs"), child.id().to_string()).unwrap();
        scene.end(end);
        assert!(!member.is_alive() && scene.was_reaped(&member) && scene.run_cgroups().is_empty());
        child.wait().unwrap();
    }
}

#[test]
fn another_runs_cgroup_inside_this_one_is_not_killed_with_it() {
    let Some(scene) = Scene::with_cgroups() else { return };
    scene.launch(&[], &format!("trap '' TERM; echo $$ > main; {IDLE}"));
    let main = scene.running("main", "sleep 600");
    let inner = scene.run_cgroups()[0].join("sheepdog-run-another");
    let mut child = scene.program("sleep").arg("601").spawn().unwrap();
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("cgroup.procs"), child.id().to_string()).unwrap();
    scene.end(End::Stop);
    assert!(!main.is_alive() && child.try_wait().unwrap().is_none());
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn root_divides_no_cgroup_that_is_not_marked_as_delegated() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: it takes root");
    }
    let Ok(unmarked) = TestCgroup::create().inspect_err(|why| eprintln!("skipped: {why}")) else { return };
    let scene = Scene::within(Some(unmarked));
    scene.launch(&[], IDLE);
    assert!(scene.run_cgroups().is_empty());
}
