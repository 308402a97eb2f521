//! Telling a repeated tool call from a new one.

use serde_json::{Value, json};
use sheepdog::model::Kind;
use sheepdog::policy::Signal;

use crate::recorded::{hear, hooks, payloads};
use crate::support::kinds::{CLAUDE, CODEX, GEMINI, OPENCODE};

fn digest(kind: Kind, payload: &Value) -> Option<u64> {
    match hear(kind, payload).signal {
        Signal::ToolEnded { call, .. } => call.map(|call| call.digest),
        _ => None,
    }
}

fn ended(tool: &str, input: Value, response: Value) -> Value {
    json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": input, "tool_response": response})
}

#[test]
fn a_tool_ends_under_the_id_that_it_started_with() {
    for (kind, name) in [(CODEX, "loop"), (GEMINI, "loop"), (OPENCODE, "tool"), (OPENCODE, "failed-tool")] {
        let heard = hooks(kind, name);
        let (Signal::ToolStarted { id: started, .. }, Signal::ToolEnded { id: ended, .. }) =
            (&heard[2].signal, &heard[3].signal)
        else {
            panic!("{heard:?}")
        };
        assert!(!started.is_empty() && started == ended, "{kind}");
    }
}

#[test]
fn a_recorded_loop_repeats_one_digest() {
    for kind in [CODEX, GEMINI] {
        let digests: Vec<_> = payloads(kind, "loop").iter().filter_map(|it| digest(kind, it)).collect();
        assert!(digests.len() >= 3 && digests.iter().all(|it| *it == digests[0]), "{kind}: {digests:?}");
    }
}

#[test]
fn another_command_or_another_output_is_another_call() {
    for (kind, name, output) in [
        (CODEX, "loop", "/tool_response"),
        (GEMINI, "loop", "/tool_response/llmContent"),
        (OPENCODE, "tool", "/properties/output"),
    ] {
        let payload = &payloads(kind, name)[3];
        let mut other_output = payload.clone();
        let text = other_output.pointer_mut(output).unwrap();
        *text = text.as_str().unwrap().replace("hi", "ho").into();
        let other_command =
            serde_json::from_str(&payload.to_string().replace("echo hi", "echo  hi")).unwrap();
        let [first, second, third] =
            [payload, &other_output, &other_command].map(|it| digest(kind, it).unwrap());
        assert!(first != second && first != third, "{kind}");
    }
}

#[test]
fn durations_ids_and_captions_do_not_hide_a_repeat() {
    let claude = |n: u32| {
        let input = json!({"command": "make", "description": format!("Try {n}")});
        digest(CLAUDE, &ended("Bash", input, json!({"stdout": "no", "backgroundTaskId": n, "durationMs": n})))
    };
    let codex = |n: u32| {
        let output = format!("Chunk ID: {n}\nWall time: 0.{n} seconds\nOutput:\nno");
        digest(CODEX, &ended("Bash", json!({"command": "make"}), output.into()))
    };
    assert!(claude(1).is_some() && claude(1) == claude(2));
    assert!(codex(1).is_some() && codex(1) == codex(2));
}

#[test]
fn waiting_launching_and_output_too_long_to_compare_are_never_repeats() {
    for (kind, payload) in [
        (CODEX, ended("wait_agent", json!({}), json!({"timed_out": true}))),
        (
            CLAUDE,
            ended("Agent", json!({"prompt": "try"}), json!({"status": "async_launched", "agentId": "a"})),
        ),
        (CLAUDE, ended("Bash", json!({"command": "make"}), "x".repeat(64 << 10).into())),
    ] {
        assert!(matches!(hear(kind, &payload).signal, Signal::ToolEnded { call: None, .. }));
    }
}
