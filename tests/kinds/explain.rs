//! `explain --screen`, and the user's own rules, through the program.

use std::fs;

use serde_json::{Value, json};

use crate::screen;
use crate::support::kinds::{CLAUDE, CODEX, GEMINI};
use crate::support::{Outcome, Sandbox};

pub fn describe(sandbox: &Sandbox, kind: &str, text: impl AsRef<[u8]>) {
    fs::create_dir_all(sandbox.home.join("kinds")).unwrap();
    fs::write(sandbox.home.join(format!("kinds/{kind}.toml")), text).unwrap();
}

pub fn explain(sandbox: &Sandbox, kind: &str, screen: impl AsRef<[u8]>, more: &[&str]) -> Outcome {
    sandbox.write("screen.txt", screen);
    sandbox.run(&[&["explain", "--kind", kind, "--screen", "screen.txt"], more].concat())
}

pub fn verdict(sandbox: &Sandbox, kind: &str, screen: impl AsRef<[u8]>) -> Value {
    explain(sandbox, kind, screen, &["--json", "--now", "2026-12-25T05:00:00+00:00"]).expect(0, "").json()
}

/// As Unix editors, Notepad and PowerShell save it.
fn saved_forms(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [text.into(), windows.clone().into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
}

#[test]
fn the_verdict_has_the_phase_the_trouble_whether_to_type_and_the_reset() {
    let sandbox = Sandbox::new();
    for (kind, name, expected) in [
        (CLAUDE, "idle/idle-fresh", json!(["idle", null, true, null])),
        (CLAUDE, "busy/hang-late", json!(["working", null, true, null])),
        (CLAUDE, "draft/esc-restores-prompt", json!(["idle", null, false, null])),
        (CLAUDE, "errored/529-late", json!(["idle", "errored", true, null])),
        (CLAUDE, "needs_you/permission-dialog", json!(["needs_you", null, false, null])),
        (CLAUDE, "needs_you/quota-late", json!(["needs_you", null, true, null])),
        (CLAUDE, "limited/usage-limit-subscription", json!(["limited", null, false, "2026-12-25T06:32:00Z"])),
        (CLAUDE, "unknown/shell-mode.40", json!(["unknown", null, false, null])),
        (CODEX, "limited/usage-late", json!(["limited", null, true, "2026-12-25T06:16:00Z"])),
        (GEMINI, "limited/usage-late", json!(["limited", null, false, null])),
    ] {
        let found = verdict(&sandbox, kind.word(), screen(kind, name));
        let fields = ["phase", "trouble", "can_type", "reset_at"].map(|key| found.get(key).unwrap());
        assert_eq!(json!(fields), expected, "{kind} {name}");
    }
    assert!(!sandbox.home.join("store.db").exists(), "it started a daemon");
}

#[test]
fn a_person_is_told_the_rule_and_the_options() {
    let told = explain(&Sandbox::new(), "gemini", screen(GEMINI, "limited/usage-late"), &[]).stdout;
    for part in ["limited: by the rule `choice in a frame`", "> Keep trying (the way on)", "a dialog is open"]
    {
        assert!(told.contains(part), "{told}");
    }
}

#[test]
fn a_time_with_no_zone_is_in_that_of_now() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TZ", "Asia/Tokyo");
    for (now, reset) in [
        ("2026-12-25T05:00:00Z", "2026-12-25T21:16:00Z"),
        ("2026-12-25T05:00", "2026-12-24T21:16:00Z"),
        ("2026-12-25T05:00:00-03:00", "2026-12-25T09:16:00Z"),
        ("2026-12-25T05:00[Europe/Berlin]", "2026-12-25T05:16:00Z"),
    ] {
        let outcome =
            explain(&sandbox, "codex", screen(CODEX, "limited/usage-late"), &["--json", "--now", now]);
        assert_eq!(outcome.json()["reset_at"], reset, "{now}");
    }
}

#[test]
fn a_screen_is_read_however_it_was_saved() {
    let (sandbox, text) = (Sandbox::new(), screen(CLAUDE, "needs_you/dialog-trust"));
    let expected = verdict(&sandbox, "claude", &text);
    assert_eq!(expected["dialog"]["selected"], "No, exit");
    let coloured: String = text.lines().map(|row| format!("\x1b[1;38;5;2m{row:110}\x1b[0m\n")).collect();
    for form in saved_forms(&text).into_iter().chain([coloured.into()]) {
        assert_eq!(verdict(&sandbox, "claude", form), expected);
    }
    let mut piped = sandbox.command(&["explain", "--json", "--kind", "claude", "--screen", "-"]);
    assert_eq!(Sandbox::feed(&mut piped, text).json(), expected);
}

