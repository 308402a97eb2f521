//! One run: the order in which its parts work, and what the news or findings of one mean for the others.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::activity::{News, SNAPSHOT_DELAY, Startup, Tracker, Update, phase};
use super::definition::Mode;
use super::detect::{Finding, limit, memory, stall};
use super::keyboard::{Choosing, Dialogs, Moves, Purpose, Target, Typed, Typing, safety};
use super::lasting::Lasting;
use super::lifecycle::{End, Intent, Lifecycle};
use super::record::stored_as;
use super::remedy::{Case, Change, Plan, Remedies, holds};
use super::step::{Context, Step};
use super::subject::Subject;
use super::timers::RunTimer;
use super::{Action, CliEvent, Failure, Moment, Reading, Signal, Transcribed};
use crate::model::{
    Answerer, Awaited, Exit, Fact, Identity, LastTurn, Outcome, Phase, Probe, Restart, Topic, Trouble,
};
use crate::protocol::keeper::{Command, Halt, Report, Vitals};

#[derive(Clone, Debug)]
pub struct Run {
    lifecycle: Lifecycle,
    activity: Tracker,
    remedies: Remedies,
    typing: Typing,
    choosing: Choosing,
    dialogs: Dialogs,
}

stored_as!(struct Run => Run { lifecycle, activity, remedies, typing, choosing, dialogs });

/// The order of one step.
impl Run {
    /// Does whatever the present state calls for. This follows every observation, order and timer.
    pub fn advance(&mut self, lasting: &mut Lasting, step: &mut Step) {
        loop {
            let (was_typing, had_trouble) = (self.is_typing(), step.trouble().is_some());
            if self.is_observed(step) {
                self.take_stock(lasting, step);
                self.run_detectors(lasting, step);
                self.apply_remedy(lasting, step);
                self.press_keys(lasting, step);
            }
            self.show_phase(lasting, step);
            // Typing and troubles put much off, and nothing else may come to call for another look.
            let is_freed = (was_typing && !self.is_typing()) || (had_trouble && step.trouble().is_none());
            if !is_freed {
                return;
            }
        }
    }

    /// Settles the phase, which every detector but that of usage limits goes by.
    fn take_stock(&mut self, lasting: &mut Lasting, step: &mut Step) {
        self.track(lasting, step, Tracker::reconcile);
        let run = self.subject(lasting, step);
        if lasting.attempt.as_ref().is_some_and(|attempt| attempt.has_worked(&run, &lasting.conversation)) {
            lasting.confirm_attempt(step);
        }
        self.consult(lasting, step, |lasting, run| lasting.detectors.limit.notice(run));
        let wall = step.wall;
        self.consult(lasting, step, |lasting, run| {
            lasting.detectors.limit.review(run, wall, &mut lasting.dice)
        });
        self.show_phase(lasting, step);
    }

    /// The gravest trouble comes first, because the later detectors leave a remedy in hand alone.
    fn run_detectors(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let wall = step.wall;
        self.consult(lasting, step, |lasting, run| lasting.detectors.probe.review(run));
        self.consult(lasting, step, |lasting, run| lasting.detectors.loops.review(run, wall));
        self.consult(lasting, step, |lasting, run| lasting.detectors.mismatch.review(run));
        self.consult(lasting, step, |_, run| memory::review(run));
        self.consult(lasting, step, |lasting, run| lasting.detectors.ownership.review(run));
        self.consult(lasting, step, |lasting, run| {
            lasting.detectors.api_error.review(run, &mut lasting.dice)
        });
        self.consult(lasting, step, |lasting, run| {
            lasting.detectors.goal.review(run, lasting.work.questions.has_declined())
        });
        let run = self.subject(lasting, step);
        lasting.detectors.repaint.review(&run);
    }

    fn apply_remedy(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let Some(plan) = self.remedies.plan().filter(|_| !self.typing.is_writing()) else { return };
        let run = self.subject(lasting, step);
        let obstacle = holds::obstacles(plan, &run, lasting).next();
        let may_alert =
            run.display().is_current() && !run.is_person_typing() && !lasting.detectors.repaint.may_help();
        if let Some((plan, why)) = self.remedies.advance(obstacle, may_alert, step) {
            plan.apply(why, self, lasting, step);
        }
    }

