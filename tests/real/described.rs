//! Kimi Code, of which sheepdog knows only what `examples/kinds/kimi.toml` says.

use std::fs;

use crate::lab::{Lab, STALL_SECONDS, TASK, THINKING_TIMEOUT, task};
use crate::support::{kill_and_wait, until};

fn lab() -> Lab {
    let lab = Lab::new();
    fs::create_dir_all(lab.home.join("kinds")).unwrap();
    fs::write(lab.home.join("kinds/kimi.toml"), include_str!("../../examples/kinds/kimi.toml")).unwrap();
    lab
}

#[test]
#[ignore = "needs the real Kimi Code: run lab/test"]
fn kimi_is_nudged_after_a_stall_left_alone_while_it_writes_and_resumed_after_a_crash() {
    let lab = lab();
    lab.assign(&["kimi", "--auto"], &[THINKING_TIMEOUT], &task("1*hang"));
    lab.wait_for_finished_work();
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);

    lab.ok(&["send", "api", "and the gate %%slow 200%% too", "--wait", "90s"]);
    lab.wait_for_screen("api", &format!("slow line {}", STALL_SECONDS + 4));
    kill_and_wait(lab.pid("api"));

    until("the new run's first request", || {
        lab.model.modes().iter().filter(|mode| *mode == "slow").count() == 2
    });
    assert!(lab.model.last().holds(TASK));
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge", "restart"]);
}

#[test]
#[ignore = "needs the real Kimi Code: run lab/test"]
fn kimi_is_left_alone_in_a_tool_and_nudged_for_a_stalled_stream_after_it_above_a_to_do_list() {
    let lab = lab();
    let list = r#"call TodoList {"todos": [{"title": "dig", "status": "pending"}]}"#;
    lab.assign(&["kimi", "--auto"], &[THINKING_TIMEOUT], &task(list));
    lab.wait_until_done();

    let command = "until [ -e go ]; do sleep 1; done";
    lab.ok(&["send", "api", &task(&format!("tool {command} ==> 1*stall")), "--wait", "90s"]);
    lab.wait("api", "tool");
    lab.outlast(STALL_SECONDS);
    assert_eq!((lab.status("api")["phase"].as_str(), lab.remedies("api")), (Some("tool"), vec![]));

    fs::write(lab.work.join("go"), "").unwrap();
    lab.nth_event("api", "remedy", 2);
    lab.wait_for_finished_work();
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);
}

#[test]
#[ignore = "needs the real Kimi Code: run lab/test"]
fn a_person_is_told_at_thinking_timeout_when_a_request_of_a_headless_kimi_hangs() {
    let lab = lab();
    lab.start("api", &[THINKING_TIMEOUT], &["kimi", "-p", &task("hang")]);
    let alert = lab.nth_event("api", "alert", 1);
    assert!(alert.to_string().contains("a request may have hung"), "{alert}");
    assert!(lab.remedies("api").is_empty());
}

#[test]
#[ignore = "needs the real Kimi Code: run lab/test"]
fn kimi_is_tried_again_after_an_overload_and_its_dialog_takes_only_a_forced_approval() {
    let lab = lab();
    lab.assign(&["kimi"], &[], &task("529"));
    lab.nth_event("api", "trouble.found", 1);
    lab.model.lift();
    lab.wait_for_finished_work();
    lab.nth_event("api", "remedy", 1);
    assert_eq!((lab.troubles("api"), lab.remedies("api")), (vec!["errored".into()], vec!["nudge".into()]));

    lab.ok(&["send", "api", &task("tool touch made"), "--wait", "90s"]);
    let question = lab.question_that("its dialog", |it| it["options"][0] == "Approve once");
    let answer = ["answer", "api", "--id", question["id"].as_str().unwrap(), "Approve once"];
    lab.run(&answer).expect(3, "--force");
    lab.ok(&[&answer[..], &["--force"]].concat());
    until("the command to run", || lab.work.join("made").exists());
}

#[test]
#[ignore = "needs the real Kimi Code: run lab/test"]
fn kimi_does_not_get_back_a_mode_that_a_person_has_left() {
    let lab = lab();
    lab.assign(&["kimi", "--plan"], &[], TASK);
    lab.wait_until_done();
    lab.wait_for_screen("api", " plan  mock-model");
    lab.ok(&["send", "api", "/plan off", "--wait", "90s"]);
    let is_planning = || lab.ok(&["screen", "api"]).contains(" plan  mock-model");
    until("it to leave the mode", || !is_planning());
    lab.outlast(0);

    kill_and_wait(lab.pid("api"));

    lab.nth_event("api", "run.started", 2);
    lab.wait("api", "idle");
    assert!(!is_planning());
}
