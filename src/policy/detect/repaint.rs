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
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default)]
pub enum Repaint {
    #[default]
    Needless,
    Wanted {
        since: Moment,
    },
    /// It is not asked for again until the screen has been readable.
    Asked,
}

impl Repaint {
    pub fn due(self, run: &Subject) -> Option<Moment> {
        let Self::Wanted { since } = self else { return None };
        let unattended_from = run.display().keys_at().map(|at| at + run.settings().typing_quiet);
        Some((since + PATIENCE).max(unattended_from.unwrap_or_default()))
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

    pub fn note_asked(&mut self) {
        *self = Self::Asked;
    }
}
