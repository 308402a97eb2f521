//! What happens to the text, and what is said about it.

use serde_json::{Value, json};

use crate::user::{SETTINGS, User};

fn own_hook() -> Value {
    json!({"type": "command", "command": "sheepdog hook --kind claude"})
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

#[test]
fn each_verb_says_what_it_did_and_to_which_file() {
    let user = User::with(SETTINGS);
    let file = user.file.to_str().unwrap();
    for (verb, said) in
        [("install", "added"), ("install", "already"), ("remove", "removed"), ("remove", "no hooks")]
    {
        user.hooks(verb).expect(0, said).expect(0, file);
    }
    assert_eq!(
        user.sandbox.json(&["hooks", "install", "--kind", "claude"]),
        json!([{"kind": "claude", "file": file, "outcome": "installed", "warnings": []}])
    );
}

#[test]
fn entries_follow_the_users_own_in_the_files_indentation_and_line_endings() {
    let user = User::with(SETTINGS.replace("    ", "\t").replace('\n', "\r\n"));
    user.ok("install");
    let text = user.text();
    assert!(text.contains("\"say done\"}]},\r\n\t\t\t{\r\n\t\t\t\t\"hooks\": [\r\n"), "{text}");
    assert!(!text.replace("\r\n", "").contains('\n') && !text.contains("  "), "{text}");
}

#[test]
fn a_comment_stays_on_its_line_with_a_warning_that_the_cli_rejects_it() {
    let user = User::with("{\n  \"model\": \"opus\" // the best\n}\n");
    user.hooks("install").expect(0, "warning: line 2 is not plain JSON");
    assert!(user.text().starts_with("{\n  \"model\": \"opus\", // the best\n  \"hooks\": {\n"));
}

#[test]
fn there_is_a_warning_while_all_hooks_are_disabled() {
    let user = User::with(r#"{"disableAllHooks": true}"#);
    user.hooks("install").expect(0, "warning: `disableAllHooks` is set");
    assert_eq!(user.sandbox.json(&["hooks", "install"])[0]["warnings"].as_array().unwrap().len(), 1);
    user.change(|settings| settings["disableAllHooks"] = false.into());
    assert!(!user.hooks("install").stderr.contains("warning"));
}

#[test]
fn remove_keeps_what_the_user_has_added_since() {
    let user = User::new();
    user.ok("install");
    let wrapped = json!({"type": "command", "command": format!("date; {}", user.command("Stop"))});
    user.change(|settings| {
        settings["model"] = "opus".into();
        push(&mut settings["hooks"]["Stop"][0]["hooks"], own_hook());
        push(&mut settings["hooks"]["SessionEnd"], json!({"hooks": [wrapped]}));
        settings["hooks"]["PreToolUse"][0]["matcher"] = "Bash".into();
        settings["hooks"]["Setup"] = json!([]);
    });
    assert_eq!(user.ok("install"), "already_installed");
    user.ok("remove");
    let hooks = json!({
        "Stop": [{"hooks": [own_hook()]}],
        "SessionEnd": [{"hooks": [wrapped]}],
        "PreToolUse": [{"matcher": "Bash", "hooks": []}],
        "Setup": [],
    });
    assert_eq!(user.settings(), json!({"model": "opus", "hooks": hooks}));
}

#[test]
fn remove_keeps_a_comment_that_was_written_among_the_entries() {
    let user = User::with("{}");
    user.ok("install");
    user.write(
        user.text().replacen("\"timeout\"", "// why?\n\"timeout\"", 1).replace("\n  }\n}", "}, \"a\": 1}"),
    );
    user.ok("remove");
    assert_eq!(user.text().replace("// why?\n", "").parse::<Value>().unwrap(), json!({"a": 1}));
    assert!(user.text().contains("// why?"));
}

#[test]
fn remove_knows_what_was_there_even_after_the_cli_has_rewritten_the_file() {
    for before in [json!({}), json!({"hooks": {}}), json!({"hooks": {"Stop": []}})] {
        let user = User::with(before.to_string());
        user.ok("install");
        user.change(|_| ());
        user.ok("remove");
        assert_eq!(user.settings(), before);
    }
}

#[test]
fn install_mends_entries_that_are_missing_repeated_or_out_of_date() {
    let user = User::new();
    user.ok("install");
    let whole = user.settings();
    user.change(|settings| {
        let hooks = &mut settings["hooks"];
        let group = hooks["Stop"][0].clone();
        hooks["Retired"] = json!([group]);
        push(&mut hooks["Stop"], group);
        hooks["SessionEnd"][0]["hooks"][0]["timeout"] = 1.into();
        hooks.as_object_mut().unwrap().remove("PreToolUse");
    });
    assert_eq!(user.ok("install"), "updated");
    assert_eq!(user.settings(), whole);
}
