//! Each cause, with a program that really is stuck that way, and healthy ones that must not be blamed.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Barrier, Mutex};

use sheepdog::sys::inspect::State;
use sheepdog::sys::process::Signal;

use crate::scene::{Folder, Running, Scene, assert_has, until};

fn evidence_of(scene: &Scene, arguments: &[&str]) -> Folder {
    let stuck = scene.stuck(arguments).asleep();
    scene.dump(stuck.pid())
}

#[test]
fn two_threads_that_hold_each_others_locks_are_deadlocked_though_a_third_is_well() {
    let scene = Scene::new();
    let folder = evidence_of(&scene, &["deadlock"]);
    folder.blames("threads deadlocked on locks: thread ");
    assert_has(&folder.cause, ", which waits for ");
}

#[test]
fn a_thread_that_takes_its_own_lock_again_is_deadlocked() {
    assert_has(&evidence_of(&Scene::new(), &["relock"]).cause, "waits for a lock that it holds itself");
}

/// This is what Python's locks are.
#[test]
fn threads_that_all_wait_on_semaphores_are_deadlocked() {
    evidence_of(&Scene::new(), &["semaphores"]).blames("threads deadlocked on locks: all 2 threads");
}

/// The test runs itself again to be the stuck program.
#[test]
fn rust_threads_that_hold_each_others_locks_are_deadlocked_though_a_third_is_well() {
    if std::env::var_os("STUCK").is_some() {
        let _ = rustix::process::set_ptracer(rustix::process::PTracer::Any);
        let (locks, both) = ([Mutex::new(()), Mutex::new(())], Barrier::new(2));
        let take = |first: usize| drop((locks[first].lock(), both.wait(), locks[1 - first].lock()));
        std::thread::scope(|scope| {
            scope.spawn(|| take(0));
            scope.spawn(|| take(1));
            println!("ready 0");
            std::thread::sleep(std::time::Duration::from_secs(600));
        });
    }
    let scene = Scene::new();
    let mut command = scene.command(std::env::current_exe().unwrap());
    let stuck = Running::start(command.env("STUCK", "1").args(["rust_threads_that", "--nocapture"])).asleep();
    let folder = scene.dump(stuck.pid());
    folder.blames("threads deadlocked on locks: 2 threads wait for 2 different locks");
    assert_has(&folder.text("stacks.txt"), "dumps::causes::rust_threads_that");
}

#[test]
fn a_spin_is_a_busy_loop_and_its_stack_says_where() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["spin"]);
    let folder = scene.dump(stuck.pid());
    folder.blames(&format!("busy loop: thread {}", stuck.pid()));
    assert_has(&folder.text("stacks.txt"), "0  spin_for_ever");
}

#[test]
fn a_stopped_process_is_stopped_by_a_signal_whatever_it_was_doing() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["spin"]);
    stuck.signal(Signal::STOP);
    until(|| stuck.is_all(State::Stopped));
    scene.dump(stuck.pid()).blames("stopped by a signal");
}

#[test]
fn a_silent_connection_is_named_with_its_peer_in_a_read_and_in_an_event_loop() {
    let scene = Scene::new();
    for mode in ["connection", "spinner"] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = server.local_addr().unwrap();
        let stuck = scene.stuck(&[mode, &peer.port().to_string()]).asleep();
        let folder = scene.dump(stuck.pid());
        folder.blames(&format!("waiting on a silent connection to {peer}"));
        assert_has(&folder.text("summary.txt"), &format!(" to {peer}, "));
    }
}

#[test]
fn a_wait_for_a_child_names_its_command() {
    let scene = Scene::new();
    let stuck = scene.stuck(&["parent"]).asleep();
    let expected = format!("waiting for a child: `stuck parent` (pid {})", stuck.detail);
    assert_eq!(scene.dump(stuck.pid()).cause, expected);
}

#[test]
fn behind_a_launcher_the_stuck_child_is_named_and_dumped() {
    let scene = Scene::new();
    let scripts = [
        "./stuck deadlock; true",
        "./stuck deadlock & wait",
        "./stuck deadlock | cat",
        "exec 3>&1; out=$(./stuck deadlock 4>&1 >&3; true)",
        "sh -c './stuck deadlock; true'; true",
    ];
    for script in scripts {
        let launcher = scene.shell(script).asleep();
        let folder = scene.dump(launcher.pid());
        folder.blames("waiting for a child: `./stuck deadlock`");
        assert_has(&folder.cause, "; that child: threads deadlocked on locks");
        assert_has(&folder.text("stacks.txt"), "take_both_locks");
    }
}

#[test]
fn a_read_of_stdin_is_named() {
    assert_eq!(evidence_of(&Scene::new(), &["stdin"]).cause, "reading stdin, a pipe");
}

#[test]
fn a_process_whose_main_thread_has_exited_is_still_read() {
    let scene = Scene::new();
    let folder = evidence_of(&scene, &["leaderless"]);
    folder.blames("reading stdin");
    assert_has(&folder.text("stacks.txt"), "read_input");
}

#[test]
fn a_write_to_a_full_pipe_is_named_with_who_does_not_read_it() {
    let scene = Scene::new();
    let launcher = scene.shell("while :; do echo line; done | ./stuck sleep").asleep();
    let cause = scene.dump(launcher.pid()).cause;
    assert_has(&cause, "blocked writing to a full pipe: stdout, which `./stuck sleep` (pid ");
}

#[test]
fn a_file_lock_of_any_sort_is_named_with_its_holder() {
    let scene = Scene::new();
    for how in ["flock", "posix", "ofd"] {
        let holder = scene.stuck(&["hold", how, how]);
        let waiter = scene.stuck(&["lock", how, how]).asleep();
        let (file, pid) = (scene.path(how).canonicalize().unwrap(), holder.pid());
        let expected = format!(
            "waiting for a file lock on {}, held by `stuck hold {how} {how}` (pid {pid})",
            file.display()
        );
        assert_eq!(scene.dump(waiter.pid()).cause, expected);
    }
}

#[test]
fn a_file_lock_whose_taker_has_exited_is_traced_to_the_process_that_still_has_it() {
    let scene = Scene::new();
    let holder = scene.stuck(&["inherit", "file"]);
    let waiter = scene.stuck(&["lock", "flock", "file"]).asleep();
    assert_has(
        &scene.dump(waiter.pid()).cause,
        &format!("held by `stuck inherit file` (pid {})", holder.pid()),
    );
}

#[test]
fn an_uninterruptible_wait_is_named_and_still_has_a_stack() {
    let scene = Scene::new();
    let folder = evidence_of(&scene, &["vfork"]);
    folder.blames("uninterruptible I/O");
    assert_has(&folder.text("stacks.txt"), "vfork");
}

#[test]
fn healthy_waits_are_unknown_rather_than_guessed_at() {
    let scene = Scene::new();
    for arguments in [&["sleep"][..], &["pool", "4"], &["reader"]] {
        evidence_of(&scene, arguments).blames("unknown");
    }
}

#[test]
fn an_idle_server_with_a_quiet_client_is_unknown() {
    let scene = Scene::new();
    let server = scene.stuck(&["server"]).asleep();
    scene.dump(server.pid()).blames("unknown");
    let mut client = TcpStream::connect(("127.0.0.1", server.detail as u16)).unwrap();
    client.write_all(b"hi").unwrap();
    client.read_exact(&mut [0; 5]).unwrap();
    let server = server.asleep();
    scene.dump(server.pid()).blames("unknown");
}
