//! The conversation, as `conversation` reads it from each CLI's transcript.

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, task};
use crate::support::{eventually, until};

fn entries(lab: &Lab, flags: &[&str]) -> Vec<Value> {
    let printed = lab.run(&[&["conversation", "api", "--json"], flags].concat()).stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: a_stopped_agent_s_prompts_calls_and_long_answers_are_whole);
fn a_stopped_agent_s_prompts_calls_and_long_answers_are_whole(cli: Cli) {
    let lab = Lab::new();
    let long = (1..=100).map(|number| format!("line {number}")).collect::<Vec<_>>().join("\n");
    lab.assign(cli.bold(), &[], &task("tool echo po''sts"));
    lab.wait_until_done();
    lab.ok(&["send", "api", &task(&format!("say {long}")), "--wait", "90s"]);
    until("the answer", || entries(&lab, &["--last", "1"]).first().is_some_and(|last| last["text"] == *long));
    lab.wait("api", "idle");

    lab.ok(&["stop", "api"]);

    let all = entries(&lab, &[]);
    let types: Vec<_> = all.iter().map(|entry| entry["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["prompt", "call", "answer", "prompt", "answer"]);
    let part = |key: &str| all[1]["call"][key].as_str().unwrap();
    assert!(part("input").contains("echo po''sts") && part("result").contains("posts"), "{}", all[1]);
}

test_with!(claude, opencode: a_subagent_shows_its_task);
fn a_subagent_shows_its_task(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("sub fg ok"));

    let shown =
        eventually("its task", || lab.json(&["subagents", "api"])[0]["task"].as_str().map(String::from));

    assert!(shown.starts_with("subtask 0"), "{shown}");
}
