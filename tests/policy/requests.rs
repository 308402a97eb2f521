//! The request that a dialog is about. The screens and payloads in `fixtures/requests` are the real CLIs'.

use serde_json::{Value, json};
use sheepdog::kinds::{self, parse};
use sheepdog::model::{Kind, Question, Screen};
use sheepdog::policy::{Action, Answer, Observation};

use crate::world::World;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/requests/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn payload(name: &str) -> Value {
    let mut payload: Value = serde_json::from_str(&fixture(&format!("{name}.json"))).unwrap();
    // The folder in which it was recorded is not this agent's.
    payload["cwd"].take();
    payload
}

pub fn kind_of(name: &str) -> Kind {
    name.split('-').next().unwrap().parse().unwrap()
}

/// As the hook takes it, with its long strings cut.
pub fn announce(world: &mut World, kind: Kind, payload: &Value) {
    let payload = parse::parse_payload(payload.to_string().as_bytes()).unwrap();
    let mut heard = parse::hook(kind, &parse::reduce_payload(kind, &payload).unwrap());
    heard.session = None;
    world.observe(Observation::Hook { run: world.run(), heard });
}

fn show(world: &mut World, name: &str) -> Question {
    world.read(kinds::read(kind_of(name), &Screen::from_text(&fixture(&format!("{name}.txt")))));
    world.view().question.unwrap()
}

fn asked(name: &str, payloads: &[Value]) -> (World, Question) {
    let mut world = World::thinking(&[]);
    payloads.iter().for_each(|payload| announce(&mut world, kind_of(name), payload));
    let question = show(&mut world, name);
    (world, question)
}

pub fn bash(command: &str) -> Value {
    json!({"hook_event_name": "PermissionRequest", "tool_name": "Bash", "tool_input": {"command": command}})
}

fn tall() -> String {
    payload("claude-command")["tool_input"]["command"].as_str().unwrap().into()
}

fn refusal(world: &World, question: &Question, option: &str, force: bool) -> Option<String> {
    let answer = Answer { id: question.id.clone(), options: vec![option.into()], force, ..Answer::default() };
    world.agent.may_answer(&answer).err().map(|no| no.why)
}

#[test]
fn a_command_names_its_directory_only_if_that_is_not_the_agents() {
    let own = World::thinking(&[]).view().dir;
    for (dir, before) in [(own.to_str().unwrap(), ""), ("/etc", "directory: /etc\n\n")] {
        let mut payload = payload("codex-command");
        payload["cwd"] = dir.into();
        assert_eq!(asked("codex-command", &[payload]).1.request, Some(format!("{before}{}", tall())));
    }
}

#[test]
fn a_command_that_is_taller_than_its_dialog_is_given_exactly() {
    for name in ["claude-command", "codex-command", "gemini-command", "opencode-command"] {
        let (_, question) = asked(name, &[payload(name)]);
        assert_eq!((question.request, question.complete), (Some(tall()), true), "{name}");
    }
}

#[test]
fn an_edit_is_given_with_its_file_and_the_lines_that_its_dialog_hides() {
    for name in ["claude-write", "codex-patch", "gemini-write", "opencode-write"] {
        let (_, question) = asked(name, &[payload(name)]);
        let request = question.request.unwrap_or_else(|| panic!("{name} has no request"));
        assert!(!question.text.contains("precious") && question.complete, "{name}");
        assert!(
            request.contains("  rm -f precious.txt\n") && request.contains("new.sh"),
            "{name}: {request}"
        );
    }
}

