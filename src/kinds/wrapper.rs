//! Where the CLI's own arguments begin, in a command that may run it through other programs.

use super::flags::base_name;
use crate::sys::shell;

/// What a shell passes on to the CLI, if anything, is up to its script.
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];

/// Programs that take options of their own, and then the program, package or image to run.
const LAUNCHERS: [&str; 18] = [
    "bun", "bunx", "deno", "docker", "env", "node", "npm", "npx", "perl", "pipx", "pixi", "pnpm", "podman",
    "poetry", "python", "uv", "uvx", "yarn",
];

const LAUNCHER_VERBS: [&str; 5] = ["dlx", "exec", "run", "tool", "x"];

/// Any other option is taken to have a value. If that is wrong, sheepdog's flags only come later than they could.
const LAUNCHER_SWITCHES: [&str; 11] =
    ["--", "--bun", "-i", "-it", "-m", "-q", "--quiet", "--rm", "-t", "-y", "--yes"];

/// A launcher's options whose value may well be the CLI's name.
const NAMING_OPTIONS: [&str; 4] = ["--from", "--name", "-p", "--package"];

/// How many words come before the arguments of the CLI called `program`. `is_the_cli_s` knows its flags and
/// subcommands.
pub fn length(program: &str, command: &[String], is_the_cli_s: impl Fn(&str) -> bool) -> usize {
    let is_value = |at: usize| at > 0 && NAMING_OPTIONS.contains(&command[at - 1].as_str());
    if let Some(at) = (0..command.len()).find(|at| base_name(&command[*at]) == program && !is_value(*at)) {
        return at + 1;
    }
    let Some(wrapper) = launched(command) else { return command.len() };
    // One plain word may be a prompt too, but is more likely the wrapper's subcommand.
    let is_prompt = |at: usize| command.get(at).is_some_and(|word| word.contains(char::is_whitespace));
    // npm keeps for itself every flag that comes before a `--`.
    let is_under_npm = command[..wrapper].iter().any(|word| base_name(word) == "npm");
    let begins_arguments = |at: &usize| match command[*at].as_str() {
        "--" if is_under_npm => false,
        "--" => *at == wrapper + 1 && at + 1 < command.len() || is_prompt(at + 1),
        word => word == "-" || is_prompt(*at) || is_the_cli_s(word),
    };
    (wrapper + 1..command.len()).find(begins_arguments).unwrap_or(command.len())
}

/// The place of the program that any launchers run. `None` if that is a shell, or cannot be found.
fn launched(command: &[String]) -> Option<usize> {
    let mut at = 0;
    loop {
        let name = base_name(command.get(at)?);
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if SHELLS.contains(&name) || name == shell::SHELL {
            return None;
        }
        if !LAUNCHERS.contains(&unversioned) {
            return Some(at);
        }
        at += 1;
        while let Some(words) = launcher_s_words(command.get(at)?) {
            at += words;
        }
    }
}

/// How many words a launcher takes for itself, beginning with this one.
fn launcher_s_words(word: &str) -> Option<usize> {
    let stands_alone =
        word.contains('=') || LAUNCHER_VERBS.contains(&word) || LAUNCHER_SWITCHES.contains(&word);
    if stands_alone { Some(1) } else { word.starts_with('-').then_some(2) }
}
