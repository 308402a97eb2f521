//! The promise that tasks and their rounds happen exactly once, checked against the checks that truly ran.

use std::collections::BTreeMap;

use sheepdog::model::{Fact, TaskState};

use crate::judge::Promise;
use crate::world::World;

#[derive(Default)]
pub struct Ledger {
    /// Each task that has begun, by its number.
    tasks: BTreeMap<u32, Entry>,
    /// Whether the check that ended last passed, until the policy has logged it.
    unlogged: Option<bool>,
    /// A check has failed, and the agent has begun no turn since.
    pub owes_round: bool,
}

struct Entry {
    is_running: bool,
    checked_round: u32,
    has_passed: bool,
}

impl Ledger {
    pub fn is_running(&self) -> bool {
        self.tasks.values().any(|task| task.is_running)
    }

    pub fn see_check_end(&mut self, has_passed: bool) {
        self.unlogged = Some(has_passed);
    }

    pub fn see_check_begin(&self, world: &mut World) {
        let is_wanted = self.tasks.values().any(|task| task.has_passed && task.is_running);
        world.require(!is_wanted, Promise::TasksHappenOnce, format_args!("a check that passed is run again"));
    }

    /// `is_ordered`: a person is starting the agent, which gives a task that failed another try.
    pub fn see_fact(&mut self, fact: &Fact, is_ordered: bool, world: &mut World) {
        let complaint = match fact {
            Fact::TaskStarted(task) => {
                let was_busy = self.is_running();
                let entry = Entry { is_running: true, checked_round: 0, has_passed: false };
                match self.tasks.insert(task.id.number, entry) {
                    _ if was_busy => "a task begins during another",
                    Some(earlier) if earlier.has_passed || !is_ordered => "a task begins twice",
                    _ => return,
                }
            }
            Fact::TaskChecked { id, round, passed, .. } => {
                let task = self.tasks.get_mut(&id.number).expect("only a task that began is checked");
                (task.has_passed, self.owes_round) = (*passed, !passed);
                match std::mem::replace(&mut task.checked_round, *round) {
                    _ if self.unlogged.take() != Some(*passed) => "no check had that result",
                    earlier if earlier >= *round => "a round is checked twice",
                    _ => return,
                }
            }
            Fact::TaskEnded(ended) => {
                world.count("task", ended.state.word());
                self.owes_round = false;
                let task = self.tasks.get_mut(&ended.id.number).expect("nobody cancels a task here");
                match std::mem::take(&mut task.is_running) {
                    false => "a task ends twice",
                    true if task.has_passed != (ended.state == TaskState::Passed) => {
                        "it ends against its check"
                    }
                    true => return,
                }
            }
            _ => return,
        };
        world.require(false, Promise::TasksHappenOnce, format_args!("{complaint}"));
    }
}
