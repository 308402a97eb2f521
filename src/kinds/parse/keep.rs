//! What is kept of a payload's fields: names, capped text, and digests in place of contents.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{Hook, text};
use crate::policy::{Call, Signal};

const LONGEST_MESSAGE: usize = 500;

/// The hook cuts strings a little longer than this, so two such values may differ unseen.
const LONGEST_COMPARED: usize = 60 << 10;

/// Fields of a result that differ from one call to the next, whatever the tool found.
const PASSING_FIELDS: [&str; 11] = [
    "agentId",
    "backgroundOutputPath",
    "backgroundTaskId",
    "durationMs",
    "durationSeconds",
    "duration_ms",
    "persistedOutputPath",
    "returnDisplay",
    "totalDurationMs",
    "totalTokens",
    "usage",
];

/// How the lines begin that a CLI adds to a command's output, and that differ in the same way.
const PASSING_LINES: [&str; 8] = [
    "<shellId: ",
    "Background PIDs: ",
    "Chunk ID: ",
    "Command is running in background. PID: ",
    "Command moved to background (PID: ",
    "Process Group PGID: ",
    "Process running with session ID ",
    "Wall time: ",
];

/// Tools that wait for other work. Calling them over and over is how a healthy agent is patient.
const WAITING_TOOLS: [&str; 9] = [
    "BashOutput",
    "TaskOutput",
    "read_agent",
    "read_background_output",
    "read_bash",
    "read_powershell",
    "wait",
    "wait_agent",
    "write_stdin",
];

fn capped(value: &Value, limit: usize) -> Option<String> {
    value.as_str().map(|value| text::cut(value, limit))
}

pub fn name(value: &Value) -> Option<String> {
    capped(value, 200)
}

pub fn path(value: &Value) -> Option<String> {
    capped(value, 4096)
}

pub fn prompt(value: &Value) -> Option<String> {
    capped(value, 8000)
}

pub fn message(value: &Value) -> Option<String> {
    value.as_str().map(answer)
}

pub fn answer(words: &str) -> String {
    text::cut_middle(words.trim(), LONGEST_MESSAGE)
}

/// Those of the settings that a restart keeps which a payload states, by their names in `[kept]`.
pub fn settings<const N: usize>(stated: [(&str, Option<String>); N]) -> BTreeMap<String, String> {
    stated.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

pub fn number<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64()?.try_into().ok()
}

/// An error on one line. A long one loses its middle, because a limit's reset time comes last.
pub fn error(words: &str) -> String {
    let line = text::one_line(words);
    let kept_of_end = LONGEST_MESSAGE / 3;
    match line.char_indices().nth_back(kept_of_end - 1) {
        Some((end, _)) if line.chars().count() > LONGEST_MESSAGE => {
            text::cut(&line, LONGEST_MESSAGE - kept_of_end) + &line[end..]
        }
        _ => line,
    }
}

/// The command, path or description that says what a tool is doing.
pub fn subject(input: &Value) -> Option<String> {
    let keys = ["command", "file_path", "filePath", "pattern", "url", "path", "description"];
    // The first line only: a here-document after it is a file's contents.
    let first = keys.iter().find_map(|key| input[key].as_str())?.trim().lines().next()?;
    Some(text::one_line(&text::cut(first, 120)))
}

/// The fields that describe a call, and its result if it has one.
pub fn tool(input: Option<&Value>, result: Option<&Value>) -> Hook {
    // The model words a command's description anew each time.
    let caption = input.and_then(|it| it.get("command")).map(|_| "description");
    let asked = input.map(|input| essence(input, caption.as_slice(), &[]));
    let got = result.map(|result| essence(result, &PASSING_FIELDS, &PASSING_LINES));
    let is_whole = asked.iter().chain(&got).all(|text| text.len() < LONGEST_COMPARED);
    let digest = |text: String| format!("{:016x}", text::digest(text));
    Hook {
        tool_subject: input.and_then(subject),
        tool_subagent: input.and_then(|input| name(&input["subagent_type"])),
        input_digest: asked.map(digest),
        output_digest: got.filter(|_| is_whole).map(digest),
        ..Hook::default()
    }
}

/// A value as JSON, less some of its own fields and of the lines of its text.
fn essence(value: &Value, fields: &[&str], lines: &[&str]) -> String {
    let steady = |value: &Value| match value.as_str() {
        Some(text) => {
            let is_steady = |line: &&str| !lines.iter().any(|start| line.starts_with(start));
            text.split_inclusive('\n').filter(is_steady).collect::<String>().into()
        }
        None => value.clone(),
    };
    match value.as_object() {
        Some(all) => {
            let kept = all.iter().filter(|(key, _)| !fields.contains(&key.as_str()));
            kept.map(|(key, value)| (key.clone(), steady(value))).collect::<Value>().to_string()
        }
        None => steady(value).to_string(),
    }
}

/// For a CLI whose hooks give a call no id, so that its start and its end are matched by what it asks for.
pub fn id_by_input(hook: &Hook) -> Option<String> {
    let (tool, input) = hook.tool_name.as_ref().zip(hook.input_digest.as_ref())?;
    Some(format!("{:016x}", text::digest(format!("{tool} {input}"))))
}

/// What a person would call the tool call that an event is about.
pub fn what(hook: &Hook) -> String {
    hook.tool_subject.as_ref().or(hook.tool_name.as_ref()).cloned().unwrap_or_default()
}

pub fn tool_started(hook: &Hook) -> Signal {
    Signal::ToolStarted { id: hook.tool_use_id.clone().unwrap_or_default(), what: what(hook) }
}

pub fn tool_ended(hook: &Hook) -> Signal {
    let tool = hook.tool_name.as_deref().unwrap_or_default();
    let backgrounded = hook.background_tasks.iter().flatten().next().map(|task| task.id.clone());
    // Several subagents may well be launched on one prompt.
    let can_loop = backgrounded.is_none() && !WAITING_TOOLS.contains(&tool);
    let digests = hook.input_digest.as_ref().zip(hook.output_digest.as_ref()).filter(|_| can_loop);
    let call = digests.map(|(input, output)| Call {
        what: what(hook),
        digest: text::digest(format!("{tool} {input} {output}")),
    });
    Signal::ToolEnded { id: hook.tool_use_id.clone().unwrap_or_default(), backgrounded, call }
}
