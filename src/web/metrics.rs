//! `/metrics`, in the text format of Prometheus.
//!
//! Every label's values are fixed words, so there are as many series for a thousand agents as for none.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::sync::PoisonError;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use jiff::Timestamp;

use super::Api;
use super::failure::Failure;
use crate::kinds;
use crate::model::{
    AgentView, Kind, Phase, Remedy, SlotView, Subagent, SubagentState, TaskState, Topic, Trouble, Usage,
};
use crate::protocol::api::{DaemonInfo, Request};
use crate::state::store::history::{Count, History};

/// Stands for every kind that a user has described, of which there may be any number.
const OTHER_KIND: &str = "other";

/// The events since the API began to listen. Each scrape adds the new ones, because a count of the
/// whole log would fall when old events are pruned.
pub struct Tally {
    began: Timestamp,
    counted_to: Option<u64>,
    /// By type and sort.
    counts: HashMap<(String, String), u64>,
}

impl Tally {
    pub fn begin() -> Self {
        Self { began: Timestamp::now(), counted_to: None, counts: HashMap::new() }
    }

    fn catch_up(&mut self, log: &History) -> anyhow::Result<()> {
        let after = self.counted_to.map_or_else(|| log.seq_before(self.began), Ok)?;
        let (counts, last) = match log.count_after(after)? {
            // A damaged store has been replaced, and the new one numbers from 1.
            (_, last) if last < after => log.count_after(0)?,
            counted => counted,
        };
        for Count { r#type, sort, count } in counts {
            *self.counts.entry((r#type, sort)).or_default() += count;
        }
        self.counted_to = Some(last);
        Ok(())
    }

    fn of(&self, r#type: &str, sort: &str) -> u64 {
        self.counts.get(&(r#type.into(), sort.into())).copied().unwrap_or(0)
    }
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Each sample is its labels, with their braces, and its value.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        let r#type = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP sheepdog_{name} {help}\n# TYPE sheepdog_{name} {type}");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "sheepdog_{name}{labels} {value}");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    fn agents(&mut self, agents: &[AgentView]) {
        let count = |holds: &dyn Fn(&AgentView) -> bool| agents.iter().filter(|agent| holds(agent)).count();
        let kinds = kinds::built_in().map(String::from).chain([OTHER_KIND.into()]).collect::<Vec<_>>();
        let pairs = kinds.iter().flat_map(|kind| Phase::ALL.iter().map(move |phase| (kind, *phase)));
        let by_phase = pairs.map(|(kind, phase)| {
            let labels = format!(r#"{{kind="{kind}",phase="{phase}"}}"#);
            (labels, count(&|it| it.phase == phase && kind_label(&it.kind) == kind))
        });
        self.family("agents", "Agents, by kind and phase.", by_phase);
        let troubled = by("trouble", Trouble::ALL, |trouble| count(&|it| it.trouble == Some(trouble)));
        self.family("agents_in_trouble", "Agents with a trouble that has not cleared.", troubled);
        self.single("agents_paused", "Agents whose remedies are suspended.", count(&|it| it.paused));

        let memory: u64 = agents.iter().filter_map(|agent| agent.memory).sum();
        self.single("agents_memory_bytes", "Memory of all agents' processes, as last measured.", memory);
        self.single(
            "agents_needing_you",
            "Agents whose work waits for a person.",
            count(&AgentView::waits_for_person),
        );
        let waiting = agents.iter().filter(|agent| agent.waits_for_person());
        let longest =
            waiting.map(|agent| Timestamp::now().duration_since(agent.since).as_secs()).fold(0, i64::max);
        self.single(
            "longest_wait_seconds",
            "The longest that an agent now needing a person has waited.",
            longest,
        );
    }

    /// These are gauges, because they fall when an agent is removed.
    fn work(&mut self, agents: &[AgentView]) {
        let counts = || agents.iter().flat_map(|agent| agent.tasks.by_state());
        let in_state = |state| counts().filter(|(it, _)| *it == state).map(|(_, count)| count).sum::<usize>();
        self.family(
            "tasks",
            "Tasks since each agent was last started, by state.",
            by("state", TaskState::ALL, in_state),
        );
        let usages = || agents.iter().filter_map(|agent| agent.usage);
        let tokens =
            |kind, of: fn(Usage) -> u64| (format!(r#"{{type="{kind}"}}"#), usages().map(of).sum::<u64>());
        let tokens = [
            tokens("input", |usage| usage.input_tokens),
            tokens("output", |usage| usage.output_tokens),
            tokens("cache_read", |usage| usage.cache_read_tokens),
            tokens("cache_write", |usage| usage.cache_write_tokens),
        ];
        self.family("tokens", "Tokens that the agents have used.", tokens);
        let cost = usages().filter_map(|usage| usage.cost).fold(0., |sum, cost| sum + cost);
        self.single("cost_dollars", "The cost of the agents whose cost is known, in US dollars.", cost);
        let unpriced = usages().filter(|usage| usage.cost.is_none()).count();
        self.single("agents_unpriced", "Agents whose cost is unknown.", unpriced);
    }

    fn counters(&mut self, tally: &Tally) {
        for (name, help, r#type) in [
            ("runs_started_total", "Runs started, restarts included.", "run.started"),
            ("hook_events_total", "Events taken from hooks.", "hook"),
            ("evidence_saved_total", "Evidence folders saved.", "evidence"),
            ("orphans_reaped_total", "Leftover processes and unreachable agents ended.", "orphan.reaped"),
            ("incidents_total", "Incidents opened.", "incident.opened"),
        ] {
            self.single(name, help, tally.of(r#type, ""));
        }
        let troubles = by("trouble", Trouble::ALL, |it| tally.of("trouble.found", it.word()));
        self.family("troubles_total", "Troubles found.", troubles);
        let remedies = by("remedy", Remedy::ALL, |it| tally.of("remedy", it.word()));
        self.family("remedies_total", "Remedies applied.", remedies);
        self.family(
            "alerts_total",
            "Alerts raised.",
            by("topic", Topic::ALL, |it| tally.of("alert", it.word())),
        );
    }
}

fn kind_label(kind: &Kind) -> &str {
    if kinds::is_built_in(*kind) { kind.word() } else { OTHER_KIND }
}

fn by<W: Copy + Display, V>(label: &str, words: &[W], value: impl Fn(W) -> V) -> Vec<(String, V)> {
    words.iter().map(|&word| (format!(r#"{{{label}="{word}"}}"#), value(word))).collect()
}

/// Gauges and counters for Prometheus.
#[utoipa::path(get, path = "/metrics",
    responses((status = OK, description = "The text format, 0.0.4", content_type = "text/plain", body = String)))]
pub async fn metrics(State(api): State<Api>) -> Result<impl IntoResponse, Failure> {
    let daemon: DaemonInfo = api.ask(Request::Ping).await?;
    let agents: Vec<AgentView> = api.ask(Request::List { all: false }).await?;
    let subagents: Vec<Subagent> = api.ask(Request::Subagents { name: None }).await?;
    let slots: Vec<SlotView> = api.ask(Request::Slots).await?;
    let tally = api.tally.clone();
    api.off_thread(move |home| {
        let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
        tally.catch_up(&History::open(&home.store())?)?;

        let mut out = Exposition::default();
        out.family("build_info", "The daemon's version.", by("version", &[&daemon.version], |_| 1));
        out.agents(&agents);
        out.work(&agents);
        let running = subagents.iter().filter(|it| it.state == SubagentState::Running).count();
        out.single("subagents_running", "Subagents that have not ended.", running);
        let (holders, waiters) =
            (slots.iter().flat_map(|it| &it.holders), slots.iter().flat_map(|it| &it.waiting));
        out.single("slot_holders", "Holders of all slots.", holders.count());
        out.single("slot_waiters", "Commands waiting for any slot.", waiters.count());
        out.single("orphans_watched", "Orphans that are reaped if they stay so.", daemon.sweep.watching);
        out.counters(&tally);
        Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.0))
    })
    .await
}
