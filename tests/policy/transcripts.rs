//! What the transcript adds when hooks fail, and remedies that are checked for their effect.

use std::time::Duration;

use serde_json::json;
use sheepdog::model::{Activity, Outcome, Phase, Status};
use sheepdog::policy::{FailureKind, Observation, Opening, Reading, Scene, Signal, Trace, Transcribed};
use sheepdog::protocol::keeper::{Halt, Report};

use crate::world::{KILLED, World, code};

pub fn record(world: &mut World, trace: Trace) {
    world.transcribe(Transcribed { trace: Some((trace, world.wall())), ..Transcribed::default() });
}

#[test]
fn a_tool_whose_hook_was_lost_gets_tool_timeout() {
    let mut world = World::thinking(&[]);
    record(&mut world, Trace::Tool("make".into()));

    world.pass("55m");
    assert_eq!(world.story(), "");

    world.pass("10m");
    assert!(world.story().starts_with("stalled"), "{}", world.story());
}

#[test]
fn hooks_that_have_stopped_are_noticed_and_done_without() {
    let mut world = World::thinking(&[]);
    world.pass("20s");
    let began = world.wall() - Duration::from_secs(5);
    world.transcribe(Transcribed { hooked_from: Some(began), ..Transcribed::default() });

    world.pass("11s");

    assert!(world.view().hooks_stopped);
    record(&mut world, Trace::Over(Some("mended".into())));
    world.show("● mended", Activity::Done);
    world.pass("1h");
    assert_eq!((world.phase(), world.remedies()), (Phase::Idle, vec![]));
    world.begin_turn("more");
    assert!(!world.view().hooks_stopped);
}

#[test]
fn a_login_error_gets_one_restart_before_a_person_is_asked() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Login, "not logged in", None);
    world.pass_until("1m", |world| world.openings().len() == 2);
    assert!(world.alerts().is_empty());
    world.come_up();
    world.begin_turn("go on");

    world.fail(FailureKind::Login, "not logged in", None);
    world.pass("1h");

    assert_eq!((world.phase(), world.openings().len(), world.alerts().len()), (Phase::NeedsYou, 2, 1));
}

#[test]
fn words_on_the_screen_do_not_earn_a_login_error_a_second_restart() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Login, "not logged in", None);
    world.pass_until("1m", |world| world.openings().len() == 2);
    world.come_up();
    world.begin_turn("go on");
    world.show("● a notice\n✻ Pondering…", Activity::Working);

    world.fail(FailureKind::Login, "not logged in", None);
    world.pass("1h");

    assert_eq!((world.phase(), world.openings().len()), (Phase::NeedsYou, 2));
}

#[test]
fn an_interrupt_that_has_no_effect_is_not_logged_and_a_restart_follows_at_once() {
    let mut world = World::thinking(&[]);

    world.pass_until("390s", |world| world.openings().len() == 2);

    assert!(!world.strokes().is_empty());
    assert!(!world.remedies().contains(&"interrupt"), "{}", world.story());
}

#[test]
fn turn_after_turn_of_the_same_reply_is_a_loop() {
    let mut world = World::thinking(&[]);
    for _ in 0..8 {
        world.hook("Stop", json!({"last_assistant_message": "Still working on it.", "background_tasks": []}));
        world.show("✻ Pondering…", Activity::Working);
        world.pass("4s");
    }
    assert!(world.story().starts_with("looping"), "{}", world.story());
}

#[test]
fn work_after_a_compaction_whose_last_hook_was_lost_gets_time_of_its_own() {
    let mut world = World::thinking(&[]);
    world.hook("PreCompact", json!({}));
    world.pass("14m");

    record(&mut world, Trace::Model);
    world.pass("5m");

    assert_eq!(world.story(), "");
}

#[test]
fn a_tool_after_a_compaction_gets_tool_timeout_although_both_hooks_were_lost() {
    let mut world = World::thinking(&[]);
    world.hook("PreCompact", json!({}));
    record(&mut world, Trace::Tool("make".into()));

    world.pass("55m");

    assert!(world.remedies().is_empty(), "{}", world.story());
}

#[test]
fn a_request_that_only_the_transcript_shows_is_timed_from_its_record() {
    let mut world = World::thinking(&[]);
    world.pass("5m");
    let asked_at = world.wall();
    world.pass("10s");
    world.transcribe(Transcribed { trace: Some((Trace::Model, asked_at)), ..Transcribed::default() });

    world.pass("6m");

    assert!(world.story().starts_with("stalled@660"), "{}", world.story());
}

#[test]
fn work_that_only_the_transcript_shows_after_a_stop_hook_is_resumed_with_a_prompt() {
    for (is_sent_on, trace) in [(true, Trace::Model), (false, Trace::Over(None))] {
        let mut world = World::thinking(&[]);
        world.end_turn();
        world.pass("1s");
        record(&mut world, trace);

        world.exit(KILLED);

        let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else {
            panic!("it is not resumed")
        };
        assert_eq!(prompt.is_some(), is_sent_on);
    }
}

