//! Tasks and their checks, as the commands show them.

use crate::support::{Outcome, SHEEPDOG, Sandbox, is_alive, until};

fn states(sandbox: &Sandbox) -> Vec<String> {
    let tasks = sandbox.json(&["task", "ls", "--json"]);
    tasks.as_array().unwrap().iter().map(|task| task["state"].as_str().unwrap().into()).collect()
}

fn git(sandbox: &Sandbox, line: &str) {
    Outcome::of(sandbox.program("sh").args(["-c", line]).spawn().unwrap()).expect(0, "");
}

#[test]
fn the_report_leads_with_the_tasks_and_their_changes() {
    let sandbox = Sandbox::new();
    git(&sandbox, "git init -qb night && git config user.name a && git config user.email a@example.com");
    sandbox.write(".gitignore", "*.keys\n");
    git(&sandbox, "git add . && git commit -qm Begin");
    let work = "reply Done.; tool touch fence loose && git add fence && git commit -qm 'Mend the fence'";
    sandbox.stand_in("a", &["done_when=test -e fence", "done_rounds=2"], &[], work);
    sandbox.ok(&["task", "add", "a", "--done-when", "echo the gate squeaks; false", "say Oiled."]);

    sandbox.run(&["wait", "a", "--until", "failed"]).expect(0, "");

    let report = sandbox.run(&["report"]).stdout;
    for words in [
        "2 tasks: 1 passed, 1 failed.",
        "the gate squeaks",
        "night; 1 commit, 2 files changed, 1 uncommitted",
        "Mend the fence",
    ] {
        assert!(report.contains(words), "{words} in {report}");
    }
    assert!(sandbox.ok(&["ls"]).contains("TASKS"));
}

#[test]
fn adding_a_task_starts_an_agent_that_has_ended_and_a_queued_one_can_be_removed() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &["done_when=true"], &[], "say Hello");
    sandbox.wait("a", "done");

    sandbox.ok(&["task", "add", "a", "think until go"]);
    sandbox.ok(&["task", "add", "a", "say Never"]);
    sandbox.ok(&["task", "rm", "a:3"]);
    sandbox.write("go", "");

    sandbox.wait("a", "done");
    assert_eq!(states(&sandbox), ["passed", "passed", "cancelled"]);
    sandbox.run(&["task", "rm", "a:9"]).expect(1, "a:9");
    sandbox.run(&["task", "add", "a", " "]).expect(2, "must have some text");
}

#[test]
fn a_check_that_hangs_is_ended_with_its_whole_tree() {
    let sandbox = Sandbox::new();
    let check = "done_when=setsid sh -c 'echo $$ >left; exec sleep 600' & sleep 600";
    sandbox.stand_in("a", &[check, "done_timeout=2s", "done_rounds=1"], &[], "say Done");
    let left = sandbox.pid_in("left");

    sandbox.wait("a", "failed");

    assert!(sandbox.status("a")["detail"].as_str().unwrap().contains("did not end within 2s"));
    assert!(!is_alive(left));
}

#[test]
fn a_check_that_does_not_exist_costs_no_round() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &["done_when=no-such-program"], &[], "say Done");

    sandbox.wait("a", "failed");

    assert!(sandbox.status("a")["detail"].as_str().unwrap().contains("cannot be run"));
    assert_eq!(sandbox.keys("a"), "");
}

#[test]
fn a_check_has_the_agent_s_environment_and_ends_when_the_agent_is_stopped() {
    let sandbox = Sandbox::new();
    let check = "echo $FENCE >seen; echo $$ >check; exec sleep 600";
    let mut start = sandbox.command(&["start", "a", "--kind", "claude", "--done-when", check, "--"]);
    start.args([SHEEPDOG, "stand-in", "claude", "--", "say Done"]).env("FENCE", "oak");
    Outcome::of(start.spawn().unwrap()).expect(0, "");
    let check = sandbox.pid_in("check");

    sandbox.ok(&["stop", "a"]);

    until("the check to end", || !is_alive(check));
    assert_eq!(sandbox.read("seen"), "oak\n");
}

#[test]
fn a_listed_task_begins_again_when_its_directory_is_corrected() {
    let sandbox = Sandbox::new();
    let up = |dir: &str| {
        let command = format!(r#"command = [{SHEEPDOG:?}, "stand-in", "claude"]"#);
        let tasks = "tasks = [{prompt = 'think until go', done_when = 'true'}]";
        sandbox.write(
            "sheepdog.toml",
            format!("[agents.a]\n{command}\nkind = 'claude'\ndir = '{dir}'\n{tasks}"),
        );
        sandbox.ok(&["up"]);
    };
    sandbox.write("right/go", "");
    up(".");
    sandbox.ok(&["down"]);

    up("right");

    sandbox.wait("a", "done");
    assert_eq!(states(&sandbox), ["cancelled", "passed"]);
}

#[test]
fn up_queues_each_task_of_a_file_once() {
    let sandbox = Sandbox::new();
    let up = |tasks: &str| {
        let command = format!(r#"command = [{SHEEPDOG:?}, "stand-in", "claude"]"#);
        sandbox.write(
            "sheepdog.toml",
            format!("[agents.a]\n{command}\nkind = 'claude'\ndone_when = 'true'\ntasks = [{tasks}]"),
        );
        sandbox.ok(&["up"]);
        sandbox.wait("a", "done");
    };

    up("{prompt = 'tool echo one >>log'}");
    up("{prompt = 'tool echo one >>log'}");
    up("{prompt = 'tool echo one >>log'}, {prompt = 'tool echo two >>log'}");

    assert_eq!(sandbox.read("log"), "one\ntwo\n");
}
