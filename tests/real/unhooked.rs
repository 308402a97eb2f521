//! A CLI of which nothing is known but its screen and its transcript.

use crate::cli::Cli;
use crate::lab::{Lab, TASK, THINKING_TIMEOUT, task};
use crate::support::kill_and_wait;

test_with!(gemini: a_stall_is_interrupted_at_the_thinking_timeout_and_a_crash_is_resumed);
fn a_stall_is_interrupted_at_the_thinking_timeout_and_a_crash_is_resumed(cli: Cli) {
    let lab = Lab::without_installed_hooks();
    lab.assign(cli.bold(), &[THINKING_TIMEOUT], &task("1*hang"));
    lab.wait_for_finished_work();
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);

    lab.wait_until_saved(cli, "MOCK_DONE");
    kill_and_wait(lab.pid("api"));
    lab.nth_event("api", "run.started", 2);
    lab.ok(&["send", "api", "and the gate %%slow 3%% too", "--wait", "90s"]);
    assert!(lab.model.first("slow").holds(TASK));
    assert_eq!(lab.hooks("api"), [""; 0]);
}

test_with!(gemini: a_dialog_gets_no_key);
fn a_dialog_gets_no_key(cli: Cli) {
    let lab = Lab::without_installed_hooks();
    lab.assign(cli.cautious(), &[], &task("ask touch approved"));
    lab.assert_waits("needs_you");
    lab.run(&["send", "api", "yes"]).expect(3, "waiting for a person");
    assert!(!lab.work.join("approved").exists());
}
