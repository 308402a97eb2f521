//! The permission mode and the model that a restart comes back with.

use serde_json::json;
use sheepdog::kinds::{self, Restored};
use sheepdog::model::{Kind, Screen, Spec};
use sheepdog::policy::Opening;

use crate::world::{KILLED, World, code};

const ACCEPT_EDITS: &str = "⏵⏵ accept edits on (shift+tab to cycle)";
const BYPASS: &str = "⏵⏵ bypass permissions on (shift+tab to cycle)";
const MANUAL: &str = "⏸ manual mode on · ? for shortcuts";
const PLAN: &str = "⏸ plan mode on (shift+tab to cycle)";

fn show_footer(world: &mut World, footer: &str) {
    world.read(kinds::read(Kind::named("claude"), &Screen::from_text(&format!("────\n❯\n────\n  {footer}"))));
}

/// A person presses a key, after which the screen has this footer.
fn press(world: &mut World, footer: &str) {
    world.vitals.keys += 1;
    show_footer(world, footer);
}

fn after_a_turn(command: &str, footer: &str) -> World {
    let mut world = World::start(command, &[]);
    world.come_up();
    world.begin_turn("the task");
    world.end_turn();
    show_footer(&mut world, footer);
    world
}

/// The command that the latest launch starts from, and what a person is warned of.
fn relaunch(world: &mut World) -> (String, Option<String>) {
    let (spec, opening) = (world.agent.spec().clone(), world.openings().pop().unwrap());
    let Restored { command, warning } = kinds::Restored::new(
        kinds::of(Kind::named("claude")),
        &spec,
        &opening,
        world.in_force_at_launch.as_mut().unwrap(),
    );
    (command.join(" "), warning)
}

fn crash(world: &mut World) -> (String, Option<String>) {
    world.exit(KILLED);
    relaunch(world)
}

#[test]
fn a_command_is_left_as_it_is_while_nothing_has_changed() {
    let mut world = after_a_turn("claude --permission-mode acceptEdits --model opus", ACCEPT_EDITS);
    press(&mut world, ACCEPT_EDITS);
    assert_eq!(crash(&mut world), ("claude --permission-mode acceptEdits --model opus".into(), None));
}

#[test]
fn a_mode_and_a_model_that_a_person_chose_replace_the_flags_and_outlast_a_daemon() {
    let mut world = after_a_turn("claude --permission-mode acceptEdits --model opus", ACCEPT_EDITS);
    press(&mut world, PLAN);
    world.hook("PostModelSwitch", json!({"source": "picker", "requested_model": "sonnet"}));
    world.hook("PostModelSwitch", json!({"source": "auto", "requested_model": null}));
    world.restart_daemon();
    assert_eq!(crash(&mut world), ("claude --permission-mode=plan --model=sonnet".into(), None));
}

#[test]
fn a_person_who_has_left_bypass_mode_can_still_go_back_to_it() {
    let mut world = after_a_turn("claude --dangerously-skip-permissions", BYPASS);
    press(&mut world, MANUAL);
    assert_eq!(crash(&mut world).0, "claude --allow-dangerously-skip-permissions --permission-mode=default");
}

#[test]
fn neither_a_late_hook_nor_a_subagent_s_nor_a_nested_cli_s_grants_more() {
    let mut world = after_a_turn("claude", ACCEPT_EDITS);
    world.hook("Stop", json!({"session_id": "own"}));
    press(&mut world, PLAN);
    world.hook("Stop", json!({"permission_mode": "acceptEdits"}));
    show_footer(&mut world, "");
    world.hook("PreToolUse", json!({"permission_mode": "bypassPermissions", "agent_id": "sub"}));
    world.hook("PreToolUse", json!({"permission_mode": "bypassPermissions", "session_id": "nested"}));
    assert_eq!(crash(&mut world).0, "claude --permission-mode=plan");
}

#[test]
fn after_keys_that_may_have_changed_the_mode_unseen_it_comes_back_with_the_least() {
    let mut world = after_a_turn("claude --dangerously-skip-permissions", BYPASS);
    press(&mut world, "");
    let (command, warning) = crash(&mut world);
    assert_eq!(command, "claude --permission-mode=plan");
    assert!(warning.unwrap().ends_with("comes back with less: mode `plan`"));
}

