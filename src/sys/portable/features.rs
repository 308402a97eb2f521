//! What not every system can do.

use std::io;

/// Whether every CLI is known to be told of a resize. If not, a CLI's silence after a resize proves nothing.
pub const RESIZES_ARE_HEARD: bool = cfg!(unix);

/// Whether the desktop shows notifications as toasts, for which PowerShell can ask.
pub const HAS_TOASTS: bool = cfg!(windows);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Watchdog,
    Service,
    InstalledHooks,
}

impl Feature {
    const MISSING: &[Self] = match cfg!(windows) {
        true => &[Self::Watchdog, Self::Service, Self::InstalledHooks],
        false => &[],
    };

    /// Fails on a system that lacks the feature, and says what to do instead.
    pub fn require(self) -> io::Result<()> {
        if !Self::MISSING.contains(&self) {
            return Ok(());
        }
        let instead = match self {
            Self::Watchdog => "use an `exec:`, `http://` or `tcp:` probe",
            Self::Service => "have the Task Scheduler run `sheepdog daemon start` at logon",
            Self::InstalledHooks => "start the agent with `sheepdog run` or `sheepdog start`",
        };
        let message = format!("{} is not available on Windows; {instead}", self.name());
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Watchdog => "`probe = watchdog`",
            Self::Service => "`sheepdog service`",
            Self::InstalledHooks => "`sheepdog hooks install`",
        }
    }
}
