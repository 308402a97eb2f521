//! The target is left as it was found.

use std::process::Stdio;

use rustix::process::{Pid, WaitOptions};
use sheepdog::sys::inspect::{self, State};
use sheepdog::sys::process::{self, Signal};

use crate::scene::{Running, Scene, assert_has, names_in, until};

/// Whether its parent, which is this test, has been told of a stop or a continue since it last asked.
fn parent_was_told(target: &Running) -> bool {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
    rustix::process::waitpid(Pid::from_raw(target.pid() as i32), options).unwrap().is_some()
}

#[test]
fn neither_the_target_nor_its_parent_notices_a_dump() {
    let scene = Scene::new();
    let mut witness = scene.stuck(&["witness"]).asleep();
    assert_has(&scene.dump(witness.pid()).text("stacks.txt"), "epoll");
    assert!(!parent_was_told(&witness));
    let mut heard = witness.ask("still here");
    if std::env::consts::ARCH != "x86_64" && heard == "interrupted" {
        heard = witness.line();
    }
    assert_eq!(heard, "still here");
}

#[test]
fn a_stopped_target_stays_stopped_and_does_not_run_meanwhile() {
    let scene = Scene::new();
    let witness = scene.stuck(&["witness"]).asleep();
    witness.signal(Signal::STOP);
    until(|| parent_was_told(&witness));
    // It would exit on this as soon as it ran.
    witness.signal(Signal::USR1);
    assert_has(&scene.dump(witness.pid()).text("stacks.txt"), "  main  ");
    assert!(witness.is_all(State::Stopped));
    assert!(!parent_was_told(&witness));
    witness.signal(Signal::CONT);
    until(|| process::Process::of(witness.pid()).is_none());
}

#[test]
fn a_blocked_write_is_not_cut_short() {
    let scene = Scene::new();
    let writer = scene.stuck(&["pipe"]).asleep();
    let before = inspect::threads(writer.pid(), false);
    let folder = scene.dump(writer.pid());
    folder.blames("blocked writing to a full pipe");
    assert_has(&folder.text("stacks.txt"), "  main  ");
    assert_eq!(inspect::threads(writer.pid(), false), before);
}

#[test]
fn no_signal_is_lost_to_a_dump() {
    let scene = Scene::new();
    let mut target = scene.stuck(&["signals"]);
    for _ in 0..5 {
        assert!(scene.dump(target.pid()).path.join("process.dmp").exists());
    }
    assert_eq!(target.ask("how many?"), "lost 0");
}

#[test]
fn a_capture_that_is_killed_leaves_the_target_running_and_no_folder_in_part() {
    let scene = Scene::new();
    let pool = scene.stuck(&["pool", "300"]).asleep();
    let mut capture = scene.dump_command(None, pool.pid()).stdout(Stdio::null()).spawn().unwrap();
    let mut dumpers = Vec::new();
    until(|| {
        dumpers = process::descendants(capture.id(), |_| true);
        let is_tracing = dumpers.iter().any(|dumper| inspect::threads(dumper.pid(), false).len() > 1);
        is_tracing || capture.try_wait().unwrap().is_some()
    });
    capture.kill().unwrap();
    capture.wait().unwrap();
    until(|| dumpers.iter().all(|dumper| process::Process::find(&dumper.identity).is_none()));
    until(|| pool.is_all(State::Sleeping));

    scene.dump(pool.pid());
    for name in names_in(&scene.out()) {
        assert_eq!(names_in(&scene.out().join(&name)).len(), 4, "{name}");
        assert!(!name.starts_with('.'), "{name}");
    }
}

#[test]
fn a_dumper_that_hangs_is_given_up_on_and_the_target_released() {
    let scene = Scene::new();
    let pool = scene.stuck(&["pool", "300"]).asleep();
    // Again if the dumper was too quick to be caught.
    until(|| {
        let mut capture = scene.dump_command(None, pool.pid()).stdout(Stdio::null()).spawn().unwrap();
        until(|| {
            for dumper in process::descendants(capture.id(), |_| true) {
                if inspect::threads(dumper.pid(), false).len() > 1 {
                    process::signal(&dumper.identity, Signal::STOP).unwrap();
                }
            }
            capture.try_wait().unwrap().is_some()
        });
        let newest = sheepdog::process::evidence::list(&scene.out()).pop().unwrap();
        std::fs::read_to_string(newest.path.join("summary.txt"))
            .unwrap()
            .contains("the dumper was given up on")
    });
    until(|| pool.is_all(State::Sleeping));
}

#[test]
fn dumps_of_one_process_at_once_all_succeed() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["pool", "20"]).asleep();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_eq!(scene.dump(stuck.pid()).text("stacks.txt").matches("await_work").count(), 21)
            });
        }
    });
    assert_eq!(names_in(&scene.out()).len(), 3);
}

/// Without git, the loop takes and drops a lock file as git does.
#[test]
fn a_loop_of_commits_sees_no_failure() {
    let scene = Scene::new();
    let mut committer = scene.shell(
        "if git init -q repository 2>/dev/null; then
           cd repository; commit() { git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -q --allow-empty -m x; }
         else
           commit() { (set -C; : >index.lock) && rm index.lock; }
         fi
         failures=0; echo ready 0
         until [ -e \"$HOME.stop\" ]; do commit || failures=$((failures + 1)); done
         echo $failures failures",
    );
    for _ in 0..5 {
        scene.dump(committer.pid());
    }
    std::fs::create_dir(scene.path("home.stop")).unwrap();
    assert_eq!(committer.line(), "0 failures");
}
