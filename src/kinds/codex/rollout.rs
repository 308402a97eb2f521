//! The settings that Codex records in its transcript, at each turn and whenever a person changes one.
//! Its screen does not show its permissions, and its hooks name only two of their kinds.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use memchr::memmem;
use serde_json::Value;

use crate::policy::Stated;

/// How much of the file's end is searched, in turn. The daemon waits for this.
const WINDOWS: [u64; 2] = [256 << 10, 64 << 20];

pub fn last_settings(transcript: &Path) -> Option<Stated> {
    // Opening a pipe would never return.
    let mut file = File::open(Some(transcript).filter(|path| path.is_file())?).ok()?;
    let length = file.metadata().ok()?.len();
    WINDOWS.into_iter().find_map(|window| {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(window))).ok()?;
        (&file).take(window).read_to_end(&mut tail).ok()?;
        tail.rsplit(|byte| *byte == b'\n').find_map(settings_in)
    })
}

fn settings_in(line: &[u8]) -> Option<Stated> {
    memmem::find(line, b"\"approval_policy\"")?;
    let record: Value = serde_json::from_slice(line).ok()?;
    let payload = &record["payload"];
    let (settings, effort) = match (record["type"].as_str()?, payload["type"].as_str()) {
        ("turn_context", _) => (payload, "effort"),
        ("event_msg", Some("thread_settings_applied")) => (&payload["thread_settings"], "reasoning_effort"),
        _ => return None,
    };
    // Permissions that have no profile's name came from flags or settings, and not from its menu.
    let profile = &settings["active_permission_profile"]["id"];
    let of_profile = |key: &str| if profile.is_string() { &settings[key] } else { &Value::Null };
    let stated = [
        ("permissions", profile),
        ("approvals", of_profile("approval_policy")),
        ("reviewer", of_profile("approvals_reviewer")),
        ("model", &settings["model"]),
        ("effort", &settings[effort]),
    ];
    Some(stated.map(|(name, value)| (name.into(), value.as_str().unwrap_or_default().into())).into())
}