#[test]
fn a_person_s_own_command_after_a_turn_is_no_unfinished_work() {
    let mut world = World::thinking(&[]);
    world.end_turn();
    world.person_types("");
    record(&mut world, Trace::Model);
    world.pass("1m");

    world.exit(KILLED);

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: None, .. })));
}

#[test]
fn a_turn_that_is_sent_on_is_resumed_although_the_keys_that_began_it_are_seen_only_after_its_hooks() {
    let mut world = World::thinking(&[]);
    world.end_turn();
    world.person_types("");
    record(&mut world, Trace::Model);

    world.exit(KILLED);

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: Some(_), .. })));
}

#[test]
fn a_compaction_after_a_stop_hook_that_a_person_interrupts_is_left_to_them_although_no_hook_says_so() {
    let mut world = World::thinking(&[]);
    world.end_turn();
    record(&mut world, Trace::Model);
    world.hook("PreCompact", json!({"trigger": "auto"}));
    world.read(Reading { scene: Scene::Busy, is_compacting: true, ..Reading::default() });
    world.pass("10s");

    world.vitals.keys += 1;
    world.show("", Activity::Idle);
    record(&mut world, Trace::CutShort);

    assert!(!world.is_prompted_by_restart());
}

#[test]
fn a_turn_that_is_sent_on_and_suspended_at_once_is_resumed_after_a_crash() {
    let mut world = World::thinking(&[]);
    world.hook("Stop", json!({"background_tasks": []}));
    world.vitals.halt = Some(Halt::Person);
    world.person_types("");
    record(&mut world, Trace::Model);
    world.pass("1m");

    world.exit(KILLED);

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: Some(_), .. })));
}

#[test]
fn a_transcript_that_lags_behind_a_stop_hook_does_not_have_a_finished_turn_resumed() {
    let mut world = World::thinking(&[]);
    record(&mut world, Trace::Model);
    world.pass("1s");
    world.end_turn();

    world.exit(KILLED);

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: None, .. })));
}

#[test]
fn a_headless_turn_stays_open_when_its_hooks_come_again() {
    let mut world = World::start("claude -p task", &[]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.pass("20s");
    world.transcribe(Transcribed { hooked_from: Some(world.wall()), ..Transcribed::default() });
    world.pass("11s");
    assert!(world.view().hooks_stopped);

    world.signal(Signal::ToolsEnded);

    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_clock_that_is_set_back_does_not_make_hooks_seem_to_have_stopped() {
    let mut world = World::thinking(&[]);
    let before_the_step = world.wall() + Duration::from_hours(1);
    world.transcribe(Transcribed { hooked_from: Some(before_the_step), ..Transcribed::default() });

    world.pass("1m");

    assert!(!world.view().hooks_stopped);
}

#[test]
fn a_reply_that_is_recorded_during_an_interrupt_makes_the_conversation_worth_resuming() {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.forgets_prompt = true);
    world.come_up();
    world.begin_turn("the task");
    record(&mut world, Trace::Model);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.transcribe(Transcribed { output_at: Some(world.wall()), ..Transcribed::default() });

    world.exit(KILLED);

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { .. })));
}

#[test]
fn an_error_is_over_although_both_hooks_of_the_turn_after_it_were_lost() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Transient, "500", None);
    world.pass("2s");

    record(&mut world, Trace::Over(Some("mended".into())));
    world.show("● mended", Activity::Done);
    world.pass("1h");

    assert_eq!((world.view().trouble, world.strokes()), (None, vec![]));
}

#[test]
fn an_error_is_over_once_the_transcript_shows_the_nudged_turn_complete() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Transient, "500", None);
    world.take_nudge("1m");

    record(&mut world, Trace::Over(None));
    world.show("", Activity::Idle);
    world.pass("1h");

    assert_eq!((world.view().trouble, world.remedies()), (None, vec!["nudge"]));
}

#[test]
fn a_turn_that_is_sent_on_into_a_compaction_is_resumed_unless_a_person_asked_for_that() {
    for is_asked_for in [false, true] {
        let mut world = World::thinking(&[]);
        world.end_turn();
        if is_asked_for {
            world.send("/compact");
        }
        world.hook("PreCompact", json!({"trigger": if is_asked_for { "manual" } else { "auto" }}));
        world.show("✻ Compacting…", Activity::Working);
        record(&mut world, Trace::Model);
        world.person_types("");
        world.pass("1m");

        world.exit(KILLED);
        world.pass("5s");

        let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else { panic!("no resume") };
        assert_eq!(prompt.is_none(), is_asked_for);
    }
}

