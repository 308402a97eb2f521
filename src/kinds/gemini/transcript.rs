//! Gemini CLI's record of a conversation. With no hooks installed, only this says what a dialog is about.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::kinds::parse;
use crate::model::ToolRequest;

/// How much of the end of the file is read. A call that is longer than this is not found.
const TAIL: u64 = 1 << 20;

/// The calls of the model's latest message that have not ended. The file is no promised interface, so
/// whatever cannot be found or understood gives none.
pub fn waiting_calls(variables: &BTreeMap<OsString, OsString>, session: &str) -> Vec<ToolRequest> {
    let message = find(variables, session).and_then(|path| latest_message(&path)).unwrap_or_default();
    let calls = message["toolCalls"].as_array().into_iter().flatten();
    calls
        .filter(|call| !matches!(call["status"].as_str(), Some("success" | "error" | "cancelled")))
        .filter_map(|call| parse::request::of(call["name"].as_str()?, &call["args"]))
        .collect()
}

/// `.gemini/tmp/PROJECT/chats/session-TIME-ID.jsonl`, where `ID` is the first eight characters of the id.
fn find(variables: &BTreeMap<OsString, OsString>, session: &str) -> Option<PathBuf> {
    let home =
        ["GEMINI_CLI_HOME", "HOME", "USERPROFILE"].iter().find_map(|it| variables.get(OsStr::new(it)))?;
    let ending = format!("-{}.jsonl", session.get(..8)?);
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    entries(Path::new(home).join(".gemini/tmp"))
        .flat_map(|project| entries(project.path().join("chats")))
        .filter(|file| file.file_name().to_string_lossy().ends_with(&ending))
        .max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok())
        .map(|file| file.path())
}

/// A message is written again whenever it changes, so its last line is the one that holds.
fn latest_message(path: &Path) -> Option<Value> {
    let (mut file, mut tail) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
    file.take(TAIL).read_to_end(&mut tail).ok()?;
    let mut lines =
        tail.rsplit(|byte| *byte == b'\n').filter_map(|it| serde_json::from_slice::<Value>(it).ok());
    lines.find(|line| line["type"] == "gemini")
}