#[test]
fn keys_and_a_crash_that_no_daemon_saw_leave_the_mode_unknown() {
    for (since_keys, mode) in
        [(Some("1m"), "--permission-mode=plan"), (None, "--permission-mode acceptEdits")]
    {
        let mut world = after_a_turn("claude --permission-mode acceptEdits", ACCEPT_EDITS);
        world.agent = serde_json::from_str(&serde_json::to_string(&world.agent).unwrap()).unwrap();
        world.exit_after_keys(KILLED, since_keys);
        assert_eq!(relaunch(&mut world).0, format!("claude {mode}"));
    }
}

#[test]
fn a_crash_before_the_screen_can_show_what_a_key_did_leaves_the_mode_unknown() {
    for (since_keys, mode) in [("100ms", "--permission-mode=plan"), ("2s", "--permission-mode acceptEdits")] {
        let mut world = after_a_turn("claude --permission-mode acceptEdits", ACCEPT_EDITS);
        world.exit_after_keys(KILLED, Some(since_keys));
        assert_eq!(relaunch(&mut world).0, format!("claude {mode}"));
    }
}

#[test]
fn a_change_of_mode_calls_for_a_backup_and_other_keys_do_not() {
    let mut world = after_a_turn("claude", ACCEPT_EDITS);
    let before = json!(world.agent.essentials());
    press(&mut world, PLAN);
    let changed = json!(world.agent.essentials());
    press(&mut world, PLAN);
    assert_ne!(changed, before);
    assert_eq!(json!(world.agent.essentials()), changed);
}

#[test]
fn the_keys_that_quit_it_cast_no_doubt() {
    let mut world = after_a_turn("claude", MANUAL);
    press(&mut world, ACCEPT_EDITS);
    press(&mut world, "Press Ctrl-C again to exit");
    world.exit_after_keys(code(0), Some("1s"));
    world.act(|agent, now| agent.start(None, now));
    assert_eq!(relaunch(&mut world), ("claude --permission-mode=acceptEdits".into(), None));
}

#[test]
fn a_new_command_or_a_start_from_the_beginning_has_the_user_s_own_flags() {
    let mut world = after_a_turn("claude", MANUAL);
    press(&mut world, ACCEPT_EDITS);
    world.act(|agent, now| agent.restart(true, now));
    assert_eq!(relaunch(&mut world).0, "claude");

    let mut world = after_a_turn("claude", MANUAL);
    press(&mut world, ACCEPT_EDITS);
    let command = ["claude", "--permission-mode", "plan"].map(String::from).into();
    let spec = Spec { command, ..world.agent.spec().clone() };
    let traits = kinds::of(Kind::named("claude")).traits(&spec);
    world.act(|agent, now| agent.redefine(spec, traits, false, now));
    world.act(|agent, now| agent.restart(false, now));
    assert_eq!(relaunch(&mut world).0, "claude --permission-mode plan");
}

#[test]
fn a_person_is_told_if_the_new_run_goes_on_showing_another_value() {
    for (settles_on, alerts) in [(PLAN, 0), (MANUAL, 1)] {
        let mut world = after_a_turn("claude", PLAN);
        world.exit(KILLED);
        world.come_up();
        show_footer(&mut world, MANUAL);
        world.pass("2s");
        show_footer(&mut world, settles_on);
        world.pass("9s");
        let told = world.alerts();
        assert_eq!(told.len(), alerts);
        assert!(told.iter().all(|alert| alert.ends_with("its mode is `default`, and was `plan`")));
    }
}

#[test]
fn after_work_on_a_screen_that_no_rule_reads_the_conversation_is_tried_with_the_least_mode() {
    let mut world = World::start("claude --permission-mode acceptEdits", &[]);
    let session = world.view().session_id.unwrap();
    world.vitals.keys += 1;
    world.read(kinds::read(Kind::named("claude"), &Screen::from_text("a layout from another version")));
    world.pass("31s");
    assert_eq!(crash(&mut world).0, "claude --permission-mode=plan");
    assert_eq!(world.openings().pop(), Some(Opening::Resume { session, dir: None, prompt: None }));
}
