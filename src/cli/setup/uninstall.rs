//! `uninstall`: undoing all that sheepdog has done to a machine, but for its own binary.

use std::process::Command;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{purge, service};
use crate::cli::Context;
use crate::guard;
use crate::hook::install::{self, Outcome};
use crate::model::{Name, State, text};
use crate::protocol::api::Code;
use crate::state::home::Home;
use crate::state::lock;
use crate::sys::{socket, spawn};

#[derive(Default, Serialize)]
struct Summary {
    /// The files that hooks were taken out of.
    hooks: Vec<String>,
    /// The service's file, if there was one.
    service: Option<String>,
    stopped_daemon: bool,
    /// How many files `--purge` deleted.
    deleted: usize,
    /// The directories and files that are still there.
    kept: Vec<String>,
    binary: String,
}

pub fn uninstall(cx: &Context, purge: bool) -> Result<u8> {
    refuse_while_agents_run(&cx.home)?;
    let mut summary = Summary { binary: spawn::installed_path().display().to_string(), ..Summary::default() };
    // One file that cannot be edited is no reason to leave the rest.
    let mut failures = Vec::new();
    for kind in install::kinds() {
        match install::remove(kind) {
            Ok(report) if matches!(report.outcome, Outcome::Removed) => {
                cx.out.note(format_args!("removed the hooks for {kind} from {}", report.file));
                summary.hooks.push(report.file);
            }
            Ok(_) => {}
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    summary.stopped_daemon = guard::daemon_of(&cx.home).is_some();
    let service = service::current(cx)?;
    match service.remove(&cx.home) {
        Ok(true) => {
            cx.out.note(format_args!("removed the service, {}", service.file.display()));
            summary.service = Some(service.file.display().to_string());
        }
        Ok(false) => {}
        Err(error) => failures.push(format!("{error:#}")),
    }
    // Stopping creates files, so it is skipped in a directory that never had a daemon.
    if cx.home.daemon_lock().exists() {
        guard::stop(&cx.home)?;
    }
    if summary.stopped_daemon {
        cx.out.note("stopped the daemon");
    }
    if purge {
        // An agent may have been started since the first check. With the daemon stopped, none can be now.
        refuse_while_agents_run(&cx.home)?;
        summary.deleted = purge::purge(&cx.home)?;
        cx.out.note(format_args!(
            "deleted {} in {}",
            text::count(summary.deleted, "file"),
            cx.home.root().display()
        ));
    }
    summary.kept = report_kept_files(cx, purge);
    if !failures.is_empty() {
        bail!("not everything was removed: {}", failures.join("; "));
    }
    cx.out.note(format_args!("to remove the program itself: {}", removal_command(&summary.binary)));
    cx.out.show(&summary, |_| String::new())?;
    Ok(0)
}

/// Does not ask the daemon, which would start one. An agent that has a keeper but no run is between two runs,
/// and counts as running.
fn refuse_while_agents_run(home: &Home) -> Result<()> {
    let is_running = |name: &Name| {
        let dir = home.agent(name);
        lock::classify(&dir.running_lock()).state == State::Running || socket::connect(&dir.socket()).is_ok()
    };
    let mut running: Vec<_> =
        home.agent_names().into_iter().filter(is_running).map(|it| it.to_string()).collect();
    running.sort();
    match running.is_empty() {
        true => Ok(()),
        false => bail!(Code::Running.because(format!(
            "agents are running: {}; `sheepdog stop --all` stops them",
            text::cut(&running.join(", "), 300)
        ))),
    }
}

fn report_kept_files(cx: &Context, is_purged: bool) -> Vec<String> {
    let root = cx.home.root();
    let config = cx.home.config();
    let mut kept = Vec::new();
    if root.exists() {
        let why = match is_purged {
            true => "sheepdog did not write what is left in it, or cannot prove so",
            false => "`sheepdog uninstall --purge` deletes its logs, events and evidence",
        };
        cx.out.note(format_args!("kept {}: {why}", root.display()));
        kept.push(root.display().to_string());
    }
    if config.exists() {
        cx.out.note(format_args!("kept your settings, {}", config.display()));
        kept.push(config.display().to_string());
    }
    kept
}

/// The command that removes the binary. Cargo keeps a list of what it has installed beside its `bin`.
fn removal_command(binary: &str) -> String {
    let quoted = |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from);
    let root = binary.strip_suffix("/bin/sheepdog").filter(|root| {
        std::fs::read_to_string(format!("{root}/.crates.toml")).is_ok_and(|list| list.contains("\"sheepdog "))
    });
    match root {
        Some(root) => format!("cargo uninstall --root {} sheepdog", quoted(root)),
        None if is_packaged(binary) => "sudo apt remove sheepdog".into(),
        None => format!("rm {}", quoted(binary)),
    }
}

fn is_packaged(binary: &str) -> bool {
    let owner = || Command::new("dpkg-query").args(["--search", binary]).output();
    binary == "/usr/bin/sheepdog" && owner().is_ok_and(|owner| owner.stdout.starts_with(b"sheepdog:"))
}
