//! A goal, towards which Codex begins turn after turn by itself, until an interrupt or an error stops it.

use sheepdog::policy;

pub const RESUME: &str = "/goal resume";

#[derive(Default)]
pub struct Goal {
    is_stopped: bool,
    /// The policy has been shown it running, and no person has had a hand in it since.
    is_sheepdogs: bool,
}

impl Goal {
    pub fn is_running(&self) -> bool {
        !self.is_stopped
    }

    /// Whether sheepdog should take it up again.
    pub fn is_owed(&self) -> bool {
        self.is_stopped && self.is_sheepdogs
    }

    pub fn set_running(&mut self, is_running: bool) {
        self.is_stopped = !is_running;
    }

    pub fn note_seen(&mut self) {
        self.is_sheepdogs |= self.is_running();
    }

    pub fn leave_to_person(&mut self) {
        self.is_sheepdogs = false;
    }

    pub fn shown(&self) -> policy::Goal {
        if self.is_stopped { policy::Goal::Stopped(RESUME.into()) } else { policy::Goal::Pursued }
    }
}
