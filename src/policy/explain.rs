//! The policy's state, as people are shown it.

use super::agent::{Agent, Stage};
use super::ladder::Plan;
use super::life::Life;
use super::run::Run;
use super::timers::Timer;
use super::{Moment, Scene};
use crate::model::units::show_length;
use crate::model::{
    AgentView, Deadline, Exit, Explanation, Orphan, OrphanState, Phase, Probe, State, Subagent, text,
};

impl Agent {
    /// The policy knows neither what the lock says nor the keeper's pid.
    pub fn view(&self, state: State, keeper_pid: Option<u32>) -> AgentView {
        let life = &self.life;
        let (run, detail) = match &self.stage {
            Stage::Live(run) => {
                let hindrance = run.hindrance().filter(|_| life.phase != Phase::NeedsYou);
                (Some(run), hindrance.or_else(|| run.detail(life.phase, life)))
            }
            Stage::Backoff { why, .. } | Stage::Limited { why } | Stage::Ended { why, .. } => {
                (None, Some(why.clone()))
            }
        };
        let live = run.filter(|run| run.end.is_none());
        AgentView {
            host: None,
            name: life.spec.name.clone(),
            kind: life.settings().kind,
            state,
            phase: life.phase,
            trouble: life.trouble,
            detail,
            since: life.since,
            pid: live.and_then(|run| run.process.as_ref()).map(|process| process.pid).filter(|pid| *pid != 0),
            keeper_pid,
            run: life.run.clone(),
            session_id: life.conversation.session.clone(),
            command: life.spec.command.clone(),
            terminal: life.settings().terminal,
            dir: life.spec.dir.clone(),
            file: life.spec.file.clone(),
            outdated: life.next.is_some(),
            watched: life.spec.watched,
            paused: life.paused.is_some(),
            restarts: life.budget.total,
            exit_code: life.last_exit.filter(|_| live.is_none()).and_then(Exit::shell_code),
            probe_answered: live
                .filter(|_| life.settings().probe != Probe::Off)
                .map(|run| run.probing.has_answered),
            consecutive_failures: life.probes.misses,
            force_kill_count: life.probes.kills,
            last_probe: life.probes.last_probe,
            last_reply: life.probes.last_reply,
            last_force_kill: life.probes.last_kill.map(|(_, time)| time),
            memory: live.map(|run| run.vitals.memory).filter(|bytes| *bytes > 0),
            reset_at: life.limit.as_ref().and_then(|limit| limit.reset_at),
            question: live.and_then(|run| run.open_question()),
            last_turn: life.conversation.last_turn.clone(),
        }
    }

    pub fn subagents(&self) -> Vec<Subagent> {
        self.life.subagents.list(&self.life.spec.name)
    }

    /// How `orphans` shows it, if it is unreachable. The policy knows neither its memory nor its age.
    pub fn as_orphan(&self, now: Moment) -> Option<Orphan> {
        let (Stage::Live(run), life) = (&self.stage, &self.life) else { return None };
        let (state, note) = match life.restraint() {
            Some(restraint) => (OrphanState::Spared, Some(restraint)),
            None if !run.is_up() || run.ladder.pending.is_some() => (OrphanState::Reaping, None),
            None if run.is_between_turns(life) => (OrphanState::Watching, None),
            None => (OrphanState::Watching, Some("it is not closed before its turn is over")),
        };
        Some(Orphan {
            pid: run.pid(),
            agent: life.spec.name.clone(),
            command: life.command_line(),
            age: now - life.tether.lost_at?,
            reason: life.why_unreachable()?.into(),
            note: note.map(String::from),
            running_for: now - run.launched,
            memory: 0,
            state,
        })
    }

    /// Why a forced kill has to wait, if it does.
    pub fn cooldown(&self, now: Moment) -> Option<String> {
        Run::cooldown(&self.life, now)
    }

    pub fn explain(&self, now: Moment) -> Explanation {
        let life = &self.life;
        let (run, why) = match &self.stage {
            Stage::Live(run) => {
                let why = run.phase(life).map_or("its signals are in the middle of changing", |(_, why)| why);
                (Some(&**run), why.to_owned())
            }
            Stage::Backoff { why, .. } | Stage::Limited { why } | Stage::Ended { why, .. } => {
                (None, why.clone())
            }
        };
        let mut timers = self.timers(now);
        timers.sort_by_key(|(_, at)| *at);
        let deadline = |(timer, at): (Timer, Moment)| {
            let (name, then) = describe(timer, run, life)?;
            Some(Deadline { name: name.into(), due_in: at - now, then })
        };
        let cannot_type_because = self.may_send(now).err().map(|no| no.why);
        Explanation {
            name: life.spec.name.clone(),
            phase: life.phase,
            trouble: life.trouble,
            why,
            signals: run.map(|run| run.signals(life, now)).unwrap_or_default(),
            can_type: cannot_type_because.is_none(),
            cannot_type_because,
            deadlines: timers.into_iter().filter_map(deadline).collect(),
        }
    }
}

