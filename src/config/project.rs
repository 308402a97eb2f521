//! `sheepdog.toml`: the agents of one project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde_json::Value;

use super::Layer;
use super::document::{Document, Node};
use crate::model::schema::schemas;
use crate::model::{MOST_QUEUED, Name, NewTask, Settings};
use crate::sys::shell;

const FILE_NAME: &str = "sheepdog.toml";

// In this file, the comment on each field that a person writes is its description in `sheepdog schema`.
#[derive(Debug, JsonSchema)]
#[schemars(title = "sheepdog.toml", deny_unknown_fields)]
pub struct Project {
    #[schemars(skip)]
    pub path: PathBuf,
    /// Goes before each agent's name, with a dash.
    pub prefix: Option<Name>,
    /// Settings for every agent in this file.
    #[schemars(with = "Settings", default)]
    pub defaults: Layer,
    /// The agents, by name.
    #[schemars(with = "BTreeMap<Name, ProjectAgent>", default)]
    pub agents: Vec<ProjectAgent>,
}

#[derive(Debug, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ProjectAgent {
    /// Its key in the file, which is its name less the prefix.
    #[schemars(skip)]
    pub key: String,
    #[schemars(skip)]
    pub name: Name,
    /// What to run: a list of words, or one string for the shell.
    #[schemars(with = "CommandLine")]
    pub command: Vec<String>,
    /// Where it runs, relative to this file.
    #[schemars(with = "Option<String>")]
    pub dir: PathBuf,
    /// The task to start it on.
    pub prompt: Option<String>,
    /// More tasks, which it takes in turn, each in a conversation of its own.
    #[schemars(default)]
    pub tasks: Vec<NewTask>,
    /// Variables to add to the environment of the command that starts it.
    #[schemars(with = "Variables", default)]
    pub env: BTreeMap<String, String>,
    #[schemars(with = "Settings", flatten)]
    pub layer: Layer,
}

/// Stands for the value of `command` in the schema.
struct CommandLine;
/// Stands for the value of `env` in the schema.
struct Variables;

schemas! {
    CommandLine => {"type": ["string", "array"], "pattern": r"\S", "items": {"type": "string"}, "minItems": 1}
    Variables => {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}
}

impl Project {
    /// The given file, or else the nearest one from the current directory upwards.
    pub fn locate(file: Option<&Path>) -> Result<PathBuf> {
        let path = match file {
            Some(file) => file.to_owned(),
            None => {
                let here = std::env::current_dir().context("cannot read the current directory")?;
                let nearest = here.ancestors().map(|dir| dir.join(FILE_NAME)).find(|path| path.exists());
                nearest
                    .with_context(|| format!("there is no {FILE_NAME} in {} or above it", here.display()))?
            }
        };
        // Only the directory is resolved: a file that is a link still belongs to the project that links to it.
        let absolute = std::path::absolute(&path)?;
        let resolved =
            absolute.parent().and_then(|dir| dunce::canonicalize(dir).ok()).zip(absolute.file_name());
        Ok(resolved.map_or(absolute.clone(), |(dir, name)| dir.join(name)))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let document = Document::read(path)?.with_context(|| format!("there is no {}", path.display()))?;
        let mut project =
            Self { path: path.into(), prefix: None, defaults: Layer::default(), agents: Vec::new() };
        let mut sections = Vec::new();
        for section in document.root().children()? {
            match section.key() {
                "prefix" => project.prefix = Some(section.parse()?),
                "defaults" => project.defaults = section.layer()?,
                "agents" => sections = section.children()?,
                key @ ("daemon" | "slots") => {
                    return Err(section.error(format!("[{key}] belongs in config.toml")));
                }
                _ => return Err(section.unknown_in::<Self>()),
            }
        }
        let base = path.parent().unwrap_or(path);
        let prefix = project.prefix.as_ref().map(|prefix| format!("{prefix}-")).unwrap_or_default();
        project.agents =
            sections.iter().map(|section| agent(section, &prefix, base)).collect::<Result<_>>()?;
        Ok(project)
    }
}

