//! What a run is doing, from signals of which any may be missing, late or wrong.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::{Life, Step};
use super::run::Run;
use super::{Failure, FailureKind, Heard, Moment, Reading, Scene, Signal};
use crate::model::{Activity, Fact, LastTurn, Outcome, Phase, Probe, text};
use crate::protocol::keeper::{Halt, Vitals};

/// How long the hooks and the display may disagree before the display is believed.
const SETTLE: Duration = Duration::from_secs(3);

/// How long a CLI that is up may take to pick up the prompt on its command line.
const PROMPT_PATIENCE: Duration = Duration::from_secs(15);

const PROGRESS_EVENT_GAP: Duration = Duration::from_secs(10);

/// Output that was seen this recently is a redraw, not progress.
const OUTPUTS_REMEMBERED: usize = 8;

/// With more open, the oldest is forgotten.
const MOST_TOOLS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Work {
    /// It is past starting.
    pub started: bool,
    /// Its conversation is open: a hook or its input box has said so.
    pub began: bool,
    /// When it first showed a sign of life.
    stirred_at: Option<Moment>,
    /// It was launched with a prompt that it has not picked up yet.
    pub expects_prompt: bool,
    /// The process that its hooks come from, and the latest of them.
    sender: Option<u32>,
    pub hooked_at: Option<Moment>,
    pub turn: bool,
    /// Counts turns, so that one can be told from the next.
    pub turns: u64,
    pub tools: Vec<Tool>,
    pub compacting: bool,
    /// A hook has announced a dialog. None announces its answer.
    pub asking: Option<String>,
    pub failure: Option<Failure>,
    /// Since when the display has contradicted the hooks, and whether that has been accepted.
    contradicted: Option<(Moment, bool)>,
    /// What the phase's deadline is counted from.
    pub waiting_since: Moment,
    /// When the CLI has said that it will try again, or be done.
    pub excused_until: Moment,
    pub progressed_at: Option<Moment>,
    progress_logged_at: Option<Moment>,
    outputs: VecDeque<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tool {
    id: String,
    what: String,
}

impl Work {
    pub fn skip_start(&mut self) {
        (self.started, self.began) = (true, true);
    }

    fn is_engaged(&self) -> bool {
        self.turn || self.compacting
    }

    /// When a run that shows only faint signs of life stops being `starting`.
    pub fn ready_at(&self) -> Option<Moment> {
        let patience = if self.expects_prompt { PROMPT_PATIENCE } else { SETTLE };
        self.stirred_at.filter(|_| !self.started).map(|at| at + patience)
    }

    pub fn settle_at(&self) -> Option<Moment> {
        self.contradicted.filter(|(_, accepted)| !accepted).map(|(since, _)| since + SETTLE)
    }
}

impl Run {
    pub fn hear(&mut self, heard: Heard, step: &mut Step) {
        if self.is_from_nested_cli(&heard, step.life) {
            return;
        }
        step.track_subagent(&heard);
        if !step.life.traits.converses {
            return;
        }
        if heard.subagent.is_some() {
            return self.hear_subagent(heard.signal, step);
        }
        if heard.signal == Signal::Other {
            return;
        }
        let (work, conversation) = (&mut self.work, &mut step.life.conversation);
        let is_first = work.hooked_at.is_none();
        (work.hooked_at, work.sender, work.contradicted) =
            (Some(step.now), heard.sender.or(work.sender), None);
        work.began |= heard.signal != Signal::Quit;
        conversation.session = heard.session.or(conversation.session.take());
        match heard.signal {
            Signal::SessionStarted { dir, has_history, switched } => {
                conversation.has_history = has_history || work.turn || (is_first && self.resumed);
                conversation.dir = dir.or(conversation.dir.take());
                if switched && !is_first {
                    (conversation.cut_short, work.failure) = (false, None);
                }
            }
            Signal::Quit => self.quit = true,
            Signal::TurnStarted { prompt } => {
                // What sheepdog itself said is not the task.
                if prompt.is_some() && !work.expects_prompt && !self.typing.is_nudging() {
                    conversation.last_prompt = prompt;
                }
                work.turns += 1;
                self.open_turn(step);
            }
            Signal::ToolStarted { id, what } => {
                work.tools.drain(..work.tools.len().saturating_sub(MOST_TOOLS - 1));
                work.tools.push(Tool { id, what });
                work.compacting = false;
                self.open_turn(step);
                self.progress(step);
            }
            Signal::ToolEnded { id, .. } => {
                work.tools.retain(|tool| tool.id != id);
                work.asking.take_if(|_| work.tools.is_empty());
                self.progress(step);
            }
            Signal::ToolsEnded => (work.tools, work.asking) = (Vec::new(), None),
            Signal::Asked { what } => work.asking = Some(what),
            Signal::StillAsking if work.turn => {
                _ = work.asking.get_or_insert_with(|| "approve a tool".into())
            }
            Signal::StillIdle if work.turn && work.asking.is_none() => {
                self.close_turn(Outcome::Interrupted, None, step)
            }
            Signal::StillAsking | Signal::StillIdle => {}
            Signal::CompactionStarted => work.compacting = true,
            Signal::CompactionEnded => {
                work.compacting = false;
                self.progress(step);
            }
            Signal::TurnCompleted { message, .. } => {
                self.close_turn(Outcome::Completed, message, step);
                step.life.conversation.has_history = true;
                step.life.budget.bore_fruit();
                self.forgive("its turn was completed", step);
            }
            Signal::TurnInterrupted => self.close_turn(Outcome::Interrupted, None, step),
            Signal::TurnFailed(failure) => {
                self.close_turn(Outcome::Failed, Some(failure.message.clone()), step);
                self.work.failure = Some(failure);
            }
            _ => {}
        }
    }

    fn hear_subagent(&mut self, signal: Signal, step: &mut Step) {
        match signal {
            Signal::Asked { what } => self.work.asking = Some(what),
            Signal::ToolEnded { .. } | Signal::SubagentEnded { .. } => {
                self.work.asking = None;
                self.progress(step);
            }
            Signal::ToolStarted { .. } | Signal::SubagentStarted { .. } => _ = self.progress(step),
            _ => {}
        }
    }

    /// A CLI that one of the agent's tools started carries the run's marker too.
    fn is_from_nested_cli(&self, heard: &Heard, life: &Life) -> bool {
        if let Some((own, sender)) = self.work.sender.zip(heard.sender) {
            return own != sender;
        }
        let sessions = life.conversation.session.as_ref().zip(heard.session.as_ref());
        let is_foreign = self.work.hooked_at.is_some() && sessions.is_some_and(|(own, other)| own != other);
        is_foreign && !matches!(heard.signal, Signal::SessionStarted { switched: true, .. })
    }

    fn open_turn(&mut self, step: &mut Step) {
        (self.work.turn, self.work.failure, self.work.expects_prompt) = (true, None, false);
        let conversation = &mut step.life.conversation;
        (conversation.has_history, conversation.ever_prompted, conversation.cut_short) = (true, true, true);
    }

    fn close_turn(&mut self, outcome: Outcome, message: Option<String>, step: &mut Step) {
        let work = &mut self.work;
        (work.turn, work.compacting, work.asking, work.failure) = (false, false, None, None);
        (work.tools, work.excused_until) = (Vec::new(), Moment::default());
        let conversation = &mut step.life.conversation;
        conversation.last_turn = Some(LastTurn { outcome, ended_at: step.wall, message });
        // A turn that a person interrupted is theirs to go on with; one that sheepdog did is not over.
        let by_us = self.typing.has_interrupted() || self.intent.is_some() || self.end.is_some();
        if outcome == Outcome::Completed || (outcome == Outcome::Interrupted && !by_us) {
            conversation.cut_short = false;
        }
    }

    pub fn look_for_progress(&mut self, before: &Vitals, reading: Option<Reading>, step: &mut Step) {
        let mut moved = false;
        if let Some(reading) = reading {
            let earlier = std::mem::replace(&mut self.reading, reading);
            if earlier.scene == Scene::Dialog && self.reading.input.is_some() {
                self.work.asking = None;
            }
            if let Some(wait) = self.reading.retry_in.filter(|wait| Some(*wait) != earlier.retry_in) {
                self.work.excused_until = step.now + wait;
            }
            let outputs = &mut self.work.outputs;
            if let Some(output) = self.reading.output.filter(|output| !outputs.contains(output)) {
                outputs.truncate(OUTPUTS_REMEMBERED - 1);
                outputs.push_front(output);
                // A resumed conversation is drawn before the spinner is, and a tool's own output is no progress.
                moved = earlier.scene != Scene::Idle && outputs.len() > 1 && self.work.tools.is_empty();
            }
        }
        // Where there is no screen to read, output is all that there is.
        let goes_by_output = match step.life.traits.converses {
            true => !step.settings().terminal || step.life.traits.headless,
            false => step.settings().silence_timeout.is_some(),
        };
        moved |= goes_by_output && self.vitals.output != before.output && self.work.tools.is_empty();
        if moved && step.life.phase.is_busy() && self.progress(step) {
            let logged_at = &mut self.work.progress_logged_at;
            if logged_at.is_none_or(|at| step.now - at >= PROGRESS_EVENT_GAP) {
                *logged_at = Some(step.now);
                step.record(Fact::Progress {});
            }
        }
    }

    /// Notes progress, unless it may be the stir of sheepdog's own interrupt.
    fn progress(&mut self, step: &mut Step) -> bool {
        let counts = !self.typing.is_stirring(step.now);
        if counts {
            self.work.progressed_at = Some(step.now);
            self.forgive("it made progress", step);
        }
        counts
    }

    pub fn activity(&self) -> Option<Activity> {
        self.vitals.status.as_ref().map(|status| status.activity)
    }

    /// Whether its status report and screen show it at work, if they show either way.
    pub fn looks_busy(&self) -> Option<bool> {
        match (self.activity(), self.reading.scene) {
            (Some(Activity::Idle | Activity::Done | Activity::Error), _) => Some(false),
            (Some(Activity::Blocked), _) | (_, Scene::Dialog) => None,
            (Some(Activity::Working), _) if self.work.is_engaged() => Some(true),
            (_, Scene::Busy) => Some(true),
            // A shell left running in the background keeps the report at `working` for ever.
            (_, Scene::Idle) => Some(false),
            (Some(Activity::Working), Scene::Unknown) => self.work.hooked_at.is_none().then_some(true),
            (None, Scene::Unknown) => None,
        }
    }

    /// Brings what is believed into line with the latest signals.
    pub fn weigh_signals(&mut self, step: &mut Step) {
        let (looks_busy, is_asking) = (self.looks_busy(), self.question().is_some());
        let has_status = self.vitals.status.is_some();
        let work = &mut self.work;
        work.began |= self.reading.input.is_some();
        step.life.conversation.ever_began |= work.began;
        work.stirred_at =
            work.stirred_at.or((work.began || has_status).then_some(step.now)).filter(|_| !is_asking);
        work.started |= match step.life.traits.converses {
            true => work.is_engaged() || work.failure.is_some() || (work.began && !work.expects_prompt),
            false => step.settings().probe != Probe::Watchdog || self.vitals.notified.pings > 0,
        };
        if work.hooked_at.is_some() {
            let contradicts = looks_busy.is_some_and(|busy| busy != work.is_engaged());
            work.contradicted = work.contradicted.or(Some((step.now, false))).filter(|_| contradicts);
        } else if let (true, Some(busy)) = (step.life.traits.converses, looks_busy) {
            // Without hooks, the display alone marks turns.
            let conversation = &mut step.life.conversation;
            if busy {
                (conversation.has_history, conversation.ever_prompted, conversation.cut_short) =
                    (true, true, true);
                work.started = true;
            } else if step.life.phase.is_busy() && !self.typing.has_interrupted() {
                conversation.cut_short = self.reading.failure.is_some();
                step.life.budget.bore_fruit();
            }
        }
    }

    /// The display has contradicted the hooks for long enough: a hook was never sent.
    pub fn settle(&mut self, step: &mut Step) {
        if self.work.is_engaged() {
            self.work.contradicted = None;
            self.close_turn(Outcome::Interrupted, None, step);
        } else if let Some((_, accepted)) = &mut self.work.contradicted {
            *accepted = true;
        }
    }

    /// What it is asking a person, and which signal says so.
    pub fn question(&self) -> Option<(String, &'static str)> {
        let reported = self.vitals.status.as_ref().filter(|status| status.activity == Activity::Blocked);
        let text = reported.and_then(|status| status.message.as_ref()).or(self
            .reading
            .dialog
            .as_ref()
            .map(|it| &it.text));
        let source = match (reported, self.reading.scene) {
            (Some(_), _) => "its status report says that it is blocked",
            (_, Scene::Dialog) => "its screen shows a dialog",
            // Another hook may have answered it, which only a status report would show.
            _ if self.work.asking.is_some() && self.vitals.status.is_none() => "a hook announced a dialog",
            _ => return None,
        };
        Some((
            text.or(self.work.asking.as_ref()).cloned().unwrap_or_else(|| "a dialog is open".into()),
            source,
        ))
    }

    /// The error that its last turn ended on.
    pub fn failure(&self) -> Option<&Failure> {
        self.work.failure.as_ref().or(self.reading.failure.as_ref().filter(|_| self.work.hooked_at.is_none()))
    }

    /// The phase and the reason for it, or nothing while the one that is shown should stand.
    pub fn phase(&self, life: &Life) -> Option<(Phase, &'static str)> {
        let work = &self.work;
        let failure = self.failure().map(|failure| failure.kind);
        let is_busy = self.looks_busy() == Some(true);
        Some(match () {
            () if self.intent.is_some() => (Phase::Stopping, "sheepdog is ending the run"),
            () if self.end.is_some() => (Phase::Stopping, "it has exited, and what it left is being ended"),
            () if self.process.is_none() => (Phase::Starting, "its command is about to be executed"),
            // The last reading was not stored, so nothing can be concluded until the next.
            () if !self.is_seen && life.phase != Phase::Stopped => return None,
            () if self.vitals.notified.stopping => (Phase::Stopping, "it has said that it is stopping"),
            () if let Some((_, source)) = self.question() => (Phase::NeedsYou, source),
            () if !work.started => (Phase::Starting, "it has not shown that it is ready"),
            () if work.compacting => (Phase::Compacting, "a hook began compaction, and none has ended it"),
            () if !work.tools.is_empty() => (Phase::Tool, "a hook began a tool, and none has ended it"),
            () if work.turn => (Phase::Thinking, "a hook began a turn, and no tool is running"),
            // Between an interrupt and its nudge, or a hook and the redraw after it, it is not yet idle.
            () if life.phase.is_busy() && (self.typing.is_nudging() || work.settle_at().is_some()) => {
                return None;
            }
            () if is_busy && work.settle_at().is_none() => (Phase::Working, "its display shows it at work"),
            () if failure == Some(FailureKind::NeedsPerson) => {
                (Phase::NeedsYou, "its turn ended on an error")
            }
            () if failure == Some(FailureKind::Limit) => (Phase::Limited, "its turn ended on a usage limit"),
            () if life.subagents.running() > 0 => (Phase::Working, "a subagent of its is still running"),
            () if work.hooked_at.is_some() => (Phase::Idle, "its hooks show no open turn"),
            () if self.looks_busy() == Some(false) => {
                (Phase::Idle, "its display shows it waiting for a prompt")
            }
            () if !life.traits.converses => {
                (Phase::Working, "a generic agent is working for as long as it runs")
            }
            () => (Phase::Unknown, "no hook, status report or screen rule says what it is doing"),
        })
    }

    pub fn detail(&self, phase: Phase, life: &Life) -> Option<String> {
        let reported = || self.vitals.status.as_ref().and_then(|status| status.message.clone());
        let failure = || self.failure().map(|failure| failure.message.clone());
        let subagents = life.subagents.running();
        match (self.vitals.halt, phase) {
            (Some(Halt::Person), _) => Some("suspended with Ctrl-Z".into()),
            (Some(Halt::Signal), _) => Some("stopped by a signal".into()),
            (_, Phase::Tool) => self.work.tools.last().map(|tool| tool.what.clone()),
            (_, Phase::NeedsYou) => self.question().map(|(text, _)| text).or_else(failure),
            (_, Phase::Idle | Phase::Limited) => failure().or(self.vitals.notified.status.clone()),
            (_, Phase::Working) if subagents > 0 => Some(text::count(subagents, "subagent")),
            (_, Phase::Working) => self.vitals.notified.status.clone().or_else(reported),
            _ => self.vitals.notified.status.clone(),
        }
    }
}
