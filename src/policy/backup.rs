//! What an agent needs when its store is lost, its home is copied, or its keeper is out of reach.

use serde::Serialize;

use super::agent::{Agent, Stage};
use super::life::{Life, Step};
use super::run::Run;
use super::{Action, Now};
use crate::model::Phase;

impl Agent {
    /// What no keeper, hook or screen could tell again. A backup is due whenever this changes.
    pub fn essentials(&self) -> impl Serialize {
        let Life { spec, next, conversation, in_force, attempt, was_fed, paused, downed, run, .. } =
            &self.life;
        let carried_on = (conversation, in_force, attempt.is_some(), was_fed);
        let standing = (self.phase().is_final(), self.is_to_stay_stopped(), self.has_process());
        (spec, next, paused, downed, run, carried_on, standing)
    }

    /// The agent without its run's tools, dialogs and remedies. Those change too often to be backed up,
    /// and would mislead once they were out of date.
    pub fn for_backup(&self, now: Now) -> Self {
        let mut copy = self.clone();
        if let Stage::Live(run) = &self.stage
            && run.process.is_some()
        {
            let mut step = Step { life: &mut copy.life, now: now.at, wall: now.wall, actions: Vec::new() };
            let mut bare = Run::new(run.id.clone(), &mut step);
            bare.work.skip_start();
            bare.process.clone_from(&run.process);
            bare.intent.clone_from(&run.intent);
            bare.end.clone_from(&run.end);
            bare.quit = run.quit;
            bare.ending_since = run.ending_since;
            copy.life.executed = true;
            copy.stage = Stage::Live(Box::new(bare));
        }
        copy
    }

    /// Counts the agent as stopped, and does nothing to its processes, which may be another home's.
    pub fn let_go(&mut self, why: String, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            if !matches!(stage, Stage::Ended { .. }) {
                step.end_subagents();
                stage.finish(Phase::Stopped, why, None, step);
            }
        })
    }

    /// Suspends the run's deadlines until its keeper is heard from again.
    pub fn lose_touch(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, step| step.life.linked = false)
    }
}
