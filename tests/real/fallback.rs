//! Another command takes a task over at a long usage limit.

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::{Outcome, kill_and_wait, until};

/// After its first failure the model meets a limit of an hour, and after its second it does the work.
const CHECK: &str = r#"
test -e mended && exit
test -e asked && next='%%tool touch mended%%' || next='%%usage 3600%%'
touch asked; echo "a post is loose $next still"; exit 1
"#;

fn lab_with_repository() -> Lab {
    let lab = Lab::subscribed();
    lab.write("check", CHECK);
    Outcome::of(lab.program("git").args(["init", "-q"]).spawn().unwrap()).expect(0, "");
    lab
}

/// Only Claude Code's account is at its limit.
fn fallback(lab: &Lab, command: &[&str]) -> String {
    let (config, other) = (lab.user_home().join(".codex/config.toml"), format!("{}-other", lab.model.url));
    let settings = std::fs::read_to_string(&config).unwrap();
    std::fs::write(config, settings.replace(&lab.model.url, &other)).unwrap();
    format!("fallback={}", json!(command))
}

#[test]
#[ignore = "needs the real Claude Code and Codex: run lab/test"]
fn a_task_that_a_limited_claude_began_is_finished_by_codex() {
    let lab = lab_with_repository();
    let other = lab.model.beside("-other");
    other.lift();
    let settings = ["done_when=sh check", &fallback(&lab, Cli::Codex.bold())];
    lab.assign(Cli::Claude.bold(), &settings, &task("tool touch begun"));
    lab.ok(&["task", "add", "api", "paint the gate"]);
    until("Codex to begin", || !other.requests().is_empty());
    kill_and_wait(lab.daemon_pid());

    lab.wait("api", "done");

    let brief = other.requests().remove(0);
    assert!(
        [TASK, "MOCK_DONE", "begun (not committed)", "a post is loose"].iter().all(|part| brief.holds(part))
    );
    assert_eq!(
        (lab.remedies("api"), lab.fields("api", "task.ended", "state")),
        (vec!["fallback".into()], vec!["passed".into(); 2])
    );
    assert!(lab.alerts("api").iter().all(|on| on == "limited"), "{:?}", lab.alerts("api"));
    assert!(other.last().holds("paint the gate"), "the limit has not reset, so the next task is Codex's too");
    assert!(lab.ok(&["report"]).contains("taken over at a usage limit by: codex"));
    let turns =
        (lab.model.modes().iter().filter(|mode| *mode != "usage").count() + other.requests().len()) as u64;
    assert_eq!(lab.status("api")["usage"]["output_tokens"], 10 * turns);
}

#[test]
#[ignore = "needs the real Claude Code and Codex: run lab/test"]
fn so_it_is_with_headless_commands() {
    let lab = lab_with_repository();
    lab.model.beside("-other").lift();
    let codex = ["codex", "exec", "--sandbox", "danger-full-access"];
    let run = ["run", "--done-when", "sh check", "--set", &fallback(&lab, &codex), "--"];

    lab.run(&[&run[..], &Cli::Claude.headless(&[], TASK)].concat()).expect(0, "");

    assert!(lab.work.join("mended").exists());
}