fn agent(section: &Node, prefix: &str, base: &Path) -> Result<ProjectAgent> {
    let mut agent = ProjectAgent {
        key: section.key().into(),
        name: format!("{prefix}{}", section.key()).parse().map_err(|error| section.error(error))?,
        command: Vec::new(),
        dir: base.into(),
        prompt: None,
        tasks: Vec::new(),
        env: BTreeMap::new(),
        layer: Layer::default(),
    };
    let settings = Settings::default().to_table();
    for entry in section.children()? {
        match (entry.key(), entry.value) {
            ("command", Value::String(line)) => agent.command = words(line),
            ("command", _) => agent.command = entry.parse()?,
            ("dir", _) => agent.dir = directory(&entry.parse::<PathBuf>()?, base),
            ("prompt", _) => agent.prompt = Some(entry.parse()?),
            ("tasks", _) => agent.tasks = tasks(&entry)?,
            ("env", _) => agent.env = entry.children()?.iter().map(variable).collect::<Result<_>>()?,
            (key, _) if settings.contains_key(key) => entry.add_to(&mut agent.layer)?,
            _ => return Err(entry.unknown_in::<ProjectAgent>()),
        }
    }
    match agent.command.is_empty() {
        true => Err(section.error(format!("agent `{}` has no `command`", agent.key))),
        false => Ok(agent),
    }
}

fn tasks(entry: &Node) -> Result<Vec<NewTask>> {
    let example = "`tasks` must be a list, such as [{ prompt = \"Fix it\", done_when = \"make test\" }]";
    let tables = entry.items().ok_or_else(|| entry.error(example))?;
    if let Some(extra) = tables.get(MOST_QUEUED) {
        return Err(extra.error(format!("an agent may have at most {MOST_QUEUED} tasks")));
    }
    let task = |table: &Node| {
        let fields = table.children().map_err(|_| table.error(example))?;
        if let Some(stray) = fields.iter().find(|field| !matches!(field.key(), "prompt" | "done_when")) {
            return Err(stray.unknown_in::<NewTask>());
        }
        let task: NewTask = table.parse()?;
        task.validate().map(|()| task).map_err(|why| table.error(why))
    };
    tables.iter().map(task).collect()
}

impl ProjectAgent {
    /// Its command for a kind that adds flags: a shell line has to pass them on to its last command.
    pub fn command_taking_flags(&self, program: &str) -> Vec<String> {
        match &self.command[..] {
            [shell, flag, line] if shell == shell::SHELL && flag == "-c" && !line.contains("$@") => {
                vec![shell.clone(), flag.clone(), format!("{} \"$@\"", line.trim_end()), program.into()]
            }
            command => command.to_vec(),
        }
    }
}

fn directory(written: &Path, base: &Path) -> PathBuf {
    let in_home = written.strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map_or_else(|| base.join(written), |(rest, home)| home.join(rest))
}

fn variable(entry: &Node) -> Result<(String, String)> {
    let value = match entry.value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => entry.value.to_string(),
        _ => return Err(entry.error(format!("the variable `{}` must be a string", entry.key()))),
    };
    match entry.key().is_empty() || entry.key().contains(['=', '\0']) || value.contains('\0') {
        true => Err(entry.error(format!("{:?} cannot be an environment variable", entry.key()))),
        false => Ok((entry.key().into(), value)),
    }
}

/// A line that is only words is run directly, so that its kind is known and it is the run's own
/// process. Anything else goes to the shell.
fn words(line: &str) -> Vec<String> {
    let mut outside_single_quotes = line.trim().split('\'').step_by(2);
    let is_plain = !outside_single_quotes.any(|part| part.contains(|c| shell::SPECIAL.contains(c)));
    let is_quoted_simply = !(line.contains('"') && line.contains('\''));
    // In a plain line a backslash separates folders, and escapes nothing.
    let parts = line.split('\'').zip([r"\\", r"\"].into_iter().cycle());
    let escaped: Vec<_> = parts.map(|(part, backslash)| part.replace('\\', backslash)).collect();
    match shlex::split(&escaped.join("'")).filter(|_| is_plain && is_quoted_simply) {
        Some(words)
            if words
                .first()
                .is_none_or(|first| !first.contains('=') && !shell::BUILT_IN.contains(&&**first)) =>
        {
            words
        }
        _ => shell::words(line),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_needs_the_shell_gets_one() {
        assert_eq!(
            words("claude --model opus 'fix it (now)'"),
            ["claude", "--model", "opus", "fix it (now)"]
        );
        assert_eq!(words(r"grep 'a\.b'"), ["grep", r"a\.b"]);
        let own = match shell::SHELL {
            "cmd" => ["prog %HOME%", "start prog"],
            _ => ["echo $HOME", "exec prog"],
        };
        for line in ["make && ./run", "A=1 prog", "echo \"it's $A'\"", "a\nb"].into_iter().chain(own) {
            assert_eq!(words(line), shell::words(line));
        }
    }
}
