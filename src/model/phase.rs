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

impl Phase {
    /// Whether only a person's command moves the agent on.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Stopped)
    }

    pub fn is_busy(self) -> bool {
        matches!(self, Self::Thinking | Self::Tool | Self::Compacting | Self::Working)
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
        GiveUp = "give_up",
    }
}
