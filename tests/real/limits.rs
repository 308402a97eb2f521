//! Usage limits.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, task};

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a time")).parse().unwrap()
}

/// Starts an agent whose limit resets after that many seconds. Returns the reset, once the agent is limited.
fn limit(lab: &Lab, cli: Cli, seconds: i64) -> Timestamp {
    let directive = cli.limit(seconds);
    lab.assign(cli.bold(), &[], &task(&directive));
    let reset =
        lab.model.first(directive.split(' ').next().unwrap()).time() + SignedDuration::from_secs(seconds);
    lab.wait("api", "limited");
    reset
}

/// The CLIs show a reset to the minute, and Claude Code lets a minute or more go by, so this is a long wait.
fn wait_out(lab: &Lab) {
    lab.ok(&["wait", "api", "--until", "idle", "--timeout", "170"]);
    lab.wait_for_finished_work();
    assert_eq!(lab.alerts("api"), ["limited"]);
    assert_eq!(lab.events("api", "run.started").len(), 1);
}

test_with!(claude, codex, gemini, qwen, copilot, pi: a_distant_reset_is_waited_for_with_one_alert);
fn a_distant_reset_is_waited_for_with_one_alert(cli: Cli) {
    let lab = Lab::subscribed();
    let reset = limit(&lab, cli, 3 * 3600);

    lab.assert_waits("limited");

    let shown = time(&lab.status("api")["reset_at"]);
    assert!(shown.duration_since(reset).abs() <= SignedDuration::from_mins(2), "{shown} for {reset}");
    assert_eq!(lab.remedies("api"), [""; 0]);
}

#[test]
#[ignore = "needs the real OpenCode: run lab/test"]
fn a_limit_that_opencode_waits_out_in_its_turn_gets_an_alert() {
    let lab = Lab::new();
    lab.assign(Cli::OpenCode.bold(), &[], &task(&Cli::OpenCode.limit(3 * 3600)));

    assert_eq!(lab.nth_event("api", "alert", 1)["data"]["on"], "limited");
}

test_with!(codex, gemini: after_the_reset_it_is_nudged_and_finishes);
fn after_the_reset_it_is_nudged_and_finishes(cli: Cli) {
    let lab = Lab::subscribed();
    let reset = limit(&lab, cli, cli.short_limit());

    wait_out(&lab);

    // Gemini CLI waits in a dialog, which has an option to try again.
    assert_eq!(lab.remedies("api"), [if cli == Cli::Gemini { "continue" } else { "nudge" }]);
    let nudged = time(&lab.nth_event("api", "remedy", 1)["time"]);
    assert!(nudged >= reset, "nudged at {nudged}, before {reset}");
}

test_with!(claude: one_that_says_it_will_continue_by_itself_is_left_to);
fn one_that_says_it_will_continue_by_itself_is_left_to(cli: Cli) {
    let lab = Lab::subscribed();
    limit(&lab, cli, cli.short_limit());
    wait_out(&lab);
    assert_eq!(lab.remedies("api"), [""; 0]);
}
