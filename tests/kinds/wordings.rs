//! The API errors that the real CLIs can show, in their own words.

use std::fs;

use serde_json::json;
use sheepdog::kinds::{self, parse};
use sheepdog::model::Kind;
use sheepdog::policy::{FailureKind, Signal};

use crate::support::kinds::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, QWEN};
use crate::{assert_none, fixture, read};

/// The CLI's screen after a turn that has ended on the message.
fn ending_on(kind: Kind, message: &str) -> String {
    let rule = "─".repeat(110);
    match kind.word() {
        "claude" => format!("❯ go\n  ⎿  {message}\n\n{rule}\n❯ \n{rule}\n  ? for shortcuts"),
        "codex" => format!("› go\n\n■ {message}\n\n{rule}\n› \n{rule}\n  model"),
        "gemini" => format!("✕ {message}\n\n{rule}\n >   Type your message or @path/to/file\n\n workspace"),
        "qwen" => format!("  > go\n  ✕ [API Error: {message}]\n\n{rule}\n>\n{rule}\n  ➜ work"),
        "copilot" => format!(" ❯ go\n\n ✗ {message}\n\n /work\n{rule}\n❯\n{rule}\n Interactive"),
        "pi" => format!(" go\n\n Error: {message}\n\n{rule}\n\n{rule}\n/work\n0.1%/128k"),
        _ => format!("  ┃  {message}\n\n  ┃\n  ┃\n  ┃  Build · model\n  ╹▀▀▀▀"),
    }
}

fn shown(kind: Kind, message: &str) -> Option<FailureKind> {
    read(kind, &ending_on(kind, message)).failure.map(|failure| failure.kind)
}

#[test]
fn each_wording_has_its_meaning_on_a_screen_and_off_it() {
    let mut complaints = Vec::new();
    for kind in [CLAUDE, CODEX, GEMINI, OPENCODE, QWEN, COPILOT, PI] {
        for line in fs::read_to_string(fixture(&format!("{kind}/errors.tsv"))).unwrap().lines() {
            let (label, message) = line.split_once('\t').unwrap();
            let expected: FailureKind = serde_json::from_value(label.into()).unwrap();
            let found = [kinds::classify(kind, message), shown(kind, message)];
            complaints.extend((found != [Some(expected); 2]).then(|| format!("{kind}: {found:?}: {line}")));
        }
    }
    assert_none(complaints);
}

#[test]
fn a_reset_time_makes_a_limit_of_an_error_that_no_rule_knows() {
    assert_eq!(shown(CODEX, "The team's pot is empty until 5pm"), Some(FailureKind::Limit));
    assert_eq!(shown(CODEX, "The team's pot is empty"), Some(FailureKind::NeedsPerson));
}

#[test]
fn a_reset_time_makes_no_limit_of_words_that_may_be_no_error() {
    for kind in [CLAUDE, OPENCODE] {
        assert_eq!(shown(kind, "Fix the counter, which resets at 5pm"), None, "{kind}");
    }
}

#[test]
fn a_reset_time_outweighs_a_hook_s_code() {
    for code in ["billing_error", "authentication_failed", "invalid_request", "server_error", "unknown"] {
        let said = "The team's pot is empty · resets 4:30am (UTC)";
        let payload =
            json!({"hook_event_name": "StopFailure", "error": code, "last_assistant_message": said});
        let signal = parse::hook(CLAUDE, &parse::reduce_payload(CLAUDE, &payload).unwrap()).signal;
        assert!(
            matches!(signal, Signal::TurnFailed(failure) if failure.kind == FailureKind::Limit),
            "{code}"
        );
    }
}
