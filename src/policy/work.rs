//! What a run is doing, from signals of which any may be missing, late or wrong.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::life::{Life, Step};
use super::run::Run;
use super::turns::Closing;
use super::{Failure, FailureKind, Moment, Scene, Traits};
use crate::model::{Activity, Phase, Probe, text};
use crate::protocol::keeper::Halt;

/// How long the hooks and the display may disagree before the display is believed.
const SETTLE: Duration = Duration::from_secs(3);

/// How long a CLI that is up may take to pick up the prompt on its command line.
const PROMPT_PATIENCE: Duration = Duration::from_secs(15);

/// How much of a dialog goes into the event log.
const MOST_GIST_LINES: usize = 5;
const LONGEST_GIST_LINE: usize = 300;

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
    pub sender: Option<u32>,
    pub hooked_at: Option<Moment>,
    /// When the latest hook that began something was sent.
    pub begun_at: Option<Timestamp>,
    pub turn: bool,
    /// With no hooks: its display has shown a turn, and that has not been seen to end.
    pub shown_turn: bool,
    pub closing: Option<Closing>,
    /// Counts turns, so that one can be told from the next.
    pub turns: u64,
    pub tools: Vec<Tool>,
    /// A dialog or a subagent shows it to be in a tool, which no hook may have told of.
    pub has_unnamed_tool: bool,
    /// It had a tool's deadline for that or a like reason when it was last looked at.
    had_tool_time: bool,
    pub compacting: bool,
    /// A hook has announced a dialog. None announces its answer.
    pub asking: Option<String>,
    /// Its screen has shown a dialog, and no input box since.
    pub showed_dialog: bool,
    /// When a dialog was last seen to close, and a result to be printed. Late hooks are set against these.
    pub answered_at: Option<Timestamp>,
    pub printed_at: Option<Timestamp>,
    pub failure: Option<Failure>,
    /// Why sheepdog has left it for a person to look at.
    pub halted_for: Option<String>,
    /// Since when the display has contradicted the hooks, and whether that has been accepted.
    pub contradicted: Option<(Moment, bool)>,
    /// What the phase's deadline is counted from.
    pub waiting_since: Moment,
    /// When the CLI has said that it will try again, or be done.
    pub excused_until: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tool {
    pub id: String,
    pub what: String,
}

impl Work {
    pub fn skip_start(&mut self) {
        (self.started, self.began) = (true, true);
    }

    pub fn is_engaged(&self) -> bool {
        self.turn || self.compacting
    }

    /// When a run that shows only faint signs of life stops being `starting`.
    pub fn ready_at(&self, traits: &Traits) -> Option<Moment> {
        let is_unprompted = self.expects_prompt && (self.began || !traits.headless);
        let patience = if is_unprompted { PROMPT_PATIENCE } else { SETTLE.max(traits.warm_up) };
        self.stirred_at.filter(|_| !self.started).map(|at| at + patience)
    }

    /// Whether its signals disagree, or have yet to say how a turn ended.
    pub fn is_unsettled(&self) -> bool {
        self.settle_at().is_some() || self.closing.is_some()
    }

    pub fn settle_at(&self) -> Option<Moment> {
        self.contradicted.filter(|(_, accepted)| !accepted).map(|(since, _)| since + SETTLE)
    }
}

impl Run {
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

    /// Whether it may be waiting for a tool or a subagent, although its hooks have it thinking.
    pub fn may_be_in_tool(&self, life: &Life) -> bool {
        self.work.has_unnamed_tool || (life.subagents.running() > 0 && self.reading.scene != Scene::Busy)
    }