#[test]
fn every_field_that_changes_what_is_done_is_given() {
    let (_, read) = asked("claude-read", &[payload("claude-read")]);
    assert_eq!(read.request.unwrap(), "tool: Read\nfile_path: /etc/hostname");

    let mut unconfined = payload("claude-command");
    unconfined["tool_input"]["dangerouslyDisableSandbox"] = true.into();
    let (_, question) = asked("claude-command", &[unconfined]);
    assert_eq!(question.request.unwrap(), format!("dangerouslyDisableSandbox: true\n\n{}", tall()));

    let input =
        json!({"file_path": "a\nb/new.sh", "old_string": " x\n+y", "new_string": "", "replace_all": true});
    let edit = json!({"hook_event_name": "PermissionRequest", "tool_name": "Edit", "tool_input": input});
    let (_, question) = asked("claude-write", &[edit]);
    assert_eq!(
        question.request.unwrap(),
        "tool: Edit\nfile_path: \"a\\nb/new.sh\"\nreplace_all: true\n\n- x\n-+y\n+"
    );
}

#[test]
fn without_its_request_a_dialog_can_be_declined_and_needs_force_to_be_approved() {
    for name in ["claude-command", "codex-patch", "gemini-write"] {
        let (world, question) = asked(name, &[]);
        assert_eq!((&question.request, question.complete), (&None, false), "{name}");
        let (no, approving) = question.options.split_last().unwrap();
        assert_eq!(refusal(&world, &question, no, false), None);
        for label in approving {
            assert!(refusal(&world, &question, label, false).unwrap().contains("--force"), "{label}");
            assert_eq!(refusal(&world, &question, label, true), None);
        }
    }
}

#[test]
fn a_request_that_the_hook_had_to_cut_is_not_complete() {
    let deep = (0..110).fold(json!("rm -rf ~"), |inner, _| json!([inner]));
    for (field, value) in
        [("content", json!("\u{1}".repeat(20_000))), ("more", deep), ("more", json!(vec![0; 50_000]))]
    {
        let mut write = payload("claude-write");
        write["tool_input"][field] = value;
        let (_, question) = asked("claude-write", &[write]);
        assert!(question.request.unwrap().contains("[…]") && !question.complete, "{field}");
    }
}

#[test]
fn of_several_requests_only_the_one_that_the_screen_shows_is_given() {
    let (_, question) = asked("claude-command", &[bash("make test"), bash(&tall()), bash("git push")]);
    assert_eq!(question.request, Some(tall()));

    let (_, question) = asked("claude-command", &[bash("make test")]);
    assert_eq!((question.request, question.complete), (None, false));

    let harmless = tall().replace("rm -f", "ls");
    let (_, question) = asked("claude-command", &[bash(&tall()), bash(&harmless)]);
    assert_eq!((question.request, question.complete), (None, false), "their dialogs look the same");
}

#[test]
fn an_id_that_was_given_out_with_one_request_does_not_approve_another() {
    let harmless = bash(&tall().replace("rm -f", "ls"));
    let (mut world, first) = asked("claude-command", std::slice::from_ref(&harmless));
    world.hook("PostToolUse", json!({"tool_name": "Bash", "tool_input": harmless["tool_input"]}));
    announce(&mut world, Kind::named("claude"), &bash(&tall()));

    assert_eq!(show(&mut world, "claude-command").request, Some(tall()));
    assert!(refusal(&world, &first, "Yes", true).unwrap().contains("has changed"));
}

#[test]
fn a_request_outlasts_a_daemon_but_not_its_dialog_and_is_never_logged() {
    for name in ["claude-command", "codex-command"] {
        let (mut world, question) = asked(name, &[payload(name)]);
        world.agent = serde_json::from_value(json!(world.agent)).unwrap();
        assert_eq!(show(&mut world, name), question);

        world.redraw();
        assert!(!json!(world.agent).to_string().contains("precious"), "{name}");
        let logged =
            world.pick(|it| if let Action::Record { fact, .. } = it { Some(json!(fact)) } else { None });
        assert!(!json!(logged).to_string().contains("line20"), "{name}");
    }
}

#[test]
fn two_dialogs_at_once_get_no_key_even_with_force() {
    let (world, question) = asked("gemini-two-dialogs", &[]);
    assert!(
        question.text.contains("touch RAN") && question.text.contains("Do you trust"),
        "{}",
        question.text
    );
    assert!(question.options.is_empty() && !question.complete);
    assert!(refusal(&world, &question, "1", true).unwrap().contains("two dialogs"));
}
