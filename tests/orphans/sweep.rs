//! Processes that got away from the end of their run.

use serde_json::{Value, json};

use crate::support::{Sandbox, is_alive, until};
use crate::{BRISK, sandbox};

/// Starts an orphan with the marker of an agent's latest run, as one that escaped its keeper would have.
fn escape(sandbox: &Sandbox, agent: &str, command: &str) -> u32 {
    let (run, file) = (sandbox.status(agent)["run"].clone(), format!("pid-{}", fastrand::u64(..)));
    let mut shell = sandbox.program("sh");
    shell.args(["-c", &format!("setsid sh -c 'echo $$ >{file}; {command}' >/dev/null 2>&1 &")]);
    assert!(
        shell
            .env("SHEEPDOG_AGENT", agent)
            .env("SHEEPDOG_RUN", run.as_str().unwrap())
            .status()
            .unwrap()
            .success()
    );
    sandbox.pid_in(&file)
}

fn ended(sandbox: &Sandbox, name: &str, settings: &[&str]) {
    sandbox.start_script(name, settings, "true");
    sandbox.wait(name, "done");
}

fn listed(sandbox: &Sandbox, pid: u32) -> Value {
    sandbox
        .json(&["orphans"])
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["pid"] == pid)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn an_orphan_is_logged_without_the_values_of_its_variables() {
    let mut sandbox = sandbox(BRISK);
    ended(&sandbox, "a", &[]);
    // With an agent at work, the sweep keeps looking.
    sandbox.start_script("b", &[], "exec sleep 600");
    escape(sandbox.set("DEPLOY_KEY", "hunter2-f81d4fae"), "a", "sleep 600; : hunter2-f81d4fae");
    until("its end", || sandbox.fields("a", "orphan.reaped", "command").concat().contains("$DEPLOY_KEY"));
    assert!(sandbox.fields("a", "orphan.found", "command").concat().contains("$DEPLOY_KEY"));
    assert!(!sandbox.ok(&["events", "--json"]).contains("hunter2"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid, and to read the variables of `sleep`")]
fn a_reaped_shell_does_not_go_on_to_its_next_command() {
    let sandbox = sandbox("[daemon]\nsweep_interval = 'off'");
    ended(&sandbox, "a", &[]);
    let script = |n| format!("sh -c \"echo \\$\\$ >child-{n}; exec sleep 600\"; : >went-on");
    let shells: Vec<_> = (0..20).map(|n| escape(&sandbox, "a", &script(n))).collect();
    let children: Vec<_> = (0..20).map(|n| sandbox.pid_in(&format!("child-{n}"))).collect();

    sandbox.ok(&["orphans", "--reap"]);

    assert!(!shells.into_iter().chain(children).any(is_alive));
    assert!(!sandbox.work.join("went-on").exists());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid, and to read the variables of `sleep`")]
fn the_sweep_reaps_an_ended_run_s_process_and_its_unmarked_child_and_nothing_else() {
    let (sandbox, other_home) = (sandbox(BRISK), sandbox("[daemon]\nsweep_interval = 'off'"));
    sandbox.start_script("live", &[], "exec sleep 600");
    ended(&sandbox, "over", &["stop_timeout=200ms", "keep=sleep 601"]);
    ended(&other_home, "over", &[]);
    let mut decoy = sandbox.program("sleep").arg("600").spawn().unwrap();
    let spared = [
        decoy.id(),
        escape(&sandbox, "live", "exec sleep 600"),
        escape(&other_home, "over", "exec sleep 600"),
    ];
    let kept = escape(&sandbox, "over", "exec sleep 601");

    let stubborn = escape(&sandbox, "over", "trap \"\" TERM; env -i sleep 600 & echo $! >child; wait");
    let child = sandbox.pid_in("child");
    until("both to be reaped", || !is_alive(stubborn) && !is_alive(child));

    assert!(spared.into_iter().chain([kept]).all(is_alive));
    assert_eq!(spared.map(|pid| listed(&sandbox, pid)), [Value::Null, Value::Null, Value::Null]);
    assert_eq!(listed(&sandbox, kept)["note"], "kept by the rule `sleep 601`");
    until("the events", || sandbox.fields("over", "orphan.reaped", "pid").contains(&stubborn.to_string()));
    assert!(sandbox.fields("over", "orphan.found", "pid").contains(&stubborn.to_string()));
    decoy.kill().and_then(|()| decoy.wait()).unwrap();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid, and to read the variables of `sleep`")]
fn orphans_shows_the_proof_and_only_reap_ends_one_early() {
    let sandbox = Sandbox::new();
    ended(&sandbox, "over", &[]);
    let pid = escape(&sandbox, "over", "exec sleep 600");
    until("it to be sleep", || listed(&sandbox, pid)["command"] == "sleep 600");

    let orphan = listed(&sandbox, pid);
    assert_eq!((&orphan["agent"], &orphan["state"]), (&json!("over"), &json!("watching")));
    assert!(orphan["reason"].as_str().unwrap().contains(sandbox.status("over")["run"].as_str().unwrap()));
    assert!(orphan["memory"].as_u64() > Some(0) && orphan["age"].is_number() && is_alive(pid));
    assert!(sandbox.ok(&["orphans"]).contains("1 candidate, 1 being watched; 0 reaped and 0 failed"));

    assert_eq!((&sandbox.json(&["orphans", "--reap"])[0]["state"], is_alive(pid)), (&json!("reaped"), false));
    assert_eq!(sandbox.json(&["orphans"]), json!([]));
    let counters = json!({"candidates": 0, "watching": 0, "reaped": 1, "failed": 0});
    assert_eq!(sandbox.json(&["daemon", "status"])["sweep"], counters);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid, and to read the variables of `sleep`")]
fn a_kept_service_is_listed_and_outlives_even_the_removal_of_its_agent() {
    let sandbox = sandbox(BRISK);
    let script = "setsid sleep 600 & echo $! >kept; until grep -qa ^sleep /proc/$!/cmdline; do :; done";
    sandbox.start_script("app", &["keep=sleep *"], script);
    sandbox.wait("app", "done");
    let kept = sandbox.pid_in("kept");
    assert_eq!(listed(&sandbox, kept)["state"], "spared");

    sandbox.ok(&["rm", "app"]);
    assert_eq!(listed(&sandbox, kept)["state"], "listed");
    // With every agent at rest the sweep sleeps, and this orphan comes from nowhere.
    sandbox.start_script("live", &[], "exec sleep 600");
    ended(&sandbox, "later", &[]);
    let later = escape(&sandbox, "later", "exec sleep 600");
    until("a later orphan to be reaped", || !is_alive(later));
    assert!(is_alive(kept));
}
