//! Taking a CLI's command line apart, by a table of its flags.

use std::path::Path;

use serde::Deserialize;

use super::wrapper;

/// The `[flags]` table. `docs/reference/rules.md` explains each list.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grammar {
    switches: Vec<String>,
    with_value: Vec<String>,
    with_optional_value: Vec<String>,
    with_list: Vec<String>,
    pub management: Vec<String>,
    pub headless: Vec<String>,
    pub choose_conversation: Vec<String>,
    pub latest_conversation: Vec<String>,
    pub choose_directory: Vec<String>,
    pub make_directory: Vec<String>,
    pub give_prompt: Vec<String>,
    bare_prompt: Option<String>,
    pub go_with_prompt: Vec<String>,
    read_path: Vec<String>,
    write_path: Vec<String>,
    pub save_nothing: Vec<String>,
    pub without_hooks: Vec<String>,
    pub stream_input: Vec<String>,
    pub caps: Vec<String>,
    pub caps_turns: Vec<String>,
    pub caps_cost: Vec<String>,
    pub one_document: Vec<String>,
}

pub struct CommandLine {
    /// The words up to and including the program, or those of a wrapper that does not name it.
    pub program: Vec<String>,
    pub parts: Vec<Part>,
    /// To be set for the run.
    pub variables: Vec<(String, String)>,
}

pub struct Part {
    pub role: Role,
    /// A flag without its value, or else the word itself.
    pub name: String,
    /// A flag's first value.
    pub value: Option<String>,
    /// As the user wrote it.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Flag,
    /// One that the grammar lists.
    Subcommand,
    /// The conversation that a subcommand names.
    Conversation,
    /// `--`, or the `-` that stands for stdin.
    Mark,
    Operand,
}

pub fn base_name(word: &str) -> &str {
    crate::sys::program_name(word)
}

fn lists(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed == name)
}

impl Grammar {
    pub fn parse(&self, program: &str, command: &[String]) -> CommandLine {
        let (program, mut rest) = command.split_at(wrapper::length(program, command, |word| self.owns(word)));
        let mut line = CommandLine { program: program.to_vec(), parts: Vec::new(), variables: Vec::new() };
        while let [word, after @ ..] = rest {
            let (role, value_count) = match word.as_str() {
                "--" => {
                    line.parts.push(Part::plain(Role::Mark, word));
                    line.parts.extend(after.iter().map(|word| Part::plain(Role::Operand, word)));
                    break;
                }
                "-" => (Role::Mark, 0),
                _ if word.starts_with('-') => (Role::Flag, self.take_flags(word, after, &mut line.parts)),
                _ if self.is_subcommand(word, &line) => (Role::Subcommand, 0),
                _ => (Role::Operand, 0),
            };
            line.parts.extend((role != Role::Flag).then(|| Part::plain(role, word)));
            rest = &after[value_count..];
        }
        if self.expects_conversation(&line)
            && let Some(first) = line.parts.iter_mut().find(|part| part.role == Role::Operand)
        {
            first.role = Role::Conversation;
        }
        if let Some(flag) = self.bare_prompt.as_ref().filter(|_| !self.is_management(&line)) {
            for part in line.parts.iter_mut().filter(|part| part.role == Role::Operand) {
                part.role = Role::Flag;
                part.value = Some(std::mem::replace(&mut part.name, flag.clone()));
            }
        }
        line
    }

    /// Whether the next operand would be taken for the name of a conversation.
    pub fn expects_conversation(&self, line: &CommandLine) -> bool {
        line.with_role(Role::Subcommand).any(|part| part.is_in(&self.choose_conversation))
            && !line.has_any(&self.latest_conversation)
            && line.with_role(Role::Conversation).next().is_none()
    }

    /// Whether the words that are no flags begin with a listed subcommand, such as `mcp` or `exec review`.
    pub fn is_management(&self, line: &CommandLine) -> bool {
        let before_mark = line.parts.iter().take_while(|part| part.role != Role::Mark);
        let words = before_mark.filter(|part| part.role != Role::Flag).map(|part| part.name.as_str());
        let begins_with = |name: &String| name.split(' ').eq(words.clone().take(name.split(' ').count()));
        let has_flag = |names| line.with_role(Role::Flag).any(|flag| flag.is_in(names));
        has_flag(&self.management) || (self.management.iter().any(begins_with) && !has_flag(&self.headless))
    }

    /// Makes the paths that are relative to `dir` absolute, so that the command can be run elsewhere.
    pub fn anchor(&self, line: &mut CommandLine, dir: &Path) {
        // What is read may also be JSON or a name, and only a path is found in the directory.
        let anchored = |word: &str, is_written: bool| {
            let path = dir.join(word);
            let is_path = !word.is_empty() && (is_written || path.exists());
            if is_path { path.to_string_lossy().into_owned() } else { word.into() }
        };
        for word in line.program.iter_mut().filter(|word| word.contains(std::path::is_separator)) {
            *word = anchored(word, false);
        }
        for part in &mut line.parts {
            let is_written = part.is_in(&self.write_path);
            if is_written || part.is_in(&self.read_path) {
                part.change_values(|value| anchored(value, is_written));
            }
        }
    }

