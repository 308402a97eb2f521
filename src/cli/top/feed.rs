//! The threads that ask the daemon, the store and the keepers, and hand their news to the loop.

use std::io::{self, PipeWriter, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::state::{Closeup, Focus, News, Order};
use super::{hosts, orders};
use crate::client::{self, Connection};
use crate::daemon;
use crate::fleet::Watch;
use crate::model::{Event, Name};
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::state::store::Store;
use crate::sys::{self, AsFd, BorrowedFd, Pipe};

/// The pause between two lists. It grows with the time that one takes, so that a large fleet or a
/// busy machine is asked less often.
const LIST_GAP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
const IDLE_SHARE: u32 = 20;

/// The pause between two looks at the selected agent: after one that found a change, and otherwise.
const LOOK_GAP: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(1));

const LIST_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_PATIENCE: Duration = Duration::from_secs(2);

const EVENTS_READ: u32 = 200;

pub struct Feed {
    home: Home,
    post: Post,
    news: Receiver<News>,
    bell: Pipe,
    focus: Option<Focus>,
    refocus: Sender<Option<Focus>>,
    relist: SyncSender<()>,
}

/// A thread's way to the loop. It waits while the loop is away, as it is during an attach.
#[derive(Clone)]
struct Post {
    news: SyncSender<News>,
    bell: Arc<PipeWriter>,
}

impl Post {
    fn send(&self, news: News) {
        let _ = self.news.send(news);
        let _ = (&*self.bell).write(&[0]);
    }
}

impl Feed {
    /// With a `watch`, of the fleet in place of this machine.
    pub fn start(home: &Home, all: bool, watch: Option<Watch>) -> io::Result<Self> {
        let ((bell, rope), (sender, news)) = (sys::pipe()?, mpsc::sync_channel(4));
        let post = Post { news: sender, bell: Arc::new(rope) };
        let ((relist, pokes), (refocus, foci)) = (mpsc::sync_channel(1), mpsc::channel());
        let feed = Self { home: home.clone(), post, news, bell, focus: None, refocus, relist };
        if let Some(watch) = watch {
            feed.spawn(move |_, post| hosts::keep_watching(watch, &foci, |news| post.send(news)));
            return Ok(feed);
        }
        feed.spawn(move |home, post| keep_listing(home, all, post, &pokes));
        feed.spawn(move |home, post| keep_looking(home, post, &foci));
        Ok(feed)
    }

    fn spawn(&self, work: impl FnOnce(&Home, &Post) + Send + 'static) {
        let (home, post) = (self.home.clone(), self.post.clone());
        thread::spawn(move || work(&home, &post));
    }

    pub fn take(&mut self) -> impl Iterator<Item = News> {
        let _ = self.bell.read(&mut [0; 256]);
        self.news.try_iter()
    }

    pub fn look_at(&mut self, focus: Option<Focus>) {
        if focus != self.focus {
            self.focus = focus.clone();
            let _ = self.refocus.send(focus);
        }
    }

    pub fn carry_out(&self, order: Order) {
        let relist = self.relist.clone();
        self.spawn(move |home, post| {
            let result = orders::carry_out(home, &order).map_err(|error| format!("{error:#}"));
            post.send(News::Outcome(order, result));
            let _ = relist.try_send(());
        });
    }
}

impl AsFd for Feed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

fn ask<T: DeserializeOwned>(home: &Home, request: &Request, patience: Duration) -> Result<T> {
    let answer = orders::reach(home)?.call(request, Some(Instant::now() + patience));
    Ok(answer.map_err(|_| anyhow!("the daemon does not answer"))??)
}

fn keep_listing(home: &Home, all: bool, post: &Post, pokes: &Receiver<()>) {
    // Opening `top` is a person's command, as `ls` is. Leaving it open is not, so this is done once.
    let mut cannot_start = client::connect_or_start(home).map(drop::<Connection>).err();
    let mut last = None;
    loop {
        let began = Instant::now();
        let list = match ask(home, &Request::List { all }, LIST_PATIENCE) {
            Ok(agents) => {
                cannot_start = None;
                (agents, None)
            }
            Err(error) => {
                let why = format!("{:#}", cannot_start.as_ref().unwrap_or(&error));
                let known = || last.clone().map(|(agents, _)| agents).unwrap_or_default();
                (daemon::stored_views(home, all).unwrap_or_else(|_| known()), Some(why))
            }
        };
        let gap = (began.elapsed() * IDLE_SHARE).clamp(LIST_GAP.0, LIST_GAP.1);
        if last.as_ref() != Some(&list) {
            let (agents, outage) = last.insert(list).clone();
            post.send(News::Fleet { agents, outage });
        }
        if pokes.recv_timeout(gap) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

fn keep_looking(home: &Home, post: &Post, foci: &Receiver<Option<Focus>>) {
    let (mut focus, mut last, mut gap) = (None, None, LOOK_GAP.1);
    loop {
        match foci.recv_timeout(gap) {
            Ok(next) => (focus, last) = (foci.try_iter().last().unwrap_or(next), None),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        gap = LOOK_GAP.1;
        if let Some(closeup) = focus.as_ref().map(|it| look(home, it)).filter(|it| last.as_ref() != Some(it))
        {
            gap = LOOK_GAP.0;
            post.send(News::Closeup(Box::new(last.insert(closeup).clone())));
        }
    }
}

fn look(home: &Home, Focus { name, explains, .. }: &Focus) -> Closeup {
    let in_words = |error| format!("{error:#}");
    let explain = || ask(home, &Request::Explain { name: name.clone() }, LOOK_PATIENCE).map_err(in_words);
    Closeup {
        host: None,
        name: name.clone(),
        screen: client::screen_within(home, name, LOOK_PATIENCE).map(|screen| screen.rows).map_err(in_words),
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
