//! What a launch is given so that its events reach sheepdog.

use std::fs;

use serde_json::Value;
use sheepdog::kinds::{self, HookCommands};
use sheepdog::model::Kind;
use sheepdog::policy::Opening;

use crate::support::Sandbox;
use crate::{noted, spec, with_program};

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

fn codex_hooks(command: &[String]) -> toml::Value {
    let mut overrides = command.iter().filter(|word| word.starts_with("hooks"));
    let settings: toml::Table = overrides.next().unwrap().parse().unwrap();
    assert_eq!(overrides.next(), None);
    settings["hooks"].clone()
}

fn codex_hooks_for(line: &str) -> toml::Value {
    let hooks = HookCommands {
        event: "echo \"it's é\"".into(),
        gate: None,
        installed: Vec::new(),
        environment: Default::default(),
    };
    let opening = Opening::AsAsked { session: "S".into() };
    codex_hooks(
        &kinds::Invocation::new(
            kinds::of(Kind::named("codex")),
            &spec(line),
            &opening,
            &hooks,
            "/unused".as_ref(),
        )
        .command,
    )
}

fn variable(sandbox: &Sandbox, agent: &str, key: &str) -> Option<String> {
    let variables = noted(sandbox, agent, "variables");
    variables.iter().find_map(|pair| Some(pair.strip_prefix(key)?.strip_prefix('=')?.into()))
}

#[test]
fn codex_is_told_to_trust_each_hook_by_its_hash() {
    let hooks = codex_hooks_for("codex");
    let state = &hooks["state"]["/<session-flags>/config.toml:user_prompt_submit:0:0"];
    assert_eq!(
        state["trusted_hash"].as_str(),
        Some("sha256:4dc47eec2570a31b4bd82c9ebc30c770c6d801552cd2792006958087955b0acc")
    );
    assert_eq!(hooks["state"].as_table().unwrap().len(), kinds::of(Kind::named("codex")).events().len());
}

#[test]
fn hooks_in_the_user_s_own_codex_flags_keep_their_place_and_get_no_trust() {
    let hooks = codex_hooks_for(r#"codex exec -c 'hooks.Stop=[{hooks=[{type="command",command="mine"}]}]'"#);
    assert_eq!(hooks["Stop"][0]["hooks"][0]["command"].as_str(), Some("mine"));
    let is_trusted =
        |place| hooks["state"].get(format!("/<session-flags>/config.toml:stop:{place}:0")).is_some();
    assert_eq!([0, 1].map(is_trusted), [false, true]);
}

#[test]
fn a_supervised_codex_is_not_stopped_to_review_the_installed_hooks() {
    let sandbox = with_program("codex");
    let file = sandbox.user_home().join(".codex/hooks.json");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "mine"}]}]}}"#)
        .unwrap();
    sandbox.ok(&["hooks", "install", "--kind", "codex"]);
    sandbox.start("a", &["probe=off"], &["codex"]);
    let hooks = codex_hooks(&noted(&sandbox, "a", "arguments"));
    let is_trusted = |place| hooks["state"].get(format!("{}:stop:{place}:0", file.display())).is_some();
    assert_eq!([0, 1].map(is_trusted), [false, true]);
}

#[test]
fn the_plugin_joins_the_user_s_own_opencode_settings_which_are_stored_nowhere_else() {
    let mut sandbox = with_program("opencode");
    let plugin = |agent: &str| format!("{}/agents/{agent}/injected/sheepdog-run.js", sandbox.home.display());
    let cases = [
        ("none", "", format!("{{\n\n  \"plugin\": [\n    {:?}\n  ]\n}}", plugin("none"))),
        ("own", r#"{"key": "SECRET", /* mine */ "plugin": ["p"]}"#, {
            format!(r#"{{"key": "SECRET", /* mine */ "plugin": ["p", {:?}]}}"#, plugin("own"))
        }),
        (
            "nested",
            r#"{"plugin": ["/a/sheepdog-run.js"]}"#,
            format!(r#"{{"plugin": [{:?}]}}"#, plugin("nested")),
        ),
        ("broken", "{SECRET", "{SECRET".into()),
    ];
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    for (agent, own, expected) in cases {
        sandbox.set(CONFIG, own).start(agent, &["probe=off"], &["opencode"]);
        assert_eq!(squeezed(&variable(&sandbox, agent, CONFIG).unwrap()), squeezed(&expected));
    }
    let holders = sandbox.program("grep").args(["-rl", "-D", "skip", "SECRET"]).arg(&sandbox.home).output();
    let holders = String::from_utf8(holders.unwrap().stdout).unwrap();
    assert!(
        holders.lines().count() == 2 && holders.lines().all(|it| it.ends_with("/environment")),
        "{holders}"
    );

    let source = fs::read_to_string(sandbox.home.join("agents/own/injected/sheepdog-run.js")).unwrap();
    let command = source.find("\"test -x").map(|at| &source[at..]).unwrap();
    let command: Value = serde_json::Deserializer::from_str(command).into_iter().next().unwrap().unwrap();
    assert!(command.as_str().unwrap().ends_with("hook --kind opencode"), "{command}");
}

#[test]
fn qwen_s_hooks_join_a_copy_of_the_administrator_s_defaults_and_never_hide_them() {
    let (mut sandbox, key) = (with_program("qwen"), "QWEN_CODE_SYSTEM_DEFAULTS_PATH");
    let theirs =
        sandbox.write("defaults", r#"{"permissions": {"deny": ["x"]}, "hooks": {"Stop": ["audit"]}}"#);
    sandbox.set(key, &theirs).start("a", &["probe=off"], &["qwen"]);
    let copy = fs::read(variable(&sandbox, "a", key).unwrap()).unwrap();
    let copy: Value = serde_json::from_slice(&copy).unwrap();
    assert_eq!([&copy["permissions"]["deny"][0], &copy["hooks"]["Stop"][0]], ["x", "audit"]);
    assert!(copy["hooks"]["Stop"][1].to_string().contains("hook --kind qwen"), "{copy}");

    sandbox.write("defaults", "{broken");
    sandbox.start("b", &["probe=off"], &["qwen"]);
    assert_eq!(variable(&sandbox, "b", key).as_deref(), theirs.to_str());
}

#[test]
fn only_a_gemini_run_asks_for_the_installed_hooks_and_it_edits_no_settings() {
    let mut sandbox = with_program("gemini");
    sandbox.set("GEMINI_CLI", "1").start("a", &["probe=off"], &["gemini"]);
    assert_eq!(variable(&sandbox, "a", "SHEEPDOG_HOOKS").as_deref(), Some("gemini"));
    assert_eq!(variable(&sandbox, "a", "GEMINI_CLI"), None);
    sandbox.set("SHEEPDOG_HOOKS", "gemini").start("b", &["kind=generic"], &["gemini"]);
    assert_eq!(variable(&sandbox, "b", "SHEEPDOG_HOOKS"), None);
    assert_eq!(fs::read_dir(sandbox.user_home()).unwrap().count(), 0);
}
