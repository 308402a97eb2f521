//! A run's process, from the launch until it has exited, and why sheepdog is ending it.

use std::time::Duration;

use jiff::Timestamp;

use super::Moment;
use super::record::stored_as;
use super::restart::NextRun;
use crate::model::{Exit, Identity, Phase, RunId};

/// An exit this soon after a person's key is that person's doing.
const QUIT_WINDOW: Duration = Duration::from_secs(5);

/// How much longer than `stop_timeout` a keeper may take to end a run.
const KEEPER_PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct Lifecycle {
    id: RunId,
    launched: Moment,
    origin: Origin,
    process: Option<Identity>,
    intent: Option<Intent>,
    /// Nobody had been typing when sheepdog decided to end the run.
    was_unattended: bool,
    end: Option<End>,
    /// Since when the keeper has been ending the run.
    ending_since: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// A person's command, which is waiting to hear whether the program could be executed.
    Command,
    Restart,
}

/// Why sheepdog is ending a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Stop {
        why: String,
    },
    /// A person wants another run at once, outside the budget.
    Replace {
        next: NextRun,
        why: String,
    },
    /// The machine was restarted. Another run starts at once, with what is left of the time and the budget.
    Revive {
        why: String,
    },
    /// A remedy. The `restart` setting and the budget decide on it as they do on a crash.
    Recover {
        next: NextRun,
        why: String,
    },
    /// Nobody can reach the agent.
    Close {
        why: String,
    },
    OutOfTime {
        why: String,
    },
    GiveUp {
        why: String,
    },
    /// A headless run has given its result, and is judged as if it had exited by itself.
    Dismiss,
    /// The run's task is over. Another task or the agent's end follows.
    Retire,
    /// The agent has reached a bound, and ends in this phase.
    Finish {
        phase: Phase,
        why: String,
    },
}

/// How a run's main process ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct End {
    pub exit: Exit,
    /// A person had typed just before.
    pub after_keys: bool,
    /// The run had taken piped input.
    pub fed: bool,
    /// When it ended, if the keeper has said.
    pub at: Option<Timestamp>,
}

stored_as!(struct Lifecycle => Lifecycle {
    id, launched, origin, process, intent, was_unattended, end, ending_since,
});
stored_as!(enum Origin => Origin { Command, Restart });
stored_as!(enum Intent => Intent {
    Stop { why }, Replace { next, why }, Revive { why }, Recover { next, why }, Close { why },
    OutOfTime { why }, GiveUp { why }, Dismiss, Retire, Finish { phase, why },
});
stored_as!(struct End => End { exit, after_keys, fed, at });

impl End {
    pub fn new(exit: Exit, since_keys: Option<Duration>, fed: bool, at: Option<Timestamp>) -> Self {
        Self { exit, after_keys: since_keys.is_some_and(|since| since <= QUIT_WINDOW), fed, at }
    }

    /// Whether a person's keys can account for the exit. No key causes a kill or a fault.
    pub fn is_by_keys(self) -> bool {
        self.after_keys && !self.exit.is_violent()
    }
}

impl Lifecycle {
    pub fn new(id: RunId, origin: Origin, now: Moment) -> Self {
        Self {
            id,
            launched: now,
            origin,
            process: None,
            intent: None,
            was_unattended: false,
            end: None,
            ending_since: None,
        }
    }

    /// The same process and ending, as if sheepdog had only now come upon the run.
    pub fn as_joined(&self, now: Moment) -> Self {
        Self { launched: now, origin: Origin::Restart, was_unattended: false, ..self.clone() }
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Since when the run has been known to be ending.
    pub fn ending_since(&self) -> Option<Moment> {
        self.ending_since
    }

    pub fn launched(&self) -> Moment {
        self.launched
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn process(&self) -> Option<&Identity> {
        self.process.as_ref()
    }

    /// 0 before the command is executed, and for a watched agent whose process is not known.
    pub fn pid(&self) -> u32 {
        self.process.as_ref().map_or(0, |process| process.pid)
    }

    pub fn intent(&self) -> Option<&Intent> {
        self.intent.as_ref()
    }

    pub fn end(&self) -> Option<End> {
        self.end
    }

    /// Whether the run has exited or sheepdog has decided to end it.
    pub fn is_ending(&self) -> bool {
        self.intent.is_some() || self.end.is_some()
    }

    /// Whether the command has been executed and the run is not ending.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && !self.is_ending()
    }

    /// Whether a person's keys ended the run while sheepdog was ending it too. The keys of someone who was
    /// already hammering at a hang do not count.
    pub fn was_quit_meanwhile(&self) -> bool {
        self.was_unattended && self.end.is_some_and(End::is_by_keys)
    }

    pub fn keeper_due(&self, stop_timeout: Duration) -> Option<Moment> {
        Some(self.ending_since? + stop_timeout + KEEPER_PATIENCE)
    }

    pub fn note_executed(&mut self, process: Identity) {
        self.process = Some(process);
    }

    /// False if an earlier intent stands. A person's stop or restart overrides any other, and only those two
    /// override each other.
    pub fn intend(&mut self, intent: Intent, is_unattended: bool, now: Moment) -> bool {
        let is_taken =
            self.intent.is_none() || matches!(intent, Intent::Stop { .. } | Intent::Replace { .. });
        if is_taken {
            self.intent = Some(intent);
            self.was_unattended = is_unattended;
            self.ending_since = Some(now);
        }
        is_taken
    }

    /// False if the end was known already.
    pub fn note_end(&mut self, end: End, now: Moment) -> bool {
        let is_news = self.end.is_none();
        if is_news {
            self.end = Some(end);
            self.ending_since = Some(now);
        }
        is_news
    }

    /// A person's quit has crossed a remedy on its way, and the quit wins.
    pub fn drop_remedy(&mut self) {
        self.intent.take_if(|intent| matches!(intent, Intent::Recover { .. }));
    }

    pub fn stop_waiting_for_keeper(&mut self) {
        self.ending_since = None;
    }
}
