//! How far the running task has got. A round is a turn, its check, and a look at the files.

use std::time::Duration;

use crate::model::units::show_length;
use crate::model::{CheckResult, Settings, Task, TaskState, text};
use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::policy::{Action, Files, Moment, Survey};
use crate::protocol::keeper::{CheckOrder, CheckOutcome, Command, KeeperSettings, Workplace};

/// After so many rounds running that change neither the files nor the failure, more would not help.
const MOST_UNCHANGED: u32 = 2;

/// A check that is cut off this often, as by a kill of its keeper, may be doing that itself.
const MOST_LOST: u32 = 5;

/// How much longer than its limits a keeper may take to report on a check.
const KEEPER_PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct Rounds {
    next: Next,
    /// The task's round when a person last set it going, from which `done_rounds` counts.
    first_round: u32,
    /// How many turns the agent had ended when this round began, and when the round was last judged.
    turns_before: u64,
    turns_judged: u64,
    lost_checks: u32,
    history: History,
    wants_survey: bool,
    /// The ticket of the survey under way. A new daemon has none, and so asks again.
    survey: Option<u64>,
}

/// What the round is waiting for.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Turn,
    Check {
        ticket: u64,
        since: Moment,
    },
    /// The check has failed. A survey will show whether another round is worth having.
    Survey,
    /// The task is not done, and the agent is to be told so.
    FollowUp,
    /// The task is over, and is logged once a survey has found its changes.
    End {
        state: TaskState,
        why: Option<String>,
    },
}

/// What the earlier rounds have left.
#[derive(Clone, Debug, Default)]
struct History {
    /// The commit that was checked out when the task began.
    base: Option<String>,
    /// Digests of the files and of the failure.
    files: Option<u64>,
    failure: Option<u64>,
    unchanged: u32,
}

stored_as!(struct Rounds => Rounds {
    next, first_round, turns_before, turns_judged, lost_checks, history, wants_survey,
} without { survey });
stored_as!(enum Next => RoundNext { Turn, Check { ticket, since }, Survey, FollowUp, End { state, why } });
stored_as!(struct History => RoundHistory { base, files, failure, unchanged });

impl Rounds {
    pub(super) fn new(round: u32, turns: u64) -> Self {
        Self {
            next: Next::Turn,
            first_round: round,
            turns_before: turns,
            turns_judged: turns,
            lost_checks: 0,
            history: History::default(),
            wants_survey: true,
            survey: None,
        }
    }

    pub fn next(&self) -> &Next {
        &self.next
    }

    pub fn awaits_turn(&self) -> bool {
        self.next == Next::Turn
    }

    pub fn is_checking(&self) -> bool {
        matches!(self.next, Next::Check { .. })
    }

    pub fn is_surveying(&self) -> bool {
        self.wants_survey
    }

    pub fn has_survey_to_ask_for(&self) -> bool {
        self.wants_survey && self.survey.is_none()
    }

    pub fn has_had_turn(&self, turns: u64) -> bool {
        turns > self.turns_before
    }

    pub fn has_rounds_left(&self, task: &Task, settings: &Settings) -> bool {
        task.rounds + 1 - self.first_round < settings.done_rounds.get()
    }

    /// When a check that its keeper has not reported on counts as lost.
    pub fn check_due(&self, settings: &Settings) -> Option<Moment> {
        let Next::Check { since, .. } = self.next else { return None };
        Some(since + settings.done_timeout? + settings.stop_timeout + KEEPER_PATIENCE)
    }

    pub fn ask_for_survey(&mut self, task: &Task, place: Workplace, step: &mut Step) {
        let ticket = step.ticket();
        self.survey = Some(ticket);
        let since = task.started_at.unwrap_or(step.wall);
        let place = Workplace { since: Some(since), ..place };
        let survey =
            Survey { place, base: self.history.base.clone(), since, has_check: task.done_when.is_some() };
        step.act(Action::Survey { ticket, survey });
    }

    /// The round's turn is over. Runs the check, if the task has one.
    pub fn judge(&mut self, task: &Task, place: Workplace, turns: u64, step: &mut Step) {
        self.turns_judged = turns;
        let Some((line, run)) = task.done_when.clone().zip(step.run_id().cloned()) else {
            self.next = Next::FollowUp;
            return;
        };
        let (ticket, place) = (step.ticket(), Workplace { since: task.started_at, ..place });
        self.next = Next::Check { ticket, since: step.now };
        let (timeout, keeper_settings) =
            (step.settings().done_timeout, KeeperSettings::from(step.settings()));
        step.command(Command::Check(Box::new(CheckOrder {
            ticket,
            run,
            line,
            place,
            timeout,
            keeper_settings,
        })));
    }

    /// Returns the result of a check that has run, if it is the one that is awaited.
    pub fn take_outcome(
        &mut self,
        ticket: u64,
        outcome: CheckOutcome,
        step: &mut Step,
    ) -> Option<CheckResult> {
        if !matches!(self.next, Next::Check { ticket: awaited, .. } if awaited == ticket) {
            return None;
        }
        let result = match outcome {
            CheckOutcome::Exited { code, output } => CheckResult { code: Some(code), output },
            CheckOutcome::TimedOut { output } => CheckResult { code: None, output },
            CheckOutcome::Lost => {
                self.lose_check(step);
                return None;
            }
            CheckOutcome::NotRun(why) => {
                self.next = Next::Turn;
                self.end(TaskState::Failed, Some(format!("its check cannot be run: {why}")), step);
                return None;
            }
        };
        self.lost_checks = 0;
        self.want_survey();
        self.next = match result.code {
            Some(0) => Next::End { state: TaskState::Passed, why: None },
            _ => Next::Survey,
        };
        Some(result)
    }

