//! Files and payloads as editors, shells and other systems save them.

use std::fs;

use serde_json::{Value, json};
use sheepdog::state::spool::Spool;

use crate::properties::marked;
use crate::support::{Outcome, Sandbox};

const PROJECT: &str = include_str!("../fixtures/written/sheepdog.toml");
const CONFIG: &str = include_str!("../fixtures/written/config.toml");
const KIND: &str = include_str!("../fixtures/written/kind.toml");

/// Ways to save a text that must make no difference.
fn spellings(text: &str) -> Vec<Vec<u8>> {
    let (text, crlf) = (text.trim_end(), text.replace('\n', "\r\n"));
    let plain = [text.into(), format!("\n{text} \n\n"), text.replacen('\n', "\r\n", 3), crlf.clone()];
    plain.map(String::into_bytes).into_iter().chain(marked(text)).chain(marked(&crlf)).collect()
}

/// Ways to save a text that cannot be read without a guess, each with what the error must say.
fn misspellings(text: &str) -> [(Vec<u8>, &'static str); 2] {
    let latin_1 = text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect();
    [(latin_1, "save it as UTF-8"), (marked(text)[1][2..].into(), "UTF-8")]
}

fn plan(sandbox: &Sandbox) -> Outcome {
    sandbox.run(&["up", "--dry-run", "--json"])
}

#[test]
fn sheepdog_toml_means_the_same_however_it_is_saved() {
    let sandbox = Sandbox::new();
    for spelling in spellings(PROJECT) {
        sandbox.write("sheepdog.toml", spelling);
        let agents = plan(&sandbox).expect(0, "").json();
        let (api, docs) = (&agents[0], &agents[1]);
        assert_eq!((&api["name"], &api["settings"]["tool_timeout"]), (&json!("shop-api"), &json!(5400)));
        assert_eq!(docs["command"][2], "cd .\nexec cat \"$1\"\n");
        assert_eq!(docs["prompt"], "Fix the failing tests • all of them.\nThen say \"done\".\n");
    }
    for (spelling, cause) in misspellings(PROJECT) {
        sandbox.write("sheepdog.toml", spelling);
        plan(&sandbox).expect(1, "sheepdog.toml").expect(1, cause);
    }
}

#[test]
fn config_toml_means_the_same_however_it_is_saved() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    sandbox.write("sheepdog.toml", PROJECT);
    for spelling in spellings(CONFIG) {
        fs::write(sandbox.home.join("config.toml"), spelling).unwrap();
        assert_eq!(plan(&sandbox).json()[0]["settings"]["nudge"], "Continue, s'il te plaît");
        // The shell would refuse `exit 0\r`.
        sandbox.ok(&["alerts", "test"]);
    }
    for (spelling, cause) in misspellings(CONFIG) {
        fs::write(sandbox.home.join("config.toml"), spelling).unwrap();
        plan(&sandbox).expect(1, "config.toml").expect(1, cause);
    }
}

#[test]
fn a_kind_and_a_saved_screen_mean_the_same_however_they_are_saved() {
    let sandbox = Sandbox::new();
    let explain = |kind: &[u8], screen: &[u8]| {
        sandbox.write("../home/kinds/mine.toml", kind);
        sandbox.write("screen", screen);
        sandbox.run(&["explain", "--kind", "mine", "--screen", "screen", "--json"])
    };
    for (kind, screen) in spellings(KIND).iter().zip(spellings("réfléchit\n  esc\n").iter().rev()) {
        assert_eq!(explain(kind, screen).json()["phase"], "working");
    }
    for (kind, cause) in misspellings(KIND) {
        explain(&kind, b"").expect(1, "mine.toml").expect(1, cause);
    }
}

#[test]
fn a_mistake_has_the_same_line_however_the_file_is_saved() {
    let sandbox = Sandbox::new();
    let text = "[defaults]\nnudge = '''\ngo\n'''\nbackof = 1\n";
    for spelling in spellings(text).into_iter().filter(|it| it[0] != b'\n') {
        sandbox.write("sheepdog.toml", spelling);
        plan(&sandbox).expect(1, "line 5: unknown key `backof`");
    }
}

#[test]
fn what_came_with_pasting_from_a_page_is_named() {
    let sandbox = Sandbox::new();
    let cases = [
        ("prefix\u{a0}= 'a'", "a special space, U+00A0"),
        ("prefix = “a”", "a curly quote"),
        ("```toml", "a Markdown fence"),
    ];
    for (line, cause) in cases {
        for name in ["sheepdog.toml", "../home/kinds/mine.toml"] {
            sandbox.write(name, format!("# Pasted\n{line}\n"));
        }
        plan(&sandbox).expect(1, "line 2").expect(1, cause);
        sandbox.run(&["start", "a", "--kind", "mine", "--", "true"]).expect(1, "line 2").expect(1, cause);
    }
}

