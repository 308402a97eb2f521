//! What an agent's tasks call for: the next check, round or task, and the end of the agent.

use super::questions::Reply;
use super::rounds::{self, Next};
use super::{Opener, Work, handover, rest};
use crate::model::units::time_of_day;
use crate::model::{Answerer, Decision, Exit, Fact, Phase, QuestionKind, Remedy, TaskState, Topic};
use crate::policy::activity::phase;
use crate::policy::keyboard::{Moves, safety};
use crate::policy::lasting::Lasting;
use crate::policy::lifecycle::{Intent, Origin};
use crate::policy::restart::{NextRun, verdict};
use crate::policy::run::Run;
use crate::policy::stage::Stage;
use crate::policy::step::{Context, Step};
use crate::policy::{FailureKind, Files, Moment};
use crate::protocol::keeper::CheckOutcome;

/// Takes the next step that the tasks call for. True if it took one, after which the stage has to advance again.
pub fn advance(stage: &mut Stage, lasting: &mut Lasting, step: &mut Step) -> bool {
    let mut director = Director { stage, lasting, step };
    director.keep_books()
        || (director.is_in_charge() && (director.keep_bounds() || director.hand_over() || director.direct()))
}

/// The next moment at which [`advance`] may have something to do with no news.
pub fn due(stage: &Stage, lasting: &Lasting, context: &Context, now: Moment) -> Option<Moment> {
    let work = &lasting.work;
    if work.rounds.as_ref().is_some_and(|rounds| rounds.has_survey_to_ask_for()) {
        return Some(now);
    }
    if stage.has_ended() || context.spec().watched {
        return None;
    }
    let asks = lasting.conversation.last_turn().is_some_and(|turn| turn.asks);
    let has_business = work.outlasts_run() || work.questions.has_declined() || work.night.is_over() || asks;
    let run = stage.live().filter(|run| has_business && run.is_observed(context));
    let of_run = run.map(|run| run.subject_at(lasting, context, now)).into_iter().flat_map(|run| {
        let unattended = run.display().keys_at().map(|at| at + run.settings().typing_quiet);
        [rest::from(&run), rest::turn_over_from(&run, lasting), unattended]
    });
    let ahead = of_run.chain([work.questions.due(context.settings())]).flatten().filter(|at| *at > now);
    ahead.chain(work.night.due()).min()
}

/// What the first run is to do when a person starts the agent, with or without a prompt.
pub fn start(prompt: Option<String>, lasting: &mut Lasting, step: &mut Step) -> NextRun {
    let turns = lasting.conversation.turns_ended();
    let is_unprompted = !lasting.conversation.was_prompted();
    let work = &mut lasting.work;
    work.end_if_decided(step);
    if prompt.is_some() {
        work.end(TaskState::Cancelled, Some("a person gave the agent another prompt".into()), step);
        lasting.conversation.drop_follow_up();
        lasting.detectors.goal.note_person();
    } else {
        work.queue.repeat_earlier_failures(step.spec());
    }
    work.begin_batch(step);
    work.questions.settle(turns);
    let has_failed = work.queue.latest().is_some_and(|task| task.state == TaskState::Failed);
    let opener = match prompt.clone() {
        _ if work.rounds.is_some() => None,
        Some(prompt) => Work::counts_prompt(step).then_some(Opener::Prompt(prompt)),
        None if is_unprompted && let Some(opener) = own_prompt(step) => Some(opener),
        None if has_failed && !is_unprompted => Some(Opener::LastFailed),
        None if has_failed && let Some(number) = work.queue.latest().map(|task| task.id.number) => {
            work.queue.repeat(number, step.spec());
            return next_task(lasting, step);
        }
        None if work.queue.has_queued() && (!is_unprompted || !step.traits().has_prompt) => {
            return next_task(lasting, step);
        }
        None => None,
    };
    if let Some(opener) = opener {
        work.begin(opener, turns, step);
    }
    NextRun::Resume(prompt)
}

