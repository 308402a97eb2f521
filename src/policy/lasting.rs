//! The parts of an agent that outlast its runs, and the changes that concern several of them.

use super::activity::Subagents;
use super::definition::{Definition, DefinitionChanges, Mode};
use super::detect::Detectors;
use super::dice::Dice;
use super::host::incidents::ApiHealth;
use super::record::stored_as;
use super::restart::{Attempt, Budget, Conversation, InForce, LastRun, NextRun};
use super::step::Step;
use super::task::Work;
use super::transcript_schedule::TranscriptSchedule;
use super::{LastOutput, Moment, Opening, Transcribed};
use crate::model::{Fact, LastTurn, Phase, Remedy, Topic};

/// Each field is a part with private state. This only keeps them together.
#[derive(Clone, Debug)]
pub struct Lasting {
    pub conversation: Conversation,
    pub in_force: InForce,
    /// Present until the latest run has opened its conversation.
    pub attempt: Option<Attempt>,
    pub budget: Budget,
    pub last_run: LastRun,
    pub subagents: Subagents,
    pub detectors: Detectors,
    pub api: ApiHealth,
    pub dice: Dice,
    pub work: Work,
    pub transcript_schedule: TranscriptSchedule,
}

stored_as!(struct Lasting => Lasting {
    conversation, in_force, attempt, budget, last_run, subagents, detectors, api, dice, work,
} without { transcript_schedule });

impl Lasting {
    pub fn new(seed: u64, now: Moment) -> Self {
        Self {
            conversation: Conversation::default(),
            in_force: InForce::default(),
            attempt: None,
            budget: Budget::new(now),
            last_run: LastRun::default(),
            subagents: Subagents::default(),
            detectors: Detectors::default(),
            api: ApiHealth::default(),
            dice: Dice::new(seed),
            work: Work::default(),
            transcript_schedule: TranscriptSchedule::default(),
        }
    }

    /// A person's start renews the budget, forgets troubles, and applies a definition that was waiting.
    pub fn begin_anew(&mut self, step: &mut Step) {
        step.clear_trouble("a person started it");
        self.budget = Budget::new(step.now);
        self.last_run.set_downed(false);
        self.detectors.limit.forget();
        self.detectors.loops.forget();
        self.work.spending.renew_cap();
        self.change_definition(Definition::take_next, step);
    }

    /// The change is to the first command. A fallback stays in use for as long as its conversation does.
    pub fn change_definition(
        &mut self,
        change: impl FnOnce(&mut Definition) -> DefinitionChanges,
        step: &mut Step,
    ) {
        let fallback = step.definition_mut().use_first();
        let changes = change(step.definition_mut());
        match fallback.filter(|_| !changes.task) {
            Some(fallback) => {
                step.definition_mut().use_fallback(Some(fallback));
                if changes.command {
                    self.work.handover.forget_first_settings();
                }
                self.follow_definition(DefinitionChanges { command: false, ..changes }, step)
            }
            None => self.follow_definition(changes, step),
        }
    }

    fn follow_definition(&mut self, changes: DefinitionChanges, step: &mut Step) {
        if changes.task {
            self.forget_conversation();
            self.work.lose_conversation(step);
        }
        // New flags are a person's latest word, and no run has shown yet that the CLI accepts them.
        if changes.command {
            self.in_force = InForce::default();
            self.conversation.doubt_command();
        }
        if changes.owner {
            self.detectors.ownership.forget();
        }
    }

    pub fn forget_conversation(&mut self) {
        self.conversation = Conversation::default();
        self.in_force = InForce::default();
        self.work.questions.settle(0);
        self.detectors.goal = Default::default();
    }

    /// Settles which conversation a new run opens. True if the run will begin with a prompt.
    pub fn begin_attempt(&mut self, next: NextRun, step: &Step) -> (Opening, bool) {
        self.conversation.bring_into_run(step.wall);
        // The conversation of an earlier task is no way back for this one.
        let may_go_back = self.conversation.can_resume(step) && !matches!(next, NextRun::Task(_));
        let before = may_go_back.then(|| (self.conversation.clone(), self.in_force.clone()));
        if next.starts_over() {
            self.work.spending.renew_cap();
        }
        if next == NextRun::FromScratch {
            self.in_force = InForce::default();
        }
        let session = self.dice.session_id();
        let (opening, is_prompted) = if step.traits().resumes_unseen {
            (self.conversation.open_unseen(&next, session, self.last_run.was_executed(), step), false)
        } else {
            self.conversation.open(next.clone(), session, step)
        };
        let replaced = before.filter(|_| matches!(opening, Opening::Fresh { .. }));
        self.attempt = Some(Attempt::new(next, replaced));
        (opening, is_prompted)
    }

