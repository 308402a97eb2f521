//! Sending the event log, each event once and in order.
//!
//! A server remembers message ids for minutes, and an outage can last for weeks. So each message also
//! names the one that it must follow, and after any doubt the server is asked what it has.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Daemon, Publisher};
use crate::fleet::bus::{Bus, Message, Terms};
use crate::fleet::layout::{self, EVENTS, MOST_IN_MESSAGE};
use crate::fleet::memo::Cursor;
use crate::model::Event;
use crate::state::store::Store;

/// In bytes. A message is closed once it is this large.
const FULL: usize = 128 << 10;

/// This host's part of the stream.
pub struct Journal {
    subject: String,
    stream: Timestamp,
    /// The revision of its last message, or zero.
    tail: u64,
}

impl<D: Daemon> Publisher<'_, D> {
    /// Squares the cursor with the server, which is ahead of it if an acknowledgement was lost, and
    /// behind it if the server has lost messages.
    pub(super) async fn open_journal(&self, bus: &Bus, stream: Timestamp) -> Result<Journal> {
        let subject = layout::events_of(&self.brief.host);
        let last = bus.last(EVENTS, &subject).await?;
        let mut cursor = self.memo.borrow().cursor.clone();
        cursor.take_if(|cursor| cursor.host != self.brief.host || cursor.stream != stream);
        match last.as_ref().map(|last| self.cursor_after(last, stream)).transpose()? {
            None => {}
            Some(Some(own)) => cursor = Some(own),
            // Another machine has had the name since. Ours end where its begin.
            Some(None) => {
                while let Some(revision) = cursor.as_ref().map(|cursor| cursor.revision + 1)
                    && let Some(next) = bus.next(EVENTS, &subject, revision).await?
                    && let Some(own) = self.cursor_after(&next, stream)?
                {
                    cursor = Some(own);
                }
            }
        }
        self.remember(|memo| memo.cursor = cursor);
        Ok(Journal { subject, stream, tail: last.map_or(0, |last| last.revision) })
    }

    /// Nothing unless the message's last event is in this machine's log.
    fn cursor_after(&self, message: &Message, stream: Timestamp) -> Result<Option<Cursor>> {
        let last = message.lines().last().and_then(|line| serde_json::from_slice(line).ok());
        let Some(Event { seq, id, .. }) = last else { return Ok(None) };
        let is_own = Store::open_to_read(&self.home.store())?.has_event(&id)?;
        let (host, revision) = (self.brief.host.clone(), message.revision);
        Ok(is_own.then_some(Cursor { host, stream, revision, seq, id }))
    }

    /// Sends one message. False if there was nothing to send.
    pub(super) async fn send_events(&self, bus: &Bus, journal: &mut Journal) -> Result<bool> {
        let events = self.memo.borrow().unsent(self.home, MOST_IN_MESSAGE as u32)?;
        let Some((payload, Event { seq, id, .. })) = self.pack(events)? else { return Ok(false) };
        let host = self.brief.host.clone();
        let terms = Terms { after: Some(journal.tail), id: Some(&format!("{host}:{id}")) };
        let stored = bus.put(&journal.subject, payload, terms).await?;
        journal.tail = stored.context("the server's copy of this host's events has changed")?;
        let cursor = Cursor { host, stream: journal.stream, revision: journal.tail, seq, id };
        self.remember(|memo| memo.cursor = Some(cursor));
        Ok(true)
    }

    /// As many as fit in a message, and the last of those.
    fn pack(&self, events: Vec<Event>) -> Result<Option<(Vec<u8>, Event)>> {
        let (mut payload, mut last, mut censor) = (Vec::new(), None, self.censor.borrow_mut());
        if !events.is_empty() {
            censor.study(self.home);
        }
        for event in events {
            serde_json::to_writer(&mut payload, last.insert(censor.event(event)))?;
            payload.push(b'\n');
            if payload.len() >= FULL {
                break;
            }
        }
        Ok(last.map(|last| (payload, last)))
    }
}
