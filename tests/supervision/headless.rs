//! Headless runs, played by a script that prints Claude Code's JSON lines.

use crate::support::{Outcome, Sandbox};

const PRELUDE: &str = r#"
init() { echo '{"type": "system", "subtype": "init", "session_id": "s"}'; }
say() { echo '{"type": "assistant", "session_id": "s", "message": {}}'; }
result() { echo '{"type": "result", "subtype": "success", "session_id": "s", "result": "'$1'"}'; }
echo "$*" >> launches
if [ $(wc -l < launches) = 1 ]; then is_first=true; else is_first=false; fi
"#;

fn run(sandbox: &Sandbox, settings: &[&str], flags: &[&str], script: &str) -> Outcome {
    sandbox.write("claude", format!("{PRELUDE}{script}"));
    let settings: Vec<_> = settings.iter().flat_map(|setting| ["--set", setting]).collect();
    let run = ["run", "--name", "a", "--kind", "claude"];
    sandbox.run(&[&run, &settings[..], &["--", "sh", "claude", "-p"], flags, &["the task"]].concat())
}

#[test]
fn one_that_gives_its_result_and_does_not_exit_is_stopped_and_done() {
    let sandbox = Sandbox::new();
    let outcome = run(&sandbox, &["thinking_timeout=1s"], &[], "result ready; exec sleep 600");
    assert!(outcome.expect(0, "had to be made to exit").stdout.contains("ready"));
    assert_eq!((sandbox.phase("a"), sandbox.runs("a")), ("done".into(), 1));
    assert_eq!(sandbox.events("a", "evidence").len(), 1);
}

#[test]
fn json_lines_of_every_attempt_are_passed_on_and_name_the_conversation_to_resume() {
    let sandbox = Sandbox::new();
    let script = "init; say; $is_first && kill -9 $$; result ready";
    let outcome = run(&sandbox, &[], &["--output-format", "stream-json"], script);
    assert_eq!(outcome.expect(0, "restarting").stdout.lines().count(), 5);
    let launches = sandbox.read("launches");
    let second = launches.lines().nth(1).unwrap();
    assert!(second.contains("--resume s") && !second.contains("-- the task"), "{second}");
}

#[test]
fn of_a_format_that_is_one_document_only_the_last_attempt_is_passed_on() {
    let sandbox = Sandbox::new();
    let script = r#"$is_first && { printf '{"type": "res'; kill -9 $$; }; result ready"#;
    let outcome = run(&sandbox, &[], &["--output-format", "json"], script);
    assert_eq!(outcome.expect(0, "").json()["result"], "ready");
    assert_eq!(sandbox.runs("a"), 2);
}

#[test]
fn a_crash_does_not_renew_a_cap_of_which_some_has_been_spent() {
    let sandbox = Sandbox::new();
    run(&sandbox, &[], &["--max-budget-usd", "5"], "init; say; kill -9 $$").expect(137, "renew its cap");
    assert_eq!(sandbox.runs("a"), 1);
}

#[test]
fn a_kind_that_is_like_another_has_its_json_lines_read() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.home.join("kinds")).unwrap();
    std::fs::write(sandbox.home.join("kinds/fork.toml"), "like = 'claude'").unwrap();
    sandbox.write("fork", format!("{PRELUDE}init; say; $is_first && kill -9 $$; result ready"));
    sandbox.ok(&["run", "--name", "a", "--kind", "fork", "--", "sh", "fork", "-p", "the task"]);
    let launches = sandbox.read("launches");
    assert!(launches.lines().nth(1).unwrap().contains("--resume s"), "{launches}");
    assert_eq!(sandbox.status("a")["last_turn"]["message"], "ready");
}
