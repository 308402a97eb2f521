//! What outlives a run on purpose. The keeper and the sweep spare by the same rules.
//!
//! Each rule for a server is tested on that server's real command line, in `tests/fixtures/processes`.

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
    let words: Vec<_> = arguments.iter().skip(1).map(String::as_str).collect();
    // npm installs Claude Code as `claude.exe` on every system.
    let is_shared = match (program(arguments).trim_end_matches(".exe"), &words[..]) {
        ("sheepdog", ["daemon" | "guard" | "keeper", ..]) => return Some(Spared::Ours),
        ("ssh-agent" | "gpg-agent" | "SCREEN", _) => true,
        ("claude", ["daemon"] | ["daemon", "run", ..]) => true,
        // It holds one of Claude Code's background conversations, and outlives a daemon that is replaced.
        (_, ["--bg-pty-host", ..]) => true,
        ("codex", ["app-server", "daemon", "pid-update-loop", ..]) => true,
        ("codex", ["app-server", flags @ ..]) => flags.contains(&"--managed-daemon"),
        _ => name == "tmux: server",
    };
    is_shared.then(|| Spared::Because("a server that other programs share".into()))
}

/// The base name of what a command line runs.
pub fn program(arguments: &[String]) -> &str {
    arguments.first().and_then(|first| Path::new(first).file_name()?.to_str()).unwrap_or_default()
}
