//! Tokens counted from transcripts, budgets, and the CLIs' own caps.

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::{Outcome, kill_and_wait, until};

/// What the mock states for each request.
const INPUT: u64 = 100;
const OUTPUT: u64 = 10;
const CACHE_READ: u64 = 40;
const CACHE_WRITE: u64 = 20;

fn counts(usage: &Value, keys: &[&str]) -> Vec<u64> {
    keys.iter().map(|key| usage[key].as_u64().unwrap_or(0)).collect()
}

fn wait_for_every_request_to_be_counted(lab: &Lab, cli: Cli) {
    // Qwen Code does not record writes to the cache apart from other input.
    let input = if cli == Cli::Qwen { INPUT + CACHE_WRITE } else { INPUT };
    until("each request to be counted once", || {
        let requests = lab.model.requests().len() as u64;
        let counted =
            counts(&lab.status("api")["usage"], &["input_tokens", "output_tokens", "cache_read_tokens"]);
        counted == [input, OUTPUT, CACHE_READ].map(|each| each * requests)
    });
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: each_request_counts_once_with_subagents_and_across_restarts);
fn each_request_counts_once_with_subagents_and_across_restarts(cli: Cli) {
    let lab = Lab::new();
    // Pi has no subagents.
    let (directive, requests) = if cli == Cli::Pi { ("ok", 1) } else { ("sub fg ok", 3) };
    lab.assign(cli.bold(), &[], &task(directive));
    lab.wait_until_done();
    until("the subagent's request", || lab.model.requests().len() >= requests);
    wait_for_every_request_to_be_counted(&lab, cli);

    kill_and_wait(lab.daemon_pid());
    kill_and_wait(lab.pid("api"));
    lab.nth_event("api", "run.started", 2);
    lab.ok(&["send", "api", &task("tool true"), "--wait", "90s"]);
    until("the tool's result", || lab.model.modes().ends_with(&["tool".into(), "ok".into()]));

    wait_for_every_request_to_be_counted(&lab, cli);
    if cli == Cli::Claude {
        let ccusage = lab.program("ccusage").args(["daily", "--json", "--offline"]).spawn().unwrap();
        let theirs = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheCreationTokens"];
        let ours = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"];
        assert_eq!(
            counts(&lab.status("api")["usage"], &ours),
            counts(&Outcome::of(ccusage).json()["totals"], &theirs)
        );
    }
}

test_with!(claude, codex, opencode: one_that_spends_without_end_fails_at_its_budget);
fn one_that_spends_without_end_fails_at_its_budget(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &["max_tokens=300", "loop_repeats=off"], &task("loop sleep 1"));

    lab.wait("api", "failed");

    assert!(lab.status("api")["detail"].as_str().unwrap().contains("max_tokens"));
    assert_eq!(lab.alerts("api"), ["failed"]);
}

test_with!(claude, gemini: a_headless_run_fails_at_max_cost);
fn a_headless_run_fails_at_max_cost(cli: Cli) {
    let lab = Lab::new();
    lab.start("api", &["max_cost=0.0001"], &cli.headless(&[], &task("tool sleep 600")));

    lab.wait("api", "failed");

    assert!(lab.status("api")["detail"].as_str().unwrap().contains("max_cost"));
}

test_with!(codex: max_cost_says_that_it_cannot_be_enforced_without_a_price);
fn max_cost_says_that_it_cannot_be_enforced_without_a_price(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &["max_cost=5"], TASK);

    let alert = lab.nth_event("api", "alert", 1);

    assert!(alert["data"]["message"].as_str().unwrap().contains("mock-model"), "{alert}");
    assert!(lab.status("api")["usage"]["cost"].is_null());
}

test_with!(claude: a_capped_run_resumes_with_what_is_left_of_its_cap);
fn a_capped_run_resumes_with_what_is_left_of_its_cap(cli: Cli) {
    let lab = Lab::new();
    let step = task("loop echo >>steps; test $(wc -l <steps) != 3 || sleep 600");
    lab.start("api", &["loop_repeats=off"], &cli.headless(&["--max-turns", "5"], &step));
    until("three steps", || lab.read("steps").len() == 3);
    wait_for_every_request_to_be_counted(&lab, cli);

    kill_and_wait(lab.pid("api"));

    lab.wait("api", "failed");
    assert_eq!((lab.remedies("api"), lab.model.requests().len()), (vec!["restart".into()], 5));
}
