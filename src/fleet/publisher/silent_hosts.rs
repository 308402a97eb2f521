//! Noticing that another host has gone silent, and raising one alert for the whole fleet.
//!
//! Every time here is the server's, so no host's clock matters.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::Daemon;
use super::host::Host;
use crate::alerts::unreachable_message;
use crate::fleet::bus::{Bus, Message, PutConditions, Wanted};
use crate::fleet::layout::{self, ALL_PULSES, Alarm, Pulse, STATUS};
use crate::model::{Event, Fact, Name, Topic};
use crate::state::store::Store;
use crate::sys;

/// At most this many pulses are looked at between two of this host's own, which must not be late.
const AT_ONCE: usize = 50;

#[derive(Default)]
pub struct SilentHosts {
    /// The first and the latest pulse of this host's present unbroken series. Only silence within that span
    /// counts: before it, the servers may have been down.
    connected_span: Option<(Timestamp, Timestamp)>,
    /// No pulse up to this revision needs another look.
    settled: u64,
}

impl SilentHosts {
    /// The bucket keeps only each host's last pulse, so its oldest are those of the silent hosts, and
    /// the walk can end at the first that is on time.
    pub async fn check(&mut self, host: &Host<'_, impl Daemon>, bus: &Bus, own_pulse: u64) -> Result<()> {
        let own = bus.get(STATUS, Wanted::At { seq: own_pulse }).await?;
        let Some(now) = own.map(|own| own.time) else { return Ok(()) };
        let since = |time| Duration::try_from(now.duration_since(time)).unwrap_or_default();
        let connected_span =
            self.connected_span.filter(|(_, latest)| since(*latest) < host.config.settings.unreachable_after);
        let connected_for = since(self.connected_span.insert((connected_span.map_or(now, |it| it.0), now)).0);

        let mut last_seen = self.settled;
        let mut is_all_settled = true;
        for _ in 0..AT_ONCE {
            let Some(message) = bus.next(STATUS, ALL_PULSES, last_seen + 1).await? else { break };
            let pulse = message.read::<Pulse>().filter(|pulse| !pulse.has_left);
            if let Some((name, Pulse { unreachable_after, .. })) =
                layout::host_in(&message.subject).zip(pulse)
            {
                if message.age(now) <= Pulse::interval(unreachable_after) {
                    break;
                }
                // A host that has a receiver for the alert goes first.
                let allowed_silence =
                    unreachable_after.saturating_mul(if host.config.has_incident_receiver { 1 } else { 2 });
                let is_missed = message.age(now).min(connected_for) > allowed_silence;
                is_all_settled &= is_missed && raise_alert_once(host, bus, &name, &message, now).await?;
            }
            last_seen = message.revision;
            if is_all_settled {
                self.settled = last_seen;
            }
        }
        Ok(())
    }
}

/// Returns true once some host has raised the alert. A host first wins the right to raise it, and marks
/// that right as used only when the event is in the store. So a daemon that is killed between the two
/// steps finishes the job.
async fn raise_alert_once(
    host: &Host<'_, impl Daemon>,
    bus: &Bus,
    name: &Name,
    pulse: &Message,
    now: Timestamp,
) -> Result<bool> {
    let subject = layout::alarm_of(name);
    let last = bus.last(STATUS, &subject).await?;
    let conditions = PutConditions { after: Some(last.as_ref().map_or(0, |last| last.revision)), id: None };
    let put = async |alarm: &Alarm| bus.put(&subject, serde_json::to_vec(alarm)?, conditions).await;
    let alarm = match last.and_then(|last| last.read::<Alarm>()).filter(|it| it.pulse == pulse.revision) {
        Some(alarm) if alarm.is_raised || alarm.by != host.config.host => return Ok(true),
        Some(alarm) if Store::open_to_read(&host.home.store())?.has_event(&alarm.event)? => {
            return Ok(put(&Alarm { is_raised: true, ..alarm }).await?.is_some());
        }
        Some(alarm) => alarm,
        None => {
            let event = Event::new_id(Timestamp::now(), u64::from_ne_bytes(sys::random()));
            let alarm =
                Alarm { pulse: pulse.revision, by: host.config.host.clone(), event, is_raised: false };
            if put(&alarm).await?.is_none() {
                return Ok(false);
            }
            alarm
        }
    };
    let fact = Fact::Alert { on: Topic::Incident, message: unreachable_message(name, pulse.age(now)) };
    host.daemon.raise(Event::new(alarm.event, Timestamp::now(), None, None, &fact)).await;
    Ok(false)
}
