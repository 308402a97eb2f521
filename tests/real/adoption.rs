//! `adopt`, on CLIs that a person has started in tmux.

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::pane::Pane;
use crate::support::{Outcome, eventually, is_alive, kill_and_wait, until};

/// Returns the pane, and the watched agent's name, once the CLI has answered a prompt.
fn start_plain<'a>(lab: &'a Lab, cli: Cli) -> (Pane<'a>, String) {
    lab.ok(&["hooks", "install"]);
    let pane = Pane::open(lab, "tmux");
    pane.enter(&format!("FENCE=oak {}", cli.prompted("'the password is heron'").join(" ")));
    if cli == Cli::Codex {
        pane.trust_hooks();
    }
    pane.expect("MOCK_DONE");
    let is_done = |agent: &Value| agent["last_turn"]["outcome"] == "completed";
    let watched = eventually("its turn to be heard of", || Some(lab.json(&["ls"])[0].take()).filter(is_done));
    lab.wait_until_saved(cli, "MOCK_DONE");
    (pane, watched["name"].as_str().unwrap().into())
}

test_with!(claude, codex, gemini, opencode: a_plain_cli_is_adopted_and_then_survives_a_kill);
fn a_plain_cli_is_adopted_and_then_survives_a_kill(cli: Cli) {
    let lab = Lab::new();
    let (_pane, watched) = start_plain(&lab, cli);
    let session = lab.status(&watched)["session_id"].take();
    lab.run(&["send", &watched, "hello"]).expect(3, "sheepdog adopt");

    lab.ok(&["adopt", &watched, "--name", "api", "--timeout", "90"]);

    lab.wait("api", "idle");
    kill_and_wait(lab.pid("api"));
    lab.nth_event("api", "run.started", 2);
    lab.ok(&["send", "api", &task("tool echo $FENCE >seen"), "--wait", "90s"]);
    lab.wait_for_finished_work();
    assert!(lab.model.last().holds("the password is heron") && lab.model.last().holds(TASK));
    assert_eq!((lab.read("seen"), lab.status("api")["session_id"].take()), ("oak\n".into(), session));
    assert_eq!(lab.alerts("api"), [""; 0]);
}

test_with!(claude: it_waits_for_a_draft_to_go_and_keeps_the_mode_that_was_chosen_last);
fn it_waits_for_a_draft_to_go_and_keeps_the_mode_that_was_chosen_last(cli: Cli) {
    let lab = Lab::new();
    let (pane, watched) = start_plain(&lab, cli);
    let pid = lab.pid(&watched);
    for mode in ["accept edits on", "plan mode on"] {
        pane.keys(&["BTab"]);
        pane.expect(mode);
    }
    pane.keys(&["-l", "half a thought"]);
    pane.expect("half a thought");

    lab.run(&["adopt", &watched, "--timeout", "2"]).expect(124, "its input box to be empty");
    assert!(is_alive(pid));
    pane.keys(&["C-u"]);
    lab.ok(&["adopt", &watched, "--timeout", "90"]);

    lab.wait_for_screen(&watched, "plan mode on");
    assert_eq!((is_alive(pid), lab.status(&watched)["watched"].take()), (false, false.into()));
}

test_with!(claude: one_that_cannot_be_seen_or_resumed_is_left_alone);
fn one_that_cannot_be_seen_or_resumed_is_left_alone(cli: Cli) {
    let lab = Lab::new();
    lab.ok(&["hooks", "install"]);
    let pane = Pane::open(&lab, "tmux");
    pane.enter(&format!("env -u TMUX_PANE {}", cli.bold().join(" ")));
    let watched = eventually("it", || lab.json(&["ls"])[0]["name"].as_str().map(String::from));
    let adopt =
        |flags: &[&str]| Outcome::of(lab.command(&[&["adopt", &watched], flags].concat()).spawn().unwrap());

    adopt(&[]).expect(3, "no conversation of it is saved");
    pane.expect("manual mode");
    pane.enter(TASK);
    lab.wait_until_saved(cli, "MOCK_DONE");
    adopt(&[]).expect(3, "it is not in tmux");
    assert!(is_alive(lab.pid(&watched)));

    adopt(&["--force"]).expect(0, "");
    lab.wait_for_screen(&watched, "plan mode on");
    until("the alert", || {
        lab.fields(&watched, "alert", "message").iter().any(|it| it.contains("comes back with less"))
    });
}