#[test]
fn a_value_that_json_has_no_word_for_is_never_taken_for_off() {
    let sandbox = Sandbox::new();
    let with = |setting: &str| {
        sandbox.write("sheepdog.toml", format!("[agents.a]\ncommand = 'true'\n{setting}\n"));
        plan(&sandbox)
    };
    for value in ["inf", "-inf", "nan", "2026-12-25"] {
        with(&format!("stop_timeout = {value}")).expect(1, "line 3").expect(1, "is not a length of time");
        let set = format!("stop_timeout={value}");
        sandbox.run(&["start", "a", "--set", &set, "--", "true"]).expect(2, "is not a length of time");
    }
    assert_eq!(with("tool_timeout = 01:30:00").json()[0]["settings"]["tool_timeout"], 5400);
}

#[test]
fn a_lock_means_the_same_however_it_is_saved() {
    let (sandbox, pid) = (Sandbox::new(), std::process::id());
    let json = |pid: Value| format!("{:#}\n", json!({"pid": pid, "by": "é"}));
    for text in [format!("{pid}\n/var/lib/données\n"), json(pid.into()), json(f64::from(pid).into())] {
        let latin_1 = misspellings(&text)[0].0.clone();
        for spelling in spellings(&text).into_iter().chain([latin_1]) {
            sandbox.write("lock", spelling);
            assert_eq!(sandbox.json(&["lock", "lock"]), json!({"state": "running", "pid": pid}));
        }
    }
}

/// Gives the hook a payload with no daemon running, and returns the event or the complaint.
pub fn hooked(sandbox: &Sandbox, hook: &mut std::process::Command, payload: &[u8]) -> Result<Value, String> {
    sandbox.write("../home/daemon.stopped", "");
    // A file is all there from the start, however busy the machine is.
    let file = fs::File::open(sandbox.write("payload", payload)).unwrap();
    let outcome = Outcome::of(hook.stdin(file).spawn().unwrap());
    assert_eq!((outcome.code, outcome.stdout.as_str()), (0, ""), "{outcome:?}");
    let entry = Spool::at(sandbox.home.join("spool")).entries().pop().ok_or(outcome.stderr)?;
    let event = entry.read().unwrap();
    entry.remove();
    Ok(json!(event.hook))
}

#[test]
fn a_payload_means_the_same_however_it_is_encoded() {
    let sandbox = Sandbox::new();
    let hook = |payload: &[u8]| hooked(&sandbox, &mut sandbox.command(&["hook"]), payload);
    // In UTF-16, halves of these characters are quotes, braces and backslashes.
    let prompt = "• \"}\" 紀 尢 é 😀";
    for output in ["short".into(), "é".repeat(40_000), format!("x{}", "é".repeat(40_000))] {
        let payload = json!({"a": prompt, "b": output, "hook_event_name": "Stop", "prompt": prompt});
        for spelling in spellings(&format!("{payload:#}\n")) {
            assert_eq!(hook(&spelling), Ok(json!({"event": "Stop", "prompt": prompt})));
        }
    }
    let [(latin_1, _), (unmarked, _)] = misspellings(r#"{"hook_event_name": "Stop", "prompt": "été"}"#);
    assert_eq!(hook(&latin_1).unwrap()["prompt"], "\u{fffd}t\u{fffd}");
    assert!(hook(&unmarked).unwrap_err().contains("UTF-16 without a byte-order mark"));
}

#[test]
fn a_recording_means_the_same_however_it_is_saved() {
    let sandbox = Sandbox::new();
    let replay = |recording: &[u8]| {
        sandbox.write("night.jsonl", recording);
        sandbox.run(&["replay", "night.jsonl"])
    };
    // The prompt ends in half of a surrogate pair, as the hook may have been given it.
    let payloads = r#"{"t": 0, "payload": {"hook_event_name": "UserPromptSubmit", "prompt": "été \ud83d"}}
        {"t": 400.0, "payload": {"hook_event_name": "Stop"}}
    "#;
    let expected = replay(payloads.as_bytes()).stdout;
    assert!(expected.contains("stalled"), "{expected}");
    for spelling in spellings(payloads) {
        assert_eq!(replay(&spelling).stdout, expected);
    }
    for (spelling, _) in misspellings(payloads) {
        replay(&spelling).expect(1, "night.jsonl").expect(1, "UTF-8");
    }
}
