//! `demo`: stand-in agents go through real faults under the real daemon.

mod narration;
mod scenarios;
mod stage;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use self::narration::Narrator;
use self::scenarios::{Scenario, Story};
use self::stage::{Interrupted, Stage};
use super::print::Out;
use crate::model::Phase;

/// A scenario takes a few seconds. One that is not over in this time was not handled.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Serialize)]
struct Verdict {
    scenario: &'static str,
    handled: bool,
}

pub fn demo(out: Out) -> Result<u8> {
    let narrator = Narrator::new(out);
    let verdicts = match perform(&narrator) {
        Err(ref error) if let Some(Interrupted(signal)) = error.downcast_ref() => {
            return Ok(128 + signal.as_raw() as u8);
        }
        verdicts => verdicts?,
    };
    let handled = verdicts.iter().filter(|verdict| verdict.handled).count();
    narrator.closing(handled, verdicts.len())?;
    out.show(&verdicts, |_| String::new())?;
    Ok(u8::from(handled < verdicts.len()))
}

/// Runs the scenarios one after another, because several at once would be hard to follow.
fn perform(narrator: &Narrator) -> Result<Vec<Verdict>> {
    let mut stage = Stage::new()?;
    narrator.opening()?;
    scenarios::ALL.iter().filter(|it| it.is_healthy).try_for_each(|scenario| stage.start(scenario))?;
    let mut verdicts = Vec::new();
    for scenario in &scenarios::ALL {
        narrator.scenario(scenario)?;
        if !scenario.is_healthy {
            stage.start(scenario)?;
        }
        let story = follow(&mut stage, scenario, narrator)?;
        let handled = (scenario.is_over)(&story) && (scenario.is_handled)(&story);
        narrator.verdict(scenario, handled)?;
        verdicts.push(Verdict { scenario: scenario.name, handled });
    }
    Ok(verdicts)
}

fn follow(stage: &mut Stage, scenario: &Scenario, narrator: &Narrator) -> Result<Story> {
    let began = Instant::now();
    let mut story = Story::default();
    let mut after = 0;
    let has_ended = |story: &Story| (scenario.is_over)(story) || story.phase().is_some_and(Phase::is_final);
    while !has_ended(&story) && began.elapsed() < PATIENCE {
        for event in stage.news(scenario.agent(), after)? {
            after = event.seq;
            if let Some(fact) = event.fact() {
                if !story.repeats_a_cause(&fact) {
                    narrator.event(event.time, &fact)?;
                }
                story.0.push(fact);
            }
        }
    }
    Ok(story)
}