    pub fn take_last_output(&mut self, output: LastOutput, step: &Step) {
        if output == LastOutput::NoConversation && step.traits().resumes_unseen {
            self.conversation.forget_session();
        }
        if let Some(attempt) = &mut self.attempt {
            attempt.note_last_output(output);
        }
    }

    /// The run has opened its conversation.
    pub fn confirm_attempt(&mut self, step: &mut Step) {
        self.budget.end_hold_up();
        let Some(attempt) = self.attempt.take() else { return };
        self.conversation.trust_command();
        if attempt.is_trial() {
            self.budget.spend_fresh_start();
            let why = "it starts, but not in its conversation; its history is lost";
            step.record_remedy(Remedy::FreshStart, why);
        }
    }

    /// The run has ended without opening a conversation, so the earlier conversation stands.
    pub fn undo_attempt(&mut self) {
        if let Some((conversation, in_force)) = self.attempt.as_mut().and_then(Attempt::take_replaced) {
            self.conversation = conversation;
            self.in_force = in_force;
        }
    }

    /// What the next run is to do: what the latest run failed to, or else carry on.
    pub fn next_run(&self) -> NextRun {
        self.attempt.as_ref().map_or(NextRun::RESUME, Attempt::to_repeat)
    }

    /// A person has typed at the agent, prompted it or interrupted it.
    pub fn note_person(&mut self, now: Moment) {
        self.work.questions.note_person(now);
        self.detectors.goal.note_person();
    }

    pub fn note_model_answered(&mut self) {
        self.detectors.limit.forget();
        self.api.note_answer();
    }

    /// Takes what a transcript says of the agent as a whole.
    pub fn take_transcript(&mut self, transcribed: &Transcribed, step: &mut Step) {
        self.transcript_schedule.note_look(transcribed.is_behind, step.now);
        if let Some(dirs) = transcribed.dirs.clone() {
            self.conversation.note_dirs(dirs, step);
        }
        if let Some(spent) = transcribed.spent {
            self.work.add_spending(spent);
        }
        let is_blind = self.work.spending.usage().is_none() && self.conversation.turns_ended() > 0;
        let obstacle = match &transcribed.unpriced_model {
            Some(model) if step.settings().max_cost.is_some() => {
                format!(
                    "max_cost cannot be enforced: the price of `{model}` is unknown; add it to [prices] in config.toml"
                )
            }
            _ if is_blind && step.settings().has_budget() => {
                "its budget cannot be enforced: its transcript cannot be found or read".into()
            }
            _ => return,
        };
        if self.work.spending.take_warning() {
            step.record(Fact::Alert { on: Topic::NeedsYou, message: obstacle });
        }
    }

    pub fn lose_check(&mut self, step: &mut Step) {
        if let Some(rounds) = &mut self.work.rounds {
            rounds.lose_check(step);
        }
    }

    /// Tells a person of the settings that a restart has not kept.
    pub fn report_lost_settings(&mut self, step: &mut Step) {
        let differences = self.in_force.accept_contradictions();
        if !differences.is_empty() {
            let message = format!("the restart could not keep everything: {}", differences.join("; "));
            step.record(Fact::Alert { on: Topic::NeedsYou, message });
        }
    }

    pub fn show(&self, phase: Phase, detail: Option<String>, step: &mut Step) {
        let is_new = step.phase() != phase;
        step.enter(phase, detail.clone());
        // An interactive agent has been announced at the end of its turn.
        if is_new && phase == Phase::Done && step.mode() != Mode::Interactive {
            let answer = self.conversation.last_turn().and_then(LastTurn::answer).map(String::from);
            step.announce_finish(answer.or(detail).unwrap_or_else(|| phase.to_string()));
        }
    }
}
