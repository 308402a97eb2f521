//! What a run's hooks and JSON lines change.

use super::life::{Life, Step};
use super::run::Run;
use super::work::Tool;
use super::{Heard, Signal};
use crate::model::Outcome;

/// With more open, the oldest is forgotten.
const MOST_TOOLS: usize = 64;

impl Run {
    pub fn hear(&mut self, heard: Heard, step: &mut Step) {
        if self.is_from_nested_cli(&heard, step.life) {
            return;
        }
        step.track_subagent(&heard);
        if !step.life.traits.converses {
            return;
        }
        if let Signal::ToolEnded { call: Some(call), .. } = &heard.signal {
            self.count_call(heard.subagent.as_deref(), call, step);
        }
        match heard.signal {
            Signal::Other => {}
            // With nobody to ask, a headless CLI refuses by itself.
            Signal::Asked { .. } | Signal::StillAsking
                if step.life.traits.headless && !self.vitals.takes_input => {}
            signal if heard.subagent.is_some() => self.hear_subagent(signal, step),
            signal => {
                let (work, conversation) = (&mut self.work, &mut step.life.conversation);
                let is_first = work.hooked_at.replace(step.now).is_none();
                (work.sender, work.contradicted) = (heard.sender.or(work.sender), None);
                work.began |= signal != Signal::Quit;
                if std::mem::take(&mut work.shown_turn) {
                    work.closing = None;
                }
                conversation.session = heard.session.or(conversation.session.take());
                self.hear_main(signal, is_first, step);
            }
        }
    }

    fn hear_main(&mut self, signal: Signal, is_first: bool, step: &mut Step) {
        let (work, conversation) = (&mut self.work, &mut step.life.conversation);
        match signal {
            Signal::SessionStarted { dir, has_history, switched } => {
                conversation.has_history = has_history || work.turn || (is_first && self.resumed);
                conversation.dir = dir.or(conversation.dir.take());
                // One that already seems to be at work on its prompt is not idle until the next hook.
                work.turn |= work.started && work.expects_prompt;
                if switched && !is_first {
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
            Signal::CompactionStarted => work.compacting = true,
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

    fn hear_subagent(&mut self, signal: Signal, step: &mut Step) {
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

    /// A CLI that one of the agent's tools started carries the run's marker too.
    fn is_from_nested_cli(&self, heard: &Heard, life: &Life) -> bool {
        if let Some((own, sender)) = self.work.sender.zip(heard.sender) {
            return own != sender;
        }
        let sessions = life.conversation.session.as_ref().zip(heard.session.as_ref());
        let is_foreign = self.work.hooked_at.is_some() && sessions.is_some_and(|(own, other)| own != other);
        is_foreign && !matches!(heard.signal, Signal::SessionStarted { switched: true, .. })
    }
}
