//! Having the daemon do what a person has asked for, without ever starting one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::de::IgnoredAny;

use super::state::{Deed, Order};
use crate::cli::launch;
use crate::client::Connection;
use crate::client::insider;
use crate::protocol::api::{Answer, Request, SEND_RETRY, Stopper};
use crate::state::home::Home;

pub fn reach(home: &Home) -> Result<Connection> {
    Connection::open(&home.socket()).map_err(|_| {
        let state = if home.stop_marker().exists() { "stopped" } else { "not running" };
        anyhow!("the daemon is {state}; `sheepdog daemon start` starts it")
    })
}

pub fn carry_out(home: &Home, order: &Order) -> Result<()> {
    let (mut daemon, request, began) = (reach(home)?, request(home, order.clone())?, Instant::now());
    loop {
        match daemon.call::<IgnoredAny>(&request, None).context("the daemon went away before it answered")? {
            Ok(_) => return Ok(()),
            Err(refusal) if began.elapsed() >= refusal.patience(Duration::ZERO) => return Err(refusal.into()),
            Err(_) => std::thread::sleep(SEND_RETRY),
        }
    }
}

fn request(home: &Home, Order { name, deed }: Order) -> Result<Request> {
    Ok(match deed {
        Deed::Send(text) => Request::Send { name, text },
        Deed::Answer { id, option, force } => {
            let by = insider::require_clearance(home, "answer a dialog")?;
            Request::Answer { name, answer: Answer { id, option, force, by } }
        }
        Deed::Pause => Request::Pause { name, length: None },
        Deed::Unpause => Request::Unpause { name },
        Deed::Restart => {
            let environment = launch::environment_if_none_saved(home, &name);
            Request::Restart { name, fresh: false, when_idle: false, environment }
        }
        Deed::Stop => Request::Stop { name, by: Stopper::Person },
    })
}
