//! A restart changes the pid and nothing else.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::pane::Pane;
use crate::profile::is_customised;
use crate::support::{Outcome, Signal, kill_and_wait, process, signal, until};

/// Attaches to `api` once it has completed a turn.
fn attend<'a>(lab: &'a Lab, command: &[&str]) -> Pane<'a> {
    lab.assign(command, &[], TASK);
    lab.wait_until_done();
    attach(lab)
}

fn attach(lab: &Lab) -> Pane<'_> {
    let pane = Pane::open(lab, "pane");
    pane.enter("sheepdog attach api");
    until("the CLI to be drawn", || !pane.text().contains("sheepdog attach api"));
    pane
}

fn press(pane: &Pane, key: &str, shows: &str) {
    pane.keys(&[key]);
    pane.expect(shows);
}

/// Enter waits for the CLI's menu of commands, which shows that it has read what was typed.
fn command(pane: &Pane, command: &str, in_menu: &str, shows: &str) {
    pane.keys(&["-l", command]);
    pane.expect(in_menu);
    press(pane, "Enter", shows);
}

/// Kills it once the daemon has seen its screen as it is, and waits for the next run.
fn crash(lab: &Lab) {
    lab.outlast(0);
    let runs = lab.events("api", "run.started").len();
    kill_and_wait(lab.pid("api"));
    lab.nth_event("api", "run.started", runs + 1);
    lab.wait("api", "idle");
}

