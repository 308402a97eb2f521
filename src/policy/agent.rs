//! One agent: what it can observe, the orders that a person can give it, and the order of one step.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::definition::Definition;
use super::dice::Dice;
use super::explain::Explainer;
use super::host::incidents::{Role, Troubled};
use super::keyboard::{Moves, Purpose, safety};
use super::lasting::Lasting;
use super::lifecycle::{Intent, Origin};
use super::record::{Stored, stored_as};
use super::remedy::{Case, Plan};
use super::restart::{Conversation, NextRun};
use super::run::Run;
use super::stage::Stage;
use super::step::{Context, Pause, SharedSettings, Step};
use super::subject::Subject;
use super::task::{director, rest};
use super::{
    Action, Answer, CannotType, InForce, Moment, Move, Now, Observation, Outlook, Stated, Traits, timers,
};
use crate::model::{
    AgentView, Cap, Explanation, Identity, Kind, NewTask, Orphan, Phase, RunId, Spec, State, Subagent, Task,
    TaskState, Trouble,
};
use crate::protocol::api::Stopper;
use crate::protocol::keeper::{Command, KeeperSettings};

/// Firing a timer moves or removes it. This bound keeps a mistake in that from hanging the daemon.
const MOST_TIMERS_IN_A_TICK: usize = 32;

#[derive(Clone, Debug)]
pub struct Agent {
    stage: Stage,
    lasting: Lasting,
    context: Context,
}

stored_as!(struct Agent => Agent { stage, lasting, context });

impl Agent {
    /// An agent that has not run yet. `seed` decides its ids and jitter.
    pub fn new(spec: Spec, traits: Traits, seed: u64, now: Now) -> Self {
        Self {
            stage: Stage::Ended { phase: Phase::Stopped, why: "it has not been started".into() },
            lasting: Lasting::new(seed, now.at),
            context: Context::new(Definition::new(spec, traits), now),
        }
    }

    /// Every change to an agent is one step, in this order:
    ///
    /// 1. The two clocks are read together, for a usage limit and for the end of the night.
    /// 2. `change` takes one observation, order or timer.
    /// 3. The stage advances. A live run (`Run::advance`) then
    ///    1. reconciles its signals and settles on a phase,
    ///    2. is shown to each detector,
    ///    3. has its remedy applied if nothing holds that back,
    ///    4. has the next key pressed,
    ///    5. and goes round again if that has ended a trouble or freed the keyboard.
    /// 4. The tasks take their next step (`task::director`), and the stage advances again after each.
    /// 5. An owed alert is raised if it is due, now that the phase is settled.
    ///
    /// Nothing that a step calls begins another step.
    fn step(&mut self, now: Now, change: impl FnOnce(&mut Stage, &mut Lasting, &mut Step)) -> Vec<Action> {
        let Self { stage, lasting, context } = self;
        let mut step = Step::new(context, now);
        lasting.detectors.limit.read_clocks(now);
        lasting.work.night.read_clocks(now);
        change(stage, lasting, &mut step);
        stage.advance(lasting, &mut step);
        let is_drawing_dialog = stage.live().is_some_and(|run| run.is_drawing_dialog(&step));
        step.finish(is_drawing_dialog)
    }

    /// A step that changes the live run, if there is one.
    fn step_run(&mut self, now: Now, change: impl FnOnce(&mut Run, &mut Lasting, &mut Step)) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            if let Stage::Live(run) = stage {
                change(run, lasting, step);
            }
        })
    }

    pub fn next_deadline(&self, now: Moment) -> Option<Moment> {
        timers::all(&self.stage, &self.lasting, &self.context, now).into_iter().map(|(_, at)| at).min()
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, now: Now) -> Vec<Action> {
        // A hold that has passed is no longer among the timers, so an empty step acts on it.
        let mut actions = self.step(now, |_, _, _| {});
        for _ in 0..MOST_TIMERS_IN_A_TICK {
            let timers = timers::all(&self.stage, &self.lasting, &self.context, now.at);
            let first = timers.into_iter().min_by_key(|(_, at)| *at);
            let Some((timer, _)) = first.filter(|(_, at)| *at <= now.at) else { break };
            actions.extend(self.step(now, |stage, lasting, step| stage.fire(timer, lasting, step)));
        }
        actions
    }
}

