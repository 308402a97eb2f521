//! An agent that makes the same calls, and gets the same results, over and over.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conversation::Wish;
use super::ends::Intent;
use super::ladder::Plan;
use super::life::Step;
use super::run::Run;
use super::{Call, CliEvent, Signal};
use crate::model::{Phase, Trouble, text};

const LONGEST_CYCLE: usize = 5;

/// Calls that are further apart are a patient wait for something to change.
const LONGEST_GAP: Duration = Duration::from_mins(1);

/// With more subagents making calls, the one that has been quiet for longest is forgotten.
const MOST_TRAILS: usize = 32;

const ENDS_REMEMBERED: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Loops {
    trails: Vec<Trail>,
    /// The loop that was found last.
    found: Option<Cycle>,
    /// Digests of the ids of the calls that ended last, so that one that is told of twice counts once.
    ended: VecDeque<u64>,
}

/// The latest calls of the agent itself, or of one subagent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Trail {
    subagent: Option<String>,
    digests: VecDeque<u64>,
    /// By the wall clock, because the calls of a time with no daemon are all heard at one moment.
    #[serde(default)]
    called_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cycle {
    subagent: Option<String>,
    digests: Vec<u64>,
    /// It has been told what it repeats.
    is_told: bool,
}

impl Trail {
    fn is_warm(&self, now: Timestamp) -> bool {
        now.duration_since(self.called_at).unsigned_abs() < LONGEST_GAP
    }

    /// The calls that its end repeats that many times running.
    fn cycle(&self, repeats: usize) -> Option<Vec<u64>> {
        let latest = || self.digests.iter().rev().copied();
        let repeats_every = |length: &usize| {
            let compared = length * (repeats - 1);
            latest().zip(latest().skip(*length)).take_while(|(a, b)| a == b).count() >= compared
        };
        (1..=LONGEST_CYCLE).find(repeats_every).map(|length| latest().take(length).collect())
    }
}

impl Loops {
    fn add(
        &mut self,
        subagent: Option<&str>,
        digest: u64,
        repeats: usize,
        now: Timestamp,
    ) -> Option<Vec<u64>> {
        let known = self.trails.extract_if(.., |trail| trail.subagent.as_deref() == subagent).next();
        self.trails.retain(|trail| trail.is_warm(now));
        self.trails.drain(..self.trails.len().saturating_sub(MOST_TRAILS - 1));
        let mut trail = known.filter(|trail| trail.is_warm(now)).unwrap_or_default();
        trail.digests.push_back(digest);
        trail.digests.drain(..trail.digests.len().saturating_sub(LONGEST_CYCLE * repeats));
        let cycle = trail.cycle(repeats);
        self.trails.push(Trail { subagent: subagent.map(String::from), called_at: now, ..trail });
        cycle
    }
}

impl Run {
    pub fn follow_calls(&mut self, heard: &CliEvent, step: &mut Step) {
        let ended = &mut step.life.loops.ended;
        match &heard.signal {
            // Some CLIs give the same call the same id each time.
            Signal::ToolStarted { id, .. } => ended.retain(|known| *known != text::digest(id)),
            Signal::ToolEnded { id, call: Some(call), .. }
                if id.is_empty() || !ended.contains(&text::digest(id)) =>
            {
                ended.truncate(ENDS_REMEMBERED - 1);
                ended.push_front(text::digest(id));
                self.count_call(heard.subagent.as_deref(), call, heard.sent_at.unwrap_or(step.wall), step);
            }
            _ => {}
        }
    }

    fn count_call(&mut self, subagent: Option<&str>, call: &Call, at: Timestamp, step: &mut Step) {
        let Some(repeats) = step.settings().loop_repeats else { return };
        // What ends while it is being interrupted says nothing of what it will do next.
        if self.typing.is_unlooping() || self.work.halted_for.is_some() || !self.is_up() {
            return;
        }
        let loops = &mut step.life.loops;
        let cycle = loops.add(subagent, call.digest, repeats as usize, at);
        let known = loops.found.as_ref().filter(|found| found.subagent.as_deref() == subagent);
        let is_known = known.is_some_and(|found| found.digests.contains(&call.digest));
        let is_told = is_known && known.is_some_and(|found| found.is_told);
        match cycle {
            Some(digests) if self.ladder.pending.is_none() => {
                let what = text::cut(&call.what, 80);
                let calls = match digests.len() {
                    1 => format!("`{what}` has given the same result"),
                    length => format!("{length} calls, ending in `{what}`, have given the same results"),
                };
                let within = subagent.map(|id| format!(" in subagent {id}")).unwrap_or_default();
                let why = text::one_line(&format!("{calls} {repeats} times running{within}"));
                loops.found = Some(Cycle { subagent: subagent.map(String::from), digests, is_told });
                step.find_trouble(Trouble::Looping, &why);
                self.propose(if is_told { Plan::Halt } else { Plan::Unloop }, "looping", why, false, step);
            }
            None if known.is_some() && !is_known => self.leave_loop("it has done something else", step),
            _ => {}
        }
    }

    /// A remedy that had to wait is dropped once the repeats have stopped: it may be in a long tool by now.
    pub fn mind_loop(&mut self, step: &mut Step) {
        let Loops { trails, found: Some(found), .. } = &step.life.loops else { return };
        let goes_on = trails.iter().any(|trail| trail.subagent == found.subagent && trail.is_warm(step.wall));
        let is_due =
            self.ladder.pending.as_ref().is_some_and(|it| matches!(it.plan, Plan::Unloop | Plan::Halt));
        if is_due && !goes_on && !self.typing.is_unlooping() {
            self.leave_loop("it has stopped repeating", step);
        } else if step.life.phase == Phase::Idle && self.ladder.pending.is_none() && self.typing.is_done() {
            self.leave_loop("its turn is over", step);
        }
    }

    /// Tells it what it repeats. A headless run can be told only by a resume.
    pub fn unloop(&mut self, why: String, step: &mut Step) {
        let advice = format!(
            "You are in a loop: {why}. Do not repeat it; try another way, or stop and say what is in the way."
        );
        let advice = text::one_line(&step.life.with_reminder(&advice));
        let loops = &mut step.life.loops;
        loops.trails.clear();
        loops.found.iter_mut().for_each(|found| found.is_told = true);
        match step.life.has_keyboard() {
            true => self.begin_unloop(Some(advice), why, step),
            false => self.end(Intent::Recover { wish: Wish::Advise(advice), why }, step),
        }
    }

    /// Being told did not help, so it is stopped from spending more.
    pub fn halt(&mut self, why: String, step: &mut Step) {
        let why = format!("{why}, although it was told so");
        step.life.loops.trails.clear();
        if step.life.has_keyboard() {
            self.work.halted_for = Some(why.clone());
            self.begin_unloop(None, why, step);
        } else {
            self.end(Intent::GiveUp { why }, step);
        }
    }

    pub fn forget_loops(&mut self, why: &str, step: &mut Step) {
        step.life.loops = Loops::default();
        self.leave_loop(why, step);
    }

    fn leave_loop(&mut self, why: &str, step: &mut Step) {
        self.ladder.pending.take_if(|pending| matches!(pending.plan, Plan::Unloop | Plan::Halt));
        self.work.halted_for = None;
        if step.life.trouble == Some(Trouble::Looping) {
            step.clear_trouble(why);
        }
    }
}
