//! The threads that query the daemon, the store and the keepers, and send updates to the main loop.

use std::io::{self, PipeWriter, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::state::{Details, Focus, Order, Update};
use super::{hosts, orders};
use crate::client::{self, Connection};
use crate::fleet::Watch;
use crate::model::{Event, Name};
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::state::store::Store;
use crate::state::store::views::stored_views;
use crate::sys::{self, AsFd, BorrowedFd, Pipe};

/// The pause between two lists. It grows with the time that one takes, so that a large fleet or a
/// busy machine is asked less often.
const LIST_GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
const IDLE_SHARE: u32 = 20;

/// The pause between two looks at the selected agent: after one that found a change, and otherwise.
const DETAILS_GAP: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(1));

const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const DETAILS_TIMEOUT: Duration = Duration::from_secs(2);

const EVENTS_READ: u32 = 200;

pub struct Feed {
    home: Home,
    updates: UpdateSender,
    update: Receiver<Update>,
    wake: Pipe,
    focus: Option<Focus>,
    refocus: Sender<Option<Focus>>,
    relist: SyncSender<()>,
}

/// A thread's channel to the main loop. Sending blocks while the loop is not reading, as during an attach.
#[derive(Clone)]
struct UpdateSender {
    update: SyncSender<Update>,
    wake: Arc<PipeWriter>,
}

impl UpdateSender {
    fn send(&self, update: Update) {
        let _ = self.update.send(update);
        let _ = (&*self.wake).write(&[0]);
    }
}

impl Feed {
    /// Starts the threads. With a `watch`, they follow the fleet in place of this machine.
    pub fn start(home: &Home, all: bool, watch: Option<Watch>) -> io::Result<Self> {
        let (wake, wake_writer) = sys::pipe()?;
        let (sender, update) = mpsc::sync_channel(4);
        let updates = UpdateSender { update: sender, wake: Arc::new(wake_writer) };
        let (relist, relist_requests) = mpsc::sync_channel(1);
        let (refocus, focus_changes) = mpsc::channel();
        let feed = Self { home: home.clone(), updates, update, wake, focus: None, refocus, relist };
        if let Some(watch) = watch {
            feed.spawn(move |_, updates| {
                hosts::keep_watching(watch, &focus_changes, |update| updates.send(update))
            });
            return Ok(feed);
        }
        feed.spawn(move |home, updates| keep_listing(home, all, updates, &relist_requests));
        feed.spawn(move |home, updates| keep_fetching_details(home, updates, &focus_changes));
        Ok(feed)
    }

    fn spawn(&self, work: impl FnOnce(&Home, &UpdateSender) + Send + 'static) {
        let home = self.home.clone();
        let updates = self.updates.clone();
        thread::spawn(move || work(&home, &updates));
    }

    pub fn take(&mut self) -> impl Iterator<Item = Update> {
        let _ = self.wake.read(&mut [0; 256]);
        self.update.try_iter()
    }

    pub fn look_at(&mut self, focus: Option<Focus>) {
        if focus != self.focus {
            self.focus = focus.clone();
            let _ = self.refocus.send(focus);
        }
    }

    pub fn carry_out(&self, order: Order) {
        let relist = self.relist.clone();
        self.spawn(move |home, updates| {
            let result = orders::carry_out(home, &order).map_err(|error| format!("{error:#}"));
            updates.send(Update::Outcome(order, result));
            let _ = relist.try_send(());
        });
    }
}

impl AsFd for Feed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }
}

fn ask<T: DeserializeOwned>(home: &Home, request: &Request, timeout: Duration) -> Result<T> {
    let answer = orders::reach(home)?.call(request, Some(Instant::now() + timeout));
    Ok(answer.map_err(|_| anyhow!("the daemon does not answer"))??)
}

fn keep_listing(home: &Home, all: bool, updates: &UpdateSender, relist_requests: &Receiver<()>) {
    // Opening `top` is a person's command, as `ls` is, so it starts the daemon. Leaving `top` open is not, so
    // this is done only once.
    let mut cannot_start = client::connect_or_start(home).map(drop::<Connection>).err();
    let mut last = None;
    loop {
        let began = Instant::now();
        let list = match ask(home, &Request::List { all }, LIST_TIMEOUT) {
            Ok(agents) => {
                cannot_start = None;
                (agents, None)
            }
            Err(error) => {
                let why = format!("{:#}", cannot_start.as_ref().unwrap_or(&error));
                let known = || last.clone().map(|(agents, _)| agents).unwrap_or_default();
                (stored_views(home, all).unwrap_or_else(|_| known()), Some(why))
            }
        };
        let gap = (began.elapsed() * IDLE_SHARE).clamp(LIST_GAP.0, LIST_GAP.1);
        if last.as_ref() != Some(&list) {
            let (agents, outage) = last.insert(list).clone();
            updates.send(Update::Fleet { agents, outage });
        }
        if relist_requests.recv_timeout(gap) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

fn keep_fetching_details(home: &Home, updates: &UpdateSender, focus_changes: &Receiver<Option<Focus>>) {
    let mut focus = None;
    let mut last = None;
    let mut gap = DETAILS_GAP.1;
    loop {
        match focus_changes.recv_timeout(gap) {
            Ok(next) => {
                focus = focus_changes.try_iter().last().unwrap_or(next);
                last = None;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        gap = DETAILS_GAP.1;
        if let Some(details) =
            focus.as_ref().map(|it| fetch_details(home, it)).filter(|it| last.as_ref() != Some(it))
        {
            gap = DETAILS_GAP.0;
            updates.send(Update::Details(Box::new(last.insert(details).clone())));
        }
    }
}

fn fetch_details(home: &Home, Focus { name, explains, .. }: &Focus) -> Details {
    let in_words = |error| format!("{error:#}");
    let explain = || ask(home, &Request::Explain { name: name.clone() }, DETAILS_TIMEOUT).map_err(in_words);
    Details {
        host: None,
        name: name.clone(),
        screen: client::screen_within(home, name, DETAILS_TIMEOUT)
            .map(|screen| screen.rows)
            .map_err(in_words),
        events: last_events(home, name).unwrap_or_default(),
        explanation: explains.then(explain),
    }
}

/// Hooks and progress are left out: they would crowd out the rest, and the phases tell the same story.
fn last_events(home: &Home, name: &Name) -> Result<Vec<Event>> {
    let mut events = Store::open_to_read(&home.store())?.last_events(name, EVENTS_READ)?;
    events.retain(|event| !matches!(event.r#type.as_str(), "hook" | "progress"));
    Ok(events)
}
