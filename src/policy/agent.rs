//! One agent: its stages, the commands that a person can give it, and what outlasts its runs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conversation::{Conversation, Wish};
use super::ends::{Budget, Intent};
use super::probes::ProbeRecord;
use super::run::Run;
use super::subagents::Ledger;
use super::tether::Tether;
use super::{Action, Moment, Now, Observation, Outlook, Traits, Unsafe};
use crate::model::{Exit, Fact, Identity, Phase, Remedy, RunId, Settings, Spec, Topic, Trouble};
use crate::protocol::keeper::{Care, Command, Report};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub(super) stage: Stage,
    pub(super) life: Life,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// From the launch until the run's whole tree is gone.
    Live(Box<Run>),
    Backoff {
        until: Moment,
        wish: Wish,
        why: String,
    },
    Ended {
        phase: Phase,
        why: String,
    },
}

/// What outlasts a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Life {
    pub spec: Spec,
    pub traits: Traits,
    /// What the next run will be started from, when that differs.
    pub next: Option<(Spec, Traits)>,
    pub phase: Phase,
    pub since: Timestamp,
    pub trouble: Option<Trouble>,
    pub paused: Option<Pause>,
    /// When a person last started it.
    pub started: Moment,
    /// The latest run, live or not.
    pub run: Option<RunId>,
    pub executed: bool,
    /// The capture that is writing up a crash, and the run that crashed.
    pub write_up: Option<(u64, RunId)>,
    pub last_exit: Option<Exit>,
    pub conversation: Conversation,
    pub budget: Budget,
    pub probes: ProbeRecord,
    pub subagents: Ledger,
    pub tether: Tether,
    /// It was stopped by `down`, so `up` may start it again.
    pub downed: bool,
    seed: u64,
    tickets: u64,
    /// Whether the daemon is in touch with the keeper. While it is not, the run has no deadlines.
    #[serde(skip)]
    pub linked: bool,
    #[serde(skip)]
    pub house: HouseRules,
}

/// The daemon's own settings that bear on every agent.
#[derive(Clone, Copy, Debug, Default)]
pub struct HouseRules {
    pub subagent_stale: Option<Duration>,
    pub orphan_age: Option<Duration>,
    /// No agent is closed before this.
    pub first_sweep: Moment,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Pause {
    pub until: Option<Moment>,
}

/// One step of the policy: the time, what outlasts the run, and the actions so far.
pub(super) struct Step<'a> {
    pub life: &'a mut Life,
    pub now: Moment,
    pub wall: Timestamp,
    pub actions: Vec<Action>,
}

impl Agent {
    /// An agent that has not run yet. `seed` decides its ids and jitter.
    pub fn new(spec: Spec, traits: Traits, seed: u64, now: Now) -> Self {
        let life = Life {
            spec,
            traits,
            next: None,
            phase: Phase::Stopped,
            since: now.wall,
            trouble: None,
            paused: None,
            started: now.at,
            run: None,
            executed: false,
            write_up: None,
            last_exit: None,
            conversation: Conversation::default(),
            budget: Budget::default(),
            probes: ProbeRecord::default(),
            subagents: Ledger::default(),
            tether: Tether::default(),
            downed: false,
            seed,
            tickets: 0,
            linked: false,
            house: HouseRules::default(),
        };
        Self { stage: Stage::Ended { phase: Phase::Stopped, why: "it has not been started".into() }, life }
    }

    /// Runs `change`, then whatever follows from the new state.
    pub(super) fn step(&mut self, now: Now, change: impl FnOnce(&mut Stage, &mut Step)) -> Vec<Action> {
        let mut step = Step { life: &mut self.life, now: now.at, wall: now.wall, actions: Vec::new() };
        change(&mut self.stage, &mut step);
        self.stage.advance(&mut step);
        step.actions
    }

