//! An agent that makes the same calls, and gets the same results, over and over.
//!
//! A reply counts as a call, because a Stop hook or a goal can send the agent round without a new prompt.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use super::Finding;
use crate::model::{Phase, Trouble, text};
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::subject::Subject;
use crate::policy::{Call, CliEvent, Moment, Signal};

const LONGEST_CYCLE: usize = 5;

/// Calls that are further apart are a patient wait for something to change.
const LONGEST_GAP: Duration = Duration::from_mins(1);

/// With more subagents making calls, the one that has been quiet for longest is forgotten.
const MOST_TRAILS: usize = 32;

const ENDS_REMEMBERED: usize = 16;

/// A CLI runs no more calls than this side by side, so with more open, some were refused.
const MOST_PARALLEL: usize = 10;

/// How the description of a reply begins.
const REPLY: &str = "the reply ";

#[derive(Clone, Debug, Default)]
pub struct Loops {
    trails: Vec<Trail>,
    /// The loop that was found last.
    found: Option<Cycle>,
    /// Digests of the ids of the calls that ended last, so that a call that is reported twice counts once.
    ended: VecDeque<u64>,
    unended: Vec<Unended>,
}

/// A call that has begun. If its batch ends before it does, a hook or a rule has refused it.
#[derive(Clone, Debug)]
struct Unended {
    subagent: Option<String>,
    id: String,
    what: String,
    /// Of the call's input.
    digest: u64,
    /// A command has been seen since it began. Codex never tells of the end of one that it stops waiting for.
    has_run: bool,
}

/// The latest calls of the agent itself, or of one subagent.
#[derive(Clone, Debug, Default)]
struct Trail {
    subagent: Option<String>,
    digests: VecDeque<u64>,
    /// When its hook arrived. The calls of a time with no daemon are all heard at one moment.
    called_at: Timestamp,
    latest: Latest,
}

/// What a trail ends in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Latest {
    #[default]
    Result,
    Reply,
    /// The batch of the latest result has ended.
    Batch,
    /// A call has begun whose result is not known yet.
    Call,
}

#[derive(Clone, Debug)]
struct Cycle {
    subagent: Option<String>,
    digests: Vec<u64>,
    /// The agent has been told what it repeats.
    is_told: bool,
}

stored_as!(struct Loops => Loops { trails, found, ended, unended });
stored_as!(struct Unended => UnendedCall { subagent, id, what, digest, has_run });
stored_as!(struct Trail => Trail { subagent, digests, called_at, latest });
stored_as!(enum Latest => TrailEnd { Result, Reply, Batch, Call });
stored_as!(struct Cycle => Cycle { subagent, digests, is_told });

impl Loops {
    pub fn hear(&mut self, event: &CliEvent, run: &Subject, wall: Timestamp) -> Vec<Finding> {
        if let Signal::ToolEnded { id, .. } = &event.signal {
            self.unended.retain(|call| call.id != *id);
        }
        let (subagent, at) = (event.subagent.as_deref(), event.arrived_at.unwrap_or(wall));
        match &event.signal {
            Signal::ToolsEnded => {
                let refused: Vec<_> =
                    self.unended.extract_if(.., |call| call.subagent == event.subagent).collect();
                // A call may have been told of twice.
                let mut ids = HashSet::new();
                let calls = refused.into_iter().filter(|call| ids.insert(call.id.clone()));
                let calls = calls.map(|Unended { what, digest, .. }| Call { what, digest });
                let findings = calls.flat_map(|call| self.count_call(subagent, &call, at, run)).collect();
                if let Some(trail) = self.trail_of(event) {
                    trail.end_batch();
                }
                return findings;
            }
            // Some CLIs give the same call the same id each time.
            Signal::ToolStarted { id, what } => {
                if let Some(trail) = self.trail_of(event) {
                    trail.latest = Latest::Call;
                }
                let refused = self.take_refused(event);
                let findings = refused.map(|call| self.count_call(subagent, &call, at, run));
                self.ended.retain(|known| *known != text::digest(id));
                self.unended.drain(..self.unended.len().saturating_sub(ENDS_REMEMBERED - 1));
                self.unended.extend(event.call.as_ref().map(|input| Unended {
                    subagent: event.subagent.clone(),
                    id: id.clone(),
                    what: what.clone(),
                    digest: text::digest(input),
                    has_run: !run.display().vitals().sees_commands,
                }));
                return findings.unwrap_or_default();
            }
            Signal::ToolEnded { id, call: Some(call), .. }
                if id.is_empty() || !self.ended.contains(&text::digest(id)) =>
            {
                self.ended.truncate(ENDS_REMEMBERED - 1);
                self.ended.push_front(text::digest(id));
                return self.count_call(subagent, call, at, run);
            }
            Signal::TurnStarted { .. } if subagent.is_none() => self.forget_calls(),
            Signal::TurnCompleted { message: Some(reply), .. } if subagent.is_none() => {
                let call = Call { what: format!("{REPLY}{reply}"), digest: text::digest(reply) };
                return self.count_call(None, &call, at, run);
            }
            _ => {}
        }
        Vec::new()
    }

