//! The policy's state, as people are shown it.

use super::activity::phase;
use super::detect::{Ownership, stall};
use super::lasting::Lasting;
use super::remedy::Plan;
use super::remedy::holds::{self, Obstacle};
use super::stage::Stage;
use super::step::Context;
use super::subject::Subject;
use super::timers::{self, RunTimer, Timer};
use super::{CannotType, Moment, Scene};
use crate::model::units::show_length;
use crate::model::{
    AgentView, Deadline, Explanation, Orphan, OrphanState, Phase, Probe, State, Task, Topic, text,
};

/// An agent at one moment.
pub struct Explainer<'a> {
    stage: &'a Stage,
    lasting: &'a Lasting,
    context: &'a Context,
    run: Option<Subject<'a>>,
    now: Moment,
}

impl<'a> Explainer<'a> {
    pub fn new(stage: &'a Stage, lasting: &'a Lasting, context: &'a Context, now: Moment) -> Self {
        Self {
            stage,
            lasting,
            context,
            run: stage.live().map(|run| run.subject_at(lasting, context, now)),
            now,
        }
    }

    pub fn view(&self, state: State, keeper_pid: Option<u32>) -> AgentView {
        let Self { lasting, context, .. } = self;
        let (spec, probe) = (context.spec(), &lasting.detectors.probe);
        let probes = probe.history();
        let detail = self.run.as_ref().map_or(self.why_no_run(), |run| {
            let hindrance = run.remedies.hindrance().filter(|_| run.phase() != Phase::NeedsYou);
            let of_work = || lasting.work.describe().filter(|_| run.phase().is_idle());
            hindrance.or_else(of_work).or_else(|| phase::detail(run, run.phase()))
        });
        let is_held = self.run.as_ref().is_some_and(|run| {
            let plan = run.remedies.plan().filter(|_| run.remedies.hindrance().is_some());
            plan.is_some_and(|plan| plan.topic_when_held(context) == Topic::NeedsYou)
        });
        let work = &lasting.work;
        let alive = self.run.as_ref().filter(|run| run.lifecycle.end().is_none());
        AgentView {
            host: None,
            name: spec.name.clone(),
            kind: spec.settings.kind,
            state,
            phase: context.phase(),
            trouble: context.trouble(),
            detail,
            since: context.since(),
            pid: alive.map(|run| run.lifecycle.pid()).filter(|pid| *pid != 0),
            keeper_pid,
            run: context.run_id().cloned(),
            session_id: lasting.conversation.session().map(String::from),
            command: spec.command.clone(),
            terminal: spec.settings.terminal,
            dir: spec.dir.clone(),
            file: spec.file.clone(),
            outdated: context.next_spec().is_some(),
            watched: spec.watched,
            paused: context.is_paused(),
            restarts: lasting.budget.restarts(),
            exit_code: lasting.last_run.exit_code().filter(|_| alive.is_none()),
            probe_answered: (alive.is_some() && spec.settings.probe != Probe::Off)
                .then(|| probe.has_answered()),
            consecutive_failures: probes.misses,
            force_kill_count: probes.kills,
            last_probe: probes.last_probe,
            last_reply: probes.last_reply,
            last_force_kill: probes.last_kill.map(|(_, time)| time),
            memory: alive.map(|run| run.display().vitals().memory).filter(|bytes| *bytes > 0),
            reset_at: lasting.detectors.limit.reset_at(),
            question: alive.and_then(Subject::question),
            last_turn: lasting.conversation.last_turn().cloned(),
            needs_you: context.phase() == Phase::NeedsYou || is_held || work.questions.open().is_some(),
            has_work_left: lasting.conversation.is_cut_short()
                || work.queue.has_unfinished()
                || work.queue.has_failure()
                || !context.has_input_box(),
            unnamed: spec.unnamed,
            hooks_stopped: alive.is_some_and(|run| run.activity.hooks().have_stopped()),
            usage: work.spending.usage(),
            task: work.queue.latest().map(Task::brief),
            tasks: work.queue.counts(),
            waits_for: alive.and(self.stage.live()).map(|run| run.waits_for(lasting)).unwrap_or_default(),
        }
    }