/// A conversation, and the mode and model that are in force in it.
pub struct AdoptedConversation(Conversation, InForce);

/// What the daemon observes.
impl Agent {
    pub fn observe(&mut self, observation: Observation, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| match observation {
            Observation::Report(report) => stage.take_report(report, lasting, step),
            Observation::Snapshot { run, vitals, reading } if let Some(run) = stage.run_with_id(&run) => {
                run.take_snapshot(*vitals, reading, lasting, step)
            }
            Observation::Hook { run, heard } => match stage.run_with_id(&run) {
                Some(run) => run.hear(heard, lasting, step),
                None => lasting.subagents.hear_late(&heard, step),
            },
            Observation::Line { run, number, heard } if let Some(run) = stage.run_with_id(&run) => {
                run.hear_line(number, heard, lasting, step)
            }
            Observation::LastWords { run, failure } if let Some(run) = stage.run_with_id(&run) => {
                run.take_last_words(failure, lasting, step)
            }
            Observation::LastOutput { run, output } if stage.run_with_id(&run).is_some() => {
                lasting.take_last_output(output, step)
            }
            Observation::GitLock { run, path, age } if let Some(run) = stage.run_with_id(&run) => {
                run.take_git_lock(&path, age, lasting, step)
            }
            Observation::Transcript(transcribed) => {
                lasting.take_transcript(&transcribed, step);
                if let Stage::Live(run) = stage {
                    run.take_transcript(&transcribed, lasting, step);
                }
            }
            Observation::Version(version) => {
                if let Some(alert) = lasting.detectors.mismatch.take_version(&version) {
                    step.record(alert);
                }
            }
            Observation::Surveyed { ticket, files } => {
                director::take_survey(ticket, *files, &mut lasting.work, step)
            }
            // These are about an earlier run.
            Observation::GitLock { .. }
            | Observation::Snapshot { .. }
            | Observation::Line { .. }
            | Observation::LastWords { .. }
            | Observation::LastOutput { .. } => {}
            Observation::Linked { run } => stage.link(run, lasting, step),
            Observation::OwnerGone => lasting.detectors.ownership.note_owner_gone(),
            // What follows the loss of a keeper is a kill, which a watched agent is never sent.
            Observation::KeeperLost | Observation::Rebooted if step.spec().watched => {
                stage.lose_sight(lasting, step)
            }
            Observation::KeeperLost => stage.lose_keeper(lasting, step),
            Observation::Rebooted => stage.reboot(lasting, step),
        })
    }

    /// Follows the keeper to a run that an earlier daemon launched and could not store.
    pub fn take_over(&mut self, run: RunId, process: Identity, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            let (pid, is_resumed) = (process.pid, lasting.conversation.is_known_and_saved());
            stage.join_run(run, process, lasting, step);
            step.record_start(pid, is_resumed);
        })
    }

    /// Suspends the run's deadlines until its keeper is heard from again.
    pub fn lose_touch(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, _, step| step.set_linked(false))
    }

    /// Counts the agent as stopped, and does nothing to its processes, which may be another home's.
    pub fn let_go(&mut self, why: String, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            if !stage.has_ended() {
                lasting.subagents.cancel_all(step);
                stage.finish(Phase::Stopped, why, lasting, step);
            }
        })
    }

    /// Begins a run of an agent that sheepdog did not start, on the word of a hook. Such a run has the usual
    /// phases and deadlines, but every remedy is held back.
    pub fn watch(&mut self, process: Option<Identity>, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            stage.lose_sight(lasting, step);
            lasting.begin_anew(step);
            let process = process.unwrap_or_default();
            let pid = process.pid;
            stage.join_run(lasting.dice.run_id(), process, lasting, step);
            step.set_linked(true);
            step.record_start(pid, false);
        })
    }

    /// Takes up watching again after the daemon has started. There is no keeper to wait for.
    pub fn rewatch(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            step.set_linked(true);
            if let Stage::Live(run) = stage {
                run.trust_display();
                run.restart_clocks(lasting, step.now);
            }
        })
    }

    /// What a supervised agent needs in order to go on with this one's conversation.
    pub fn conversation_to_adopt(&self) -> AdoptedConversation {
        AdoptedConversation(self.lasting.conversation.clone(), self.lasting.in_force.clone())
    }

    /// Takes over a watched agent's conversation. `shown` are the settings on its last screen, if that was seen.
    pub fn inherit(
        &mut self,
        AdoptedConversation(conversation, in_force): AdoptedConversation,
        shown: Option<&Stated>,
        now: Now,
    ) -> Vec<Action> {
        self.step(now, |_, lasting, _| {
            lasting.conversation = conversation;
            lasting.conversation.presume_begun();
            lasting.conversation.leave_turn_to_person();
            lasting.work.questions.settle(lasting.conversation.turns_ended());
            lasting.in_force = in_force;
            lasting.in_force.take_over(shown);
        })
    }

    /// A watched agent's conversation or process has ended.
    pub fn unwatch(&mut self, now: Now) -> Vec<Action> {
        self.step(now, Stage::lose_sight)
    }

    pub fn note_move(&mut self, moved: Move, now: Now) -> Vec<Action> {
        self.step(now, |_, lasting, _| lasting.conversation.note_move(moved))
    }

    /// The CLI has saved the background's copy of the conversation, so that is the one to resume.
    pub fn note_saved_move(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, lasting, _| lasting.conversation.note_saved_move())
    }

    /// Takes a ruling of [`super::review_incidents`].
    pub fn assign(&mut self, role: Option<Role>, now: Now) -> Vec<Action> {
        self.step(now, |_, lasting, _| lasting.api.assign(role))
    }

    /// Tells the agent of the prompt in its command line, which only its kind can find.
    pub fn set_own_prompt(&mut self, prompt: Option<String>) {
        self.context.definition_mut().set_own_prompt(prompt);
    }

    /// Tells the agent when its `stop_at` is next due, which takes its time zone to work out.
    pub fn set_end_of_night(&mut self, ends: Option<Timestamp>, now: Now) {
        self.lasting.work.night.set_end(ends);
        self.lasting.work.night.read_clocks(now);
    }

    /// The agent as it would be with its `fallback` for a command.
    pub fn set_fallback(&mut self, fallback: Option<(Spec, Traits)>) {
        self.context.definition_mut().set_fallback(fallback);
    }

    pub fn set_shared_settings(&mut self, shared: SharedSettings) {
        self.context.set_shared(shared);
    }

    pub fn reseed(&mut self, seed: u64) {
        self.lasting.dice = Dice::new(seed);
    }

    /// For the agent's kind to settle as it makes a launch.
    pub fn in_force_mut(&mut self) -> &mut InForce {
        &mut self.lasting.in_force
    }
}

