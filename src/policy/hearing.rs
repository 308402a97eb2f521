//! What a run's hooks and JSON lines change.

use std::time::Duration;

use jiff::Timestamp;

use super::life::{Life, Step};
use super::run::Run;
use super::work::Tool;
use super::{CliEvent, Signal};
use crate::model::Outcome;

/// With more open, the oldest is forgotten.
const MOST_TOOLS: usize = 64;

/// A hook that seems to be later than this may only show that a clock has been set back.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

fn is_just_before(sent_at: Timestamp, other: Option<Timestamp>) -> bool {
    other
        .is_some_and(|other| sent_at < other && other.duration_since(sent_at).unsigned_abs() <= LONGEST_DELAY)
}

impl Run {
    pub fn hear(&mut self, heard: CliEvent, step: &mut Step) {
        if self.is_from_nested_cli(&heard, step.life) || self.is_overtaken(&heard, step) {
            return;
        }
        step.track_subagent(&heard);
        if step.life.traits.resumes_unseen && heard.session.is_some() && heard.subagent.is_none() {
            step.life.conversation.session.clone_from(&heard.session);
        }
        if !step.life.traits.converses {
            return;
        }
        self.follow_calls(&heard, step);
        self.hear_settings(&heard, step);
        // Without a screen there is no question to show a request in.
        if step.life.has_keyboard() && !step.life.spec.watched {
            self.requests.hear(&heard, step.life.conversation.dir.as_ref().unwrap_or(&step.life.spec.dir));
            self.note_dialog();
        }
        match heard.signal {
            Signal::Other => {}
            // With nobody to ask, a headless CLI refuses by itself.
            Signal::Asked { .. } | Signal::StillAsking
                if step.life.traits.headless && !self.vitals.takes_input => {}
            // Its dialog has come and gone already.
            Signal::Asked { .. }
                if heard.sent_at.is_some_and(|at| is_just_before(at, self.work.answered_at)) =>
            {
                self.work.has_unnamed_tool |= self.work.turn
            }
            signal if let Some(id) = &heard.subagent => self.hear_subagent(id, signal, step),
            signal => {
                let (work, conversation) = (&mut self.work, &mut step.life.conversation);
                let is_first = work.hooked_at.replace(step.now).is_none();
                (work.sender, work.contradicted) = (heard.sender.or(work.sender), None);
                work.began |= signal != Signal::Quit;
                work.has_unnamed_tool = match signal {
                    Signal::Asked { .. } => true,
                    _ if heard.sent_at.is_some() && heard.sent_at < work.begun_at => work.has_unnamed_tool,
                    Signal::ToolStarted { .. } | Signal::ToolEnded { .. } | Signal::ToolsEnded => false,
                    _ => work.has_unnamed_tool,
                };
                if std::mem::take(&mut work.shown_turn) {
                    work.closing = None;
                }
                let is_same = heard.session.is_some() && heard.session == conversation.session;
                conversation.session = heard.session.or(conversation.session.take());
                let is_completion = matches!(signal, Signal::TurnCompleted { .. });
                self.hear_main(signal, is_first, is_same, step);
                if let Some(sent_at) = heard.sent_at.filter(|_| is_completion) {
                    self.recall_result(sent_at);
                }
            }
        }
    }

