//! The verbs for an agent that may be stuck.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::print::{self, BOLD};
use super::{Context, NO, launch};
use crate::client;
use crate::config::Config;
use crate::daemon::EVENTS_IN_EVIDENCE;
use crate::model::units::show_length;
use crate::model::{AgentView, Check, Name, Probe, Settings, Spec, State, text};
use crate::process::evidence;
use crate::protocol::api::{Code, Definition, Refusal, Request};
use crate::protocol::keeper::{Capture, FromKeeper, ToKeeper};
use crate::state::lock::{self, Lock};
use crate::state::store::Store;
use crate::sys::process::{self, Lookup, Process};

/// Longer than a keeper lets a capture take.
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(30);

/// The evidence of a process that is not an agent is saved under this name, which no agent can have.
const OTHER_PROCESSES: &str = "other.processes";

pub fn check(cx: &mut Context, name: Name) -> Result<u8> {
    let check: Check = cx.daemon.wait_for(&Request::Check { name }, None)?;
    cx.out.show(&check, |check| {
        let misses = text::count(check.consecutive_failures as usize, "miss");
        let outcome = match (check.response_time, &check.error) {
            (Some(took), _) => format!("answered in {}", show_length(took)),
            (None, why) => format!(
                "did not answer ({}); {misses} in a row",
                text::one_line(why.as_deref().unwrap_or(""))
            ),
        };
        let cooldown = check
            .in_cooldown
            .then(|| format!("; no forced kill for {}", show_length(check.cooldown_remaining)));
        format!("{} {outcome}{}", check.agent_id, cooldown.unwrap_or_default())
    })?;
    Ok(if check.at_limit { NO } else { 0 })
}

pub fn recover(cx: &mut Context, name: Name, force: bool) -> Result<u8> {
    let known: Vec<Definition> = cx.daemon.ask(&Request::Definitions)?;
    let has_probe =
        known.iter().any(|known| known.spec.name == name && known.spec.settings.probe != Probe::Off);
    if has_probe
        && !force
        && cx.daemon.wait_for::<Check>(&Request::Check { name: name.clone() }, None)?.responded
    {
        bail!(
            Code::Responsive
                .because(format!("`{name}` answers its probe, so it is left alone; --force overrides"))
        );
    }
    let agent: AgentView = cx.daemon.order(&Request::Recover { name, force })?;
    launch::announce(cx, &agent, "recovered")?;
    Ok(0)
}

pub fn dump(cx: &mut Context, name: Option<Name>, pid: Option<u32>, out: Option<PathBuf>) -> Result<u8> {
    let into = match &out {
        Some(out) => std::path::absolute(out)?,
        None => cx
            .home
            .prepare()
            .map(|()| cx.home.evidence_of(name.as_ref().map_or(OTHER_PROCESSES, Name::as_str)))?,
    };
    let kept = out.is_none().then(|| settings_of(cx, name.as_ref()).evidence_kept.get());
    let last_events =
        |name| Store::open_to_read(&cx.home.store()).and_then(|it| it.last_events(name, EVENTS_IN_EVIDENCE));
    let events = name.as_ref().and_then(|name| last_events(name).ok()).unwrap_or_default();
    let capture = Capture {
        reason: "requested".into(),
        why: "a person asked for it".into(),
        dump: true,
        events,
        into,
        kept,
    };
    let (path, cause) = match (name, pid) {
        (Some(name), _) => dump_agent(cx, name, capture)?,
        (None, pid) => match process::lookup(pid.unwrap_or_default()) {
            Lookup::Alive(process) => dump_directly(None, process, capture)?,
            Lookup::Gone => {
                bail!(Code::NotFound.because(format!("there is no process {}", pid.unwrap_or_default())))
            }
            Lookup::Hidden => bail!("process {} is another user's", pid.unwrap_or_default()),
        },
    };
    cx.out.show(&json!({"path": path, "cause": cause}), |_| {
        format!("{}\n{}", text::one_line(&cause), path.display())
    })?;
    Ok(0)
}

