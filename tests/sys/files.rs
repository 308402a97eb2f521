//! Files, locks and programs.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::Path;

use sheepdog::state::home;
use sheepdog::sys::{self, shell};

use crate::puppet::{self, Puppet};
use crate::support::{SHEEPDOG, Sandbox, built};

#[test]
fn a_private_directory_can_be_used_by_its_user() {
    let sandbox = Sandbox::new();
    let dir = sandbox.work.join("a b/é");
    sys::create_private_dir(&dir).unwrap();
    sys::create_private_dir(&dir).unwrap();
    sys::make_private(&dir).unwrap();
    assert_eq!(sys::privacy(&dir).unwrap(), sys::Privacy::Private);
    assert!(sys::is_writable(&dir) && !sys::is_writable(&dir.join("nothing")));
    assert!(sys::free_space(&dir).unwrap().bytes > 0);
    sys::sync_dir(&dir).unwrap();
}

#[test]
fn a_file_is_told_from_a_later_one_at_its_path() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("file", "first");
    let first = File::open(&path).unwrap();
    assert!(sys::is_at(&first, &path) && sys::is_same_file(&first, &File::open(&path).unwrap()));
    fs::rename(&path, sandbox.work.join("moved")).unwrap();
    assert!(!sys::is_at(&first, &path));
    home::write_durably(&path, b"second").unwrap();
    assert!(!sys::is_at(&first, &path) && !sys::is_same_file(&first, &File::open(&path).unwrap()));
    home::write_atomically(&path, b"third").unwrap();
    assert_eq!(sandbox.read("file"), "third");
}

#[test]
fn a_lock_names_its_holder_and_is_free_once_that_is_killed() {
    let sandbox = Sandbox::new();
    let (path, other) = (sandbox.work.join("held"), sandbox.write("other", ""));
    let holder = Puppet::start(puppet::command("lock held, pid ready, wait").current_dir(&sandbox.work));
    let pid = sandbox.pid_in("ready");
    assert!(home::try_lock(&path).unwrap().is_none());
    assert!(sys::holds_lock(pid, &path));
    assert!(!sys::holds_lock(pid, &other) && !sys::holds_lock(std::process::id(), &path));
    drop(holder);
    crate::support::until("the lock to be free", || home::try_lock(&path).unwrap().is_some());
}

#[test]
fn a_directory_has_one_holder_at_a_time_and_nothing_is_added_to_it() {
    let sandbox = Sandbox::new();
    let [first, second] = [(); 2].map(|()| sys::lock_of_dir(&sandbox.work).unwrap());
    assert!(first.try_lock().is_ok() && second.try_lock().is_err());
    assert_eq!(fs::read_dir(&sandbox.work).unwrap().count(), 0);
}

#[test]
fn a_memory_file_holds_what_is_written_to_it() {
    let (mut file, mut text) = (sys::memory_file().unwrap(), String::new());
    file.try_clone().unwrap().write_all(b"kept").unwrap();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    assert_eq!(text, "kept");
}

#[test]
fn a_program_is_found_by_its_name_on_the_path_and_never_in_the_directory_alone() {
    let (sandbox, built) = (Sandbox::new(), built());
    let beside = built.parent().unwrap();
    let search_path = std::env::join_paths([&*sandbox.work, beside]).unwrap();
    let found = sys::find_program("sheepdog", Some(&search_path), &sandbox.work).unwrap();
    assert_eq!(sys::file_id(&found), sys::file_id(SHEEPDOG.as_ref()));
    assert_eq!(sys::program_name(found.to_str().unwrap()), "sheepdog");
    assert!(sys::find_program("./sheepdog", None, beside).is_ok());

    let error =
        |program, dir| sys::find_program(program, Some(sandbox.work.as_ref()), dir).unwrap_err().kind();
    sandbox.write("notes.txt", "");
    assert_eq!(error("sheepdog", beside), ErrorKind::NotFound);
    assert_eq!(error("./notes.txt", &sandbox.work), ErrorKind::PermissionDenied);
}

#[test]
fn a_hook_s_line_runs_a_program_from_a_path_with_a_space() {
    let sandbox = Sandbox::new();
    let program =
        sandbox.write("Ann O'Neil/notes", "").with_file_name(Path::new(SHEEPDOG).file_name().unwrap());
    fs::hard_link(SHEEPDOG, &program).or_else(|_| fs::copy(SHEEPDOG, &program).map(drop)).unwrap();
    let output = shell::command(&shell::hook_line(&program, "--version")).output().unwrap();
    assert!(output.stdout.starts_with(b"sheepdog "), "{output:?}");
    assert_eq!(shell::command("exit 3").status().unwrap().code(), Some(3));
}
