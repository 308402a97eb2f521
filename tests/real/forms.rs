//! Dialogs that take more than one option, and interrupts by a person.

use serde_json::{Value, json};

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::{eventually, until};

/// Has the CLI ask for woods, several of them where it can, and then for one colour.
fn ask_two_questions(lab: &Lab, cli: Cli) {
    let option = |label: &str| json!({"label": label, "description": format!("Something {label}")});
    let question = |header: &str, labels: &[&str], is_multiple: bool| {
        let options: Vec<_> = labels.iter().copied().map(option).collect();
        let mut question =
            json!({"question": format!("Which {header}?"), "header": header, "options": options});
        match cli {
            Cli::Codex => question["id"] = header.into(),
            Cli::OpenCode => question["multiple"] = is_multiple.into(),
            _ => question["multiSelect"] = is_multiple.into(),
        }
        if cli == Cli::Gemini {
            question["type"] = "choice".into();
        }
        question
    };
    let questions = [
        question("wood", &["Oak", "Pine", "Ash", "Yew"], true),
        question("colour", &["Red", "Green"], false),
    ];
    let tool = match cli {
        Cli::Claude => "AskUserQuestion",
        Cli::Codex => "request_user_input",
        Cli::Gemini => "ask_user",
        Cli::OpenCode => "question",
        Cli::Qwen => "ask_user_question",
        Cli::Copilot | Cli::Pi => panic!("its questions have another form"),
    };
    lab.start("api", &[], if cli == Cli::OpenCode { cli.bold() } else { cli.cautious() });
    lab.wait("api", "idle");
    if cli == Cli::Codex {
        lab.ok(&["send", "api", "/plan", "--wait", "90s"]);
    }
    lab.ok(&[
        "send",
        "api",
        &task(&format!("1*call {tool} {}", json!({"questions": questions}))),
        "--wait",
        "90s",
    ]);
}

#[track_caller]
fn question_with(lab: &Lab, option: &str) -> Value {
    let has_option =
        |question: &Value| question["options"].as_array().is_some_and(|all| all.contains(&option.into()));
    lab.question_that(option, has_option)
}

#[track_caller]
fn answer(lab: &Lab, question: &Value, words: &[&str]) {
    lab.ok(&[&["answer", "api", "--id", question["id"].as_str().unwrap()], words].concat());
}

test_with!(claude, codex, gemini, opencode: several_questions_take_several_options_and_free_text);
fn several_questions_take_several_options_and_free_text(cli: Cli) {
    let lab = Lab::new();
    ask_two_questions(&lab, cli);

    let woods = question_with(&lab, "Yew");
    assert_eq!((&woods["kind"], &woods["descriptions"][3]), (&"question".into(), &"Something Yew".into()));
    let chosen: &[&str] = if cli == Cli::Codex { &["Yew"] } else { &["Oak", "Yew", "--text", "Elm"] };
    answer(&lab, &woods, chosen);
    answer(&lab, &question_with(&lab, "Green"), &["--text", "Sky blue"]);
    if cli != Cli::Codex {
        answer(&lab, &question_with(&lab, "Submit answers"), &["1"]);
    }

    lab.wait_for_finished_work();
    let result = lab.model.last().last_result();
    let is_told = |words: &&str| *words == "--text" || result.contains(words);
    assert!(
        chosen.iter().all(is_told) && result.contains("Sky blue") && !result.contains("Pine"),
        "{result}"
    );
}

test_with!(claude, codex, gemini, opencode: a_question_can_be_dismissed);
fn a_question_can_be_dismissed(cli: Cli) {
    let lab = Lab::new();
    ask_two_questions(&lab, cli);

    answer(&lab, &question_with(&lab, "Oak"), &["--dismiss"]);

    lab.wait("api", "idle");
    assert_eq!(lab.fields("api", "answer", "option"), ["(dismissed)"]);
}

