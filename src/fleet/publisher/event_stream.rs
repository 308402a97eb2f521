//! Sending the event log, each event once and in order.
//!
//! A server remembers message ids for minutes, and an outage can last for weeks. So each message also
//! names the one that it must follow, and after any doubt the server is asked what it has.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Daemon;
use super::host::Host;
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

impl EventStream {
    /// Reconciles the cursor with the server. The server is ahead if an acknowledgement was lost, and behind
    /// if it has lost messages.
    pub async fn open(host: &Host<'_, impl Daemon>, bus: &Bus, stream: Timestamp) -> Result<Self> {
        let subject = layout::events_of(&host.config.host);
        let last = bus.last(EVENTS, &subject).await?;
        let mut cursor = host.checkpoint().cursor.clone();
        cursor.take_if(|cursor| cursor.host != host.config.host || cursor.stream != stream);
        match last.as_ref().map(|last| cursor_after(host, last, stream)).transpose()? {
            None => {}
            Some(Some(own)) => cursor = Some(own),
            // Another machine has published under this name since. Find the last message that is ours.
            Some(None) => {
                while let Some(revision) = cursor.as_ref().map(|cursor| cursor.revision + 1)
                    && let Some(next) = bus.next(EVENTS, &subject, revision).await?
                    && let Some(own) = cursor_after(host, &next, stream)?
                {
                    cursor = Some(own);
                }
            }
        }
        host.update_checkpoint(|checkpoint| checkpoint.cursor = cursor);
        Ok(Self { subject, stream, tail: last.map_or(0, |last| last.revision) })
    }

    /// Sends one message. False if there was nothing to send.
    pub async fn send(&mut self, host: &Host<'_, impl Daemon>, bus: &Bus) -> Result<bool> {
        let events = host.checkpoint().unsent(host.home, MOST_IN_MESSAGE as u32)?;
        let Some((payload, Event { seq, id, .. })) = pack(host, events)? else { return Ok(false) };
        let name = host.config.host.clone();
        let conditions = PutConditions { after: Some(self.tail), id: Some(&format!("{name}:{id}")) };
        let stored = bus.put(&self.subject, payload, conditions).await?;
        self.tail = stored.context("the server's copy of this host's events has changed")?;
        let cursor = Cursor { host: name, stream: self.stream, revision: self.tail, seq, id };
        host.update_checkpoint(|checkpoint| checkpoint.cursor = Some(cursor));
        Ok(true)
    }
}

/// `None` unless the message's last event is in this machine's log.
fn cursor_after(
    host: &Host<'_, impl Daemon>,
    message: &Message,
    stream: Timestamp,
) -> Result<Option<Cursor>> {
    let last = message.lines().last().and_then(|line| serde_json::from_slice(line).ok());
    let Some(Event { seq, id, .. }) = last else { return Ok(None) };
    let is_own = Store::open_to_read(&host.home.store())?.has_event(&id)?;
    Ok(is_own.then(|| Cursor { host: host.config.host.clone(), stream, revision: message.revision, seq, id }))
}

/// Packs as many events as fit in one message. Returns the payload and the last event in it.
fn pack(host: &Host<'_, impl Daemon>, events: Vec<Event>) -> Result<Option<(Vec<u8>, Event)>> {
    if events.is_empty() {
        return Ok(None);
    }
    let mut payload = Vec::new();
    let mut last = None;
    let censor = host.censor();
    for event in events {
        serde_json::to_writer(&mut payload, last.insert(censor.event(event)))?;
        payload.push(b'\n');
        if payload.len() >= FULL {
            break;
        }
    }
    Ok(last.map(|last| (payload, last)))
}
