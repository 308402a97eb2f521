//! Finds out whether this command runs inside an agent, and refuses what only a person may do.
//!
//! A dialog exists so that a person decides. This check stops an agent from deciding for itself. It is no
//! boundary against code that runs as the user, which can read the home and write to any of its sockets.

use crate::model::{Answerer, Name};
use crate::protocol::api::{Code, Refusal};
use crate::state::home::{AGENT_VARIABLE, AgentDir, HOME_VARIABLE, Home};
use crate::sys::process::Process;

/// Bounds the walk up through parents, because reused pids can form a cycle.
const MAX_ANCESTORS: usize = 1024;

/// Returns who is running this command. Fails inside an agent that lacks `may_answer`; `action` says what was
/// refused.
pub fn require_permission(home: &Home, action: &str) -> Result<Answerer, Refusal> {
    match enclosing_agent(home) {
        None => Ok(Answerer::User),
        Some(name) if may_answer(home, &name) => Ok(Answerer::Agent(name)),
        Some(name) => Err(Code::Forbidden.because(format!(
            "this command runs inside the agent `{name}`, which may not {action}: that is for a person to do"
        ))),
    }
}

fn may_answer(home: &Home, name: &Name) -> bool {
    home.agent(name).read_spec().is_some_and(|spec| spec.settings.may_answer)
}

/// The running agent whose variables this process or an ancestor has, or whose keeper is an ancestor.
/// So neither clearing the environment nor leaving the parent behind is enough to hide.
fn enclosing_agent(home: &Home) -> Option<Name> {
    let ancestors = std::iter::successors(Process::of(std::process::id()), |child| Process::of(child.parent));
    for (depth, process) in ancestors.take(MAX_ANCESTORS).enumerate() {
        let arguments = process.arguments();
        let variables = process.variables();
        let name = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            // A hook may have started the daemon. What the daemon runs, such as a receiver, is the user's.
            ["sheepdog", "daemon", "run", ..] if depth > 0 => return None,
            // A check runs the agent's code, even when the agent has no run.
            ["sheepdog", "done-when", .., name]
                if value_of(HOME_VARIABLE, &variables).is_some_and(|root| is_same_folder(root, home)) =>
            {
                return name.parse().ok();
            }
            ["sheepdog", "keeper", .., name] => name.parse().ok(),
            _ => value_of(AGENT_VARIABLE, &variables).and_then(|name| name.parse().ok()),
        };
        let is_of_home = value_of(HOME_VARIABLE, &variables).is_some_and(|root| is_same_folder(root, home));
        if let Some(name) = name.filter(|name| is_of_home && has_run(&home.agent(name))) {
            return Some(name);
        }
    }
    None
}

/// The files decide, and not the pid in them: a sandbox with its own pid namespace cannot see that process.
/// The record of the tree is written before the run starts, and the lock just after.
fn has_run(dir: &AgentDir) -> bool {
    dir.running_lock().exists() || dir.tree().exists()
}

fn value_of<'a>(key: &str, variables: &'a [Vec<u8>]) -> Option<&'a str> {
    variables.iter().find_map(|entry| str::from_utf8(entry).ok()?.strip_prefix(key)?.strip_prefix('='))
}

fn is_same_folder(root: &str, home: &Home) -> bool {
    crate::sys::file_id(root.as_ref()).is_some_and(|id| Some(id) == crate::sys::file_id(home.root()))
}
