//! Judging the end of a run: what is a quit, what is a crash, and what rules a restart out.

use std::time::Duration;

use super::{Conversation, NextRun};
use crate::model::{Exit, Outcome, Phase, Restart, Trouble};
use crate::policy::lasting::Lasting;
use crate::policy::lifecycle::End;
use crate::policy::step::Context;
use crate::policy::subject::Subject;
use crate::policy::{Failure, FailureKind};

/// A CLI that is told to end has exited within this long of reporting its turn as interrupted.
const INTERRUPT_TO_EXIT: Duration = Duration::from_secs(10);

pub enum Verdict {
    Final(Phase, String),
    Again {
        next: NextRun,
        why: String,
        trouble: Option<Trouble>,
    },
    /// A headless run has exited at a usage limit.
    Limited(Failure),
    /// A CLI that has worked before has exited at once.
    CannotStart {
        why: String,
        /// The CLI may be sound, and only unable to open the conversation.
        may_be_refusal: bool,
    },
}

/// Judges an exit that sheepdog did not bring about.
pub fn of_exit(run: &Subject, exit: Exit, lasting: &Lasting) -> Verdict {
    let context = run.context;
    let why = format!("it {exit}");
    if run.activity.has_quit() {
        return Verdict::Final(Phase::Stopped, "a person quit it".into());
    }
    if (End { exit, ..run.lifecycle.end().unwrap_or_default() }).is_by_keys() {
        let phase = if exit.is_success() { Phase::Done } else { Phase::Stopped };
        return Verdict::Final(phase, format!("{why} at a person's keys"));
    }
    if let Some(failure) = run.activity.turns().failure().filter(|_| context.is_headless() && exit.is_own()) {
        return of_api_error(failure, run.may_retry_login);
    }
    if let Some(verdict) =
        lasting.attempt.as_ref().and_then(|it| it.verdict(run, exit, &lasting.conversation))
    {
        return verdict;
    }
    // Some CLIs exit 0 at a signal from outside.
    if exit.is_success() && context.has_input_box() && lasting.conversation.is_cut_short() {
        let why = format!("{why} in the middle of a turn");
        return Verdict::Again { next: lasting.next_run(), why, trouble: Some(Trouble::Crashed) };
    }
    // A restart would only meet the same hook, or undo somebody's signal.
    let is_own_exit = context.is_headless() && run.lifecycle.intent().is_none();
    if exit.is_success() && is_own_exit && run.activity.lacks_answer(context) {
        let why = format!("{why} with its turn unfinished, as when a hook refuses the prompt");
        return Verdict::Final(Phase::Failed, format!("{why}; {}", advice_to_read_logs(context)));
    }
    if exit.is_success() {
        let next = if context.is_headless() { NextRun::FromScratch } else { NextRun::RESUME };
        return match run.settings().restart {
            Restart::Always => Verdict::Again { next, why, trouble: None },
            _ => Verdict::Final(Phase::Done, why),
        };
    }
    let has_never_opened = lasting.attempt.is_some() && !lasting.conversation.is_command_sound();
    if context.converses() && exit.is_own() && has_never_opened {
        Verdict::Final(
            Phase::Failed,
            format!("{why} before its conversation began; {}", advice_to_read_logs(context)),
        )
    } else if context.is_headless() && exit.is_own() {
        // The CLI's own result stands. A restart would renew a spending cap that it may just have hit.
        Verdict::Final(Phase::Failed, why)
    } else {
        Verdict::Again { next: lasting.next_run(), why, trouble: Some(Trouble::Crashed) }
    }
}

fn advice_to_read_logs(context: &Context) -> String {
    format!("`sheepdog logs {}` shows what it said", context.spec().name)
}

/// Whether the last turn was interrupted by whatever ended the run. A CLI that gets TERM from outside may report
/// the same interrupt as for a person's key.
pub fn was_interrupted_by_its_end(run: &Subject, conversation: &Conversation) -> bool {
    let is_interrupted = conversation.last_turn().is_some_and(|turn| turn.outcome == Outcome::Interrupted);
    let is_recent = run.activity.interrupted_at().is_some_and(|at| run.now - at <= INTERRUPT_TO_EXIT);
    let by_person = run.is_person_typing() || run.lifecycle.end().is_some_and(|end| end.after_keys);
    // A daemon that was away has not seen a person's keys, and hears the interrupt only with the exit.
    let is_quiet_exit =
        run.display().is_seen() && run.lifecycle.end().is_some_and(|end| end.exit.is_success());
    is_interrupted
        && is_recent
        && is_quiet_exit
        && !by_person
        && run.lifecycle.intent().is_none()
        && !run.activity.has_quit()
}

