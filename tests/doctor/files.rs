use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use sheepdog::state::spool::ADVISORY_CAPACITY;
use sheepdog::state::store::aside;

use crate::scene::{self, home};
use crate::support::{SHEEPDOG, Sandbox, is_alive, steady, until};
use crate::{Report, clinic, examine, fix, unprivileged};

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn spool_an_event(sandbox: &Sandbox) {
    sandbox.configure("");
    sandbox.ok(&["daemon", "stop"]);
    scene::hook(sandbox, &[], &json!({"hook_event_name": "Stop", "session_id": "s"})).expect(0, "");
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let sandbox = clinic();
    sandbox.configure("[daemon]\nevents_kep = \"1d\"\n");
    fix(&sandbox).has("settings", "fail", &["config.toml", "events_kept"]);
}

#[test]
fn a_damaged_store_is_set_aside_and_running_agents_are_adopted_with_the_same_pid() {
    let damages: [fn(&Sandbox); 3] = [
        |sandbox| fs::write(home(sandbox).store(), [0xee; 8192]).unwrap(),
        |sandbox| scene::damage(sandbox, "agents"),
        |sandbox| scene::damage(sandbox, "events_by_agent"),
    ];
    for damage in damages {
        let sandbox = clinic();
        sandbox.start("a", &[], &["sleep", "600"]);
        let agent = sandbox.pid("a");
        scene::lose_daemon(&sandbox);
        damage(&sandbox);
        let damaged = fs::read(home(&sandbox).store()).unwrap();
        examine(&sandbox).has("store", "fail", &["damaged", "--fix"]);
        fix(&sandbox).did("adopted 1 running agent").has("store", "warn", &["set aside"]).has(
            "daemon",
            "ok",
            &[],
        );

        let aside = aside::list(&home(&sandbox).store());
        assert!(aside.len() == 1 && fs::read(&aside[0]).unwrap() == damaged);
        assert!(scene::own_alerts(&sandbox).concat().contains("the store is damaged"));
        assert_eq!(sandbox.pid("a"), agent);
        sandbox.ok(&["stop", "a"]);
        assert!(!is_alive(agent));
    }
}

#[test]
fn damage_that_a_running_daemon_has_not_met_is_fixed_and_records_are_kept() {
    let sandbox = clinic();
    sandbox.start("a", &[], &["sleep", "600"]);
    sandbox.ok(&["pause", "a"]);
    let before = sandbox.status("a");
    sandbox.ok(&["daemon", "stop"]);
    scene::open_store(&sandbox).execute_batch("CREATE TABLE unread (it)").unwrap();
    scene::damage(&sandbox, "unread");
    sandbox.ok(&["daemon", "start"]);
    fix(&sandbox).did("set the damaged store aside").has("daemon", "ok", &["running"]);
    assert_eq!(steady(sandbox.status("a")), steady(before));
}

#[test]
fn fixing_a_store_starts_no_daemon_that_nothing_needs() {
    let sandbox = clinic();
    sandbox.configure("");
    fs::write(home(&sandbox).store(), [0xee; 8192]).unwrap();
    fix(&sandbox).did("set the damaged store aside");
    assert!(sandbox.processes().is_empty() && !home(&sandbox).stop_marker().exists());
}

#[test]
fn a_store_from_a_newer_release_is_not_taken_for_damaged() {
    let sandbox = clinic();
    sandbox.configure("");
    scene::open_store(&sandbox).pragma_update(None, "user_version", 999).unwrap();
    fix(&sandbox).has("store", "fail", &["newer", "upgrade"]);
    assert!(aside::list(&home(&sandbox).store()).is_empty());
}

#[test]
fn a_store_that_is_locked_is_not_taken_for_damaged() {
    let sandbox = clinic();
    sandbox.configure("");
    let holder = scene::open_store(&sandbox);
    holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
    fix(&sandbox).has("store", "unknown", &["locked"]);
}

#[test]
fn waiting_events_are_reported_and_fix_has_them_stored() {
    let sandbox = clinic();
    spool_an_event(&sandbox);
    examine(&sandbox).has("spool", "warn", &["1 event waiting", "--fix"]);
    fix(&sandbox).has("spool", "ok", &["empty"]);
    assert_eq!(sandbox.fields("claude-s", "hook", "event"), ["Stop"]);
}

