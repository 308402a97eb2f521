//! What outlives a run on purpose. The keeper and the sweep spare by the same rules.
//!
//! Each rule for a server is tested on that server's real command line, in `tests/fixtures/processes`.

use std::path::Path;

use wildmatch::WildMatch;

use super::sweep::ProcessInfo;

#[derive(Clone, Debug, PartialEq)]
pub enum Spared {
    /// sheepdog's own daemon, guard or keeper, started from inside the run.
    Ours,
    Because(String),
}

/// Why a process, and everything below it, is to be left running.
pub fn reason_to_spare(process: &ProcessInfo, keep: &[String]) -> Option<Spared> {
    let ProcessInfo { name, arguments, is_cli_server, .. } = process;
    let line = arguments.join(" ");
    if let Some(rule) = keep.iter().find(|rule| WildMatch::new(rule).matches(&line)) {
        return Some(Spared::Because(format!("kept by the rule `{rule}`")));
    }
    let is_shared = match (program(arguments).trim_end_matches(".exe"), arguments.get(1).map(String::as_str))
    {
        ("sheepdog", Some("daemon" | "guard" | "keeper")) => return Some(Spared::Ours),
        ("ssh-agent" | "gpg-agent" | "SCREEN", _) => true,
        _ => *is_cli_server || name == "tmux: server",
    };
    is_shared.then(|| Spared::Because("a server that other programs share".into()))
}

/// The base name of what a command line runs.
pub fn program(arguments: &[String]) -> &str {
    arguments.first().and_then(|first| Path::new(first).file_name()?.to_str()).unwrap_or_default()
}
