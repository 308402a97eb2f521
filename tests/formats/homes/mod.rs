//! Homes that releases have written, each of which this one must open whole.
//!
//! A home is kept as a machine that lost power would leave it, beside what its release said was in it.

mod moving;
mod writing;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sheepdog::state::home::Home;
use sheepdog::state::store::record::Record;
use sheepdog::state::store::views::stored_views;

use crate::covers;
use crate::support::{Sandbox, eventually, until};

const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/homes");

/// What the queries printed, in a kept home.
const ANSWERS: &str = "answers.json";

/// All that these tests need of a CLI: it says how it was launched, and waits.
const CLI: &str = "#!/bin/sh\necho \"launched with $* and $MARK\"\nexec sleep 600\n";

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let cli = sandbox.write("bin/claude", CLI);
    fs::set_permissions(&cli, fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.set("PATH", format!("{}/bin:/usr/bin:/bin", sandbox.work.display()));
    sandbox
}

fn answers(sandbox: &Sandbox) -> Value {
    let agents = sandbox.json(&["ls", "--all"]);
    let logs = each(&agents).filter(|agent| agent["watched"] == false).map(|agent| text(&agent["name"]));
    json!({
        "logs": logs.map(|name| (name, sandbox.ok(&["logs", name]))).collect::<Value>(),
        "agents": agents,
        "subagents": sandbox.json(&["subagents"]),
        "slots": sandbox.json(&["slot", "ls"]),
        "alerts": sandbox.json(&["alerts", "ls"]),
        "evidence": sandbox.json(&["evidence"]),
        "token": sandbox.ok(&["daemon", "token"]),
        "events": sandbox.all_events(),
    })
}

#[track_caller]
fn each(list: &Value) -> impl Iterator<Item = &Value> {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is not a list"));
    assert!(!items.is_empty());
    items.iter()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn only(value: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| (key, value[key].clone())).collect()
}

#[track_caller]
fn assert_among(new: &Value, old: &Value) {
    assert!(each(new).any(|new| covers(new, old)), "{old:#} is not among {new:#}");
}