test_with!(qwen, copilot: a_question_with_one_answer_takes_an_option_or_is_dismissed);
fn a_question_with_one_answer_takes_an_option_or_is_dismissed(cli: Cli) {
    let (lab, woods) = (Lab::new(), ["Oak", "Yew"]);
    let call = if cli == Cli::Qwen {
        let options = woods.map(|label| json!({"label": label, "description": "A wood"}));
        let question =
            json!({"question": "Which?", "header": "wood", "options": options, "multiSelect": false});
        format!("call ask_user_question {}", json!({"questions": [question]}))
    } else {
        let form = json!({"properties": {"wood": {"type": "string", "enum": woods}}});
        format!("call ask_user {}", json!({"message": "Which?", "requestedSchema": form}))
    };
    lab.assign(cli.cautious(), &[], &task(&call));
    let question = question_with(&lab, "Yew");
    assert_eq!(question["kind"], "question");

    answer(&lab, &question, &["Yew"]);
    lab.wait_for_finished_work();
    let result = lab.model.last().last_result();
    assert!(result.contains("Yew") && !result.contains("Oak"), "{result}");

    lab.ok(&["send", "api", &task(&call), "--wait", "90s"]);
    answer(&lab, &question_with(&lab, "Yew"), &["--dismiss"]);
    lab.wait("api", "idle");
}

test_with!(pi: what_an_extension_asks_can_be_answered);
fn what_an_extension_asks_can_be_answered(cli: Cli) {
    let lab = Lab::new();
    let ask = r#"await context.ui.confirm("Run it?", call.input.command) ? undefined : {block: true}"#;
    lab.write(
        "ask.js",
        format!(r#"export default (pi) => pi.on("tool_call", async (call, context) => {ask});"#),
    );
    lab.assign(&[cli.name(), "-e", "./ask.js"], &[], &task("tool touch made"));
    let question = question_with(&lab, "No");
    assert!(question["text"].as_str().unwrap().contains("touch made"), "{question}");
    answer(&lab, &question, &["No"]);
    lab.wait_for_finished_work();
    assert!(!lab.work.join("made").exists());

    lab.ok(&["send", "api", &task("tool touch made"), "--wait", "90s"]);
    answer(&lab, &question_with(&lab, "Yes"), &["Yes"]);
    until("the command to run", || lab.work.join("made").exists());
}

test_with!(claude: a_window_that_a_command_opened_is_dismissed_and_a_prompt_follows);
fn a_window_that_a_command_opened_is_dismissed_and_a_prompt_follows(cli: Cli) {
    let lab = Lab::new();
    lab.start("api", &[], cli.bold());
    lab.ok(&["send", "api", "/cost", "--wait", "90s"]);
    let window =
        eventually("its window", || Some(lab.status("api")["question"].take()).filter(Value::is_object));

    answer(&lab, &window, &["--dismiss"]);

    lab.ok(&["send", "api", TASK, "--wait", "90s"]);
    lab.wait_for_finished_work();
}

test_with!(claude, codex, gemini, opencode: after_a_refused_key_a_prompt_tries_again);
fn after_a_refused_key_a_prompt_tries_again(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("401"));
    lab.nth_event("api", "alert", 1);
    lab.model.lift();

    lab.ok(&["send", "api", TASK, "--wait", "20s"]);

    lab.wait_for_finished_work();
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: an_interrupt_ends_the_turn_for_good_or_gives_another);
fn an_interrupt_ends_the_turn_for_good_or_gives_another(cli: Cli) {
    let lab = Lab::new();
    lab.start("api", &[], cli.bold());
    let begin = |number: usize| {
        lab.ok(&["send", "api", &task("slow 200"), "--wait", "90s"]);
        until("the request", || lab.model.modes().iter().filter(|mode| *mode == "slow").count() == number);
        lab.wait("api", "thinking");
        // The key is pressed only at a screen that shows work, and Pi's request can be quicker than that.
        until("its screen to be busy", || lab.ok(&["explain", "api"]).contains("screen: busy"));
    };
    begin(1);

    lab.ok(&["interrupt", "api"]);

    lab.wait("api", "idle");
    assert_eq!(lab.status("api")["has_work_left"], false);
    begin(2);
    lab.ok(&["interrupt", "api", "paint the gate %%ok%% instead"]);
    lab.wait_until_done();
    assert!(lab.model.last().holds("paint the gate") && lab.remedies("api").is_empty());
}