    fn press_keys(&mut self, lasting: &mut Lasting, step: &mut Step) {
        if let Some(prompt) = self.activity.startup().prompt_to_type()
            && safety::may_begin_typing(&self.subject(lasting, step)).is_ok()
        {
            self.begin_typing(prompt.into(), Purpose::Opening, step);
        }
        let is_waiting = step.phase().is_idle() && step.trouble().is_none() && self.remedies.is_free();
        if let Some(words) = lasting.conversation.follow_up().filter(|_| is_waiting && !step.is_paused())
            && safety::may_begin_typing(&self.subject(lasting, step)).is_ok()
        {
            self.begin_typing(words.into(), Purpose::FollowUp, step);
        }
        if step.restraint().is_some() && self.typing.is_leaving_insert_mode() {
            self.typing.call_off();
        }
        if !self.typing.is_done() {
            let run = self.subject(lasting, step);
            let (safety, may_be_frozen) =
                (safety::may_type(&run), lasting.detectors.probe.will_settle_echo(&run));
            let way_back = lasting.detectors.goal.way_back(&run).filter(|_| run.display().draft().is_none());
            if let Some(prompt) = way_back.map(String::from) {
                self.typing.reword_nudge(&prompt, step.settings());
            }
            let target = Target { lifecycle: &self.lifecycle, activity: &self.activity };
            if let Some(typed) = self.typing.advance(target, safety, may_be_frozen, step) {
                self.take_typed(typed, lasting, step);
            }
        }
        let target = Target { lifecycle: &self.lifecycle, activity: &self.activity };
        self.choosing.advance(target, &mut self.dialogs, step);
        // The turn that a prompt begins is untouched, although its hook may overtake the report on the Enter.
        if (self.typing.has_unsent() && !self.typing.is_submitting()) || !self.choosing.is_done() {
            self.activity.note_keys();
        }
    }

    fn show_phase(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let (run, left) = (self.subject(lasting, step), step.phase());
        let Some((phase, _)) = phase::of(&run, lasting.detectors.limit.is_too_long()) else { return };
        if phase != left {
            self.change_phase(phase, phase::detail(&run, phase), lasting, step);
        }
        // A whole turn may pass unshown: while no daemon runs, or before the keeper has reported the start.
        let is_at_rest = phase == Phase::Idle && !self.activity.turns().is_unsettled();
        if is_at_rest && (self.activity.take_new_end() || left.is_busy()) {
            self.announce_turn(lasting, step);
        }
    }

    /// An interactive agent is finished at the end of each turn, unless its work goes on.
    fn announce_turn(&self, lasting: &Lasting, step: &mut Step) {
        let is_finished = !lasting.work.goes_on() && self.activity.failure(step).is_none();
        if is_finished
            && step.mode() == Mode::Interactive
            && let Some(answer) = lasting.conversation.last_turn().and_then(LastTurn::answer)
            && let Some(message) = self.activity.waits().qualify(answer)
        {
            step.announce_finish(message);
        }
    }

    fn change_phase(&mut self, phase: Phase, detail: Option<String>, lasting: &mut Lasting, step: &mut Step) {
        let left = step.phase();
        step.enter(phase, detail);
        self.dialogs.note_new_phase(self.activity.display());
        // One wait for the model has one deadline, whatever it is shown as.
        if !(left.awaits_model() && phase.awaits_model()) {
            self.activity.restart_stall_clock(step.now);
            lasting.detectors.stall.allow_warning();
        }
        if left == Phase::Starting && self.lifecycle.is_up() && self.remedies.is_free() {
            end_trouble_of_last_run(step);
        }
    }
}

/// Such as `/compact`. A prompt that begins with a path is none.
fn is_cli_command(text: &str) -> bool {
    let name = text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
    name.is_some_and(|name| !name.contains(['/', '.']))
}

/// The wait that a person was told of has ended unseen, too briefly or while no daemon ran. The next gets its own alert.
fn end_wait_for_person(step: &mut Step) {
    if step.phase() == Phase::NeedsYou {
        step.enter(Phase::Unknown, None);
    }
}

/// A loop is over only once the agent does something else.
fn end_trouble_of_last_run(step: &mut Step) {
    if step.trouble() != Some(Trouble::Looping) {
        step.clear_trouble("a new run is up");
    }
}

/// Making and reading a run.
impl Run {
    /// From here on, the agent's events and detectors are about this run.
    pub fn begin(lifecycle: Lifecycle, startup: Startup, lasting: &mut Lasting, step: &mut Step) -> Self {
        step.begin_run(lifecycle.id().clone());
        lasting.last_run.set_executed(lifecycle.process().is_some());
        lasting.detectors.begin_run();
        Self::with(lifecycle, Tracker::new(startup, step.now))
    }

    /// The run without its tools, dialogs and remedies.
    pub fn as_joined(&self, now: Moment) -> Self {
        Self::with(self.lifecycle.as_joined(now), self.activity.as_joined(now))
    }

