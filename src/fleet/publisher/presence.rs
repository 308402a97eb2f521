//! Holding the host's name, and keeping its pulse and its list of agents up to date.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::Daemon;
use super::host::Host;
use crate::fleet::bus::{Bus, PermanentError, PutConditions};
use crate::fleet::layout::{self, Pulse, Roster, STATUS};
use crate::model::units::show_length;
use crate::sys;

/// In bytes: half of the largest message that a server takes by default.
const LARGEST_ROSTER: usize = 512 << 10;

/// An unchanged roster is sent again this often, in case it has expired or been overwritten.
const REFRESH: Duration = Duration::from_mins(5);

/// A publisher's efforts to hold the name, which outlast its connections.
pub struct Claimant {
    /// The random id that this publisher puts in its pulses.
    id: String,
    conflict: RefCell<Option<ConflictingPulse>>,
}

/// This host's claim to its name. The claim holds for as long as each pulse directly follows the host's
/// previous one.
pub struct NameClaim {
    claimant: String,
    pulse: u64,
    roster: Option<(Vec<u8>, Instant)>,
}

/// Another machine's pulse under this host's name.
struct ConflictingPulse {
    revision: u64,
    first_seen: Instant,
    last_seen: Instant,
}

impl Claimant {
    pub fn new() -> Self {
        Self { id: format!("{:016x}", u64::from_ne_bytes(sys::random())), conflict: RefCell::default() }
    }

    pub async fn take_name(&self, host: &Host<'_, impl Daemon>, bus: &Bus) -> Result<NameClaim> {
        let last = bus.last(STATUS, &layout::pulse_of(&host.config.host)).await?;
        let revision = last.as_ref().map_or(0, |last| last.revision);
        let holder = last.and_then(|last| last.read::<Pulse>()).filter(|pulse| !pulse.has_left);
        let is_own = |pulse: &Pulse| host.checkpoint().daemons.contains(&pulse.daemon);
        if let Some(conflict) = holder.as_ref().filter(|pulse| !is_own(pulse))
            && self.silence_of(revision, host.config.interval()) < conflict.unreachable_after
        {
            let name = &host.config.host;
            let wait = show_length(conflict.unreachable_after);
            bail!(PermanentError(format!(
                "another machine is publishing as `{name}`, so this one is not; give each its own `host` \
                 under [fleet]. If the other has gone, this one takes over after {wait} of silence"
            )));
        }
        // Saved before the pulse is sent, so that the next daemon recognises the pulse as its own whenever
        // this daemon is killed.
        let own = holder.filter(is_own).map(|pulse| pulse.daemon);
        host.update_checkpoint(|checkpoint| {
            checkpoint.daemons = own.into_iter().chain([self.id.clone()]).collect()
        });
        // The roster goes before the pulse too, so that a new host never looks empty.
        let mut claim = NameClaim { claimant: self.id.clone(), pulse: revision, roster: None };
        claim.send_roster(host, bus).await?;
        claim.send_pulse(host, bus, false).await?;
        Ok(claim)
    }

    /// How long this machine has seen that pulse with no newer one after it. The pulse's age would not do:
    /// after an outage of the servers every pulse is old.
    fn silence_of(&self, revision: u64, interval: Duration) -> Duration {
        let now = Instant::now();
        let mut conflict = self.conflict.borrow_mut();
        let longest_gap = interval + Duration::from_secs(5);
        conflict.take_if(|conflict| conflict.revision != revision || now - conflict.last_seen > longest_gap);
        let conflict = conflict.get_or_insert(ConflictingPulse { revision, first_seen: now, last_seen: now });
        conflict.last_seen = now;
        now - conflict.first_seen
    }
}

impl NameClaim {
    /// The revision of this host's latest pulse.
    pub fn last_pulse(&self) -> u64 {
        self.pulse
    }

    pub async fn send_pulse(
        &mut self,
        host: &Host<'_, impl Daemon>,
        bus: &Bus,
        has_left: bool,
    ) -> Result<()> {
        let pulse = serde_json::to_vec(&Pulse {
            daemon: self.claimant.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            clock: Timestamp::now(),
            unreachable_after: host.config.settings.unreachable_after,
            has_left,
        })?;
        let conditions = PutConditions { after: Some(self.pulse), id: None };
        let stored = bus.put(&layout::pulse_of(&host.config.host), pulse, conditions).await?;
        self.pulse = stored.context("the server's copy of this host's pulse has changed")?;
        Ok(())
    }

    pub async fn send_roster(&mut self, host: &Host<'_, impl Daemon>, bus: &Bus) -> Result<()> {
        let roster = roster(host).await?;
        if self.roster.as_ref().is_none_or(|(sent, at)| *sent != roster || at.elapsed() > REFRESH) {
            bus.put(&layout::roster_of(&host.config.host), roster.clone(), PutConditions::default()).await?;
            self.roster = Some((roster, Instant::now()));
        }
        Ok(())
    }
}

/// The list of agents to publish. If not all fit, those that have ended are left out first.
async fn roster(host: &Host<'_, impl Daemon>) -> Result<Vec<u8>> {
    // Learn the secrets before listing too, since an unnamed run in the list may end and lose its
    // environment meanwhile.
    host.learn_secrets();
    let mut agents = host.daemon.agents().await?;
    agents.sort_by_key(|agent| agent.phase.is_final());
    let censor = host.censor();
    let mut roster = Roster { agents: Vec::new(), left_out: agents.len() };
    let mut size = 0;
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