    /// Whether the agent's latest reply is a part of the loop that was found, and so ends nothing.
    pub fn is_last_reply_looping(&self) -> bool {
        let own = self.trails.iter().find(|trail| trail.subagent.is_none());
        let last = own.filter(|trail| trail.latest == Latest::Reply).and_then(|trail| trail.digests.back());
        self.found.as_ref().zip(last).is_some_and(|(found, last)| found.digests.contains(last))
    }

    /// A turn has been completed. The calls are remembered, in case the agent is sent on with no prompt. So is
    /// the loop, if sheepdog is about to take a goal up again that may lead straight back into it.
    pub fn note_turn_completed(&mut self, is_goal_to_go_on: bool) {
        let found = self.found.take().filter(|_| is_goal_to_go_on);
        *self = Self { trails: std::mem::take(&mut self.trails), found, ..Self::default() };
    }

    /// A remedy that had to wait is dropped once the repeats have stopped: the run may be in a long tool by now.
    pub fn review(&mut self, run: &Subject, wall: Timestamp) -> Vec<Finding> {
        if run.activity.command().is_some() {
            self.unended.iter_mut().for_each(|call| call.has_run = true);
        }
        let Some(found) = &self.found else { return Vec::new() };
        let goes_on = self.trails.iter().any(|trail| {
            let has_lost_result =
                trail.subagent.is_none() && trail.latest == Latest::Call && run.activity.turns().tools() == 0;
            trail.subagent == found.subagent && trail.is_warm(wall) && !has_lost_result
        }) && run.phase() != Phase::Compacting;
        if run.remedies.would_cancel(Change::LoopOver) && !goes_on && !run.typing.is_unlooping() {
            vec![Finding::LoopOver("it has stopped repeating")]
        } else if run.phase().is_idle() && run.remedies.is_free() && run.typing.is_done() {
            vec![Finding::LoopOver("its turn is over")]
        } else {
            Vec::new()
        }
    }

    /// When a remedy that still waits is next worth a review. The repeats may have stopped with no hook to say so.
    pub fn review_due(&self, run: &Subject) -> Option<Moment> {
        let due = run.activity.hooks().heard_at()? + LONGEST_GAP;
        (run.remedies.would_cancel(Change::LoopOver) && due > run.now).then_some(due)
    }

    /// The agent is being told what it repeats. If it goes on all the same, the next remedy halts it.
    pub fn note_told(&mut self) {
        self.forget_calls();
        if let Some(found) = &mut self.found {
            found.is_told = true;
        }
    }

    pub fn forget_calls(&mut self) {
        self.trails.clear();
    }

    pub fn forget(&mut self) {
        *self = Self::default();
    }

    /// An earlier try at the call that has begun, for a CLI that tells of neither a refusal nor a batch's end.
    fn take_refused(&mut self, event: &CliEvent) -> Option<Call> {
        let input = text::digest(event.call.as_ref()?);
        let is_own = |call: &Unended| call.subagent == event.subagent && !call.has_run;
        let is_crowded = self.unended.iter().filter(|call| is_own(call)).count() >= MOST_PARALLEL;
        let earlier =
            self.unended.iter().position(|call| is_crowded && is_own(call) && call.digest == input)?;
        let Unended { what, digest, .. } = self.unended.remove(earlier);
        Some(Call { what, digest })
    }

    fn trail_of(&mut self, event: &CliEvent) -> Option<&mut Trail> {
        self.trails.iter_mut().find(|trail| trail.subagent == event.subagent)
    }