    fn with(lifecycle: Lifecycle, activity: Tracker) -> Self {
        Self {
            lifecycle,
            activity,
            remedies: Remedies::default(),
            typing: Typing::default(),
            choosing: Choosing::default(),
            dialogs: Dialogs::default(),
        }
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    pub fn activity(&self) -> &Tracker {
        &self.activity
    }

    pub fn subject<'a>(&'a self, lasting: &Lasting, step: &'a Step) -> Subject<'a> {
        self.subject_at(lasting, step, step.now)
    }

    pub fn subject_at<'a>(&'a self, lasting: &Lasting, context: &'a Context, now: Moment) -> Subject<'a> {
        let Self { lifecycle, activity, remedies, typing, choosing, dialogs } = self;
        let (subagents, news_of_move) = (lasting.subagents.running(), lasting.conversation.news_of_move());
        Subject {
            now,
            context,
            lifecycle,
            activity,
            remedies,
            typing,
            choosing,
            dialogs,
            subagents,
            news_of_move,
            is_owed_prompt: lasting.conversation.follow_up().is_some(),
            may_retry_login: !lasting.budget.has_retried_login()
                && context.restraint().is_none()
                && context.settings().restart != Restart::Never,
        }
    }

    pub fn waits_for(&self, lasting: &Lasting) -> Vec<Awaited> {
        lasting.subagents.awaited().chain(self.activity.waits().list().iter().cloned()).collect()
    }

    /// Whether the run is up and this daemon knows how it stands. Only then is anything concluded.
    pub fn is_observed(&self, context: &Context) -> bool {
        self.lifecycle.is_up() && self.activity.display().is_seen() && context.is_linked()
    }

    /// Whether sheepdog is typing a prompt or choosing an option.
    pub fn is_typing(&self) -> bool {
        !self.typing.is_done() || !self.choosing.is_done()
    }

    /// Whether a dialog has been announced that the screen does not show yet, or the other way round, or the
    /// dialog may yet change.
    pub fn is_drawing_dialog(&self, context: &Context) -> bool {
        let display = self.activity.display();
        let awaits_hook = || self.activity.hooks().have_come() && self.dialogs.lacks_request(display);
        context.has_screen()
            && phase::question(&self.activity).is_some()
            && (display.dialog().is_none() || awaits_hook() || self.dialogs.may_be_passing(display))
    }
}

/// Observations.
impl Run {
    pub fn take_report(&mut self, report: Report, lasting: &mut Lasting, step: &mut Step) {
        match report {
            Report::Started { run, process } if run == *self.lifecycle.id() => {
                self.note_executed(process, lasting, step)
            }
            Report::Exited { run, exit, since_keys, fed, at } if run == *self.lifecycle.id() => {
                // No daemon may have seen what the last keys changed.
                if since_keys
                    .is_some_and(|since| since < SNAPSHOT_DELAY || !self.activity.display().is_seen())
                {
                    self.doubt_settings(lasting, step);
                }
                self.note_end(End::new(exit, since_keys, fed, at), lasting, step);
                if self.is_after_death(self.activity.hooks().completion_sent_at(), step) {
                    lasting.conversation.note_unfinished_work();
                }
            }
            Report::Probed { ticket, result } => {
                let wall = step.wall;
                self.consult(lasting, step, |it, run| {
                    it.detectors.probe.take_report(ticket, result, run, wall)
                });
            }
            Report::Written { ticket, refused } => {
                if self.choosing.take_report(ticket, refused.is_some(), &mut self.dialogs, step) {
                    self.activity.doubt_display();
                }
                let target = Target { lifecycle: &self.lifecycle, activity: &self.activity };
                if let Some(typed) = self.typing.take_report(ticket, refused, target, step) {
                    self.take_typed(typed, lasting, step);
                }
            }
            Report::Captured { ticket, result, traced }
                if self.remedies.note_captured(ticket, traced, step.now) =>
            {
                if result.is_ok_and(|saved| saved.dumped) {
                    lasting.detectors.probe.note_dump();
                }
                if traced && self.remedies.cancel(Change::DebuggerFound).is_some() {
                    self.reset_all("a debugger is attached, so it is left alone", lasting, step);
                }
            }
            _ => {}
        }
    }

    fn note_executed(&mut self, process: Identity, lasting: &mut Lasting, step: &mut Step) {
        if self.lifecycle.process().is_none() {
            self.note_first_news(lasting);
            step.record_start(process.pid, self.activity.startup().is_resumed());
            self.lifecycle.note_executed(process);
            lasting.last_run.set_executed(true);
            lasting.budget.note_launch();
            self.restart_clocks(lasting, step.now);
        }
    }

    /// What the last run stated is set aside once, before anything that this run states. Its first hook may
    /// overtake the keeper's report that it has started.
    fn note_first_news(&self, lasting: &mut Lasting) {
        if self.lifecycle.process().is_none() && self.activity.hooks().heard_at().is_none() {
            lasting.in_force.note_start(self.activity.startup().is_resumed());
        }
    }

