//! What outlives a run on purpose. The keeper and the sweep spare by the same rules.

use std::path::Path;

use wildmatch::WildMatch;

#[derive(Clone, Debug, PartialEq)]
pub enum Spared {
    /// sheepdog's own daemon, guard or keeper, started from inside the run.
    Ours,
    Because(String),
}

/// Why a process, and everything below it, is to be left running. `name` is the kernel's for it.
pub fn reason_to_spare(name: &str, arguments: &[String], keep: &[String]) -> Option<Spared> {
    let line = arguments.join(" ");
    if let Some(rule) = keep.iter().find(|rule| WildMatch::new(rule).matches(&line)) {
        return Some(Spared::Because(format!("kept by the rule `{rule}`")));
    }
    let is_shared = match (program(arguments), arguments.get(1).map(String::as_str)) {
        ("sheepdog", Some("daemon" | "guard" | "keeper")) => return Some(Spared::Ours),
        ("ssh-agent" | "gpg-agent" | "SCREEN", _) | ("claude", Some("daemon")) => true,
        ("codex", Some("app-server")) => arguments.iter().any(|argument| argument == "--managed-daemon"),
        _ => name == "tmux: server",
    };
    is_shared.then(|| Spared::Because("a server that other programs share".into()))
}

/// The base name of what a command line runs.
pub fn program(arguments: &[String]) -> &str {
    arguments.first().and_then(|first| Path::new(first).file_name()?.to_str()).unwrap_or_default()
}