    pub fn observe(&mut self, observation: Observation, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| match observation {
            Observation::Report(Report::NotStarted { run, cause }) if stage.run(&run).is_some() => {
                stage.not_started(cause, step);
            }
            Observation::Report(Report::Cleared { run, leftovers }) if stage.run(&run).is_some() => {
                stage.cleared(leftovers, step);
            }
            Observation::Report(report) => {
                if let Report::Captured { ticket, result, .. } = &report {
                    step.log_evidence(*ticket, result);
                }
                stage.with_run(|run| run.take_report(report, step));
            }
            Observation::Glimpse { run, vitals, reading } => {
                if let Some(run) = stage.run(&run) {
                    run.take_glimpse(*vitals, reading, step);
                }
            }
            Observation::Hook { run, heard } => match stage.run(&run) {
                Some(run) => run.hear(heard, step),
                None => step.correct_subagent(&heard),
            },
            Observation::Linked { run } => {
                step.life.linked = true;
                match run {
                    Some((id, process)) if stage.run(&id).is_none() => stage.adopt(id, process, step),
                    // Its end was reported to a daemon that could not store it.
                    None if matches!(stage, Stage::Live(run) if run.process.is_some()) => {
                        stage.cleared(vec![], step)
                    }
                    _ => {}
                }
                stage.with_run(|run| run.restart_clocks(step));
            }
            Observation::OwnerGone => step.life.tether.owner_gone = true,
            // What follows the loss of a keeper is a kill, which a watched agent is never sent.
            Observation::KeeperLost | Observation::Rebooted if step.life.spec.watched => {
                stage.lose_sight(step)
            }
            Observation::KeeperLost => stage.lose_keeper(step),
            Observation::Rebooted => stage.reboot(step),
        })
    }

    /// Starts an agent in a final phase, resuming its conversation if it has one.
    pub fn start(&mut self, prompt: Option<String>, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            if matches!(stage, Stage::Ended { .. }) {
                step.begin_anew();
                step.life.tether = Tether::default();
                stage.launch(Wish::Resume(prompt), true, step);
            }
        })
    }

    /// Takes a new definition. Supervision settings apply at once, the rest from the next run that a
    /// person starts. `anew` forgets the conversation of an agent in a final phase.
    pub fn redefine(&mut self, spec: Spec, traits: Traits, anew: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            let life = &mut *step.life;
            life.next = None;
            if matches!(stage, Stage::Ended { .. }) || !life.spec.launches_differently(&spec) {
                if anew {
                    life.conversation = Conversation::default();
                }
                life.take_spec(spec, traits);
            } else {
                let Settings { kind, terminal, probe, .. } = life.spec.settings.clone();
                life.spec.settings = Settings { kind, terminal, probe, ..spec.settings.clone() };
                life.next = Some((spec, traits));
            }
            if !matches!(stage, Stage::Ended { .. }) {
                step.command(Command::Configure(Care::from(step.settings())));
            }
        })
    }

    pub fn stop(&mut self, by_down: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            step.life.downed = by_down && (step.life.downed || !matches!(stage, Stage::Ended { .. }));
            let why = "a person stopped it".to_owned();
            match stage {
                Stage::Live(run) => run.end(Intent::Stop { why }, step),
                Stage::Backoff { .. } => stage.finish(Phase::Stopped, why, None, step),
                Stage::Ended { .. } => {}
            }
        })
    }

    pub fn restart(&mut self, fresh: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            step.life.tether.claim(now.at);
            let wish = if fresh { Wish::Over } else { Wish::Resume(None) };
            match stage {
                Stage::Live(run) => {
                    run.end(Intent::Replace { wish, why: "a person asked for it".into() }, step)
                }
                Stage::Backoff { .. } | Stage::Ended { .. } => {
                    step.begin_anew();
                    stage.launch(wish, true, step);
                }
            }
        })
    }

    pub fn pause(&mut self, length: Option<Duration>, now: Now) -> Vec<Action> {
        self.step(now, |_, step| {
            step.life.paused = Some(Pause { until: length.map(|length| now.at + length) })
        })
    }

    pub fn unpause(&mut self, now: Now) -> Vec<Action> {
        self.step(now, Stage::unpause)
    }

    /// Begins to type a prompt. [`Action::Sent`] follows.
    pub fn send(&mut self, text: String, now: Now) -> Vec<Action> {
        self.life.tether.claim(now.at);
        match self.may_send(now.at) {
            Ok(()) => self.step(now, |stage, step| stage.with_run(|run| run.begin_send(text, step))),
            Err(no) => vec![Action::Sent(Err(no))],
        }
    }

    pub fn may_send(&self, now: Moment) -> Result<(), Unsafe> {
        match &self.stage {
            Stage::Live(run) => run.may_begin_typing(&self.life, now),
            Stage::Backoff { .. } => Err(Unsafe::new("it is waiting to restart", Outlook::Lasting)),
            Stage::Ended { .. } => Err(Unsafe::new("it is not running", Outlook::Final)),
        }
    }

    /// Probes now. [`Action::Checked`] follows, unless there is no run to probe.
    pub fn check(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| stage.with_run(|run| run.check(step)))
    }

    /// Saves evidence, kills and restarts, whatever the settings say: a person has decided.
    pub fn recover(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| stage.with_run(|run| run.recover(step)))
    }

    /// Has an unreachable agent closed as soon as its turn is over.
    pub fn hurry_close(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, step| step.life.tether.hurried = step.life.tether.lost_at.is_some())
    }

    pub fn spec(&self) -> &Spec {
        &self.life.spec
    }

    /// The definition that the next run will have.
    pub fn latest_spec(&self) -> &Spec {
        self.life.next.as_ref().map_or(&self.life.spec, |(spec, _)| spec)
    }

    pub fn phase(&self) -> Phase {
        self.life.phase
    }

    pub fn run_id(&self) -> Option<&RunId> {
        self.life.run.as_ref()
    }

    /// Differs after a glimpse that caused no action and has to be stored all the same.
    pub fn fingerprint(&self) -> impl PartialEq + use<> {
        (self.life.probes.misses, self.life.tether.released, self.life.tether.lost_at)
    }

    pub fn was_downed(&self) -> bool {
        self.life.downed
    }

    /// Whether a run has been executed and is not on its way out.
    pub fn has_process(&self) -> bool {
        matches!(&self.stage, Stage::Live(run) if run.is_up())
    }

    /// Whether the latest run's command has been executed.
    pub fn was_executed(&self) -> bool {
        self.life.executed
    }

    pub fn session(&self) -> Option<&str> {
        self.life.conversation.session.as_deref()
    }

    /// The process of its live run.
    pub fn process(&self) -> Option<&Identity> {
        if let Stage::Live(run) = &self.stage { run.process.as_ref() } else { None }
    }

    pub fn set_house_rules(&mut self, house: HouseRules) {
        self.life.house = house;
    }
}

