//! Agents that sheepdog did not start, heard through `hooks install`.

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, task};
use crate::pane::Pane;
use crate::support::{eventually, is_alive, process, until};

test_with!(codex, gemini, opencode, qwen, copilot, pi: with_hooks_installed_a_plain_one_is_listed_and_followed);
fn with_hooks_installed_a_plain_one_is_listed_and_followed(cli: Cli) {
    let lab = Lab::new();
    lab.ok(&["hooks", "install", "--kind", cli.name()]);
    let pane = Pane::open(&lab, "plain");

    pane.enter(&shlex::try_join(cli.prompted(&task("tool mkfifo go; echo $$ >shell; cat go"))).unwrap());
    if cli == Cli::Codex {
        pane.trust_hooks();
    }
    lab.pid_in("shell");

    let name = eventually("it to be listed", || lab.json(&["ls"])[0]["name"].as_str().map(String::from));
    lab.wait(&name, "tool");
    lab.write("go", "now");
    lab.wait(&name, "idle");
    let listed = lab.json(&["ls"]);
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["kind"]), (1, &json!(cli.name())));
    // Codex's hooks come from a server that all its conversations share.
    assert!(if cli == Cli::Codex { listed[0]["pid"].is_null() } else { is_alive(lab.pid(&name)) });
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn with_hooks_installed_a_plain_claude_is_watched_and_a_supervised_one_is_heard_once() {
    let lab = Lab::new();
    lab.ok(&["hooks", "install"]);
    let pane = Pane::claude(&lab, "plain", "");
    let name = eventually("it to be listed", || lab.json(&["ls"])[0]["name"].as_str().map(String::from));
    pane.enter("@@tool touch asked@@");
    lab.wait(&name, "needs_you");
    assert!(process::Process::of(lab.pid(&name)).unwrap().arguments()[0].ends_with("claude"));
    pane.expect("Do you want to proceed?");
    // Claude Code ignores keys for a moment after a dialog opens.
    until("the approval to be taken", || {
        pane.keys(&["Enter"]);
        lab.work.join("asked").exists()
    });
    lab.wait_for_turn(&name, 1);
    pane.enter("/exit");
    until("it to leave ls", || lab.json(&["ls"]) == json!([]));

    lab.claude("api", &[], "hello");
    lab.wait_for_turn("api", 1);
    assert_eq!(lab.hooks("api"), ["SessionStart", "UserPromptSubmit", "Stop"]);
    assert_eq!(lab.json(&["ls"]).as_array().unwrap().len(), 1);
}
