//! One agent: its stages, what it can observe, and the commands that a person can give it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversation::Wish;
use super::ends::Intent;
use super::life::{Life, Pause, SharedSettings, Step};
use super::run::Run;
use super::tether::Tether;
use super::{Action, Answer, CannotType, LastOutput, Moment, Now, Observation, Outlook, Traits};
use crate::model::{Identity, Phase, RunId, Settings, Spec};
use crate::protocol::api::Stopper;
use crate::protocol::keeper::{Command, KeeperSettings, Report};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub(super) stage: Stage,
    pub(super) life: Life,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// From the launch until the run's whole tree is gone.
    Live(Box<Run>),
    Backoff {
        until: Moment,
        wish: Wish,
        why: String,
    },
    /// A headless run has exited at a usage limit.
    Limited {
        why: String,
    },
    Ended {
        phase: Phase,
        why: String,
    },
}

impl Agent {
    /// An agent that has not run yet. `seed` decides its ids and jitter.
    pub fn new(spec: Spec, traits: Traits, seed: u64, now: Now) -> Self {
        let life = Life::new(spec, traits, seed, now);
        Self { stage: Stage::Ended { phase: Phase::Stopped, why: "it has not been started".into() }, life }
    }

    /// Runs `change`, then whatever follows from the new state.
    pub(super) fn step(&mut self, now: Now, change: impl FnOnce(&mut Stage, &mut Step)) -> Vec<Action> {
        let mut step = Step { life: &mut self.life, now: now.at, wall: now.wall, actions: Vec::new() };
        step.read_clocks();
        change(&mut self.stage, &mut step);
        self.stage.advance(&mut step);
        let is_drawing = self.stage.is_drawing_dialog(step.life);
        step.raise_owed_alert(is_drawing);
        step.actions
    }

