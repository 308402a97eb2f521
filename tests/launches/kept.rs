//! How each CLI states its permission mode and its model, and how a launch is given them.

use serde_json::{Value, json};
use sheepdog::kinds::{self, Restored};
use sheepdog::model::{Kind, Screen};
use sheepdog::policy::{InForce, Opening, OpeningPrompt};

use crate::spec;

fn shown(kind: Kind, screen: &str) -> Value {
    json!(kinds::read(kind, &Screen::from_text(screen)).settings)
}

fn resume() -> Opening {
    Opening::Resume { session: "S".into(), dir: None, prompt: None }
}

fn fresh() -> Opening {
    Opening::Fresh { session: "S".into(), dir: None, task: OpeningPrompt::None }
}

fn restore(line: &str, opening: &Opening, mut in_force: InForce) -> (String, Option<String>) {
    let spec = spec(line);
    let Restored { command, warning } =
        Restored::new(kinds::of(spec.settings.kind), &spec, opening, &mut in_force);
    (command.join(" "), warning)
}

fn changed_to(values: &[(&str, &str)]) -> InForce {
    let mut in_force = InForce::default();
    values.iter().for_each(|(name, value)| in_force.impose(name, value));
    in_force
}

#[test]
fn recorded_screens_state_their_settings() {
    let opencode = |agent| json!({"agent": agent, "approvals": "ask", "choice of model": "mock-model lab"});
    for (kind, name, expected) in [
        (Kind::named("gemini"), "fresh.200", json!({"mode": "default", "model": "gemini-2.5-pro"})),
        (Kind::named("gemini"), "fresh.40", json!({"mode": "default"})),
        (Kind::named("opencode"), "fresh.200", opencode("cautious")),
        (Kind::named("opencode"), "limit-in-answer.200", opencode("cautious")),
        (Kind::named("opencode"), "limit-in-answer.40", opencode("cautious")),
    ] {
        let path = format!("{}/tests/fixtures/{kind}/screens/idle/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        assert_eq!(shown(kind, &std::fs::read_to_string(&path).unwrap()), expected, "{path}");
    }
}

#[test]
fn an_answer_or_a_draft_that_reads_like_a_footer_states_nothing() {
    let footer = "  ⏵⏵ bypass permissions on";
    assert_eq!(
        shown(Kind::named("claude"), &format!("● look\n{footer}\n────\n❯ and\n{footer}\n────\n")),
        json!({})
    );
    assert_eq!(
        shown(Kind::named("claude"), &format!("────\n❯\n────\n{footer}")),
        json!({"mode": "bypassPermissions"})
    );
}

#[test]
fn a_changed_setting_takes_the_place_of_the_user_s_flags_and_no_list_swallows_the_prompt() {
    let cases: [(_, &[_], _); 4] = [
        (
            "claude --allowedTools Bash --model opus task",
            &[("model", "sonnet")],
            "claude --allowedTools Bash --model=sonnet task",
        ),
        (
            "gemini -ys -m a",
            &[("mode", "default"), ("model", "b")],
            "gemini -s --approval-mode=default --model=b",
        ),
        ("opencode --auto sub", &[("agent", "plan"), ("approvals", "ask")], "opencode --agent=plan sub"),
        (
            "codex --yolo --add-dir x resume A",
            &[("permissions", ":read-only")],
            "codex -c default_permissions=:read-only resume A",
        ),
    ];
    for (line, values, expected) in cases {
        assert_eq!(restore(line, &resume(), changed_to(values)), (expected.into(), None));
    }
}

#[test]
fn what_a_resume_restores_by_itself_is_given_only_to_a_new_conversation() {
    let model = || changed_to(&[("model", "lab/b")]);
    assert_eq!(restore("opencode -m lab/a", &resume(), model()).0, "opencode -m lab/a");
    assert_eq!(restore("opencode -m lab/a", &fresh(), model()).0, "opencode --model=lab/b");
}

#[test]
fn codex_s_plan_mode_gives_way_to_the_least_permissions_in_a_new_conversation() {
    let plan = || changed_to(&[("mode", "plan")]);
    assert_eq!(restore("codex --yolo", &resume(), plan()), ("codex --yolo".into(), None));
    let (command, warning) = restore("codex --yolo", &fresh(), plan());
    assert!(command.contains("default_permissions=:read-only") && !command.contains("--yolo"), "{command}");
    assert!(warning.unwrap().starts_with("a new conversation cannot be given the mode `plan`"));
}
