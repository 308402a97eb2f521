//! Reading the log for a report.

use anyhow::Result;
use jiff::Timestamp;

use super::{COLUMNS, Store, event};
use crate::model::Event;

impl Store {
    /// Passes on, one at a time and in order, every event from `since` on, and the few from before
    /// that say how things stood then: troubles, incidents, and each agent's last phase.
    pub fn each_since(&self, since: Timestamp, mut take: impl FnMut(&Event)) -> Result<()> {
        let mut query = self.connection.prepare(&format!(
            "SELECT {COLUMNS} FROM events
             WHERE time >= ?1
                OR type IN ('trouble.found', 'trouble.cleared', 'evidence', 'remedy',
                            'incident.opened', 'incident.closed')
                OR seq IN (SELECT max(seq) FROM events NOT INDEXED
                           WHERE type = 'phase' AND time < ?1 GROUP BY agent)
             ORDER BY seq"
        ))?;
        for event in query.query_map([since.as_millisecond()], event)? {
            take(&event?);
        }
        Ok(())
    }
}
