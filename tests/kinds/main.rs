//! What sheepdog makes of Claude Code's screens, command lines and payloads.

use std::path::Path;
use std::{fs, time::Duration};

use serde_json::json;
use sheepdog::kinds;
use sheepdog::model::{Kind, Screen};
use sheepdog::policy::{FailureKind, Reading, Scene};

fn screens() -> &'static Path {
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/claude/screens").as_ref()
}

fn read(text: &str) -> Reading {
    kinds::read(Kind::Claude, &Screen::from_text(text))
}

fn label(reading: &Reading) -> &'static str {
    let has_draft = reading.input.as_ref().is_some_and(|input| input.draft.is_some());
    match (reading.scene, reading.failure.as_ref().map(|failure| failure.kind)) {
        (Scene::Busy, _) => "busy",
        (Scene::Dialog, _) | (_, Some(FailureKind::NeedsPerson)) => "needs_you",
        (_, Some(FailureKind::Limit)) => "limited",
        (_, Some(FailureKind::Transient | FailureKind::ContextFull)) => "errored",
        _ if has_draft => "draft",
        (Scene::Idle, None) => "idle",
        (Scene::Unknown, None) => "unknown",
    }
}

#[test]
fn every_recorded_screen_reads_as_its_label() {
    let mut count = 0;
    for folder in fs::read_dir(screens()).unwrap().flatten() {
        for file in fs::read_dir(folder.path()).unwrap().flatten() {
            let expected = match file.file_name().to_str().unwrap() {
                // A nudge cannot help a full context, so it is left to a person.
                "ctx-persistent.txt" => "needs_you".into(),
                _ => folder.file_name(),
            };
            assert_eq!(
                label(&read(&fs::read_to_string(file.path()).unwrap())),
                expected,
                "{:?}",
                file.path()
            );
            count += 1;
        }
    }
    assert_eq!(count, 30);
}

#[test]
fn a_dialog_s_question_and_a_retry_s_countdown_are_read() {
    let recorded = |name| read(&fs::read_to_string(screens().join(name)).unwrap());
    assert_eq!(recorded("needs_you/permission-dialog.txt").dialog.unwrap().text, "Do you want to proceed?");
    assert_eq!(recorded("busy/stall-late.txt").retry_in, Some(Duration::from_secs(211)));
}

#[test]
fn what_the_model_or_a_tool_prints_is_not_taken_for_the_cli_s_own_words() {
    let quoted = "● Bash(cat log)\n  ⎿  You've hit your limit · resets 5am\n  ❯ 1. Yes\n  esc to cancel · esc to interrupt";
    assert_eq!(label(&read(&format!("{quoted}\n\n────\n❯\n────\n  ? for shortcuts"))), "idle");
}

#[test]
fn a_shell_prompt_or_anything_else_is_unknown_and_has_no_input_box() {
    for screen in ["", "❯ ", "────\n! ls\n────", "────\n────"] {
        assert_eq!(read(screen), Reading::default(), "{screen:?}");
    }
}

#[test]
fn output_has_the_same_digest_at_any_width() {
    let digest = |output: &str| read(&format!("{output}\n\n✻ Pondering…\n\n────\n❯\n────")).output;
    assert_eq!(digest("● one two three"), digest("● one two\n  three\n\n❯ a queued prompt"));
    assert_ne!(digest("● one two three"), digest("● one two three four"));
}

#[test]
fn a_payload_is_kept_without_file_contents_or_tool_output() {
    let input = json!({"command": "cat >f <<E\nSECRET\nE", "content": "SECRET"});
    let payload = json!({"hook_event_name": "PostToolUseFailure", "tool_input": input, "error": "SECRET", "tool_response": "SECRET"});
    let kept =
        serde_json::to_string(&kinds::hearing::reduce_payload(Kind::Claude, &payload).unwrap()).unwrap();
    assert!(!kept.contains("SECRET") && kept.contains("output_digest"), "{kept}");
}
