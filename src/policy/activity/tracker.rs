//! Combines a run's signals into one account of what it is doing.

use std::time::Duration;

use jiff::Timestamp;

use super::clock::StallClock;
use super::commands::{Commands, HEAD_START, TICK};
use super::display::{Display, SNAPSHOT_DELAY};
use super::hooks::{Hooks, is_just_before};
use super::progress::Progress;
use super::result::{Conclusion, TaskResult};
use super::transcript::Transcript;
use super::turns::{LAST_LOOK, Turns};
use super::update::{News, Update};
use super::waits::Waits;
use super::{Startup, phase};
use crate::model::{Activity, LastTurn, Outcome, Probe, Restart, Settings};
use crate::policy::definition::{Definition, Mode};
use crate::policy::record::stored_as;
use crate::policy::{CliEvent, Failure, FailureKind, Moment, Reading, Scene, Signal, Trace, Transcribed};
use crate::protocol::keeper::{RunningCommand, Vitals};

/// A turn that ends this soon after a person's key, with no word on why, was interrupted by that key.
const KEY_TO_END: Duration = Duration::from_secs(3);

/// A CLI that puts its retry off for this long is waiting out a usage limit.
const DISTANT_RETRY: Duration = Duration::from_mins(10);

const UNEXPLAINED_END: &str =
    "its turn ended with no answer, as when a hook refuses the prompt or at an error that no rule knows";

#[derive(Clone, Debug)]
pub struct Tracker {
    display: Display,
    hooks: Hooks,
    startup: Startup,
    turns: Turns,
    clock: StallClock,
    progress: Progress,
    result: TaskResult,
    waits: Waits,
    commands: Commands,
    transcript: Transcript,
    /// The CLI has said that a person is quitting it.
    has_quit: bool,
    /// When a hook last reported an interrupt.
    interrupted_at: Option<Moment>,
}

stored_as!(struct Tracker => Activity { display, hooks, startup, turns, clock, progress, result, waits, commands, transcript, has_quit, interrupted_at });

/// Questions.
impl Tracker {
    pub fn display(&self) -> &Display {
        &self.display
    }

    pub fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    pub fn startup(&self) -> &Startup {
        &self.startup
    }

    pub fn turns(&self) -> &Turns {
        &self.turns
    }

    pub fn clock(&self) -> &StallClock {
        &self.clock
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        self.result.conclusion()
    }

    pub fn waits(&self) -> &Waits {
        &self.waits
    }

    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// Whether the end of the last turn rests on more than the display, which may flicker.
    pub fn is_end_confirmed(&self, definition: &Definition) -> bool {
        self.hooks.have_come() || !definition.traits().has_transcript || self.transcript.is_over()
    }

    /// Whether the hooks have stopped, or a launch that was given hooks has completed a turn and sent none.
    pub fn lacks_hooks(&self, definition: &Definition) -> bool {
        let is_unhooked =
            self.hooks.heard_at().is_none() && self.transcript.is_over() && !self.turns.is_unsettled();
        self.hooks.have_stopped()
            || (definition.traits().expects_hooks
                && is_unhooked
                && self.looks_busy() == Some(false)
                && !self.turns.is_only_shown())
    }

    /// Whether the model has had its last word, although the run may still look busy.
    pub fn has_given_answer(&self) -> bool {
        self.transcript.is_over() || self.conclusion().is_some_and(|result| result.is_printed)
    }

    /// The tool or hook that the CLI is waiting for, going by its processes.
    pub fn command(&self) -> Option<&RunningCommand> {
        self.commands.awaited(self.display.vitals())
    }

    pub fn command_began_at(&self) -> Option<Moment> {
        self.command().and(self.commands.began_at())
    }

    /// When that command was last seen to do work.
    pub fn command_worked_at(&self) -> Option<Moment> {
        self.command().and(self.commands.worked_at())
    }

    /// Whether the run goes on after the hook that ended its turn, as a Stop hook or a goal makes it do. Only
    /// with a view of its processes can that be told from a tool whose hook was lost.
    pub fn is_continuing(&self) -> bool {
        self.turns.is_unannounced() && self.display.vitals().sees_commands
    }

    /// Whether the transcript goes on after the hook that ended the turn.
    pub fn was_sent_on(&self) -> bool {
        self.hooks.completed_at().is_some_and(|at| self.transcript.goes_on_since(at))
    }

    /// Whether a headless run may be waiting for a command that a tool has left running.
    pub fn has_left_command(&self) -> bool {
        let is_concluded = self.conclusion().is_some_and(|result| result.is_printed);
        self.commands.has_one_of_a_tool(self.display.vitals()) && !is_concluded && !self.was_sent_on()
    }

    /// Whether a turn that no hook has completed was cut short, or has had no word from the model. A turn may also
    /// end well on a call, with no hook.
    pub fn lacks_answer(&self, definition: &Definition) -> bool {
        let would_be_heard = self.hooks.has_lines() || !definition.traits().saves_nothing;
        let is_unheard = would_be_heard && !self.transcript.has_output() && !self.progress.has_seen_step();
        let is_uncompleted =
            self.hooks.have_come() && self.turns.count() > 0 && self.hooks.completed_at().is_none();
        is_uncompleted && (is_unheard || self.transcript.is_cut_short())
    }

