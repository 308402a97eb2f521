//! `sheepdog run -- claude` in tmux, beside plain `claude`.

use crate::cli::Cli;
use crate::lab::Lab;
use crate::pane::{Pane, SHELL_MODES};
use crate::support::{Outcome, Process, eventually, is_alive, kill_and_wait, until};

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn it_looks_and_types_like_plain_claude() {
    let lab = Lab::new();
    let panes = [Pane::claude(&lab, "plain", ""), Pane::claude(&lab, "wrapped", "sheepdog run --")];
    let in_both = |act: &dyn Fn(&Pane), shows: &str| {
        panes.iter().for_each(act);
        panes.iter().for_each(|pane| pane.expect(shows));
        until("the panes to agree", || {
            panes[0].picture() == panes[1].picture() && panes[0].modes() == panes[1].modes()
        });
    };

    in_both(&|pane| pane.keys(&["-l", "naïve 日本"]), "❯ naïve 日本");
    assert!(panes[1].picture().concat().contains("Idx("), "it is in colour");
    in_both(&|pane| pane.keys(&["S-Enter", "second"]), "日本\n  second");
    let paste = |pane: &Pane| drop(pane.tmux(&["set-buffer", " one\ntwo", ";", "paste-buffer", "-p"]));
    in_both(&paste, "second one\n  two");
    in_both(&|pane| drop(pane.tmux(&["resize-window", "-x", "120", "-y", "24"])), &"─".repeat(120));
    let clear = |pane: &Pane| {
        pane.keys(&["C-c"]);
        until("the draft to go", || !pane.text().contains("second"));
    };
    in_both(&clear, "manual mode on");
    assert!(lab.model.requests().is_empty());
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn ctrl_z_gives_the_shell_back_and_fg_returns() {
    let lab = Lab::new();
    let pane = Pane::claude(
        &lab,
        "main",
        "sheepdog run --name api --set probe_interval=100ms --set probe_timeout=3s --",
    );
    let (pid, modes) = (lab.pid("api"), pane.modes());

    pane.keys(&["C-z"]);
    pane.expect("Stopped");
    assert_eq!(pane.modes(), SHELL_MODES);
    until("the daemon to know", || lab.status("api")["detail"] == "suspended with Ctrl-Z");
    assert!(Process::of(pid).unwrap().stopped);
    assert_eq!(lab.json(&["explain", "api"])["deadlines"], serde_json::json!([]));

    pane.enter("fg");
    until("the CLI's modes", || pane.modes() == modes);
    pane.expect("manual mode on");
    pane.enter("still here");
    pane.expect("MOCK_DONE");
    assert_eq!((pane.modes(), lab.pid("api"), lab.remedies("api")), (modes, pid, vec![]));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn it_stays_attached_through_a_restart_and_exit_ends_it_for_good() {
    let lab = Lab::new();
    let pane = Pane::claude(&lab, "main", "sheepdog run --name api --set restart=always --");
    pane.enter("the password is heron");
    lab.wait_for_turn("api", 1);
    lab.wait_until_saved(Cli::Claude, "MOCK_DONE");

    kill_and_wait(lab.pid("api"));
    lab.nth_event("api", "run.started", 2);
    lab.wait("api", "idle");
    pane.enter("and again");
    lab.wait_for_turn("api", 2);
    assert!(lab.model.last().holds("the password is heron"));

    let pid = lab.pid("api");
    pane.enter("/exit");
    pane.expect("returned 0");
    assert_eq!((pane.modes().as_str(), is_alive(pid)), (SHELL_MODES, false));
    lab.ok(&["daemon", "stop"]);
    assert_eq!(
        (lab.status("api")["phase"].as_str(), lab.events("api", "run.started").len()),
        (Some("stopped"), 2)
    );
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn detach_and_attach_restore_the_screen_and_its_modes() {
    // The logo in its first rows moves by itself.
    let below_banner = |pane: &Pane| pane.picture().split_off(4);
    let lab = Lab::new();
    let pane = Pane::claude(&lab, "main", "sheepdog run --name api --set typing_quiet=1s --");
    pane.enter("hello");
    lab.wait_for_turn("api", 1);
    pane.keys(&["-l", "a draft"]);
    pane.expect("❯ a draft");
    let (picture, modes) = eventually("the footer to settle", || {
        (!pane.text().contains("for shortcuts")).then(|| (below_banner(&pane), pane.modes()))
    });
    assert_ne!(modes, SHELL_MODES);

    pane.keys(&["C-\\"]);
    pane.expect("returned 125");
    assert_eq!(pane.modes(), SHELL_MODES);
    until("the draft alone to be in the way", || {
        lab.run(&["send", "api", "x"]).expect(3, "").stderr.contains("draft")
    });

    pane.enter("sheepdog attach api");
    pane.expect("❯ a draft");
    until("the same modes", || pane.modes() == modes);
    until("the same picture", || below_banner(&pane) == picture);
    pane.keys(&["S-Enter", "more"]);
    pane.expect("a draft\n  more");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn asking_for_the_version_only_prints_it() {
    let lab = Lab::new();
    let plain = Outcome::of(lab.program("claude").arg("--version").spawn().unwrap());
    let wrapped = lab.run(&["run", "--", "claude", "--version"]);
    assert_eq!((wrapped.code, wrapped.stdout, wrapped.stderr), (0, plain.stdout, String::new()));
    assert!(!lab.home.exists());
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn on_pipes_it_prints_only_its_answer() {
    let lab = Lab::new();
    let outcome =
        crate::support::Sandbox::feed(&mut lab.command(&["run", "--", "claude", "-p"]), "piped prompt");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (0, "MOCK_DONE\n"), "{outcome:?}");
    assert!(lab.model.last().holds("piped prompt"));
}
