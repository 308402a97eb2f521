//! What the hook puts on disk, and what the daemon makes of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use sheepdog::state::spool::{ADVISORY_CAPACITY, CAPACITY};

use crate::scene::{ADVISORY, VITAL, count_files, feed, hook, payload, set_aside, spooled, without_daemon};
use crate::support::{SHEEPDOG, Sandbox, until};

#[test]
fn a_hook_starts_the_daemon_without_a_word() {
    let sandbox = Sandbox::new();
    assert_eq!(hook(&sandbox, &[], payload(VITAL, "a")), "");
    until("the daemon to take the event", || count_files(&sandbox.home.join("spool")) == 0);
    assert_eq!(sandbox.fields("claude-s1", "hook", "tool_use_id"), ["a"]);
}

#[test]
fn what_a_hook_creates_is_for_its_user_alone() {
    let sandbox = Sandbox::with_home_named("new/home");
    // With an address, so that no daemon comes to put the modes right.
    let script = "umask 0; exec \"$0\" hook --url nowhere";
    feed(sandbox.program("sh").args(["-c", script, SHEEPDOG]), payload(ADVISORY, "a"));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let spool = sandbox.home.join("spool");
    let entry = fs::read_dir(&spool).unwrap().next().unwrap().unwrap().path();
    assert_eq!([mode(&sandbox.home), mode(&spool), mode(&entry)], [0o700, 0o700, 0o600]);
}

#[test]
fn no_file_contents_or_tool_output_are_kept() {
    let sandbox = without_daemon();
    for payload in [
        json!({"hook_event_name": "PreToolUse", "tool_input": {"file_path": "a.rs", "content": "private"}}),
        json!({"hook_event_name": "PreToolUse", "tool_input": {"command": "cat > a <<E\nprivate\nE"}}),
        json!({"hook_event_name": "PostToolUse", "tool_response": {"stdout": "private"}}),
        json!({"hook_event_name": "PostToolUseFailure", "error": "Exit code 1\nprivate"}),
        json!({"hook_event_name": "PostToolBatch", "tool_calls": [{"tool_response": "private"}]}),
    ] {
        hook(&sandbox, &[], payload.to_string());
    }
    let kept = spooled(&sandbox);
    assert!(kept.len() == 5 && !format!("{kept:?}").contains("private"), "{kept:?}");
}

#[test]
fn a_full_spool_refuses_advisory_events_first_and_stops_last() {
    let sandbox = without_daemon();
    let spool = sandbox.home.join("spool");
    let fill_to = |count| {
        // Links are far cheaper than files, but a file can have only so many.
        for index in count_files(&spool)..count {
            let source = sandbox.work.join((index / 10_000).to_string());
            if !source.exists() {
                fs::write(&source, "").unwrap();
            }
            fs::hard_link(source, spool.join(index.to_string())).unwrap();
        }
    };
    let is_refused = |event| hook(&sandbox, &[], payload(event, "a")).contains("the spool is full");
    fs::create_dir(&spool).unwrap();
    fill_to(ADVISORY_CAPACITY - 1);
    assert_eq!([ADVISORY, ADVISORY, VITAL].map(is_refused), [false, true, false]);
    fill_to(CAPACITY - 1);
    assert_eq!([VITAL, VITAL].map(is_refused), [false, true]);
}

#[test]
fn the_daemon_sets_an_unreadable_entry_aside_and_reports_it() {
    let sandbox = without_daemon();
    hook(&sandbox, &[], payload(VITAL, "a"));
    fs::write(sandbox.home.join("spool/0.json"), "{\"id\":").unwrap();
    fs::create_dir(sandbox.home.join("spool/1.json")).unwrap();
    sandbox.nth_event("claude-s1", "hook", 1);
    let alerts = sandbox.all_events().into_iter().filter(|event| event["type"] == "alert");
    assert_eq!(alerts.filter(|alert| alert.to_string().contains("spool.aside")).count(), 2);
    assert_eq!(set_aside(&sandbox), 2);
}