impl Stage {
    /// The live run, if it is that one. What belongs to an earlier run must not touch it.
    fn run(&mut self, id: &RunId) -> Option<&mut Run> {
        match self {
            Self::Live(run) if run.id == *id => Some(run),
            _ => None,
        }
    }

    pub fn with_run(&mut self, change: impl FnOnce(&mut Run)) {
        if let Self::Live(run) = self {
            change(run);
        }
    }

    fn advance(&mut self, step: &mut Step) {
        match self {
            Self::Live(run) => run.advance(step),
            Self::Backoff { why, .. } => _ = step.enter(Phase::Backoff, Some(why.clone())),
            Self::Ended { phase, why } => _ = step.enter(*phase, Some(why.clone())),
        }
    }

    pub fn unpause(&mut self, step: &mut Step) {
        if step.life.paused.take().is_some() {
            self.with_run(|run| run.acquit("the pause has ended", step));
        }
    }
}

impl Life {
    pub fn settings(&self) -> &Settings {
        &self.spec.settings
    }

    /// Why no remedy may be applied, if so.
    pub fn restraint(&self) -> Option<&'static str> {
        match (self.paused, self.settings().recover) {
            _ if self.spec.watched => Some("sheepdog did not start it"),
            (Some(_), _) => Some("it is paused"),
            (None, false) => Some("`recover` is off"),
            (None, true) => None,
        }
    }

    /// Another directory, prompt or CLI is another task, and so another conversation.
    pub fn take_spec(&mut self, spec: Spec, traits: Traits) {
        let task = |spec: &Spec| (spec.dir.clone(), spec.prompt.clone(), spec.settings.kind);
        if task(&spec) != task(&self.spec) {
            self.conversation = Conversation::default();
        }
        if (&spec.owner, spec.foreground) != (&self.spec.owner, self.spec.foreground) {
            self.tether = Tether::default();
        }
        (self.spec, self.traits) = (spec, traits);
    }
}

