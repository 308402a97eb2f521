//! `demo`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde_json::json;

use crate::support::{Outcome, Sandbox, Signal, eventually, process, signal};

/// The demo's own directory, which it makes in the sandbox's `TMPDIR`.
fn throwaway(sandbox: &Sandbox) -> Option<PathBuf> {
    let mut entries = fs::read_dir(sandbox.work.parent().unwrap()).unwrap().flatten();
    entries.find(|it| it.file_name().to_string_lossy().starts_with("sheepdog-demo")).map(|it| it.path())
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox, dir: PathBuf) {
    let marker = [format!("SHEEPDOG_HOME={}", dir.join("home").display()).into_bytes()];
    let left: Vec<_> = process::all().into_iter().filter(|found| found.has_variables(&marker)).collect();
    left.iter().for_each(|found| _ = process::signal(&found.identity, Signal::KILL));
    assert!(left.is_empty() && !dir.exists(), "{left:?}");
    assert_eq!(fs::read_dir(sandbox.user_home()).unwrap().count(), 0);
}

#[test]
fn the_demo_handles_every_scenario_whatever_the_user_s_settings_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.configure("not even TOML");
    let demo = sandbox.command(&["demo", "--json"]).spawn().unwrap();
    let dir = eventually("the demo's home", || throwaway(&sandbox));
    let verdicts = ["crash", "freeze", "stall", "leak", "early", "slow", "dialog"];
    let verdicts = verdicts.map(|scenario| json!({"scenario": scenario, "handled": true}));
    assert_eq!(Outcome::of(demo).expect(0, "").json(), json!(verdicts));
    assert_nothing_is_left(&sandbox, dir);
    assert_eq!(fs::read_dir(&sandbox.home).unwrap().count(), 1);
}

#[test]
fn the_demo_tells_its_story_as_it_happens_and_cleans_up_after_ctrl_c() {
    let sandbox = Sandbox::new();
    let mut demo = sandbox.command(&["demo"]).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("finds it crashed")));
    let dir = throwaway(&sandbox).unwrap();
    signal(demo.id(), Signal::INT);
    Outcome::of(demo).expect(130, "");
    assert_nothing_is_left(&sandbox, dir);
}