    /// Whether an interrupt may make the CLI drop what the model has done, and a restart can take its place.
    pub fn has_work_to_lose(&self, definition: &Definition) -> bool {
        let may_restart = definition.settings().restart != Restart::Never;
        definition.traits().forgets_prompt
            && may_restart
            && self.transcript.has_output()
            && self.looks_busy() == Some(true)
    }

    /// Whether a tool is known to be running.
    pub fn is_in_tool(&self) -> bool {
        self.turns.tools() > 0 || self.transcript.tool().is_some()
    }

    /// Whether a prompt that the CLI reports now can only be the words of a Stop hook.
    fn is_prompting_itself(&self, definition: &Definition) -> bool {
        let has_unseen_person =
            definition.spec().watched || self.display.vitals().takes_input || !self.display.is_seen();
        definition.traits().prompts_itself && self.turns.untouched_since().is_some() && !has_unseen_person
    }

    /// Whether the transcript or the screen shows a turn that was not seen through, whatever the hooks have said.
    /// No hook tells of the work that a Stop hook or a goal sets off.
    pub fn shows_unfinished_turn(&self, definition: &Definition) -> bool {
        let is_in_tool = self.hooks.completed_at().is_none() && self.transcript.tool().is_some();
        self.was_sent_on() || is_in_tool || self.failure(definition).is_some()
    }

    pub fn interrupted_at(&self) -> Option<Moment> {
        self.interrupted_at
    }

    pub fn has_quit(&self) -> bool {
        self.has_quit
    }

    /// False just after a hook, because a daemon that has fallen behind reads new hooks before old snapshots.
    pub fn is_display_as_new_as_hooks(&self, now: Moment) -> bool {
        self.hooks.heard_at().is_some_and(|at| now - at >= SNAPSHOT_DELAY)
    }

    /// Whether the status report and the screen show the run at work. Nothing if they do not say.
    pub fn looks_busy(&self) -> Option<bool> {
        match (self.display.reported(), self.display.reading().scene) {
            (Some(Activity::Idle | Activity::Done | Activity::Error), _) => Some(false),
            (Some(Activity::Blocked), _) | (_, Scene::Dialog) => None,
            (Some(Activity::Working), _) if self.turns.is_engaged() || self.display.is_at_goal() => {
                Some(true)
            }
            (_, Scene::Busy) => Some(true),
            // A shell left running in the background keeps the report at `working` for ever.
            (_, Scene::Idle) => Some(false),
            (Some(Activity::Working), Scene::Unknown) => (!self.hooks.have_come()).then_some(true),
            (None, Scene::Unknown) => None,
        }
    }

    /// Whether the run may be waiting for a tool, a hook or a subagent, although its hooks have it thinking.
    pub fn may_be_in_tool(&self, subagents: usize) -> bool {
        self.shows_sign_of_tool(subagents) || self.command().is_some()
    }

    fn shows_sign_of_tool(&self, subagents: usize) -> bool {
        let (reading, vitals) = (self.display.reading(), self.display.vitals());
        // The hooks that tell of a subagent, and of the end of the turn that started it, may both be lost.
        let may_have_subagent = subagents > 0 || (self.transcript.is_over() && reading.scene == Scene::Idle);
        let awaits_subagent = may_have_subagent && reading.scene != Scene::Busy;
        // A screen may go on saying so after the hook has ended.
        let runs_hook = reading.runs_hook && (vitals.command.is_some() || !vitals.sees_commands);
        self.turns.has_unnamed_tool() || self.transcript.tool().is_some() || awaits_subagent || runs_hook
    }

    /// The error that the last turn ended on, or the usage limit that the turn waits at.
    pub fn failure(&self, definition: &Definition) -> Option<&Failure> {
        let is_limit = |failure: &Failure| failure.kind == FailureKind::Limit;
        // The hook that reports an error may be lost, and a status report confirms that the screen's is no old one.
        let goes_by_screen = !self.hooks.have_come()
            || definition.traits().fails_silently
            || (self.display.reported() == Some(Activity::Error) && !self.turns.is_engaged())
            || (self.display.reported() == Some(Activity::Blocked)
                && self.display.reading().scene == Scene::Idle);
        let shown = self.display.reading().failure.as_ref().filter(|_| goes_by_screen);
        let told = self.turns.failure().filter(|told| is_limit(told) || !shown.is_some_and(is_limit));
        self.display.awaited_limit().or(told).or(shown)
    }

    /// Whether the display shows an error of which it is not yet certain that it has ended the turn.
    pub fn is_error_unsettled(&self) -> bool {
        self.turns.is_unsettled() && self.display.reading().failure.is_some()
    }

    /// What follows a headless run's error is decided once the run has exited, unless it awaits more input.
    pub fn is_exiting_on_error(&self, definition: &Definition) -> bool {
        definition.is_headless() && self.turns.failure().is_some() && !self.display.vitals().takes_input
    }
}

/// What sheepdog itself does to the run.
impl Tracker {
    pub fn new(startup: Startup, now: Moment) -> Self {
        Self {
            display: Display::new(now),
            hooks: Hooks::default(),
            startup,
            turns: Turns::default(),
            clock: StallClock::default(),
            progress: Progress::default(),
            result: TaskResult::default(),
            waits: Waits::default(),
            commands: Commands::default(),
            transcript: Transcript::default(),
            has_quit: false,
            interrupted_at: None,
        }
    }

    /// As if sheepdog had only now come upon the run.
    pub fn as_joined(&self, now: Moment) -> Self {
        Self { has_quit: self.has_quit, ..Self::new(Startup::of_joined_run(), now) }
    }