impl Step<'_> {
    pub fn settings(&self) -> &Settings {
        self.life.settings()
    }

    pub fn record(&mut self, fact: Fact) {
        self.actions.push(Action::Record { run: self.life.run.clone(), fact });
    }

    pub fn command(&mut self, command: Command) {
        self.actions.push(Action::Keeper(command));
    }

    pub fn alert(&mut self, on: Topic, message: impl Into<String>) {
        self.record(Fact::Alert { on, message: message.into() });
    }

    pub fn remedy(&mut self, remedy: Remedy, why: impl Into<String>) {
        self.record(Fact::Remedy { remedy, why: why.into() });
    }

    /// Shows a phase. True if it is new.
    pub fn enter(&mut self, phase: Phase, detail: Option<String>) -> bool {
        if self.life.phase == phase {
            return false;
        }
        (self.life.phase, self.life.since) = (phase, self.wall);
        let message = detail.clone().unwrap_or_else(|| phase.to_string());
        self.record(Fact::Phase { phase, detail });
        match phase {
            Phase::NeedsYou => self.alert(Topic::NeedsYou, message),
            Phase::Limited => self.alert(Topic::Limited, message),
            Phase::Failed => self.alert(Topic::Failed, message),
            _ => {}
        }
        true
    }

    pub fn find_trouble(&mut self, trouble: Trouble, why: &str) {
        if self.life.trouble != Some(trouble) {
            self.clear_trouble(&format!("it is {trouble} now"));
            self.life.trouble = Some(trouble);
            self.record(Fact::TroubleFound { trouble, why: why.into() });
        }
    }

    pub fn clear_trouble(&mut self, why: &str) {
        if let Some(trouble) = self.life.trouble.take() {
            self.record(Fact::TroubleCleared { trouble, why: why.into() });
        }
    }

    /// A number that ties a keeper's report to the command that asked for it.
    pub fn ticket(&mut self) -> u64 {
        self.life.tickets += 1;
        self.life.tickets
    }

    pub fn random(&mut self) -> u64 {
        let mut generator = fastrand::Rng::with_seed(self.life.seed);
        let number = generator.u64(..);
        self.life.seed = generator.get_seed();
        number
    }

    /// Within a fifth either way, so that agents that fail together do not retry together.
    pub fn jitter(&mut self, length: Duration) -> Duration {
        length.mul_f64(0.8 + (self.random() % 401) as f64 / 1000.0)
    }

    /// A person's start wipes the slate, and applies a definition that was waiting.
    pub fn begin_anew(&mut self) {
        self.clear_trouble("a person started it");
        let life = &mut *self.life;
        (life.started, life.budget, life.downed) = (self.now, Budget::default(), false);
        if let Some((spec, traits)) = life.next.take() {
            life.take_spec(spec, traits);
        }
    }
}
