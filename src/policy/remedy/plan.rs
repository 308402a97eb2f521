//! The remedies: the order in which they are tried, what holds each back, what cancels it, and what it does.

use super::Case;
use super::holds::Hold;
use crate::model::{Answerer, Phase, Remedy, Topic, Trouble, text, words};
use crate::policy::FailureKind;
use crate::policy::detect::stall;
use crate::policy::keyboard::{Moves, Purpose};
use crate::policy::lasting::Lasting;
use crate::policy::lifecycle::Intent;
use crate::policy::restart::NextRun;
use crate::policy::run::Run;
use crate::policy::step::{Context, Step};
use crate::policy::subject::Subject;
use crate::protocol::keeper::Command;

words! {
    /// A remedy. The word is how it is stored.
    Plan {
        /// Interrupt the run if it is busy, then ask it to go on.
        Nudge = "nudge",
        /// Have the run try again after a usage limit.
        GoOn = "go_on",
        /// Type the prompt that takes a stopped goal up again.
        ResumeGoal = "resume_goal",
        /// Interrupt the run, and tell it what it repeats.
        Unloop = "unloop",
        /// Interrupt the run, and leave it to a person.
        Halt = "halt",
        /// End a headless run that has given its result.
        Dismiss = "dismiss",
        Restart = "restart",
        RestartWithHandover = "restart_with_handover",
        RestartForMemory = "restart_for_memory",
        /// Send CONT to a process that a signal has stopped.
        Continue = "continue",
        Kill = "kill",
        /// A kill that a person has ordered.
        OrderedKill = "ordered_kill",
        OutOfTime = "out_of_time",
        /// Stop an agent that nobody can reach.
        Close = "close",
    }
}

/// The remedies for a stall or an API error, from the gentlest. Progress leads back to the first.
mod order {
    use super::Plan::{self, *};

    pub const STALL: &[Plan] = &[Nudge, Restart];
    pub const ERROR: &[Plan] = &[Nudge, Nudge, Nudge, Nudge, Nudge, Restart];
    /// Some CLIs make room when they are next prompted, which would save the history.
    pub const FULL_CONTEXT: &[Plan] = &[Nudge, RestartWithHandover];
    /// The CLI reads its credentials as it starts.
    pub const LOGIN: &[Plan] = &[Restart];

    /// For a stall in a CLI that forgets its turn at an interrupt, and keeps it across a restart.
    pub const WITHOUT_INTERRUPT: &[Plan] = &[Restart];

    pub const ALL: [&[Plan]; 5] = [STALL, ERROR, FULL_CONTEXT, LOGIN, WITHOUT_INTERRUPT];
}

/// Something that happens while a remedy is in hand, and may make it pointless.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Progress,
    ProbeAnswered,
    /// The run is found frozen, and will never do what a gentler remedy waits for.
    Frozen,
    /// A headless run's task has ended on an error, so its exit is judged instead.
    Exiting,
    /// Somebody else has set a run going that had stopped on an error.
    SetGoing,
    /// The run has opened its conversation.
    CameUp,
    LimitMet,
    LimitGone,
    LoopOver,
    GoalNotDue,
    MemoryNotDue,
    CloseNotDue,
    DebuggerFound,
    FirstKeyTyped,
}

/// What it means for the work that a remedy is held back.
enum IfHeld {
    /// The work stands still until a person acts.
    Standstill,
    /// The same only with `recover` off, since a cooldown passes by itself.
    StandstillUnlessCooling,
    Harmless,
}

struct Row {
    /// In the order in which they are tried.
    held_by: &'static [Hold],
    cancelled_by: &'static [Change],
    if_held: IfHeld,
}

impl Plan {
    /// The gentlest remedy that has not been tried yet, for a stall or an API error.
    pub fn next(run: &Subject, trouble: Option<Trouble>) -> Self {
        let order = match run.failure().map(|failure| failure.kind) {
            Some(FailureKind::ContextFull) => order::FULL_CONTEXT,
            Some(FailureKind::Login) => order::LOGIN,
            _ if trouble == Some(Trouble::Errored) => order::ERROR,
            _ if run.activity.has_work_to_lose(run.context) && !run.activity.is_in_tool() => {
                order::WITHOUT_INTERRUPT
            }
            _ => order::STALL,
        };
        let last = order.len() - 1;
        order[if run.context.has_input_box() { run.remedies.nudges().min(last) } else { last }]
    }