    /// Gives the present phase its full deadline again.
    pub fn restart_stall_clock(&mut self, now: Moment) {
        self.clock.restart(now);
    }

    /// The same for the time without output, after a while in which the run could not be observed.
    pub fn restart_clocks(&mut self, now: Moment) {
        self.clock.restart(now);
        self.display.restart_silence(now);
    }

    /// A watched agent has no snapshots to wait for.
    pub fn trust_display(&mut self) {
        self.display.trust();
    }

    /// The keeper has refused a keystroke, so the screen has changed.
    pub fn doubt_display(&mut self) {
        self.display.doubt();
    }

    /// A key has been sent, which may explain whatever the turn does next.
    pub fn note_keys(&mut self) {
        self.turns.note_keys();
    }

    pub fn take_back_interrupt(&mut self) {
        self.turns.take_back_interrupt();
    }

    /// Whether a turn has ended since this was last asked.
    pub fn take_new_end(&mut self) -> bool {
        self.turns.take_new_end()
    }

    /// Leaves the run for a person to look at, or ends that.
    pub fn set_halted(&mut self, why: Option<String>) {
        self.turns.set_halted(why);
    }

    pub fn drop_prompt_to_type(&mut self) {
        self.startup.drop_prompt_to_type();
    }

    /// Sheepdog has submitted a prompt. Hooks and transcripts tell of its turn by themselves.
    pub fn expect_turn(&mut self, definition: &Definition) {
        if !self.hooks.have_come() && !definition.traits().has_transcript {
            self.turns.expect();
        }
    }

    /// The run is ending, and what it draws on its way out may take its error off the screen.
    pub fn remember_failure(&mut self, definition: &Definition) {
        self.turns.set_failure(self.failure(definition).cloned());
    }

    /// A person has sent one of the CLI's own commands, which may be recorded like a prompt.
    pub fn note_command(&mut self) {
        self.hooks.forget_completion();
    }

    /// The run has not come up in time. From now on it is judged as if it had, and its prompt waits until it is idle.
    pub fn stop_waiting_for_start(&mut self) {
        self.startup.note_overdue();
    }

    /// The run has shown faint signs of life for long enough.
    pub fn presume_ready(&mut self, update: &mut Update) {
        self.startup.note_ready();
        if !update.context.is_headless() {
            self.startup.stop_expecting_prompt();
        } else if !self.hooks.have_come() {
            // With neither hooks nor JSON lines, a headless run is taken to have begun its task.
            self.note_work(update);
            self.progress.presume_spending();
        }
    }
}

/// Hooks and JSON lines.
impl Tracker {
    pub fn admit_line(&mut self, number: u64) -> bool {
        self.hooks.admit_line(number)
    }

    /// Whether the event is this run's own, and still says something of the present.
    pub fn admit(&mut self, event: &CliEvent, session: Option<&str>, wall: Timestamp) -> bool {
        !self.hooks.is_from_nested_cli(event, session) && !self.hooks.is_overtaken(event, &self.turns, wall)
    }

    /// Takes an event that has been admitted.
    pub fn hear(&mut self, event: CliEvent, update: &mut Update) {
        let has_nobody_to_ask = update.context.is_headless() && !self.display.vitals().takes_input;
        match (&event.signal, &event.subagent) {
            (Signal::Other, _) => {}
            // A headless CLI refuses by itself.
            (Signal::Asked { .. } | Signal::StillAsking, _) if has_nobody_to_ask => {}
            // The dialog has come and gone already, and the tool that it allowed may be running.
            (Signal::Asked { .. }, _) if is_just_before(event.sent_at, self.display.answered_at()) => {
                if self.turns.is_open() {
                    self.turns.set_unnamed_tool(true);
                }
            }
            // This ended the turn before the one that sheepdog has prompted since.
            (Signal::TurnInterrupted, None)
                if self.turns.is_open() && is_just_before(event.sent_at, update.typing.submitted_at()) => {}
            (_, Some(id)) => self.hear_subagent(id, event.signal, update),
            (_, None) => self.hear_agent(event, update),
        }
    }

