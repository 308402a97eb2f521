//! What outlasts an agent's runs, and the [`Step`] through which every change to it is made.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alerts::Alerts;
use super::attempt::Attempt;
use super::conversation::Conversation;
use super::incidents::Outage;
use super::limits::Limit;
use super::loops::Loops;
use super::probes::ProbeRecord;
use super::restarts::Budget;
use super::subagents::Ledger;
use super::tether::Tether;
use super::{Action, InForce, Moment, Now, Traits};
use crate::model::{Exit, Fact, Manner, Phase, Remedy, RunId, Settings, Spec, Trouble};
use crate::protocol::keeper::Command;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Life {
    pub spec: Spec,
    pub traits: Traits,
    /// The prompt that its command line has of its own.
    pub own_prompt: Option<String>,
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
    /// Until the latest run has opened its conversation.
    pub attempt: Option<Attempt>,
    #[serde(default)]
    pub in_force: InForce,
    /// A run has taken piped input since a person last started it.
    #[serde(default)]
    pub was_fed: bool,
    pub budget: Budget,
    pub probes: ProbeRecord,
    pub subagents: Ledger,
    pub tether: Tether,
    pub limit: Option<Limit>,
    pub outage: Option<Outage>,
    pub loops: Loops,
    pub alerts: Alerts,
    /// It was stopped by `down`, so `up` may start it again.
    pub downed: bool,
    pub seed: u64,
    tickets: u64,
    /// Whether the daemon is in touch with the keeper. While it is not, the run has no deadlines.
    #[serde(skip)]
    pub linked: bool,
    #[serde(skip)]
    pub house: SharedSettings,
}

/// The daemon's own settings that bear on every agent.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedSettings {
    pub subagent_stale: Option<Duration>,
    pub orphan_age: Option<Duration>,
    /// No agent is closed before this.
    pub first_sweep: Moment,
    /// Somebody wants an alert at the end of each turn.
    pub tells_of_finishing: bool,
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

impl Life {
    pub fn new(spec: Spec, traits: Traits, seed: u64, now: Now) -> Self {
        Self {
            spec,
            traits,
            own_prompt: None,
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
            attempt: None,
            in_force: InForce::default(),
            was_fed: false,
            budget: Budget::default(),
            probes: ProbeRecord::default(),
            subagents: Ledger::default(),
            tether: Tether::default(),
            limit: None,
            outage: None,
            loops: Loops::default(),
            alerts: Alerts::default(),
            downed: false,
            seed,
            tickets: 0,
            linked: false,
            house: SharedSettings::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.spec.settings
    }

    /// What asks it to go on, with the task again if it may have forgotten that.
    pub fn nudge(&self) -> String {
        self.with_reminder(&self.settings().nudge)
    }

    /// Adds the task, for a CLI that forgets it when it is interrupted.
    pub fn with_reminder(&self, words: &str) -> String {
        let task = [&self.conversation.last_prompt, &self.spec.prompt, &self.own_prompt]
            .into_iter()
            .flatten()
            .next();
        let reminder = task.filter(|_| self.traits.forgets_prompt).map(|task| format!(" The task: {task}"));
        format!("{words}{}", reminder.unwrap_or_default())
    }

    /// Whether it has an input box, so that it can be interrupted and nudged.
    pub fn has_keyboard(&self) -> bool {
        self.traits.converses && !self.traits.headless && self.settings().terminal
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

    pub fn forget_conversation(&mut self) {
        self.conversation = Conversation::default();
        self.in_force = InForce::default();
    }

    /// Another directory, prompt or CLI is another task, and so another conversation.
    pub fn take_spec(&mut self, spec: Spec, traits: Traits) {
        let task = |spec: &Spec| (spec.dir.clone(), spec.prompt.clone(), spec.settings.kind);
        if task(&spec) != task(&self.spec) {
            self.forget_conversation();
        }
        // New flags are a person's latest word, and have yet to be shown to be sound.
        if spec.command != self.spec.command {
            self.in_force = InForce::default();
            self.conversation.ever_began = false;
        }
        if (&spec.owner, spec.foreground) != (&self.spec.owner, self.spec.foreground) {
            self.tether = Tether::default();
        }
        // A CLI whose description has gone still has dialogs, which a `generic` agent is not spared.
        let is_forgotten =
            spec.settings.kind == self.spec.settings.kind && self.traits.converses && !traits.converses;
        (self.spec, self.traits) = (spec, if is_forgotten { self.traits } else { traits });
    }
}

impl Step<'_> {
    pub fn settings(&self) -> &Settings {
        self.life.settings()
    }

    pub fn record(&mut self, fact: Fact) {
        self.actions.push(Action::Record { run: self.life.run.clone(), fact });
    }

    pub fn record_start(&mut self, pid: u32, resumed: bool) {
        let Life { spec, traits, .. } = &*self.life;
        let manner = Manner {
            kind: spec.settings.kind,
            headless: traits.headless,
            watched: spec.watched,
            unnamed: spec.unnamed && !spec.watched,
        };
        self.record(Fact::RunStarted { pid, resumed, manner: Some(manner) });
    }

    pub fn command(&mut self, command: Command) {
        self.actions.push(Action::Keeper(command));
    }

    pub fn remedy(&mut self, remedy: Remedy, why: impl Into<String>) {
        self.record(Fact::Remedy { remedy, why: why.into() });
    }

    /// Shows a phase. True if it is new.
    pub fn enter(&mut self, phase: Phase, detail: Option<String>) -> bool {
        if self.life.phase == phase {
            return false;
        }
        let left = std::mem::replace(&mut self.life.phase, phase);
        self.life.since = self.wall;
        self.record(Fact::Phase { phase, detail: detail.clone() });
        self.announce(left, detail);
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
        (life.limit, life.loops) = (None, Loops::default());
        life.was_fed = false;
        if let Some((spec, traits)) = life.next.take() {
            life.take_spec(spec, traits);
        }
    }
}
