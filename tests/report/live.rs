//! Reports on agents that have just run.

use serde_json::{Value, json};

use crate::support::{SHEEPDOG, Sandbox, eventually, until};

impl Sandbox {
    #[track_caller]
    fn stand_in(&self, name: &str, settings: &[&str], script: &str) {
        self.start(
            name,
            &[&["kind=claude"], settings].concat(),
            &[SHEEPDOG, "stand-in", "claude", "--", script],
        );
    }

    #[track_caller]
    fn await_turn(&self, name: &str) {
        until("a completed turn", || self.status(name)["last_turn"]["outcome"] == "completed");
        // Its hooks may be ahead of the keeper's report of the start.
        until("it to be up", || self.status(name)["phase"] != "starting");
    }

    fn account(&self, name: &str) -> Value {
        self.json(&["report", name])["agents"][0].clone()
    }
}

#[test]
fn it_leads_with_the_tasks_then_who_needs_a_person_and_keeps_a_quiet_agent_to_a_line() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("calm", &[], "say All done");
    sandbox.stand_in("waiting", &[], "ask Delete the cache?");
    sandbox.await_turn("calm");
    eventually("the question", || sandbox.status("waiting")["question"]["id"].as_str().map(drop));
    sandbox.nth_event("calm", "task.ended", 1);
    let text = sandbox.ok(&["report"]);
    let lines: Vec<_> = text.lines().collect();
    assert_eq!([lines[1], lines[4]], ["2 tasks: 1 ended with no check, 1 unfinished.", "Tasks"], "{text}");
    assert!(lines[2].starts_with("2 agents: 1 needs you, no trouble"), "{text}");
    let needs_you = &lines[lines.iter().position(|line| *line == "Needs you").unwrap()..];
    assert!(
        needs_you[1].contains("Delete the cache?") && needs_you[2].starts_with("    → sheepdog "),
        "{text}"
    );
    let [.., "Quiet", calm] = lines[..] else { panic!("{text}") };
    assert!(calm.starts_with("  calm  idle") && calm.contains("last turn completed"), "{text}");
}

#[test]
fn a_freeze_is_told_with_its_cause_and_the_remedy_that_worked() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &["probe_interval=300ms", "probe_timeout=2s"], "deadlock; say Back");
    sandbox.await_turn("a");
    let (account, evidence) = (sandbox.account("a"), sandbox.nth_event("a", "evidence", 1));
    let trouble = &account["troubles"][0];
    assert_eq!(
        json!([
            trouble["trouble"],
            trouble["remedies"],
            trouble["outcome"],
            trouble["worked"],
            account["restarts"]
        ]),
        json!(["frozen", ["kill", "restart"], "recovered", true, 1])
    );
    assert_eq!(
        [&trouble["cause"], &trouble["evidence"]],
        [&evidence["data"]["cause"], &evidence["data"]["path"]]
    );
    assert!(sandbox.ok(&["report"]).contains("remedy: kill, restart; it worked"));
}

#[test]
fn restarts_that_only_led_to_more_crashes_did_not_work() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["restart_limit=3", "backoff=10ms"], "exit 3");
    sandbox.wait("a", "failed");
    let account = sandbox.account("a");
    let troubles = account["troubles"].as_array().unwrap();
    assert!(troubles.iter().all(|it| it["worked"] != true) && troubles[0]["worked"] == false, "{account}");
    assert_eq!(json!([troubles.last().unwrap()["outcome"], account["needs_you"]]), json!(["failed", true]));
}

#[test]
fn an_agent_that_has_been_removed_is_still_told_of_with_what_was_reaped() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], "leak; say Serving");
    sandbox.await_turn("a");
    let before = sandbox.status("a")["last_turn"]["message"].clone();
    sandbox.ok(&["stop", "a"]);
    sandbox.ok(&["rm", "a"]);
    let account = sandbox.account("a");
    assert_eq!(
        json!([account["phase"], account["reaped"][0]["command"], account["last_turn"]["message"]]),
        json!(["stopped", "sleep 600", before])
    );
}

#[test]
fn an_empty_home_and_bad_arguments_get_plain_answers() {
    let sandbox = Sandbox::new();
    assert!(sandbox.ok(&["report"]).ends_with("No agent ran.\n"));
    sandbox.run(&["report", "nobody"]).expect(1, "there is no agent named `nobody`");
    sandbox.run(&["report", "--since", "yesterday"]).expect(2, "yesterday");
    sandbox.run(&["report", "--markdown", "--json"]).expect(2, "not both");
}
