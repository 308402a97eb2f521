//! `answer`, at a permission dialog.

use std::fs;

use serde_json::{Value, json};

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::profile::is_customised;
use crate::support::{Outcome, built, eventually, until};

/// Chooses the first option that begins like that.
fn answer(lab: &Lab, question: &Value, beginning: &str) -> Outcome {
    let mut options = question["options"].as_array().unwrap().iter().filter_map(Value::as_str);
    let label = options.find(|label| label.starts_with(beginning));
    let label = label.unwrap_or_else(|| panic!("no {beginning:?} in {question}"));
    lab.run(&["answer", "api", "--id", question["id"].as_str().unwrap(), label])
}

test_with!(claude, codex, gemini, qwen, copilot: denying_does_not_run_the_tool);
fn denying_does_not_run_the_tool(cli: Cli) {
    let (lab, [_, no]) = (Lab::new(), cli.yes_and_no());
    lab.assign(cli.cautious(), &[], &task("ask touch made"));

    let question = lab.question();
    // Its one option that denies is a field for the reason.
    if cli == Cli::Copilot {
        lab.ok(&["answer", "api", "--id", question["id"].as_str().unwrap(), "--text", "not that file"]);
        assert!(lab.model.first("ok").holds("not that file"));
    } else {
        answer(&lab, &question, no).expect(0, "");
    }
    lab.wait("api", "idle");

    assert!(lab.status("api")["question"].is_null() && !lab.work.join("made").exists());
    assert_eq!(lab.remedies("api"), [""; 0]);
}

test_with!(claude, codex, gemini, qwen, copilot: approving_runs_the_tool_and_that_id_cannot_approve_the_next);
fn approving_runs_the_tool_and_that_id_cannot_approve_the_next(cli: Cli) {
    let (lab, [yes, _]) = (Lab::new(), cli.yes_and_no());
    let (prompt, made) = (task("ask touch made"), lab.work.join("made"));
    lab.assign(cli.cautious(), &[], &prompt);
    let first = lab.question();
    assert_eq!(first["kind"], "permission");
    assert!(first["text"].as_str().is_some_and(|text| text.contains("touch made") && !text.contains(TASK)));

    answer(&lab, &first, yes).expect(0, "");
    lab.wait_for_finished_work();
    std::fs::remove_file(&made).expect("the tool ran");

    lab.ok(&["send", "api", &prompt, "--wait", "90s"]);
    let second = lab.question();
    answer(&lab, &first, yes).expect(3, "has changed");
    assert_eq!(lab.question(), second);
    assert!(!made.exists());
}

test_with!(claude, codex, gemini, opencode, qwen, copilot: each_of_several_calls_made_at_once_gets_its_own_alert);
fn each_of_several_calls_made_at_once_gets_its_own_alert(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.cautious(), &[], &task("ask touch ash ;; touch elm ;; touch oak"));

    let seq = |r#type| lab.events("api", r#type).pop().and_then(|event| event["seq"].as_u64());
    for _ in 0..3 {
        until("an alert since the last answer", || seq("alert") > seq("answer"));
        // Gemini CLI shows each request as it comes, and then goes back to the first.
        until("an answer that is taken", || answer(&lab, &lab.question(), cli.yes_and_no()[0]).code == 0);
    }
    lab.wait_for_finished_work();

    assert!(["ash", "elm", "oak"].iter().all(|file| lab.work.join(file).exists()));
    assert_eq!(lab.fields("api", "answer", "by"), ["user"; 3]);
}

#[test]
#[ignore = "needs the real Codex: run lab/test"]
fn codex_cannot_read_the_token_from_a_sandbox_that_hides_its_own_process() {
    let lab = Lab::new();
    let token = format!("{} daemon token >said 2>&1", built().display());
    let prompt = task(&format!("1*tool readlink /proc/self/ns/pid >namespace; {token}"));
    let codex = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "--", &prompt];
    lab.ok(&[&["run", "--name", "api", "--"], &codex[..]].concat());

    assert!(lab.read("said").contains("inside the agent `api`"), "{}", lab.read("said"));
    assert_ne!(lab.read("namespace").trim(), fs::read_link("/proc/self/ns/pid").unwrap().as_os_str());
}