    /// Brings what is believed into line with the latest signals.
    pub fn weigh_signals(&mut self, step: &mut Step) {
        // The shorter deadline of thinking does not count the time that went before.
        let has_tool_time = self.may_be_in_tool(step.life);
        if std::mem::replace(&mut self.work.had_tool_time, has_tool_time) && !has_tool_time {
            self.work.waiting_since = step.now;
        }
        let (looks_busy, is_asking) = (self.looks_busy(), self.question().is_some());
        let traits = &step.life.traits;
        let is_stirring = self.vitals.status.is_some() || traits.headless;
        let work = &mut self.work;
        work.began |= self.reading.input.is_some();
        work.stirred_at =
            work.stirred_at.or((work.began || is_stirring).then_some(step.now)).filter(|_| !is_asking);
        work.started |= match traits.converses {
            true if work.is_engaged() || work.failure.is_some() => true,
            true => work.began && !work.expects_prompt && traits.warm_up.is_zero(),
            false => step.settings().probe != Probe::Watchdog || self.vitals.notified.pings > 0,
        };
        if work.hooked_at.is_some() {
            let contradicts = looks_busy.is_some_and(|busy| busy != work.is_engaged());
            let was_believed = matches!(work.contradicted, Some((_, true)));
            let stands = contradicts || (was_believed && looks_busy.is_none());
            work.contradicted = work.contradicted.or(Some((step.now, false))).filter(|_| stands);
            // A turn that no hook told of has ended.
            if let Some(failure) = self.reading.failure.clone().filter(|_| was_believed && !stands) {
                self.fail_turn(failure, step);
            }
        } else if let (true, Some(busy)) = (traits.converses, looks_busy) {
            self.follow_display(busy, step);
        }
    }

    /// What it is asking a person, and which signal says so.
    pub fn question(&self) -> Option<(String, &'static str)> {
        let reported = self.vitals.status.as_ref().filter(|status| status.activity == Activity::Blocked);
        let shown = self.reading.dialog.as_ref();
        let text = reported.and_then(|status| status.message.as_ref()).or(shown.map(|it| &it.text));
        let source = match (reported, self.reading.scene) {
            (Some(_), _) => "its status report says that it is blocked",
            (_, Scene::Dialog) => "its screen shows a dialog",
            // Another hook may have answered it, which only a status report would show.
            _ if self.work.asking.is_some() && self.vitals.status.is_none() => "a hook announced a dialog",
            _ => return None,
        };
        let text = text.or(self.work.asking.as_ref());
        Some((text.map_or_else(|| "a dialog is open".into(), |text| gist(text)), source))
    }

    /// The error that its last turn ended on.
    pub fn failure(&self, life: &Life) -> Option<&Failure> {
        let goes_by_screen = self.work.hooked_at.is_none() || life.traits.fails_silently;
        let shown = self.reading.failure.as_ref().filter(|_| goes_by_screen);
        let shown_limit = shown.filter(|failure| failure.kind == FailureKind::Limit);
        let told = self
            .work
            .failure
            .as_ref()
            .filter(|told| shown_limit.is_none() || told.kind == FailureKind::Limit);
        self.limit_in_turn().or(told).or(shown)
    }

    /// A usage limit at which the CLI itself waits, in a dialog or with a countdown, rather than end its turn.
    fn limit_in_turn(&self) -> Option<&Failure> {
        let is_waiting = self.reading.dialog.is_some() || self.reading.goes_on_by_itself;
        self.reading.failure.as_ref().filter(|failure| is_waiting && failure.kind == FailureKind::Limit)
    }

    /// What follows a headless run's error is decided once it has exited, unless it awaits more input.
    pub fn is_exiting_on_error(&self, life: &Life) -> bool {
        life.traits.headless && self.work.failure.is_some() && !self.vitals.takes_input
    }

