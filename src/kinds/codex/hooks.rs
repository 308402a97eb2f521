//! Codex's hooks. They are in Claude Code's format, but none tells of an API error.
//!
//! A command that outlasts its first wait gets no `PostToolUse`, and stays open until the turn ends.
//! That errs towards patience: the model polls such a command without any hook.

/// Codex does not start if it is given a name that it does not know.
pub const EVENTS: [&str; 12] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PermissionRequest",
    "Stop",
    "Interrupt",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
];

/// In seconds. It allows some events no more, and would distrust a hook whose timeout it had cut.
pub const TIMEOUT: u64 = 3;
