//! Subagents, and the slots that they hold.

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, task};
use crate::support::until;

const ONE_AT_A_TIME: &str = "[slots.build]\ncapacity = 1\nsubagent_types = ['general-purpose']\n";

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_subagent_frees_its_slot_although_the_daemon_was_down_when_it_stopped() {
    let lab = Lab::new();
    lab.configure(ONE_AT_A_TIME);
    lab.claude("api", &[], "@@sub bg tool mkfifo go; echo $$ >shell; cat go@@");
    lab.pid_in("shell");
    lab.wait("api", "working");
    assert_eq!(lab.json(&["slot", "ls"])[0]["holders"].as_array().unwrap().len(), 1);
    lab.run(&["slot", "run", "build", "--timeout", "0", "--", "true"]).expect(124, "did not come free");

    lab.kill_daemon_for_good();
    lab.write("go", "now");
    until("its stop to be spooled", || {
        let spooled = std::fs::read_dir(lab.home.join("spool")).unwrap().flatten();
        spooled
            .filter_map(|entry| std::fs::read_to_string(entry.path()).ok())
            .any(|event| event.contains("SubagentStop"))
    });
    lab.ok(&["slot", "run", "build", "--timeout", "60", "--", "true"]);

    let subagent = &lab.json(&["subagents", "api"])[0];
    assert_eq!((&subagent["state"], &subagent["inferred"]), (&json!("completed"), &json!(false)));
    assert_eq!((lab.events("api", "slot.taken").len(), lab.events("api", "slot.freed").len()), (1, 1));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn of_two_subagents_asked_for_at_once_the_second_is_refused_with_a_reason() {
    let lab = Lab::new();
    lab.configure(ONE_AT_A_TIME);
    lab.claude("api", &[], "@@sub bg hang ;; hang@@");
    lab.wait("api", "working");
    assert_eq!(lab.json(&["subagents", "api"]).as_array().unwrap().len(), 1);
    assert!(lab.model.requests().iter().any(|request| request.holds("the slot `build` allows 1 at a time")));

    lab.ok(&["stop", "api"]);
    assert_eq!(lab.json(&["slot", "ls"])[0]["holders"], json!([]));
}

test_with!(qwen, copilot: a_subagent_beyond_the_slot_s_capacity_is_refused_with_a_reason);
fn a_subagent_beyond_the_slot_s_capacity_is_refused_with_a_reason(cli: Cli) {
    let lab = Lab::new();
    lab.configure(ONE_AT_A_TIME);
    lab.assign(cli.bold(), &[], &task("sub fg slow 4 ;; slow 4"));
    lab.wait_for_finished_work();

    assert!(lab.model.last().holds("the slot `build` allows 1 at a time"));
    assert_eq!(lab.json(&["subagents", "api"]).as_array().unwrap().len(), 1);
    assert_eq!(lab.json(&["slot", "ls"])[0]["holders"], json!([]));
}
