//! The fuzzer's properties, on the fixtures and on each input that has ever broken one.

use std::fs;
use std::path::Path;

use serde_json::Value;
use sheepdog::keeper::emulator::Emulator;
use sheepdog::model::Size;

use crate::properties;

/// The contents of each fixture that has `folder` near the end of its path.
fn fixtures(folder: &str) -> Vec<Vec<u8>> {
    let all = crate::support::files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    let is_wanted = |path: &&Path| path.iter().rev().take(3).any(|part| part == folder);
    let found: Vec<_> = all.iter().map(AsRef::as_ref).filter(is_wanted).flat_map(fs::read).collect();
    assert!(!found.is_empty(), "there are no fixtures in {folder}");
    found
}

fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    file.trim_ascii().split(|byte| *byte == b'\n')
}

#[test]
fn recorded_output_has_the_properties() {
    for piece in fixtures("claude-long-answer.raw")[0].chunks(500).step_by(4) {
        properties::emulator(piece);
        properties::readable(piece);
    }
}

#[test]
fn recorded_payloads_have_the_properties() {
    for line in fixtures("hooks").iter().flat_map(|file| lines(file)).step_by(3) {
        let payload = &serde_json::from_slice::<Value>(line).unwrap()["payload"];
        properties::payload(payload.to_string().as_bytes());
    }
}

#[test]
fn recorded_headless_runs_have_the_properties() {
    for file in fixtures("headless").iter().step_by(4) {
        let run: Value = serde_json::from_slice(file).unwrap();
        let lines: Vec<_> = run["stdout"].as_array().into_iter().flatten().flat_map(Value::as_str).collect();
        properties::headless(lines.join("\n").as_bytes());
    }
}

#[test]
fn recorded_screens_have_the_properties() {
    for screen in fixtures("screens").iter().step_by(4) {
        properties::screen(screen);
        properties::reset(screen);
    }
}

#[test]
fn recorded_messages_have_the_properties() {
    fixtures("protocol").iter().flat_map(|file| lines(file)).for_each(properties::protocol);
}

#[test]
fn a_kept_home_s_files_have_the_properties_even_when_cut_short() {
    for file in fixtures("spool").iter().chain(&fixtures("running.lock")) {
        for length in (0..=file.len()).rev().step_by(29) {
            properties::spool(&file[..length]);
            properties::lock(&file[..length]);
        }
    }
}

#[test]
fn a_character_that_is_split_between_two_reads_costs_no_other() {
    let mut emulator = Emulator::new(Size::DETACHED);
    let (first, second) = "· ↓".as_bytes().split_at(1);
    emulator.feed(first, false);
    emulator.feed(second, false);
    assert_eq!(emulator.screen().rows, ["· ↓"]);
}
