//! What sheepdog makes of each CLI's screens and limit messages, and of the rules that users write.

#[path = "../support/mod.rs"]
mod support;

mod dialogs;
mod examples;
mod explain;
mod live;
mod manual;
mod names;
mod playback;
mod recorded;
mod resets;
mod rewrap;
mod wordings;

use std::fs;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};
use sheepdog::kinds;
use sheepdog::model::{Kind, Screen};
use sheepdog::policy::{FailureKind, Reading, Scene};

fn fixture(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures", path].iter().collect()
}

/// The text of a screen such as `needs_you/dialog-trust`.
fn screen(kind: Kind, name: &str) -> String {
    let path = fixture(&format!("{kind}/screens/{name}.txt"));
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn read(kind: Kind, text: &str) -> Reading {
    kinds::read(kind, &Screen::from_text(text))
}

/// The folder in which a screen with this reading belongs.
fn label(reading: &Reading) -> &'static str {
    let has_draft = reading.input.as_ref().is_some_and(|input| input.draft.is_some());
    match (reading.scene, reading.failure.as_ref().map(|failure| failure.kind)) {
        (Scene::Busy, _) => "busy",
        (_, Some(FailureKind::Limit)) => "limited",
        (Scene::Dialog, _) | (_, Some(FailureKind::NeedsPerson | FailureKind::Login)) => "needs_you",
        (_, Some(FailureKind::Transient | FailureKind::ContextFull)) => "errored",
        (Scene::Unknown, None) => "unknown",
        (Scene::Idle, None) if has_draft => "draft",
        (Scene::Idle, None) => "idle",
    }
}

/// Fails with every complaint, since a change to a rule seldom breaks only one case.
#[track_caller]
fn assert_none(complaints: impl IntoIterator<Item = String>) {
    let complaints = Vec::from_iter(complaints);
    assert!(complaints.is_empty(), "\n{}", complaints.join("\n"));
}

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..Config::default() }
}