    pub fn take_snapshot(
        &mut self,
        vitals: Vitals,
        reading: Option<Reading>,
        lasting: &mut Lasting,
        step: &mut Step,
    ) {
        if reading.as_ref().is_some_and(|reading| self.shows_new_question(reading, &vitals)) {
            end_wait_for_person(step);
        }
        let before = self.activity.take_vitals(vitals.clone(), step.settings(), step.now, step.wall);
        lasting.detectors.ownership.take_vitals(&vitals);
        if vitals.keys != before.keys {
            self.note_keys(lasting, step);
        }
        if before.halt == Some(Halt::Person) && vitals.halt != before.halt {
            self.remedies.forget_hindrance();
            self.restart_clocks(lasting, step.now);
        }
        if let (Some(error), None) = (&vitals.log_error, &before.log_error) {
            step.alert(Topic::Trouble, format!("some of its output could not be logged: {error}"));
        }
        let wall = step.wall;
        self.consult(lasting, step, |lasting, run| lasting.detectors.probe.take_snapshot(&before, run, wall));
        if let Some(reading) = reading {
            self.track(lasting, step, |activity, update| activity.take_reading(reading, update));
            self.follow_dialog(lasting, step);
        }
        if vitals.output != before.output {
            self.track(lasting, step, Tracker::take_raw_output);
        }
        self.read_settings(lasting, step.now);
        // No timer runs while a run is suspended, so an end that it showed just before has to be believed now.
        let is_just_suspended = vitals.halt == Some(Halt::Person) && before.halt.is_none();
        let is_disputed = self.activity.turns().settle_due().is_some();
        let is_after_hooks = self.activity.is_display_as_new_as_hooks(step.now);
        if is_just_suspended && is_disputed && is_after_hooks && self.activity.looks_busy() == Some(false) {
            self.track(lasting, step, Tracker::believe_display);
        }
    }

    fn follow_dialog(&mut self, lasting: &Lasting, step: &mut Step) {
        let is_next = self.dialogs.follow(self.activity.display(), !self.choosing.is_done(), step);
        if step.phase() != Phase::NeedsYou || self.activity.display().dialog().is_none() {
            return;
        }
        match phase::detail(&self.subject(lasting, step), Phase::NeedsYou) {
            detail if is_next => step.enter_again(detail),
            Some(detail) if self.dialogs.may_be_passing(self.activity.display()) => {
                step.reword_owed_question(detail)
            }
            _ => {}
        }
    }

    /// Whether a snapshot shows a dialog other than what the run was last seen to wait at.
    fn shows_new_question(&self, reading: &Reading, vitals: &Vitals) -> bool {
        let Some(dialog) = &reading.dialog else { return false };
        if self.activity.display().is_seen() {
            phase::question(&self.activity).is_none() && reading.failure.is_none()
        } else {
            vitals.keys != self.activity.display().vitals().keys && self.dialogs.is_unknown(dialog)
        }
    }

    /// A person has typed, and so has taken over from sheepdog.
    fn note_keys(&mut self, lasting: &mut Lasting, step: &mut Step) {
        step.note_typing();
        lasting.note_person(step.now);
        self.activity.note_keys();
        self.activity.drop_prompt_to_type();
        self.typing.call_off();
        self.typing.forget_loose_interrupt();
        self.note_takeover(lasting, step);
        self.doubt_settings(lasting, step);
    }

    /// What follows a nudge is now a person's doing, and says nothing of whether the nudge has worked.
    fn note_takeover(&mut self, lasting: &mut Lasting, step: &mut Step) {
        if self.remedies.nudges() > 0 {
            self.reset_stall("a person has taken over", lasting, step);
        }
    }

    pub fn hear(&mut self, event: CliEvent, lasting: &mut Lasting, step: &mut Step) {
        if (matches!(event.signal, Signal::TurnCompleted { .. }) && self.is_after_death(event.sent_at, step))
            || !self.activity.admit(&event, lasting.conversation.session(), step.wall)
        {
            return;
        }
        lasting.subagents.hear(&event, step);
        if step.traits().resumes_unseen && event.subagent.is_none() {
            lasting.conversation.learn_session(event.session.as_deref());
        }
        if !step.converses() {
            return;
        }
        lasting.transcript_schedule.note_activity(step.now);
        let wall = step.wall;
        self.consult(lasting, step, |lasting, run| lasting.detectors.loops.hear(&event, run, wall));
        if event.subagent.is_none() {
            if let Signal::TurnStarted { .. } | Signal::ToolStarted { .. } | Signal::ToolEnded { .. } =
                event.signal
                && !self.activity.display().is_seen()
            {
                end_wait_for_person(step);
            }
            // A screen is too weak a proof that the login works, as a CLI's own notices may pass for output.
            if let Signal::ToolStarted { .. } = event.signal {
                lasting.budget.set_retried_login(false);
            }
            self.note_first_news(lasting);
            lasting.in_force.hear(&event.settings, event.transcript.as_deref());
            // A hook may be late, so the screen has the last word on whatever it shows.
            self.read_settings(lasting, step.now);
        }
        if step.has_screen() {
            self.dialogs.hear(&event, lasting.conversation.dir().unwrap_or(&step.spec().dir));
            self.follow_dialog(lasting, step);
        }
        let had_no_question = self.activity.display().is_seen() && phase::question(&self.activity).is_none();
        self.track(lasting, step, |activity, update| activity.hear(event, update));
        if had_no_question && phase::question(&self.activity).is_some() {
            end_wait_for_person(step);
        }
    }

