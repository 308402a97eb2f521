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
    Busy,
    /// At its prompt, between turns.
    Idle,
    /// Neither at work nor free to be given any.
    Held,
    Final,
}

impl Phase {
    fn class(self) -> Class {
        match self {
            Self::Thinking | Self::Tool | Self::Compacting | Self::Working => Class::Busy,
            Self::Idle => Class::Idle,
            Self::NeedsYou | Self::Limited | Self::Unknown => Class::Held,
            Self::Starting | Self::Stopping | Self::Backoff => Class::Held,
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
        self.class() == Class::Busy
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
