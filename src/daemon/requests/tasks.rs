//! The requests about an agent's queue.

use super::{agent, definitions};
use crate::daemon::background;
use crate::daemon::supervisor::Supervisor;
use crate::model::{Name, NewTask, Phase, Task, TaskId};
use crate::protocol::api::{Code, Refusal};

pub fn add(supervisor: &mut Supervisor, name: &Name, task: NewTask) -> Result<Task, Refusal> {
    task.validate().map_err(|why| Code::Usage.because(why))?;
    let agent = agent(supervisor, name)?;
    if let Some(why) = agent.refuses_task() {
        return Err(Code::Usage.because(format!("`{name}` can be given no task: {why}")));
    }
    if matches!(agent.phase(), Phase::Done | Phase::Failed) {
        let spec = agent.spec_for_restart();
        definitions::claim_conversation(supervisor, name, false)?;
        definitions::define(supervisor, spec, None, false)?;
        background::look_for_past_move(supervisor, name);
    }
    if let Some(entry) = supervisor.entry_mut(name) {
        // An older keeper could not run the check.
        entry.link_mut().renew_at_next_launch();
    }
    supervisor.change(name, |agent, now| agent.add_task(task, now));
    let added = super::agent(supervisor, name)?.tasks().next_back().cloned();
    added.ok_or_else(|| Code::Error.because("the task was not added"))
}

pub fn cancel(supervisor: &mut Supervisor, id: &TaskId) -> Result<Task, Refusal> {
    let state = find(supervisor, id)?.state;
    if state.is_final() {
        return Err(Code::Ended.because(format!("the task {id} is {state} already")));
    }
    supervisor.change(&id.agent, |agent, now| agent.cancel_task(id.number, now));
    find(supervisor, id).cloned()
}

/// Those of one agent, or of all.
pub fn list<'a>(supervisor: &'a Supervisor, name: Option<&Name>) -> Result<Vec<&'a Task>, Refusal> {
    match name {
        Some(name) => Ok(agent(supervisor, name)?.tasks().collect()),
        None => Ok(supervisor.agents().entries().flat_map(|entry| entry.agent().tasks()).collect()),
    }
}

fn find<'a>(supervisor: &'a Supervisor, id: &TaskId) -> Result<&'a Task, Refusal> {
    let task = agent(supervisor, &id.agent)?.tasks().find(|task| task.id == *id);
    task.ok_or_else(|| {
        Code::NotFound.because(format!("there is no task {id}; `sheepdog task ls` lists them"))
    })
}