    /// A CLI's worker may outlive a run that was killed, see its tool killed too, and get an answer to that.
    /// A turn that it completes so was cut short.
    fn is_after_death(&self, time: Option<Timestamp>, step: &Step) -> bool {
        self.lifecycle.end().is_some_and(|end| !end.exit.is_success())
            && time.is_some_and(|at| at > self.ended_at(step) && at <= step.wall)
    }

    /// When the run began to end, or the present if it has not.
    fn ended_at(&self, step: &Step) -> Timestamp {
        let known_at = step.clocks().wall_at(self.lifecycle.ending_since().unwrap_or(step.now));
        self.lifecycle.end().and_then(|end| end.at).map_or(known_at, |at| at.min(known_at))
    }

    pub fn hear_line(&mut self, number: u64, event: CliEvent, lasting: &mut Lasting, step: &mut Step) {
        if self.activity.admit_line(number) {
            lasting.conversation.learn_session(event.session.as_deref());
            self.hear(event, lasting, step);
        }
    }

    pub fn take_last_words(&mut self, failure: Failure, lasting: &mut Lasting, step: &mut Step) {
        self.track(lasting, step, |activity, update| activity.take_last_words(failure, update));
    }

    pub fn take_transcript(&mut self, transcribed: &Transcribed, lasting: &mut Lasting, step: &mut Step) {
        self.track(lasting, step, |activity, update| activity.take_transcript(transcribed, update));
    }

    /// Takes a lock of git's that was there when the run had ended. A lock from before the run, or from a
    /// time when it was idle, is somebody else's.
    pub fn take_git_lock(&self, path: &Path, age: Duration, lasting: &mut Lasting, step: &mut Step) {
        let was_stopped = matches!(self.lifecycle.intent(), Some(Intent::Stop { .. }));
        if lasting.conversation.is_cut_short() && !was_stopped && age <= step.now - self.lifecycle.launched()
        {
            let path = path.display();
            step.alert(
                Topic::Trouble,
                format!("its run has left {path}, and git refuses to work while that is there"),
            );
            lasting.conversation.note_loss(format!(
                "A git command was killed and has left {path}. Delete that file if no git is running."
            ));
        }
    }

    fn read_settings(&self, lasting: &mut Lasting, now: Moment) {
        if self.lifecycle.end().is_none() {
            lasting.in_force.see(&self.activity.display().reading().settings, now);
        }
    }

    /// Keys at a dialog that comes before the conversation, such as the question of trust, change no setting.
    fn doubt_settings(&self, lasting: &mut Lasting, step: &mut Step) {
        let is_at_first_dialog =
            !self.activity.startup().has_opened() && self.activity.display().dialog().is_some();
        if step.has_input_box() && !is_at_first_dialog {
            lasting.report_lost_settings(step);
            lasting.in_force.note_keys();
        }
    }

    pub fn fire(&mut self, timer: RunTimer, lasting: &mut Lasting, step: &mut Step) {
        let wall = step.wall;
        match timer {
            RunTimer::Ready => self.track(lasting, step, Tracker::presume_ready),
            RunTimer::Settle => self.track(lasting, step, Tracker::believe_display),
            RunTimer::Closing => self.track(lasting, step, Tracker::finish_closing),
            RunTimer::Start => {
                self.activity.stop_waiting_for_start();
                self.consult(lasting, step, |_, run| stall::start_overdue(run));
            }
            RunTimer::Warn => self.consult(lasting, step, |lasting, run| lasting.detectors.stall.warn(run)),
            RunTimer::Stall => self.consult(lasting, step, |_, run| stall::overdue(run)),
            RunTimer::Exit => self.consult(lasting, step, |_, _| stall::exit_overdue()),
            RunTimer::Retry => {
                self.consult(lasting, step, |lasting, run| lasting.detectors.api_error.retry(run))
            }
            RunTimer::GoOn => self.consult(lasting, step, |lasting, _| lasting.detectors.limit.go_on(wall)),
            RunTimer::Reply => self.consult(lasting, step, |it, run| it.detectors.probe.time_out(run, wall)),
            RunTimer::Probe => self.send_probe(lasting, step),
            RunTimer::Capture => self.remedies.stop_waiting_for_evidence(step.now),
            RunTimer::SubagentStale => lasting.subagents.end_stale(step),
            RunTimer::Restored => lasting.report_lost_settings(step),
            RunTimer::Hooks => self.activity.do_without_hooks(),
            RunTimer::Repaint => self.repaint(lasting, step),
            RunTimer::Keeper => {
                self.lifecycle.stop_waiting_for_keeper();
                step.alert(Topic::Trouble, "its keeper has not ended the run, and is replaced");
                step.act(Action::KillKeeper);
            }
            // `advance` follows every timer, and is all that these call for.
            RunTimer::Opened | RunTimer::Mismatch | RunTimer::Hold | RunTimer::Typing | RunTimer::Close => {}
        }
    }
}

/// What people and remedies can do to a run.
impl Run {
    pub fn propose(&mut self, plan: Plan, case: Case, step: &mut Step) {
        self.remedies.propose(plan, case, step);
    }