/// Judges a headless run's own exit when an API error was behind it.
fn of_api_error(failure: &Failure, may_retry_login: bool) -> Verdict {
    let again = |next| Verdict::Again { next, why: failure.clause(), trouble: Some(Trouble::Errored) };
    match failure.kind {
        FailureKind::Transient => again(NextRun::RESUME),
        FailureKind::ContextFull => again(NextRun::WithHandover),
        FailureKind::Limit => Verdict::Limited(failure.clone()),
        FailureKind::Login if may_retry_login => again(NextRun::RESUME),
        FailureKind::Login | FailureKind::NeedsPerson => {
            Verdict::Final(Phase::Failed, failure.message.clone())
        }
    }
}

/// Why no such run may carry this one on, if none may.
pub fn objection(run: &Subject, next: &NextRun, lasting: &Lasting) -> Option<&'static str> {
    object(next, run.activity.progress().has_spent(), lasting, run.context)
}

/// The same for another round, after a run that has done its turn and exited.
pub fn objection_to_resuming(lasting: &Lasting, context: &Context) -> Option<&'static str> {
    object(&NextRun::RESUME, true, lasting, context)
}

fn object(next: &NextRun, has_spent: bool, lasting: &Lasting, context: &Context) -> Option<&'static str> {
    let traits = context.traits();
    // Of a stream of prompts, there is no telling which were taken from the pipe and which were answered.
    let keeps_input =
        *next != NextRun::WithHandover && lasting.conversation.can_resume(context) && !traits.streams_input;
    if lasting.budget.was_fed() && !keeps_input {
        Some("the input that was piped to it cannot be given again")
    } else if traits.capped && !next.starts_over() {
        lasting.work.spending.rest_of(traits.cap, has_spent).err()
    } else {
        None
    }
}

/// Decides whether a restart resumes or starts fresh, or says why there can be none.
pub fn weigh_restart(
    run: &Subject,
    mut next: NextRun,
    mut why: String,
    lasting: &mut Lasting,
) -> Result<(NextRun, String), String> {
    // A long turn that was getting somewhere is not failing, however often it is cut short.
    let worked_for = run.activity.progress().at().map(|at| at - run.lifecycle.launched());
    // Nor is one whose stall another CLI would have got over with an interrupt.
    let replaces_interrupt = run.trouble() == Some(Trouble::Stalled)
        && run.context.has_input_box()
        && run.context.traits().forgets_prompt
        && run.activity.transcript().has_output();
    if replaces_interrupt || worked_for.is_some_and(|length| length >= run.settings().restart_window) {
        lasting.budget.note_success();
    }
    let is_suspect = is_conversation_suspect(run, lasting);
    if matches!(next, NextRun::Resume(_)) && is_suspect && lasting.budget.is_resuming_futile() {
        next = NextRun::WithHandover;
        why = format!("{why}, with no turn completed since its last restart");
    }
    if let Some(objection) = objection(run, &next, lasting) {
        return Err(format!("{why}, and {objection}"));
    }
    let budget = &mut lasting.budget;
    if next == NextRun::WithHandover {
        if budget.has_started_fresh() {
            return Err(format!("{why}; a fresh start did not help"));
        }
        budget.spend_fresh_start();
    }
    if is_suspect {
        budget.note_fruitless();
    }
    if run.failure().is_some_and(|failure| failure.kind == FailureKind::Login) {
        budget.set_retried_login(true);
    }
    Ok((next, why))
}

/// Whether the run's end may be the fault of something in its conversation.
fn is_conversation_suspect(run: &Subject, lasting: &Lasting) -> bool {
    let has_hung = run.lifecycle.intent().is_some() && run.trouble() != Some(Trouble::OverMemory);
    let is_api_down = lasting.api.is_in_incident()
        || (run.context.is_headless() && run.trouble() == Some(Trouble::Errored));
    run.context.converses() && (lasting.conversation.is_cut_short() || has_hung) && !is_api_down
}