    fn hear_main(&mut self, signal: Signal, is_first: bool, is_same_session: bool, step: &mut Step) {
        let (work, conversation) = (&mut self.work, &mut step.life.conversation);
        match signal {
            Signal::SessionStarted { dir, has_history, switched } => {
                conversation.has_history = has_history || work.turn || (is_first && self.resumed);
                conversation.dir = dir.or(conversation.dir.take());
                // One that already seems to be at work on its prompt is not idle until the next hook.
                work.turn |= work.started && work.expects_prompt;
                if switched && !is_first && !is_same_session {
                    (conversation.cut_short, work.failure) = (false, None);
                }
            }
            Signal::Quit => self.quit = true,
            Signal::TurnStarted { prompt } => {
                // What sheepdog itself said is not the task.
                if prompt.is_some() && !work.expects_prompt && !self.typing.speaks_for_sheepdog() {
                    conversation.last_prompt = prompt;
                    self.forget_loops("it has been given a new prompt", step);
                }
                // The phase does not change between two turns that follow so closely.
                if self.work.closing.is_some() {
                    self.work.waiting_since = step.now;
                }
                self.finish_closing(step);
                (self.work.turns, self.work.halted_for) = (self.work.turns + 1, None);
                self.open_turn(step);
            }
            Signal::ToolStarted { id, what } => {
                work.tools.retain(|tool| tool.id != id || id.is_empty());
                work.tools.drain(..work.tools.len().saturating_sub(MOST_TOOLS - 1));
                work.tools.push(Tool { id, what });
                work.compacting = false;
                self.open_turn(step);
                self.note_progress(step);
            }
            Signal::ToolEnded { id, .. } => {
                work.tools.retain(|tool| tool.id != id);
                work.asking.take_if(|_| work.tools.is_empty());
                self.note_progress(step);
            }
            Signal::ToolsEnded => (work.tools, work.asking) = (Vec::new(), None),
            Signal::Wrote => {
                // Without hooks, nothing else would say that a turn is under way.
                if work.turns == 0 && self.result.is_none() {
                    self.open_turn(step);
                }
                self.note_output(step);
            }
            Signal::Retrying { wait } => work.excused_until = step.now + wait,
            Signal::LimitResets(at) => self.limit_resets_at = Some(at),
            Signal::Asked { what } => work.asking = Some(what),
            Signal::Answered => work.asking = None,
            Signal::StillAsking if work.turn => {
                _ = work.asking.get_or_insert_with(|| "approve a tool".into())
            }
            Signal::StillIdle if work.turn && work.asking.is_none() => self.end_unannounced(step),
            Signal::CompactionStarted => (work.compacting, work.tools) = (true, Vec::new()),
            Signal::CompactionEnded => {
                work.compacting = false;
                // A nudge that sets off compaction has worked only once the model answers.
                if self.ladder.rung == 0 {
                    self.note_progress(step);
                }
            }
            Signal::TurnCompleted { message, background } => {
                self.await_exit(background.is_some_and(|tasks| !tasks.is_empty()), step);
                self.claim_end(Outcome::Completed, message, step);
            }
            Signal::TurnInterrupted => {
                self.typing.note_interrupt(step.now);
                self.claim_end(Outcome::Interrupted, None, step);
            }
            Signal::TurnFailed(failure) if step.life.traits.headless => {
                self.take_result(None, Some(failure), step)
            }
            Signal::TurnFailed(failure) => self.fail_turn(failure, step),
            Signal::Finished { message, failure } => self.take_result(message, failure, step),
            Signal::StillAsking | Signal::StillIdle | Signal::Other => {}
            Signal::SubagentStarted { .. } | Signal::SubagentEnded { .. } => {}
        }
    }

    fn hear_subagent(&mut self, id: &str, signal: Signal, step: &mut Step) {
        let is_awaited = self.work.turn && !step.life.subagents.is_in_background(id);
        let goes_on = !matches!(signal, Signal::SubagentEnded { .. });
        self.work.has_unnamed_tool |= is_awaited && goes_on;
        match signal {
            Signal::Asked { what } => self.work.asking = Some(what),
            Signal::Answered => self.work.asking = None,
            Signal::ToolEnded { .. } | Signal::SubagentEnded { .. } => {
                self.work.asking = None;
                self.note_progress(step);
            }
            Signal::ToolStarted { .. } | Signal::SubagentStarted { .. } | Signal::Wrote => {
                self.note_progress(step);
            }
            _ => {}
        }
    }

    /// Whether it was sent before the latest beginning, and would end what has begun since.
    fn is_overtaken(&mut self, heard: &CliEvent, step: &Step) -> bool {
        use Signal::*;
        // One from the future shows only that a clock has been set back.
        let begun_at = self.work.begun_at.filter(|at| *at <= step.wall);
        self.work.begun_at = begun_at;
        let is_own = heard.subagent.is_none() || matches!(heard.signal, SubagentStarted { .. });
        match (heard.sent_at.filter(|_| is_own), &heard.signal) {
            (Some(at), CompactionStarted) if !self.work.tools.is_empty() && Some(at) < begun_at => true,
            (Some(at), ToolStarted { .. }) if self.work.compacting && is_just_before(at, begun_at) => true,
            (Some(at), TurnStarted { .. })
                if self.work.halted_for.is_some() && is_just_before(at, begun_at) =>
            {
                true
            }
            (
                Some(at),
                TurnStarted { .. }
                | ToolStarted { .. }
                | Asked { .. }
                | SubagentStarted { .. }
                | CompactionStarted,
            ) => {
                self.work.begun_at = begun_at.max(Some(at));
                false
            }
            (
                Some(at),
                ToolsEnded
                | CompactionEnded
                | StillIdle
                | TurnCompleted { .. }
                | TurnInterrupted
                | TurnFailed(_),
            ) => begun_at.is_some_and(|begun_at| at < begun_at),
            _ => false,
        }
    }

    /// A CLI that one of the agent's tools started carries the run's marker too.
    fn is_from_nested_cli(&self, heard: &CliEvent, life: &Life) -> bool {
        if let Some((own, sender)) = self.work.sender.zip(heard.sender) {
            return own != sender;
        }
        let sessions = life.conversation.session.as_ref().zip(heard.session.as_ref());
        let is_foreign = self.work.hooked_at.is_some() && sessions.is_some_and(|(own, other)| own != other);
        is_foreign && !matches!(heard.signal, Signal::SessionStarted { switched: true, .. })
    }
}