    /// The remedy in hand has been applied, and needs neither typing nor an end of the run.
    pub fn finish_remedy(&mut self) {
        self.remedies.note_applied();
    }

    pub fn begin_typing(&mut self, text: String, purpose: Purpose, step: &Step) {
        self.typing.begin(Some(text), purpose, &self.activity, step);
    }

    pub fn interrupt(&mut self, text: Option<String>, lasting: &mut Lasting, step: &mut Step) {
        self.note_takeover(lasting, step);
        self.typing.begin_interrupt(text, &self.activity, step);
    }

    /// Begins to answer the open dialog. `sequel` is logged if that closes it.
    pub fn answer(&mut self, moves: Moves, by: Answerer, sequel: Option<Fact>, step: &Step) {
        self.typing.forget_loose_interrupt();
        let target = Target { lifecycle: &self.lifecycle, activity: &self.activity };
        self.choosing.begin(moves, by, sequel, target, &self.dialogs, step.now);
    }

    /// Interrupts the run if it is busy, and leaves it to a person.
    pub fn halt(&mut self, why: String, step: &Step) {
        self.activity.set_halted(Some(why.clone()));
        if self.activity.looks_busy() == Some(true) {
            self.typing.begin(None, Purpose::Remedy { plan: Plan::Halt, why }, &self.activity, step);
        } else {
            self.finish_remedy();
        }
    }

    pub fn check(&mut self, lasting: &mut Lasting, step: &mut Step) {
        self.consult(lasting, step, |lasting, run| lasting.detectors.probe.begin_check(run));
        if lasting.detectors.probe.has_none_out(step.settings()) {
            self.send_probe(lasting, step);
        }
    }

    fn send_probe(&self, lasting: &mut Lasting, step: &mut Step) {
        let ticket = self.order_probe(step.settings().probe.clone(), step);
        lasting.detectors.probe.note_sent(ticket, step.now, step.wall);
    }

    /// Returns the ticket.
    fn order_probe(&self, probe: Probe, step: &mut Step) -> u64 {
        let ticket = step.ticket();
        step.command(Command::Probe { ticket, run: self.lifecycle.id().clone(), probe });
        ticket
    }

    /// No answer to this probe is awaited, because a screen that stays unreadable is no sign of a freeze.
    fn repaint(&self, lasting: &mut Lasting, step: &mut Step) {
        if lasting.detectors.repaint.advance(step.now) {
            self.order_probe(Probe::Redraw, step);
        }
    }

    /// Gives every deadline its full length again, after a time in which the run could not be observed.
    pub fn restart_clocks(&mut self, lasting: &mut Lasting, now: Moment) {
        self.activity.restart_clocks(now);
        lasting.detectors.probe.restart_clock(now);
    }

    /// The keeper is in touch again.
    pub fn note_linked(&mut self, lasting: &mut Lasting, now: Moment) {
        self.restart_clocks(lasting, now);
        self.typing.note_linked(now);
    }

    pub fn trust_display(&mut self) {
        self.activity.trust_display();
    }

    /// Starts afresh with a run that has shown progress: no stall or error, no nudges spent, a full deadline.
    fn reset_stall(&mut self, why: &str, lasting: &mut Lasting, step: &mut Step) {
        self.activity.restart_stall_clock(step.now);
        self.remedies.note_progress();
        self.typing.note_progress(step.now);
        lasting.detectors.restart_waits();
        step.end_trouble(Trouble::Stalled, why);
        step.end_trouble(Trouble::Errored, why);
    }

    /// Like [`Self::reset_stall`], for any trouble and for missed probes too.
    pub fn reset_all(&mut self, why: &str, lasting: &mut Lasting, step: &mut Step) {
        self.reset_stall(why, lasting, step);
        self.restart_clocks(lasting, step.now);
        self.remedies.cancel(Change::ProbeAnswered);
        self.remedies.forget_hindrance();
        lasting.detectors.probe.forget_misses();
        step.clear_trouble(why);
    }

    /// Has the keeper end the run, unless an earlier intent stands.
    pub fn end(&mut self, intent: Intent, lasting: &mut Lasting, step: &mut Step) {
        let is_attended = self.activity.display().is_person_typing(step.settings(), step.now);
        if self.lifecycle.intend(intent, !is_attended, step.now) {
            self.wind_down(lasting, step);
            step.command(Command::End { run: self.lifecycle.id().clone() });
        }
    }