    fn hear_agent(&mut self, event: CliEvent, update: &mut Update) {
        let is_first = self.hooks.heard_at().is_none();
        let is_same_session =
            event.session.is_some() && event.session.as_deref() == update.conversation.session();
        let slack =
            if event.signal == Signal::ToolsEnded && update.context.has_screen() { TICK } else { HEAD_START };
        let had_tools = self.turns.tools() > 0;
        // A prompt may be queued behind a tool whose hook was lost.
        let is_queued = matches!(event.signal, Signal::TurnStarted { .. })
            && update.context.phase().is_busy()
            && self.command().is_some();
        self.take_as_sign_of_life(&event, update);
        match event.signal {
            Signal::SessionStarted { dir, has_history, switched } => {
                let is_resume = is_first && self.startup.is_resumed();
                update.conversation.note_opened(dir, has_history || self.turns.is_open() || is_resume);
                // A run that already seems to be at work on its prompt must not show as idle until the prompt's hook comes.
                if self.startup.is_ready() && self.startup.expects_prompt() {
                    self.turns.open();
                }
                if switched && !is_first && !is_same_session {
                    update.conversation.leave_turn_to_person();
                    self.turns.set_failure(None);
                    self.transcript = Transcript::default();
                }
            }
            Signal::Quit => self.has_quit = true,
            Signal::TurnStarted { prompt } => self.begin_turn(prompt, update),
            Signal::ToolStarted { id, what } => {
                // The hook for their prompt may have been lost.
                let is_halted = self.turns.halted_for().is_some() && !self.turns.is_open();
                if is_halted && self.has_person_typed_since_turn(update) {
                    update.news.push(News::Redirected("a person has set it going"));
                }
                self.open_turn(update);
                self.turns.start_tool(id, what);
                self.commands.note_tool(event.sent_at.unwrap_or(update.wall));
                // No interrupt makes a CLI begin a tool, however soon after the key it does.
                self.progress.note_sure_step(update);
            }
            Signal::ToolEnded { id, .. } => {
                self.turns.end_tool(&id);
                self.progress.note_step(update);
            }
            Signal::ToolsEnded => {
                self.turns.end_all_tools();
                self.turns.set_asking(None);
            }
            Signal::Wrote => {
                // With JSON lines and no hooks, nothing else says that a turn is under way.
                if self.turns.count() == 0 && self.conclusion().is_none() {
                    self.open_turn(update);
                }
                self.progress.note_output(update);
            }
            Signal::Retrying { wait } => self.note_retry(wait, update),
            Signal::LimitResets(at) => update.news.push(News::LimitResets(at)),
            Signal::Asked { what } => self.turns.set_asking(Some(what)),
            Signal::Answered => self.turns.set_asking(None),
            Signal::StillAsking | Signal::StillIdle
                if !self.turns.is_open() || self.turns.asking().is_some() => {}
            Signal::StillAsking => self.turns.set_asking(Some("approve a tool".into())),
            Signal::StillIdle => self.end_unannounced(update),
            Signal::CompactionStarted { is_automatic } => {
                // This is the first hook to show a turn that was sent on, or whose prompt's hook was lost.
                if self.transcript.awaits_model() || self.startup.expects_prompt() {
                    update.conversation.note_unfinished_work();
                }
                self.turns.begin_compaction(is_automatic);
            }
            Signal::CompactionEnded => {
                self.turns.end_compaction();
                // A nudge that sets off compaction has worked only once the model answers.
                if !update.was_nudged {
                    self.progress.note_step(update);
                }
            }
            Signal::TurnCompleted { message, background } => {
                if let Some(tasks) = &background {
                    self.waits.take_list(tasks, update.now, update.wall);
                }
                if update.context.is_headless() {
                    self.result.note_hook(background.is_some_and(|tasks| !tasks.is_empty()), update.now);
                }
                self.take_announced_end(Outcome::Completed, message, event.sent_at, update);
                if let Some(sent_at) = event.sent_at {
                    self.result.recall(sent_at);
                }
            }
            Signal::TurnInterrupted => {
                self.interrupted_at = Some(update.now);
                update.news.push(News::Interrupted);
                self.take_announced_end(Outcome::Interrupted, None, None, update);
            }
            Signal::TurnFailed(failure) if update.context.is_headless() => {
                self.take_result(None, Some(failure), update)
            }
            Signal::TurnFailed(failure) => self.fail_turn(failure, update),
            Signal::Finished { message, failure } => self.take_result(message, failure, update),
            Signal::SubagentStarted { .. } | Signal::SubagentEnded { .. } | Signal::Other => {}
        }
        if (!had_tools || self.turns.tools() == 0) && !is_queued {
            self.commands.note_step(event.sent_at.unwrap_or(update.wall), slack);
        }
    }

    /// What any event of the agent's own shows, whatever it is about.
    fn take_as_sign_of_life(&mut self, event: &CliEvent, update: &mut Update) {
        if self.hooks.have_stopped() {
            self.turns.reopen_shown();
        }
        self.hooks.note(event, update.now, update.wall);
        self.transcript.stop_missing_hooks();
        self.turns.trust_hooks();
        update.conversation.learn_session(event.session.as_deref());
        if event.signal != Signal::Quit {
            self.note_opened(update);
        }
        match event.signal {
            Signal::Asked { .. } => self.turns.set_unnamed_tool(true),
            _ if self.hooks.predates_beginning(event) => {}
            Signal::ToolStarted { .. } | Signal::ToolEnded { .. } | Signal::ToolsEnded => {
                self.turns.set_unnamed_tool(false)
            }
            _ => {}
        }
    }

    fn hear_subagent(&mut self, id: &str, signal: Signal, update: &mut Update) {
        let is_awaited = self.turns.is_open() && !update.subagents.is_in_background(id);
        if is_awaited && !matches!(signal, Signal::SubagentEnded { .. }) {
            self.turns.set_unnamed_tool(true);
        }
        match signal {
            Signal::Asked { what } => self.turns.set_asking(Some(what)),
            Signal::Answered => self.turns.set_asking(None),
            Signal::ToolEnded { .. } | Signal::SubagentEnded { .. } => {
                self.turns.set_asking(None);
                self.progress.note_step(update);
            }
            Signal::ToolStarted { .. } | Signal::SubagentStarted { .. } | Signal::Wrote => {
                self.progress.note_step(update)
            }
            _ => {}
        }
    }

    fn take_result(&mut self, message: Option<String>, failure: Option<Failure>, update: &mut Update) {
        // A hook's word on the error has a code behind it, and so comes first.
        match self.turns.failure().cloned().or(failure) {
            Some(failure) => self.fail_turn(failure, update),
            None if self.turns.is_open() || self.turns.count() == 0 => self.complete_turn(message, update),
            None => {}
        }
        self.result.note_printed(update.now, update.wall);
    }

