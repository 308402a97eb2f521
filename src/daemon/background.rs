//! Looking for conversations that have moved to their CLI's background, before anything is done about them.

use super::core::Core;
use crate::kinds::{self, Background};
use crate::model::Name;
use crate::policy::{Agent, Move};
use crate::protocol::api::{Code, Refusal};

impl Core {
    /// For a run that is going. It reads one small file of the CLI's.
    pub fn look_for_move(&mut self, name: &Name) {
        self.note_move(name, |agent, background| background.move_from_process(agent.cli_pid()?));
    }

    /// For a run that may have ended, and so left only its transcript.
    pub fn look_for_past_move(&mut self, name: &Name) {
        self.look_for_move(name);
        self.note_move(name, |agent, background| background.move_from_conversation(agent.session()?));
    }

    /// Before a person's resume: refuses one that would open a twin, which the CLI itself allows, and
    /// otherwise settles which copy of a moved conversation it opens.
    pub fn take_back_from_background(&mut self, name: &Name) -> Result<(), Refusal> {
        self.look_for_past_move(name);
        let Some((agent, background)) = self.background_of(name) else { return Ok(()) };
        let Some(moved) = agent.moved() else { return Ok(()) };
        if let Some(place) = background.where_open(moved) {
            return Err(Code::Running.because(format!("the conversation of `{name}` is open in {place}")));
        }
        if background.is_saved(moved) {
            self.change(name, Agent::note_saved_move);
        }
        Ok(())
    }

    fn note_move(&mut self, name: &Name, find: impl FnOnce(&Agent, Box<dyn Background>) -> Option<Move>) {
        let holding = self
            .background_of(name)
            .filter(|(agent, _)| !agent.phase().is_final() && agent.moved().is_none());
        if let Some(moved) = holding.and_then(|(agent, background)| find(agent, background)) {
            self.change(name, |agent, now| agent.note_move(moved, now));
        }
    }

    fn background_of(&self, name: &Name) -> Option<(&Agent, Box<dyn Background>)> {
        let agent = self.agents.get(name)?.agent();
        let adapter = kinds::of(agent.spec().settings.kind).adapter().filter(|_| !agent.spec().watched)?;
        Some((agent, adapter.background(&|| self.home.agent(name).read_environment().ok())?))
    }
}