    pub fn note_end(&mut self, end: End, lasting: &mut Lasting, step: &mut Step) {
        if self.lifecycle.note_end(end, step.now) {
            let Exit { code, signal } = end.exit;
            step.record(Fact::RunExited { code, signal, ordered: self.lifecycle.intent().is_some() });
            lasting.last_run.set_exit(end.exit);
            if end.fed {
                lasting.budget.note_fed();
            }
            self.wind_down(lasting, step);
        }
    }

    /// The run's whole tree is gone, and its transcript has been read to the end.
    pub fn note_cleared(&mut self, lasting: &mut Lasting, step: &mut Step) {
        self.note_end(End::default(), lasting, step);
        let ended_at = self.ended_at(step);
        self.track(lasting, step, |activity, update| activity.settle_last_turn(ended_at, update));
    }

    /// Nobody is left to end the run, so the daemon sweeps up what remains of it.
    pub fn lose_keeper(&mut self, lasting: &mut Lasting, step: &mut Step) {
        // What `run` had piped in went with the keeper.
        let fed = step.spec().foreground.is_some() && !step.settings().terminal;
        self.note_end(End { fed, ..End::default() }, lasting, step);
        self.lifecycle.stop_waiting_for_keeper();
        step.act(Action::Sweep {
            run: self.lifecycle.id().clone(),
            process: self.lifecycle.process().cloned(),
        });
    }

    /// The run went down with the machine, and `intent` says what is to follow.
    pub fn note_reboot(&mut self, intent: Intent, now: Moment) {
        self.lifecycle.intend(intent, false, now);
    }

    /// A person has quit the CLI, which overrules a remedy that was ending it.
    pub fn note_quit(&mut self) {
        self.lifecycle.drop_remedy();
    }

    /// Drops whatever was under way for the run's sake, now that it is ending.
    fn wind_down(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let why = "the run is ending";
        self.remedies = Remedies::default();
        lasting.detectors.restart_waits();
        self.track(lasting, step, Tracker::finish_closing);
        self.activity.remember_failure(step);
        let target = Target { lifecycle: &self.lifecycle, activity: &self.activity };
        if let Some(typed) = self.typing.abandon(why, target, step) {
            self.take_typed(typed, lasting, step);
        }
        self.choosing.abandon(why, step);
        self.consult(lasting, step, |lasting, run| lasting.detectors.probe.end_check(Err(why.into()), run));
    }
}

/// Messages between the parts.
impl Run {
    /// Lets the tracker take a signal, and passes its news on.
    fn track(
        &mut self,
        lasting: &mut Lasting,
        step: &mut Step,
        take: impl FnOnce(&mut Tracker, &mut Update),
    ) {
        let mut update = Update {
            now: step.now,
            wall: step.wall,
            context: step,
            conversation: &mut lasting.conversation,
            subagents: &lasting.subagents,
            typing: &self.typing,
            was_nudged: self.remedies.nudges() > 0,
            is_ending: self.lifecycle.is_ending(),
            news: Vec::new(),
        };
        take(&mut self.activity, &mut update);
        for news in update.news {
            self.take_news(news, lasting, step);
        }
    }

    fn take_news(&mut self, news: News, lasting: &mut Lasting, step: &mut Step) {
        match news {
            News::Progress => self.reset_stall("it made progress", lasting, step),
            News::Retrying => {
                if step.trouble() == Some(Trouble::Stalled)
                    && self.remedies.cancel(Change::Progress).is_some()
                {
                    self.typing.note_progress(step.now);
                    step.clear_trouble("it is about to try again");
                }
            }
            News::RetryIsDistant(wait) => self.accept(limit::distant_retry(wait), lasting, step),
            News::ProgressToLog => step.record(Fact::Progress {}),
            News::ModelAnswered => lasting.note_model_answered(),
            News::Redirected(why) => {
                lasting.detectors.loops.forget();
                self.accept(Finding::LoopOver(why), lasting, step);
            }
            News::Interrupted => self.typing.note_interrupt(step.now),
            News::CameUp => {
                if self.remedies.cancel(Change::CameUp).is_some() {
                    end_trouble_of_last_run(step);
                }
            }
            News::TurnBegun => {
                self.typing.note_turn_begun();
                lasting.work.questions.note_work();
            }
            News::TurnEnded => {
                self.dialogs.note_turn_ended();
                if self.has_person_ended_turn(lasting) {
                    lasting.detectors.goal.note_person();
                }
                lasting.transcript_schedule.note_activity(step.now);
                if self.typing.has_loose_interrupt() {
                    lasting.conversation.take_up_interrupted_turn(step);
                    self.typing.forget_loose_interrupt();
                }
            }
            News::TurnCompleted if lasting.detectors.loops.is_last_reply_looping() => {}
            News::TurnCompleted => {
                let why = "its turn was completed";
                self.typing.call_off();
                lasting.detectors.loops.note_turn_completed(lasting.detectors.goal.is_owed());
                self.accept(Finding::LoopOver(why), lasting, step);
                self.reset_stall(why, lasting, step);
                lasting.budget.note_success();
            }
            News::DialogClosed => self.dialogs.note_closed(self.activity.display(), step),
            News::LimitResets(at) => lasting.detectors.limit.note_stated_reset(at),
        }
    }