/// The same for a task that has just been added, which leaves a failed one as it is.
pub fn start_with_queue(lasting: &mut Lasting, step: &mut Step) -> NextRun {
    lasting.work.begin_batch(step);
    if lasting.work.rounds.is_some() { NextRun::RESUME } else { next_task(lasting, step) }
}

/// What a run is to do that a person has asked to start over. A running task begins again with its own prompt.
pub fn start_over(lasting: &mut Lasting, step: &mut Step) -> NextRun {
    let (turns, work) = (lasting.conversation.turns_ended(), &mut lasting.work);
    let prompt = work.queue.running().map(|task| task.prompt.clone());
    if let Some(rounds) = &mut work.rounds {
        rounds.follow_turns(true, turns, step);
        rounds.begin_round(turns);
    } else if let Some(opener) = own_prompt(step) {
        work.begin(opener, turns, step);
    }
    work.questions.settle(turns);
    let is_own = |prompt: &String| prompt.is_empty() || Some(prompt.as_str()) == step.first_prompt();
    prompt.filter(|prompt| !is_own(prompt)).map_or(NextRun::FromScratch, NextRun::Task)
}

/// A headless command with no prompt may read one from its stdin, which sheepdog does not see.
fn own_prompt(context: &Context) -> Option<Opener> {
    let may_be_piped = context.is_headless() && context.spec().foreground.is_some();
    let prompt = context.first_prompt().or(may_be_piped.then_some(""))?;
    Work::counts_prompt(context).then(|| Opener::Prompt(prompt.into()))
}

/// Begins the first queued task, which gets a conversation and a budget of restarts of its own.
fn next_task(lasting: &mut Lasting, step: &mut Step) -> NextRun {
    if lasting.work.handover.may_return(step, step.wall) {
        handover::switch(lasting, step);
    }
    let prompt = lasting.work.begin(Opener::FirstQueued, lasting.conversation.turns_ended(), step);
    lasting.budget.begin_task();
    lasting.detectors.loops.forget();
    prompt.map_or(NextRun::RESUME, NextRun::Task)
}

pub fn take_outcome(ticket: u64, outcome: CheckOutcome, work: &mut Work, step: &mut Step) {
    if let Some(result) = work.rounds.as_mut().and_then(|rounds| rounds.take_outcome(ticket, outcome, step)) {
        work.queue.note_check(result, step);
    }
}

pub fn take_survey(ticket: u64, files: Files, work: &mut Work, step: &Step) {
    if let Some((rounds, task)) = work.rounds.as_mut().zip(work.queue.running())
        && rounds.take_survey(ticket, &files, task, step)
    {
        work.queue.note_changes(files.changes);
    }
}

struct Director<'a, 'b> {
    stage: &'a mut Stage,
    lasting: &'a mut Lasting,
    step: &'a mut Step<'b>,
}

/// Questions.
impl Director<'_, '_> {
    /// Whether the agent is going, and this daemon knows how it stands.
    fn is_in_charge(&self) -> bool {
        let is_known = self.stage.live().is_none_or(|run| run.is_observed(self.step));
        is_known && !self.stage.has_ended() && !self.step.spec().watched
    }

    fn has_come(&self, moment: Option<Moment>) -> bool {
        moment.is_some_and(|at| at <= self.step.now)
    }

    fn is_at_rest(&self) -> bool {
        match &*self.stage {
            Stage::Live(run) => self.has_come(rest::from(&run.subject(self.lasting, self.step))),
            stage => matches!(stage, Stage::Between { .. }),
        }
    }

    fn is_turn_over(&self) -> bool {
        self.stage.live().is_none_or(|run| {
            self.has_come(rest::turn_over_from(&run.subject(self.lasting, self.step), self.lasting))
        })
    }

    /// Whether sheepdog may type at the agent or end its run without getting in a person's way.
    fn is_left_alone(&self) -> bool {
        let has_person =
            |run: &Run| safety::require_no_person(&run.subject(self.lasting, self.step)).is_err();
        !self.step.is_paused() && !self.stage.live().is_some_and(has_person)
    }
}

