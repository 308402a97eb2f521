//! Noticing that another host has gone silent, and raising one alert for the whole fleet.
//!
//! Every time here is the server's, so no host's clock matters.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::presence::Hold;
use super::{Daemon, Publisher};
use crate::fleet::bus::{Bus, Message, Terms, Wanted};
use crate::fleet::layout::{self, ALL_PULSES, Alarm, Pulse, STATUS};
use crate::model::units::show_length;
use crate::model::{Event, Fact, Name, Topic};
use crate::state::store::Store;
use crate::sys;

/// At most this many pulses are looked at between two of this host's own, which must not be late.
const AT_ONCE: usize = 50;

#[derive(Default)]
pub struct Lookout {
    /// The times of the first and the latest of this host's pulses since it last missed some. Only
    /// silence within them counts: before, it may have been the servers that were away.
    steady: Option<(Timestamp, Timestamp)>,
    /// No pulse up to this revision needs another look.
    settled: u64,
}

impl<D: Daemon> Publisher<'_, D> {
    /// The bucket keeps only each host's last pulse, so its oldest are those of the silent hosts, and
    /// the walk can end at the first that is on time.
    pub(super) async fn look_out(&self, bus: &Bus, lookout: &mut Lookout, hold: &Hold) -> Result<()> {
        let own = bus.get(STATUS, Wanted::At { seq: hold.pulse }).await?;
        let Some(now) = own.map(|own| own.time) else { return Ok(()) };
        let since = |time| Duration::try_from(now.duration_since(time)).unwrap_or_default();
        let steady =
            lookout.steady.filter(|(_, latest)| since(*latest) < self.brief.settings.unreachable_after);
        let watched_for = since(lookout.steady.insert((steady.map_or(now, |it| it.0), now)).0);

        let (mut place, mut is_all_settled) = (lookout.settled, true);
        for _ in 0..AT_ONCE {
            let Some(message) = bus.next(STATUS, ALL_PULSES, place + 1).await? else { break };
            let pulse = message.read::<Pulse>().filter(|pulse| !pulse.has_left);
            if let Some((host, Pulse { unreachable_after, .. })) =
                layout::host_in(&message.subject).zip(pulse)
            {
                if message.age(now) <= Pulse::interval(unreachable_after) {
                    break;
                }
                // A host that can tell a person has the first turn.
                let patience =
                    unreachable_after.saturating_mul(if self.brief.tells_a_person { 1 } else { 2 });
                let is_missed = message.age(now).min(watched_for) > patience;
                is_all_settled &= is_missed && self.sound_alarm(bus, &host, &message, now).await?;
            }
            place = message.revision;
            if is_all_settled {
                lookout.settled = place;
            }
        }
        Ok(())
    }

    /// True once some host has raised the alert. The right to is won first, and marked as used only
    /// when the event is in the store, so a daemon that is killed between the two finishes the job.
    async fn sound_alarm(&self, bus: &Bus, host: &Name, pulse: &Message, now: Timestamp) -> Result<bool> {
        let subject = layout::alarm_of(host);
        let last = bus.last(STATUS, &subject).await?;
        let terms = Terms { after: Some(last.as_ref().map_or(0, |last| last.revision)), id: None };
        let put = async |alarm: &Alarm| bus.put(&subject, serde_json::to_vec(alarm)?, terms).await;
        let alarm = match last.and_then(|last| last.read::<Alarm>()).filter(|it| it.pulse == pulse.revision) {
            Some(alarm) if alarm.is_raised || alarm.by != self.brief.host => return Ok(true),
            Some(alarm) if Store::open_to_read(&self.home.store())?.has_event(&alarm.event)? => {
                return Ok(put(&Alarm { is_raised: true, ..alarm }).await?.is_some());
            }
            Some(alarm) => alarm,
            None => {
                let event = Event::new_id(Timestamp::now(), u64::from_ne_bytes(sys::random()));
                let alarm =
                    Alarm { pulse: pulse.revision, by: self.brief.host.clone(), event, is_raised: false };
                if put(&alarm).await?.is_none() {
                    return Ok(false);
                }
                alarm
            }
        };
        let fact = Fact::Alert { on: Topic::Incident, message: missing(host, pulse.age(now)) };
        self.daemon.raise(Event::new(alarm.event, Timestamp::now(), None, None, &fact)).await;
        Ok(false)
    }
}

fn missing(host: &Name, silence: Duration) -> String {
    let silence = show_length(Duration::from_secs(silence.as_secs()));
    format!("the host `{host}` is unreachable: it was last heard {silence} ago")
}

/// Whether an alert's message is one of the above, which holds nothing but the fleet's own words.
pub fn is_about_a_host(message: &str) -> bool {
    let parts = message
        .strip_prefix("the host `")
        .and_then(|it| it.split_once("` is unreachable: it was last heard "));
    parts.is_some_and(|(host, rest)| host.parse::<Name>().is_ok() && rest.len() < 16)
}
