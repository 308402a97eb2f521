//! `completion`, and answering the shell when Tab is pressed. Nothing here starts a daemon or writes.

use std::io;

use anyhow::{Context as _, Result};
use clap::{Arg, Command};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate as Candidate};

use crate::cli::help;
use crate::config::Project;
use crate::model::{Phase, Settings};
use crate::state::home::Home;
use crate::state::store::views::stored_views;

/// Set by the shell's script. The usual name, `COMPLETE`, could be in anybody's environment.
const VARIABLE: &str = "SHEEPDOG_COMPLETE";

pub const SHELLS: [&str; 5] = ["bash", "zsh", "fish", "elvish", "powershell"];

pub fn completion(shell: &str) -> Result<u8> {
    let shells = Shells::builtins();
    let shell = shells.completer(shell).with_context(|| format!("there are no completions for {shell}"))?;
    shell.write_registration(VARIABLE, "sheepdog", "sheepdog", "sheepdog", &mut io::stdout())?;
    Ok(0)
}

/// If this process was started to complete a word, does that and exits.
pub fn answer_shell() {
    CompleteEnv::with_factory(|| with_candidates(help::grammar())).var(VARIABLE).complete();
}

fn with_candidates(command: Command) -> Command {
    let verb = command.get_name().to_owned();
    let offer = |argument: Arg| match source(&verb, argument.get_id().as_str()) {
        Some(candidates) => argument.add(ArgValueCandidates::new(candidates)),
        None => argument,
    };
    // `mut_args` keeps their order, which is what numbers the positional ones.
    command.mut_args(offer).mut_subcommands(with_candidates)
}

fn source(verb: &str, argument: &str) -> Option<fn() -> Vec<Candidate>> {
    Some(match (verb, argument) {
        // A new agent's name, or a slot's.
        ("run", "name") => return None,
        ("up" | "down", "names") => project_agents,
        (_, "name" | "names" | "agent") => agents,
        (_, "kind") => || crate::kinds::built_in().map(|kind| Candidate::new(kind.word())).collect(),
        (_, "until") => || Phase::ALL.iter().map(|phase| Candidate::new(phase.word())).collect(),
        (_, "assignments") => {
            || Settings::default().to_table().keys().map(|key| Candidate::new(format!("{key}="))).collect()
        }
        _ => return None,
    })
}

fn agents() -> Vec<Candidate> {
    let known = Home::locate().and_then(|home| stored_views(&home, false)).unwrap_or_default();
    let about = |kind, phase| Some(format!("{kind}, {phase}").into());
    known
        .iter()
        .map(|agent| Candidate::new(agent.name.as_str()).help(about(agent.kind, agent.phase)))
        .collect()
}

fn project_agents() -> Vec<Candidate> {
    let project = Project::locate(None).and_then(|path| Project::load(&path));
    project.iter().flat_map(|project| &project.agents).map(|agent| Candidate::new(&agent.key)).collect()
}
