//! Holding the host's name, and keeping its pulse and its list of agents up to date.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::{Daemon, Publisher};
use crate::fleet::bus::{Bus, Lasting, Terms};
use crate::fleet::layout::{self, Pulse, Roster, STATUS};
use crate::model::units::show_length;

/// In bytes: half of the largest message that a server takes by default.
const LARGEST_ROSTER: usize = 512 << 10;

/// An unchanged roster is sent again this often, in case it has expired or been overwritten.
const REFRESH: Duration = Duration::from_mins(5);

/// The name, for as long as each pulse follows this host's last.
pub struct Hold {
    pub pulse: u64,
    roster: Option<(Vec<u8>, Instant)>,
}

/// Another machine's pulse under this host's name.
pub struct Rival {
    revision: u64,
    first_seen: Instant,
    last_seen: Instant,
}

impl<D: Daemon> Publisher<'_, D> {
    pub(super) async fn take_name(&self, bus: &Bus) -> Result<Hold> {
        let last = bus.last(STATUS, &layout::pulse_of(&self.brief.host)).await?;
        let revision = last.as_ref().map_or(0, |last| last.revision);
        let holder = last.and_then(|last| last.read::<Pulse>()).filter(|pulse| !pulse.has_left);
        let is_own = |pulse: &Pulse| self.memo.borrow().daemons.contains(&pulse.daemon);
        if let Some(rival) = holder.as_ref().filter(|pulse| !is_own(pulse))
            && self.silence_of(revision) < rival.unreachable_after
        {
            let (host, wait) = (&self.brief.host, show_length(rival.unreachable_after));
            bail!(Lasting(format!(
                "another machine is publishing as `{host}`, so this one is not; give each its own `host` \
                 under [fleet]. If the other has gone, this one takes over after {wait} of silence"
            )));
        }
        // Before the pulse, so that the next daemon knows it for its own whenever this one is killed.
        let own = holder.filter(is_own).map(|pulse| pulse.daemon);
        self.remember(|memo| memo.daemons = own.into_iter().chain([self.id.clone()]).collect());
        // Before the pulse too, so that a new host never looks empty.
        let mut hold = Hold { pulse: revision, roster: None };
        self.send_roster(bus, &mut hold).await?;
        self.send_pulse(bus, &mut hold, false).await?;
        Ok(hold)
    }

    /// For how long this machine has watched that pulse go unfollowed. Its age would not do: after
    /// an outage of the servers every pulse is old.
    fn silence_of(&self, revision: u64) -> Duration {
        let (now, mut rival) = (Instant::now(), self.rival.borrow_mut());
        let longest_gap = self.brief.interval() + Duration::from_secs(5);
        rival.take_if(|rival| rival.revision != revision || now - rival.last_seen > longest_gap);
        let rival = rival.get_or_insert(Rival { revision, first_seen: now, last_seen: now });
        rival.last_seen = now;
        now - rival.first_seen
    }

    pub(super) async fn send_pulse(&self, bus: &Bus, hold: &mut Hold, has_left: bool) -> Result<()> {
        let pulse = serde_json::to_vec(&Pulse {
            daemon: self.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            clock: Timestamp::now(),
            unreachable_after: self.brief.settings.unreachable_after,
            has_left,
        })?;
        let terms = Terms { after: Some(hold.pulse), id: None };
        let stored = bus.put(&layout::pulse_of(&self.brief.host), pulse, terms).await?;
        hold.pulse = stored.context("the server's copy of this host's pulse has changed")?;
        Ok(())
    }

    pub(super) async fn send_roster(&self, bus: &Bus, hold: &mut Hold) -> Result<()> {
        let roster = self.roster().await?;
        if hold.roster.as_ref().is_none_or(|(sent, at)| *sent != roster || at.elapsed() > REFRESH) {
            bus.put(&layout::roster_of(&self.brief.host), roster.clone(), Terms::default()).await?;
            hold.roster = Some((roster, Instant::now()));
        }
        Ok(())
    }

    /// If not all fit, those that have ended are the first to be left out.
    async fn roster(&self) -> Result<Vec<u8>> {
        // Beforehand too, since an unnamed run that is listed may end and lose its environment meanwhile.
        self.censor.borrow_mut().study(self.home);
        let mut agents = self.daemon.agents().await?;
        agents.sort_by_key(|agent| agent.phase.is_final());
        let mut censor = self.censor.borrow_mut();
        censor.study(self.home);
        let (mut roster, mut size) = (Roster { agents: Vec::new(), left_out: agents.len() }, 0);
        for agent in agents {
            let Value::Object(mut fields) = serde_json::to_value(censor.agent(agent))? else { continue };
            fields.retain(|_, value| !value.is_null());
            let agent = serde_json::value::to_raw_value(&fields)?;
            size += agent.get().len() + 1;
            if size > LARGEST_ROSTER {
                break;
            }
            roster.agents.push(agent);
            roster.left_out -= 1;
        }
        Ok(serde_json::to_vec(&roster)?)
    }
}