#[test]
fn a_sent_prompt_whose_turn_no_source_saw_is_still_a_conversation_to_resume() {
    let mut world = World::start("claude", &[]);
    world.show("", Activity::Idle);
    world.pass("1m");
    world.send("mend it");

    world.exit(KILLED);
    world.pass("5s");

    assert!(matches!(world.openings()[..], [_, Opening::Resume { .. }]), "{:?}", world.openings());
}

#[test]
fn a_first_prompt_whose_hook_was_lost_is_not_given_again() {
    for is_over in [false, true] {
        let mut world = World::start("claude 'the task'", &[]);
        world.hook("SessionStart", json!({"source": "startup"}));
        world.show("✻ Pondering…", Activity::Working);
        match is_over {
            true => world.end_turn(),
            false => record(&mut world, Trace::Model),
        }

        world.exit(KILLED);

        assert!(matches!(world.openings().pop(), Some(Opening::Resume { .. })), "{is_over}");
    }
}

#[test]
fn a_turn_with_no_last_hook_is_resumed_unless_the_transcript_shows_it_complete_before_the_exit() {
    for (delay, is_resumed) in [("0s", false), ("100ms", true)] {
        let mut world = World::thinking(&[]);
        world.pass("1s");
        let run = world.run();
        let exited =
            Report::Exited { run: run.clone(), exit: KILLED, since_keys: None, fed: false, at: None };
        world.observe(Observation::Report(exited));
        world.pass(delay);
        record(&mut world, Trace::Over(Some("done".into())));

        world.observe(Observation::Report(Report::Cleared { run, leftovers: Vec::new() }));

        let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else { panic!("no resume") };
        assert_eq!(prompt.is_some(), is_resumed);
    }
}

#[test]
fn a_turn_that_the_transcript_shows_cut_short_is_not_complete_on_the_word_of_a_hook() {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.fails_silently = true);
    world.come_up();
    world.begin_turn("the task");
    world.end_turn();
    record(&mut world, Trace::CutShort);
    world.pass("5s");
    assert_eq!(world.view().last_turn.unwrap().outcome, Outcome::Interrupted);
}

#[test]
fn a_refused_login_needs_no_person_while_its_hook_is_on_the_way() {
    let mut world = World::thinking(&[]);
    world.vitals.status = Some(Status { activity: Activity::Blocked, message: None });
    world.read(crate::astray::failed(FailureKind::Login));
    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_turn_with_no_last_words_and_no_last_hook_is_complete_if_its_transcript_says_so() {
    let mut world = World::thinking(&[]);
    world.pass("1s");
    record(&mut world, Trace::Over(None));
    world.show("", Activity::Done);
    world.pass("5s");
    assert_eq!(world.view().last_turn.unwrap().outcome, Outcome::Completed);
}

#[test]
fn a_first_turn_that_only_its_compaction_tells_of_is_resumed_with_a_prompt() {
    let mut world = World::start("claude 'the task'", &[]);
    world.hook("SessionStart", json!({"source": "startup"}));
    world.hook("PreCompact", json!({}));
    record(&mut world, Trace::CutShort);

    world.exit(KILLED);

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: Some(_), .. })));
}

#[test]
fn a_later_turn_that_only_its_compaction_tells_of_is_resumed_with_a_prompt() {
    let mut world = World::thinking(&[]);
    world.end_turn();
    world.person_types("");
    world.hook("PreCompact", json!({"trigger": "auto"}));
    record(&mut world, Trace::Model);

    assert!(world.is_prompted_by_restart());
}

#[test]
fn a_turn_whose_last_hook_was_lost_is_complete_although_a_person_has_quit_since() {
    let mut world = World::thinking(&[]);
    world.pass("5s");
    record(&mut world, Trace::Over(None));
    world.pass("1s");

    world.signal(Signal::Quit);
    world.exit(code(0));

    assert!(!world.is_prompted_by_restart());
}

#[test]
fn a_limit_is_waited_out_unless_a_person_has_begun_and_interrupted_a_turn_since() {
    for has_turn in [false, true] {
        let mut world = World::thinking(&[]);
        world.fail(FailureKind::Limit, "limit reached", Some(600));
        world.pass("1m");
        world.person_types("");
        if has_turn {
            record(&mut world, Trace::CutShort);
        }
        world.show("", Activity::Idle);

        world.pass("15m");

        assert_eq!(world.strokes().is_empty(), has_turn);
    }
}

#[test]
fn a_cli_that_names_its_own_conversations_is_never_resumed_under_a_name_of_sheepdogs() {
    let mut world = World::start_as("a", "claude task", &[], |traits| traits.picks_new_ids = true);
    world.act(|agent, now| agent.restart(true, now));
    world.show("✻ Pondering…", Activity::Working);
    world.pass("1m");

    world.exit(KILLED);
    world.pass("5s");

    assert!(matches!(world.openings()[..], [_, _, Opening::Fresh { .. }]), "{:?}", world.openings());
}
