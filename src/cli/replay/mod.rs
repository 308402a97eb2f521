//! The daemon's policy, driven by a recording in virtual time.
//!
//! A recording cannot react. Each agent does what it did, whatever the policy does to it now.

mod actor;
pub mod command;
mod recording;

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use jiff::Timestamp;

use self::actor::Actor;
pub use self::recording::Recording;
use self::recording::{Cue, Part};
use crate::config::{Config, Layer};
use crate::model::{Event, Fact, Name, RunId, text};
use crate::policy::{self, Agent, Moment, Now, Ruling};

/// Gives `emit` each event that the policy would have logged, with `flags` over the user's defaults.
pub fn play(
    recording: Recording,
    config: &Config,
    flags: &Layer,
    emit: impl FnMut(Event) -> Result<()>,
) -> Result<()> {
    let Recording { parts, cues, end, .. } = recording;
    let Some(start) = cues.first().map(|(time, ..)| *time) else { return Ok(()) };
    let now = Now { at: Moment(0), wall: start };
    let cast = |(seed, part): (u64, Part)| Actor::new(part, config, flags, seed, now);
    let actors = (0..).zip(parts).map(cast).collect();
    let mut stage =
        Stage { actors, deadlines: BTreeSet::new(), troubled: BTreeSet::new(), start, now, seq: 0, emit };
    for (time, actor, cue) in cues {
        stage.pass_until(time)?;
        stage.perform(actor, cue)?;
    }
    stage.pass_until(end)
}

struct Stage<Emit> {
    actors: Vec<Actor>,
    deadlines: BTreeSet<(Moment, usize)>,
    /// The indices of the agents that may be part of an incident.
    troubled: BTreeSet<usize>,
    start: Timestamp,
    now: Now,
    seq: u64,
    emit: Emit,
}

impl<Emit: FnMut(Event) -> Result<()>> Stage<Emit> {
    fn pass_until(&mut self, time: Timestamp) -> Result<()> {
        let end = Moment((time.as_millisecond() - self.start.as_millisecond()).unsigned_abs());
        while let Some(&(due, actor)) = self.deadlines.first().filter(|(due, _)| *due <= end) {
            self.set_clock(due.max(self.now.at))?;
            self.change(actor, |actor, now| actor.step(now, Agent::tick))?;
            self.review_incidents()?;
        }
        self.set_clock(end)
    }

    fn set_clock(&mut self, at: Moment) -> Result<()> {
        self.now = Now { at, wall: self.start.checked_add(at - Moment(0))? };
        Ok(())
    }

    fn perform(&mut self, actor: usize, cue: Cue) -> Result<()> {
        self.change(actor, |actor, now| actor.perform(cue, now))?;
        self.review_incidents()
    }

    fn change(&mut self, index: usize, change: impl FnOnce(&mut Actor, Now)) -> Result<()> {
        let actor = &mut self.actors[index];
        if let Some(due) = actor.deadline {
            self.deadlines.remove(&(due, index));
        }
        change(actor, self.now);
        self.deadlines.extend(actor.deadline.map(|due| (due, index)));
        if actor.agent.has_outage() && !actor.has_left() {
            self.troubled.insert(index);
        } else {
            self.troubled.remove(&index);
        }
        let name = actor.agent.spec().name.clone();
        let facts = std::mem::take(&mut actor.facts);
        facts.into_iter().try_for_each(|(run, fact)| self.log(Some(name.clone()), run, &fact))
    }

    fn review_incidents(&mut self) -> Result<()> {
        let agents = self.troubled.iter().map(|index| &self.actors[*index].agent);
        for ruling in policy::review_incidents(agents, self.now.at) {
            match ruling {
                Ruling::Record(fact) => self.log(None, None, &fact)?,
                Ruling::Assign(name, role) => {
                    let is_named = |index: &usize| self.actors[*index].agent.spec().name == name;
                    let Some(index) = self.troubled.iter().copied().rfind(is_named) else { continue };
                    self.change(index, |actor, now| actor.step(now, |agent, now| agent.assign(role, now)))?;
                }
            }
        }
        Ok(())
    }

    fn log(&mut self, agent: Option<Name>, run: Option<RunId>, fact: &Fact) -> Result<()> {
        self.seq += 1;
        let event = Event::new(Event::new_id(self.now.wall, self.seq), self.now.wall, agent, run, fact);
        (self.emit)(Event { seq: self.seq, ..event })
    }
}

/// The counts of troubles, remedies and alerts.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    troubles: usize,
    remedies: usize,
    alerts: usize,
}

impl Tally {
    pub fn count(&mut self, r#type: &str) {
        match r#type {
            "trouble.found" => self.troubles += 1,
            "remedy" => self.remedies += 1,
            "alert" => self.alerts += 1,
            _ => {}
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let remedy = if self.remedies == 1 { "remedy" } else { "remedies" };
        let troubles = text::count(self.troubles, "trouble");
        let alerts = text::count(self.alerts, "alert");
        write!(f, "{troubles}, {} {remedy} and {alerts}", self.remedies)
    }
}
