//! `up` and `down`.

use std::fs;

use serde_json::json;

use crate::support::{Outcome, Sandbox, is_alive, until};

const TWO: &str = "[agents.a]\ncommand = 'sleep 600'\n[agents.b]\ncommand = 'sleep 600'\n";

fn project(file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sheepdog.toml", file);
    sandbox
}

/// What `up` did, as `NAME ACTION` pairs.
#[track_caller]
fn up(sandbox: &Sandbox, flags: &[&str]) -> String {
    let plans = sandbox.json(&[&["up"], flags].concat());
    let pair = |plan: &serde_json::Value| format!("{} {}", plan["name"], plan["action"]).replace('"', "");
    plans.as_array().unwrap().iter().map(pair).collect::<Vec<_>>().join(", ")
}

#[test]
fn up_finds_the_file_above_says_which_and_runs_each_agent_in_its_directory_and_environment() {
    let sandbox = project(
        "[agents.a]\ncommand = 'echo $GREETING > said; exec sleep 600'\ndir = 'api'\nenv = { GREETING = 'hello' }",
    );
    sandbox.write("api/said", "");
    let below = sandbox.write("docs/deep/file", "").with_file_name("");
    let file = sandbox.work.join("sheepdog.toml");
    Outcome::of(sandbox.command(&["up"]).current_dir(below).spawn().unwrap())
        .expect(0, file.to_str().unwrap());
    until("the agent's greeting", || sandbox.read("api/said") == "hello\n");
    assert_eq!(sandbox.status("a")["file"], json!(file));
}

#[test]
fn up_applies_a_changed_supervision_setting_to_the_live_run() {
    let sandbox = project(TWO);
    assert_eq!(up(&sandbox, &[]), "a start, b start");
    sandbox.write("sheepdog.toml", format!("{TWO}silence_timeout = '100ms'\nrecover = false\n"));
    assert_eq!(up(&sandbox, &[]), "a keep, b update");
    sandbox.nth_event("b", "trouble.found", 1);
    assert_eq!((sandbox.runs("a"), sandbox.runs("b")), (1, 1));
}

#[test]
fn a_changed_command_directory_environment_or_prompt_is_outdated_until_up_restart() {
    let command = "command = ['sh', '-c', 'echo $A > $SHEEPDOG_AGENT; exec sleep 600']";
    let file = |[a, b, c, d]: [&str; 4]| {
        format!(
            "[agents.a]\n{a}\n[agents.b]\n{command}\n{b}\n[agents.c]\n{command}\n{c}\n[agents.d]\n{command}\n{d}"
        )
    };
    let sandbox = project(&file([command, "", "", ""]));
    up(&sandbox, &[]);
    sandbox.write("api/b", "");
    sandbox.write(
        "sheepdog.toml",
        file(["command = 'sleep 601'", "dir = 'api'", "env = { A = 1 }", "prompt = 'x'"]),
    );
    for _ in 0..2 {
        assert_eq!(up(&sandbox, &[]), "a outdated, b outdated, c outdated, d outdated");
    }
    assert!(sandbox.status("a")["outdated"] == true && sandbox.runs("a") == 1);
    assert_eq!(up(&sandbox, &["--restart"]), "a restart, b restart, c restart, d restart");
    until("the new runs", || sandbox.read("api/b") == "\n" && sandbox.read("c") == "1\n");
    assert_eq!(sandbox.status("a")["command"], json!(["sleep", "601"]));
    assert_eq!(up(&sandbox, &["--restart"]), "a keep, b keep, c keep, d keep");
}

#[test]
fn up_leaves_done_and_stopped_agents_alone_unless_they_are_named_or_were_downed() {
    let sandbox = project(&format!("{TWO}[agents.c]\ncommand = 'true'\n"));
    up(&sandbox, &[]);
    sandbox.wait("c", "done");
    sandbox.ok(&["stop", "a"]);
    sandbox.ok(&["down"]);
    assert_eq!(up(&sandbox, &[]), "a leave, b start, c leave");
    assert_eq!(up(&sandbox, &["a", "c"]), "a start, c start");
    assert_eq!(["a", "b", "c"].map(|name| sandbox.runs(name)), [2; 3]);
}