    /// The phase and the reason for it, or nothing while the one that is shown should stand.
    pub fn phase(&self, life: &Life) -> Option<(Phase, &'static str)> {
        let work = &self.work;
        let failure = self.failure(life).map(|failure| failure.kind);
        let is_given_up = life.limit.as_ref().is_some_and(|limit| limit.is_too_long);
        let limited = |why| match is_given_up {
            true => (Phase::NeedsYou, "its usage limit lasts longer than limit_wait"),
            false => (Phase::Limited, why),
        };
        let is_busy = self.looks_busy() == Some(true);
        Some(match () {
            () if self.intent.is_some() => (Phase::Stopping, "sheepdog is ending the run"),
            () if self.end.is_some() => (Phase::Stopping, "it has exited, and what it left is being ended"),
            () if self.process.is_none() => (Phase::Starting, "its command is about to be executed"),
            // The last reading was not stored, so nothing can be concluded until the next.
            () if !self.is_seen && life.phase != Phase::Stopped => return None,
            () if self.vitals.notified.stopping => (Phase::Stopping, "it has said that it is stopping"),
            () if self.is_exiting_on_error(life) => (Phase::Stopping, "its task has ended on an error"),
            () if life.conversation.news_of_move().is_some() => {
                (Phase::NeedsYou, "its conversation has moved to the background")
            }
            () if self.limit_in_turn().is_some() => limited("its screen shows it waiting at a usage limit"),
            () if let Some((_, source)) = self.question() => (Phase::NeedsYou, source),
            () if !work.started => (Phase::Starting, "it has not shown that it is ready"),
            () if self.owed_prompt.is_some() => (Phase::Starting, "its prompt has yet to be typed"),
            () if work.compacting => (Phase::Compacting, "a hook began compaction, and none has ended it"),
            () if !work.tools.is_empty() => (Phase::Tool, "a hook began a tool, and none has ended it"),
            () if work.turn => (Phase::Thinking, "a hook began a turn, and no tool is running"),
            // Between an interrupt and its nudge, or a hook and the redraw after it, it is not yet idle.
            () if life.phase.is_busy() && (self.typing.is_nudging() || work.is_unsettled()) => {
                return None;
            }
            () if work.halted_for.is_some() => (Phase::NeedsYou, "sheepdog cannot get it going"),
            () if is_busy && work.settle_at().is_none() => (Phase::Working, "its display shows it at work"),
            () if failure == Some(FailureKind::NeedsPerson) => {
                (Phase::NeedsYou, "its turn ended on an error")
            }
            () if failure == Some(FailureKind::Limit) => limited("its turn ended on a usage limit"),
            () if life.subagents.running() > 0 => (Phase::Working, "a subagent of its is still running"),
            () if life.traits.headless
                && !self.vitals.takes_input
                && self.result.is_none()
                && work.turns == 0 =>
            {
                (Phase::Working, "a headless run is at its task from the start")
            }
            () if work.hooked_at.is_some() => (Phase::Idle, "its hooks show no open turn"),
            () if self.looks_busy() == Some(false) => {
                (Phase::Idle, "its display shows it waiting for a prompt")
            }
            () if life.traits.headless => (Phase::Working, "a headless run that says nothing is at its task"),
            () if !life.traits.converses => {
                (Phase::Working, "a generic agent is working for as long as it runs")
            }
            () => (Phase::Unknown, "no hook, status report or screen rule says what it is doing"),
        })
    }

    pub fn detail(&self, phase: Phase, life: &Life) -> Option<String> {
        let reported = || self.vitals.status.as_ref().and_then(|status| status.message.clone());
        let failure = || self.failure(life).map(|failure| failure.message.clone());
        let subagents = life.subagents.running();
        match (self.vitals.halt, phase) {
            (Some(Halt::Person), _) => Some("suspended with Ctrl-Z".into()),
            (Some(Halt::Signal), _) => Some("stopped by a signal".into()),
            (_, Phase::NeedsYou) if let Some(news) = life.conversation.news_of_move() => Some(news),
            (_, Phase::Tool) => self.work.tools.last().map(|tool| tool.what.clone()),
            (_, Phase::NeedsYou) => {
                self.question().map(|(text, _)| text).or(self.work.halted_for.clone()).or_else(failure)
            }
            (_, Phase::Idle | Phase::Limited) => failure().or(self.vitals.notified.status.clone()),
            (_, Phase::Working) if subagents > 0 => Some(text::count(subagents, "subagent")),
            (_, Phase::Working) => self.vitals.notified.status.clone().or_else(reported),
            _ => self.vitals.notified.status.clone(),
        }
    }
}

/// A dialog's words, short enough to log: what lies between its first and last lines may be a file's contents.
fn gist(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| text::cut(line, LONGEST_GIST_LINE)).collect();
    match &lines[..] {
        [first, .., last] if lines.len() > MOST_GIST_LINES => format!("{first}\n…\n{last}"),
        _ => lines.join("\n"),
    }
}
