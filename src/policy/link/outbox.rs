//! The commands that a keeper has not yet said it applied.

use crate::model::RunId;
use crate::protocol::keeper::Command;

/// Commands in the order of their ids. A keeper applies none after `Close`, so those wait for the next keeper.
#[derive(Clone, Debug, Default)]
pub(super) struct Outbox {
    commands: Vec<(u64, Command)>,
    last_id: u64,
    has_applied_close: bool,
}

impl Outbox {
    pub fn new(commands: Vec<(u64, Command)>, last_id: u64, has_applied_close: bool) -> Self {
        Self { commands, last_id, has_applied_close }
    }

    pub fn commands(&self) -> &[(u64, Command)] {
        &self.commands
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn has_applied_close(&self) -> bool {
        self.has_applied_close
    }

    pub fn is_closing(&self) -> bool {
        self.end_of_present_keeper().is_some()
    }

    /// The first command that is worth starting a keeper for.
    pub fn first_needing_keeper(&self) -> Option<&Command> {
        self.commands.iter().map(|(_, command)| command).find(|command| command.needs_keeper().is_some())
    }

    pub fn push(&mut self, command: Command) {
        self.last_id += 1;
        self.commands.push((self.last_id, command));
    }

    /// Tells the keeper to exit, unless it has been told already.
    pub fn close(&mut self) {
        if !self.is_closing() {
            self.push(Command::Close(None));
        }
    }

    /// Makes every later id higher than `id`, because a keeper ignores an id that is no higher than its last.
    pub fn skip_ids_to(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    /// Numbers the commands again for another keeper, whose last id is `last_id`.
    pub fn renumber_from(&mut self, last_id: u64) {
        self.last_id = last_id;
        self.has_applied_close = false;
        for (_, command) in std::mem::take(&mut self.commands) {
            self.push(command);
        }
    }

    pub fn note_applied(&mut self, up_to: u64) {
        for (_, command) in self.commands.extract_if(.., |(id, _)| *id <= up_to) {
            self.has_applied_close |= matches!(command, Command::Close(_));
        }
    }

    pub fn cancel_launch(&mut self, run: &RunId) {
        self.commands
            .retain(|(_, command)| !matches!(command, Command::Launch(launch) if launch.run == *run));
    }

    pub fn cancel_launches_and_closes(&mut self) {
        self.commands.retain(|(_, command)| !matches!(command, Command::Launch(_) | Command::Close(_)));
    }

    /// Takes out the keystrokes, and returns their tickets.
    pub fn take_writes(&mut self) -> Vec<u64> {
        let ticket = |command: &Command| {
            if let Command::Write { ticket, .. } = command { Some(*ticket) } else { None }
        };
        let writes = self.commands.extract_if(.., |(_, command)| ticket(command).is_some());
        writes.filter_map(|(_, command)| ticket(&command)).collect()
    }

    /// Takes out the commands for the present keeper that need a later protocol than `version`.
    pub fn take_unknown_to(&mut self, version: u32) -> Vec<Command> {
        let end = self.end_of_present_keeper().unwrap_or(self.commands.len());
        let unknown = self.commands.extract_if(..end, |(_, command)| command.first_version() > version);
        unknown.map(|(_, command)| command).collect()
    }

    /// For a keeper that has exited as it was told to. Keeps the first launch or check after `Close`, and what follows.
    pub fn keep_for_next_keeper(&mut self) {
        let end = self.end_of_present_keeper().unwrap_or(0);
        let first = self.commands[end..].iter().position(|(_, command)| command.needs_keeper().is_some());
        self.commands.drain(..first.map_or(self.commands.len(), |first| end + first));
        self.has_applied_close = false;
    }

    pub fn clear(&mut self) {
        self.commands.clear();
        self.has_applied_close = false;
    }

    /// How many of the commands come before `Close`. `None` if the keeper is not to close.
    fn end_of_present_keeper(&self) -> Option<usize> {
        if self.has_applied_close {
            return Some(0);
        }
        self.commands.iter().position(|(_, command)| matches!(command, Command::Close(_)))
    }
}
