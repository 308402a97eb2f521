//! The checks of each CLI that sheepdog has a kind for.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::{Check, Context, Finding, Status, list_names, passed};
use crate::hook::install;
use crate::kinds::{self, Cli};
use crate::model::{AgentView, Kind, Phase, Spec, text};
use crate::process::version;
use crate::state::lock::Lock;
use crate::state::spool::Spool;
use crate::state::store::Store;
use crate::sys;

/// Runs the checks in parallel, because each CLI may take seconds to print its version.
pub fn checks(cx: &Context) -> Vec<Check> {
    let kinds = kinds::known().into_iter().filter(|it| *it != Kind::Generic || kinds::check(*it).is_err());
    std::thread::scope(|scope| {
        let checks: Vec<_> = kinds.map(|kind| scope.spawn(move || check(cx, kind))).collect();
        checks.into_iter().map(|check| check.join().expect("a check does not panic")).collect()
    })
}

fn check(cx: &Context, kind: Kind) -> Check {
    let advice = "correct it; no agent of this kind can be started until then";
    let mistake = kinds::check(kind).err().map(|error| Status::Fail.because(format!("{error:#}"), advice));
    let cli = kinds::of(kind);
    let hooks = match cli.dialect() {
        Kind::Generic => None,
        _ if cli.hooks().inject || install::is_installed(kind) => hooks(cx, kind),
        _ => install::is_in_use(kind).then(|| match sys::Feature::InstalledHooks.require() {
            Ok(()) => passed(format!(
                "it has no hooks; `sheepdog hooks install --kind {kind}` lets sheepdog see more"
            )),
            Err(_) => passed("it has no hooks on this system, so only its screen is read"),
        }),
    };
    let findings = mistake.into_iter().chain([installed(cli)]).chain(hooks);
    Check::new(cli.name(), findings.chain(lost_programs(cx, kind)).collect())
}

/// Hooks whose sheepdog has been moved or deleted do nothing, and their CLI says nothing of that.
fn lost_programs(cx: &Context, kind: Kind) -> impl Iterator<Item = Finding> {
    let of_runs = running(cx, kind).filter_map(|AgentView { name, .. }| {
        let program = install::lost_program_of_run(&cx.home.agent(name))?;
        Some(Status::Warn.because(
            format!("the hooks of `{name}` run {}, which no longer exists", program.display()),
            format!(
                "put a link to sheepdog there, or `sheepdog daemon stop` and then `sheepdog restart {name}`"
            ),
        ))
    });
    of_runs.chain(install::lost_program(kind).map(|program| {
        Status::Warn.because(
            format!("its installed hooks run {}, which no longer exists", program.display()),
            format!("`sheepdog hooks install --kind {kind}` updates them"),
        )
    }))
}

fn running<'a>(cx: &'a Context, kind: Kind) -> impl Iterator<Item = &'a AgentView> {
    cx.agents.iter().filter(move |agent| agent.kind == kind && cx.running.contains(&agent.name))
}

fn installed(cli: &Cli) -> Finding {
    let program = cli.program();
    let path = match sys::find_program(program, std::env::var_os("PATH").as_deref(), Path::new(".")) {
        Ok(path) => path,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return passed("not on PATH"),
        Err(_) => return Status::Warn.because("on PATH, but not executable", "install it again"),
    };
    // A CLI that is not known to have `--version` might take the flag for a task.
    if !cli.is_management(&[program.into(), "--version".into()]) {
        return passed(format!("at {}", path.display()));
    }
    let tested = cli.tested().map(|tested| format!(" (tested with {tested})")).unwrap_or_default();
    match version::of(&mut std::process::Command::new(&path)) {
        Ok(version) => passed(format!("{version} at {}{tested}", path.display())),
        Err(error) => Status::Warn.because(
            format!("`{} --version` failed: {error}", path.display()),
            "run it yourself to see why, or install it again",
        ),
    }
}

/// Checks that hooks arrive. `None` if no agent of that kind has got far enough to tell.
fn hooks(cx: &Context, kind: Kind) -> Option<Finding> {
    // Read the spool before the store, so that an event moving from one to the other is not missed.
    let is_spool_empty = Spool::at(cx.home.spool()).entries().is_empty();
    let store = Store::open_to_read(&cx.home.store()).ok()?;
    let mut heard = 0;
    let mut silent = Vec::new();
    for agent in running(cx, kind) {
        match store.has_hook_from(&agent.name, agent.run.as_ref()?).ok()? {
            true => heard += 1,
            false if should_have_sent_hook(cx, agent) => silent.push(agent.name.clone()),
            false => {}
        }
    }
    let what = format!("no hook has arrived from {}", list_names(&silent));
    match (silent.is_empty(), is_spool_empty) {
        (true, _) => (heard > 0).then(|| passed(format!("hooks arrive from {}", text::count(heard, "running agent")))),
        (false, false) => Some(Status::Unknown.because(what, "it may be in the spool; look again once that is empty")),
        (false, true) => Some(Status::Warn.because(
            what,
            "check that no flag or setting switches hooks or plugins off, and that no sandbox keeps them from \
             writing to sheepdog's home; then `sheepdog restart NAME`",
        )),
    }
}

/// A CLI runs no hook while it starts, or while it asks whether to trust its directory. Some run none
/// before their first prompt.
fn should_have_sent_hook(cx: &Context, agent: &AgentView) -> bool {
    let dir = cx.home.agent(&agent.name);
    let is_overdue = || {
        let spec: Spec = serde_json::from_slice(&std::fs::read(dir.spec()).ok()?).ok()?;
        let started = Lock::read(&dir.running_lock())?.started_at;
        Some(started.checked_add(spec.settings.start_timeout?).ok()? < Timestamp::now())
    };
    match agent.phase {
        Phase::NeedsYou | Phase::Stopping => false,
        Phase::Starting | Phase::Idle | Phase::Unknown if kinds::of(agent.kind).hooks().begin_at_prompt => {
            agent.last_turn.is_some()
        }
        Phase::Starting => is_overdue().unwrap_or(false),
        _ => true,
    }
}
