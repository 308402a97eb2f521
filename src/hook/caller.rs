//! Which process a hook is run for.
//!
//! sheepdog may later trace that process and list its children as leftovers, so it is never guessed:
//! a hook that is run by hand has no caller.

use std::path::Path;

use crate::kinds::{self, parse};
use crate::model::Kind;
use crate::sys::process::Process;

const SHELLS: [&str; 8] = ["sh", "dash", "bash", "zsh", "fish", "cmd", "powershell", "pwsh"];
const RUNTIMES: [&str; 3] = ["node", "nodejs", "bun"];

/// The CLI that ran this process, directly or through shells; or the ancestor whose pid is `claimed`.
pub fn find(kind: Kind, claimed: Option<u32>) -> Option<Process> {
    let named = if kind == Kind::Generic { kinds::default_kind() } else { kind };
    let program = named.word();
    let format = parse::hook_format(kind);
    let is_claimed = |found: &Process| Some(found.pid()) == claimed;
    let nearest = ancestors()
        .filter(|found| !format.is_worker(&found.arguments()))
        .find(|found| is_claimed(found) || runs(found, program) || !SHELLS.contains(&found.name.as_str()))?;
    if !runs(&nearest, program) {
        return ancestors().find(is_claimed);
    }
    format.hook_owner(nearest, &|found| runs(found, program))
}

fn ancestors() -> impl Iterator<Item = Process> {
    std::iter::successors(Process::of(std::process::id()), |child| Process::of(child.parent)).skip(1)
}

/// Whether a process is that program, or a JavaScript runtime with that program as its script.
fn runs(process: &Process, program: &str) -> bool {
    fn stem(path: &str) -> &str {
        Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }
    // Node names its main thread, and so its process, `MainThread`.
    let arguments = process.arguments();
    let mut words = arguments.iter().filter(|word| !word.starts_with('-')).map(|word| stem(word));
    let first = words.next().unwrap_or_default();
    stem(&process.name) == program
        || first == program
        || (RUNTIMES.contains(&first) && words.next() == Some(program))
}