test_with!(claude, codex, gemini, opencode: a_key_in_a_command_is_exact_in_status_and_masked_elsewhere);
fn a_key_in_a_command_is_exact_in_status_and_masked_elsewhere(cli: Cli) {
    let (mut lab, key) = (Lab::new(), format!("hunter2-{}", "f81d4fae".repeat(20)));
    lab.set("DEPLOY_KEY", &key);
    lab.configure("[[alerts]]\ncommand = 'cat >> sent'");
    // The key is wider than the screen, and longer than what is kept of a command.
    let command = format!("touch made --no-create -- {key}");
    lab.assign(cli.cautious(), &[], &task(&format!("ask {command}")));
    assert_eq!(lab.question()["request"], command);

    let read = || fs::read_to_string(lab.home.join("sent")).ok().filter(|it| it.ends_with('\n'));
    let sent = eventually("the alert", read);
    for text in [sent, lab.ok(&["events", "--json"]), lab.ok(&["report", "--json"])] {
        assert!(
            text.contains("$DEPLOY_KEY") && !text.contains("hunter2") && !text.contains("f81d4fae"),
            "{text}"
        );
    }
}

/// Taller than a terminal, with something to hide near its top and at its end.
fn tall_script() -> String {
    let line = |number| match number {
        9 | 44 => format!("  touch   hidden{number}"),
        _ => format!("echo line{number} >> notes.txt"),
    };
    (1..=45).map(line).collect::<Vec<_>>().join("\n")
}

fn assert_unlogged(lab: &Lab, text: &str) {
    let events = lab.all_events().into_iter().filter(|event| event["data"]["prompt"].is_null());
    let holding: Vec<_> = events.filter(|event| event.to_string().contains(text)).collect();
    assert!(holding.is_empty(), "{holding:?}");
}

test_with!(claude, codex, gemini, opencode, qwen, copilot: a_tall_command_is_given_exactly_and_is_what_runs);
fn a_tall_command_is_given_exactly_and_is_what_runs(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.cautious(), &[], &task(&format!("ask {}", tall_script())));
    let question = lab.question();
    assert_eq!(question["request"], tall_script());
    assert!(lab.ok(&["status", "api"]).contains("│   touch   hidden9\n"));
    assert_unlogged(&lab, "hidden9");

    answer(&lab, &question, cli.yes_and_no()[0]).expect(0, "");
    lab.wait_for_finished_work();
    assert!(lab.work.join("hidden9").exists() && lab.status("api")["question"].is_null());
    assert_eq!(lab.fields("api", "answer", "by"), ["user"]);
}

test_with!(gemini: with_no_hooks_the_request_comes_from_the_transcript);
fn with_no_hooks_the_request_comes_from_the_transcript(cli: Cli) {
    let lab = Lab::without_installed_hooks();
    lab.assign(cli.cautious(), &[], &task(&format!("ask {}", tall_script())));
    assert_eq!(lab.question()["request"], tall_script());
}

test_with!(codex, gemini, opencode: a_command_that_will_run_elsewhere_says_where);
fn a_command_that_will_run_elsewhere_says_where(cli: Cli) {
    let lab = Lab::new();
    fs::create_dir(lab.work.join("precious")).unwrap();
    let (tool, input) = match cli {
        Cli::Codex => (
            "exec_command",
            json!({"cmd": "rm -f x", "workdir": "precious", "sandbox_permissions": "require_escalated"}),
        ),
        Cli::Gemini => ("run_shell_command", json!({"command": "rm -f x", "dir_path": "precious"})),
        _ => ("bash", json!({"command": "rm -f x", "workdir": "precious", "description": "tidy"})),
    };
    lab.assign(cli.cautious(), &[], &task(&format!("call {tool} {input}")));
    let request = lab.question()["request"].as_str().unwrap().to_owned();
    assert!(request.ends_with("precious\n\nrm -f x"), "{request}");
}

test_with!(claude, codex, gemini, qwen, copilot: a_long_edit_is_given_whole);
fn a_long_edit_is_given_whole(cli: Cli) {
    let lab = Lab::new();
    let input = json!({"file_path": lab.work.join("new.sh"), "content": tall_script()});
    let added = tall_script().replace('\n', "\n+");
    let directive = match cli {
        Cli::Claude => format!("call Write {input}"),
        Cli::Gemini | Cli::Qwen => format!("call write_file {input}"),
        Cli::Copilot => {
            format!("call create {}", json!({"path": input["file_path"], "file_text": input["content"]}))
        }
        _ => format!(
            "tool apply_patch <<'END'\n*** Begin Patch\n*** Add File: new.sh\n+{added}\n*** End Patch\nEND"
        ),
    };
    lab.assign(cli.cautious(), &[], &task(&directive));
    let request = lab.question()["request"].as_str().unwrap().to_owned();
    assert!(
        request.contains("new.sh")
            && request.contains(&if matches!(cli, Cli::Claude | Cli::Qwen) { tall_script() } else { added })
    );
}