    /// Takes the API error that a run's output ended on, for a CLI that has no other way to report one.
    pub fn take_last_words(&mut self, failure: Failure, update: &mut Update) {
        if self.turns.failure().is_none() {
            self.note_opened(update);
            self.note_work(update);
            self.fail_turn(failure, update);
        }
    }
}

/// The transcript.
impl Tracker {
    pub fn take_transcript(&mut self, transcribed: &Transcribed, update: &mut Update) {
        // It is read some time after it is written, so only what is newer than the stall clock is progress.
        let clock_began = update.clocks().wall_at(self.clock.since());
        let is_at_work = update.context.phase().is_busy() && !update.typing.is_remedy() && !update.is_ending;
        if is_at_work && transcribed.output_at.is_some_and(|at| at > clock_began) {
            self.progress.note_output(update);
        }
        if transcribed.output_at.is_some() && (self.transcript.has_step() || transcribed.trace.is_some()) {
            self.transcript.note_output();
            update.conversation.note_progress();
        }
        // A time in the future shows only that the clock has been set back.
        let hooked_from = transcribed.hooked_from.filter(|from| *from <= update.wall);
        if hooked_from.is_some_and(|from| self.hooks.are_silent_since(from - HEAD_START)) {
            self.transcript.miss_hook(update.now);
        }
        let Some((trace, at)) = transcribed.trace.clone() else { return };
        // No interrupt makes a CLI begin a tool, and the tool's hook may have been lost.
        if matches!(trace, Trace::Tool(_)) && at > clock_began && update.typing.is_interrupting() {
            self.progress.note_sure_step(update);
        }
        self.transcript.follow(trace.clone(), at);
        // The prompt's hook may have been lost. A resumed CLI records repairs to its last turn with no prompt.
        if self.hooks.have_come() && !self.startup.is_resumed() {
            let has_reply = transcribed.output_at.is_some() || matches!(trace, Trace::Tool(_));
            update.conversation.note_prompt_taken(has_reply || !update.context.traits().forgets_prompt);
        }
        // The compaction's hook came before this reading. A person's `/compact` may be recorded like a prompt.
        if self.turns.is_compacting_by_itself() && self.transcript.awaits_model() {
            update.conversation.note_unfinished_work();
        }
        if is_at_work {
            self.clock.note_step(update.wall.duration_since(at).try_into().unwrap_or_default(), update.now);
        }
        if !self.hooks.have_come() {
            self.follow_trace(&trace, at, update);
        } else if self.turns.is_compacting() && at > clock_began && self.hooks.are_silent_since(at) {
            // The hook that ends a compaction may have been lost. Only a tool proves that it is over.
            if matches!(trace, Trace::Tool(_)) {
                self.turns.end_compaction();
            }
        } else if trace == Trace::Model && self.turns.tools() > 0 && self.hooks.are_silent_since(at) {
            // The hook that ends a tool was lost, or the CLI has left the command running and gone on.
            self.turns.end_all_tools();
            self.commands.note_step(at, TICK);
        }
    }

    /// The run is gone. If the hook that ended its turn was lost, only the transcript is left to show that.
    ///
    /// A CLI's worker may outlive the run, see its tool killed, and get an answer to that. Such a turn was cut short.
    pub fn settle_last_turn(&mut self, ended_at: Timestamp, update: &mut Update) {
        let was_over = self.is_over_since_last_hook() && self.transcript.over_at() <= Some(ended_at);
        if self.turns.is_open() && self.turns.closing_due().is_none() && was_over {
            self.complete_from_transcript(update);
        }
    }

    /// Without hooks, the transcript marks the steps of a turn, and the turns that are too quick for the display.
    fn follow_trace(&mut self, trace: &Trace, at: Timestamp, update: &mut Update) {
        let is_known = update.conversation.last_turn_ended_at() >= Some(at);
        if *trace == Trace::Model {
            self.commands.note_step(at, TICK);
        }
        if is_known || self.turns.failure().is_some() || *trace == Trace::CutShort {
            return;
        }
        self.progress.presume_spending();
        if update.context.is_headless() {
            self.note_opened(update);
            self.startup.note_ready();
            self.note_work(update);
            if self.transcript.is_over() {
                self.complete_from_transcript(update);
            }
        } else if self.transcript.is_over() && !self.turns.is_only_shown() && self.looks_busy() == Some(false)
        {
            self.startup.note_ready();
            self.note_work(update);
            self.turns.show();
        }
    }

    /// From now on the run is judged as one that has no hooks, until a hook comes again.
    pub fn do_without_hooks(&mut self) {
        self.transcript.stop_missing_hooks();
        self.hooks.note_stopped();
        self.turns.do_without_hooks();
    }
}

/// Snapshots.
impl Tracker {
    /// Returns the vitals that these replace.
    pub fn take_vitals(
        &mut self,
        vitals: Vitals,
        settings: &Settings,
        now: Moment,
        wall: Timestamp,
    ) -> Vitals {
        let before = self.display.take_vitals(vitals, now);
        let vitals = self.display.vitals();
        self.commands.take_vitals(vitals, &before, now, wall);
        if self.turns.tools() == 0 && self.commands.has_long_one_ended(vitals, &before, settings, wall) {
            self.clock.restart(now);
        }
        if vitals.received != before.received {
            self.progress.note_data(now);
        }
        if vitals.notified.extensions != before.notified.extensions {
            self.clock.excuse(now, Duration::from_micros(vitals.notified.extension_micros));
        }
        before
    }

