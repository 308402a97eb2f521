//! Hosts and their events, as a reader shows them. Scripts read these fields: add, and rename nothing.
//!
//! A host may publish any text and any numbers. They are made safe here.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::bus::Message;
use super::layout::{self, MOST_IN_MESSAGE, Pulse, Roster};
use crate::model::units::show_length;
use crate::model::{AgentView, Event, Name, Phase, State, text, words};

/// A smaller difference between two clocks may be only the time that a message takes.
const IGNORED_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// The year 3000. Later times are clamped to it, so that no sum of times overflows.
const END_OF_TIME: Timestamp = Timestamp::constant(32_503_680_000, 0);

/// An event's `fleet_seq` is its message's revision times this, plus its line.
pub const SEQS_PER_MESSAGE: u64 = 1000;
const _: () = assert!(MOST_IN_MESSAGE as u64 <= SEQS_PER_MESSAGE);

words! {
    Presence {
        Live = "live",
        Unreachable = "unreachable",
        /// Its daemon stopped with no agent running, or it was taken out of the fleet.
        Left = "left",
    }
}

/// Its times, and its agents', are by the reader's clock.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Host {
    pub host: Name,
    pub status: Presence,
    pub last_heard: Timestamp,
    pub version: String,
    /// Unless it is live, those that were running are `stale`, in the phase `unknown`.
    pub agents: Vec<AgentView>,
    /// Agents that did not fit in its message, or that this release cannot read. Null if its list is missing.
    pub left_out: Option<usize>,
    /// Added to one of the host's times, this gives the time by the reader's clock.
    #[serde(skip)]
    skew: SignedDuration,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostEvent {
    /// The event's position among all hosts' events, in the order in which they reached the servers.
    pub fleet_seq: u64,
    pub host: Name,
    /// As its host logged it.
    #[serde(flatten)]
    pub event: Event,
}

/// One moment, by the server's clock and by the reader's.
#[derive(Clone, Copy)]
pub struct Now {
    pub server: Timestamp,
    pub reader: Timestamp,
}

impl Host {
    /// `None` unless `message` holds a pulse.
    pub(super) fn of(message: &Message, roster: Option<&Message>, now: Now) -> Option<Self> {
        let pulse = message.read::<Pulse>()?;
        let age = message.age(now.server);
        let last_heard = clamp_time(now.reader.checked_sub(age).unwrap_or_default());
        let mut host = Self {
            host: layout::host_in(&message.subject)?,
            status: match pulse.has_left {
                true => Presence::Left,
                false if age > pulse.unreachable_after => Presence::Unreachable,
                false => Presence::Live,
            },
            version: text::cut(&text::one_line(&pulse.version), 32),
            agents: Vec::new(),
            left_out: None,
            skew: Some(last_heard.duration_since(pulse.clock))
                .filter(|it| it.abs() > IGNORED_SKEW)
                .unwrap_or_default(),
            last_heard,
        };
        if let Some(roster) =
            roster.and_then(|it| serde_json::from_slice::<Roster<&RawValue>>(&it.payload).ok())
        {
            let readable = roster.agents.iter().filter_map(|agent| serde_json::from_str(agent.get()).ok());
            host.agents = readable.map(|agent| host.localise_agent(agent)).collect();
            host.agents.sort_by(|one, other| one.name.cmp(&other.name));
            host.agents.dedup_by(|one, other| one.name == other.name);
            host.left_out = Some(roster.left_out.saturating_add(roster.agents.len() - host.agents.len()));
        }
        Some(host)
    }

    /// Converts one of the host's times to the reader's clock.
    pub fn local(&self, time: Timestamp) -> Timestamp {
        clamp_time(time.checked_add(self.skew).unwrap_or(time))
    }

    fn localise_agent(&self, mut agent: AgentView) -> AgentView {
        let AgentView { since, reset_at, last_probe, last_reply, last_force_kill, last_turn, .. } =
            &mut agent;
        let turn_end = last_turn.as_mut().map(|turn| &mut turn.ended_at);
        let times =
            [Some(since), last_probe.as_mut(), last_reply.as_mut(), last_force_kill.as_mut(), turn_end];
        times.into_iter().flatten().for_each(|time| *time = self.local(*time));
        // The reset time comes from the model provider's clock, so the host's skew does not apply.
        *reset_at = reset_at.map(clamp_time);
        agent.host = Some(self.host.clone());
        if self.status == Presence::Live || agent.phase.is_final() {
            return agent;
        }
        let host_state = if self.status == Presence::Left { "has left" } else { "is unreachable" };
        AgentView {
            state: State::Stale,
            phase: Phase::Unknown,
            detail: Some(format!("its host {host_state}; last heard as {}", agent.phase)),
            since: self.last_heard,
            trouble: None,
            question: None,
            reset_at: None,
            memory: None,
            ..agent
        }
    }