    fn row(self) -> Row {
        use Change::*;
        use Hold::*;
        match self {
            Self::Nudge => Row {
                held_by: &[Incident, Debugger, Suspension, Restraint, UnsafeToType],
                cancelled_by: &[Progress, SetGoing, LimitMet, FirstKeyTyped, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::GoOn => Row {
                held_by: &[Debugger, Suspension, Restraint, UnsafeToGoOn],
                cancelled_by: &[Progress, LimitGone, FirstKeyTyped, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::ResumeGoal => Row {
                held_by: &[Debugger, Suspension, Restraint, UnsafeToType],
                cancelled_by: &[GoalNotDue, FirstKeyTyped, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::Unloop => Row {
                held_by: &[Debugger, Suspension, Restraint, UnsafeToInterrupt],
                cancelled_by: &[LoopOver, LimitMet, FirstKeyTyped, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::Halt => Row {
                held_by: &[Debugger, Suspension, Restraint, UnsafeToInterrupt],
                cancelled_by: &[LoopOver, FirstKeyTyped, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::Dismiss => Row {
                held_by: &[Debugger, Suspension, Restraint],
                cancelled_by: &[Progress, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::RestartWithHandover => Row {
                held_by: &[Incident, Debugger, Suspension, Restraint, Person],
                cancelled_by: &[Progress, SetGoing, CameUp, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::Restart => Row {
                held_by: &[Incident, Debugger, Suspension, Restraint, Person],
                cancelled_by: &[Progress, SetGoing, Exiting, Frozen, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::RestartForMemory => Row {
                held_by: &[Debugger, Suspension, Restraint, PersonBeyondLimitMenu],
                cancelled_by: &[MemoryNotDue, Frozen, DebuggerFound],
                if_held: IfHeld::Harmless,
            },
            Self::Continue => Row {
                held_by: &[Debugger, Suspension, Restraint],
                cancelled_by: &[ProbeAnswered, DebuggerFound],
                if_held: IfHeld::Standstill,
            },
            Self::Kill => Row {
                held_by: &[Debugger, Suspension, Restraint, Cooldown],
                cancelled_by: &[ProbeAnswered, DebuggerFound],
                if_held: IfHeld::StandstillUnlessCooling,
            },
            Self::Close => Row {
                held_by: &[Debugger, Suspension, Restraint],
                cancelled_by: &[CloseNotDue, Frozen, DebuggerFound],
                if_held: IfHeld::Harmless,
            },
            Self::OrderedKill | Self::OutOfTime => {
                Row { held_by: &[], cancelled_by: &[], if_held: IfHeld::Harmless }
            }
        }
    }

    pub fn apply(self, why: String, run: &mut Run, lasting: &mut Lasting, step: &mut Step) {
        match self {
            Self::GoOn if let Some(option) = run.activity().display().way_on() => {
                step.record_remedy(Remedy::Continue, why);
                if let Some(question) = run.subject(lasting, step).question() {
                    run.answer(Moves::to_option(option, &question), Answerer::Sheepdog, None, step);
                }
                run.finish_remedy();
            }
            Self::Nudge | Self::GoOn => {
                let mut nudge = lasting.conversation.nudge(step);
                if stall::is_at_input(&run.subject(lasting, step)) {
                    nudge += &format!(" {why}. Nobody can give it any, so find a way that asks for none.");
                }
                let nudge = text::one_line(&nudge);
                run.begin_typing(nudge, Purpose::Remedy { plan: self, why }, step);
            }
            Self::ResumeGoal => {
                if let Some(prompt) = lasting.detectors.goal.way_back(&run.subject(lasting, step)) {
                    run.begin_typing(prompt.into(), Purpose::Remedy { plan: self, why }, step);
                }
            }
            Self::Unloop => {
                if !step.has_input_box() || run.activity().has_work_to_lose(step) {
                    self.note_begun(lasting);
                    return self.apply_without_keys(why, run, lasting, step);
                }
                run.begin_typing(advice(&why, lasting, step), Purpose::Remedy { plan: self, why }, step);
            }
            Self::Halt => {
                let why = format!("{why}, although it was told so");
                if !step.has_input_box() {
                    return self.apply_without_keys(why, run, lasting, step);
                }
                run.halt(why, step);
                if !run.is_typing() {
                    self.note_begun(lasting);
                }
            }
            Self::Dismiss => {
                step.record_remedy(Remedy::Kill, why);
                run.end(Intent::Dismiss, lasting, step);
            }
            Self::Restart | Self::RestartForMemory => {
                run.end(Intent::Recover { next: NextRun::RESUME, why }, lasting, step)
            }
            Self::RestartWithHandover => {
                run.end(Intent::Recover { next: NextRun::WithHandover, why }, lasting, step)
            }
            Self::Continue => {
                step.record_remedy(Remedy::Continue, "a signal had stopped it");
                step.command(Command::Continue { run: run.lifecycle().id().clone() });
                lasting.detectors.probe.note_continued(step.now);
                run.finish_remedy();
            }
            Self::Kill => {
                record_kill(&why, lasting, step);
                run.end(Intent::Recover { next: NextRun::RESUME, why }, lasting, step);
            }
            Self::OrderedKill => {
                record_kill(&why, lasting, step);
                run.end(Intent::Replace { next: NextRun::RESUME, why }, lasting, step);
            }
            Self::OutOfTime => run.end(Intent::OutOfTime { why }, lasting, step),
            Self::Close => run.end(Intent::Close { why }, lasting, step),
        }
    }

    /// What takes the place of a typed remedy, in a run that has no input box or does not act on the keys.
    pub fn apply_without_keys(self, why: String, run: &mut Run, lasting: &mut Lasting, step: &mut Step) {
        match self {
            Self::Unloop | Self::Halt if step.restraint().is_some() => {
                run.propose(self, Case::new("looping", why), step)
            }
            Self::Unloop => {
                let next = NextRun::ResumeWithAdvice(advice(&why, lasting, step));
                lasting.conversation.note_unfinished_work();
                run.end(Intent::Recover { next, why }, lasting, step)
            }
            Self::Halt => run.end(Intent::GiveUp { why }, lasting, step),
            Self::Nudge | Self::GoOn | Self::ResumeGoal => {
                if step.trouble().is_none() {
                    step.find_trouble(Trouble::Stalled, &why);
                }
                lasting.conversation.note_unfinished_work();
                run.propose(Self::Restart, Case::new("stalled", why), step)
            }
            Self::Dismiss
            | Self::Restart
            | Self::RestartWithHandover
            | Self::RestartForMemory
            | Self::Continue
            | Self::Kill
            | Self::OrderedKill
            | Self::OutOfTime
            | Self::Close => self.apply(why, run, lasting, step),
        }
    }

    /// The remedy can no longer be refused. A typed one gets here when the keeper has taken its first key.
    pub fn note_begun(self, lasting: &mut Lasting) {
        if self == Self::Unloop {
            lasting.detectors.loops.note_told();
        } else if self == Self::Halt {
            lasting.detectors.loops.forget_calls();
        } else if self == Self::ResumeGoal {
            lasting.detectors.goal.note_taken_up();
        }
    }

    /// What the remedy does, as `explain` says it.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Nudge | Self::GoOn => "nudge it",
            Self::ResumeGoal => "take its goal up again",
            Self::Unloop => "tell it what it repeats",
            Self::Halt => "leave it to a person",
            Self::Restart | Self::RestartWithHandover | Self::RestartForMemory => "restart it",
            Self::Continue => "continue it",
            Self::Kill | Self::OrderedKill => "kill it",
            Self::Dismiss | Self::OutOfTime | Self::Close => "end it",
        }
    }

    pub fn is_typed(self) -> bool {
        self.is_cancelled_by(Change::FirstKeyTyped)
    }

    /// Whether [`Self::next`] moves on once this remedy has been tried.
    pub(super) fn counts_as_try(self) -> bool {
        order::ALL.iter().any(|order| order.contains(&self))
    }

    /// Whether a person has decided on the remedy, so that nothing holds it back.
    pub fn is_ordered(self) -> bool {
        self.holds().is_empty()
    }

    pub(super) fn holds(self) -> &'static [Hold] {
        self.row().held_by
    }

    pub fn is_cancelled_by(self, change: Change) -> bool {
        self.row().cancelled_by.contains(&change)
    }

    /// `needs_you` is for a standstill that only a person can end, and that they do not know of.
    pub fn topic_when_held(self, context: &Context) -> Topic {
        let is_known = context.is_paused() || context.phase() == Phase::NeedsYou || context.spec().watched;
        let stands_still = match self.row().if_held {
            IfHeld::Standstill => true,
            IfHeld::StandstillUnlessCooling => !context.settings().recover,
            IfHeld::Harmless => false,
        };
        if stands_still && !is_known { Topic::NeedsYou } else { Topic::Trouble }
    }
}

fn advice(why: &str, lasting: &Lasting, step: &Step) -> String {
    let advice = format!(
        "You are in a loop: {why}. Do not repeat it; try another way, or stop and say what is in the way."
    );
    text::one_line(&lasting.conversation.with_reminder(&advice, step))
}

fn record_kill(why: &str, lasting: &mut Lasting, step: &mut Step) {
    lasting.detectors.probe.note_kill(step.now, step.wall);
    step.record_remedy(Remedy::Kill, why);
}