/// A person's orders.
impl Agent {
    /// Starts an agent that is in a final phase, resuming its conversation if it has one.
    pub fn start(&mut self, prompt: Option<String>, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            if stage.has_ended() {
                stage.start(lasting, step, |lasting, step| director::start(prompt, lasting, step));
            }
        })
    }

    /// Why the agent can be given no task, if it cannot.
    pub fn refuses_task(&self) -> Option<String> {
        match self.context.traits() {
            Traits { converses: false, .. } => Some("sheepdog cannot tell when its turn is over".into()),
            Traits { streams_input: true, .. } => Some("it takes its prompts from its stdin".into()),
            _ => self.lasting.work.queue.refusal(),
        }
    }

    /// Queues a task, and starts the agent if it has ended by itself. The task is then the last of [`Self::tasks`].
    pub fn add_task(&mut self, task: NewTask, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            lasting.detectors.ownership.note_order(step.now);
            lasting.work.queue.add(task, step.spec());
            if stage.has_ended() && step.phase() != Phase::Stopped {
                stage.start(lasting, step, director::start_with_queue);
            }
        })
    }

    /// A turn that is under way goes on, but is not checked and gets no other round.
    pub fn cancel_task(&mut self, number: u32, now: Now) -> Vec<Action> {
        self.step(now, |_, lasting, step| {
            let why = "a person cancelled it";
            if lasting.work.queue.running().is_some_and(|task| task.id.number == number) {
                lasting.work.end(TaskState::Cancelled, Some(why.into()), step);
                lasting.work.questions.settle(lasting.conversation.turns_ended());
                lasting.conversation.drop_follow_up();
            } else {
                lasting.work.queue.cancel(number, why, step);
            }
        })
    }

    /// Takes a new definition. Supervision settings apply at once, and the rest from the next run that a
    /// person starts. `anew` forgets the conversation of an agent in a final phase.
    pub fn redefine(&mut self, spec: Spec, traits: Traits, anew: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            if anew && stage.has_ended() {
                lasting.work.forget(step);
                lasting.forget_conversation();
                step.definition_mut().use_first();
            }
            let queue = &mut lasting.work.queue;
            queue.follow_check(step.settings().done_when.as_deref(), spec.settings.done_when.as_deref());
            queue.follow_file(&spec, step);
            let change = |definition: &mut Definition| {
                if stage.has_ended() || !definition.spec().launches_differently(&spec) {
                    return definition.replace(spec, traits);
                }
                definition.defer(spec, traits);
                Default::default()
            };
            lasting.change_definition(change, step);
            if !stage.has_ended() {
                step.command(Command::Configure(KeeperSettings::from(step.settings())));
            }
        })
    }

    pub fn stop(&mut self, by: Stopper, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            let was_up = lasting.last_run.was_downed() || !stage.has_ended();
            lasting.last_run.set_downed(matches!(by, Stopper::Down | Stopper::Prune) && was_up);
            let why = String::from(match by {
                Stopper::Person => "a person stopped it",
                Stopper::Down => "`down` stopped it",
                Stopper::Prune => "its file no longer lists it",
                Stopper::Run => "the `run` command was cut short",
            });
            lasting.work.questions.note_work();
            match stage {
                Stage::Live(run) => run.end(Intent::Stop { why }, lasting, step),
                Stage::Backoff { .. } | Stage::Limited { .. } | Stage::Between { .. } => {
                    stage.finish(Phase::Stopped, why, lasting, step)
                }
                Stage::Ended { .. } => {}
            }
        })
    }

    pub fn restart(&mut self, fresh: bool, now: Now) -> Vec<Action> {
        self.step(now, |stage, lasting, step| {
            lasting.detectors.ownership.note_order(now.at);
            let next = if fresh { NextRun::FromScratch } else { NextRun::RESUME };
            if let Stage::Live(run) = stage {
                run.end(Intent::Replace { next, why: "a person asked for it".into() }, lasting, step);
            } else if stage.has_ended() && !fresh {
                stage.start(lasting, step, |lasting, step| director::start(None, lasting, step));
            } else {
                lasting.begin_anew(step);
                if stage.has_ended() {
                    lasting.work.begin_batch(step);
                }
                let next = if fresh { director::start_over(lasting, step) } else { next };
                stage.launch(next, Origin::Command, lasting, step);
            }
        })
    }

    pub fn pause(&mut self, length: Option<Duration>, now: Now) -> Vec<Action> {
        let pause = length.map_or(Pause::Indefinite, |length| Pause::Until(now.at + length));
        self.step(now, |_, _, step| step.set_pause(pause))
    }

    pub fn unpause(&mut self, now: Now) -> Vec<Action> {
        self.step(now, Stage::unpause)
    }

    /// Begins to type a prompt. [`Action::Sent`] follows.
    pub fn send(&mut self, text: String, now: Now) -> Vec<Action> {
        self.lasting.detectors.ownership.note_order(now.at);
        if let Err(no) = self.may_send(now.at) {
            return vec![Action::Sent(Err(no))];
        }
        self.step(now, |stage, lasting, step| {
            lasting.note_person(step.now);
            if let Stage::Live(run) = stage {
                return run.begin_typing(text, Purpose::Send, step);
            }
            // A headless CLI has exited on a question, and the answer resumes it.
            lasting.work.questions.note_work();
            lasting.conversation.owe_follow_up(text);
            stage.launch(NextRun::RESUME, Origin::Restart, lasting, step);
            step.act(Action::Sent(Ok(())));
        })
    }

    /// Begins to end the turn, and then to type the text. [`Action::Sent`] follows.
    pub fn interrupt(&mut self, text: Option<String>, now: Now) -> Vec<Action> {
        self.lasting.detectors.ownership.note_order(now.at);
        if let Err(no) = self.may_interrupt(now.at) {
            return vec![Action::Sent(Err(no))];
        }
        self.step_run(now, |run, lasting, step| {
            lasting.note_person(step.now);
            run.interrupt(text, lasting, step)
        })
    }

    pub fn may_interrupt(&self, now: Moment) -> Result<(), CannotType> {
        let run = self.subject(now).ok_or_else(not_running)?;
        if !run.context.has_input_box() {
            return Err(CannotType::new("it has no input box, so only `stop` ends its work", Outlook::Final));
        }
        safety::may_begin_typing(&run)
    }

    /// Like [`Self::may_send`], for a prompt that is to begin a turn of its own.
    pub fn may_send_when_idle(&self, now: Moment) -> Result<(), CannotType> {
        self.may_send(now)?;
        let is_at_rest = self.subject(now).is_none_or(|run| {
            let is_free = run.phase().is_idle() || run.phase() == Phase::NeedsYou || !run.context.converses();
            is_free && (!run.phase().is_idle() || !run.context.converses() || rest::is_quiet(&run))
        });
        if is_at_rest { Ok(()) } else { Err(CannotType::new("its turn is not over", Outlook::Lasting)) }
    }

    pub fn may_send(&self, now: Moment) -> Result<(), CannotType> {
        match self.subject(now) {
            Some(run) => safety::may_begin_typing(&run),
            None if self.stage.has_ended() => Err(not_running()),
            None if self.lasting.work.questions.open().is_some() => Ok(()),
            None if matches!(self.stage, Stage::Between { .. }) => {
                Err(CannotType::new("it is between two runs", Outlook::Lasting))
            }
            None => Err(CannotType::new("it is waiting to restart", Outlook::Lasting)),
        }
    }

    /// Begins to give a person's answer to a dialog. [`Action::Sent`] follows.
    pub fn answer(&mut self, answer: Answer, now: Now) -> Vec<Action> {
        self.lasting.detectors.ownership.note_order(now.at);
        match self.moves_for(&answer) {
            Ok(moves) => self.step_run(now, |run, lasting, step| {
                lasting.work.questions.note_person(step.now);
                run.answer(moves, answer.by, None, step)
            }),
            Err(no) => vec![Action::Sent(Err(no))],
        }
    }

    pub fn may_answer(&self, answer: &Answer) -> Result<(), CannotType> {
        self.moves_for(answer).map(drop)
    }

    fn moves_for(&self, answer: &Answer) -> Result<Moves, CannotType> {
        safety::may_choose(&self.subject(ANY_TIME).ok_or_else(not_running)?, answer)
    }

    /// Probes now. [`Action::Checked`] follows, unless there is no run to probe.
    pub fn check(&mut self, now: Now) -> Vec<Action> {
        self.step_run(now, Run::check)
    }

    /// Saves evidence, kills and restarts, whatever the settings say.
    pub fn recover(&mut self, now: Now) -> Vec<Action> {
        let case = Case::new("requested", "a person asked for it").with_dump(true);
        self.step_run(now, |run, _, step| run.propose(Plan::OrderedKill, case, step))
    }

    /// Has an unreachable agent closed as soon as its turn is over.
    pub fn hurry_close(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, lasting, _| lasting.detectors.ownership.hurry())
    }
}