/// The model that a new prompt goes to.
fn model_in_use(lab: &Lab) -> String {
    let earlier = lab.model.requests().len();
    lab.ok(&["send", "api", "who are you", "--wait", "90s"]);
    until("the request", || lab.model.requests().len() > earlier);
    lab.model.last().model
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn claude_keeps_a_mode_and_a_model_that_no_turn_has_used() {
    let lab = Lab::new();
    let pane = attend(&lab, &["claude", "--permission-mode", "acceptEdits", "--model", "opus"]);
    pane.enter("/model sonnet");
    pane.expect("Switch model?");
    press(&pane, "Enter", "Set model to Sonnet");
    press(&pane, "BTab", "plan mode on");

    for _ in 0..2 {
        crash(&lab);
        lab.wait_for_screen("api", "plan mode on");
    }

    assert!(model_in_use(&lab).contains("sonnet"));
    assert!(
        lab.model.last().holds(TASK)
            && lab.alerts("api").iter().all(|on| on != "trouble" && on != "needs_you")
    );
}

test_with!(qwen, copilot, pi: what_a_person_has_chosen_outweighs_its_flags_after_a_crash);
fn what_a_person_has_chosen_outweighs_its_flags_after_a_crash(cli: Cli) {
    let lab = Lab::new();
    let model = if cli == Cli::Pi { "lab/mock-model" } else { "mock-model" };
    let pane = attend(&lab, &[cli.bold(), &["--model", model]].concat());
    let send = |words, shows| {
        lab.ok(&["send", "api", words, "--wait", "90s"]);
        lab.wait_for_screen("api", shows);
    };
    let footer = match cli {
        Cli::Qwen => {
            // The space closes its list of completions, which would take the Enter.
            send("/model other-model ", "· other-model");
            // In vim mode, only the prompt's mark tells that it has left YOLO mode.
            press(&pane, "BTab", "\n>   ");
            "\n>   "
        }
        Cli::Copilot => {
            send("/model other-model", "Model changed");
            send("/allow-all off", "· Manual Approval");
            press(&pane, "BTab", "Plan · Manual Approval");
            "Plan · Manual Approval"
        }
        _ => {
            press(&pane, "C-p", "(lab) other-model");
            "(lab) other-model"
        }
    };

    for _ in 0..2 {
        crash(&lab);
        lab.wait_for_screen("api", footer);
    }

    assert_eq!(model_in_use(&lab), "other-model");
    assert!(lab.model.last().holds(TASK));
    if cli == Cli::Qwen {
        assert!(lab.model.last().holds("Plan mode is active"));
        // Vim mode hides the choice. Unless the killed run's worker has stated it in a last hook, plan mode is only
        // the safe guess, and a person is told.
        let is_told = lab.alerts("api").contains(&"needs_you".into());
        let may_know = !is_customised() || lab.hooks("api").contains(&"SessionEnd".into());
        assert!(if is_told { is_customised() } else { may_know }, "{:?}", lab.alerts("api"));
    }
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn codex_keeps_permissions_and_a_model_that_no_turn_has_used() {
    let lab = Lab::new();
    let pane = attend(&lab, &["codex", "--yolo", "-m", "mock-model", "--add-dir", "/usr"]);
    command(&pane, "/permissions", "what Codex is allowed", "Full Access (current)");
    press(&pane, "4", "Permission selection requested");
    command(&pane, "/model", "choose what model", "Select Model");
    press(&pane, "2", "Select Reasoning Level");
    press(&pane, "s", "Model changed to");
    let text = pane.text();
    let chosen = text.split("Model changed to ").nth(1).unwrap().split(' ').next().unwrap();
    press(&pane, "BTab", "Plan mode (");

    crash(&lab);

    lab.wait_for_screen("api", "Plan mode (");
    assert_eq!(model_in_use(&lab), chosen);
    lab.wait("api", "idle");
    command(&pane, "/permissions", "what Codex is allowed", "Read Only (current)");
    assert!(lab.alerts("api").iter().all(|on| on != "trouble" && on != "needs_you"));
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn codex_comes_back_with_less_if_it_has_recorded_nothing_of_a_person_s_keys() {
    let lab = Lab::new();
    lab.start("api", &[], &["codex", "--yolo"]);
    lab.wait("api", "idle");
    let pane = attach(&lab);
    press(&pane, "x", "› x");

    crash(&lab);

    assert!(lab.fields("api", "alert", "message").iter().any(|it| it.contains("permissions `:read-only`")));
    assert!(lab.alerts("api").iter().any(|on| on == "needs_you"));
    model_in_use(&lab);
    assert!(lab.model.last().holds("`sandbox_mode` is `read-only`"));
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn codex_does_not_get_back_what_was_taken_away_in_a_conversation_that_it_has_not_saved() {
    let lab = Lab::new();
    let pane = attend(&lab, &["codex", "--yolo"]);
    pane.keys(&["-l", "/new"]);
    pane.expect("start a new chat");
    pane.keys(&["Enter"]);
    until("a new conversation", || !pane.text().contains(TASK));
    command(&pane, "/permissions", "what Codex is allowed", "Full Access (current)");
    press(&pane, "4", "Permission selection requested");

    for _ in 0..2 {
        crash(&lab);
    }

    assert!(lab.fields("api", "alert", "message").iter().any(|it| it.contains("your choice of `Read Only`")));
    model_in_use(&lab);
    assert!(lab.model.last().holds("`sandbox_mode` is `read-only`"));
}

#[test]
#[ignore = "needs the real Gemini CLI: run lab/test"]
fn gemini_keeps_a_mode_and_a_model_that_no_turn_has_used() {
    let lab = Lab::new();
    let pane = attend(&lab, &["gemini", "--yolo", "-m", "gemini-2.5-pro"]);
    press(&pane, "C-y", "Shift+Tab to accept edits");
    pane.keys(&["-l", "/model set gemini-2.5-flash "]);
    pane.expect("/model set gemini-2.5-flash");
    until("the model to be set", || {
        pane.keys(&["Enter"]);
        pane.text().contains("Model set to")
    });

    crash(&lab);

    lab.wait_for_screen("api", "Shift+Tab to accept edits");
    assert!(model_in_use(&lab).contains("flash"));
    assert!(lab.alerts("api").iter().all(|on| on != "trouble" && on != "needs_you"));
}

#[test]
#[ignore = "needs the real Gemini CLI: run lab/test"]
fn gemini_keeps_its_conversation_and_its_mode_with_its_footer_hidden() {
    let lab = Lab::new();
    let file = lab.user_home().join(".gemini/settings.json");
    let mut settings: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    settings["ui"]["hideFooter"] = true.into();
    fs::write(&file, settings.to_string()).unwrap();
    let pane = attend(&lab, &["gemini", "--yolo"]);
    press(&pane, "C-y", "Shift+Tab to accept edits");

    crash(&lab);

    lab.wait_for_screen("api", "Shift+Tab to accept edits");
    model_in_use(&lab);
    assert!(lab.model.last().holds(TASK));
}

#[test]
#[ignore = "needs the real OpenCode: run lab/test"]
fn opencode_keeps_its_agent_and_its_approvals_and_a_model_that_a_turn_has_used() {
    let lab = Lab::new();
    let settings = lab.user_home().join(".config/opencode/opencode.json");
    let second = r#""models": {"second": {"name": "Second One"},"#;
    fs::write(&settings, fs::read_to_string(&settings).unwrap().replace(r#""models": {"#, second)).unwrap();
    let pane = attend(&lab, &["opencode", "--auto", "--agent", "build", "-m", "lab/mock-model"]);
    let choose = |key: &str, window: &str, search: &str, shows: &str| {
        pane.keys(&Vec::from_iter(key.split(' ')));
        pane.expect(window);
        pane.keys(&["-l", search]);
        until("the search to be done", || pane.text().contains(search) && !pane.text().contains("Search"));
        press(&pane, "Enter", shows);
    };
    press(&pane, "Tab", "Cautious auto ·");
    choose("C-p", "Commands", "disable auto-approve", "Cautious ·");
    choose("C-x m", "Select model", "second", "Cautious · Second One");

    crash(&lab);

    // Its resume takes the model of the last prompt, whatever it is told.
    lab.wait_for_screen("api", "Cautious · mock-model");
    let is_told = |message: &String| message.contains("is `mock-model lab`, and was `Second One lab`");
    until("the alert", || lab.fields("api", "alert", "message").iter().any(is_told));

    choose("C-x m", "Select model", "second", "Cautious · Second One");
    assert_eq!(model_in_use(&lab), "second");
    crash(&lab);
    lab.wait_for_screen("api", "Cautious · Second One");
    assert_eq!(model_in_use(&lab), "second");
}

fn make_repository(lab: &Lab) {
    let script =
        "git init -q . && git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m first";
    Outcome::of(lab.program("sh").args(["-c", script]).spawn().unwrap()).expect(0, "");
}

/// Runs a headless command, kills it in a tool, and returns what `run` then came to.
fn crash_headless(lab: &Lab, cli: Cli, flags: &[&str], saves: bool) -> Outcome {
    let prompt = task(&format!("1*tool echo $$ >{}/shell; sleep 600", lab.work.display()));
    let command = [&["run", "--name", "api", "--"], &cli.headless(flags, &prompt)[..]].concat();
    let running = lab.command(&command).spawn().unwrap();
    lab.pid_in("shell");
    if saves {
        lab.wait_until_saved(cli, TASK);
    }
    kill_and_wait(lab.pid("api"));
    Outcome::of(running)
}

test_with!(claude, codex: relative_paths_lead_to_the_same_files_when_it_is_resumed_in_its_worktree);
fn relative_paths_lead_to_the_same_files_when_it_is_resumed_in_its_worktree(cli: Cli) {
    let lab = Lab::new();
    make_repository(&lab);
    lab.write("mcp.json", r#"{"mcpServers": {}}"#);
    lab.write("schema.json", r#"{"type": "object"}"#);
    let flags: &[_] = match cli {
        Cli::Claude => &["-w", "topic", "--mcp-config", "mcp.json", "--debug-file=out.txt"],
        _ => &["--worktree", "--output-schema", "schema.json", "-o", "out.txt"],
    };

    crash_headless(&lab, cli, flags, true).expect(0, "");

    assert_eq!(lab.remedies("api"), ["restart"]);
    let directories = lab.fields("api", "hook", "cwd");
    assert!(
        directories.iter().all(|dir| *dir == directories[0] && dir.contains("worktrees")),
        "{directories:?}"
    );
    assert!(
        lab.work.join("out.txt").exists() && !std::path::Path::new(&directories[0]).join("out.txt").exists()
    );
}

test_with!(claude, codex: a_run_that_saves_nothing_is_started_again_with_its_task);
fn a_run_that_saves_nothing_is_started_again_with_its_task(cli: Cli) {
    let lab = Lab::new();
    let flag = if cli == Cli::Claude { "--no-session-persistence" } else { "--ephemeral" };

    crash_headless(&lab, cli, &[flag], false).expect(0, "");

    assert_eq!(lab.remedies("api"), ["fresh_start"]);
    assert!(lab.model.last().holds(TASK) && lab.model.last().holds("history was lost"));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_crash_in_a_turn_that_came_from_a_stream_fails_the_run() {
    let lab = Lab::new();
    let claude =
        "claude -p --input-format stream-json --output-format stream-json --verbose --allowedTools Bash";
    let command = Vec::from_iter(["run", "--name", "api", "--"].into_iter().chain(claude.split(' ')));
    let mut running = lab.command(&command).stdin(Stdio::piped()).spawn().unwrap();
    let message = json!({"role": "user", "content": task("1*tool echo $$ >shell; sleep 600")});
    let mut input = running.stdin.take().unwrap();
    writeln!(input, "{}", json!({"type": "user", "message": message})).unwrap();
    lab.pid_in("shell");

    kill_and_wait(lab.pid("api"));

    Outcome::of(running).expect(137, "cannot be given again");
}

test_with!(codex, gemini, opencode, qwen, copilot, pi: a_conversation_that_it_says_is_gone_is_replaced_at_the_first_try);
fn a_conversation_that_it_says_is_gone_is_replaced_at_the_first_try(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], TASK);
    lab.wait_until_done();
    lab.wait_until_saved(cli, TASK);
    let pid = lab.pid("api");
    signal(pid, Signal::STOP);
    // A launcher's worker would write a part of the conversation anew as it exits.
    for worker in process::descendants(pid, |_| true) {
        // It may have ended meanwhile.
        _ = process::signal(&worker.identity, Signal::KILL);
    }
    until("its history to be gone", || fs::remove_dir_all(lab.user_home().join(cli.history())).is_ok());

    kill_and_wait(pid);

    lab.nth_event("api", "run.started", 3);
    assert_eq!(lab.fields("api", "run.started", "resumed"), ["false", "true", "false"]);
    assert_eq!(lab.remedies("api"), ["restart", "fresh_start"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_cli_that_is_missing_and_then_half_written_is_resumed_once_it_is_whole() {
    let lab = Lab::new();
    let install = |contents: &str| {
        lab.write("next", contents);
        Outcome::of(lab.program("sh").args(["-c", "install next new && mv new claude"]).spawn().unwrap())
            .expect(0, "");
    };
    let whole = "#!/bin/sh\nexec claude \"$@\"\n";
    install(whole);
    lab.assign(&["./claude"], &[], &task("1*hang"));
    lab.model.first("hang");
    lab.wait_until_saved(Cli::Claude, TASK);
    let session = lab.status("api")["session_id"].clone();

    fs::remove_file(lab.work.join("claude")).unwrap();
    kill_and_wait(lab.pid("api"));
    lab.wait("api", "backoff");
    install("");
    lab.nth_event("api", "run.exited", 2);
    install(whole);

    lab.wait_for_finished_work();
    assert_eq!((&lab.status("api")["session_id"], lab.remedies("api")), (&session, vec!["restart".into()]));
}
