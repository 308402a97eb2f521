//! The feed of `top --fleet`. One thread does it all: the servers are asked for a list and for
//! events together, and a closeup is made from what that left.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::state::{Closeup, Focus, News};
use crate::fleet::{HostEvent, Watch};

/// The pause between two lists, which grows with the time that one takes.
const GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
const IDLE_SHARE: u32 = 10;

const EVENTS_SHOWN: usize = 200;

pub fn keep_watching(mut watch: Watch, foci: &Receiver<Option<Focus>>, send: impl Fn(News)) {
    let mut focus = None;
    loop {
        let began = Instant::now();
        let hosts = watch.hosts().map_err(|error| format!("{error:#}"));
        let is_reached = hosts.is_ok();
        send(News::Hosts(hosts));
        if is_reached {
            // The next list reports a failure.
            let _ = watch.catch_up();
        }
        let due = Instant::now() + (began.elapsed() * IDLE_SHARE).clamp(GAP.0, GAP.1);
        loop {
            focus.iter().for_each(|focus| send(News::Closeup(Box::new(closeup(focus, watch.events())))));
            match foci.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(next) => focus = foci.try_iter().last().unwrap_or(next),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

fn closeup(Focus { host, name, .. }: &Focus, events: &VecDeque<HostEvent>) -> Closeup {
    let own =
        events.iter().filter(|it| Some(&it.host) == host.as_ref() && it.event.agent.as_ref() == Some(name));
    let mut events: Vec<_> = own.rev().take(EVENTS_SHOWN).map(|it| it.event.clone()).collect();
    events.reverse();
    Closeup { host: host.clone(), name: name.clone(), screen: Ok(Vec::new()), events, explanation: None }
}