#[test]
fn a_full_spool_is_reported() {
    let sandbox = clinic();
    spool_an_event(&sandbox);
    let entry = |number: usize| home(&sandbox).spool().join(format!("{number}.json"));
    // Links are far cheaper than files, up to the limit that some file systems put on them.
    for number in 0..ADVISORY_CAPACITY {
        fs::hard_link(entry(number - number % 1000), entry(number))
            .or_else(|_| fs::write(entry(number), ""))
            .unwrap();
    }
    examine(&sandbox).has("spool", "fail", &["full", "--fix"]);
}

#[test]
fn an_event_that_a_running_daemon_has_left_for_long_is_reported() {
    let sandbox = clinic();
    spool_an_event(&sandbox);
    let entry = home(&sandbox).spool().read_dir().unwrap().next().unwrap().unwrap().path();
    fs::File::open(&entry).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::rename(&entry, sandbox.work.join("event")).unwrap();
    scene::guarded(&sandbox);
    let holder = scene::open_store(&sandbox);
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    fs::rename(sandbox.work.join("event"), &entry).unwrap();
    examine(&sandbox).has("spool", "warn", &["1 event waiting, the oldest for"]);
}

#[test]
fn an_unwritable_spool_is_reported_and_fixed() {
    let sandbox = clinic();
    sandbox.configure("");
    fs::create_dir(home(&sandbox).spool()).unwrap();
    set_mode(&home(&sandbox).spool(), 0o500);
    let doctor = |flags: &[&str]| Report::of(&mut unprivileged(&sandbox, SHEEPDOG), flags);
    doctor(&[]).has("spool", "fail", &["cannot write", "--fix"]);
    doctor(&["--fix"]).has("spool", "ok", &[]);
}

#[test]
fn an_event_that_was_set_aside_is_reported_and_kept() {
    let sandbox = clinic();
    spool_an_event(&sandbox);
    fs::write(home(&sandbox).spool().join("torn.json"), "{\"id\":").unwrap();
    until("the alert", || scene::own_alerts(&sandbox).concat().contains("cannot be read"));
    fix(&sandbox).has("spool", "warn", &["1 event set aside", "spool.aside"]);
}

#[test]
fn stale_locks_are_removed_and_live_ones_are_not() {
    let sandbox = clinic();
    ["live", "reused", "torn"].into_iter().for_each(|name| sandbox.start(name, &[], &["sleep", "600"]));
    let lock = |name: &str| home(&sandbox).agent(&name.parse().unwrap()).running_lock();
    sandbox.ok(&["stop", "reused", "torn"]);
    let stranger = json!({"pid": std::process::id(), "start": 1, "boot": crate::support::process::boot_id()});
    fs::write(lock("reused"), stranger.to_string()).unwrap();
    fs::write(lock("torn"), "{\"pid").unwrap();
    examine(&sandbox).has("locks", "warn", &["`reused`, `torn`", "--fix"]);
    fix(&sandbox).did("removed 2 stale locks").has("locks", "ok", &[]);
    assert_eq!(["live", "reused", "torn"].map(|name| lock(name).exists()), [true, false, false]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn a_disk_that_is_filling_up_warns_and_a_full_one_fails() {
    scene::on_a_disk("size=12m", |sandbox| {
        let doctor = || Report::of(sandbox.program(SHEEPDOG).env("PATH", &sandbox.work), &[]);
        doctor().has("disk", "warn", &["only 12.0 MiB", "make room"]).has("claude", "ok", &["not on PATH"]);
        scene::fill_disk(sandbox);
        doctor().has("disk", "fail", &["make room"]).has("spool", "fail", &["being lost"]);
    });
}

#[test]
fn a_home_or_an_environment_that_others_can_read_is_closed() {
    let sandbox = clinic();
    sandbox.start("a", &[], &["sleep", "600"]);
    set_mode(&sandbox.home, 0o755);
    set_mode(&home(&sandbox).agent(&"a".parse().unwrap()).environment(), 0o644);
    examine(&sandbox).has("permissions", "fail", &["home is open", "environment is open", "--fix"]);
    fix(&sandbox).has("permissions", "ok", &[]);
}

#[test]
fn a_home_of_another_users_is_reported() {
    let sandbox = clinic();
    sandbox.configure("");
    if std::os::unix::fs::chown(&sandbox.home, Some(65533), None).is_err() {
        return eprintln!("skipped: this user cannot give a directory away");
    }
    fix(&sandbox).has("permissions", "fail", &["another user"]);
}
