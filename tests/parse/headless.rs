//! Headless runs: their JSON lines, and their last words.

use std::time::Duration;

use serde_json::json;
use sheepdog::kinds::parse;
use sheepdog::model::Exit;
use sheepdog::model::Kind;
use sheepdog::policy::FailureKind::{self, ContextFull, Limit, Login, NeedsPerson, Transient};
use sheepdog::policy::Signal;

use crate::recorded::{Run, code, hear_line, story};
use crate::support::kinds::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, QWEN};

const KILLED: Exit = Exit { code: None, signal: Some(9) };

const FAILURES: [(Kind, FailureKind, &str); 26] = [
    (CLAUDE, Transient, "529.stream 529.text 529.json 529.verbose usage.stream usage.text"),
    (CLAUDE, Limit, "subscription.stream subscription.text"),
    (CLAUDE, Login, "401.stream 401.text"),
    (CLAUDE, NeedsPerson, "quota.stream quota.text"),
    (CLAUDE, ContextFull, "ctx.stream ctx.text"),
    (CODEX, Transient, "529.stream 529.text 429.stream drop.stream"),
    (CODEX, Limit, "usage.stream usage.text"),
    (CODEX, Login, "401.stream 401.text"),
    (CODEX, NeedsPerson, "quota.stream quota.text"),
    (CODEX, ContextFull, "ctx.stream ctx.text"),
    (GEMINI, Transient, "529.stream 529.text"),
    (GEMINI, Limit, "usage.stream usage.json usage.text"),
    (GEMINI, Login, "401.stream 401.json 401.text"),
    (GEMINI, ContextFull, "ctx.stream"),
    (OPENCODE, Transient, "529.stream drop.stream"),
    (OPENCODE, Login, "401.stream 401.text"),
    (OPENCODE, NeedsPerson, "quota.stream"),
    (QWEN, Login, "401.stream 401.text"),
    (QWEN, Limit, "plan.stream plan.text"),
    (QWEN, NeedsPerson, "quota.text"),
    (COPILOT, Login, "401.stream 401.text"),
    (COPILOT, Limit, "plan.text"),
    (COPILOT, NeedsPerson, "quota.text"),
    (PI, Login, "401.text"),
    (PI, Limit, "plan.text"),
    (PI, NeedsPerson, "quota.text"),
];

fn told(kind: Kind, name: &str) -> String {
    story(&Run::of(kind, name).heard(kind))
}

#[test]
fn last_words_name_the_failure_in_every_format() {
    for (kind, meaning, names) in FAILURES {
        for name in names.split(' ') {
            let run = Run::of(kind, name);
            let failure = run.last_words(kind, code(run.exit));
            assert_eq!(failure.as_ref().map(|it| it.kind), Some(meaning), "{kind} {name}: {failure:?}");
            assert!(failure.is_some_and(|it| !it.message.is_empty() && it.reset_at.is_none()));
        }
    }
}

#[test]
fn a_failed_runs_last_line_names_the_same_failure_and_no_line_is_progress() {
    for (kind, meaning, names) in FAILURES {
        for name in names.split(' ').filter(|name| name.ends_with("stream")) {
            let story = told(kind, name);
            assert!(story.ends_with(&format!("Finished({meaning:?})")), "{kind} {name}: {story}");
            assert!(!story.contains("Wrote"), "{kind} {name}: {story}");
        }
    }
}

#[test]
fn results_caps_and_interrupts_are_no_failures() {
    for (kind, names) in [
        (CLAUDE, "tool.stream ok.json turns.stream turns.text budget.json"),
        (CODEX, "tool.stream tool.text terminated.stream"),
        (GEMINI, "tool.stream ok.json turns.stream"),
        (QWEN, "tool.stream"),
        (COPILOT, "tool.stream"),
        (PI, "tool.stream"),
        // It exits 1 though it has compacted and finished.
        (OPENCODE, "tool.stream ctx.stream"),
    ] {
        for name in names.split(' ') {
            let run = Run::of(kind, name);
            for exit in [code(run.exit), code(1), KILLED] {
                assert_eq!(run.last_words(kind, exit), None, "{kind} {name} {exit:?}");
            }
            assert!(!told(kind, name).contains('('), "{kind} {name}");
        }
    }
}

#[test]
fn a_cap_finishes_a_run() {
    for (kind, name) in [(CLAUDE, "turns.stream"), (CLAUDE, "budget.json"), (GEMINI, "turns.stream")] {
        let last = Run::of(kind, name).heard(kind).pop().unwrap().signal;
        assert!(matches!(last, Signal::Finished { message: Some(it), .. } if it.starts_with("Reached max")));
    }
}

#[test]
fn a_crash_after_retries_is_no_failure() {
    for (kind, name) in [(CLAUDE, "529.stream"), (CODEX, "401.stream"), (GEMINI, "529.stream")] {
        let mut run = Run::of(kind, name);
        run.stdout.pop();
        assert_eq!([code(1), KILLED].map(|exit| run.last_words(kind, exit)), [None, None], "{kind}");
    }
}

