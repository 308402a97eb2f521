//! Calls that repeat.

use serde_json::json;
use sheepdog::model::{Activity, Phase, Trouble};
use sheepdog::policy::{Keystroke, Observation, Opening, Trace};
use sheepdog::protocol::keeper::Report;

use crate::transcripts::record;
use crate::world::World;

fn call(world: &mut World, subagent: Option<&str>, command: &str, result: &str) {
    let call = json!({"tool_name": "Bash", "tool_use_id": "t", "tool_input": {"command": command},
                      "tool_response": result, "agent_id": subagent});
    world.hook("PreToolUse", call.clone());
    world.hook("PostToolUse", call);
}

pub fn repeat(world: &mut World, commands: &[&str], times: usize) {
    commands.repeat(times).iter().for_each(|command| call(world, None, command, "the same"));
}

#[test]
fn a_loop_is_named_to_the_agent_and_then_halted_for_a_person() {
    let mut world = World::thinking(&[]);
    repeat(&mut world, &["make"], 4);
    assert_eq!(world.story(), "");
    repeat(&mut world, &["make"], 3);
    assert!(world.take_nudge("5s").contains("`make` has given the same result 5 times running"));
    repeat(&mut world, &["make"], 5);
    assert_eq!(world.strokes().last(), Some(&Keystroke::Interrupt));
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    world.pass("10h");
    assert_eq!((world.phase(), world.view().trouble), (Phase::NeedsYou, Some(Trouble::Looping)));
    assert_eq!((world.remedies(), world.alerts().len()), (vec!["interrupt", "nudge", "interrupt"], 1));
    world.begin_turn("try it this way");
    assert_eq!((world.phase(), world.view().trouble), (Phase::Thinking, None));
}

#[test]
fn a_cycle_of_up_to_five_calls_is_a_loop() {
    for length in 1..=6 {
        let mut world = World::thinking(&[]);
        repeat(&mut world, &["a", "b", "c", "d", "e", "f"][..length], 5);
        assert_eq!(world.view().trouble, (length <= 5).then_some(Trouble::Looping), "{length}");
    }
}

#[test]
fn slow_polls_changing_results_and_tests_between_edits_are_no_loop() {
    let mut world = World::thinking(&[]);
    for round in 0..50 {
        call(&mut world, None, "status", &format!("{round}% done"));
    }
    for round in 0..50 {
        repeat(&mut world, &[&format!("edit {round}"), "test"], 1);
    }
    for _ in 0..50 {
        repeat(&mut world, &["poll"], 1);
        world.pass("1m");
    }
    assert_eq!(world.story(), "");
}

#[test]
fn calls_are_counted_per_subagent() {
    let mut world = World::thinking(&[]);
    for subagent in 0..10 {
        call(&mut world, Some(&subagent.to_string()), "ls", "the same");
    }
    assert_eq!(world.story(), "");
    for round in 0..4 {
        call(&mut world, None, &format!("work {round}"), "done");
        call(&mut world, Some("3"), "ls", "the same");
    }
    assert!(world.take_nudge("5s").contains("in subagent 3"));
}

#[test]
fn an_agent_that_takes_the_advice_is_told_of_its_next_loop_too() {
    let mut world = World::thinking(&[]);
    for command in ["make", "cargo test"] {
        repeat(&mut world, &[command], 5);
        assert!(world.take_nudge("5s").contains(command));
        repeat(&mut world, &["think again"], 1);
        assert_eq!(world.view().trouble, None);
    }
}

#[test]
fn a_remedy_that_was_held_back_is_dropped_when_the_loop_ends() {
    let mut world = World::thinking(&[]);
    world.person_types("");
    repeat(&mut world, &["make"], 9);
    repeat(&mut world, &["other"], 1);
    world.pass("5m");
    assert_eq!((world.strokes(), world.view().trouble), (vec![], None));
}

#[test]
fn loops_can_be_switched_off() {
    let mut world = World::thinking(&["loop_repeats=off"]);
    repeat(&mut world, &["make"], 100);
    assert_eq!(world.story(), "");
}

#[test]
fn a_headless_loop_is_told_by_a_resume_and_then_failed() {
    let mut world = World::start("claude -p task", &[]);
    for _ in 0..2 {
        world.hook("UserPromptSubmit", json!({"prompt": "task"}));
        repeat(&mut world, &["make"], 5);
    }
    assert!(
        matches!(&world.openings()[1], Opening::Resume { prompt: Some(it), .. } if it.contains("`make`"))
    );
    assert_eq!((world.phase(), world.remedies()), (Phase::Failed, vec!["restart", "give_up"]));
}

#[test]
fn the_advice_repeats_the_task_to_a_cli_that_forgets_it() {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.forgets_prompt = true);
    world.come_up();
    world.begin_turn("mend the fence");
    repeat(&mut world, &["a"], 5);
    assert!(world.take_nudge("5s").ends_with("The task: mend the fence"));
}

#[test]
fn a_looping_agent_whose_interrupt_was_refused_is_still_told_before_it_is_halted() {
    let mut world = World::thinking(&[]);
    world.holds_writes = true;
    repeat(&mut world, &["make"], 5);
    let ticket = world.key_tickets()[0];
    world.holds_writes = false;
    world.observe(Observation::Report(Report::Written { ticket, refused: Some("it has changed".into()) }));
    world.redraw();
    assert!(world.take_nudge("5s").contains("You are in a loop"));
}

