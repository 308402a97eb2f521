//! The order, words and colours in which `ls`, `status` and `top` show an agent.

use std::time::Duration;

use anstyle::Style;
use bytesize::ByteSize;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::print::{BAD, FAINT, GOOD, PLAIN, WARY};
use crate::model::units::show_length;
use crate::model::{AgentView, Phase, State, Usage, show_cost, show_tokens};

pub const NO_AGENTS: &str = "no agents; `sheepdog start NAME -- COMMAND` starts one";

/// How much of a person's attention an agent needs, the most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    NeedsYou,
    Failed,
    InTrouble,
    Limited,
    Well,
    Ended,
}

impl Urgency {
    pub fn of(agent: &AgentView) -> Self {
        match agent.phase {
            Phase::Failed => Self::Failed,
            _ if agent.waits_for_person() => Self::NeedsYou,
            Phase::Done | Phase::Stopped => Self::Ended,
            Phase::Limited => Self::Limited,
            Phase::Backoff => Self::InTrouble,
            _ if agent.trouble.is_some() || agent.state == State::Stale => Self::InTrouble,
            _ => Self::Well,
        }
    }
}

/// Sorts by urgency. The agent that has waited longest for a person comes first. Busy and idle agents are
/// sorted together by name, so that rows do not move with every turn.
pub fn sort(agents: &mut [AgentView]) {
    agents.sort_by_cached_key(|agent| {
        let urgency = Urgency::of(agent);
        let wait = (urgency == Urgency::NeedsYou).then_some(agent.since);
        (urgency, wait, agent.host.clone(), agent.name.clone())
    });
}

pub fn marker(state: State) -> &'static str {
    match state {
        State::Running => "🟢",
        State::Stale => "🟡",
        State::Stopped => "⚪",
    }
}

pub fn colour(agent: &AgentView) -> Style {
    match Urgency::of(agent) {
        Urgency::NeedsYou | Urgency::Failed => BAD.bold(),
        Urgency::InTrouble | Urgency::Limited => WARY,
        Urgency::Ended => FAINT,
        Urgency::Well if agent.phase == Phase::Unknown => WARY,
        Urgency::Well if agent.phase.is_busy() => GOOD,
        Urgency::Well => PLAIN,
    }
}

/// The trouble and the flags that are shown after the phase, each after a comma.
pub fn marks(agent: &AgentView) -> String {
    let marks = [
        agent.trouble.map(|it| it.word()),
        (agent.needs_you && agent.phase != Phase::NeedsYou).then_some("needs you"),
        agent.watched.then_some("watched"),
        agent.paused.then_some("paused"),
        agent.outdated.then_some("outdated"),
    ];
    marks.into_iter().flatten().flat_map(|mark| [", ", mark]).collect()
}

/// The `DETAIL` column: what the agent asks, waits for or is doing. Failing those, its last message or its
/// command, in faint text.
pub fn doing(agent: &AgentView, now: Timestamp) -> (Style, String) {
    let question = agent.question.as_ref().filter(|it| !it.text.is_empty()).map(|it| it.summary());
    // The menu at a usage limit needs no answer.
    let question = question.filter(|_| agent.phase != Phase::Limited);
    let reset = agent.reset_at.map(|time| format!("resets {}", reset(time, now)));
    // A headless CLI has exited on its question.
    let closing = agent.last_turn.as_ref().filter(|_| agent.needs_you && agent.phase.is_final());
    let question = question.or_else(|| Some(format!("it asks: {}", closing?.question()?)));
    let said: Vec<String> = reset.into_iter().chain(question.or_else(|| agent.detail.clone())).collect();
    let last_words = agent.last_turn.as_ref().and_then(|turn| turn.message.clone());
    match agent.phase {
        _ if !said.is_empty() => {
            (if Urgency::of(agent) == Urgency::Ended { FAINT } else { PLAIN }, said.join("; "))
        }
        Phase::Idle => (FAINT, last_words.unwrap_or_default()),
        Phase::Working => (FAINT, command(agent)),
        _ => (PLAIN, String::new()),
    }
}

/// The `TASKS` column: how many have ended well, of how many. One task with no check is not worth a column.
pub fn tasks(agent: &AgentView) -> String {
    let counts = agent.tasks;
    let has_check = agent.task.as_ref().is_some_and(|task| task.done_when.is_some());
    match (counts.total(), counts.failed) {
        (0, _) => String::new(),
        (1, _) if !has_check => String::new(),
        (total, 0) => format!("{}/{total}", counts.passed + counts.ended),
        (total, failed) => format!("{}/{total}, {failed} failed", counts.passed + counts.ended),
    }
}

/// The `SPENT` column: the cost, or the tokens if that is unknown.
pub fn spent(agent: &AgentView) -> String {
    let show =
        |usage: Usage| usage.cost.map_or_else(|| format!("{} tok", show_tokens(usage.tokens())), show_cost);
    agent.usage.filter(|usage| usage.tokens() > 0).map(show).unwrap_or_default()
}

pub fn command(agent: &AgentView) -> String {
    shlex::try_join(agent.command.iter().map(String::as_str)).unwrap_or_default()
}

/// `in 2h5m, at 15:00`, by the person's clock.
pub fn reset(time: Timestamp, now: Timestamp) -> String {
    let is_far = time.duration_since(now).abs().as_hours() >= 20;
    let clock = time
        .to_zoned_datetime(TimeZone::system())
        .strftime(if is_far { "%a %H:%M" } else { "%H:%M" })
        .to_string();
    match time > now {
        true => format!("in {}, at {clock}", span(now, time)),
        false => format!("any moment, due at {clock}"),
    }
}

/// The time between two moments. Beyond one minute it is in whole minutes, so that the column does not change
/// every second.
pub fn span(from: Timestamp, to: Timestamp) -> String {
    let seconds = to.duration_since(from).as_secs().max(0).unsigned_abs();
    show_length(Duration::from_secs(if seconds < 60 { seconds } else { seconds - seconds % 60 }))
}

pub fn memory(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mebibytes @ 1..1000 => format!("{mebibytes} MiB"),
        _ => ByteSize(bytes).to_string(),
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn agent(name: &str, phase: Phase) -> AgentView {
        let view = serde_json::json!({
            "name": name, "kind": "claude", "state": "running", "phase": phase, "since": Timestamp::UNIX_EPOCH,
            "command": ["claude"], "terminal": true, "dir": "/src", "outdated": false, "watched": false,
            "paused": false, "restarts": 0, "consecutive_failures": 0, "force_kill_count": 0,
        });
        serde_json::from_value(view).unwrap()
    }

    #[test]
    fn a_limit_says_when_it_resets_before_anything_else() {
        let (reset_at, detail) = (Timestamp::from_second(7530).ok(), Some("You've hit your limit".into()));
        let limited = AgentView { reset_at, detail, ..agent("a", Phase::Limited) };
        assert!(doing(&limited, Timestamp::UNIX_EPOCH).1.starts_with("resets in 2h5m, at "));
        assert!(doing(&limited, Timestamp::from_second(8000).unwrap()).1.starts_with("resets any moment"));
    }
}
