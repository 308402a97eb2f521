//! The slots, and whether they have changed since the last commit.

use crate::policy::{Logged, Slots};

pub struct TrackedSlots {
    slots: Slots,
    is_changed: bool,
}

impl TrackedSlots {
    pub fn new(slots: Slots) -> Self {
        Self { slots, is_changed: false }
    }

    pub fn get(&self) -> &Slots {
        &self.slots
    }

    /// `change` returns the events to log, or `None` if there is nothing to store.
    pub fn change(&mut self, change: impl FnOnce(&mut Slots) -> Option<Vec<Logged>>) -> Option<Vec<Logged>> {
        let logged = change(&mut self.slots)?;
        self.is_changed = true;
        Some(logged)
    }

    pub fn mark_changed(&mut self) {
        self.is_changed = true;
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    pub fn note_stored(&mut self) {
        self.is_changed = false;
    }
}