    /// The check under way, if any, will have no result. It is run again.
    pub fn lose_check(&mut self, step: &mut Step) {
        if self.is_checking() {
            self.next = Next::Turn;
            self.lost_checks += 1;
            if self.lost_checks >= MOST_LOST {
                self.end(TaskState::Failed, Some(format!("its check was cut off {MOST_LOST} times")), step);
            }
        }
    }

    /// False if the survey is not the one that is awaited, or only shows how the task began.
    pub fn take_survey(&mut self, ticket: u64, files: &Files, task: &Task, step: &Step) -> bool {
        if self.survey.take_if(|awaited| *awaited == ticket).is_none() {
            return false;
        }
        self.wants_survey = false;
        let history = &mut self.history;
        if self.next == Next::Turn && history.files.is_none() {
            history.base.clone_from(&files.head);
            history.files = Some(files.digest.unwrap_or_default());
            return false;
        }
        if self.next == Next::Survey {
            let failure = task.check.as_ref().map(digest_of_failure);
            // With the same files, the first round's failure is the one that there was before.
            let is_same = files.digest.is_some()
                && history.files == files.digest
                && history.failure.is_none_or(|earlier| Some(earlier) == failure);
            history.unchanged = if is_same { history.unchanged + 1 } else { 0 };
            history.files = Some(files.digest.unwrap_or_default());
            history.failure = failure;
            self.next = self.after_failure(task, step.settings());
        }
        true
    }

    fn after_failure(&self, task: &Task, settings: &Settings) -> Next {
        let failure = describe_failure(task, settings);
        let why = if self.history.unchanged >= MOST_UNCHANGED {
            format!("its check {failure}, and two rounds running changed neither the files nor the failure")
        } else if !self.has_rounds_left(task, settings) {
            format!("its check {failure} after {}", text::count(task.rounds as usize, "round"))
        } else {
            return Next::FollowUp;
        };
        Next::End { state: TaskState::Failed, why: Some(why) }
    }

    /// The agent has been told to go on.
    pub fn begin_round(&mut self, turns: u64) {
        self.next = Next::Turn;
        self.turns_before = turns;
    }

    /// The agent is at work, or has ended a turn, that the round's verdict knows nothing of. Returns whether that
    /// turn is a round of its own.
    pub fn follow_turns(&mut self, is_busy: bool, turns: u64, step: &mut Step) -> bool {
        let is_judged = matches!(self.next, Next::Check { .. } | Next::Survey | Next::FollowUp);
        if !is_judged || (!is_busy && turns == self.turns_judged) {
            return false;
        }
        self.cancel_check(step);
        matches!(std::mem::replace(&mut self.next, Next::Turn), Next::Survey | Next::FollowUp)
    }

    /// An end that has been decided on already stands.
    pub fn end(&mut self, state: TaskState, why: Option<String>, step: &mut Step) {
        if !matches!(self.next, Next::End { .. }) {
            self.cancel_check(step);
            self.next = Next::End { state, why };
            self.want_survey();
        }
    }

    /// The agent has been stopped.
    pub(super) fn suspend(&mut self, step: &mut Step) {
        if self.is_checking() {
            self.cancel_check(step);
            self.next = Next::Turn;
        }
        self.history.files.get_or_insert_default();
        self.want_survey();
    }

    pub(super) fn cancel_check(&self, step: &mut Step) {
        if self.is_checking() {
            step.command(Command::CancelCheck);
        }
    }

    pub(super) fn want_survey(&mut self) {
        self.wants_survey = true;
        self.survey = None;
    }
}

/// How the latest check went wrong, to follow "its check".
fn describe_failure(task: &Task, settings: &Settings) -> String {
    match task.check.as_ref().and_then(|check| check.code) {
        Some(code) => format!("exited with code {code}"),
        None => format!("did not end within {}", show_length(settings.done_timeout.unwrap_or_default())),
    }
}

/// What the agent is told of a check that has failed.
pub fn feedback(task: &Task, settings: &Settings) -> Option<String> {
    let (line, check) = task.done_when.as_ref().zip(task.check.as_ref())?;
    let failure = describe_failure(task, settings);
    // CLIs attach the file that follows an at sign.
    let output = format!("\n{}", check.output).replace("\n@", "\n\\@").replace(" @", " \\@");
    let output = match check.output.is_empty() {
        true => "It printed nothing.".into(),
        false => format!("The end of its output:\n{output}"),
    };
    Some(format!("The task is not done yet: its check `{line}` {failure}. {output}\n\nMake the check pass."))
}

/// Leaves out the durations and times of day, which differ from one run of a check to the next.
fn digest_of_failure(check: &CheckResult) -> u64 {
    let is_time = |word: &&str| {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        word.starts_with(|c: char| c.is_ascii_digit()) && (word.contains(['.', ':']) || word.ends_with('s'))
    };
    let words: Vec<_> = check.output.split_whitespace().filter(|word| !is_time(word)).collect();
    text::digest(format!("{:?} {}", check.code, words.join(" ")))
}
