//! Making the command for one run out of the user's own, and the conversation that it is to open.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::HookCommands;
use super::cli::{Cli, Mode};
use super::description::{ARGUMENTS, Operands, PROMPT, SESSION, Template};
use super::flags::{CommandLine, Role};
use crate::model::Spec;
use crate::policy::{Opening, OpeningPrompt};
use crate::protocol::keeper::Listing;
use crate::state::home::{self, HOOKS_VARIABLE};

pub struct Invocation {
    pub command: Vec<String>,
    pub dir: PathBuf,
    /// Variables that would make it take itself for a child of whichever agent started it.
    pub unset: Vec<String>,
    pub set: Vec<(String, String)>,
    pub listing: Option<Listing>,
    /// Why it will run without hooks. That is better than not running.
    pub hooks_failed: Option<io::Error>,
}

impl Invocation {
    /// Files that the launch needs for its hooks are written to `injected`.
    pub fn new(cli: &Cli, spec: &Spec, opening: &Opening, hooks: &HookCommands, injected: &Path) -> Self {
        let launch = &cli.described.launch;
        let mut draft = Draft::new(cli, spec, opening);
        let dir = draft.return_to().unwrap_or(&spec.dir).clone();
        if dir != spec.dir {
            cli.described.flags.anchor(&mut draft.line, &spec.dir);
        }
        let (template, session, prompt) = draft.open();
        let prompt = prompt.filter(|_| !cli.traits(spec).starts_unprompted);
        let prompt_words = prompt.map(|prompt| draft.prompt_words(prompt)).unwrap_or_default();

        let mut line = draft.line;
        let is_missing = |flag: &&String| line.parts.iter().all(|part| part.name != **flag);
        let missing: Vec<_> = launch.always.iter().filter(is_missing).cloned().collect();
        line.program.extend(missing);
        let adapter = cli.adapter().filter(|_| cli.hooks().inject);
        let (listing, hooks_failed) =
            match adapter.map_or(Ok(None), |adapter| adapter.inject(&mut line, hooks, injected)) {
                Ok(listing) => (listing, None),
                Err(error) => (None, Some(error)),
            };

        let command =
            [line.program.clone(), fill(template, session, line.arguments()), prompt_words].concat();
        let unset = launch.unset.iter().cloned().chain([HOOKS_VARIABLE.into()]).collect();
        let needs_installed = cli.hooks().settings.is_some() && !cli.hooks().inject;
        let mut set = line.variables;
        set.extend(needs_installed.then(|| (HOOKS_VARIABLE.into(), cli.dialect().into())));
        Self { command, dir, unset, set, listing, hooks_failed }
    }
}

/// The user's command, while it is being fitted to an opening.
struct Draft<'a> {
    cli: &'a Cli,
    spec: &'a Spec,
    opening: &'a Opening,
    line: CommandLine,
    mode: Mode<'a>,
}

impl<'a> Draft<'a> {
    fn new(cli: &'a Cli, spec: &'a Spec, opening: &'a Opening) -> Self {
        let line = cli.parse(&spec.command);
        let mode = cli.mode(&line, spec.settings.terminal);
        Self { cli, spec, opening, line, mode }
    }

    /// The directory of the recorded conversation, unless the user's own arguments lead there. If it is
    /// returned, those that would lead away from it have been taken out.
    fn return_to(&mut self) -> Option<&'a PathBuf> {
        let Self { cli, opening, ref mut line, ref mode, .. } = *self;
        let (Opening::Resume { dir, .. } | Opening::Fresh { dir, .. }) = opening else { return None };
        let flags = &cli.described.flags;
        let is_operand = mode.operands == Operands::Directory && line.with_role(Role::Operand).count() > 0;
        let leads_there =
            (is_operand || line.has_any(&flags.choose_directory)) && !line.has_any(&flags.make_directory);
        let dir = dir.as_ref().filter(|dir| !leads_there && dir.is_dir())?;
        line.remove(&flags.choose_directory);
        line.remove(&flags.make_directory);
        line.parts.retain(|part| !(is_operand && part.role == Role::Operand));
        Some(dir)
    }

    /// Takes out of the line what the opening replaces, and returns its template, session and prompt.
    fn open(&mut self) -> (Option<&'a Template>, &'a str, Option<String>) {
        let Self { cli, spec, opening, ref mut line, ref mode } = *self;
        let (flags, launch) = (&cli.described.flags, &cli.described.launch);
        let original = spec.prompt.clone().or_else(|| cli.prompt_in(line, mode));
        let (template, session, prompt) = match opening {
            Opening::AsAsked { session } => {
                if spec.prompt.is_some() {
                    // A bare `-p` only chose the mode.
                    line.remove(&flags.give_prompt);
                }
                let template = (!line.has_any(&flags.choose_conversation)).then_some(&launch.new);
                return (template, session, spec.prompt.clone());
            }
            // It has no way to resume, so the task is all that can be carried over.
            Opening::Resume { session, prompt, .. } if launch.resume.0.is_empty() => (
                &launch.new,
                session,
                prompt.clone().map(|it| original.as_deref().map_or(it, Opening::handover)),
            ),
            Opening::Resume { session, prompt, .. } => {
                line.remove(&flags.go_with_prompt);
                (&launch.resume, session, prompt.clone())
            }
            Opening::Fresh { session, task, .. } => {
                if !matches!(task, OpeningPrompt::Original | OpeningPrompt::Handover(None)) {
                    line.remove(&flags.go_with_prompt);
                }
                (&launch.new, session, opening.prompt(original.as_deref()))
            }
        };
        // A run that saves nothing has left the conversation that the user chose as it was.
        let reopens = line.has_any(&flags.save_nothing) && line.has_any(&flags.choose_conversation);
        if !reopens {
            line.remove(&flags.choose_conversation);
            line.remove(&flags.latest_conversation);
        }
        line.remove(&flags.give_prompt);
        line.parts.retain(|part| match part.role {
            Role::Flag | Role::Subcommand => true,
            Role::Mark | Role::Operand => mode.operands != Operands::Prompt,
            Role::Conversation => reopens,
        });
        ((!reopens).then_some(template), session, prompt)
    }

    fn prompt_words(&self, mut prompt: String) -> Vec<String> {
        // A prompt becomes the last argument, which is where most CLIs take one.
        let Some(template) = self.mode.prompt else { return vec![prompt] };
        // Even after `--`, a CLI may take these for a subcommand or for stdin.
        let is_mistakable = prompt == "-" || self.cli.described.flags.management.contains(&prompt);
        if is_mistakable && template.0.iter().any(|word| word == PROMPT) {
            prompt.push(' ');
        }
        template.0.iter().map(|word| word.replace(PROMPT, &prompt)).collect()
    }
}

/// The user's arguments come last unless the template gives them a place.
fn fill(template: Option<&Template>, session: &str, arguments: Vec<String>) -> Vec<String> {
    let template = template.map_or(&[][..], |template| &template.0);
    let mut words: Vec<_> = template.iter().map(|word| word.replace(SESSION, session)).collect();
    let place = template.iter().position(|word| word == ARGUMENTS);
    words.splice(place.map_or(template.len()..template.len(), |at| at..at + 1), arguments);
    words
}

/// Leaves alone a file that is right already, so that a full disk costs a restart no hooks.
pub fn provide(path: &Path, contents: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    home::write_atomically(path, contents.as_bytes())
}