fn assert_opens_whole(kept: &Path) {
    let sandbox = sandbox();
    // Every pid in the home now belongs to this process, which has nothing to do with it.
    let mut bystander = sandbox.program("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    moving::unpack(kept, &sandbox, bystander.id());
    let old: Value = serde_json::from_slice(&fs::read(sandbox.home.join(ANSWERS)).unwrap()).unwrap();
    for agent in each(&old["agents"]).filter(|agent| agent["keeper_pid"].is_u64() && agent["pid"].is_u64()) {
        let lock = sandbox.home.join("agents").join(text(&agent["name"])).join("running.lock");
        let verdict = sandbox.json(&["lock", lock.to_str().unwrap()]);
        assert_eq!(verdict, json!({"state": "stale", "pid": bystander.id()}));
    }
    let letters = sandbox.json(&["alerts", "ls"]);
    each(&old["alerts"])
        .for_each(|letter| assert_among(&letters, &only(letter, "id message receiver state")));

    fs::write(sandbox.user_home().join("told"), "").unwrap();
    sandbox.ok(&["daemon", "start"]);
    each(&old["agents"]).for_each(|agent| assert_goes_on(&sandbox, agent));
    for letter in each(&old["alerts"]).filter(|letter| letter["state"] == "pending") {
        let told = || fs::read_to_string(sandbox.user_home().join("told")).unwrap();
        until("a waiting alert to arrive", || told().contains(text(&letter["id"])));
    }
    assert_nothing_is_lost(&answers(&sandbox), &old);
    let log = fs::read_to_string(sandbox.home.join("daemon.log")).unwrap();
    assert!(log.lines().all(|line| line.contains("receiver #2")), "{log}");

    sandbox.ok(&["stop", "--all"]);
    assert!(bystander.try_wait().unwrap().is_none(), "a stranger was signalled");
    drop(bystander.stdin.take());
    assert!(bystander.wait().unwrap().success());
}

/// One that had ended is as it was. One that was running is resumed in its own environment.
fn assert_goes_on(sandbox: &Sandbox, old: &Value) {
    let name = text(&old["name"]);
    if ["done", "failed", "stopped"].contains(&text(&old["phase"])) {
        return assert_among(&json!([sandbox.status(name)]), old);
    }
    if old["watched"] == false {
        eventually(name, || {
            Some(sandbox.status(name)).filter(|it| it["run"] != old["run"] && it["pid"].is_u64())
        });
    }
    if old["watched"] == false && old["kind"] == "claude" {
        let words = ["--resume", text(&old["session_id"]), "--model opus", "heirloom"];
        let is_resumed = |line: &str| words.iter().all(|word| line.contains(word));
        until("it to resume", || sandbox.ok(&["logs", name]).lines().any(is_resumed));
    }
    let lasting = "name kind command dir file terminal session_id watched paused";
    assert_among(&json!([sandbox.status(name)]), &only(old, lasting));
}

fn assert_nothing_is_lost(new: &Value, old: &Value) {
    let mut events = each(&new["events"]);
    for old in each(&old["events"]) {
        assert!(events.next().is_some_and(|new| covers(new, old)), "the event {old} is lost");
    }
    let later: Value = events.cloned().collect();
    each(&old["spooled"]).for_each(|id| assert_among(&later, &json!({"id": id, "type": "hook"})));
    // No holder has outlived the machine.
    for slot in each(&old["slots"]) {
        assert_among(&later, &json!({"type": "slot.freed", "data": {"slot": slot["name"]}}));
    }
    for subagent in each(&old["subagents"]) {
        let lasting = if subagent["state"] == "running" { "agent id type" } else { "agent id type state" };
        assert_among(&new["subagents"], &only(subagent, lasting));
    }
    for letter in each(&old["alerts"]).filter(|letter| letter["state"] == "dead") {
        assert_among(&new["alerts"], letter);
    }
    each(&old["evidence"]).for_each(|folder| assert_among(&new["evidence"], folder));
    for (name, log) in old["logs"].as_object().unwrap() {
        assert!(text(&new["logs"][name]).starts_with(text(log)), "the log of {name} is not whole");
    }
    assert_eq!(new["token"], old["token"]);
}

#[test]
fn the_home_of_every_release_opens_whole() {
    let homes: Vec<PathBuf> = fs::read_dir(KEPT).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!homes.is_empty());
    homes.iter().for_each(|home| assert_opens_whole(home));
}

/// With `KEEP_HOME=1`, that home also becomes this release's fixture.
#[test]
fn a_home_of_this_build_opens_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let kept = match std::env::var_os("KEEP_HOME") {
        Some(_) => Path::new(KEPT).join(env!("CARGO_PKG_VERSION")),
        None => scratch.path().join("home"),
    };
    let sandbox = writing::busy_night();
    let _ = fs::remove_dir_all(&kept);
    moving::pack(&sandbox, &kept);
    assert_opens_whole(&kept);
}

/// The version of a home's store, and the format of each agent's record.
fn formats(sandbox: &Sandbox) -> (u32, Vec<Option<u32>>) {
    let store = rusqlite::Connection::open(sandbox.home.join("store.db")).unwrap();
    let mut query = store.prepare("SELECT record ->> 'format' FROM agents").unwrap();
    let records = query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    (store.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap(), records)
}

#[test]
fn a_home_of_format_1_is_read_as_it_is_and_converted_by_its_first_daemon() {
    let sandbox = sandbox();
    moving::unpack(&Path::new(KEPT).join("0.1.0"), &sandbox, i32::MAX as u32);
    let (version, records) = formats(&sandbox);
    assert_eq!((version, &records), (1, &vec![None; records.len()]));
    let stored = || stored_views(&Home::at(&sandbox.home).unwrap(), true).unwrap().len();
    assert_eq!(stored(), records.len());

    sandbox.ok(&["daemon", "start"]);
    sandbox.ok(&["stop", "--all"]);
    // Release 0.1.0 refuses a store whose version is above 1.
    assert_eq!(formats(&sandbox), (2, vec![Some(2); records.len()]));
    assert_eq!(stored(), records.len());
}

#[test]
fn a_record_of_a_later_format_is_refused() {
    let error = Record::read(r#"{"format": 3}"#).err().unwrap();
    assert_eq!(error.to_string(), "it has format 3, and this sheepdog reads up to 2");
}