    /// Adds flags after the user's first ones, so that no flag that takes a list comes to swallow a prompt.
    pub fn insert(&self, line: &mut CommandLine, flags: Part) {
        let leads = |part: &&Part| part.role == Role::Flag || part.is_in(&self.headless);
        line.parts.insert(line.parts.iter().take_while(leads).count(), flags);
    }

    /// A headless subcommand comes first, and one that chooses a conversation may follow it.
    fn is_subcommand(&self, word: &str, so_far: &CommandLine) -> bool {
        let mut earlier = so_far.parts.iter().filter(|part| part.role != Role::Flag).peekable();
        (lists(&self.headless, word) && earlier.peek().is_none())
            || (lists(&self.choose_conversation, word) && earlier.all(|part| part.is_in(&self.headless)))
    }

    /// Adds the flags in one word, of which `-yp` has two, and says how many more words they take.
    fn take_flags(&self, word: &str, after: &[String], parts: &mut Vec<Part>) -> usize {
        let (short, more) = word.split_at_checked(2).filter(|_| !self.knows(word)).unwrap_or((word, ""));
        let (name, attached) = match word.split_once('=') {
            Some((name, value)) if name == short || !self.knows(short) => (name, Some(value)),
            _ if more.is_empty() || !self.knows(short) => (word, None),
            _ if lists(&self.switches, short) => {
                parts.push(Part::plain(Role::Flag, short));
                return self.take_flags(&format!("-{more}"), after, parts);
            }
            _ => (short, Some(more)),
        };
        let values = &after[..if attached.is_some() { 0 } else { self.value_count(name, after) }];
        let value = attached.map(String::from).or_else(|| values.first().cloned());
        let words = [&[word.into()], values].concat();
        parts.push(Part { role: Role::Flag, name: name.into(), value, words });
        values.len()
    }

    /// Whether a word is one of the CLI's flags or subcommands.
    fn owns(&self, word: &str) -> bool {
        let name = word.split_once('=').map_or(word, |(name, _)| name);
        let by_role =
            [&self.management, &self.headless, &self.choose_conversation, &self.latest_conversation];
        self.knows(name)
            || word.get(..2).is_some_and(|short| self.knows(short))
            || by_role.iter().any(|names| lists(names, name))
    }

    fn knows(&self, flag: &str) -> bool {
        let all = [&self.switches, &self.with_value, &self.with_optional_value, &self.with_list];
        all.iter().any(|names| lists(names, flag))
    }

    fn value_count(&self, flag: &str, after: &[String]) -> usize {
        let plain = after.iter().take_while(|next| !next.starts_with('-')).count();
        match () {
            () if lists(&self.switches, flag) => 0,
            () if lists(&self.with_value, flag) => after.len().min(1),
            () if lists(&self.with_optional_value, flag) => plain.min(1),
            () if lists(&self.with_list, flag) => plain,
            // A flag from a newer release: a single word after it is more likely its value than a prompt.
            () => usize::from(
                plain > 0 && !after[0].contains(char::is_whitespace) && !lists(&self.headless, &after[0]),
            ),
        }
    }
}

impl CommandLine {
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.role == role)
    }

    pub fn has_any(&self, names: &[String]) -> bool {
        self.parts.iter().any(|part| part.is_in(names))
    }

    pub fn remove(&mut self, names: &[String]) {
        self.parts.retain(|part| !part.is_in(names));
    }

    /// All that follows the program.
    pub fn arguments(&self) -> Vec<String> {
        self.parts.iter().flat_map(|part| part.words.iter().cloned()).collect()
    }
}

impl Part {
    fn plain(role: Role, word: &str) -> Self {
        Self { role, name: word.into(), value: None, words: vec![word.into()] }
    }

    /// Flags of sheepdog's own, with their values.
    pub fn flags(words: Vec<String>) -> Self {
        Self { role: Role::Flag, name: String::new(), value: None, words }
    }

    pub fn change_values(&mut self, change: impl Fn(&str) -> String) {
        match (self.words.as_mut_slice(), &self.value) {
            ([word], Some(attached)) => word.replace_range(word.len() - attached.len().., &change(attached)),
            (words, _) => words.iter_mut().skip(1).for_each(|word| *word = change(word)),
        }
        self.value = self.value.as_deref().map(change);
    }

    /// Whether it is a listed flag or subcommand. `--format=json` lists a flag with that value only.
    pub fn is_in(&self, names: &[String]) -> bool {
        let matches = |listed: &String| match listed.split_once('=') {
            Some((name, value)) => name == self.name && self.value.as_deref() == Some(value),
            None => *listed == self.name,
        };
        matches!(self.role, Role::Flag | Role::Subcommand) && names.iter().any(matches)
    }
}