    pub fn take_reading(&mut self, reading: Reading, update: &mut Update) {
        let was_compacting = self.display.shows_compaction();
        let (earlier, has_dialog_closed) = self.display.take_reading(reading, update.wall);
        // Its hooks may not have told of the compaction, whose time is not the next request's.
        if was_compacting && !self.display.shows_compaction() {
            self.clock.restart(update.now);
            if self.is_display_as_new_as_hooks(update.now) {
                self.turns.end_compaction();
            }
        }
        if has_dialog_closed {
            self.turns.set_asking(None);
            update.news.push(News::DialogClosed);
        }
        // Should its hook be lost, a half-drawn screen must not pass for the dialog's end.
        let has_question = self.display.dialog().is_some() && self.display.awaited_limit().is_none();
        if has_question && self.turns.is_open() && self.turns.asking().is_none() {
            self.turns.set_asking(Some("answer a dialog".into()));
        }
        // A person may answer an announced dialog before any snapshot has shown it.
        if self.display.reading().input.is_some() && self.display.keys_at() >= self.hooks.heard_at() {
            self.turns.set_asking(None);
        }
        if let Some(wait) = self.display.reading().retry_in.filter(|wait| Some(*wait) != earlier.retry_in) {
            self.note_retry(wait, update);
        }
        let reading = self.display.reading();
        let is_new = reading.output.is_some_and(|output| self.progress.take_output(output));
        if !is_new || reading.failure.is_some() {
            return;
        }
        // With no hooks, the turn that answers a nudge may come and go between two snapshots.
        let answers_nudge = !self.hooks.have_come() && update.was_nudged && !update.typing.has_unsent();
        if answers_nudge && reading.scene == Scene::Idle && update.typing.is_remedy() {
            self.turns.show();
        }
        let is_quick_answer =
            self.turns.is_expected() && !self.hooks.have_come() && reading.scene == Scene::Idle;
        // A resumed conversation is drawn before the spinner is. A narrow screen may hide the spinner.
        let is_under_way = self.progress.at().is_some() || !self.startup.is_resumed();
        let is_reported = self.turns.is_open() && self.display.reported() == Some(Activity::Working);
        let was_working = earlier.scene != Scene::Idle || (is_reported && is_under_way);
        // A tool's own output is no progress.
        if (answers_nudge || (update.context.phase().is_busy() && was_working)) && self.turns.tools() == 0 {
            self.progress.note_output(update);
        }
        if is_quick_answer {
            self.note_work(update);
            self.turns.begin_closing_unseen(update.now);
        }
    }

    /// The run has printed something. That is progress only where there is no screen or JSON to read.
    pub fn take_raw_output(&mut self, update: &mut Update) {
        let goes_by_output = match update.context.mode() {
            Mode::Generic => update.context.settings().silence_timeout.is_some(),
            Mode::Interactive => false,
            Mode::Headless => !self.hooks.has_lines(),
        };
        if goes_by_output && self.turns.tools() == 0 && update.context.phase().is_busy() {
            self.progress.note_raw_output(update);
        }
    }

    /// Brings the account into line with the latest signals of every source.
    pub fn reconcile(&mut self, update: &mut Update) {
        self.clock.follow_tool_time(self.shows_sign_of_tool(update.subagents.running()), update.now);
        if let Some(at) = self.transcript.tool_began_at() {
            self.commands.note_tool_since(at);
        }
        if let Some(at) =
            self.transcript.model_asked_at().filter(|at| *at <= update.wall && self.turns.tools() == 0)
        {
            self.commands.note_request(at);
        }
        let reading = self.display.reading();
        // The end of that work wakes the agent, which must not count as at rest in the moment before.
        if reading.scene == Scene::Idle
            && self.waits.follow_footer(reading.waits_for.as_deref(), update.now)
            && update.context.phase().is_idle()
        {
            self.clock.restart(update.now);
        }
        self.follow_startup(update);
        if self.has_person_ended_unheard_turn(update) {
            self.close_turn(Outcome::Interrupted, None, update);
        } else if self.has_unheard_turn_cleared_error(update) {
            self.complete_from_transcript(update);
        }
        // A person's own command, such as one for the shell, may be recorded like a prompt.
        if self.has_person_typed_at_prompt(update.now) {
            self.hooks.forget_completion();
        }
        let looks_busy = self.looks_busy();
        if self.hooks.have_come() {
            if self.turns.compare(looks_busy, update.now) {
                self.end_continuation(update);
            }
        } else if let Some(is_busy) = looks_busy.filter(|_| update.context.converses()) {
            self.follow_display(is_busy, update);
        }
    }

    fn note_opened(&mut self, update: &mut Update) {
        if !self.startup.has_opened() {
            self.startup.note_opened();
            update.news.push(News::CameUp);
        }
    }

