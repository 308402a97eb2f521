//! When an agent is at rest: its turn is over, and nothing but a new prompt would set it going.

use std::time::Duration;

use crate::model::{Outcome, Trouble};
use crate::policy::lasting::Lasting;
use crate::policy::subject::Subject;
use crate::policy::{Goal, Moment};

/// The hook that ends a turn is not final. A Stop hook or a goal that goes on shows within this long.
const QUIET: Duration = Duration::from_millis(1500);

/// A prompt that has begun no turn in this time never will. It may have been a command of the CLI's.
const NO_TURN: Duration = Duration::from_mins(1);

/// From when a live run is at rest, if nothing but time stands in the way. A headless one rests by exiting.
pub fn from(run: &Subject) -> Option<Moment> {
    let waits_until = run.activity.waits().until(run.settings()).unwrap_or_default();
    quiet_from(run).map(|at| at.max(waits_until))
}

/// Whether the turn is over, although the run may be waiting for something that it has left going.
pub fn is_quiet(run: &Subject) -> bool {
    quiet_from(run).is_some_and(|at| at <= run.now)
}

fn quiet_from(run: &Subject) -> Option<Moment> {
    let is_going = !run.context.has_input_box()
        || !run.phase().is_idle()
        || !matches!(run.trouble(), None | Some(Trouble::OverMemory))
        || !run.remedies.is_free()
        || run.is_sheepdog_typing()
        || run.activity.turns().is_unsettled()
        || run.display().reading().goal == Some(Goal::Pursued)
        || run.display().is_suspended();
    (!is_going).then(|| run.activity.clock().since() + QUIET)
}

/// From when the running task's turn counts as over, for a run that is at rest.
pub fn turn_over_from(run: &Subject, lasting: &Lasting) -> Option<Moment> {
    let (conversation, work) = (&lasting.conversation, &lasting.work);
    let has_had_turn = work.rounds.as_ref()?.has_had_turn(conversation.turns_ended());
    let is_interrupted = conversation.last_turn().is_some_and(|turn| turn.outcome == Outcome::Interrupted);
    let is_whole = has_had_turn && !conversation.is_cut_short();
    match from(run)? {
        // A turn that a person has interrupted is theirs to go on with. In the background they may have left.
        at if has_had_turn && is_interrupted && work.questions.has_person() => {
            run.context.spec().foreground.is_none().then(|| at + NO_TURN)
        }
        at if is_whole && (is_interrupted || run.activity.is_end_confirmed(run.context)) => Some(at),
        // A check can tell whether the work is done. Without one, only the end of a turn can.
        at => (is_whole || work.queue.running()?.done_when.is_some()).then(|| at + NO_TURN),
    }
}
