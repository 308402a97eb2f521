//! A run whose tree holds more than `max_memory`.

use bytesize::ByteSize;

use super::ladder::Plan;
use super::life::Step;
use super::run::Run;
use crate::model::{Phase, Trouble};

impl Run {
    /// It is restarted once it is idle, or at half as much again whatever it is doing.
    pub fn judge_memory(&mut self, step: &mut Step) {
        let used = self.vitals.memory;
        let limit = step.settings().max_memory.filter(|limit| used > *limit);
        // Hooks alone may have missed a turn. A headless run is idle only on its way out.
        let is_idle = step.life.phase == Phase::Idle && self.looks_busy() == Some(false);
        let is_due = limit.is_some_and(|limit| is_idle || used - limit >= limit / 2);
        if !is_due {
            self.ladder.pending.take_if(|pending| pending.plan == Plan::Shed);
        }
        match (limit, step.life.trouble) {
            (None, Some(Trouble::OverMemory)) if step.life.phase != Phase::Starting => {
                step.clear_trouble("it is within its limit")
            }
            (Some(limit), None | Some(Trouble::OverMemory)) => {
                let why = format!("it holds {}, and max_memory is {}", ByteSize(used), ByteSize(limit));
                step.find_trouble(Trouble::OverMemory, &why);
                if is_due && self.ladder.pending.is_none() && self.typing.is_done() {
                    self.propose(Plan::Shed, "over_memory", why, false, step);
                }
            }
            // Another trouble has its own ladder, which ends in a restart too.
            _ => {}
        }
    }
}
