//! What can hold a remedy back, and when each of those things applies.

use super::Plan;
use crate::model::Phase;
use crate::policy::keyboard::safety;
use crate::policy::lasting::Lasting;
use crate::policy::subject::Subject;
use crate::policy::{CannotType, Moment};

#[derive(Clone, Copy)]
pub enum Hold {
    /// Other agents have the same API trouble, and it is not this one's turn.
    Incident,
    Debugger,
    /// A person has pressed Ctrl-Z.
    Suspension,
    /// The agent is paused or watched, or `recover` is off.
    Restraint,
    /// The last forced kill was too recent.
    Cooldown,
    UnsafeToType,
    /// Typing is unsafe. A run with no input box is not held, because it is ended instead.
    UnsafeToInterrupt,
    /// Typing is unsafe, or somebody is at the keys of a usage limit's menu.
    UnsafeToGoOn,
    /// A question is open, the input box holds a draft, or somebody is typing.
    Person,
    /// Like `Person`, except that a usage limit's menu waits for the reset and not for a person.
    PersonBeyondLimitMenu,
}

pub enum Obstacle {
    /// The hold passes by itself, or a person knows of it.
    Quiet(&'static str),
    WorthTelling(String),
}

/// The obstacles to a plan at present, in the order of its row.
pub fn obstacles(plan: Plan, run: &Subject, lasting: &Lasting) -> impl Iterator<Item = Obstacle> {
    plan.holds().iter().filter_map(move |hold| hold.obstacle(run, lasting))
}

/// The next moment at which a hold may pass by itself.
pub fn next_release(run: &Subject, lasting: &Lasting) -> Option<Moment> {
    let releases = [
        run.display().keys_at().map(|at| at + run.settings().typing_quiet),
        lasting.detectors.probe.cooldown_ends(run.settings()),
        lasting.api.released_at(),
        run.remedies.captures().debugged_until(),
    ];
    releases.into_iter().flatten().filter(|at| *at > run.now).min()
}

impl Hold {
    fn obstacle(self, run: &Subject, lasting: &Lasting) -> Option<Obstacle> {
        let refusal = |result: Result<(), CannotType>| result.err().map(|no| no.why);
        let keys = || run.is_person_typing().then(|| safety::PERSON_IS_TYPING.into());
        let why = match self {
            Self::Incident => {
                let is_held = lasting.api.released_at().is_none_or(|at| run.now < at);
                let why = "other agents have the same trouble, and they are tried in turn";
                return is_held.then_some(Obstacle::Quiet(why));
            }
            Self::Debugger => {
                let seen_at = run.remedies.captures().debugger_seen_at(run.now);
                return seen_at.map(|_| Obstacle::Quiet("a debugger is attached"));
            }
            Self::Suspension => run.display().is_suspended().then(|| "a person has suspended it".into()),
            Self::Restraint => run.context.restraint().map(String::from),
            Self::Cooldown => lasting.detectors.probe.cooldown(run.settings(), run.now),
            Self::UnsafeToInterrupt if !run.context.has_input_box() => None,
            Self::UnsafeToGoOn if run.display().way_on().is_some() => {
                if !run.choosing.is_done() {
                    return Some(Obstacle::Quiet("a person is answering its dialog"));
                }
                keys()
            }
            Self::UnsafeToType | Self::UnsafeToInterrupt | Self::UnsafeToGoOn => {
                match safety::may_type(run) {
                    Ok(()) if run.is_sheepdog_typing() => {
                        return Some(Obstacle::Quiet(safety::SHEEPDOG_IS_TYPING));
                    }
                    // With hooks, the turns of a goal may follow so closely that one is always closing.
                    Ok(())
                        if run.activity.turns().closing_due().is_some()
                            && !run.activity.hooks().have_come() =>
                    {
                        return Some(Obstacle::Quiet("its turn seems to be over"));
                    }
                    result => refusal(result),
                }
            }
            Self::PersonBeyondLimitMenu
                if run.phase() == Phase::Limited && run.display().dialog().is_some() =>
            {
                keys()
            }
            Self::Person | Self::PersonBeyondLimitMenu => refusal(safety::require_no_person(run)),
        };
        why.map(Obstacle::WorthTelling)
    }
}
