//! An empty file in an agent's directory that says that the agent was stopped, for when the store does not.

use std::fs;

use crate::policy::link::Link;
use crate::state::home::AgentDir;

/// Creates or removes the note, unless the link knows it to be so already.
pub fn set(dir: &AgentDir, link: &mut Link, is_wanted: bool) {
    if is_wanted != link.has_stop_note() {
        let note = dir.stop_note();
        let _ = if is_wanted { fs::write(&note, "") } else { fs::remove_file(&note) };
        link.set_stop_note(note.exists());
    }
}

/// For a person's stop. A keeper that has not said hello may have a run that nobody knows of, which the stop is
/// meant for as well.
pub fn leave_if_unheard(dir: &AgentDir, link: &mut Link) {
    if link.is_opening() {
        let _ = fs::write(dir.stop_note(), "");
        link.set_stop_note(true);
    }
}
