//! The settings that Codex records in its transcript, at each turn and whenever a person changes one.
//! Its screen does not show its permissions, and its hooks name only two of their kinds.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use memchr::memmem;
use serde_json::Value;

use crate::policy::{InForce, Stated};

/// How much of the file's end is searched, in turn. The daemon waits for this.
const WINDOWS: [u64; 2] = [256 << 10, 64 << 20];

/// Takes the transcript's settings into `in_force`, and says why if they grant more than a person last chose.
/// That happens after `/new`, since Codex writes nothing of a conversation before its first prompt.
pub fn recall_settings(in_force: &mut InForce) -> Option<String> {
    let recorded = last_settings(in_force.transcript()?)?;
    for (name, value) in &recorded {
        in_force.state(name, value);
    }
    let selection = in_force.get("selection")?.value();
    let (permissions, reviewer) = (recorded["permissions"].as_str(), recorded["reviewer"].as_str());
    let is_within_selection = match selection {
        "Full Access" => true,
        "Approve for me" => matches!(permissions, ":read-only" | ":workspace"),
        "Ask for approval" => matches!(permissions, ":read-only" | ":workspace") && reviewer == "user",
        _ => permissions == ":read-only",
    };
    (!is_within_selection).then(|| format!("Codex did not save your choice of `{selection}`"))
}

fn last_settings(transcript: &Path) -> Option<Stated> {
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
