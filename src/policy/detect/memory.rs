//! A run whose tree holds more than `max_memory`.

use bytesize::ByteSize;

use super::Finding;
use crate::model::{Phase, Trouble};
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::subject::Subject;

/// Such a run is restarted once it is idle, or at half as much again whatever it is doing.
pub fn review(run: &Subject) -> Vec<Finding> {
    let used = run.display().vitals().memory;
    let exceeded = run.settings().max_memory.filter(|limit| used > *limit);
    // Hooks alone may have missed a turn. A headless run is idle only on its way out.
    let is_idle = run.phase().is_idle() && run.activity.looks_busy() == Some(false);
    let is_due = exceeded.is_some_and(|limit| is_idle || used - limit >= limit / 2);
    let mut findings = Vec::new();
    if !is_due {
        findings.push(Finding::Changed(Change::MemoryNotDue));
    }
    // No remedy follows for a loop that has been left to a person.
    let is_left = run.activity.turns().halted_for().is_some() && run.typing.is_done();
    match (exceeded, run.trouble().filter(|trouble| !(*trouble == Trouble::Looping && is_left && is_due))) {
        (None, Some(Trouble::OverMemory)) if run.phase() != Phase::Starting => {
            findings.push(Finding::TroubleOver(Trouble::OverMemory, "it is within its limit"));
        }
        (Some(limit), None | Some(Trouble::OverMemory)) => {
            let why = format!("it holds {}, and max_memory is {}", ByteSize(used), ByteSize(limit));
            findings.push(Finding::Trouble(Trouble::OverMemory, why.clone()));
            if is_due && run.remedies.is_free() && run.typing.is_done() {
                findings.push(Finding::Needs(Plan::RestartForMemory, Case::new("over_memory", why)));
            }
        }
        // Any other trouble has remedies of its own, which end in a restart too.
        _ => {}
    }
    findings
}
