//! What `orphans` shows.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, units, words};

/// A leftover process, or an agent that nobody can reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Orphan {
    pub pid: u32,
    pub agent: Name,
    pub command: String,
    /// How long it has been known to be an orphan.
    #[serde(with = "units::length")]
    #[schema(value_type = f64)]
    pub age: Duration,
    /// The proof that it is the agent's, or why the agent is unreachable.
    pub reason: String,
    pub state: OrphanState,
    /// Why it is spared, or what it waits for.
    pub note: Option<String>,
    #[serde(with = "units::length")]
    #[schema(value_type = f64)]
    pub running_for: Duration,
    /// Resident bytes.
    pub memory: u64,
}

words! {
    OrphanState {
        /// The process is reaped if it stays an orphan.
        Watching = "watching",
        /// The process is reaped only if a person asks.
        Listed = "listed",
        Spared = "spared",
        Reaping = "reaping",
        Reaped = "reaped",
        Failed = "failed",
    }
}

/// `candidates` and `watching` are from the latest sweep. The others are totals since the daemon started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepCounters {
    pub candidates: u64,
    pub watching: u64,
    pub reaped: u64,
    pub failed: u64,
}