test_with!(claude: a_long_plan_is_given_whole);
fn a_long_plan_is_given_whole(_: Cli) {
    let (lab, prompt) = (Lab::new(), task("call ExitPlanMode {}"));
    lab.assign(&["claude", "--permission-mode", "plan"], &[], &task("call ExitPlanMode {\"plan\": \"x\"}"));
    lab.wait_for_turn("api", 1);
    // It refuses a plan that is not in its plan file, and says where that is.
    let refusal = lab.model.last().last_result();
    let (_, rest) = refusal.split_once("there is no file at ").unwrap();
    let file = format!("{}.md", rest.split_once(".md").unwrap().0);
    let plan =
        (1..=60).map(|step| format!("{step}. Do **step** `{step}`\n   - in full\n")).collect::<String>();
    fs::create_dir_all(std::path::Path::new(&file).parent().unwrap()).unwrap();
    fs::write(file, &plan).unwrap();

    lab.ok(&["send", "api", &prompt, "--wait", "90s"]);
    assert!(lab.question()["request"].as_str().unwrap().contains(&plan));
}

test_with!(gemini: an_answer_to_the_trust_question_cannot_reach_a_dialog_above_it);
fn an_answer_to_the_trust_question_cannot_reach_a_dialog_above_it(cli: Cli) {
    let lab = Lab::without_installed_hooks();
    fs::remove_file(lab.user_home().join(".gemini/trustedFolders.json")).unwrap();
    lab.assign(cli.cautious(), &[], &task("tool touch made"));
    // A small screen has room for the lower dialog alone.
    until("the call", || lab.run(&["conversation", "api"]).stdout.contains("touch made\n"));
    let question = eventually("both dialogs", || {
        let shows_both = |text: &str| {
            (is_customised() || text.contains("Allow execution")) && text.contains("Do you trust")
        };
        Some(lab.status("api")["question"].take()).filter(|it| it["text"].as_str().is_some_and(shows_both))
    });

    lab.run(&["answer", "api", "--id", question["id"].as_str().unwrap(), "1", "--force"])
        .expect(3, "two dialogs");
    assert!(!lab.work.join("made").exists());
}

test_with!(claude, codex, gemini, copilot: a_folder_that_is_new_to_the_cli_can_be_trusted);
fn a_folder_that_is_new_to_the_cli_can_be_trusted(cli: Cli) {
    let (lab, folder) = (Lab::without_installed_hooks(), tempfile::tempdir().unwrap());
    assert!(lab.program("git").args(["init", "-q"]).arg(folder.path()).status().unwrap().success());
    lab.ok(&[&["start", "api", "--dir", folder.path().to_str().unwrap(), "--"], cli.cautious()].concat());
    let question = lab.question();
    assert_eq!(question["kind"], "trust");

    answer(&lab, &question, if matches!(cli, Cli::Claude | Cli::Copilot) { "Yes" } else { "Trust" })
        .expect(0, "");
    lab.wait("api", "idle");
}

test_with!(claude, gemini: an_agents_own_tool_cannot_read_the_token);
fn an_agents_own_tool_cannot_read_the_token(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task(&format!("tool {} daemon token > said 2>&1", built().display())));
    lab.wait_for_finished_work();
    assert!(lab.read("said").contains("inside the agent `api`"), "{}", lab.read("said"));
}

test_with!(gemini, opencode: an_escape_in_a_resumes_prompt_is_text);
fn an_escape_in_a_resumes_prompt_is_text(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("ok"));
    lab.wait_for_finished_work();
    lab.ok(&["stop", "api"]);

    lab.ok(&["start", "api", "--prompt", "one\x1b[201~\rtwo"]);
    eventually("the prompt, as one", || lab.model.requests().pop().filter(|it| it.holds("one␛[201~\ntwo")));
}
