//! `--help` and the manual pages.

use crate::support::Sandbox;
use crate::{files_below, finish, output_of};

fn verbs() -> Vec<String> {
    let grammar = sheepdog::cli::grammar();
    grammar.get_subcommands().filter(|verb| !verb.is_hide_set()).map(|verb| verb.get_name().into()).collect()
}

/// The words of an example's own command, without the shell's.
fn command_in(line: &str) -> Vec<String> {
    let own = line[line.find("sheepdog").unwrap()..].split(['|', '<', '>', ')']).next().unwrap();
    shlex::split(own).unwrap()
}

#[test]
fn every_command_has_examples_that_the_grammar_accepts() {
    let sandbox = Sandbox::new();
    for verb in verbs() {
        let help = sandbox.ok(&[&verb, "--help"]);
        let (_, examples) =
            help.split_once("Examples:\n").unwrap_or_else(|| panic!("{verb} has no examples"));
        let commands: Vec<_> =
            examples.lines().filter(|line| !line.starts_with("  #")).map(command_in).collect();
        assert!(commands.iter().any(|words| words[1] == verb), "{help}");
        for words in commands {
            if let Err(error) = sheepdog::cli::grammar().try_get_matches_from(&words) {
                panic!("{words:?}: {error}");
            }
        }
    }
}

#[test]
fn the_list_of_commands_has_each_once_and_begins_with_the_demo() {
    let help = Sandbox::new().ok(&["--help"]);
    let lines = help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let mut listed: Vec<_> = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert_eq!(listed[0], "demo");
    let mut verbs = verbs();
    listed.sort();
    verbs.sort();
    assert_eq!(listed, verbs);
}

#[test]
fn there_is_a_page_for_every_command_but_the_hidden_ones() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["man", "--out", "man/man1"]);
    let pages = files_below(&sandbox.work.join("man/man1"));
    for page in verbs().into_iter().chain(["slot-run".into()]).map(|verb| format!("sheepdog-{verb}.1")) {
        assert!(pages.contains(&page), "{page}");
    }
    assert!(!pages.iter().any(|page| page.contains("keeper") || page.contains("help")));
    assert_eq!(sandbox.ok(&["man"]), sandbox.read("man/man1/sheepdog.1"));
    sandbox.run(&["man", "--out", "man/man1/sheepdog.1"]).expect(1, "cannot make");
}

#[test]
#[ignore = "needs mandoc: run .ci/system"]
fn mandoc_finds_no_error_in_any_page_and_shows_the_examples() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["man", "--out", "."]);
    let lint = finish(sandbox.program("mandoc").args(["-Tlint", "-Werror"]).args(files_below(&sandbox.work)));
    assert_eq!((lint.code, &*lint.stdout), (0, ""));
    let page = output_of(sandbox.program("mandoc").args(["-Thtml", "sheepdog-wait.1"]));
    assert!(page.contains("EXAMPLES") && page.contains("--until idle,needs_you"), "{page}");
}
