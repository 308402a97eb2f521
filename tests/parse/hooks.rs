//! Conversations, as hooks tell them.

use std::time::Duration;

use serde_json::json;
use sheepdog::kinds::parse;
use sheepdog::model::Kind;
use sheepdog::model::SubagentState;
use sheepdog::policy::{CliEvent, Signal};

use crate::recorded::{hear, hooks, payloads, story};
use crate::support::kinds::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, QWEN};

fn starts(heard: &[CliEvent]) -> Vec<(bool, bool)> {
    let start = |heard: &CliEvent| match heard.signal {
        Signal::SessionStarted { has_history, switched, .. } => Some((has_history, switched)),
        _ => None,
    };
    heard.iter().filter_map(start).collect()
}

#[test]
fn each_of_claudes_errors_has_its_own_meaning() {
    let kinds = ["Login", "NeedsPerson", "ContextFull", "Limit", "Transient"];
    assert_eq!(story(&hooks(CLAUDE, "errors")), kinds.map(|kind| format!("TurnFailed({kind})")).join(" "));
}

#[test]
fn qwen_begins_no_turn_when_it_hands_a_tool_s_result_to_the_model() {
    let told = story(&hooks(QWEN, "turns"));
    assert_eq!(told.matches("TurnStarted").count(), 3, "{told}");
    assert!(
        told.contains("child:SubagentStarted child:SubagentEnded") && told.ends_with("TurnFailed(Limit)"),
        "{told}"
    );
}

#[test]
fn qwen_s_last_hook_is_no_sign_that_a_person_has_quit() {
    let end = json!({"hook_event_name": "SessionEnd", "reason": "prompt_input_exit"});
    assert_eq!([CLAUDE, QWEN].map(|kind| hear(kind, &end).signal), [Signal::Quit, Signal::Other]);
}

#[test]
fn copilot_s_subagents_belong_to_its_conversation_and_its_calls_end_under_their_own_ids() {
    let heard = hooks(COPILOT, "turns");
    assert!(heard.iter().all(|it| it.session.is_some() && it.session == heard[0].session));
    let told = story(&heard);
    assert!(told.contains("ToolStarted Asked ToolEnded") && told.contains("child:SubagentStarted"), "{told}");
    let ids = Vec::from_iter(heard.iter().filter_map(|it| match &it.signal {
        Signal::ToolStarted { id, .. } | Signal::ToolEnded { id, .. } => Some(id),
        _ => None,
    }));
    assert!(matches!(ids[..], [a, b, c, d] if a == b && c == d && a != c), "{ids:?}");
}

#[test]
fn pi_s_extension_tells_how_each_turn_ends_and_on_which_model() {
    let heard = hooks(PI, "turns");
    let turns = "TurnStarted ToolStarted ToolEnded TurnCompleted TurnStarted TurnFailed(Limit)";
    assert_eq!(story(&heard), format!("SessionStarted {turns}"));
    assert_eq!(heard[0].settings["model"], "lab/mock-model");
}

#[test]
fn a_long_error_keeps_its_reset_time() {
    let words = format!("You've hit your weekly limit · {} · resets Jul 15 at 12am (UTC)", "é ".repeat(900));
    let payload =
        json!({"hook_event_name": "StopFailure", "error": "rate_limit", "last_assistant_message": words});
    let Signal::TurnFailed(failure) = hear(CLAUDE, &payload).signal else { panic!() };
    assert!(failure.message.starts_with("You've hit") && failure.message.ends_with("Jul 15 at 12am (UTC)"));
    assert_eq!(failure.message.chars().count(), 500);
}

#[test]
fn the_events_that_claude_is_asked_for_end_its_compaction() {
    let is_asked_for = |name: &str| parse::hook_format(CLAUDE).events().contains(&name);
    let mut told = payloads(CLAUDE, "compaction");
    told.retain(|payload| is_asked_for(payload["hook_event_name"].as_str().unwrap()));
    let heard: Vec<_> = told.iter().map(|payload| hear(CLAUDE, payload)).collect();
    assert_eq!(story(&heard[2..]), "CompactionStarted child:SubagentEnded CompactionEnded TurnCompleted");
    assert_eq!(heard[2].signal, Signal::CompactionStarted { is_automatic: true });
}

#[test]
fn codex_tells_of_a_dialog_and_its_denial() {
    let heard = hooks(CODEX, "denied");
    assert_eq!(
        story(&heard),
        "SessionStarted TurnStarted ToolStarted Asked TurnInterrupted TurnStarted TurnCompleted"
    );
    assert!(matches!(&heard[3].signal, Signal::Asked { what } if what.starts_with("approve touch ")));
}

#[test]
fn codex_ends_a_turn_whose_command_goes_on_and_its_exit_is_no_quit() {
    assert_eq!(
        story(&hooks(CODEX, "background")),
        "SessionStarted TurnStarted ToolStarted TurnCompleted Other"
    );
}

#[test]
fn codex_switches_conversation_on_clear_and_resume_but_not_on_compaction() {
    let heard = hooks(CODEX, "assorted");
    assert_eq!(starts(&heard), [(false, true), (true, true)]);
    assert_eq!(story(&heard[2..5]), "CompactionStarted CompactionEnded CompactionEnded");
    assert_eq!(heard[2].signal, Signal::CompactionStarted { is_automatic: true });
}

