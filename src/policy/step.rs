//! What every part may read of an agent, and the [`Step`] through which the parts act.

use std::ops::Deref;
use std::time::Duration;

use jiff::Timestamp;

use super::alerts::Alerts;
use super::definition::Definition;
use super::record::stored_as;
use super::{Action, Moment, Now};
use crate::model::{Fact, Phase, Remedy, RunId, Topic, Trouble};
use crate::protocol::keeper::Command;

/// The daemon's own settings that bear on every agent.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedSettings {
    pub subagent_stale: Option<Duration>,
    pub orphan_age: Option<Duration>,
    /// No agent is closed before this.
    pub first_sweep: Moment,
    /// Some receiver wants an alert at the end of each turn.
    pub tells_of_finishing: bool,
}

/// An agent's definition, and its status as people are shown it. Only a [`Step`] changes the status, and it
/// logs each change.
#[derive(Clone, Debug)]
pub struct Context {
    definition: Definition,
    phase: Phase,
    since: Timestamp,
    trouble: Option<Trouble>,
    pause: Pause,
    /// The latest run, live or not.
    run: Option<RunId>,
    alerts: Alerts,
    tickets: u64,
    is_linked: bool,
    shared: SharedSettings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    Off,
    Until(Moment),
    Indefinite,
}

stored_as!(struct Context => Context {
    definition, phase, since, trouble, pause, run, alerts, tickets,
} without { is_linked, shared });
stored_as!(enum Pause => Pause { Off, Until(end), Indefinite });

impl Deref for Context {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

impl Context {
    pub fn new(definition: Definition, now: Now) -> Self {
        Self {
            definition,
            phase: Phase::Stopped,
            since: now.wall,
            trouble: None,
            pause: Pause::Off,
            run: None,
            alerts: Alerts::default(),
            tickets: 0,
            is_linked: false,
            shared: SharedSettings::default(),
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// When the agent entered its phase.
    pub fn since(&self) -> Timestamp {
        self.since
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble
    }

    pub fn pause(&self) -> Pause {
        self.pause
    }

    pub fn is_paused(&self) -> bool {
        self.pause != Pause::Off
    }

    pub fn run_id(&self) -> Option<&RunId> {
        self.run.as_ref()
    }

    /// Whether the daemon is in touch with the keeper. While it is not, the run has no deadlines.
    pub fn is_linked(&self) -> bool {
        self.is_linked
    }

    pub fn shared(&self) -> &SharedSettings {
        &self.shared
    }

    /// Why no remedy may be applied, if none may.
    pub fn restraint(&self) -> Option<&'static str> {
        if self.spec().watched {
            Some("sheepdog did not start it")
        } else if self.is_paused() {
            Some("it is paused")
        } else if !self.settings().recover {
            Some("`recover` is off")
        } else {
            None
        }
    }

    pub fn alert_due(&self, is_drawing_dialog: bool) -> Option<Moment> {
        self.alerts.due(self.settings().typing_quiet, is_drawing_dialog)
    }

    pub fn definition_mut(&mut self) -> &mut Definition {
        &mut self.definition
    }

    pub fn set_shared(&mut self, shared: SharedSettings) {
        self.shared = shared;
    }
}

/// One step of the policy: the time, the agent's context, and the actions so far.
pub struct Step<'a> {
    pub now: Moment,
    pub wall: Timestamp,
    context: &'a mut Context,
    actions: Vec<Action>,
    /// The agent ends in this step, and the `run` command that started it gets the exit code.
    has_caller: bool,
}

impl Deref for Step<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}

impl<'a> Step<'a> {
    pub fn new(context: &'a mut Context, now: Now) -> Self {
        Self { now: now.at, wall: now.wall, context, actions: Vec::new(), has_caller: false }
    }

    /// Raises the owed alert if it is due, and returns all of the step's actions.
    pub fn finish(mut self, is_drawing_dialog: bool) -> Vec<Action> {
        self.context.alerts.settle(self.context.phase, self.now);
        if self.alert_due(is_drawing_dialog).is_some_and(|due| due <= self.now)
            && let Some(alert) = self.context.alerts.take_owed()
        {
            self.record(alert);
        }
        self.actions
    }

