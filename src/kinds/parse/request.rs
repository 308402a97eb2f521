//! A tool call's input, written out for the person who is asked to approve it.
//!
//! A field is left out only if it changes nothing about what is done. The short fields come first, one to
//! a line, and the long one last and untouched, so that nothing in it can pass for another field.

use serde_json::{Map, Value};

use crate::model::{CUT, ToolRequest};

/// In characters. The hook cuts each string of a payload at about this many bytes.
const LONGEST: usize = 128 << 10;

/// The fields that hold the command, diff, plan or file itself.
const BODIES: [&str; 6] = ["command", "diff", "fileDiff", "plan", "content", "new_source"];

/// Beside a command, these only caption it or bound its time.
const CAPTIONS: [&str; 3] = ["description", "justification", "timeout"];

/// The fields whose file a dialog names.
const PATHS: [&str; 5] = ["file_path", "filePath", "filepath", "notebook_path", "path"];

/// Tools that ask a question and do nothing.
const QUESTIONS: [&str; 3] = ["AskUserQuestion", "ask_user", "ask_user_question"];

/// Enough for any dialog to show one, and a bound on what a huge input costs.
const MOST_SHOWN: usize = 20;

pub fn of(tool: &str, input: &Value) -> Option<ToolRequest> {
    let fields = input.as_object().filter(|_| !QUESTIONS.contains(&tool))?;
    let text = write_out(tool, fields.clone());
    let text = match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}{CUT}", &text[..end]),
        None => text,
    };
    Some(ToolRequest::new(text, shown_parts(tool, fields).into_iter().take(MOST_SHOWN)))
}

fn write_out(tool: &str, mut fields: Map<String, Value>) -> String {
    let is_command = is_shell(tool) && fields.get("command").is_some_and(Value::is_string);
    if is_command {
        fields.retain(|key, value| !CAPTIONS.contains(&key.as_str()) && !value.is_null() && *value != false);
    }
    let body = take_edit(&mut fields).or_else(|| BODIES.iter().find_map(|key| take_string(&mut fields, key)));
    let title = (!is_command).then(|| format!("tool: {}", on_one_line(tool)));
    let lines = fields.iter().map(|(key, value)| {
        format!("{}: {}", on_one_line(key), value.as_str().map_or_else(|| value.to_string(), on_one_line))
    });
    let head = title.into_iter().chain(lines).collect::<Vec<_>>().join("\n");
    match body {
        Some(body) if head.is_empty() => body,
        Some(body) => format!("{head}\n\n{body}"),
        None => head,
    }
}

/// Any tool may have a field named `command`, and only for these is that all there is to say.
pub fn is_shell(tool: &str) -> bool {
    matches!(tool, "Bash" | "bash" | "PowerShell" | "run_shell_command" | "apply_patch")
}

fn take_string(fields: &mut Map<String, Value>, key: &str) -> Option<String> {
    let string = fields.get(key)?.as_str()?.to_owned();
    fields.remove(key);
    Some(string)
}

/// A replacement as the lines of a diff.
fn take_edit(fields: &mut Map<String, Value>) -> Option<String> {
    fields.get("new_string")?.as_str()?;
    let (old, new) = (take_string(fields, "old_string")?, take_string(fields, "new_string")?);
    let removed = old.split('\n').map(|line| format!("-{line}"));
    let added = new.split('\n').map(|line| format!("+{line}"));
    Some(removed.chain(added).collect::<Vec<_>>().join("\n"))
}

/// As it is, or as a JSON string if it has a line break or the like.
fn on_one_line(text: &str) -> String {
    if text.contains(char::is_control) { Value::from(text).to_string() } else { text.into() }
}

/// What a dialog about the call displays.
fn shown_parts<'a>(tool: &'a str, fields: &'a Map<String, Value>) -> Vec<&'a str> {
    let string = |key: &str| fields.get(key).and_then(Value::as_str);
    let file_name = |path: &'a str| path.rsplit(['/', '\\']).next().unwrap_or(path);
    match (string("command").filter(|_| is_shell(tool)), PATHS.into_iter().find_map(string)) {
        // Codex shows nothing of a patch but the files that it touches.
        (Some(patch), _) if tool == "apply_patch" => {
            let files = patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(" File: "));
            files.map(|(_, path)| file_name(path)).collect()
        }
        (Some(command), _) => vec![command],
        (None, Some(path)) => vec![file_name(path)],
        (None, None) if let Some(plan) = string("plan") => vec![plan],
        (None, None) => tool.rsplit("__").take(1).chain(fields.values().filter_map(Value::as_str)).collect(),
    }
}
