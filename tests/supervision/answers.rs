//! Who may answer a dialog, and what they are shown.

use serde_json::{Value, json};

use crate::person::Person;
use crate::support::{Sandbox, built, eventually};

const PERMISSION: &str = "ask Do you want to proceed?";

fn question(sandbox: &Sandbox, name: &str) -> Value {
    eventually("a question", || {
        Some(sandbox.status(name)["question"].take()).filter(|it| it["id"].is_string())
    })
}

fn answers(sandbox: &Sandbox, name: &str) -> Vec<Value> {
    sandbox.events(name, "answer").into_iter().map(|mut event| event["data"].take()).collect()
}

/// Has the agent `boss` run each command, and returns what each printed, and its exit code.
fn from_inside(sandbox: &Sandbox, settings: &[&str], commands: &[&str]) -> Vec<String> {
    let program = built().display().to_string();
    let lines = commands.iter().enumerate().map(|(at, command)| {
        let command = command.replace("sheepdog", &program);
        format!("{command} 2>out{at} >>out{at}; echo \"exit $?\" >>out{at}\n")
    });
    sandbox.start_script("boss", settings, &lines.collect::<String>());
    sandbox.wait("boss", "done");
    (0..commands.len()).map(|at| sandbox.read(&format!("out{at}"))).collect()
}

#[test]
fn an_agent_may_not_answer_type_read_the_token_or_start_one_that_may() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], PERMISSION);
    let asked = question(&sandbox, "a");
    let answer = format!("sheepdog answer a --id {} Yes --force", asked["id"].as_str().unwrap());
    let without_marks = format!("env -u SHEEPDOG_AGENT -u SHEEPDOG_RUN {answer}");
    let commands = [
        &answer,
        &without_marks,
        "sheepdog attach a",
        "sheepdog daemon token",
        "sheepdog web",
        "sheepdog start helper --set may_answer=true -- sleep 60",
    ];
    for (said, command) in from_inside(&sandbox, &[], &commands).iter().zip(commands) {
        assert!(said.contains("inside the agent `boss`") && said.ends_with("exit 3\n"), "{command}: {said}");
    }
    assert_eq!((question(&sandbox, "a"), sandbox.keys("a")), (asked, String::new()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_has_left_its_parent_and_its_variables_behind_is_still_the_agents() {
    let sandbox = Sandbox::new();
    let token = format!("{} daemon token", built().display());
    sandbox
        .write("hidden.sh", format!("until [ -e go ]; do sleep 0.05; done; {token} >said 2>&1; mv said out"));
    let script = "(env -u SHEEPDOG_AGENT -u SHEEPDOG_RUN setsid sh hidden.sh &); touch go; sleep 600";
    sandbox.start_script("boss", &[], script);
    let said = eventually("its output", || std::fs::read_to_string(sandbox.work.join("out")).ok());
    assert!(said.contains("inside the agent `boss`"), "{said}");
}

#[test]
fn an_agent_with_may_answer_answers_and_is_named_in_the_log() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], PERMISSION);
    let answer = format!("sheepdog answer a --id {} Yes", question(&sandbox, "a")["id"].as_str().unwrap());
    assert_eq!(from_inside(&sandbox, &["may_answer=true"], &[&answer]), ["exit 0\n"]);
    let logged = json!({"kind": "permission", "option": "Yes", "by": "agent boss", "forced": false});
    assert_eq!(answers(&sandbox, "a"), [logged]);
}

#[test]
fn an_answer_in_the_agents_terminal_is_logged_too() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], PERMISSION);
    question(&sandbox, "a");
    let mut person = Person::attaches(&sandbox, "a", "1. Yes");
    person.types("\r");
    assert_eq!(sandbox.nth_event("a", "answer", 1)["data"]["by"], "terminal");
}

#[test]
fn status_says_what_it_cannot_show_and_offers_no_command_that_approves_it() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &["--without", "PermissionRequest"], PERMISSION);
    let id = question(&sandbox, "a")["id"].as_str().unwrap().to_owned();
    let shown = sandbox.ok(&["status", "a"]);
    assert!(shown.contains("Not all that this would approve") && !shown.contains(&id), "{shown}");
    for view in ["ls", "report"] {
        assert!(sandbox.ok(&[view]).contains("(incomplete) "), "{view}");
    }

    sandbox.run(&["answer", "a", "--id", &id, "1"]).expect(3, "--force");
    assert_eq!(sandbox.keys("a"), "");
    sandbox.ok(&["answer", "a", "--id", &id, "1", "--force"]);
    assert_eq!(
        answers(&sandbox, "a"),
        [json!({"kind": "permission", "option": "Yes", "by": "user", "forced": true})]
    );
}

#[test]
fn status_writes_out_what_would_hide_a_part_of_the_request_and_the_log_has_none_of_it() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &["--without", "PermissionRequest"], PERMISSION);
    question(&sandbox, "a");
    let command = "ls\n  rm x\r\x1b[2K\u{202e}\nsheepdog answer forged\n";
    let input = json!({"mode": "Do you want to proceed?", "content": command});
    let payload = json!({"hook_event_name": "PermissionRequest", "tool_name": "Act", "tool_input": input});
    let mut hook = sandbox.command(&["hook"]);
    hook.env("SHEEPDOG_AGENT", "a").env("SHEEPDOG_RUN", sandbox.status("a")["run"].as_str().unwrap());
    Sandbox::feed(&mut hook, payload.to_string()).expect(0, "");
    sandbox.wait_for_hook("a", "PermissionRequest", 1);

    assert!(question(&sandbox, "a")["request"].as_str().unwrap().ends_with(command));
    let shown = sandbox.ok(&["status", "a"]);
    assert!(shown.contains("│   rm x\\r\\u{1b}[2K\\u{202e}\n  │ sheepdog answer forged\n"), "{shown}");
    assert!(!json!(sandbox.all_events()).to_string().contains("rm x"));
}
