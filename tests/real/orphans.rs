//! What Claude Code leaves behind, and Claude Code that nobody can reach.

use serde_json::json;

use crate::cli::Cli;
use crate::lab::Lab;
use crate::pane::Pane;
use crate::support::{Signal, as_pid, eventually, is_alive, process, signal, until};

fn mcp_server() -> [String; 4] {
    let server = format!("{}/mcp_server.py", std::env::var("LAB_SOURCE").unwrap());
    ["python3", &server, "--ignore-eof", "--ignore-sighup"].map(String::from)
}

/// Has the agent start a stubborn MCP server, a background shell and a `setsid` child, and returns their pids.
fn littering(lab: &Lab) -> [u32; 3] {
    let [program, arguments @ ..] = mcp_server();
    let config = json!({"mcpServers": {"stubborn": {"command": program, "args": arguments}}}).to_string();
    let prompt = "@@bg (setsid sh -c 'echo $$ >escaped; exec sleep 600' &); echo $$ >shell; sleep 600@@";
    lab.start(
        "api",
        &["restart=never"],
        &[Cli::Claude.bold(), &["--mcp-config", &config, "--", prompt]].concat(),
    );
    let is_server = |found: &process::Process| found.arguments().ends_with(&mcp_server()[1..]);
    let server = eventually("the MCP server", || {
        process::descendants(lab.pid("api"), |_| true).into_iter().find(is_server)
    });
    lab.wait_for_turn("api", 1);
    [server.pid(), lab.pid_in("shell"), lab.pid_in("escaped")]
}

fn leaves_nothing_and_spares_decoys(victims: &[&str]) {
    let lab = Lab::new();
    let [program, arguments @ ..] = mcp_server();
    let mut decoys = [lab.program("sleep").arg("600").spawn(), lab.program(program).args(arguments).spawn()]
        .map(Result::unwrap);
    let (litter, status) = (littering(&lab), lab.status("api"));

    // Stopped first, so that neither sees the other go.
    for sent in [Signal::STOP, Signal::KILL] {
        victims.iter().for_each(|victim| signal(as_pid(&status[victim]), sent));
    }
    lab.wait("api", "failed");

    assert_eq!((litter.map(is_alive), lab.json(&["orphans"])), ([false; 3], json!([])));
    for decoy in &mut decoys {
        assert!(is_alive(decoy.id()));
        decoy.kill().and_then(|()| decoy.wait()).unwrap();
    }
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn killed_it_leaves_no_server_shell_or_setsid_child() {
    leaves_nothing_and_spares_decoys(&["pid"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn killed_together_with_its_keeper_it_leaves_nothing_either() {
    leaves_nothing_and_spares_decoys(&["pid", "keeper_pid"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn closing_its_pane_closes_an_idle_agent_unless_it_is_attached_again_in_time() {
    let lab = Lab::new();
    lab.configure("[daemon]\nsweep_delay = 0\norphan_age = '10s'\n");
    let panes =
        ["rescued", "lost"].map(|name| Pane::claude(&lab, name, &format!("sheepdog run --name {name} --")));
    panes[1].enter("the password is heron");
    lab.wait_for_turn("lost", 1);
    let (rescuer, pid) = (Pane::open(&lab, "rescuer"), lab.pid("lost"));

    for (pane, name) in panes.iter().zip(["rescued", "lost"]) {
        pane.tmux(&["kill-pane"]);
        lab.nth_event(name, "orphan.found", 1);
    }
    rescuer.enter("sheepdog attach rescued");
    lab.wait("lost", "stopped");

    assert_eq!((is_alive(pid), lab.hooks("lost").pop().unwrap().as_str()), (false, "SessionEnd"));
    assert_eq!((lab.status("rescued")["phase"].as_str(), lab.json(&["orphans"])), (Some("idle"), json!([])));
    lab.ok(&["start", "lost"]);
    lab.ok(&["send", "lost", "what was it?", "--wait", "90s", "--until", "idle"]);
    until("the question to reach the model", || lab.model.last().holds("what was it?"));
    assert!(lab.model.last().holds("the password is heron"));
}