/// The setting behind a timer and what follows it. Timers that only pace sheepdog itself are left out.
fn describe(timer: Timer, run: Option<&Run>, life: &Life) -> Option<(&'static str, String)> {
    let remedy = || match (life.restraint(), run.map(|run| run.next_plan(life))) {
        (Some(restraint), _) => format!("save evidence and alert, but no more: {restraint}"),
        (None, Some(Plan::Nudge)) if life.phase.is_busy() => {
            "save evidence, interrupt it and nudge it".into()
        }
        (None, Some(Plan::Nudge)) => "save evidence and nudge it".into(),
        _ => "save evidence and restart it".into(),
    };
    Some(match timer {
        Timer::Unpause => ("pause", "apply remedies again".into()),
        Timer::MaxRuntime => ("max_runtime", "save evidence and end it as failed".into()),
        Timer::Backoff => ("backoff", "start the next run".into()),
        Timer::Start => ("start_timeout", "save evidence and alert".into()),
        Timer::Probe => ("probe_interval", format!("probe it ({})", life.settings().probe)),
        Timer::Reply => (
            "probe_timeout",
            format!("count miss {}; it is frozen at {}", life.probes.misses + 1, life.settings().kill_after),
        ),
        Timer::Warn => ("tool_warn", "save evidence and alert".into()),
        Timer::Stall => (run?.timeout(life)?.0, remedy()),
        Timer::Retry => ("error_backoff", remedy()),
        Timer::Reset if run.is_none() => ("limit", "resume it".into()),
        Timer::Reset => ("limit", "save evidence and have it go on".into()),
        Timer::Exit => ("exit", "save evidence and end it, as it has given its result".into()),
        Timer::Keeper => ("stop_timeout", "replace its keeper, which is not ending the run".into()),
        Timer::Hold => ("hold", "look again at the remedy that is held back".into()),
        Timer::SubagentStale => ("subagent_stale", "count its quietest subagent as ended".into()),
        Timer::Close => {
            ("orphan_age", format!("close it once its turn is over: {}", life.why_unreachable()?))
        }
        Timer::Forget => ("silence", "count it as ended".into()),
        Timer::Ready | Timer::Settle | Timer::Closing | Timer::Capture | Timer::Typing => return None,
        Timer::ClockCheck | Timer::Alert | Timer::Checkpoint | Timer::Restored | Timer::Opened => {
            return None;
        }
    })
}

impl Run {
    fn signals(&self, life: &Life, now: Moment) -> Vec<String> {
        let ago = |at: Moment| format!("{} ago", show_length(now - at));
        let mut signals = vec![match &self.vitals.status {
            Some(status) => {
                format!("status report: {} {}", status.activity, status.message.as_deref().unwrap_or(""))
            }
            None => "status report: none".into(),
        }];
        if life.traits.converses {
            let turn = if self.work.turn { "a turn is open" } else { "no turn is open" };
            let tools = text::count(self.work.tools.len(), "tool");
            signals.push(match self.work.hooked_at {
                Some(at) => format!("hooks: {turn}, {tools} running; the last came {}", ago(at)),
                None => "hooks: none has come".into(),
            });
            let scene = match self.reading.scene {
                Scene::Busy => "busy",
                Scene::Idle => "idle",
                Scene::Dialog => "a dialog",
                Scene::Unknown => "unknown",
            };
            signals.push(match &self.reading.rule {
                Some(rule) => format!("screen: {scene}, by the rule `{rule}`"),
                None => "screen: no rule matches".into(),
            });
        }
        signals.push(format!("progress: {}", self.progress.at.map_or("none seen in this run".into(), ago)));
        signals.push(match (&life.settings().probe, self.probing.has_answered) {
            (Probe::Off, _) => "probe: off".into(),
            (probe, true) => {
                format!("probe: {probe}, {} in a row", text::count(life.probes.misses as usize, "miss"))
            }
            (probe, false) => format!("probe: {probe}, never answered in this run, so it cannot kill"),
        });
        if let Some(pending) = &self.ladder.pending {
            let otherwise = match self.is_capturing() {
                true => "evidence is being saved",
                false => "other agents have the same trouble, and they are tried in turn",
            };
            let obstacle = self.obstacle(&pending.plan, life, now).unwrap_or(otherwise.into());
            signals.push(format!("remedy: held back, because {obstacle}"));
        }
        signals.iter().map(|signal| text::one_line(signal)).collect()
    }
}
