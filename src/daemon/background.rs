//! Looking for conversations that have moved to their CLI's background, before anything is done about them.

use super::supervisor::Supervisor;
use crate::kinds::{self, Background};
use crate::model::Name;
use crate::policy::{Agent, Move};
use crate::protocol::api::{Code, Refusal};

/// For a run that is going. This reads one small file of the CLI's.
pub fn look_for_move(supervisor: &mut Supervisor, name: &Name) {
    note_move(supervisor, name, |agent, background| background.move_from_process(agent.cli_pid()?));
}

/// For a run that may have ended, and so left only its transcript.
pub fn look_for_past_move(supervisor: &mut Supervisor, name: &Name) {
    look_for_move(supervisor, name);
    note_move(supervisor, name, |agent, background| background.move_from_conversation(agent.session()?));
}

/// Before a person's resume: refuses one that would open a twin, which the CLI itself allows, and
/// otherwise settles which copy of a moved conversation is opened.
pub fn take_back(supervisor: &mut Supervisor, name: &Name) -> Result<(), Refusal> {
    look_for_past_move(supervisor, name);
    let Some((agent, background)) = background_of(supervisor, name) else { return Ok(()) };
    let Some(moved) = agent.moved() else { return Ok(()) };
    if let Some(place) = background.where_open(moved) {
        return Err(Code::Running.because(format!("the conversation of `{name}` is open in {place}")));
    }
    if background.is_saved(moved) {
        supervisor.change(name, Agent::note_saved_move);
    }
    Ok(())
}

fn note_move(
    supervisor: &mut Supervisor,
    name: &Name,
    find: impl FnOnce(&Agent, &dyn Background) -> Option<Move>,
) {
    if let Some((agent, background)) = background_of(supervisor, name)
        && !agent.phase().is_final()
        && agent.moved().is_none()
        && let Some(moved) = find(agent, &*background)
    {
        supervisor.change(name, |agent, now| agent.note_move(moved, now));
    }
}

fn background_of<'a>(supervisor: &'a Supervisor, name: &Name) -> Option<(&'a Agent, Box<dyn Background>)> {
    let agent = supervisor.agents().agent(name).filter(|agent| !agent.spec().watched)?;
    let environment = || supervisor.home().agent(name).read_environment().ok();
    Some((agent, kinds::of(agent.spec().settings.kind).adapter()?.background(&environment)?))
}
