//! `doctor`: what is wrong with sheepdog itself, and how to fix it. The checks change nothing and need no
//! daemon.

mod alerts;
mod clis;
mod files;
mod fleet;
mod processes;
mod repair;

use serde::Serialize;

use self::repair::Repair;
pub use self::repair::fix;
use crate::model::{AgentView, Name, State, words};
use crate::state::home::Home;
use crate::state::lock;
use crate::state::store::views::stored_views;
use crate::sys::LIMITS;
use crate::sys::process::Process;

words! {
    /// From best to worst.
    #[derive(PartialOrd, Ord)]
    Status {
        Ok = "ok",
        Unknown = "unknown",
        Warn = "warn",
        Fail = "fail",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The worst of the checks.
    pub overall: Status,
    pub checks: Vec<Check>,
    /// What `--fix` did, or tried to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    /// Every finding, each with its advice.
    pub message: String,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub status: Status,
    pub what: String,
    /// Missing only when all is well.
    pub advice: Option<String>,
    repair: Option<Repair>,
}

impl Status {
    fn because(self, what: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding { status: self, what: what.into(), advice: Some(advice.into()), repair: None }
    }

    fn fixable(self, what: impl Into<String>, repair: Repair) -> Finding {
        let advice = format!("`sheepdog doctor --fix` {}", repair.description());
        Finding { repair: Some(repair), ..self.because(what, advice) }
    }
}

fn passed(what: impl Into<String>) -> Finding {
    Finding { status: Status::Ok, what: what.into(), advice: None, repair: None }
}

/// Returns the faults, or an `ok` finding that says `otherwise` if there are none.
fn or_passed(faults: Vec<Finding>, otherwise: impl Into<String>) -> Vec<Finding> {
    if faults.is_empty() { vec![passed(otherwise)] } else { faults }
}

/// Names for a sentence, of which only the first few are spelled out.
fn list_names(names: &[Name]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl Check {
    fn new(name: &'static str, mut findings: Vec<Finding>) -> Self {
        if findings.iter().any(|finding| finding.status != Status::Ok) {
            findings.retain(|finding| finding.status != Status::Ok);
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.status));
        let parts = findings.iter().flat_map(|finding| [Some(&finding.what), finding.advice.as_ref()]);
        let message = parts.flatten().map(String::as_str).collect::<Vec<_>>().join("; ");
        Self { name, status: findings.first().map_or(Status::Ok, |worst| worst.status), message, findings }
    }
}

/// The state that several checks share.
struct Context<'a> {
    home: &'a Home,
    daemon: Option<Process>,
    /// The agents as they were last stored. Empty if the store cannot be read.
    agents: Vec<AgentView>,
    /// The agents whose locks say that they are running.
    running: Vec<Name>,
}

/// Lists what this system lacks. The status is always `ok`, since nobody can fix that.
fn platform() -> Finding {
    let system = format!("{} on {}", std::env::consts::OS, std::env::consts::ARCH);
    passed(match LIMITS {
        [] => format!("{system}, with every feature"),
        limits => format!("{system}: {}", limits.join("; ")),
    })
}

fn stopped_hooks(cx: &Context) -> Option<Finding> {
    let names: Vec<_> =
        cx.agents.iter().filter(|agent| agent.hooks_stopped).map(|agent| agent.name.clone()).collect();
    (!names.is_empty()).then(|| {
        Status::Warn.because(
            format!("the hooks of {} have stopped, so sheepdog goes by screens and transcripts", list_names(&names)),
            "check that the disk is not full and that sheepdog has not been moved; then `sheepdog restart NAME --when-idle`",
        )
    })
}

/// Runs every check. It blocks, for seconds if the daemon or a CLI does not answer.
pub fn examine(home: &Home) -> Report {
    let mut running = home.agent_names();
    running.retain(|name| lock::classify(&home.agent(name).running_lock()).state == State::Running);
    running.sort();
    let agents = stored_views(home, true).unwrap_or_default();
    let cx = &Context { home, daemon: crate::guard::daemon_of(home), agents, running };
    let mut checks = vec![
        Check::new("daemon", vec![processes::daemon(cx)]),
        Check::new("guard", vec![processes::guard(cx)]),
        Check::new("keepers", processes::keepers(cx)),
        Check::new("settings", vec![files::settings(home)]),
        Check::new("store", files::store(home)),
        Check::new("spool", files::spool(cx)),
        Check::new("alerts", alerts::check(home)),
        Check::new("locks", files::locks(home)),
        Check::new("disk", vec![files::disk(home)]),
        Check::new("permissions", files::permissions(home)),
        Check::new("dumps", vec![processes::dumps()]),
        Check::new("platform", vec![platform()]),
    ];
    checks.extend(fleet::check(cx).map(|findings| Check::new("fleet", findings)));
    checks.extend(stopped_hooks(cx).map(|finding| Check::new("hooks", vec![finding])));
    checks.extend(clis::checks(cx));
    let overall = checks.iter().map(|check| check.status).max().unwrap_or(Status::Ok);
    Report { overall, checks, repairs: Vec::new() }
}