#[test]
fn up_waits_for_each_agent_to_come_up_and_exits_3_if_one_needs_a_person_or_failed() {
    let sandbox = project(
        r#"
        [defaults]
        kind = "claude"
        [agents.slow]
        command = "sheepdog stand-in --first 'think 300ms' claude"
        [agents.asking]
        command = "sheepdog stand-in --first 'ask Trust this folder?' claude"
        [agents.broken]
        command = "sheepdog stand-in --first 'exit 1' claude"
        [agents.untidy]
        command = ["sh", "-c", "trap '' TERM; sleep 600 & exit 1", "claude"]
        stop_timeout = "300ms"
        "#,
    );
    for (name, code, phase) in
        [("slow", 0, "idle"), ("asking", 3, "needs_you"), ("broken", 3, "failed"), ("untidy", 3, "failed")]
    {
        let outcome = sandbox.run(&["up", name, "--json"]);
        assert_eq!((outcome.code, &outcome.json()[0]["phase"]), (code, &json!(phase)));
    }
}

#[test]
fn a_name_that_belongs_to_another_file_is_refused_and_a_prefix_sets_it_apart() {
    let sandbox = project(TWO);
    up(&sandbox, &[]);
    sandbox.write("shop/other.toml", TWO);
    sandbox.run(&["up", "--file", "shop/other.toml"]).expect(1, "work/sheepdog.toml");
    sandbox.write("shop/other.toml", format!("prefix = 'shop'\n{TWO}"));
    assert_eq!(up(&sandbox, &["--file", "shop/other.toml"]), "shop-a start, shop-b start");
    sandbox.ok(&["down", "--file", "shop/other.toml", "a"]);
    sandbox.ok(&["down", "b"]);
    let phases = ["a", "b", "shop-a", "shop-b"].map(|name| sandbox.phase(name));
    assert_eq!(phases, ["working", "stopped", "stopped", "working"]);
}

#[test]
fn only_prune_stops_an_agent_that_is_no_longer_listed_and_only_of_this_file() {
    let sandbox = project(TWO);
    up(&sandbox, &[]);
    sandbox.start("by-hand", &[], &["sleep", "600"]);
    let pids = ["a", "b", "by-hand"].map(|name| sandbox.pid(name));
    sandbox.write("sheepdog.toml", "[agents.a]\ncommand = 'sleep 600'\n");
    assert_eq!(up(&sandbox, &[]), "a keep");
    assert_eq!(up(&sandbox, &["--prune", "--dry-run"]), "a keep, b prune");
    assert_eq!(pids.map(is_alive), [true; 3]);
    up(&sandbox, &["--prune"]);
    assert_eq!(pids.map(is_alive), [true, false, true]);
}

#[test]
fn a_dry_run_starts_nothing_and_shows_which_layer_wins() {
    let sandbox =
        project("[defaults]\nbackoff = 2\nstop_timeout = 2\n[agents.a]\ncommand = 'true'\nbackoff = 3");
    sandbox.configure("[defaults]\nbackoff = 1\nstop_timeout = 1\nbackoff_max = 1\n");
    let settings = &sandbox.json(&["up", "--dry-run"])[0]["settings"];
    let seconds = ["backoff_max", "stop_timeout", "backoff"].map(|key| settings[key].as_f64().unwrap());
    assert_eq!(seconds, [1.0, 2.0, 3.0]);
    assert!(!sandbox.home.join("store.db").exists());
}

#[test]
fn down_works_when_the_file_is_broken_and_no_other_command_reads_it() {
    let sandbox = project(TWO);
    up(&sandbox, &[]);
    sandbox.write("sheepdog.toml", "not toml");
    sandbox.start("by-hand", &[], &["sleep", "600"]);
    sandbox.ok(&["down"]);
    assert_eq!(["a", "b", "by-hand"].map(|name| sandbox.phase(name)), ["stopped", "stopped", "working"]);
}

#[test]
fn up_starts_many_at_once_and_prunes_nothing_if_one_is_refused() {
    let sandbox = project("[agents.old]\ncommand = 'sleep 600'");
    up(&sandbox, &[]);
    let names: Vec<_> = (10..50).map(|number| format!("a{number}")).collect();
    let table = |name| format!("[agents.{name}]\ncommand = 'sleep 600'\n");
    sandbox.write("sheepdog.toml", names.iter().map(table).collect::<String>());
    let obstacle = sandbox.home.join("agents/a30");
    fs::write(&obstacle, "").unwrap();

    sandbox.run(&["up", "--prune"]).expect(1, &format!("cannot write to {}", obstacle.display()));
    assert!(is_alive(sandbox.pid("old")));
    let first = sandbox.pid("a10");
    fs::remove_file(&obstacle).unwrap();

    let done = up(&sandbox, &[]);
    assert!(
        ["a29 keep", "a30 start", "a31 keep", "a49 start"].iter().all(|step| done.contains(step)),
        "{done}"
    );
    assert!(names.iter().all(|name| is_alive(sandbox.pid(name))) && sandbox.pid("a10") == first);
}