/// Steps. Each returns whether it has changed anything that the others go by.
impl Director<'_, '_> {
    /// Asks for the survey that is wanted, and logs the task that has ended. This goes on after the agent has.
    fn keep_books(&mut self) -> bool {
        let Self { stage, lasting, step } = self;
        let (place, turns) = (lasting.conversation.workplace(step), lasting.conversation.turns_ended());
        let work = &mut lasting.work;
        let is_busy = stage.live().is_some_and(|run| run.is_observed(step)) && step.phase().is_busy();
        if is_busy {
            work.questions.note_work();
        }
        let Some(rounds) = &mut work.rounds else { return false };
        if rounds.has_had_turn(turns) {
            work.handover.follow(&lasting.conversation);
        }
        if is_busy || rounds.has_had_turn(turns) {
            work.queue.note_session(lasting.conversation.session());
        }
        if rounds.follow_turns(is_busy, turns, step) {
            work.queue.count_round();
        }
        if let Some(task) = work.queue.running().filter(|_| rounds.has_survey_to_ask_for()) {
            rounds.ask_for_survey(task, place, step);
        }
        let (Next::End { state, why }, false) = (rounds.next().clone(), rounds.is_surveying()) else {
            return false;
        };
        if state != TaskState::Ended {
            work.questions.settle(turns);
        }
        // The agent's own alert tells of its last task.
        if let Some(task) =
            work.end(state, why, step).filter(|_| work.queue.has_queued() && !stage.has_ended())
            && let Some(why) = task.why
        {
            step.alert(Topic::Failed, format!("task {} has failed: {why}", task.id));
        }
        true
    }

    /// Ends an agent that is spending beyond its budget, or whose night is over.
    fn keep_bounds(&mut self) -> bool {
        let (work, settings) = (&self.lasting.work, self.step.settings());
        let is_spending = match &*self.stage {
            Stage::Live(run) => self.step.phase().is_busy() && !run.activity().has_given_answer(),
            stage => !matches!(stage, Stage::Between { .. }),
        };
        let cap = self.step.traits().cap;
        let is_past_cap = cap.is_fixed
            && self.stage.live().is_some_and(|run| run.activity().startup().is_resumed())
            && work.spending.rest_of(cap, false).is_err();
        let excess = work.spending.excess(settings);
        let excess = excess.or_else(|| is_past_cap.then(|| "it has used up its cap on turns".into()));
        if let Some(why) = excess.filter(|_| is_spending) {
            return self.end_agent(Phase::Failed, why);
        }
        // A generic agent has no turn to finish.
        let phase = self.step.phase();
        let is_finishing =
            self.step.converses() && (phase.is_busy() || phase.is_idle() || phase == Phase::Stopping);
        let is_attended =
            self.stage.live().is_some_and(|it| it.subject(self.lasting, self.step).is_person_typing());
        let is_due = work.night.is_grace_over() || (work.night.is_over() && !is_finishing);
        is_due && !is_attended && self.end_night()
    }

    /// Ends a run that is at a long usage limit, looks at the files, and gives the task to the other command.
    fn hand_over(&mut self) -> bool {
        let Self { stage, lasting, step } = self;
        if !lasting.work.handover.is_due() {
            let is_free = match &**stage {
                Stage::Live(run) => {
                    let run = run.subject(lasting, step);
                    let is_limited = run.failure().is_some_and(|it| it.kind == FailureKind::Limit);
                    is_limited
                        && run.lifecycle.is_up()
                        && step.has_input_box()
                        && !run.is_person_typing()
                        && run.display().draft().is_none()
                }
                stage => matches!(stage, Stage::Limited { .. }),
            };
            if !is_free || step.is_paused() || !handover::is_called_for(lasting, step) {
                return false;
            }
            lasting.work.handover.begin();
            if let Some(rounds) = &mut lasting.work.rounds {
                rounds.want_survey();
            }
            if !self.retire() {
                *self.stage = Stage::Between { why: "it is at a usage limit".into() };
            }
            return true;
        }
        let (Stage::Between { .. }, work) = (&**stage, &mut lasting.work) else { return false };
        let Some((rounds, task)) = work.rounds.as_mut().zip(work.queue.running()) else {
            work.handover.forget_task();
            return true;
        };
        if rounds.is_surveying() {
            return false;
        }
        let (brief, limited) = (work.handover.brief(task, step), step.settings().kind);
        rounds.begin_round(lasting.conversation.turns_ended());
        handover::switch(lasting, step);
        let why = format!("{limited} is at a usage limit, so `{}` takes the task over", step.command_line());
        lasting.work.queue.note_handover(step.settings().kind);
        step.record_remedy(Remedy::Fallback, &why);
        step.alert(Topic::Limited, why);
        stage.launch(NextRun::Task(brief), Origin::Restart, lasting, step);
        true
    }

