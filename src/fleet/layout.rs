//! What is kept on the servers, and under which names. Hosts of different releases share it, so it
//! only gains optional fields.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::bus::Message;
use crate::model::{Name, units};

/// The stream of events. A message is the next few of one host, as JSON lines.
pub const EVENTS: &str = "SHEEPDOG_EVENTS";
pub const ALL_EVENTS: &str = "sheepdog.events.*";
pub const MOST_IN_MESSAGE: usize = 500;

/// The stream behind the key-value bucket `sheepdog`.
pub const STATUS: &str = "KV_sheepdog";
pub const ALL_STATUS: &str = "$KV.sheepdog.>";
pub const ALL_PULSES: &str = "$KV.sheepdog.pulse.*";

/// A host that has not been heard for this long is forgotten.
pub const STATUS_KEPT: Duration = Duration::from_hours(30 * 24);

/// A reader writes an empty value to this key, and learns the server's time from the message's timestamp.
pub const CLOCK: &str = "$KV.sheepdog.clock";

pub fn events_of(host: &Name) -> String {
    format!("sheepdog.events.{host}")
}

pub fn pulse_of(host: &Name) -> String {
    format!("$KV.sheepdog.pulse.{host}")
}

pub fn roster_of(host: &Name) -> String {
    format!("$KV.sheepdog.agents.{host}")
}

pub fn alarm_of(host: &Name) -> String {
    format!("$KV.sheepdog.alarm.{host}")
}

/// The host that any of those subjects is about.
pub fn host_in(subject: &str) -> Option<Name> {
    subject.rsplit('.').next()?.parse().ok()
}

/// A host's heartbeat. Publishing it also claims the host's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    /// A random id for each daemon, so that a copy of a home cannot pass for the original.
    pub daemon: String,
    pub version: String,
    /// The host's own time. Compared with the server's timestamp, it gives the host's clock skew.
    pub clock: Timestamp,
    #[serde(with = "units::length")]
    pub unreachable_after: Duration,
    /// The host has left on purpose, so its silence raises no alert.
    pub has_left: bool,
}

impl Pulse {
    /// The time between two pulses. Several may be lost before the host counts as unreachable.
    pub fn interval(unreachable_after: Duration) -> Duration {
        (unreachable_after / 6).min(Duration::from_secs(10))
    }
}

/// A host's agents.
#[derive(Serialize, Deserialize)]
pub struct Roster<Agent> {
    pub agents: Vec<Agent>,
    /// How many more did not fit.
    pub left_out: usize,
}

/// Says who is to raise the one alert about a silent host.
#[derive(Serialize, Deserialize)]
pub struct Alarm {
    /// The revision of the last pulse before the silence.
    pub pulse: u64,
    pub by: Name,
    /// The id of the alert's event.
    pub event: String,
    pub is_raised: bool,
}

impl Message {
    /// The message's age when the server's clock says `now`.
    pub fn age(&self, now: Timestamp) -> Duration {
        now.duration_since(self.time).max(SignedDuration::ZERO).unsigned_abs()
    }

    /// The lines of a message of events.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.payload.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).take(MOST_IN_MESSAGE)
    }
}
