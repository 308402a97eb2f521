//! Agents that sheepdog did not start, and knows only from their hooks.
//!
//! They go through the same phases and deadlines, but `Life::restraint` holds back every remedy.

use std::time::Duration;

use super::agent::{Agent, Stage};
use super::ends::End;
use super::life::Step;
use super::run::Run;
use super::{Action, Moment, Now};
use crate::model::{Exit, Identity, Phase};

/// With no process to watch, as in a container, this much silence is taken for its end.
const FORGOTTEN: Duration = Duration::from_hours(24);

impl Agent {
    /// Begins a run on the word of a hook.
    pub fn watch(&mut self, process: Option<Identity>, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            stage.lose_sight(step);
            step.begin_anew();
            let (id, process) = (step.new_run_id(), process.unwrap_or_default());
            let pid = process.pid;
            stage.adopt(id, process, step);
            step.life.linked = true;
            step.record_start(pid, false);
        })
    }

    /// Takes up watching again after the daemon has started. There is no keeper to wait for.
    pub fn rewatch(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            step.life.linked = true;
            stage.with_run(|run| {
                (run.is_seen, run.typing.is_informed) = (true, true);
                run.restart_clocks(step);
            });
        })
    }

    /// Its conversation or its process has ended.
    pub fn unwatch(&mut self, now: Now) -> Vec<Action> {
        self.step(now, Stage::lose_sight)
    }
}

impl Stage {
    pub fn lose_sight(&mut self, step: &mut Step) {
        if let (Self::Live(run), true) = (&mut *self, step.life.spec.watched) {
            run.exited(End::new(Exit::default(), None, false), step);
            step.end_subagents();
            self.finish(Phase::Done, "it has ended".into(), None, step);
        }
    }
}

impl Run {
    pub fn forgotten_at(&self) -> Option<Moment> {
        (self.pid() == 0).then(|| self.work.hooked_at.unwrap_or(self.launched) + FORGOTTEN)
    }
}
