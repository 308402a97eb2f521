//! What ties an agent to a person: the terminal that ran it, or the process that owns it.
//!
//! One that has lost its tether is unreachable. After a while, and never in a turn, it is closed.

use serde::{Deserialize, Serialize};

use super::Moment;
use super::ladder::Plan;
use super::life::{Life, Step};
use super::run::Run;
use crate::model::{Fact, LostTerminal, Phase, Trouble, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tether {
    /// As of the latest snapshot.
    pub viewers: Option<usize>,
    /// A person detached on purpose, so from then on it belongs to no terminal.
    pub released: bool,
    pub owner_gone: bool,
    /// Since when it has been unreachable, or was last claimed.
    pub lost_at: Option<Moment>,
    /// A person has asked for it to be closed without the wait.
    pub hurried: bool,
}

impl Tether {
    /// Whoever still gives it orders can reach it, so its clock starts again.
    pub fn claim(&mut self, now: Moment) {
        (self.lost_at, self.hurried) = (self.lost_at.map(|_| now), false);
    }
}

impl Life {
    pub fn why_unreachable(&self) -> Option<&'static str> {
        let belongs_to_terminal = self.spec.foreground.is_some()
            && !self.tether.released
            && self.settings().on_lost_terminal == LostTerminal::Close;
        match self.tether.viewers {
            Some(1..) => None,
            _ if self.tether.owner_gone => Some("its owner has exited"),
            Some(0) if belongs_to_terminal => Some("its terminal went away without a detach"),
            _ => None,
        }
    }

    pub fn close_due(&self) -> Option<Moment> {
        match self.tether.lost_at? {
            lost_at if self.tether.hurried => Some(lost_at),
            lost_at => Some((lost_at + self.house.orphan_age?).max(self.house.first_sweep)),
        }
    }

    pub fn command_line(&self) -> String {
        text::cut(&text::one_line(&self.spec.command.join(" ")), 200)
    }
}

impl Run {
    pub fn pid(&self) -> u32 {
        self.process.as_ref().map_or(0, |process| process.pid)
    }

    /// Whether closing it would cut no turn short. Waiting out a limit or an error is part of a turn;
    /// waiting for a person who cannot come is not.
    pub fn is_between_turns(&self, life: &Life) -> bool {
        match life.phase {
            // It is about to exit by itself, with its own result.
            _ if life.traits.headless && !self.vitals.takes_input => false,
            _ if self.looks_busy() == Some(true) => false,
            Phase::Idle | Phase::NeedsYou => matches!(life.trouble, None | Some(Trouble::OverMemory)),
            // A generic agent that reports nothing has no turns to finish.
            Phase::Working => !life.traits.converses && self.vitals.status.is_none(),
            _ => false,
        }
    }

    pub fn mind_tether(&mut self, step: &mut Step) {
        let why = step.life.why_unreachable();
        match (why, step.life.tether.lost_at) {
            (Some(_), None) => {
                step.life.tether.lost_at = Some(step.now);
                step.record(Fact::OrphanFound {
                    pid: self.pid(),
                    command: step.life.command_line(),
                    spared: None,
                });
            }
            (None, Some(_)) => (step.life.tether.lost_at, step.life.tether.hurried) = (None, false),
            _ => {}
        }
        let is_due =
            step.life.close_due().is_some_and(|due| due <= step.now) && self.is_between_turns(step.life);
        match why.filter(|_| is_due && self.typing.is_done()) {
            Some(why) if self.ladder.pending.is_none() => {
                self.propose(Plan::Close, "unreachable", why.into(), false, step)
            }
            Some(_) => {}
            None => _ = self.ladder.pending.take_if(|pending| pending.plan == Plan::Close),
        }
    }
}
