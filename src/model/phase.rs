//! The vocabulary of supervision.

use super::words;

words! {
    /// What the lock says about an agent's process.
    State {
        Running = "running",
        Stale = "stale",
        Stopped = "stopped",
    }
}

words! {
    /// What an agent is doing.
    Phase {
        Starting = "starting",
        Idle = "idle",
        Thinking = "thinking",
        Tool = "tool",
        Compacting = "compacting",
        /// Busy, with nothing finer known.
        Working = "working",
        NeedsYou = "needs_you",
        Limited = "limited",
        Stopping = "stopping",
        Unknown = "unknown",
        Backoff = "backoff",
        Done = "done",
        Failed = "failed",
        Stopped = "stopped",
    }
}

/// What the policy, the views and the report go by, where they have no rule for the phase itself.
#[derive(PartialEq)]
enum Class {
    /// Busy, and waiting for the model: its deadline is `thinking_timeout`.
    AwaitingModel,
    /// Busy in any other way: its deadline is `tool_timeout`, unless it has one of its own.
    Busy,
    /// At its prompt, between turns.
    Idle,
    /// Neither at work nor free to be given any.
    Unavailable,
    Final,
}

impl Phase {
    fn class(self) -> Class {
        match self {
            Self::Thinking => Class::AwaitingModel,
            Self::Tool | Self::Compacting | Self::Working => Class::Busy,
            Self::Idle => Class::Idle,
            Self::NeedsYou | Self::Limited | Self::Unknown => Class::Unavailable,
            Self::Starting | Self::Stopping | Self::Backoff => Class::Unavailable,
            Self::Done | Self::Failed | Self::Stopped => Class::Final,
        }
    }

    /// Whether only a person's command moves the agent on.
    pub fn is_final(self) -> bool {
        self.class() == Class::Final
    }

    pub fn is_idle(self) -> bool {
        self.class() == Class::Idle
    }

    pub fn is_busy(self) -> bool {
        matches!(self.class(), Class::AwaitingModel | Class::Busy)
    }

    pub fn awaits_model(self) -> bool {
        self.class() == Class::AwaitingModel
    }
}

words! {
    /// A verdict that something is wrong.
    Trouble {
        Frozen = "frozen",
        Stalled = "stalled",
        Errored = "errored",
        Looping = "looping",
        OverMemory = "over_memory",
        Crashed = "crashed",
    }
}

words! {
    /// What is done about a trouble.
    Remedy {
        Nudge = "nudge",
        Interrupt = "interrupt",
        Continue = "continue",
        Kill = "kill",
        Restart = "restart",
        FreshStart = "fresh_start",
        /// The other command has taken the task over.
        Fallback = "fallback",
        GiveUp = "give_up",
    }
}
