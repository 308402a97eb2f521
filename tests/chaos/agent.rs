//! The one agent, `a`, of a test of one fault.

use sheepdog::state::home::AgentDir;

use crate::scene;
use crate::support::{Process, Sandbox, eventually};

/// Adds its pid to the file `runs`, and outlives its terminal.
pub const PLAIN: &str = "trap '' HUP; echo $$ >> runs; exec sleep 600";

/// The same, after leaving a child with no parent and no environment, whose pid it adds to `left`.
pub const STUBBORN: &str =
    "trap '' HUP; (env -i setsid sh -c 'echo $$ >> left; exec sleep 600' &); echo $$ >> runs; exec sleep 600";

/// Returns its first run.
pub fn start(sandbox: &Sandbox, script: &str) -> Process {
    sandbox.start_script("a", &["restart_limit=off", "backoff=50ms", "backoff_max=500ms"], script);
    nth(sandbox, "runs", 1)
}

/// Waits for the `count`th pid in a file.
#[track_caller]
pub fn nth(sandbox: &Sandbox, file: &str, count: usize) -> Process {
    let line =
        || Some(sandbox.read(file).split_inclusive('\n').nth(count - 1)?.strip_suffix('\n')?.to_owned());
    let pid = eventually(&format!("pid {count} in `{file}`"), line).parse().unwrap();
    Process::of(pid).unwrap_or_else(|| panic!("pid {count} in `{file}` has gone"))
}

pub fn dir(sandbox: &Sandbox) -> AgentDir {
    scene::home(sandbox).agent(&"a".parse().unwrap())
}

#[track_caller]
pub fn await_record(sandbox: &Sandbox, process: &Process) {
    let is_listed = || {
        sheepdog::process::tree::recorded(&dir(sandbox)).filter(|(_, all)| all.contains(&process.identity))
    };
    eventually("the keeper to record it", is_listed);
}
