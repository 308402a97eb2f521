//! Sending the event log, each event once and in order.
//!
//! A server remembers message ids for minutes, and an outage can last for weeks. So each message also
//! names the one that it must follow, and after any doubt the server is asked what it has.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Daemon, Publisher};
use crate::fleet::bus::{Bus, Message, PutConditions};
use crate::fleet::checkpoint::Cursor;
use crate::fleet::layout::{self, EVENTS, MOST_IN_MESSAGE};
use crate::model::Event;
use crate::state::store::Store;

/// In bytes. A message is closed once it is this large.
const FULL: usize = 128 << 10;

/// This host's part of the stream of events.
pub struct EventStream {
    subject: String,
    stream: Timestamp,
    /// The revision of its last message, or zero.
    tail: u64,
}

impl<D: Daemon> Publisher<'_, D> {
    /// Reconciles the cursor with the server. The server is ahead if an acknowledgement was lost, and behind
    /// if it has lost messages.
    pub(super) async fn open_event_stream(&self, bus: &Bus, stream: Timestamp) -> Result<EventStream> {
        let subject = layout::events_of(&self.config.host);
        let last = bus.last(EVENTS, &subject).await?;
        let mut cursor = self.checkpoint.borrow().cursor.clone();
        cursor.take_if(|cursor| cursor.host != self.config.host || cursor.stream != stream);
        match last.as_ref().map(|last| self.cursor_after(last, stream)).transpose()? {
            None => {}
            Some(Some(own)) => cursor = Some(own),
            // Another machine has published under this name since. Find the last message that is ours.
            Some(None) => {
                while let Some(revision) = cursor.as_ref().map(|cursor| cursor.revision + 1)
                    && let Some(next) = bus.next(EVENTS, &subject, revision).await?
                    && let Some(own) = self.cursor_after(&next, stream)?
                {
                    cursor = Some(own);
                }
            }
        }
        self.update_checkpoint(|checkpoint| checkpoint.cursor = cursor);
        Ok(EventStream { subject, stream, tail: last.map_or(0, |last| last.revision) })
    }

    /// `None` unless the message's last event is in this machine's log.
    fn cursor_after(&self, message: &Message, stream: Timestamp) -> Result<Option<Cursor>> {
        let last = message.lines().last().and_then(|line| serde_json::from_slice(line).ok());
        let Some(Event { seq, id, .. }) = last else { return Ok(None) };
        let is_own = Store::open_to_read(&self.home.store())?.has_event(&id)?;
        let host = self.config.host.clone();
        let revision = message.revision;
        Ok(is_own.then_some(Cursor { host, stream, revision, seq, id }))
    }

    /// Sends one message. False if there was nothing to send.
    pub(super) async fn send_events(&self, bus: &Bus, event_stream: &mut EventStream) -> Result<bool> {
        let events = self.checkpoint.borrow().unsent(self.home, MOST_IN_MESSAGE as u32)?;
        let Some((payload, Event { seq, id, .. })) = self.pack(events)? else { return Ok(false) };
        let host = self.config.host.clone();
        let conditions = PutConditions { after: Some(event_stream.tail), id: Some(&format!("{host}:{id}")) };
        let stored = bus.put(&event_stream.subject, payload, conditions).await?;
        event_stream.tail = stored.context("the server's copy of this host's events has changed")?;
        let cursor = Cursor { host, stream: event_stream.stream, revision: event_stream.tail, seq, id };
        self.update_checkpoint(|checkpoint| checkpoint.cursor = Some(cursor));
        Ok(true)
    }

    /// Packs as many events as fit in one message. Returns the payload and the last event in it.
    fn pack(&self, events: Vec<Event>) -> Result<Option<(Vec<u8>, Event)>> {
        let mut payload = Vec::new();
        let mut last = None;
        let mut censor = self.censor.borrow_mut();
        if !events.is_empty() {
            censor.learn_secrets(self.home);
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