    /// Whether the last turn was interrupted, and sheepdog had no hand in that. A refused request does it too.
    fn has_person_ended_turn(&self, lasting: &Lasting) -> bool {
        let is_sheepdogs = self.typing.has_interrupted()
            || self.typing.has_loose_interrupt()
            || self.activity.turns().halted_for().is_some()
            || self.lifecycle.is_ending()
            || lasting.work.questions.has_declined();
        !is_sheepdogs
            && lasting.conversation.last_turn().is_some_and(|turn| turn.outcome == Outcome::Interrupted)
    }

    /// Shows the run to a detector, and passes its findings on.
    fn consult(
        &mut self,
        lasting: &mut Lasting,
        step: &mut Step,
        ask: impl FnOnce(&mut Lasting, &Subject) -> Vec<Finding>,
    ) {
        let run = self.subject(lasting, step);
        for finding in ask(lasting, &run) {
            self.accept(finding, lasting, step);
        }
    }

    fn accept(&mut self, finding: Finding, lasting: &mut Lasting, step: &mut Step) {
        match finding {
            Finding::Trouble(trouble, why) => step.find_trouble(trouble, &why),
            Finding::TroubleOver(trouble, why) => step.end_trouble(trouble, why),
            Finding::ApiFault(trouble, why) => lasting.api.note_fault(trouble, why, step.now),
            Finding::Needs(plan, case) => self.remedies.propose(plan, case, step),
            Finding::Changed(change) => _ = self.remedies.cancel(change),
            Finding::Recovered(why) => self.reset_stall(&why, lasting, step),
            Finding::Excused => self.activity.restart_stall_clock(step.now),
            Finding::TypingMoot => self.typing.call_off(),
            Finding::TurnCutShort => lasting.conversation.note_unfinished_work(),
            Finding::SubagentsGone => lasting.subagents.cancel_all(step),
            Finding::LoopOver(why) => {
                self.remedies.cancel(Change::LoopOver);
                self.activity.set_halted(None);
                step.end_trouble(Trouble::Looping, why);
            }
            Finding::Limited(message) => step.owe_alert(Topic::Limited, message),
            Finding::WorthSaving(case) => self.remedies.capture(case, step),
            Finding::WorthTelling(message) => step.alert(Topic::Trouble, message),
            Finding::WorthTellingAs(topic, message) => step.alert(topic, message),
            Finding::WorthLogging(fact) => step.record(fact),
            Finding::Checked(check) => step.act(Action::Checked(check)),
            Finding::VersionWanted => step.act(Action::AskVersion),
        }
    }

    fn take_typed(&mut self, typed: Typed, lasting: &mut Lasting, step: &mut Step) {
        let (turns, has_hooks) = (self.activity.turns(), self.activity.hooks().have_come());
        match typed {
            Typed::Refused { was_interrupt } => {
                // Nothing was typed, so if the turn has been interrupted meanwhile, a person did that.
                let is_over = has_hooks && !turns.is_open() && !self.activity.is_continuing();
                if was_interrupt && is_over && turns.failure().is_none() {
                    lasting.conversation.leave_turn_to_person();
                }
                if was_interrupt {
                    self.activity.take_back_interrupt();
                }
                self.activity.doubt_display();
            }
            Typed::Remedy { plan, is_first_key } => {
                self.activity.restart_stall_clock(step.now);
                // The loop's last reply must not pass for the end of the loop once the keys are done.
                if plan == Plan::Halt {
                    self.track(lasting, step, Tracker::finish_closing);
                }
                if is_first_key {
                    self.remedies.note_first_key();
                    plan.note_begun(lasting);
                }
            }
            Typed::Opening => self.activity.drop_prompt_to_type(),
            Typed::Prompted => self.activity.expect_turn(step),
            Typed::Submitted(text) if step.converses() && is_cli_command(&text) => {
                self.activity.note_command()
            }
            // With hooks, the CLI itself tells of the prompt.
            Typed::Submitted(prompt) if !has_hooks => lasting.conversation.note_sent(prompt),
            Typed::Submitted(_) => {}
            Typed::Unheard { plan, why } => {
                self.remedies.note_unheard();
                plan.apply_without_keys(why, self, lasting, step)
            }
            Typed::FollowedUp(Ok(())) => lasting.conversation.drop_follow_up(),
            Typed::FollowedUp(Err(why)) => {
                self.remedies.note_unheard();
                Plan::Nudge.apply_without_keys(
                    format!("it could not be prompted: {why}"),
                    self,
                    lasting,
                    step,
                )
            }
            Typed::GaveUp(why) => self.activity.set_halted(Some(why)),
        }
    }
}