/// For questions whose answer does not depend on the time.
const ANY_TIME: Moment = Moment(0);

fn not_running() -> CannotType {
    CannotType::new("it is not running", Outlook::Final)
}

/// Questions.
impl Agent {
    pub fn spec(&self) -> &Spec {
        self.context.spec()
    }

    /// The kinds whose conversations its tasks may have.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        [self.spec(), self.context.first_spec()]
            .into_iter()
            .chain(self.context.fallback_spec())
            .map(|it| it.settings.kind)
    }

    /// The definition that it runs by, with its first command even while the fallback is in use.
    pub fn first_spec(&self) -> &Spec {
        self.context.first_spec()
    }

    /// The definition that the next run will have.
    pub fn latest_spec(&self) -> &Spec {
        self.context.next_spec().unwrap_or(self.first_spec())
    }

    /// An agent that has ended comes back in the background, since the terminal or process that owned it has moved on.
    pub fn spec_for_restart(&self) -> Spec {
        let spec = self.latest_spec().clone();
        if self.phase().is_final() { Spec { foreground: None, owner: None, ..spec } } else { spec }
    }

    pub fn phase(&self) -> Phase {
        self.context.phase()
    }

    pub fn run_id(&self) -> Option<&RunId> {
        self.context.run_id()
    }

    pub fn is_headless(&self) -> bool {
        self.context.is_headless()
    }

    /// Whether the agent has been stopped, or is being stopped.
    pub fn is_to_stay_stopped(&self) -> bool {
        match &self.stage {
            Stage::Live(run) => matches!(run.lifecycle().intent(), Some(Intent::Stop { .. })),
            _ => self.phase() == Phase::Stopped,
        }
    }

    pub fn was_downed(&self) -> bool {
        self.lasting.last_run.was_downed()
    }

    /// Whether the latest run's command has been executed.
    pub fn was_executed(&self) -> bool {
        self.lasting.last_run.was_executed()
    }

    /// Whether a run has been executed and is not ending.
    pub fn has_process(&self) -> bool {
        self.stage.live().is_some_and(|run| run.lifecycle().is_up())
    }

    /// The process of the live run.
    pub fn process(&self) -> Option<&Identity> {
        self.stage.live()?.lifecycle().process()
    }

    /// The process that the live run's hooks come from, which under a wrapper is not the run's first.
    pub fn cli_pid(&self) -> Option<u32> {
        self.stage.live()?.activity().hooks().sender().or(self.process().map(|process| process.pid))
    }

    /// Whether the agent is shown as idle and may not be. A new daemon shows the stored phase until it has seen
    /// the screen, and a busy screen is believed only after a moment.
    pub fn is_idle_in_doubt(&self) -> bool {
        let is_unsure =
            |run: &Run| !run.activity().display().is_seen() || run.activity().turns().is_unsettled();
        self.phase().is_idle() && self.stage.live().is_some_and(is_unsure)
    }

    /// Whether hooks show a turn or a compaction under way.
    pub fn is_engaged(&self) -> bool {
        self.stage.live().is_some_and(|run| run.activity().turns().is_engaged())
    }

    pub fn session(&self) -> Option<&str> {
        self.lasting.conversation.session()
    }

    /// Where the CLI works, which a worktree flag makes differ from the agent's directory.
    pub fn working_dir(&self) -> &Path {
        self.lasting.conversation.dir().unwrap_or(&self.spec().dir)
    }

    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.lasting.work.queue.tasks()
    }

    pub fn has_tasks_left(&self) -> bool {
        self.lasting.work.queue.has_unfinished()
    }

    /// What came of the tasks, if one has failed since a person started the agent.
    pub fn failed_tasks(&self) -> Option<String> {
        self.lasting.work.queue.has_failure().then(|| self.lasting.work.queue.summary())
    }

    /// Whether the agent is to end with its last task, and has not yet.
    pub fn is_concluding(&self) -> bool {
        self.lasting.work.queue.ends_agent() && !self.stage.has_ended()
    }

    /// Where the CLI's hooks have said that its transcript is.
    pub fn transcript(&self) -> Option<&Path> {
        self.lasting.in_force.transcript()
    }

    /// What is left of the CLI's own cap, if the next run is to get less than the user's command says.
    pub fn reduced_cap(&self) -> Option<Cap> {
        let cap = self.context.traits().cap;
        self.lasting.work.spending.rest_of(cap, false).ok().filter(|rest| *rest != cap)
    }

    /// Whether the machine should not sleep for this agent's sake.
    pub fn keeps_awake(&self) -> bool {
        let (phase, work) = (self.phase(), &self.lasting.work);
        let is_waiting_for_person = phase == Phase::NeedsYou || work.questions.open().is_some();
        let will_go_on = match is_waiting_for_person {
            true => self.context.settings().answer_timeout.is_some(),
            false => !phase.is_idle() || self.is_about_to_go_on() || self.has_tasks_left(),
        };
        will_go_on && !phase.is_final() && self.context.settings().keep_awake && !self.spec().watched
    }

    /// Whether the agent is at its prompt only until a remedy or a task sets it going again.
    pub fn is_about_to_go_on(&self) -> bool {
        let has_remedy = matches!(self.context.trouble(), Some(Trouble::Errored | Trouble::Stalled));
        let has_work = self.lasting.work.goes_on() && self.lasting.work.questions.open().is_none();
        self.phase().is_idle()
            && ((has_remedy && self.context.restraint().is_none()) || (has_work && !self.context.is_paused()))
    }

    pub fn moved(&self) -> Option<&Move> {
        self.lasting.conversation.moved()
    }

    pub fn subagents(&self) -> Vec<Subagent> {
        self.lasting.subagents.list(&self.spec().name)
    }

    /// Why a forced kill has to wait, if it does.
    pub fn cooldown(&self, now: Moment) -> Option<String> {
        self.lasting.detectors.probe.cooldown(self.context.settings(), now)
    }

    /// The policy knows neither what the lock says nor the keeper's pid.
    pub fn view(&self, state: State, keeper_pid: Option<u32>) -> AgentView {
        self.explainer(ANY_TIME).view(state, keeper_pid)
    }

    /// How `orphans` shows the agent, if it is unreachable. The policy does not know its memory.
    pub fn as_orphan(&self, now: Moment) -> Option<Orphan> {
        self.explainer(now).orphan()
    }

    pub fn explain(&self, now: Moment) -> Explanation {
        self.explainer(now).explanation(self.may_send(now))
    }

    /// Whether [`super::review_incidents`] has anything to weigh for this agent.
    pub fn has_outage(&self) -> bool {
        self.lasting.api.has_outage()
    }

    pub(super) fn as_troubled(&self) -> Option<Troubled<'_>> {
        Troubled::of(&self.stage, &self.lasting, &self.context)
    }

    fn subject(&self, now: Moment) -> Option<Subject<'_>> {
        Some(self.stage.live()?.subject_at(&self.lasting, &self.context, now))
    }

    fn explainer(&self, now: Moment) -> Explainer<'_> {
        Explainer::new(&self.stage, &self.lasting, &self.context, now)
    }
}