    fn direct(&mut self) -> bool {
        if self.lasting.work.handover.is_due() {
            return false;
        }
        if self.decline_dialog() {
            return true;
        }
        if !self.is_at_rest() || self.lasting.conversation.follow_up().is_some() {
            return false;
        }
        match self.lasting.work.rounds.as_ref().map(|rounds| (rounds.next(), rounds.is_surveying())) {
            Some((Next::Turn, false)) => self.is_turn_over() && self.judge_turn(),
            Some((Next::FollowUp, false)) => self.go_on_with_task(),
            Some(_) => false,
            None => self.go_on_without_task(),
        }
    }

    fn decline_dialog(&mut self) -> bool {
        let Self { stage: Stage::Live(run), lasting, step } = self else { return false };
        let subject = run.subject(lasting, step);
        let question = subject.question().filter(|_| step.settings().answer_timeout.is_some());
        let is_due = lasting.work.questions.review_dialog(question.as_ref(), step.settings(), step.now);
        let is_safe = !step.is_paused() && safety::may_dismiss(&subject).is_ok();
        let Some(question) = question.filter(|_| is_due && is_safe) else { return false };
        let asked = phase::question(subject.activity).map(|(words, _)| words).unwrap_or_default();
        let decision =
            if question.kind == QuestionKind::Question { Decision::LeftToAgent } else { Decision::Declined };
        lasting.work.questions.note_declined(question.kind);
        run.answer(
            Moves::to_dismiss(),
            Answerer::Sheepdog,
            Some(Fact::Decision { decision, question: asked }),
            step,
        );
        true
    }

    fn judge_turn(&mut self) -> bool {
        let Lasting { work, conversation, .. } = &mut *self.lasting;
        let Some((rounds, task)) = work.rounds.as_mut().zip(work.queue.running()) else { return false };
        rounds.judge(task, conversation.workplace(self.step), conversation.turns_ended(), self.step);
        true
    }

    /// The running task's check has failed, or it has none.
    fn go_on_with_task(&mut self) -> bool {
        let is_left_alone = self.is_left_alone();
        let Self { stage, lasting, step } = self;
        let Lasting { work, conversation, .. } = &mut **lasting;
        let Some((rounds, task)) = work.rounds.as_mut().zip(work.queue.running()) else { return false };
        let feedback = rounds::feedback(task, step.settings());
        let may_decide = rounds.has_rounds_left(task, step.settings());
        // A headless CLI has exited, and is kept waiting only if something is to come of that.
        let may_wait =
            stage.live().is_some() || feedback.is_some() || step.settings().answer_timeout.is_some();
        let words = match (work.questions.review_turn(conversation, true, may_decide, step), feedback) {
            (Reply::Awaited, _) if may_wait => {
                return work.night.is_over() && is_left_alone && self.end_night();
            }
            (Reply::Words(words), Some(feedback)) => format!("{words}\n\n{feedback}"),
            (Reply::Words(words), None) => words.into(),
            (_, Some(feedback)) => feedback,
            (_, None) if work.questions.has_declined() => {
                let why = "it kept asking, and nobody was there to answer";
                rounds.end(TaskState::Failed, Some(why.into()), step);
                return true;
            }
            (_, None) => {
                rounds.end(TaskState::Ended, None, step);
                return true;
            }
        };
        is_left_alone && (self.ends_before_more_work() || self.follow_up(words))
    }