    pub fn orphan(&self) -> Option<Orphan> {
        let (run, ownership) = (self.run.as_ref()?, &self.lasting.detectors.ownership);
        let (state, note) = match self.context.restraint() {
            Some(restraint) => (OrphanState::Spared, Some(restraint)),
            None if !run.lifecycle.is_up() || !run.remedies.is_free() => (OrphanState::Reaping, None),
            None if Ownership::is_between_turns(run) => (OrphanState::Watching, None),
            None => (OrphanState::Watching, Some("it is not closed before its turn is over")),
        };
        Some(Orphan {
            pid: run.lifecycle.pid(),
            agent: self.context.spec().name.clone(),
            command: self.context.command_line(),
            age: self.now - ownership.lost_at()?,
            reason: ownership.why_unreachable(self.context)?.into(),
            note: note.map(String::from),
            running_for: self.now - run.lifecycle.launched(),
            memory: 0,
            state,
        })
    }

    pub fn explanation(&self, may_send: Result<(), CannotType>) -> Explanation {
        let why = match &self.run {
            Some(run) => phase::of(run, self.lasting.detectors.limit.is_too_long())
                .map_or("its signals are in the middle of changing", |(_, why)| why)
                .into(),
            None => self.why_no_run().unwrap_or_default(),
        };
        let timers = timers::all(self.stage, self.lasting, self.context, self.now).into_iter();
        let described = timers.filter_map(|(timer, at)| Some((self.describe(timer)?, at)));
        let (work, settings) = (&self.lasting.work, self.context.settings());
        let of_work = [
            (("answer_timeout", "have it go on without an answer".into()), work.questions.due(settings)),
            (("stop_at", "stop it once its turn is over".into()), work.night.ends_at()),
        ];
        let of_work = of_work
            .into_iter()
            .filter_map(|(what, at)| Some((what, at.filter(|_| !self.stage.has_ended())?)));
        let deadline = |((name, then), at): ((&str, String), Moment)| Deadline {
            name: name.into(),
            due_in: at - self.now,
            then,
        };
        let mut deadlines: Vec<_> = described.chain(of_work).map(deadline).collect();
        deadlines.sort_by_key(|deadline| deadline.due_in);
        Explanation {
            name: self.context.spec().name.clone(),
            phase: self.context.phase(),
            trouble: self.context.trouble(),
            why,
            signals: self.run.as_ref().map(|run| self.signals(run)).unwrap_or_default(),
            can_type: may_send.is_ok(),
            cannot_type_because: may_send.err().map(|no| no.why),
            deadlines,
        }
    }

    fn why_no_run(&self) -> Option<String> {
        match self.stage {
            Stage::Live(_) => None,
            Stage::Between { why } => self.lasting.work.describe().or_else(|| Some(why.clone())),
            Stage::Backoff { why, .. } | Stage::Limited { why } | Stage::Ended { why, .. } => {
                Some(why.clone())
            }
        }
    }

    /// The setting behind a timer, and what follows. Timers that only pace sheepdog itself are left out.
    fn describe(&self, timer: Timer) -> Option<(&'static str, String)> {
        let (name, then) = match timer {
            Timer::Unpause => ("pause", "apply remedies again"),
            Timer::MaxRuntime => ("max_runtime", "save evidence and end it as failed"),
            Timer::Backoff => ("backoff", "start the next run"),
            Timer::Reset => ("limit", "resume it"),
            Timer::Forget => ("silence", "count it as ended"),
            Timer::Run(timer) => return self.describe_for_run(timer, self.run.as_ref()?),
            Timer::Check => ("done_timeout", "run its check again, if its keeper has said nothing of it"),
            Timer::ClockCheck | Timer::Look | Timer::Tasks | Timer::Alert | Timer::Checkpoint => return None,
        };
        Some((name, then.into()))
    }

