//! What is left of runs that nobody named.

use std::fs;
use std::path::PathBuf;

use sheepdog::client::Client;
use sheepdog::model::AgentView;
use sheepdog::protocol::api::Request;
use sheepdog::state::home::Home;

use crate::support::{Outcome, Sandbox, eventually};

fn names(sandbox: &Sandbox) -> Vec<String> {
    let agents = sandbox.json(&["ls", "--all"]);
    agents.as_array().unwrap().iter().map(|agent| agent["name"].as_str().unwrap().into()).collect()
}

fn saved_environment(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.home.join("agents").join(name).join("environment")
}

#[test]
fn the_environment_outlasts_a_crash_but_not_the_run() {
    let mut sandbox = Sandbox::new();
    let script = "echo $WORD >> seen; test $(wc -l < seen) = 2";
    sandbox.set("WORD", "first").ok(&["run", "--set", "restart=on-failure", "--", "sh", "-c", script]);
    assert_eq!(sandbox.read("seen"), "first\nfirst\n");
    assert!(!saved_environment(&sandbox, &names(&sandbox)[0]).exists());
}

#[test]
fn it_goes_when_the_run_fails_or_is_stopped_and_a_named_agent_keeps_its_own() {
    let sandbox = Sandbox::new();
    let waiting = sandbox.command(&["run", "--", "sleep", "600"]).spawn().unwrap();
    let name = eventually("the run", || names(&sandbox).pop());
    assert!(saved_environment(&sandbox, &name).exists());
    sandbox.ok(&["stop", &name]);
    Outcome::of(waiting);
    sandbox.run(&["run", "--set", "restart=never", "--", "false"]).expect(1, "");
    sandbox.ok(&["run", "--name", "named", "--", "true"]);
    let mut kept = names(&sandbox);
    kept.retain(|name| saved_environment(&sandbox, name).exists());
    assert_eq!(kept, ["named"]);
}

#[test]
fn a_later_start_or_restart_gives_it_the_callers_environment() {
    let mut sandbox = Sandbox::new();
    sandbox.set("WORD", "first").ok(&["run", "--", "sh", "-c", "echo $WORD >> seen"]);
    let name = names(&sandbox).remove(0);
    for verb in ["start", "restart"] {
        sandbox.set("WORD", verb).ok(&[verb, &name]);
        sandbox.wait(&name, "done");
        assert!(!saved_environment(&sandbox, &name).exists());
    }
    assert_eq!(sandbox.read("seen"), "first\nstart\nrestart\n");

    // As the HTTP API asks, which has no environment to give.
    let request =
        Request::Resume { name: name.parse().unwrap(), spec: None, prompt: None, environment: None };
    let refusal = Client::new(Home::at(&sandbox.home).unwrap()).ask::<AgentView>(&request).unwrap_err();
    assert!(refusal.to_string().contains(&format!("`sheepdog start {name}`")), "{refusal}");
}

#[test]
fn a_new_daemon_deletes_the_copies_that_an_earlier_one_left() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["run", "--", "true"]);
    let left = saved_environment(&sandbox, &names(&sandbox)[0]);
    sandbox.ok(&["daemon", "stop"]);
    fs::write(&left, "{}").unwrap();
    sandbox.ok(&["daemon", "start"]);
    eventually("its deletion", || (!left.exists()).then_some(()));
}

#[test]
fn the_report_folds_them_even_after_they_have_been_removed() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["run", "--name", "named", "--", "true"]);
    for program in ["true"; 3].into_iter().chain(["false"; 7]) {
        sandbox.run(&["run", "--set", "restart=never", "--", program]);
    }
    let (report, names) = (sandbox.ok(&["report"]), names(&sandbox));
    assert!(report.contains("3 unnamed runs: 3 done") && report.contains("  named  done"), "{report}");
    assert!(report.contains("2 earlier unnamed runs: 2 failed"), "{report}");
    assert_eq!(report.matches("sheepdog logs").count(), 5, "{report}");
    assert_eq!(sandbox.json(&["report"])["agents"].as_array().unwrap().len(), 11);

    let asked =
        sandbox.ok(&["report"].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>());
    assert!(names.iter().all(|name| asked.contains(name)), "{asked}");
    sandbox.ok(&["rm", "--all"]);
    assert!(sandbox.ok(&["report"]).contains("3 unnamed runs: 3 done"));
}

#[test]
fn removing_all_takes_those_that_have_ended_and_no_other() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["rm", "--all"]);
    sandbox.start_script("busy", &[], "exec sleep 600");
    sandbox.ok(&["run", "--name", "named", "--", "true"]);
    sandbox.ok(&["run", "--", "true"]);
    sandbox.run(&["rm"]).expect(2, "NAME");
    sandbox.run(&["rm", "--all", "named"]).expect(2, "--all");
    sandbox.ok(&["rm", "--all"]);
    assert_eq!(names(&sandbox), ["busy"]);
    assert_eq!(fs::read_dir(sandbox.home.join("agents")).unwrap().count(), 1);
}
