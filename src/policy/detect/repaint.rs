//! Having a CLI draw its screen afresh, once other output has made that unreadable.
//!
//! A warning on stderr or a background job may write over the input box. Most CLIs draw only what they think
//! has changed, so the damage would last until their terminal is resized.

use std::time::Duration;

use crate::model::{Phase, Probe};
use crate::policy::Moment;
use crate::policy::remedy::Plan;
use crate::policy::subject::Subject;

/// A screen may be half drawn for this long.
const HALF_DRAWN: Duration = Duration::from_secs(2);

/// How long a CLI may take to draw its screen afresh.
const DRAWING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default)]
pub enum Repaint {
    #[default]
    Needless,
    Wanted {
        since: Moment,
    },
    Asked {
        at: Moment,
    },
    /// It has not helped, and is not asked for again until the screen has been readable.
    Failed,
}

impl Repaint {
    pub fn due(self, run: &Subject) -> Option<Moment> {
        let unattended_from = run.display().keys_at().map(|at| at + run.settings().typing_quiet);
        match self {
            Self::Wanted { since } => Some((since + HALF_DRAWN).max(unattended_from.unwrap_or_default())),
            Self::Asked { at } => Some(at + DRAWING),
            Self::Needless | Self::Failed => None,
        }
    }

    /// Whether the screen is about to become readable, so that nobody need be told that it is not.
    pub fn may_help(self) -> bool {
        matches!(self, Self::Wanted { .. } | Self::Asked { .. })
    }

    pub fn review(&mut self, run: &Subject) {
        let phase = run.phase();
        // The screen of a run that is at work is needed only to type a remedy.
        let is_needed = phase.is_idle()
            || matches!(phase, Phase::Unknown | Phase::Limited)
            || run.remedies.plan().is_some_and(Plan::is_typed);
        let can_draw = run.settings().probe == Probe::Redraw && run.display().vitals().halt.is_none();
        let is_wanted = is_needed && can_draw && run.context.has_screen() && !run.context.is_paused();
        *self = match *self {
            _ if run.display().is_readable() => Self::Needless,
            Self::Needless if is_wanted => Self::Wanted { since: run.now },
            Self::Wanted { .. } if !is_wanted => Self::Needless,
            unchanged => unchanged,
        };
    }

    /// Takes the deadline. True if the CLI is to be asked now.
    pub fn advance(&mut self, now: Moment) -> bool {
        let asks = matches!(self, Self::Wanted { .. });
        *self = if asks { Self::Asked { at: now } } else { Self::Failed };
        asks
    }
}