#[test]
fn gemini_neither_compacts_before_each_request_nor_quits_on_each_exit() {
    let heard = hooks(GEMINI, "assorted");
    assert_eq!(
        story(&heard),
        "SessionStarted TurnStarted Other ToolStarted Asked ToolEnded TurnCompleted \
         Other SessionStarted SessionStarted Other"
    );
    assert_eq!(starts(&heard), [(false, false), (false, true), (true, true)]);
    assert_eq!(heard[4].signal, Signal::Asked { what: "approve touch made.txt".into() });
    assert_eq!(
        heard[6].signal,
        Signal::TurnCompleted { message: Some("MOCK_DONE".into()), background: None }
    );
}

#[test]
fn a_gemini_turn_with_no_answer_is_not_finished_work() {
    let payload =
        json!({"hook_event_name": "AfterAgent", "prompt": "go", "prompt_response": "[no response text]"});
    assert_eq!(hear(GEMINI, &payload).signal, Signal::TurnInterrupted);
}

#[test]
fn opencode_tells_each_way_that_a_turn_ends() {
    let heard = hooks(OPENCODE, "tui");
    let turns = [
        "SessionStarted TurnStarted ToolStarted Asked Answered ToolEnded TurnCompleted",
        "TurnStarted Asked ToolStarted Answered ToolEnded TurnInterrupted",
        "TurnStarted TurnInterrupted",
        "TurnStarted TurnFailed(Login)",
        "TurnStarted Retrying TurnInterrupted",
        "TurnStarted Asked ToolStarted Answered ToolEnded TurnCompleted",
        "SessionStarted TurnStarted TurnCompleted",
    ];
    assert_eq!(story(&heard), turns.join(" "));
    assert_eq!(heard[3].signal, Signal::Asked { what: "approve touch a".into() });
    assert_eq!(heard[21].signal, Signal::Asked { what: "Which?".into() });
    let asked = Duration::from_secs(25)..=Duration::from_secs(30);
    assert!(matches!(heard[18].signal, Signal::Retrying { wait } if asked.contains(&wait)));
    assert!(heard.iter().all(|each| each.sender.is_some() && each.sender == heard[0].sender));
}

#[test]
fn an_overflow_that_opencode_recovers_from_is_no_failure() {
    assert_eq!(
        story(&hooks(OPENCODE, "overflow")),
        "SessionStarted TurnStarted CompactionStarted CompactionEnded TurnCompleted"
    );
}

#[test]
fn a_child_session_of_opencode_is_a_subagent_in_its_parents_conversation() {
    let heard = hooks(OPENCODE, "subagent");
    assert_eq!(story(&heard[2..6]), "ToolStarted child:SubagentStarted child:SubagentEnded ToolEnded");
    let state = SubagentState::Completed;
    assert_eq!(heard[4].signal, Signal::SubagentEnded { r#type: "general".into(), state });
    assert!(heard.iter().all(|each| each.session == heard[0].session));
}

#[test]
fn opencodes_own_idle_event_does_not_undo_the_error_before_it() {
    let story = story(&hooks(OPENCODE, "unfiltered"));
    assert!(story.contains("TurnFailed(Login) Other StillIdle") && !story.contains("TurnCompleted"));
}

#[test]
fn whatever_starts_or_ends_a_turn_is_vital_and_no_tool_is() {
    for (kind, name) in [(CODEX, "denied"), (GEMINI, "assorted"), (OPENCODE, "tui"), (OPENCODE, "subagent")] {
        for payload in payloads(kind, name) {
            let word = story(&[hear(kind, &payload)]);
            let is_vital = parse::hook_format(kind).is_vital(&parse::reduce_payload(kind, &payload).unwrap());
            let marks_life =
                ["Turn", "Session", "child:Subagent"].iter().any(|start| word.starts_with(start));
            assert!(word == "Other" || is_vital == marks_life, "{payload}");
        }
    }
}

#[test]
fn no_kind_keeps_file_contents_or_tool_output_outside_a_dialogs_request() {
    let input = json!({"file_path": "a", "content": "SECRET"});
    let edit = json!({"type": "edit", "fileDiff": "SECRET", "newContent": "SECRET", "diff": "SECRET"});
    let patch = json!({"command": "*** Begin Patch\n+SECRET"});
    for (kind, payload) in [
        (CODEX, json!({"hook_event_name": "PostToolUse", "tool_input": patch, "tool_response": "SECRET"})),
        (
            GEMINI,
            json!({"hook_event_name": "AfterTool", "tool_input": input, "tool_response": {"error": "SECRET"}}),
        ),
        (GEMINI, json!({"hook_event_name": "Notification", "details": edit})),
        (OPENCODE, json!({"type": "tool.execute.after", "properties": {"input": input, "output": "SECRET"}})),
        (
            OPENCODE,
            json!({"type": "permission.asked", "properties": {"permission": "edit", "metadata": edit}}),
        ),
    ] {
        let mut kept = parse::reduce_payload(kind, &payload).unwrap();
        assert_eq!(
            kept.request.take().is_some(),
            ["Notification", "permission.asked"].contains(&&*kept.event)
        );
        let kept = json!(kept).to_string();
        assert!(!kept.contains("SECRET"), "{kept}");
    }
}

#[test]
fn a_described_kind_speaks_claudes_format() {
    let (described, payloads): (Kind, _) = ("mine".parse().unwrap(), payloads(CLAUDE, "denied"));
    let heard: Vec<_> = payloads.iter().map(|payload| hear(described, payload)).collect();
    assert_eq!(heard, hooks(CLAUDE, "denied"));
}