/// When and what to store.
impl Agent {
    /// Differs after a snapshot that caused no action and has to be stored all the same.
    pub fn fingerprint(&self) -> impl PartialEq + use<> {
        let Lasting { conversation, attempt, in_force, detectors, .. } = &self.lasting;
        let session = conversation.session().map(String::from);
        let carried_on = (conversation.is_cut_short(), session, attempt.is_some(), in_force.clone());
        let ownership = (detectors.ownership.is_released(), detectors.ownership.lost_at());
        (detectors.probe.history().misses, ownership, carried_on, detectors.goal)
    }

    /// What no keeper, hook or screen could tell again. A backup is due whenever this changes.
    pub fn essentials(&self) -> impl Serialize {
        let Lasting { conversation, in_force, attempt, budget, .. } = &self.lasting;
        let orders = (self.spec(), self.context.next_spec(), self.context.pause().save(), self.was_downed());
        let carried_on = (conversation.save(), in_force.save(), attempt.is_some(), budget.was_fed());
        let status = (self.run_id(), self.phase().is_final(), self.is_to_stay_stopped(), self.has_process());
        let tasks: Vec<_> = self.tasks().map(|task| (task.id.number, task.state, task.rounds)).collect();
        (orders, carried_on, status, tasks)
    }

    /// The agent without its run's tools, dialogs and remedies. Those change too often to be backed up, and
    /// would mislead once they were out of date.
    pub fn for_backup(&self, now: Now) -> Self {
        let mut copy = self.clone();
        if let Some(run) = copy.stage.live_mut().filter(|run| run.lifecycle().process().is_some()) {
            *run = run.as_joined(now.at);
            copy.lasting.detectors.begin_run();
        }
        copy
    }
}
