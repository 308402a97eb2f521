//! Having the daemon do what a person has asked for, without ever starting one.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::de::IgnoredAny;

use super::state::{Action, Order};
use crate::cli::{control, launch};
use crate::client::Connection;
use crate::client::permission;
use crate::protocol::api::{Answer, Request, Stopper};
use crate::state::home::Home;

pub fn reach(home: &Home) -> Result<Connection> {
    Connection::open(&home.socket()).map_err(|_| {
        let state = if home.stop_marker().exists() { "stopped" } else { "not running" };
        anyhow!("the daemon is {state}; `sheepdog daemon start` starts it")
    })
}

pub fn carry_out(home: &Home, order: &Order) -> Result<()> {
    let mut daemon = reach(home)?;
    let request = request(home, order.clone())?;
    control::insist(Duration::ZERO, || {
        daemon.call::<IgnoredAny>(&request, None).context("the daemon went away before it answered")??;
        Ok(())
    })
}

fn request(home: &Home, Order { name, action }: Order) -> Result<Request> {
    Ok(match action {
        Action::Send(text) => Request::Send { name, text, when_idle: false },
        Action::Answer { id, option, force } => {
            let by = permission::require_permission(home, "answer a dialog")?;
            Request::Answer {
                name,
                answer: Answer { id, options: vec![option], force, by, ..Answer::default() },
            }
        }
        Action::Pause => Request::Pause { name, length: None },
        Action::Unpause => Request::Unpause { name },
        Action::Restart => {
            let environment = launch::environment_if_none_saved(home, &name);
            Request::Restart { name, fresh: false, when_idle: false, environment }
        }
        Action::Stop => Request::Stop { name, by: Stopper::Person },
    })
}