/// An agent's settings, read from disk because a dump must not need the daemon.
fn settings_of(cx: &Context, name: Option<&Name>) -> Settings {
    let spec = name.and_then(|name| {
        serde_json::from_slice::<Spec>(&std::fs::read(cx.home.agent(name).spec()).ok()?).ok()
    });
    spec.map(|spec| spec.settings).unwrap_or_else(|| {
        let mut settings = Settings::default();
        Config::load(&cx.home).unwrap_or_default().defaults.apply_to(&mut settings);
        settings
    })
}

/// Has the agent's keeper take the dump if it can: the keeper has the screen, and may trace the agent where
/// this process may not.
fn dump_agent(cx: &Context, name: Name, capture: Capture) -> Result<(PathBuf, String)> {
    let dir = cx.home.agent(&name);
    let process = match super::watched(&cx.home, &name) {
        Some(agent) => agent.pid.filter(|_| agent.state == State::Running).and_then(Process::of),
        None if dir.path().exists() => {
            Lock::read(&dir.running_lock()).and_then(|lock| Process::find(&lock.process))
        }
        None => bail!(Refusal::no_such_agent(&name)),
    };
    let process = process.ok_or_else(|| Refusal::not_running(&name))?;
    match client::ask_keeper(&cx.home, &name, &ToKeeper::Capture(capture.clone()), CAPTURE_TIMEOUT) {
        Ok(Some(FromKeeper::Captured(saved))) => {
            saved.map(|saved| (saved.path, saved.cause)).map_err(|error| anyhow!(error))
        }
        _ => dump_directly(Some(name), process, capture),
    }
}

fn dump_directly(agent: Option<Name>, process: Process, capture: Capture) -> Result<(PathBuf, String)> {
    let request = evidence::Request { agent, process: Some(process.identity), ..capture.into() };
    evidence::capture(&request).map(|saved| (saved.path, saved.cause))
}

pub fn evidence(cx: &mut Context, name: Option<Name>) -> Result<u8> {
    let dirs = match &name {
        Some(name) => vec![cx.home.evidence_of(name.as_str())],
        None => std::fs::read_dir(cx.home.evidence())
            .into_iter()
            .flatten()
            .flatten()
            .map(|dir| dir.path())
            .collect(),
    };
    let mut entries: Vec<_> = dirs.iter().flat_map(|dir| evidence::list(dir)).collect();
    match name {
        Some(name)
            if entries.is_empty()
                && !cx.home.agent(&name).path().exists()
                && super::watched(&cx.home, &name).is_none() =>
        {
            bail!(Refusal::no_such_agent(&name))
        }
        Some(_) => {}
        None => entries.sort_by_key(|entry| entry.time),
    }
    if entries.is_empty() {
        cx.out.note("no evidence has been saved");
    }
    let lines = |entry: &evidence::Entry| {
        let time = print::local_time(entry.time);
        let agent = entry.agent.as_ref().map_or("-", Name::as_str);
        let summary = text::one_line(&format!("{}: {}", entry.reason, entry.cause));
        format!("{time} {BOLD}{agent}{BOLD:#} {summary}\n  {}\n", entry.path.display())
    };
    cx.out.show(&entries, |entries| entries.iter().map(lines).collect())?;
    Ok(0)
}

pub fn lock(cx: &mut Context, path: &Path) -> Result<u8> {
    let verdict = lock::classify(path);
    if verdict.state == State::Stale && verdict.pid.is_none() {
        cx.out.note(format_args!("{} cannot be read as a pid, or as JSON with a `pid`", path.display()));
    }
    cx.out.show(&verdict, |it| {
        format!("{}{}", it.state, it.pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default())
    })?;
    Ok(if verdict.state == State::Running { 0 } else { NO })
}