    fn follow_startup(&mut self, update: &mut Update) {
        if self.display.reading().input.is_some() {
            self.note_opened(update);
        }
        let (context, vitals) = (update.context, self.display.vitals());
        let is_asking = phase::question(self).is_some();
        self.startup.follow_signs(vitals.status.is_some() || context.is_headless(), is_asking, update.now);
        let is_ready = if context.converses() {
            let is_at_prompt = self.startup.has_opened() && !self.startup.expects_prompt();
            let has_worked = self.turns.is_engaged() || self.turns.failure().is_some();
            has_worked || (is_at_prompt && context.traits().warm_up.is_zero())
        } else {
            context.settings().probe != Probe::Watchdog || vitals.notified.pings > 0
        };
        if is_ready {
            self.startup.note_ready();
        }
    }

    /// Without hooks, the display alone marks turns.
    fn follow_display(&mut self, is_busy: bool, update: &mut Update) {
        // A CLI may look busy while it starts up, and one whose prompt has yet to be typed has no work.
        if is_busy && !self.startup.awaits_typing() {
            if !self.turns.is_only_shown() {
                self.transcript.forget_end();
                self.commands.note_step(update.wall, HEAD_START);
            }
            self.turns.show();
            self.turns.set_halted(None);
            self.startup.note_ready();
            self.note_work(update);
        } else {
            let outcome =
                if update.typing.is_interrupting() { Outcome::Interrupted } else { Outcome::Completed };
            self.turns.begin_closing_shown(outcome, update.now);
        }
    }

    fn has_person_typed_at_prompt(&self, now: Moment) -> bool {
        self.display.keys_at() >= self.hooks.heard_at()
            && self.is_display_as_new_as_hooks(now)
            && self.looks_busy() == Some(false)
            && !self.display.is_suspended()
    }

    /// Whether a person has interrupted work of which no hook has told the end. If an error has left the display,
    /// that shows a turn too short to be seen. Otherwise, for a usage limit, and with no status report to back
    /// the screen, the transcript has to have it.
    fn has_person_ended_unheard_turn(&self, update: &Update) -> bool {
        let has_later_turn = self.transcript.cut_short_at() > update.conversation.last_turn_ended_at();
        let is_plausible = match self.turns.failure().map(|failure| failure.kind) {
            Some(FailureKind::Transient) => true,
            Some(FailureKind::Limit) => has_later_turn,
            Some(_) => false,
            None => {
                let is_at_rest =
                    self.hooks.have_come() && !self.turns.is_engaged() && update.typing.is_done();
                has_later_turn && is_at_rest && update.conversation.is_cut_short()
            }
        };
        is_plausible
            && self.display.reading().scene == Scene::Idle
            && self.display.reported().map_or(has_later_turn, |activity| activity == Activity::Idle)
            && self.display.error().is_none()
            && self.has_person_typed_since_turn(update)
    }

    /// Whether a turn has been completed since the error on record, with no hook for its beginning or its end.
    fn has_unheard_turn_cleared_error(&self, update: &Update) -> bool {
        let failed_at = update.conversation.last_turn_ended_at();
        self.turns.failure().is_some()
            && failed_at.is_some_and(|at| self.transcript.over_at() > Some(at + LAST_LOOK))
            && self.looks_busy() == Some(false)
            && self.display.error().is_none()
    }

    fn has_person_typed_since_turn(&self, update: &Update) -> bool {
        let typed_at = self.display.keys_at().map(|at| update.clocks().wall_at(at));
        typed_at > update.conversation.last_turn_ended_at()
    }

    /// The display has contradicted the hooks for long enough, so a hook was never sent.
    pub fn believe_display(&mut self, update: &mut Update) {
        self.turns.believe_display();
        let is_person_typing = self.display.is_person_typing(update.context.settings(), update.now);
        if self.turns.is_engaged() {
            self.end_unannounced(update);
        } else if self.turns.halted_for().is_some() && is_person_typing {
            update.news.push(News::Redirected("a person has set it going"));
        }
        if self.is_continuing() {
            update.conversation.note_unfinished_work();
        }
    }

    /// Work that only the display told of has ended, with no hook to say how.
    fn end_continuation(&mut self, update: &mut Update) {
        let was_retry = self.turns.failure().is_some_and(|failure| failure.kind == FailureKind::Transient);
        let is_by_person = self.display.has_keys_within(KEY_TO_END, update.now)
            || (update.typing.is_sending() && update.typing.has_interrupted());
        if let Some(failure) = self.display.reading().failure.clone() {
            self.fail_turn(failure, update);
        } else if was_retry && is_by_person {
            // The hook for its prompt was lost, so the error before that is still on record.
            self.close_turn(Outcome::Interrupted, None, update);
        } else if self.display.vitals().sees_commands && !update.typing.has_interrupted() {
            match self.turns.failure() {
                Some(_) => update.conversation.note_unfinished_work(),
                None => update.conversation.note_work_finished(),
            }
        }
    }
}

/// Turns and progress, whichever source tells of them.
impl Tracker {
    fn begin_turn(&mut self, prompt: Option<String>, update: &mut Update) {
        // What sheepdog or a Stop hook has said is not the task.
        let is_sheepdogs = |prompt: &String| self.startup.expects_prompt() || update.typing.has_said(prompt);
        let is_hooks = self.is_prompting_itself(update.context);
        if let Some(prompt) = prompt.filter(|prompt| !is_sheepdogs(prompt) && !is_hooks) {
            update.conversation.note_prompt(prompt);
            update.news.push(News::Redirected("it has been given a new prompt"));
        }
        // The phase does not change between two turns that follow so closely, but the deadline is a new one.
        if self.turns.closing_due().is_some() {
            self.clock.restart(update.now);
        }
        self.finish_closing(update);
        self.turns.count_new(update.now);
        self.transcript.forget();
        self.waits.drop_due(update.wall);
        update.news.push(News::TurnBegun);
        self.open_turn(update);
    }