#[test]
fn calls_that_a_hook_keeps_refusing_are_a_loop_if_they_are_the_same() {
    for (commands, trouble) in [(["deploy"; 5], Some(Trouble::Looping)), (["a", "b", "c", "d", "e"], None)] {
        let mut world = World::thinking(&[]);
        for (id, command) in commands.iter().enumerate() {
            let input = json!({"command": command});
            world.hook(
                "PreToolUse",
                json!({"tool_name": "Bash", "tool_use_id": id.to_string(), "tool_input": input}),
            );
            world.hook("PostToolBatch", json!({}));
        }
        assert_eq!(world.view().trouble, trouble);
    }
}

#[test]
fn a_halted_loop_is_over_when_a_person_s_prompt_begins_a_call_although_its_hook_was_lost() {
    let mut world = World::thinking(&[]);
    repeat(&mut world, &["make"], 5);
    world.take_nudge("5s");
    repeat(&mut world, &["make"], 5);
    world.heed_interrupt();
    world.pass("1m");

    world.person_types("");
    call(&mut world, None, "ls", "README");

    assert_eq!(world.view().trouble, None);
}

#[test]
fn a_loop_that_has_stopped_by_the_time_it_may_be_interrupted_is_not() {
    let mut world = World::thinking(&[]);
    world.person_types("");
    repeat(&mut world, &["make"], 5);
    world.hook("PreToolUse", json!({"tool_use_id": "a long build"}));
    world.pass("5m");
    assert_eq!((world.strokes(), world.view().trouble), (vec![], None));
}

#[test]
fn a_loop_is_over_when_its_turn_is_interrupted() {
    let mut world = World::thinking(&[]);
    repeat(&mut world, &["make"], 5);
    world.take_nudge("5s");
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    assert_eq!((world.phase(), world.view().trouble), (Phase::Idle, None));
}

#[test]
fn a_loop_s_remedy_is_dropped_when_the_turn_is_completed_or_compacted() {
    for event in ["Stop", "PreCompact"] {
        let mut world = World::thinking(&[]);
        world.person_types("");
        world.pass("30s");
        repeat(&mut world, &["make"], 5);

        world.hook(event, json!({}));
        world.show("", if event == "Stop" { Activity::Done } else { Activity::Working });
        world.pass("5m");

        assert_eq!((world.strokes(), world.view().trouble), (vec![], None), "{event}");
    }
}

#[test]
fn a_loop_s_remedy_is_dropped_when_a_later_call_has_ended_with_no_word_of_its_result() {
    let mut world = World::thinking(&[]);
    world.person_types("");
    world.pass("30s");
    repeat(&mut world, &["make"], 5);
    world.hook("PreToolUse", json!({"tool_use_id": "another"}));
    world.pass("1s");

    record(&mut world, Trace::Model);
    world.pass("5m");

    assert_eq!((world.strokes(), world.view().trouble), (vec![], None));
}

#[test]
fn a_loop_of_replies_that_is_left_alone_is_over_a_minute_after_the_last() {
    let mut world = World::thinking(&["recover=false"]);
    for _ in 0..5 {
        world.hook("Stop", json!({"last_assistant_message": "Not yet."}));
    }
    world.show("● Not yet.", Activity::Done);
    assert_eq!(world.view().trouble, Some(Trouble::Looping));

    world.pass("61s");

    assert_eq!(world.view().trouble, None);
}

#[test]
fn a_loop_s_remedy_is_dropped_when_a_batch_ends_of_whose_calls_no_hook_has_told() {
    for (batches, is_interrupted) in [(1, true), (2, false)] {
        let mut world = World::thinking(&[]);
        world.person_types("");
        world.pass("30s");
        repeat(&mut world, &["make"], 5);

        (0..batches).for_each(|_| world.hook("PostToolBatch", json!({})));
        world.pass("45s");

        assert_eq!(world.strokes().contains(&Keystroke::Interrupt), is_interrupted);
    }
}

#[test]
fn an_agent_that_is_left_in_its_loop_is_still_restarted_far_over_max_memory() {
    let mut world = World::thinking(&["max_memory=1000MiB"]);
    repeat(&mut world, &["make"], 5);
    world.take_nudge("5s");
    repeat(&mut world, &["make"], 5);
    world.heed_interrupt();
    for (mebibytes, last_remedy) in [(1499, "interrupt"), (1500, "restart")] {
        world.vitals.memory = mebibytes << 20;
        world.snapshot();
        world.pass("1m");
        assert_eq!(world.remedies().last(), Some(&last_remedy));
    }
}

#[test]
fn refused_calls_are_a_loop_with_no_hook_for_a_batch_s_end_but_parallel_ones_are_not() {
    for (calls, ids, trouble) in
        [(10, 10, None), (15, 15, Some(Trouble::Looping)), (15, 1, Some(Trouble::Looping))]
    {
        let mut world = World::thinking(&[]);
        world.vitals.sees_commands = true;
        world.snapshot();
        for id in (0..ids).cycle().take(calls) {
            let call = json!({"tool_name": "Bash", "tool_use_id": id.to_string(), "tool_input": {"command": "ship"}});
            world.hook("PreToolUse", call);
        }
        assert_eq!(world.view().trouble, trouble);
    }
}

#[test]
fn a_halt_that_a_person_s_key_has_cut_short_is_tried_again() {
    let mut world = World::thinking(&[]);
    repeat(&mut world, &["make"], 5);
    world.take_nudge("5s");
    repeat(&mut world, &["make"], 5);
    world.person_types("");
    world.pass("61s");
    let before = world.strokes().len();

    repeat(&mut world, &["make"], 5);

    assert_eq!(world.strokes()[before..], [Keystroke::Interrupt]);
}
