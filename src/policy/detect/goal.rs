//! A goal that a trouble or its remedy has stopped. The CLI takes any prompt after that for a single turn.

use super::Finding;
use crate::policy::Goal;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::subject::Subject;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pursuit {
    /// There is no goal, or a person or the model has stopped it.
    #[default]
    None,
    Running,
    /// A trouble, a remedy or a restart has stopped the goal, so sheepdog takes it up again.
    Owed,
}

stored_as!(enum Pursuit => Pursuit { None, Running, Owed });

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

    /// Sheepdog has tried to take the goal up, which it does only once, or a person has taken over.
    pub fn stop_owing(&mut self) {
        if self.is_owed() {
            *self = Self::None;
        }
    }

    /// Follows the goal, and asks for it to be taken up once the run is over its trouble and at its prompt.
    /// `has_declined` says that sheepdog has declined a dialog, which ends the turn as an interrupt does.
    pub fn review(&mut self, run: &Subject, has_declined: bool) -> Vec<Finding> {
        let is_troubled = run.trouble().is_some() || run.typing.owes_nudge() || has_declined;
        let is_settled = !run.activity.turns().is_unsettled();
        let is_at_prompt = run.phase().is_idle() && is_settled && !is_troubled && run.failure().is_none();
        *self = match (&run.display().reading().goal, *self) {
            (Some(Goal::Pursued), _) => Self::Running,
            (Some(Goal::Stopped(_)), _) if run.typing.is_sending() => Self::None,
            (Some(Goal::Stopped(_)), Self::Running) => match () {
                () if run.failure().is_some() => Self::Owed,
                // The error that has stopped the goal may have yet to show.
                () if run.is_person_typing() && !is_settled => Self::Running,
                () if run.is_person_typing() || is_at_prompt => Self::None,
                () if is_troubled => Self::Owed,
                () => Self::Running,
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
