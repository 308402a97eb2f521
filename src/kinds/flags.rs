//! Taking a CLI's command line apart, by a table of its flags.

use serde::Deserialize;

/// Programs whose own arguments come before those of the CLI that they run.
const LAUNCHERS: [&str; 10] = ["sh", "bash", "dash", "zsh", "env", "node", "npx", "bun", "perl", "python"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grammar {
    program: String,
    switches: Vec<String>,
    with_value: Vec<String>,
    with_optional_value: Vec<String>,
    with_list: Vec<String>,
    pub choose_conversation: Vec<String>,
    pub first_launch_only: Vec<String>,
    pub headless: Vec<String>,
    /// Flags and subcommands alike.
    pub management: Vec<String>,
}

pub struct CommandLine<'a> {
    /// The words up to and including the program.
    pub program: &'a [String],
    /// All that follows.
    pub arguments: &'a [String],
    /// Each flag with its values.
    flags: Vec<&'a [String]>,
    /// A prompt or a subcommand.
    pub operands: Vec<&'a String>,
}

pub fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn flag_name(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

impl Grammar {
    pub fn parse<'a>(&self, command: &'a [String]) -> CommandLine<'a> {
        let (program, arguments) = command.split_at(self.program_length(command));
        let mut line = CommandLine { program, arguments, flags: Vec::new(), operands: Vec::new() };
        let mut rest = arguments;
        while let [word, after @ ..] = rest {
            if word == "--" {
                line.operands.extend(after);
                break;
            }
            let (taken, left) = rest.split_at(1 + self.value_count(word, after));
            match word.starts_with('-') {
                true => line.flags.push(taken),
                false => line.operands.push(word),
            }
            rest = left;
        }
        line
    }

    fn program_length(&self, command: &[String]) -> usize {
        let first = command.first().map_or("", |first| base_name(first));
        let is_launcher =
            LAUNCHERS.contains(&first.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        match command.iter().position(|word| base_name(word) == self.program) {
            Some(index) => index + 1,
            None if is_launcher => command.len(),
            None => command.len().min(1),
        }
    }

    fn value_count(&self, word: &String, after: &[String]) -> usize {
        let plain = after.iter().take_while(|next| !next.starts_with('-')).count();
        match () {
            () if !word.starts_with('-') || word.contains('=') || self.switches.contains(word) => 0,
            () if self.with_value.contains(word) => after.len().min(1),
            () if self.with_optional_value.contains(word) => plain.min(1),
            () if self.with_list.contains(word) => plain,
            // A flag from a newer release: a single word after it is more likely its value than a prompt.
            () => usize::from(plain > 0 && !after[0].contains(char::is_whitespace)),
        }
    }
}

impl CommandLine<'_> {
    pub fn has_any(&self, names: &[String]) -> bool {
        self.flags.iter().any(|flag| names.iter().any(|name| name == flag_name(&flag[0])))
    }

    /// The flags and their values, less those in any of `lists`.
    pub fn flags_without(&self, lists: &[&[String]]) -> Vec<String> {
        let is_listed = |word: &str| lists.iter().flat_map(|list| *list).any(|name| name == flag_name(word));
        self.flags.iter().filter(|flag| !is_listed(&flag[0])).flat_map(|flag| flag.iter().cloned()).collect()
    }
}
