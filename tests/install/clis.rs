//! What differs from one CLI to the next.

use std::fs;

use crate::support::{Outcome, Sandbox, until};
use crate::user::User;

const STOP: &str = r#"{"hook_event_name": "AfterAgent", "session_id": "plain"}"#;

fn installed(kind: &'static str) -> User {
    let user = User::of_kind(kind, Sandbox::new());
    assert_eq!(user.ok("install"), "installed");
    user
}

fn fire_gemini(user: &User, variables: &[(&str, &str)]) -> Outcome {
    let mut shell = user.sandbox.program("sh");
    Sandbox::feed(shell.args(["-c", &user.command("SessionStart")]).envs(variables.iter().copied()), STOP)
}

#[test]
fn each_cli_s_hooks_go_in_once_and_come_out_exactly() {
    let gemini = "\u{feff}{\r\n  // mine\r\n  \"hooks\": {\"enabled\": true, \"disabled\": [\"x\"]}\r\n}";
    for (kind, own) in [
        ("codex", None),
        ("codex", Some(r#"{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"mine"}]}]}}"#)),
        ("gemini", None),
        ("gemini", Some(gemini)),
        ("opencode", None),
        ("qwen", Some(gemini)),
        ("copilot", None),
        ("pi", None),
    ] {
        let user = User::of_kind(kind, Sandbox::new());
        own.into_iter().for_each(|own| user.write(own));
        assert_eq!([user.ok("install"), user.ok("install")], ["installed", "already_installed"]);
        assert!(user.text().contains(&format!("hook --kind {kind}")), "{kind}");
        assert_eq!([user.ok("remove"), user.ok("remove")], ["removed", "not_installed"]);
        assert_eq!(fs::read_to_string(&user.file).ok().as_deref(), own);
    }
}

#[test]
fn a_timeout_is_in_the_cli_s_own_unit_and_range() {
    let timeout =
        |kind| installed(kind).settings()["hooks"]["SessionStart"][0]["hooks"][0]["timeout"].clone();
    assert_eq!(["claude", "codex", "gemini"].map(timeout), [5, 3, 5000]);
}

#[test]
fn what_keeps_the_hooks_from_running_is_said() {
    User::of_kind("codex", Sandbox::new()).hooks("install").expect(0, "until you trust it");
    let user = User::of_kind("gemini", Sandbox::new());
    user.write(r#"{"hooksConfig": {"enabled": false}}"#);
    user.hooks("install").expect(0, "`hooksConfig.enabled` is set");
}

#[test]
fn a_plugin_of_the_user_s_with_the_same_name_is_left_alone() {
    let user = User::of_kind("opencode", Sandbox::new());
    user.write("// mine");
    user.hooks("install").expect(1, "sheepdog did not write");
    assert_eq!((user.ok("remove").as_str(), user.text().as_str()), ("not_installed", "// mine"));
}

#[test]
fn gemini_s_hook_speaks_for_a_supervised_run_only_if_it_is_that_run_s_own_cli() {
    let user = installed("gemini");
    let (run, asked) = (("SHEEPDOG_RUN", "0193f0c1"), ("SHEEPDOG_HOOKS", "gemini"));
    for as_a_tool in [&[run][..], &[run, asked, ("GEMINI_CLI", "1")]] {
        fire_gemini(&user, as_a_tool).expect(0, "");
        assert!(!user.sandbox.home.exists());
    }
    fire_gemini(&user, &[run, asked, ("SHEEPDOG_AGENT", "a")]).expect(0, "");
    until("the event", || user.sandbox.all_events().iter().any(|it| it["run"] == "0193f0c1"));
}

#[test]
fn gemini_s_hook_keeps_a_supervised_run_s_own_home() {
    let (user, other) = (installed("gemini"), Sandbox::new());
    let home = ("SHEEPDOG_HOME", other.home.to_str().unwrap());
    fire_gemini(&user, &[home, ("SHEEPDOG_RUN", "0193f0c1"), ("SHEEPDOG_HOOKS", "gemini")]).expect(0, "");
    until("the event", || other.all_events().iter().any(|it| it["data"]["session_id"] == "plain"));
    assert!(!user.sandbox.home.exists());
}

#[test]
fn gemini_s_hook_succeeds_in_silence_once_the_binary_has_gone() {
    let user = User::of_kind("gemini", Sandbox::new());
    let binary = user.copy_binary("old");
    user.install_from(&binary).expect(0, "added");
    fs::remove_file(binary).unwrap();
    let outcome = fire_gemini(&user, &[]);
    assert_eq!((outcome.code, outcome.stdout + &outcome.stderr), (0, String::new()));
}

#[test]
fn without_a_kind_only_the_clis_in_use_are_given_hooks() {
    let mut sandbox = Sandbox::new();
    let (bin, moved) = (sandbox.work.clone(), sandbox.work.join("moved"));
    sandbox.set("PATH", &bin).set("GEMINI_CLI_HOME", &moved);
    sandbox.run(&["hooks", "install"]).expect(1, "name one with --kind");
    sandbox.run(&["hooks", "remove"]).expect(0, "nothing to remove");
    fs::create_dir_all(moved.join(".gemini")).unwrap();
    fs::create_dir(sandbox.user_home().join(".config")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", bin.join("codex")).unwrap();
    let reports = sandbox.json(&["hooks", "install"]);
    let kinds: Vec<_> = reports.as_array().unwrap().iter().map(|report| &report["kind"]).collect();
    assert_eq!(kinds, ["codex", "gemini"]);
    assert!(moved.join(".gemini/settings.json").exists());
}