    pub fn observe(&mut self, observation: Observation, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| match observation {
            Observation::Report(Report::NotStarted { run, cause }) if stage.run(&run).is_some() => {
                stage.not_started(cause, step);
            }
            Observation::Report(Report::Cleared { run, leftovers }) if stage.run(&run).is_some() => {
                stage.cleared(leftovers, step);
            }
            Observation::Report(report) => {
                if let Report::Captured { ticket, result, .. } = &report {
                    step.log_evidence(*ticket, result);
                }
                stage.with_run(|run| run.take_report(report, step));
            }
            Observation::Snapshot { run, vitals, reading } => {
                if let Some(run) = stage.run(&run) {
                    run.take_snapshot(*vitals, reading, step);
                }
            }
            Observation::Hook { run, heard } => match stage.run(&run) {
                Some(run) => run.hear(heard, step),
                None => step.correct_subagent(&heard),
            },
            Observation::Line { run, number, heard } => {
                if let Some(run) = stage.run(&run) {
                    run.hear_line(number, heard, step);
                }
            }
            Observation::LastWords { run, failure } => {
                if let Some(run) = stage.run(&run) {
                    run.take_last_words(failure, step);
                }
            }
            Observation::LastOutput { run, output } => {
                let is_refused = output == LastOutput::NoConversation && stage.run(&run).is_some();
                if is_refused && step.life.traits.resumes_unseen {
                    step.life.conversation.session = None;
                }
                if let (Some(_), Some(attempt)) = (stage.run(&run), &mut step.life.attempt) {
                    attempt.note_last_output(output);
                }
            }
            Observation::Linked { run } => {
                step.life.linked = true;
                match run {
                    Some((id, process)) if stage.run(&id).is_none() => stage.adopt(id, process, step),
                    // Its end was reported to a daemon that could not store it.
                    None if matches!(stage, Stage::Live(run) if run.process.is_some()) => {
                        stage.cleared(vec![], step)
                    }
                    _ => {}
                }
                stage.with_run(|run| run.restart_clocks(step));
            }
            Observation::OwnerGone => step.life.tether.owner_gone = true,
            // What follows the loss of a keeper is a kill, which a watched agent is never sent.
            Observation::KeeperLost | Observation::Rebooted if step.life.spec.watched => {
                stage.lose_sight(step)
            }
            Observation::KeeperLost => stage.lose_keeper(step),
            Observation::Rebooted => stage.reboot(step),
        })
    }

    /// Follows its keeper to a run that an earlier daemon launched and could not store.
    pub fn take_over(&mut self, run: RunId, process: Identity, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            let (pid, resumed) = (process.pid, step.life.conversation.is_resumable());
            stage.adopt(run, process, step);
            step.record_start(pid, resumed);
        })
    }

    /// Starts an agent in a final phase, resuming its conversation if it has one.
    pub fn start(&mut self, prompt: Option<String>, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            if matches!(stage, Stage::Ended { .. }) {
                step.begin_anew();
                (step.life.tether, step.life.paused) = (Tether::default(), None);
                stage.launch(Wish::Resume(prompt), true, step);
            }
        })
    }

    /// Takes a new definition. Supervision settings apply at once, the rest from the next run that a
    /// person starts. `anew` forgets the conversation of an agent in a final phase.
    pub fn redefine(&mut self, spec: Spec, traits: Traits, anew: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            let life = &mut *step.life;
            life.next = None;
            if matches!(stage, Stage::Ended { .. }) || !life.spec.launches_differently(&spec) {
                if anew {
                    life.forget_conversation();
                }
                life.take_spec(spec, traits);
            } else {
                let Settings { kind, terminal, probe, .. } = life.spec.settings.clone();
                life.spec.settings = Settings { kind, terminal, probe, ..spec.settings.clone() };
                life.next = Some((spec, traits));
            }
            if !matches!(stage, Stage::Ended { .. }) {
                step.command(Command::Configure(KeeperSettings::from(step.settings())));
            }
        })
    }

    pub fn stop(&mut self, by: Stopper, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            step.life.downed = matches!(by, Stopper::Down | Stopper::Prune)
                && (step.life.downed || !matches!(stage, Stage::Ended { .. }));
            let why = String::from(match by {
                Stopper::Person => "a person stopped it",
                Stopper::Down => "`down` stopped it",
                Stopper::Prune => "its file no longer lists it",
                Stopper::Run => "the `run` command was cut short",
            });
            match stage {
                Stage::Live(run) => run.end(Intent::Stop { why }, step),
                Stage::Backoff { .. } | Stage::Limited { .. } => {
                    stage.finish(Phase::Stopped, why, None, step)
                }
                Stage::Ended { .. } => {}
            }
        })
    }

    pub fn restart(&mut self, fresh: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| {
            step.life.tether.claim(now.at);
            let wish = if fresh { Wish::Over } else { Wish::Resume(None) };
            match stage {
                Stage::Live(run) => {
                    run.end(Intent::Replace { wish, why: "a person asked for it".into() }, step)
                }
                Stage::Backoff { .. } | Stage::Limited { .. } | Stage::Ended { .. } => {
                    step.begin_anew();
                    stage.launch(wish, true, step);
                }
            }
        })
    }

    pub fn pause(&mut self, length: Option<Duration>, now: Now) -> Vec<Action> {
        self.step(now, |_, step| {
            step.life.paused = Some(Pause { until: length.map(|length| now.at + length) })
        })
    }

    pub fn unpause(&mut self, now: Now) -> Vec<Action> {
        self.step(now, Stage::unpause)
    }

    /// Begins to type a prompt. [`Action::Sent`] follows.
    pub fn send(&mut self, text: String, now: Now) -> Vec<Action> {
        self.life.tether.claim(now.at);
        match self.may_send(now.at) {
            Ok(()) => self.step(now, |stage, step| stage.with_run(|run| run.begin_send(text, step))),
            Err(no) => vec![Action::Sent(Err(no))],
        }
    }

    pub fn may_send(&self, now: Moment) -> Result<(), CannotType> {
        match &self.stage {
            Stage::Live(run) => run.may_begin_typing(&self.life, now),
            Stage::Backoff { .. } | Stage::Limited { .. } => {
                Err(CannotType::new("it is waiting to restart", Outlook::Lasting))
            }
            Stage::Ended { .. } => Err(CannotType::new("it is not running", Outlook::Final)),
        }
    }

    /// Begins to give a person's answer to a dialog. [`Action::Sent`] follows.
    pub fn answer(&mut self, answer: Answer, now: Now) -> Vec<Action> {
        self.life.tether.claim(now.at);
        match self.may_answer(&answer) {
            Ok(option) => {
                self.step(now, |stage, step| stage.with_run(|run| run.begin_choice(option, answer.by, step)))
            }
            Err(no) => vec![Action::Sent(Err(no))],
        }
    }

    pub fn may_answer(&self, answer: &Answer) -> Result<usize, CannotType> {
        match &self.stage {
            Stage::Live(run) => run.may_choose(answer),
            _ => Err(CannotType::new("it is not running", Outlook::Final)),
        }
    }

    /// Probes now. [`Action::Checked`] follows, unless there is no run to probe.
    pub fn check(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| stage.with_run(|run| run.check(step)))
    }

    /// Saves evidence, kills and restarts, whatever the settings say: a person has decided.
    pub fn recover(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |stage, step| stage.with_run(|run| run.recover(step)))
    }

    /// Has an unreachable agent closed as soon as its turn is over.
    pub fn hurry_close(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, step| step.life.tether.hurried = step.life.tether.lost_at.is_some())
    }

    pub fn spec(&self) -> &Spec {
        &self.life.spec
    }

    /// The definition that the next run will have.
    pub fn latest_spec(&self) -> &Spec {
        self.life.next.as_ref().map_or(&self.life.spec, |(spec, _)| spec)
    }

    pub fn phase(&self) -> Phase {
        self.life.phase
    }

    pub fn run_id(&self) -> Option<&RunId> {
        self.life.run.as_ref()
    }

    /// Differs after a snapshot that caused no action and has to be stored all the same.
    pub fn fingerprint(&self) -> impl PartialEq + use<> {
        let Life { probes, tether, conversation, attempt, in_force, .. } = &self.life;
        let carried_on =
            (conversation.cut_short, conversation.session.clone(), attempt.is_some(), in_force.clone());
        (probes.misses, tether.released, tether.lost_at, carried_on)
    }

    pub fn is_headless(&self) -> bool {
        self.life.traits.headless
    }

    /// Whether it has been stopped, or is being.
    pub fn is_to_stay_stopped(&self) -> bool {
        match &self.stage {
            Stage::Live(run) => matches!(run.intent, Some(Intent::Stop { .. })),
            _ => self.life.phase == Phase::Stopped,
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        self.life.seed = seed;
    }

    pub fn was_downed(&self) -> bool {
        self.life.downed
    }

    /// Whether a run has been executed and is not on its way out.
    pub fn has_process(&self) -> bool {
        matches!(&self.stage, Stage::Live(run) if run.is_up())
    }

    /// Whether its hooks show a turn or a compaction under way.
    pub fn is_engaged(&self) -> bool {
        matches!(&self.stage, Stage::Live(run) if run.work.is_engaged())
    }

    /// Whether the latest run's command has been executed.
    pub fn was_executed(&self) -> bool {
        self.life.executed
    }

    pub fn session(&self) -> Option<&str> {
        self.life.conversation.session.as_deref()
    }

    /// The process of its live run.
    pub fn process(&self) -> Option<&Identity> {
        if let Stage::Live(run) = &self.stage { run.process.as_ref() } else { None }
    }

    /// Tells it of the prompt in its command line, which only its kind can find.
    pub fn set_own_prompt(&mut self, prompt: Option<String>) {
        self.life.own_prompt = prompt;
    }

    pub fn set_shared_settings(&mut self, house: SharedSettings) {
        self.life.house = house;
    }
}

impl Stage {
    /// The live run, if it is that one. What belongs to an earlier run must not touch it.
    fn run(&mut self, id: &RunId) -> Option<&mut Run> {
        match self {
            Self::Live(run) if run.id == *id => Some(run),
            _ => None,
        }
    }

    pub fn with_run(&mut self, change: impl FnOnce(&mut Run)) {
        if let Self::Live(run) = self {
            change(run);
        }
    }

    pub fn is_drawing_dialog(&self, life: &Life) -> bool {
        matches!(self, Self::Live(run) if run.is_drawing_dialog(life))
    }

    fn advance(&mut self, step: &mut Step) {
        match self {
            Self::Live(run) => run.advance(step),
            Self::Backoff { why, .. } => _ = step.enter(Phase::Backoff, Some(why.clone())),
            Self::Limited { why } => _ = step.enter(Phase::Limited, Some(why.clone())),
            Self::Ended { phase, why } => _ = step.enter(*phase, Some(why.clone())),
        }
    }

    pub fn unpause(&mut self, step: &mut Step) {
        if step.life.paused.take().is_some() {
            self.with_run(|run| run.acquit("the pause has ended", step));
        }
    }
}
