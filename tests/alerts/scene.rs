//! Raising alerts, and asking what became of them.

use serde_json::{Value, json};
use sheepdog::alerts::Alert;

use crate::support::{SHEEPDOG, Sandbox, eventually, until};

impl Sandbox {
    pub fn with_config(config: &str) -> Self {
        let sandbox = Self::new();
        sandbox.configure(config);
        sandbox
    }

    /// Raises a `failed` alert about a new agent.
    #[track_caller]
    pub fn fail(&self, name: &str) {
        self.run(&["start", name, "--set", "restart=never", "--", "sh", "-c", "exit 7"]);
        self.wait(name, "failed");
    }

    /// Raises a `needs_you` alert about a stand-in that shows a dialog.
    #[track_caller]
    pub fn ask(&self, name: &str, question: &str) {
        self.start(
            name,
            &["kind=claude"],
            &[SHEEPDOG, "stand-in", "claude", "--", &format!("ask {question}")],
        );
        self.wait(name, "needs_you");
    }

    pub fn letters(&self) -> Vec<Value> {
        self.json(&["alerts", "ls"]).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn letter_where(&self, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        eventually(&format!("a letter whose {field} is {value}"), || {
            self.letters().into_iter().find(|letter| letter[field] == value)
        })
    }

    #[track_caller]
    pub fn await_empty_outbox(&self) {
        until("an empty outbox", || self.letters().is_empty());
    }

    /// The status and message of `doctor`'s row. With no `PATH`, it runs no installed CLI.
    pub fn checkup(&self) -> String {
        let doctor = self.command(&["doctor", "--json"]).env("PATH", &self.work).spawn().unwrap();
        let report = crate::support::Outcome::of(doctor).json();
        let row = report["checks"].as_array().unwrap().iter().find(|row| row["name"] == "alerts").unwrap();
        format!("{}: {}", row["status"].as_str().unwrap(), row["message"].as_str().unwrap())
    }
}

pub fn alert(id: usize, on: &str) -> Alert {
    let time = "2026-01-01T00:00:00Z";
    serde_json::from_value(
        json!({"id": id.to_string(), "time": time, "agent": "a", "on": on, "message": "m"}),
    )
    .unwrap()
}
