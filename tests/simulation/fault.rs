//! All that can go wrong. Each seed allows about half of it, so that no fault always hides behind another.

macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($(#[$doc])* $name,)+
        }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            pub fn name(self) -> &'static str {
                [$(stringify!($name)),+][self as usize]
            }
        }
    };
}

faults! {
    Crash,
    /// It crashes whenever this conversation is prompted.
    PoisonedConversation,
    HangAtStart,
    HangAtExit,
    Freeze,
    StopSignal,
    Debugger,
    Leak,
    HungRequest,
    HungTool,
    /// A tool waits for input that nobody gives.
    PasswordPrompt,
    /// Esc does not end its hang.
    Deafness,
    Loop,
    ApiError,
    FullContext,
    LostLogin,
    OwnerGone,

    /// Every agent's requests fail,
    ApiDown,
    /// or hang,
    ApiHung,
    /// or meet a usage limit,
    UsageLimit,
    /// which lasts longer than it says.
    WrongReset,

    LostHook,
    /// Later hooks may overtake it.
    LateHook,
    DoubledHook,
    /// A screen is read while it is being drawn.
    HalfFrame,
    SlowLink,
    FailedCapture,
    HungCapture,

    /// Just as sheepdog acts, a person does too,
    PersonCutsIn,
    /// or the agent moves on,
    AgentCutsIn,
    /// or the daemon is lost.
    DaemonCutsOut,

    KeeperKilled,
    DaemonKilled,
    /// The daemon alone stands still.
    DaemonStarved,
    /// Everything stands still but the wall clock.
    Suspend,
    ClockStep,
    Reboot,
}
