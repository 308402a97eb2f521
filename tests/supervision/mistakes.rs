//! A mistake gets one clear error before anything starts.

use crate::support::Sandbox;

const GOOD_AGENT: &str = "[agents.good]\ncommand = 'sleep 600'\n";

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &[&str], code: i32, words: &[&str]) {
    let outcome = sandbox.run(arguments);
    for word in words {
        outcome.expect(code, word);
    }
    let errors =
        outcome.stderr.lines().filter(|line| line.starts_with("sheepdog:") || line.starts_with("error:"));
    assert!(errors.count() == 1 && outcome.stdout.is_empty(), "{outcome:?}");
    assert!(!sandbox.home.join("store.db").exists(), "a daemon was started");
}

#[test]
fn a_program_that_is_missing_or_not_executable_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "");
    assert_refused(&sandbox, &["start", "a", "--", "no-such-program"], 1, &["`no-such-program`", "PATH"]);
    assert_refused(&sandbox, &["run", "--", "no-such-program"], 127, &["`no-such-program`"]);
    assert_refused(&sandbox, &["run", "--", "./plain"], 126, &["`./plain` is not an executable"]);
}

#[test]
fn a_directory_that_is_missing_or_a_file_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "");
    assert_refused(&sandbox, &["start", "a", "--dir", "nowhere", "--", "true"], 1, &["directory nowhere"]);
    assert_refused(&sandbox, &["run", "--dir", "plain", "--", "true"], 125, &["directory plain"]);
}

#[test]
fn a_bad_name_is_told_the_rule() {
    let sandbox = Sandbox::new();
    for name in ["../a", "a b", "", &"x".repeat(65)] {
        assert_refused(&sandbox, &["start", name, "--", "true"], 2, &["1 to 64 letters"]);
    }
}

#[test]
fn a_bad_set_names_the_key_and_what_would_do() {
    let sandbox = Sandbox::new();
    let start = |setting| ["start", "a", "--set", setting, "--", "true"];
    assert_refused(&sandbox, &start("thinking_timout=1m"), 2, &["`thinking_timout`", "`thinking_timeout`"]);
    assert_refused(&sandbox, &start("backoff=soon"), 2, &["`backoff`", "soon"]);
    assert_refused(&sandbox, &start("backoff"), 2, &["KEY=VALUE"]);
}

#[test]
fn with_json_an_error_has_a_code_and_a_message() {
    let outcome = Sandbox::new().run(&["--json", "start", "a", "--", "no-such-program"]);
    let error: serde_json::Value = serde_json::from_str(&outcome.stderr).unwrap();
    assert_eq!(error["error"]["code"], "program_not_found");
    assert!(error["error"]["message"].as_str().unwrap().contains("no-such-program"));
}

#[test]
fn a_mistake_in_config_toml_names_the_line_and_the_nearest_key() {
    let sandbox = Sandbox::new();
    for (config, words) in [
        ("[defaults]\n\nstop_timout = 1\n", ["config.toml, line 3", "`stop_timeout`"]),
        ("[daemon]\nevent_kept = '1d'\n", ["config.toml, line 2", "`events_kept`"]),
        ("[default]\n", ["config.toml, line 1", "`defaults`"]),
        ("[defaults]\nrestart = 'maybe'\n", ["config.toml, line 2", "`on-failure`"]),
        ("\u{feff}[defaults]\r\n\r\nbackof = 1\r\n", ["config.toml, line 3", "`backoff`"]),
    ] {
        sandbox.configure(config);
        assert_refused(&sandbox, &["start", "a", "--", "true"], 1, &words);
    }
}

#[test]
fn a_mistake_in_sheepdog_toml_starts_none_of_its_agents() {
    let sandbox = Sandbox::new();
    assert_refused(&sandbox, &["up"], 1, &["there is no sheepdog.toml"]);
    for (mistake, words) in [
        ("[agents.b]\ncomand = 'true'\n", ["sheepdog.toml, line 4", "`command`"]),
        ("[agents.b]\nprompt = 'hello'\n", ["sheepdog.toml, line 3", "no `command`"]),
        ("[agents.'b c']\ncommand = 'true'\n", ["sheepdog.toml, line 3", "not a valid name"]),
        ("[agents.b\n", ["sheepdog.toml, line 3", "]"]),
        ("[slots.b]\ncapacity = 1\n", ["sheepdog.toml, line 3", "config.toml"]),
        ("[agents.z]\ncommand = 'no-such-program'\n", ["agent `z`", "`no-such-program`"]),
        ("[agents.z]\ncommand = 'true'\ndir = 'nowhere'\n", ["agent `z`", "nowhere"]),
    ] {
        sandbox.write("sheepdog.toml", [GOOD_AGENT, mistake].concat());
        assert_refused(&sandbox, &["up"], 1, &words);
    }
}

#[test]
fn files_with_a_byte_order_mark_and_crlf_are_read() {
    let sandbox = Sandbox::new();
    sandbox.configure("\u{feff}[defaults]\r\nbackoff = '7s'\r\n");
    sandbox.write("sheepdog.toml", "\u{feff}[agents.a]\r\ncommand = 'sleep 600'\r\nnudge = 'Go.'\r\n");
    let plan = &sandbox.json(&["up", "--dry-run"])[0];
    assert_eq!(plan["command"], serde_json::json!(["sleep", "600"]));
    assert!(
        plan["settings"]["backoff"].as_f64() == Some(7.0) && plan["settings"]["nudge"] == "Go.",
        "{plan}"
    );
}

#[test]
fn a_name_that_the_disk_cannot_tell_from_another_agents_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.start("api", &[], &["sleep", "600"]);
    let pid = sandbox.pid("api");
    // On a disk that ignores case, it is there already.
    let _ = std::os::unix::fs::symlink("api", sandbox.home.join("agents/API"));
    sandbox.run(&["start", "API", "--", "true"]).expect(2, "there is an agent `api`");
    assert_eq!(sandbox.pid("api"), pid);
}