#[test]
fn an_answer_or_a_tools_output_that_mentions_an_error_is_no_failure() {
    let quoted =
        json!({"type": "user", "tool_use_result": "You've hit your monthly spend limit."}).to_string();
    let twice = "ERROR: Quota exceeded.\n".repeat(2);
    for (kind, exit, stdout, stderr) in [
        (CLAUDE, code(0), "API Error: 529 is what it printed", ""),
        (CLAUDE, KILLED, "API Error: 529 is what it printed", ""),
        (CLAUDE, code(1), "The log says: API Error: 529", ""),
        (CLAUDE, code(1), &quoted, ""),
        (CODEX, code(1), "", "exec\nERROR: Quota exceeded.\n"),
        (CODEX, code(1), "", &format!("exec\n{twice}\nturn interrupted\n")),
        (CODEX, KILLED, "", &twice),
        (GEMINI, code(1), "[API Error: The model is overloaded.]", ""),
        (GEMINI, code(1), "", "An unexpected critical error occurred: TypeError: x is null\n    at timeout"),
        (OPENCODE, code(1), "Error: Overloaded", "Error: Unknown flag"),
        (Kind::Generic, code(1), "", "API Error: 529"),
    ] {
        assert_eq!(parse::last_words(kind, exit, stdout, stderr), None, "{kind}: {stdout}{stderr}");
    }
}

#[test]
fn lines_leave_turns_and_tools_to_hooks_where_there_always_are_some() {
    assert_eq!(told(CLAUDE, "tool.stream"), "SessionStarted Wrote Wrote Finished");
    assert_eq!(told(CODEX, "tool.stream"), "SessionStarted Wrote Wrote Wrote Finished");
    assert_eq!(told(OPENCODE, "tool.stream"), "Wrote Wrote");
    for kind in [CLAUDE, CODEX, GEMINI, OPENCODE] {
        assert!(Run::of(kind, "tool.stream").heard(kind)[0].session.is_some(), "{kind}");
    }
}

#[test]
fn geminis_lines_open_its_turn_and_close_their_own_tools_without_counting_a_call() {
    let heard = Run::of(GEMINI, "tool.stream").heard(GEMINI);
    assert_eq!(story(&heard), "SessionStarted TurnStarted ToolStarted ToolEnded Wrote Finished");
    let Signal::ToolStarted { id, what } = heard[2].signal.clone() else { panic!() };
    assert_eq!(what, "echo hi");
    assert_eq!(heard[3].signal, Signal::ToolEnded { id, backgrounded: None, call: None });
}

#[test]
fn claude_is_not_finished_while_a_subagent_works() {
    let story = told(CLAUDE, "subagent.stream");
    assert!(story.ends_with("Wrote Finished Finished") && story.matches("Finished").count() == 2, "{story}");
}

#[test]
fn a_retry_is_heard_with_its_wait() {
    let wait = Duration::from_millis(540);
    assert_eq!(Run::of(CLAUDE, "529.stream").heard(CLAUDE)[1].signal, Signal::Retrying { wait });
    assert_eq!(told(CODEX, "drop.stream").matches("Retrying").count(), 5);
    for delay in [json!(-5), json!(1e300), json!("soon")] {
        let line = json!({"type": "system", "subtype": "api_retry", "retry_delay_ms": delay});
        assert_eq!(hear_line(CLAUDE, &line).unwrap().signal, Signal::Retrying { wait: Duration::ZERO });
    }
}

#[test]
fn a_reset_time_is_heard_only_for_a_limit_that_is_met() {
    let heard = Run::of(CLAUDE, "subscription.stream").heard(CLAUDE);
    assert_eq!(heard[1].signal, Signal::LimitResets("2026-12-25T11:13:58Z".parse().unwrap()));
    for status in ["allowed", "allowed_warning"] {
        let line = json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": 9}});
        assert_eq!(hear_line(CLAUDE, &line), None);
    }
}

#[test]
fn an_interrupt_a_failed_resume_and_a_result_with_more_to_come_finish_nothing() {
    for line in [
        json!({"type": "result", "subtype": "error_during_execution", "is_error": true, "errors": ["No"]}),
        json!({"type": "result", "subtype": "success", "is_error": false, "queued_turn_count": 1}),
    ] {
        assert_eq!(hear_line(CLAUDE, &line), None);
    }
}

#[test]
fn json_of_any_other_shape_says_nothing() {
    for kind in sheepdog::kinds::built_in() {
        for line in
            [json!(null), json!(3), json!([]), json!({}), json!({"type": 1}), json!({"type": "error"})]
        {
            assert_eq!(hear_line(kind, &line), None, "{kind}: {line}");
        }
    }
}

#[test]
fn geminis_warning_of_a_block_is_a_refusal_only_with_no_reply() {
    let warning = "[WARNING] Agent execution blocked: not now\n";
    let document = |models| {
        format!(r#"{{"stats": {{"models": {models}}}, "warnings": ["Agent execution blocked: not now"]}}"#)
    };
    for (stdout, stderr, is_refusal) in [
        ("".into(), warning, true),
        (warning.into(), "", true),
        (document("{}"), "", true),
        ("mended\n".into(), warning, false),
        (format!("{warning}mended\n"), "", false),
        (document(r#"{"gemini-2.5-pro": {}}"#), "", false),
    ] {
        let said = parse::last_words(GEMINI, code(0), &stdout, stderr).map(|failure| failure.message);
        assert_eq!(said.as_deref(), is_refusal.then_some("Agent execution blocked: not now"), "{stdout}");
    }
}