    fn describe_for_run(&self, timer: RunTimer, run: &Subject) -> Option<(&'static str, String)> {
        let (detectors, settings) = (&self.lasting.detectors, run.settings());
        Some(match timer {
            RunTimer::Start => ("start_timeout", "save evidence and alert".into()),
            RunTimer::Probe => ("probe_interval", format!("probe it ({})", settings.probe)),
            RunTimer::Reply => {
                let miss = detectors.probe.history().misses + 1;
                ("probe_timeout", format!("count miss {miss}; it is frozen at {}", settings.kill_after))
            }
            RunTimer::Warn => (stall::warning(run)?.0, "save evidence and alert".into()),
            RunTimer::Stall => (stall::timeout(run)?.0, describe_next_remedy(run)),
            RunTimer::Retry => ("error_backoff", describe_next_remedy(run)),
            RunTimer::GoOn => ("limit", "save evidence and have it go on".into()),
            RunTimer::Exit => ("exit", "save evidence and end it, as it has given its result".into()),
            RunTimer::Keeper => ("stop_timeout", "replace its keeper, which is not ending the run".into()),
            RunTimer::Hold => ("hold", "look again at the remedy that is held back".into()),
            RunTimer::SubagentStale => ("subagent_stale", "count its quietest subagent as ended".into()),
            RunTimer::Close => {
                let why = detectors.ownership.why_unreachable(run.context)?;
                ("orphan_age", format!("close it once its turn is over: {why}"))
            }
            RunTimer::Ready | RunTimer::Settle | RunTimer::Closing | RunTimer::Capture => return None,
            RunTimer::Typing
            | RunTimer::Hooks
            | RunTimer::Mismatch
            | RunTimer::Repaint
            | RunTimer::Restored
            | RunTimer::Opened => return None,
        })
    }

    /// One line for each source of the verdict.
    fn signals(&self, run: &Subject) -> Vec<String> {
        let ago = |at: Moment| format!("{} ago", show_length(self.now - at));
        let mut signals = vec![match &run.display().vitals().status {
            Some(status) => {
                format!("status report: {} {}", status.activity, status.message.as_deref().unwrap_or(""))
            }
            None => "status report: none".into(),
        }];
        if run.context.converses() {
            let turns = run.activity.turns();
            let turn = if turns.is_open() { "a turn is open" } else { "no turn is open" };
            let tools = text::count(turns.tools(), "tool");
            signals.push(match run.activity.hooks().heard_at() {
                Some(at) if run.activity.hooks().have_stopped() => {
                    format!("hooks: stopped; the last came {}", ago(at))
                }
                Some(at) => format!("hooks: {turn}, {tools} running; the last came {}", ago(at)),
                None => "hooks: none has come".into(),
            });
            let reading = run.display().reading();
            let scene = match reading.scene {
                Scene::Busy => "busy",
                Scene::Idle => "idle",
                Scene::Dialog => "a dialog",
                Scene::Unknown => "unknown",
            };
            signals.push(match &reading.rule {
                Some(rule) => format!("screen: {scene}, by the rule `{rule}`"),
                None => "screen: no rule matches".into(),
            });
        }
        if run.context.traits().has_transcript {
            signals.push(format!("transcript: {}", run.activity.transcript().describe()));
        }
        if let Some(command) = run.activity.command() {
            let work = run.activity.command_worked_at().map_or("none seen".into(), ago);
            signals.push(format!(
                "processes: a command has run since {:.0}; its last work: {work}",
                command.started_at
            ));
        }
        let progress = run.activity.progress().at().map_or("none seen in this run".into(), ago);
        signals.push(format!("progress: {progress}"));
        let prober = &self.lasting.detectors.probe;
        signals.push(match &run.settings().probe {
            Probe::Off => "probe: off".into(),
            probe if prober.has_answered() => {
                format!("probe: {probe}, {} in a row", text::count(prober.history().misses as usize, "miss"))
            }
            probe => format!("probe: {probe}, never answered in this run, so it cannot kill"),
        });
        if let Some(plan) = run.remedies.plan() {
            signals.push(format!("remedy: held back, because {}", self.describe_hold(plan, run)));
        }
        signals.iter().map(|signal| text::one_line(signal)).collect()
    }

    fn describe_hold(&self, plan: Plan, run: &Subject) -> String {
        let is_quiet = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Quiet(_));
        match holds::obstacles(plan, run, self.lasting).min_by_key(is_quiet) {
            Some(Obstacle::WorthTelling(why)) => why,
            Some(Obstacle::Quiet(why)) if !run.remedies.captures().is_busy() => why.into(),
            Some(Obstacle::Quiet(_)) | None => "evidence is being saved".into(),
        }
    }
}

fn describe_next_remedy(run: &Subject) -> String {
    match (run.context.restraint(), Plan::next(run, run.trouble())) {
        (Some(restraint), _) => format!("save evidence and alert, but no more: {restraint}"),
        (None, plan) if plan.is_typed() && run.phase().is_busy() => {
            format!("save evidence, interrupt it and {}", plan.describe())
        }
        (None, plan) => format!("save evidence and {}", plan.describe()),
    }
}