    pub fn clocks(&self) -> Now {
        Now { at: self.now, wall: self.wall }
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// For an action that needs the keeper, in a step that may have closed the keeper already.
    pub fn act_before_close(&mut self, action: Action) {
        let is_close = |action: &Action| matches!(action, Action::Keeper(Command::Close(_)));
        let place = self.actions.iter().position(is_close).unwrap_or(self.actions.len());
        self.actions.insert(place, action);
    }

    pub fn command(&mut self, command: Command) {
        self.act(Action::Keeper(command));
    }

    /// Shows a line to whoever is attached.
    pub fn notice(&mut self, words: &str) {
        self.command(Command::Notice(format!("{}: {words}", self.spec().name)));
    }

    pub fn record(&mut self, fact: Fact) {
        self.act(Action::Record { run: self.run.clone(), fact });
    }

    pub fn record_start(&mut self, pid: u32, resumed: bool) {
        self.record(Fact::RunStarted { pid, resumed, manner: Some(self.manner()) });
    }

    pub fn record_remedy(&mut self, remedy: Remedy, why: impl Into<String>) {
        self.record(Fact::Remedy { remedy, why: why.into() });
    }

    /// A number that ties a keeper's report to the command that asked for it.
    pub fn ticket(&mut self) -> u64 {
        self.context.tickets += 1;
        self.context.tickets
    }

    /// Shows a phase, and alerts if the phase calls for that.
    pub fn enter(&mut self, phase: Phase, detail: Option<String>) {
        if self.phase != phase {
            self.context.phase = phase;
            self.enter_again(detail);
        }
    }

    /// Begins the present phase anew, as when one dialog follows another.
    pub fn enter_again(&mut self, detail: Option<String>) {
        let phase = self.phase;
        self.context.since = self.wall;
        self.record(Fact::Phase { phase, detail: detail.clone() });
        let message = detail.unwrap_or_else(|| phase.to_string());
        match phase {
            Phase::NeedsYou => self.owe_alert(Topic::NeedsYou, message),
            Phase::Failed if !self.has_caller => self.alert(Topic::Failed, message),
            _ => {}
        }
    }

    pub fn reword_owed_question(&mut self, message: String) {
        self.context.alerts.reword(Topic::NeedsYou, message);
    }

    pub fn announce_finish(&mut self, message: String) {
        if self.shared.tells_of_finishing {
            self.owe_alert(Topic::Finished, message);
        }
    }

    pub fn find_trouble(&mut self, trouble: Trouble, why: &str) {
        if self.trouble != Some(trouble) {
            self.clear_trouble(&format!("it is {trouble} now"));
            self.context.trouble = Some(trouble);
            self.record(Fact::TroubleFound { trouble, why: why.into() });
        }
    }

    pub fn clear_trouble(&mut self, why: &str) {
        if let Some(trouble) = self.context.trouble.take() {
            self.record(Fact::TroubleCleared { trouble, why: why.into() });
        }
    }

    /// Clears the agent's trouble only if it is that one.
    pub fn end_trouble(&mut self, trouble: Trouble, why: &str) {
        if self.trouble == Some(trouble) {
            self.clear_trouble(why);
        }
    }

    /// Alerts now, or once a person has stopped typing.
    pub fn alert(&mut self, on: Topic, message: impl Into<String>) {
        let is_attended = self.now < self.alerts.unattended_from(self.settings().typing_quiet);
        if let Some(alert) = self.context.alerts.submit(on, message.into(), self.context.phase, is_attended) {
            self.record(alert);
        }
    }

    /// Alerts once the step has settled on a phase, and only while the agent stays in that phase.
    pub fn owe_alert(&mut self, on: Topic, message: String) {
        self.context.alerts.owe(on, message, self.context.phase);
    }

    pub fn note_typing(&mut self) {
        self.context.alerts.note_typing(self.now);
    }

    /// From now on, events belong to that run.
    pub fn begin_run(&mut self, id: RunId) {
        self.context.run = Some(id);
    }

    pub fn set_caller(&mut self, has_caller: bool) {
        self.has_caller = has_caller;
    }

    pub fn set_pause(&mut self, pause: Pause) {
        self.context.pause = pause;
    }

    pub fn set_linked(&mut self, is_linked: bool) {
        self.context.is_linked = is_linked;
    }

    pub fn definition_mut(&mut self) -> &mut Definition {
        self.context.definition_mut()
    }
}
