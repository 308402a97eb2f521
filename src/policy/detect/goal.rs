//! A goal that a trouble or its remedy has stopped. The CLI takes any prompt after that for a single turn.

use super::Finding;
use crate::model::Trouble;
use crate::policy::Goal;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::subject::Subject;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pursuit {
    #[default]
    Unseen,
    Running,
    /// A trouble, a remedy or a restart has stopped the goal, so sheepdog takes it up again.
    Owed,
    /// A person or the model has stopped it.
    LeftStopped,
}

stored_as!(enum Pursuit => Pursuit { Unseen, Running, Owed, LeftStopped });

impl Pursuit {
    pub fn is_owed(self) -> bool {
        self == Self::Owed
    }

    /// The prompt that takes the goal up again, if that is for sheepdog to do.
    pub fn way_back<'a>(self, run: &Subject<'a>) -> Option<&'a str> {
        match &run.display().reading().goal {
            Some(Goal::Stopped(prompt)) if self.is_owed() => Some(prompt),
            _ => None,
        }
    }

    pub fn begin_run(&mut self) {
        if *self == Self::Running {
            *self = Self::Owed;
        }
    }

    /// If the prompt that takes the goal up has no effect, the goal is left stopped.
    pub fn note_taken_up(&mut self) {
        *self = Self::Running;
    }

    /// A person has typed, prompted the agent or ended its turn.
    pub fn note_person(&mut self) {
        if self.is_owed() {
            *self = Self::LeftStopped;
        }
    }

    /// Follows the goal, and asks for it to be taken up once the run is over its trouble and at its prompt.
    /// `has_declined` says that sheepdog has declined a dialog, which ends the turn as an interrupt does.
    pub fn review(&mut self, run: &Subject, has_declined: bool) -> Vec<Finding> {
        let has_trouble = run.trouble().is_some_and(|trouble| trouble != Trouble::OverMemory);
        let is_troubled = has_trouble || run.typing.owes_nudge() || has_declined;
        let is_settled = !run.activity.turns().is_unsettled();
        let is_at_prompt = run.phase().is_idle() && is_settled && !is_troubled && run.failure().is_none();
        let has_person = run.is_person_typing() || run.typing.is_sending();
        *self = match (&run.display().reading().goal, *self) {
            (Some(Goal::Pursued), _) => Self::Running,
            // An error may stop a goal before any snapshot has shown it running.
            (Some(Goal::Stopped(_)), Self::Unseen | Self::Running) => match () {
                () if run.failure().is_some() => Self::Owed,
                // That error may have yet to show.
                () if has_person && !is_settled => *self,
                () if has_person || (is_at_prompt && !run.is_sheepdog_typing()) => Self::LeftStopped,
                () if is_troubled && *self == Self::Running => Self::Owed,
                () => *self,
            },
            (_, unchanged) => unchanged,
        };
        if !is_at_prompt || self.way_back(run).is_none() {
            vec![Finding::Changed(Change::GoalNotDue)]
        } else if run.remedies.is_free() && !run.is_sheepdog_typing() && !run.is_owed_prompt {
            let why = "a trouble or its remedy has stopped its goal";
            vec![Finding::Needs(Plan::ResumeGoal, Case::new("stopped_goal", why))]
        } else {
            Vec::new()
        }
    }
}
