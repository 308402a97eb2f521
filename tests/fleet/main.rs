//! What a person sees of the fleet in a terminal: `ls`, `status`, `top`, and an attached run.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

#[path = "../supervision/agents.rs"]
#[allow(dead_code, reason = "only a part of it is needed here")]
mod agents;
#[path = "../supervision/person.rs"]
#[allow(dead_code, reason = "only a part of it is needed here")]
mod person;

mod acting;
mod keeper_loss;
mod listing;
mod outages;
mod terminal;
mod watching;

use sheepdog::model::Size;

use crate::person::Person;
use crate::support::{Sandbox, Signal, signal, until};

impl Person {
    /// Opens `top`, and waits until `name` is selected.
    #[track_caller]
    fn opens_top(sandbox: &Sandbox, name: &str) -> Self {
        let mut person = Self::runs(sandbox, &["top"]);
        person.has_selected(name);
        person
    }

    #[track_caller]
    fn has_selected(&mut self, name: &str) {
        self.sees(&format!("›{name} "));
    }

    fn rows(&mut self) -> Vec<String> {
        self.screen().rows(0, 80).collect()
    }

    #[track_caller]
    fn stops_seeing(&mut self, text: &str) {
        until(&format!("{text:?} to leave the person's terminal"), || {
            !self.screen().contents().contains(text)
        });
    }

    fn resizes(&mut self, rows: u16, cols: u16) {
        self.pty.resize(Size { rows, cols }).unwrap();
        signal(self.command.id(), Signal::WINCH);
    }
}