    /// A warning about the host that its agents' rows cannot show, if there is one.
    pub fn caveat(&self, now: Timestamp) -> Option<String> {
        let host = &self.host;
        let silence =
            Duration::from_secs(now.duration_since(self.last_heard).as_secs().max(0).unsigned_abs());
        match (self.status, self.left_out) {
            (Presence::Unreachable, _) => {
                Some(format!("{host} is unreachable: it was last heard {} ago", show_length(silence)))
            }
            (Presence::Left, _) | (Presence::Live, Some(0)) => None,
            (Presence::Live, None) => Some(format!("{host} has no list of agents that can be read")),
            (Presence::Live, Some(more)) => {
                Some(format!("{host} has {} that cannot be shown", text::count(more, "more agent")))
            }
        }
    }
}

impl HostEvent {
    /// Those lines of a message that are events.
    pub(super) fn all_in(message: &Message) -> impl Iterator<Item = Self> {
        let host = layout::host_in(&message.subject);
        message.lines().zip(message.revision.saturating_mul(SEQS_PER_MESSAGE)..).filter_map(
            move |(line, fleet_seq)| {
                let mut event: Event = serde_json::from_slice(line).ok()?;
                event.time = clamp_time(event.time);
                event.r#type = text::cut(&text::one_line(&event.r#type), 40);
                Some(Self { fleet_seq, host: host.clone()?, event })
            },
        )
    }
}

fn clamp_time(time: Timestamp) -> Timestamp {
    time.clamp(Timestamp::UNIX_EPOCH, END_OF_TIME)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A host whose clock said `clock` at the server's 5,000, read `later` seconds on at the reader's 90,000.
    fn host(clock: i64, later: i64, agents: Value) -> Host {
        let message = |value: Value| Message {
            subject: "pulse.far".into(),
            revision: 1,
            time: at(5000),
            payload: value.to_string().into(),
        };
        let pulse = json!({
            "daemon": "1", "version": "1", "clock": at(clock), "unreachable_after": 60, "has_left": false,
        });
        let now = Now { server: at(5000 + later), reader: at(90_000) };
        Host::of(&message(pulse), Some(&message(json!({"agents": agents, "left_out": 0}))), now).unwrap()
    }

    fn agent(name: &str, phase: &str, since: i64) -> Value {
        json!({
            "name": name, "kind": "claude", "state": "running", "phase": phase, "since": at(since),
            "command": ["claude"], "terminal": true, "dir": "/src", "outdated": false, "watched": false,
            "paused": false, "restarts": 0, "consecutive_failures": 0, "force_kill_count": 0,
        })
    }

    #[test]
    fn three_clocks_that_disagree_change_neither_a_status_nor_an_age() {
        for clock in [1000, 5000, 900_000] {
            let host = host(clock, 10, json!([agent("a", "tool", clock - 300)]));
            assert_eq!((host.status, host.last_heard), (Presence::Live, at(89_990)));
            assert_eq!(host.agents[0].since, at(89_690));
        }
    }

    #[test]
    fn the_agents_of_a_silent_host_are_unknown_unless_they_had_ended() {
        let host = host(900_000, 61, json!([agent("a", "tool", 0), agent("b", "done", 0)]));
        let phases: Vec<_> = host.agents.iter().map(|agent| agent.phase).collect();
        assert_eq!(phases, [Phase::Unknown, Phase::Done]);
        assert_eq!(host.caveat(at(90_000)).unwrap(), "far is unreachable: it was last heard 1m1s ago");
    }

    #[test]
    fn an_agent_that_cannot_be_read_is_counted_and_spoils_no_other() {
        let host = host(5000, 0, json!([agent("a", "dreaming", 0), 7, agent("b", "idle", 0)]));
        assert_eq!((host.agents.len(), host.left_out), (1, Some(2)));
    }
}
