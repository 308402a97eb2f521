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

impl Cli {
    /// Files that the launch needs for its hooks are written to `injected`.
    pub fn launch(
        &self,
        spec: &Spec,
        opening: &Opening,
        hooks: &HookCommands,
        injected: &Path,
    ) -> Invocation {
        let launch = &self.described.launch;
        let mut line = self.parse(&spec.command);
        let mode = self.mode(&line, spec.settings.terminal);
        let dir = self.return_to(opening, &mut line, &mode).unwrap_or(&spec.dir).clone();
        if dir != spec.dir {
            self.described.flags.anchor(&mut line, &spec.dir);
        }
        let (template, session, prompt) = self.open(spec, opening, &mut line, &mode);

        let is_missing = |flag: &&String| line.parts.iter().all(|part| part.name != **flag);
        let missing: Vec<_> = launch.always.iter().filter(is_missing).cloned().collect();
        line.program.extend(missing);
        let (listing, hooks_failed) = match self.inject(&mut line, hooks, injected) {
            Ok(listing) => (listing, None),
            Err(error) => (None, Some(error)),
        };

        let mut command = line.program.clone();
        command.extend(fill(template, session, line.arguments()));
        let prompt = prompt.filter(|_| !self.traits(spec).starts_unprompted);
        command.extend(prompt.into_iter().flat_map(|prompt| self.prompt_words(&mode, prompt)));
        let unset = launch.unset.iter().cloned().chain([HOOKS_VARIABLE.into()]).collect();
        let needs_installed = self.hooks().settings.is_some() && !self.hooks().inject;
        let mut set = line.variables;
        set.extend(needs_installed.then(|| (HOOKS_VARIABLE.into(), self.dialect().into())));
        Invocation { command, dir, unset, set, listing, hooks_failed }
    }

    /// The directory of the recorded conversation, unless the user's own arguments lead there. If it is
    /// returned, those that would lead away from it have been taken out.
    fn return_to<'a>(
        &self,
        opening: &'a Opening,
        line: &mut CommandLine,
        mode: &Mode,
    ) -> Option<&'a PathBuf> {
        let (Opening::Resume { dir, .. } | Opening::Fresh { dir, .. }) = opening else { return None };
        let flags = &self.described.flags;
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
    fn open<'a>(
        &'a self,
        spec: &Spec,
        opening: &'a Opening,
        line: &mut CommandLine,
        mode: &Mode,
    ) -> (Option<&'a Template>, &'a str, Option<String>) {
        let (flags, launch) = (&self.described.flags, &self.described.launch);
        let original = spec.prompt.clone().or_else(|| self.prompt_in(line, mode));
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

    fn prompt_words(&self, mode: &Mode, mut prompt: String) -> Vec<String> {
        // A prompt becomes the last argument, which is where most CLIs take one.
        let Some(template) = mode.prompt else { return vec![prompt] };
        // Even after `--`, a CLI may take these for a subcommand or for stdin.
        let is_mistakable = prompt == "-" || self.described.flags.management.contains(&prompt);
        if is_mistakable && template.0.iter().any(|word| word == PROMPT) {
            prompt.push(' ');
        }
        template.0.iter().map(|word| word.replace(PROMPT, &prompt)).collect()
    }

    fn inject(
        &self,
        line: &mut CommandLine,
        hooks: &HookCommands,
        dir: &Path,
    ) -> io::Result<Option<Listing>> {
        let adapter = self.adapter().filter(|_| self.hooks().inject);
        adapter.map_or(Ok(None), |adapter| adapter.inject(line, hooks, dir))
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