#[test]
fn a_bad_screen_kind_or_time_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    explain(&sandbox, "claude", b"\x89PNG\xff", &[]).expect(1, "screen.txt: it is not UTF-8");
    explain(&sandbox, "claude", vec![b'x'; 2 << 20], &[]).expect(1, "over 1 MiB");
    explain(&sandbox, "cluade", "", &[]).expect(2, "there is no kind `cluade`");
    explain(&sandbox, "claude", "", &["--now", "tomorrow"]).expect(2, "write a time such as");
    sandbox.run(&["explain", "--kind", "claude", "--screen", "gone.txt"]).expect(1, "gone.txt");
    sandbox.run(&["explain", "--screen", "screen.txt"]).expect(2, "--kind");
}

#[test]
fn a_user_s_rules_come_before_the_built_in_ones_which_stay() {
    let sandbox = Sandbox::new();
    let rules = "[[screen.failures]]\nkind = 'limit'\npattern = '''(?x)\n Request\\ rejected\n'''\n\n\
                 [[screen.rules]]\nname = 'mine'\nscene = 'busy'\npattern = '⏵⏵ auto mode'\n";
    for form in saved_forms(rules) {
        describe(&sandbox, "claude", form);
        let of = |name| verdict(&sandbox, "claude", screen(CLAUDE, name));
        assert_eq!(of("errored/usage-late")["phase"], "limited");
        assert_eq!(of("idle/idle-fresh")["rule"], "mine");
        assert_eq!(of("errored/529-late")["trouble"], "errored");
        assert_eq!(of("busy/hang-late")["rule"], "esc to interrupt");
    }
}

#[test]
fn a_pattern_replaces_the_built_in_one_and_an_empty_one_switches_it_off() {
    let sandbox = Sandbox::new();
    let restyled = screen(CODEX, "errored/529-late").replace('›', "»");
    assert_eq!(verdict(&sandbox, "codex", &restyled)["phase"], "unknown");
    describe(&sandbox, "codex", "screen.prompt = '^» '");
    assert_eq!(verdict(&sandbox, "codex", &restyled)["trouble"], "errored");
    describe(&sandbox, "codex", "screen = { prompt = '^» ', error = '' }");
    assert_eq!(verdict(&sandbox, "codex", &restyled)["trouble"], Value::Null);
}

#[test]
fn a_rule_can_put_a_screen_with_an_input_box_out_of_bounds() {
    let sandbox = Sandbox::new();
    describe(
        &sandbox,
        "fork",
        "like = 'claude'\nscreen.rules = [{ scene = 'unknown', pattern = 'auto mode' }]",
    );
    let found = verdict(&sandbox, "fork", screen(CLAUDE, "idle/idle-fresh"));
    assert_eq!(
        json!([found["phase"], found["can_type"], found["rule"]]),
        json!(["unknown", false, "auto mode"])
    );
    assert_eq!(verdict(&sandbox, "fork", screen(CLAUDE, "idle/interrupted"))["can_type"], true);
}

#[test]
fn a_mistake_in_the_rules_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    for (rules, cause) in [
        ("[screen]\n\npromt = '>'", "line 3: unknown key `promt`; the nearest known key is `prompt`"),
        ("[screen]\nprompt = '(>'", "line 2: `(>` is not a valid pattern"),
        ("[screen]\nprompt = '(?<!x)>'", "line 2: `(?<!x)>` is not a valid pattern: look-around"),
        ("[screen]\nprompt = \"^\\d\"", "line 2: "),
        ("[screen]\nprompt = ['>']", "line 2: invalid type: sequence"),
        ("[screen]\nheader_rows = -1", "line 2: invalid value"),
        ("[screen]\nprompt = '>'\nprompt = '<'", "line 3: duplicate key"),
        ("\n[[screen.rules]]\npattern = 'x'", "line 2: missing field `scene`"),
        ("[[screen.rules]]\npattern = 'x'\nscene = 'working'", "line 3: unknown variant `working`"),
        ("[screen.dialog]\nway_on = [\n'a',\n'[']", "line 4: `[` is not a valid pattern"),
        ("[screen.dialog]\nkinds = [\n{ pattern = 'x', kind = 'quiz' }]", "line 3: "),
    ] {
        for form in saved_forms(rules) {
            describe(&sandbox, "claude", form);
            explain(&sandbox, "claude", "", &[]).expect(1, &format!("claude.toml, {cause}"));
        }
    }
}
