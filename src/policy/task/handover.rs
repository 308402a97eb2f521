//! Handing a task from a command that is at a long usage limit to the agent's other command.

use std::time::Duration;

use jiff::Timestamp;

use super::rounds;
use crate::model::{Outcome, Task};
use crate::policy::lasting::Lasting;
use crate::policy::record::stored_as;
use crate::policy::restart::{Conversation, InForce};
use crate::policy::step::{Context, Step};

/// The longest limit that is waited out if `limit_wait` is off.
const LONGEST_WAIT: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Default)]
pub struct Handover {
    /// The limited run is being ended for the other command.
    is_due: bool,
    /// When the first command is next worth a try, while the fallback is in use.
    resets_at: Option<Timestamp>,
    /// The running task's latest answer. The turn that met the limit has none.
    last_answer: Option<String>,
    /// The mode and the model that the first command had, for when it comes back.
    first_settings: Option<InForce>,
}

stored_as!(struct Handover => Handover { is_due, resets_at, last_answer, first_settings });

impl Handover {
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    pub fn begin(&mut self) {
        self.is_due = true;
    }

    /// A task has begun, or a person has started the agent.
    pub fn forget_task(&mut self) {
        self.is_due = false;
        self.last_answer = None;
    }

    pub fn forget_first_settings(&mut self) {
        self.first_settings = None;
    }

    pub fn follow(&mut self, conversation: &Conversation) {
        if let Some(turn) = conversation.last_turn().filter(|turn| turn.outcome == Outcome::Completed) {
            self.last_answer.clone_from(&turn.message);
        }
    }

    /// Whether the fallback is in use, and the first command's limit is over.
    pub fn may_return(&self, context: &Context, wall: Timestamp) -> bool {
        context.is_on_fallback() && self.resets_at.is_none_or(|at| at <= wall)
    }

    /// The prompt for the command that takes the task over.
    pub fn brief(&self, task: &Task, context: &Context) -> String {
        let mut parts = vec![
            "Another agent began this task in this directory, and has met its usage limit. Look at what it has \
             done, and finish the task."
                .to_owned(),
            format!("The task:\n{}", task.prompt),
        ];
        parts.extend(self.last_answer.as_ref().map(|answer| format!("Its last answer:\n{answer}")));
        if let Some(changes) = &task.changes {
            let commits =
                changes.commits.iter().map(|commit| format!("- commit {} {}", commit.id, commit.subject));
            let file = |path: &String| {
                format!(
                    "- {path}{}",
                    if changes.uncommitted.contains(path) { " (not committed)" } else { "" }
                )
            };
            let lines: Vec<_> = commits.chain(changes.changed.iter().map(file)).collect();
            parts.push(match lines.is_empty() {
                true => "It has changed no file so far.".into(),
                false => format!("It has changed this so far:\n{}", lines.join("\n")),
            });
        }
        parts.extend(rounds::feedback(task, context.settings()));
        parts.join("\n\n")
    }
}

/// Whether the running task has met a limit that is too long to wait out, and the other command can take it.
pub fn is_called_for(lasting: &Lasting, step: &Step) -> bool {
    let has_other = match step.is_on_fallback() {
        true => lasting.work.handover.may_return(step, step.wall),
        false => step.fallback_spec().is_some(),
    };
    let is_long = lasting.detectors.limit.outlasts(step.settings().limit_wait.unwrap_or(LONGEST_WAIT));
    has_other
        && is_long
        && step.settings().recover
        && lasting.work.rounds.as_ref().is_some_and(|it| it.awaits_turn())
}

/// Puts the other command in use for the next run, which has to begin a new conversation.
pub fn switch(lasting: &mut Lasting, step: &mut Step) {
    let (handover, in_force) = (&mut lasting.work.handover, std::mem::take(&mut lasting.in_force));
    handover.is_due = false;
    if step.definition_mut().use_first().is_some() {
        lasting.in_force = handover.first_settings.take().unwrap_or_default();
    } else {
        step.definition_mut().use_fallback(None);
        handover.first_settings = Some(in_force);
        handover.resets_at = lasting.detectors.limit.next_try();
    }
    lasting.conversation.doubt_command();
    lasting.detectors.limit.forget();
    lasting.detectors.loops.forget();
    lasting.budget.begin_task();
}
