//! What only looking at a run's processes can tell: their memory, and whether an answer is arriving.

use std::time::{Duration, Instant};

use super::Keeper;
use crate::process::reason_to_spare;
use crate::sys::inspect::{self, Object, Sockets, Tcp, TcpState};
use crate::sys::process;

/// The time between two readings that a decision may rest on,
const CLOSELY: Duration = Duration::from_secs(2);
/// and between two that are only shown.
const LOOSELY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Gauges {
    pub due: Option<Instant>,
    weighed_at: Option<Instant>,
}

impl Keeper {
    /// Plans a reading. Unless a decision rests on them only activity does, so an idle agent costs nothing.
    pub(super) fn plan_reading(&mut self) {
        let soon = Instant::now() + CLOSELY;
        let not_before = self.gauges.weighed_at.filter(|_| !self.is_watched_closely()).map(|at| at + LOOSELY);
        let due = not_before.map_or(soon, |at| at.max(soon));
        self.gauges.due = Some(self.gauges.due.map_or(due, |planned| planned.min(due)));
    }

    fn is_watched_closely(&self) -> bool {
        self.keeper_settings.weighs || self.run.as_ref().is_some_and(|run| run.transcript.is_some())
    }

    pub(super) fn read_gauges(&mut self, now: Instant) {
        let Some(run) = self.run.as_mut().filter(|run| run.exit.is_none()) else { return };
        let is_new = run.vitals.memory == 0;
        let weighs = self.keeper_settings.weighs
            || is_new
            || self.gauges.weighed_at.is_none_or(|at| now - at >= LOOSELY);
        let mut sockets = run.transcript.is_some().then(Sockets::default);
        let (mut memory, mut is_receiving) = (0, false);
        process::descendants(std::process::id(), |found| {
            // What would outlive a restart is left out, since a restart could not help.
            let is_errand = self.errands.iter().any(|errand| errand.pid == found.pid());
            let is_spared = || reason_to_spare(found, &self.keeper_settings.keep).is_some();
            let counts = found.is(&run.process) || !(is_errand || is_spared());
            memory += if counts && weighs { found.share_of_memory() } else { 0 };
            is_receiving =
                is_receiving || (counts && sockets.as_mut().is_some_and(|it| receives(found.pid(), it)));
            counts
        });
        run.vitals.received += u64::from(is_receiving);
        if weighs {
            (run.vitals.memory, self.gauges.weighed_at) = (memory, Some(now));
        }
        if weighs || is_receiving {
            self.uplink.note_change();
        }
        if self.is_watched_closely() {
            self.plan_reading();
        }
    }
}

fn receives(pid: u32, sockets: &mut Sockets) -> bool {
    inspect::descriptors(pid, sockets).iter().any(|descriptor| match &descriptor.object {
        Object::Tcp(tcp) => is_receiving(tcp, inspect::SEES_SILENCE),
        _ => false,
    })
}

/// Where silence cannot be seen, any open connection may be bringing an answer.
fn is_receiving(tcp: &Tcp, sees_silence: bool) -> bool {
    match tcp.silence {
        Some(silence) => !tcp.unanswered && silence < CLOSELY.as_secs_f64(),
        None => !sees_silence && tcp.state == TcpState::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_connection_counts_as_receiving_only_where_silence_cannot_be_seen() {
        let end = ([127, 0, 0, 1], 443).into();
        let tcp = |state, silence| Tcp {
            state,
            local: end,
            peer: end,
            unread: 0,
            unsent: 0,
            silence,
            unanswered: false,
        };
        assert!(is_receiving(&tcp(TcpState::Open, None), false));
        assert!(!is_receiving(&tcp(TcpState::Listening, None), false));
        assert!(!is_receiving(&tcp(TcpState::Open, None), true));
        assert!(!is_receiving(&tcp(TcpState::Open, Some(60.0)), true));
    }
}
