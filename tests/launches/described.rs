//! Kinds that a user changes or describes in `kinds/NAME.toml`.

use std::fs;
use std::path::PathBuf;

use crate::support::{Outcome, Sandbox, Signal, signal, until};
use crate::{noted, with_program};

fn describe(sandbox: &Sandbox, kind: &str, text: impl AsRef<[u8]>) -> PathBuf {
    let path = sandbox.home.join(format!("kinds/{kind}.toml"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn doctor_row(sandbox: &Sandbox, name: &str) -> String {
    let report = sandbox.run(&["doctor", "--json"]).json();
    let row = report["checks"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    format!("{}: {}", row["status"].as_str().unwrap(), row["message"].as_str().unwrap())
}

#[test]
fn a_new_cli_is_known_by_its_program_and_launched_as_its_file_says() {
    let mut sandbox = with_program("my-cli");
    let text =
        "\u{feff}program = 'my-cli'\r\n[launch]\r\nunset = ['MINE']\r\nprompt = ['-m', '{prompt}']\r\n";
    describe(&sandbox, "mine", text);
    sandbox.set("MINE", "1").ok(&["start", "a", "--prompt", "fix it", "--", "my-cli", "file"]);
    assert_eq!(sandbox.status("a")["kind"], "mine");
    assert_eq!(noted(&sandbox, "a", "arguments"), ["file", "-m", "fix it"]);
    assert!(!noted(&sandbox, "a", "variables").contains(&"MINE=1".into()));
    assert!(doctor_row(&sandbox, "mine").ends_with("/bin/my-cli"));
}

#[test]
fn a_kind_that_is_like_another_has_its_launch_and_its_hooks() {
    let sandbox = with_program("fork");
    describe(&sandbox, "fork", "like = 'claude'\nlaunch.new = ['--id={session}']");
    sandbox.start("a", &["probe=off"], &["fork"]);
    let arguments = noted(&sandbox, "a", "arguments");
    assert!(arguments[0] == "--plugin-dir" && arguments[2].starts_with("--id="), "{arguments:?}");
    let hooks = fs::read_to_string(format!("{}/hooks/hooks.json", arguments[1])).unwrap();
    assert!(hooks.contains("hook --kind claude"));
}

#[test]
fn a_daemon_takes_up_an_edit_and_keeps_the_last_good_rules_when_it_is_broken() {
    let sandbox = with_program("claude");
    sandbox.start("a", &["probe=off"], &["claude"]);
    let after_restart = |text: &str| {
        describe(&sandbox, "claude", text);
        sandbox.ok(&["restart", "a"]);
        noted(&sandbox, "a", "arguments").join(" ")
    };
    for (text, flag) in
        [("launch.always = ['-a']", "-a"), ("launch.always = ['-b']", "-b"), ("launch.always = ['-c", "-b")]
    {
        let arguments = after_restart(text);
        assert!(arguments.starts_with(&format!("{flag} --plugin-dir")), "{arguments}");
        assert!(arguments.contains("--session-id"), "{arguments}");
    }
    assert!(fs::read_to_string(sandbox.home.join("daemon.log")).unwrap().contains("claude.toml, line 1"));
}

#[test]
fn an_agent_whose_kind_has_gone_is_still_there_and_runs_as_given() {
    let sandbox = with_program("fork");
    let file = describe(&sandbox, "fork", "like = 'claude'");
    sandbox.start("a", &["probe=off"], &["fork", "-x"]);
    sandbox.ok(&["daemon", "stop"]);
    fs::remove_file(file).unwrap();
    sandbox.ok(&["restart", "a"]);
    assert_eq!(sandbox.status("a")["kind"], "fork");
    assert_eq!(noted(&sandbox, "a", "arguments"), ["-x"]);
    sandbox.run(&["send", "a", "hello"]).expect(3, "");
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let sandbox = with_program("claude");
    for (kind, text, cause) in [
        ("claude", "\n[launch", "line 2: unclosed table"),
        ("claude", "[flags]\n\nswiches = []", "line 3: unknown key `swiches`"),
        ("claude", "[keys]\ninterrupt = 27", "line 2: invalid type: integer"),
        ("claude", "\nlaunch = 1", "line 2: invalid type: integer"),
        ("claude", "[traits]\nwarm_up = 'soon'", "line 2: "),
        ("claude", "[launch]\nprompt = ['-m']", "line 2: one of these words must hold {prompt}"),
        ("claude", "[launch]\nresume = ['{id}']", "line 2: \"{id}\": only {session}"),
        ("claude", "[screen]\nfailures = [\n{kind = 'limit', pattern = '('}]", "line 3: "),
        ("claude", "\nlike = 'codex'", "line 2: `like` is for a new kind"),
        ("mine", "\nlike = 'mine'", "line 2: `like` must be one of claude, codex"),
        ("mine", "\n[hooks.settings]\nfile = 'x'", "line 2: missing field"),
        ("mine", "\nhooks.nested_variable = 'a; b'", "line 2: \"a; b\" is not the name of a variable"),
    ] {
        let file = describe(&sandbox, kind, text);
        let outcome = sandbox.run(&["start", "a", "--kind", kind, "--", "claude"]);
        outcome.expect(1, &format!("{}, {cause}", file.display()));
    }
    sandbox.write("sheepdog.toml", "[agents.a]\ncommand = ['claude']");
    sandbox.run(&["up"]).expect(1, "claude.toml, line 2");
    sandbox.run(&["run", "--", "claude"]).expect(125, "claude.toml, line 2");
    let row = doctor_row(&sandbox, "claude");
    assert!(row.starts_with("fail: ") && row.contains("claude.toml, line 2"), "{row}");
}

#[test]
fn a_mistake_does_not_keep_a_cli_from_being_managed() {
    let sandbox = with_program("claude");
    describe(&sandbox, "claude", "[");
    assert_eq!(sandbox.ok(&["run", "--", "claude", "--version"]).trim(), "1.2.3");
}

#[test]
fn an_unknown_kind_is_refused_with_the_known_ones() {
    let sandbox = with_program("mine");
    describe(&sandbox, "mine", "");
    let known = "there is no kind `codx`; use one of claude, codex, gemini, opencode, qwen, copilot, pi, generic, mine, or describe";
    sandbox.run(&["start", "a", "--kind", "codx", "--", "mine"]).expect(2, known);
    sandbox.run(&["hooks", "install", "--kind", "codx"]).expect(2, known);
    sandbox.write("sheepdog.toml", "[agents.a]\ncommand = ['mine']\nkind = 'codx'");
    sandbox.run(&["up"]).expect(1, known);
}

#[test]
fn the_doctor_gives_the_tested_version_and_says_that_gemini_has_no_hooks() {
    let sandbox = with_program("gemini");
    let row = doctor_row(&sandbox, "gemini");
    assert!(row.starts_with("ok: 1.2.3 at ") && row.contains("(tested with 0."), "{row}");
    assert!(row.contains("hooks install --kind gemini"), "{row}");
    sandbox.ok(&["hooks", "install"]);
    assert!(!doctor_row(&sandbox, "gemini").contains("hooks install"));
}

/// Kills the agent's process, and returns the arguments of the run that follows.
fn after_crash(sandbox: &Sandbox) -> Vec<String> {
    let pid = sandbox.pid("a");
    signal(pid, Signal::KILL);
    until("the next run", || sandbox.status("a")["pid"].as_u64().is_some_and(|next| next != u64::from(pid)));
    noted(sandbox, "a", "arguments")
}

const UNSEEN: &str = "[flags]\nwith_value = ['--task']\ngive_prompt = ['--task']\n\
    [launch]\nnew = ['--new', '{session}']\nresume = ['--resume', '{session}']\n\
    prompt = ['--task', '{prompt}']\nno_conversation = '^no such chat'";

#[test]
fn a_kind_with_no_screen_is_resumed_as_its_file_says() {
    let sandbox = with_program("pilot");
    describe(&sandbox, "pilot", UNSEEN);
    sandbox.start("a", &["nudge=go on"], &["pilot", "--task", "fix it"]);
    let first = noted(&sandbox, "a", "arguments");
    assert_eq!(first, ["--new", &first[1], "--task", "fix it"]);
    assert_eq!(after_crash(&sandbox), ["--resume", &first[1], "--task", "go on"]);

    sandbox.ok(&["restart", "a", "--fresh"]);
    let fresh = noted(&sandbox, "a", "arguments");
    assert_eq!(fresh, ["--new", &fresh[1], "--task", "fix it"]);
    assert_ne!(fresh[1], first[1]);
}

#[test]
fn a_kind_with_no_screen_starts_again_if_it_says_that_it_saved_nothing() {
    let sandbox = with_program("unused");
    describe(&sandbox, "pilot", UNSEEN);
    let program = sandbox.write(
        "pilot.sh",
        "#!/bin/sh\necho \"$1\" >>launches\n[ \"$1\" = --resume ] && { echo no such chat; exit 1; }\n\
         exec sleep 600\n",
    );
    Outcome::of(sandbox.program("install").arg(program).arg("bin/pilot").spawn().unwrap()).expect(0, "");
    sandbox.start("a", &["backoff=10ms"], &["pilot"]);
    let launches = || fs::read_to_string(sandbox.work.join("launches")).unwrap_or_default();
    until("its launch", || launches() == "--new\n");
    signal(sandbox.pid("a"), Signal::KILL);
    until("two more launches", || launches().lines().count() >= 3);
    assert_eq!(launches(), "--new\n--resume\n--new\n");
}
