//! `docs/reference/rules.md` against the program.

use serde_json::json;

use crate::explain::{describe, verdict};
use crate::screen;
use crate::support::kinds::CLAUDE;
use crate::support::{Sandbox, until};

const MANUAL: &str = include_str!("../../docs/reference/rules.md");

fn examples(language: &str) -> Vec<&'static str> {
    let blocks = MANUAL.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn with_pilot() -> Sandbox {
    let sandbox = Sandbox::new();
    describe(&sandbox, "pilot", examples("toml")[1]);
    sandbox.write("limit.txt", examples("text")[0]);
    sandbox.write("asking.txt", examples("text")[1]);
    sandbox
}

#[test]
fn the_change_to_a_built_in_kind_makes_an_error_a_limit() {
    let sandbox = Sandbox::new();
    let text =
        screen(CLAUDE, "errored/usage-late").replace("account's rate limit", "daily quota of the team");
    assert_eq!(verdict(&sandbox, "claude", &text)["phase"], "idle");
    describe(&sandbox, "claude", examples("toml")[0]);
    assert_eq!(verdict(&sandbox, "claude", &text)["phase"], "limited");
}

#[test]
fn the_worked_example_prints_what_the_manual_shows() {
    let (sandbox, shown) = (with_pilot(), examples("console")[0]);
    let commands = shown.lines().filter_map(|line| line.strip_prefix("$ sheepdog "));
    let run = |line: &str| format!("$ sheepdog {line}\n{}", sandbox.ok(&Vec::from_iter(line.split(' '))));
    assert_eq!(commands.map(run).collect::<String>(), shown);
}

#[test]
#[cfg_attr(windows, ignore = "the CLI is a script for sh")]
fn the_cli_of_the_worked_example_is_supervised_by_its_screen() {
    let sandbox = with_pilot();
    let script = "echo \"$@\" > arguments; cat asking.txt; read -r _; printf '\\033[H\\033[2J'; cat limit.txt; read -r _";
    sandbox.write("pilot", script);
    // A time that has only just passed would end the wait at once.
    let reset = (jiff::Timestamp::now() + std::time::Duration::from_hours(3)).strftime("%H:%M").to_string();
    sandbox.write("limit.txt", sandbox.read("limit.txt").replace("6:30am", &reset));
    sandbox.ok(&["start", "a", "--kind", "pilot", "--prompt", "clean up", "--", "sh", "pilot"]);
    until("the question", || sandbox.status("a")["question"]["options"] == json!(["Yes", "No"]));
    let status = sandbox.status("a");
    assert_eq!(status["question"]["text"], "Run `rm -r build`?");
    let session = status["session_id"].as_str().unwrap();
    assert_eq!(sandbox.read("arguments"), format!("--chat {session} --task clean up\n"));
    sandbox.run(&["send", "a", "go on"]).expect(3, "waiting for a person");

    sandbox.ok(&["answer", "a", "--id", status["question"]["id"].as_str().unwrap(), "Yes", "--force"]);
    sandbox.wait("a", "limited");
    assert!(sandbox.status("a")["reset_at"].as_str().unwrap().ends_with(&format!("T{reset}:00Z")));
}

#[test]
fn every_key_of_a_kind_s_file_is_in_the_manual() {
    let formats = [
        include_str!("../../src/kinds/description.rs"),
        include_str!("../../src/kinds/flags.rs"),
        include_str!("../../src/kinds/kept.rs"),
        include_str!("../../src/kinds/screen/rules.rs"),
    ];
    let tables = formats.iter().flat_map(|source| source.split("deny_unknown_fields)]").skip(1));
    let fields = tables.flat_map(|table| table.lines().take_while(|line| *line != "}"));
    let fields = fields.filter(|line| line.ends_with(','));
    let keys = Vec::from_iter(fields.filter_map(|line| line.split_once(": ")?.0.rsplit(' ').next()));
    assert!(keys.contains(&"way_on") && keys.contains(&"caps"));
    let quoted =
        MANUAL.lines().filter(|row| row.starts_with('|')).flat_map(|row| row.split('`').skip(1).step_by(2));
    let words = Vec::from_iter(quoted.flat_map(|it| it.split(|c: char| !c.is_alphabetic() && c != '_')));
    crate::assert_none(keys.into_iter().filter(|key| !words.contains(key)).map(String::from));
}