    fn go_on_without_task(&mut self) -> bool {
        let is_left_alone = self.is_left_alone();
        let Lasting { work, conversation, .. } = &mut *self.lasting;
        if work.queue.has_queued() {
            return is_left_alone
                && (self.ends_before_more_work() || self.retire() || self.begin_next_task());
        }
        if work.queue.ends_agent() || self.stage.live().is_none() {
            return (is_left_alone || self.stage.live().is_none()) && (self.retire() || self.conclude());
        }
        match work.questions.review_turn(conversation, false, true, self.step) {
            _ if !is_left_alone => false,
            Reply::Words(words) => self.ends_before_more_work() || self.follow_up(words.into()),
            Reply::Awaited | Reply::Nothing => work.night.is_over() && self.end_night(),
        }
    }

    /// Ends the agent if it may begin no new round or task.
    fn ends_before_more_work(&mut self) -> bool {
        match self.lasting.work.spending.excess(self.step.settings()) {
            Some(why) => self.end_agent(Phase::Failed, why),
            None => self.lasting.work.night.is_over() && self.end_night(),
        }
    }

    /// A live run has the words typed. Until a turn has begun on them, any new run is given them instead.
    fn follow_up(&mut self, words: String) -> bool {
        let Self { stage, lasting, step } = self;
        let objection = verdict::objection_to_resuming(lasting, step).filter(|_| stage.live().is_none());
        if let Some(objection) = objection {
            lasting.work.fail(format!("it is not done, and {objection}"), step);
            return true;
        }
        let turns = lasting.conversation.turns_ended();
        lasting.work.questions.note_follow_up(turns, step);
        lasting.work.queue.count_round();
        if let Some(rounds) = &mut lasting.work.rounds {
            rounds.begin_round(turns);
        }
        lasting.detectors.loops.forget();
        lasting.conversation.owe_follow_up(words);
        if stage.live().is_none() {
            stage.launch(NextRun::RESUME, Origin::Restart, lasting, step);
        }
        true
    }

    /// Ends the run, if there is one, which leaves the agent between two runs.
    fn retire(&mut self) -> bool {
        let Stage::Live(run) = self.stage else { return false };
        run.end(Intent::Retire, self.lasting, self.step);
        true
    }

    fn begin_next_task(&mut self) -> bool {
        let next = next_task(self.lasting, self.step);
        self.stage.launch(next, Origin::Restart, self.lasting, self.step);
        true
    }

    /// The last task has ended, and so has the last run.
    fn conclude(&mut self) -> bool {
        let Self { stage: Stage::Between { why }, lasting, step } = self else { return false };
        let queue = &lasting.work.queue;
        let phase = if queue.has_failure() { Phase::Failed } else { Phase::Done };
        let why = if queue.ends_agent() { queue.summary() } else { why.clone() };
        if phase == Phase::Done && step.has_input_box() && step.shared().tells_of_finishing {
            step.owe_alert(Topic::Finished, why.clone());
        }
        lasting.last_run.set_exit(Exit { code: Some((phase == Phase::Failed).into()), signal: None });
        self.end_agent(phase, why)
    }

    fn end_night(&mut self) -> bool {
        let time = self.step.settings().stop_at.map(time_of_day::show).unwrap_or_default();
        // So that the next evening's `up` goes on with it.
        self.lasting.last_run.set_downed(self.lasting.work.is_unfinished() || !self.step.converses());
        let why =
            format!("it was {time}, its stop_at; `sheepdog start {}` resumes it", self.step.spec().name);
        self.end_agent(Phase::Stopped, why)
    }

    fn end_agent(&mut self, phase: Phase, why: String) -> bool {
        match self.stage {
            Stage::Live(run) => run.end(Intent::Finish { phase, why }, self.lasting, self.step),
            _ => self.stage.finish(phase, why, self.lasting, self.step),
        }
        true
    }
}