    fn count_call(
        &mut self,
        subagent: Option<&str>,
        call: &Call,
        at: Timestamp,
        run: &Subject,
    ) -> Vec<Finding> {
        // What ends while the run is being interrupted says nothing of what it will do next.
        // A halt has stopped nothing if a person has cut its keys short, or if they fell between two turns.
        let is_in_turn = run.activity.turns().is_open() && run.activity.looks_busy() == Some(true);
        let goes_on = run.typing.is_done() && (is_in_turn || call.what.starts_with(REPLY));
        // The daemon that decided on an interrupt may have ended before it could send the key.
        let may_be_unsent = run.typing.is_writing() && !run.display().is_seen();
        let is_halted = run.activity.turns().halted_for().is_some() && !goes_on && !may_be_unsent;
        let is_interrupted = (run.typing.is_unlooping() && run.display().is_seen()) || is_halted;
        let Some(repeats) = run.settings().loop_repeats.filter(|_| !is_interrupted && run.lifecycle.is_up())
        else {
            return Vec::new();
        };
        let cycle = self.add(subagent, call, repeats as usize, at);
        let earlier = self.found.as_ref().filter(|found| found.subagent.as_deref() == subagent);
        let same = earlier.filter(|found| found.digests.contains(&call.digest));
        match cycle {
            Some(digests) if run.remedies.is_free() => {
                let why = describe(call, digests.len(), repeats, subagent);
                let is_told = same.is_some_and(|found| found.is_told);
                self.found = Some(Cycle { subagent: subagent.map(String::from), digests, is_told });
                let plan = if is_told { Plan::Halt } else { Plan::Unloop };
                vec![
                    Finding::Trouble(Trouble::Looping, why.clone()),
                    Finding::Needs(plan, Case::new("looping", why)),
                ]
            }
            None if earlier.is_some() && same.is_none() => {
                vec![Finding::LoopOver("it has done something else")]
            }
            _ => Vec::new(),
        }
    }

    /// Adds a call to its trail, and returns the cycle that the trail now ends in.
    fn add(
        &mut self,
        subagent: Option<&str>,
        call: &Call,
        repeats: usize,
        at: Timestamp,
    ) -> Option<Vec<u64>> {
        let known = self.trails.extract_if(.., |trail| trail.subagent.as_deref() == subagent).next();
        self.trails.retain(|trail| trail.is_warm(at));
        self.trails.drain(..self.trails.len().saturating_sub(MOST_TRAILS - 1));
        let mut trail = known.filter(|trail| trail.is_warm(at)).unwrap_or_default();
        trail.digests.push_back(call.digest);
        trail.latest = if call.what.starts_with(REPLY) { Latest::Reply } else { Latest::Result };
        trail.digests.drain(..trail.digests.len().saturating_sub(LONGEST_CYCLE * repeats));
        let cycle = trail.cycle(repeats);
        self.trails.push(Trail { subagent: subagent.map(String::from), called_at: at, ..trail });
        cycle
    }
}

impl Trail {
    fn end_batch(&mut self) {
        self.latest = match self.latest {
            Latest::Result => Latest::Batch,
            // This batch held a call of which no hook has told.
            Latest::Reply | Latest::Batch | Latest::Call => Latest::Call,
        };
    }

    fn is_warm(&self, now: Timestamp) -> bool {
        now.duration_since(self.called_at).unsigned_abs() < LONGEST_GAP
    }

    /// The calls that the end of the trail repeats that many times running.
    fn cycle(&self, repeats: usize) -> Option<Vec<u64>> {
        let latest = || self.digests.iter().rev().copied();
        let repeats_every = |length: &usize| {
            let compared = length * (repeats - 1);
            latest().zip(latest().skip(*length)).take_while(|(a, b)| a == b).count() >= compared
        };
        (1..=LONGEST_CYCLE).find(repeats_every).map(|length| latest().take(length).collect())
    }
}

fn describe(last: &Call, length: usize, repeats: u32, subagent: Option<&str>) -> String {
    let what = text::cut(&last.what, 80);
    let calls = match length {
        1 if let Some(reply) = what.strip_prefix(REPLY) => format!("it has given the reply `{reply}`"),
        1 => format!("`{what}` has given the same result"),
        _ => format!("{length} calls, ending in `{what}`, have given the same results"),
    };
    let within = subagent.map(|id| format!(" in subagent {id}")).unwrap_or_default();
    text::one_line(&format!("{calls} {repeats} times running{within}"))
}
