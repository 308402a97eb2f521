//! What every part of the publisher knows of this machine.

use std::cell::{Ref, RefCell};

use super::{Brief, Daemon};
use crate::fleet::censor::Censor;
use crate::fleet::checkpoint::{Checkpoint, Trouble};
use crate::state::home::Home;

/// Events and pulses are sent side by side on one thread, so no borrow may be held across an `await`.
pub struct Host<'a, D> {
    pub home: &'a Home,
    pub daemon: &'a D,
    pub config: Brief,
    checkpoint: RefCell<Checkpoint>,
    censor: RefCell<Censor>,
}

impl<'a, D: Daemon> Host<'a, D> {
    pub fn new(home: &'a Home, daemon: &'a D, config: Brief) -> Self {
        let checkpoint = RefCell::new(Checkpoint { trouble: None, ..Checkpoint::read(home) });
        let censor = RefCell::new(Censor::new(config.settings.share_text));
        Self { home, daemon, config, checkpoint, censor }
    }

    pub fn learn_secrets(&self) {
        self.censor.borrow_mut().learn_secrets(self.home);
    }

    /// The censor, once it has learnt the secrets of the agents as they are now.
    pub fn censor(&self) -> Ref<'_, Censor> {
        self.learn_secrets();
        self.censor.borrow()
    }

    pub fn checkpoint(&self) -> Ref<'_, Checkpoint> {
        self.checkpoint.borrow()
    }

    pub fn update_checkpoint(&self, change: impl FnOnce(&mut Checkpoint)) {
        let mut checkpoint = self.checkpoint.borrow_mut();
        change(&mut checkpoint);
        checkpoint.write(self.home);
    }

    /// Logs a problem once, and logs when it is over.
    pub fn set_trouble(&self, trouble: Option<Trouble>) {
        if self.checkpoint().trouble != trouble {
            self.daemon.log(trouble.as_ref().map_or("publishing again", |trouble| &trouble.why));
            self.update_checkpoint(|checkpoint| checkpoint.trouble = trouble);
        }
    }
}
