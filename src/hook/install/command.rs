//! The shell commands that a CLI runs at its events. Each does nothing, successfully, if sheepdog has
//! been uninstalled.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::kinds::{Cli, HookCommands};
use crate::model::Environment;
use crate::state::home::{HOME_VARIABLE, HOOKS_VARIABLE, RUN_VARIABLE};
use crate::sys::{self, shell, spawn};

/// The hook commands for a supervised run, which has its home in its environment.
pub fn hook_commands(cli: &Cli, has_gate: bool) -> HookCommands {
    let gate = has_gate.then(|| sheepdog_command(&format!("slot gate --kind {}", cli.dialect())));
    HookCommands {
        event: sheepdog_command(&hook(cli)),
        gate,
        installed: Vec::new(),
        environment: Environment::default(),
    }
}

/// The hook command for the user's own settings. A supervised run reads those settings too, but most such
/// runs are given hooks of their own.
pub fn watching(cli: &Cli, home: Option<&Path>) -> String {
    let export = home.map(|home| format!("export {HOME_VARIABLE}={}; ", shell::quoted(home)));
    let preamble = match cli.hooks().inject {
        true => unless_supervised() + &export.unwrap_or_default(),
        // Only the run's own CLI reports for the run, not a copy that the agent starts as a tool.
        false => {
            let nested = cli.hooks().nested_variable.as_ref().map(|name| format!("${}", name.0));
            let nested = nested.unwrap_or_default();
            let dialect = cli.dialect();
            let export = export.map(|export| format!("test -n \"${RUN_VARIABLE}\" || {export}"));
            let is_asked = format!("test \"${HOOKS_VARIABLE}{nested}\" = {dialect}");
            format!("{}{is_asked} || exit 0; {}", opening(), export.unwrap_or_default())
        }
    };
    preamble + &sheepdog_command(&hook(cli))
}

/// How every [`watching`] command begins.
pub fn opening() -> String {
    format!("test -z \"${RUN_VARIABLE}\" || ")
}

/// A command that begins like this does nothing in a supervised run.
pub fn unless_supervised() -> String {
    opening() + "exit 0; "
}

fn hook(cli: &Cli) -> String {
    format!("hook --kind {}", cli.dialect())
}

fn sheepdog_command(arguments: &str) -> String {
    shell::hook_line(&program(), arguments)
}

/// The path by which hooks run sheepdog. A link on the `PATH` outlasts the folder that it leads to, which a
/// package manager deletes at the next upgrade.
pub fn program() -> PathBuf {
    let installed = spawn::installed_path();
    let real = |path: &Path| dunce::canonicalize(path).ok();
    let stands_for_it =
        |found: &PathBuf| real(&installed).is_none_or(|installed| real(found) == Some(installed));
    on_path(std::env::var_os("PATH").as_deref()).filter(stands_for_it).unwrap_or(installed)
}

/// The sheepdog that a hook falls back on, given the `PATH` of its CLI.
pub fn on_path(search_path: Option<&OsStr>) -> Option<PathBuf> {
    sys::find_program("sheepdog", search_path, Path::new(".")).ok().filter(|found| found.is_absolute())
}

/// The path that an installed command runs, unless the shell has to spell it out.
pub fn program_in(command: &str) -> Option<PathBuf> {
    let words = shlex::split(command)?;
    let test = words.windows(3).rfind(|words| words[..2] == ["test", "-x"])?;
    (!test[2].contains("$(printf")).then(|| PathBuf::from(&test[2]))
}