    fn open_turn(&mut self, update: &mut Update) {
        self.turns.open();
        self.startup.stop_expecting_prompt();
        self.note_work(update);
    }

    /// The run is at work on a prompt.
    fn note_work(&mut self, update: &mut Update) {
        self.turns.forget_ending();
        self.result.withdraw();
        self.startup.drop_prompt_to_type();
        let is_unsaved = update.context.traits().forgets_prompt && self.hooks.have_come();
        update.conversation.note_turn_begun(!is_unsaved);
    }

    /// A hook says how the turn has ended. Some CLIs say the same after an error, so their screen gets a look.
    fn take_announced_end(
        &mut self,
        outcome: Outcome,
        message: Option<String>,
        sent_at: Option<Timestamp>,
        update: &mut Update,
    ) {
        let may_have_failed = update.context.traits().fails_silently && update.context.has_screen();
        let follows_nudge =
            !update.typing.has_unsent() && is_just_before(update.typing.submitted_at(), sent_at);
        if may_have_failed && (!update.typing.has_interrupted() || follows_nudge) {
            self.turns.begin_closing(outcome, message, update.now);
        } else if outcome == Outcome::Completed && !may_have_failed {
            self.complete_turn(message, update);
        } else {
            self.close_turn(Outcome::Interrupted, None, update);
            self.display.forget_error();
        }
    }

    /// Ends the turn that was waiting for a last look at the screen, if there is one.
    pub fn finish_closing(&mut self, update: &mut Update) {
        let Some((closing, was_only_shown)) = self.turns.take_closing() else { return };
        let is_after_keys = self.display.has_keys_within(KEY_TO_END + LAST_LOOK, update.now);
        let was_interrupted = closing.outcome == Outcome::Interrupted
            || update.typing.is_interrupting()
            || (was_only_shown && is_after_keys)
            || self.transcript.is_cut_short();
        match self.display.error() {
            Some(failure) => self.fail_turn(failure, update),
            None if was_interrupted => self.close_turn(Outcome::Interrupted, None, update),
            None => {
                let answer = self.transcript.take_answer();
                self.complete_turn(closing.message.or(answer), update)
            }
        }
    }

    fn end_unannounced(&mut self, update: &mut Update) {
        let answer = self.transcript.take_answer();
        let is_over = answer.is_some() || self.is_over_since_last_hook();
        match self.display.error() {
            Some(failure) => self.fail_turn(failure, update),
            // The hook that ends the turn was lost.
            None if is_over && !update.typing.has_interrupted() => self.complete_turn(answer, update),
            None if self.has_turn_died(update) => {
                self.fail_turn(Failure::new(FailureKind::NeedsPerson, UNEXPLAINED_END), update)
            }
            None => self.close_turn(Outcome::Interrupted, None, update),
        }
    }

    /// Whether a turn that nobody can have interrupted has stopped on an error, or before the model was heard from.
    fn has_turn_died(&self, update: &Update) -> bool {
        let Some(began_at) = self.turns.untouched_since() else { return false };
        let is_unanswered = self.progress.at() < Some(began_at) && self.command().is_none();
        update.context.has_screen()
            && self.turns.is_open()
            && (is_unanswered || self.transcript.is_cut_short())
    }

    fn is_over_since_last_hook(&self) -> bool {
        self.transcript.over_at().is_some_and(|at| self.hooks.are_silent_since(at))
    }

    fn complete_turn(&mut self, message: Option<String>, update: &mut Update) {
        self.close_turn(Outcome::Completed, message, update);
        if !update.is_ending {
            update.conversation.note_losses_told();
        }
        // A quick turn can be over before the screen is next read, which may still show an earlier error.
        self.display.forget_error();
        update.news.extend([News::TurnCompleted, News::ModelAnswered]);
    }

    fn complete_from_transcript(&mut self, update: &mut Update) {
        let answer = self.transcript.take_answer();
        self.complete_turn(answer, update);
    }

    fn fail_turn(&mut self, failure: Failure, update: &mut Update) {
        self.close_turn(Outcome::Failed, Some(failure.message.clone()), update);
        self.turns.set_failure(Some(failure));
    }

    fn close_turn(&mut self, outcome: Outcome, message: Option<String>, update: &mut Update) {
        if outcome != Outcome::Interrupted && self.hooks.have_come() {
            update.conversation.note_prompt_taken(!update.context.traits().forgets_prompt);
        }
        self.turns.close();
        self.clock.end_excuse();
        let turn = LastTurn::new(outcome, update.wall, message);
        update.conversation.note_turn_ended(turn, update.typing.owes_nudge() || update.is_ending);
        update.news.push(News::TurnEnded);
    }

    fn note_retry(&mut self, wait: Duration, update: &mut Update) {
        let is_thinking = update.context.phase().awaits_model() && !self.display.shows_compaction();
        let patience = update.context.settings().thinking_timeout.filter(|_| is_thinking);
        if wait >= DISTANT_RETRY && self.clock.excused_until() <= update.now {
            update.news.push(News::RetryIsDistant(wait));
        }
        self.clock.excuse_retry(update.now, wait, self.progress.received_at(), patience);
        if self.clock.excused_until() >= update.now {
            update.news.push(News::Retrying);
        }
    }
}
