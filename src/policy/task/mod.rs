//! Tasks: from a prompt to work that has been checked, within a budget and a night.
//!
//! | Part | Owns |
//! |---|---|
//! | `queue` | The tasks, and their states |
//! | `rounds` | How far the running task has got, and when to give up on it |
//! | `questions` | What the agent has asked and nobody has answered |
//! | `spending` | Tokens and cost, and what is left of the limits on them |
//! | `handover` | Which of the agent's two commands has the task, at a long usage limit |
//! | `night` | The time at which `stop_at` ends the night |
//!
//! `director` passes messages between them, and moves the agent from task to task. It acts only on an agent
//! that is at rest, as `rest` defines that. The exceptions are a dialog, a budget and the end of the night.

pub mod director;
pub mod handover;
mod night;
mod questions;
mod queue;
pub mod rest;
mod rounds;
mod spending;

use self::handover::Handover;
use self::night::Night;
use self::questions::Questions;
pub use self::queue::Opener;
use self::queue::Queue;
use self::rounds::{Next, Rounds};
use self::spending::Spending;
use super::record::stored_as;
use super::step::{Context, Step};
use crate::model::{Phase, Restart, Tally, Task, TaskState};

/// Each field is a part with private state. This keeps them together, with the changes that concern several.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub queue: Queue,
    /// Present while a task is running.
    pub rounds: Option<Rounds>,
    pub questions: Questions,
    pub spending: Spending,
    pub night: Night,
    pub handover: Handover,
}

stored_as!(struct Work => Work { queue, rounds, questions, spending, night, handover });

impl Work {
    /// A person has started the agent. A task that was only waiting for its last survey ends without.
    pub fn begin_batch(&mut self, step: &mut Step) {
        self.end_if_decided(step);
        self.handover.forget_task();
        self.queue.begin_batch();
    }

    fn end_if_decided(&mut self, step: &mut Step) {
        if let Some(Next::End { state, why }) = self.rounds.as_ref().map(|rounds| rounds.next().clone()) {
            self.end(state, why, step);
        }
    }

    /// Makes a task the running one. `turns` is how many turns the agent has ended so far.
    pub fn begin(&mut self, opener: Opener, turns: u64, step: &mut Step) -> Option<String> {
        let task = self.queue.begin(opener, step)?;
        self.rounds = Some(Rounds::new(task.rounds, turns));
        self.questions.settle(turns);
        self.handover.forget_task();
        self.spending.renew_cap();
        Some(task.prompt.clone())
    }

    /// Ends the running task now, with whatever is known of its changes.
    pub fn end(&mut self, state: TaskState, why: Option<String>, step: &mut Step) -> Option<Task> {
        self.rounds.take()?.cancel_check(step);
        self.queue.end_running(state, why, step)
    }

    /// The agent has a new directory, prompt or CLI, so the running task's conversation is gone. A task that its
    /// file still lists begins again.
    pub fn lose_conversation(&mut self, step: &mut Step) {
        let why = "the agent's definition has changed";
        if let Some(task) = self.end(TaskState::Cancelled, Some(why.into()), step)
            && self.queue.is_listed(task.id.number)
        {
            self.queue.repeat(task.id.number, step.spec());
        }
    }

    /// Ends the running task as failed, once its changes have been looked at.
    pub fn fail(&mut self, why: String, step: &mut Step) {
        if let Some(rounds) = &mut self.rounds {
            rounds.end(TaskState::Failed, Some(why), step);
        }
    }

    /// A task that was stopped stays the running one, and goes on when the agent is started again.
    pub fn note_agent_ended(&mut self, phase: Phase, why: &str, step: &mut Step) {
        match &mut self.rounds {
            Some(_) if phase == Phase::Failed => self.fail(why.into(), step),
            Some(rounds) => rounds.suspend(step),
            None => {}
        }
    }

    pub fn add_spending(&mut self, spent: Tally) {
        self.spending.add(spent);
        self.queue.charge(spent);
    }

    /// For an agent that is defined anew. Only the numbering of its tasks carries on.
    pub fn forget(&mut self, step: &mut Step) {
        let why = "the agent was started anew";
        self.end(TaskState::Cancelled, Some(why.into()), step);
        self.queue.clear(why, step);
        *self = Self { queue: std::mem::take(&mut self.queue), ..Self::default() };
    }

    /// Whether sheepdog has more for the agent to do, or a check to run, after its present turn.
    pub fn goes_on(&self) -> bool {
        let is_checked = self.queue.running().is_some_and(|task| task.done_when.is_some());
        is_checked || self.queue.has_queued() || self.queue.ends_agent() || self.questions.has_declined()
    }

    /// Whether the agent's work is not known to be done.
    pub fn is_unfinished(&self) -> bool {
        self.queue.has_unfinished() || self.questions.open().is_some()
    }

    /// What an agent between two turns is waiting for, if that is sheepdog or a person.
    pub fn describe(&self) -> Option<String> {
        let check = self.rounds.as_ref().filter(|rounds| rounds.is_checking()).and(self.queue.running());
        let checking =
            check.and_then(|task| Some(format!("running its check, `{}`", task.done_when.as_ref()?)));
        checking.or_else(|| self.questions.open().map(|question| format!("it asks: {question}")))
    }

    /// Whether an exit of the CLI's leaves something to decide.
    pub fn outlasts_run(&self) -> bool {
        self.queue.has_unfinished() || self.queue.ends_agent()
    }

    /// Whether the agent's own prompt is a task. For a person at its terminal, it is one only with a check.
    pub fn counts_prompt(context: &Context) -> bool {
        let (spec, settings) = (context.spec(), context.settings());
        let repeats = context.is_headless() && settings.restart == Restart::Always;
        context.converses() && (settings.done_when.is_some() || (spec.foreground.is_none() && !repeats))
    }
}
