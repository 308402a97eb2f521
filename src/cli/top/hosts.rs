//! The feed of `top --fleet`. One thread does it all: it asks the servers for the hosts and the events
//! together, and takes the selected agent's details from those events.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::state::{Details, Focus, Update};
use crate::fleet::{HostEvent, Watch};

/// The pause between two lists, which grows with the time that one takes.
const GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
const IDLE_SHARE: u32 = 10;

const EVENTS_SHOWN: usize = 200;

pub fn keep_watching(mut watch: Watch, focus_changes: &Receiver<Option<Focus>>, send: impl Fn(Update)) {
    let mut focus = None;
    loop {
        let began = Instant::now();
        let hosts = watch.hosts().map_err(|error| format!("{error:#}"));
        let is_reached = hosts.is_ok();
        send(Update::Hosts(hosts));
        if is_reached {
            // The next list reports a failure.
            let _ = watch.catch_up();
        }
        let due = Instant::now() + (began.elapsed() * IDLE_SHARE).clamp(GAP.0, GAP.1);
        loop {
            if let Some(focus) = &focus {
                send(Update::Details(Box::new(details(focus, watch.events()))));
            }
            match focus_changes.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(next) => focus = focus_changes.try_iter().last().unwrap_or(next),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

fn details(Focus { host, name, .. }: &Focus, events: &VecDeque<HostEvent>) -> Details {
    let own =
        events.iter().filter(|it| Some(&it.host) == host.as_ref() && it.event.agent.as_ref() == Some(name));
    let mut events: Vec<_> = own.rev().take(EVENTS_SHOWN).map(|it| it.event.clone()).collect();
    events.reverse();
    Details { host: host.clone(), name: name.clone(), screen: Ok(Vec::new()), events, explanation: None }
}
