//! One run: what has been seen of it, and where each observation goes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::choosing::Choosing;
use super::ends::{End, Intent};
use super::headless::Conclusion;
use super::ladder::Ladder;
use super::life::{Life, Step};
use super::probes::Probing;
use super::progress::Progress;
use super::requests::Requests;
use super::typing::Typing;
use super::work::Work;
use super::{Moment, Reading};
use crate::model::{Identity, Phase, RunId, Topic, Trouble};
use crate::protocol::keeper::{Halt, Report, Vitals};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub id: RunId,
    pub launched: Moment,
    /// A person's command is waiting to hear whether it could be executed.
    pub first: bool,
    pub resumed: bool,
    pub process: Option<Identity>,
    pub vitals: Vitals,
    /// Read afresh whenever the daemon reaches the keeper, so that no screen is kept in the store.
    #[serde(skip)]
    pub reading: Reading,
    /// False from the daemon's start until its first snapshot of a run that it found going.
    #[serde(skip)]
    pub is_seen: bool,
    pub output_at: Moment,
    pub keys_at: Option<Moment>,
    /// The prompt that it could not be resumed with, until that has been typed.
    pub owed_prompt: Option<String>,
    /// The number of the last JSON line that has been heard.
    pub lines_heard: u64,
    /// As a JSON line stated it, which is surer than the words of an error.
    pub limit_resets_at: Option<Timestamp>,
    pub result: Option<Conclusion>,
    pub work: Work,
    pub progress: Progress,
    pub probing: Probing,
    pub ladder: Ladder,
    pub typing: Typing,
    pub choosing: Choosing,
    #[serde(default)]
    pub requests: Requests,
    /// Its CLI has said that a person is quitting it.
    pub quit: bool,
    pub intent: Option<Intent>,
    /// Nobody had been typing when sheepdog decided to end it.
    #[serde(default)]
    pub was_alone: bool,
    pub end: Option<End>,
    /// Since when its keeper has been ending it.
    pub ending_since: Option<Moment>,
}

impl Run {
    pub fn new(id: RunId, step: &mut Step) -> Self {
        (step.life.run, step.life.executed) = (Some(id.clone()), false);
        step.life.probes.misses = 0;
        Self {
            id,
            launched: step.now,
            first: false,
            resumed: false,
            process: None,
            vitals: Vitals::default(),
            reading: Reading::default(),
            is_seen: true,
            output_at: step.now,
            keys_at: None,
            owed_prompt: None,
            lines_heard: 0,
            limit_resets_at: None,
            result: None,
            work: Work::default(),
            progress: Progress::default(),
            probing: Probing::default(),
            ladder: Ladder::default(),
            typing: Typing::default(),
            choosing: Choosing::default(),
            requests: Requests::default(),
            quit: false,
            intent: None,
            was_alone: false,
            end: None,
            ending_since: None,
        }
    }

    /// Whether it has been executed and is not on its way out.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && self.intent.is_none() && self.end.is_none()
    }

    pub fn take_report(&mut self, report: Report, step: &mut Step) {
        match report {
            Report::Started { run, process } if run == self.id && self.process.is_none() => {
                step.record_start(process.pid, self.resumed);
                (self.process, step.life.executed) = (Some(process), true);
                step.life.budget.note_launch();
                step.life.in_force.note_start(self.resumed);
                self.restart_clocks(step);
            }
            Report::Exited { run, exit, since_keys, fed } if run == self.id => {
                self.doubt_last_keys(since_keys, step);
                self.exited(End::new(exit, since_keys, fed), step);
            }
            Report::Probed { ticket, result } => self.probed(ticket, result, step),
            Report::Written { ticket, refused } => {
                self.chosen(ticket, refused.is_some(), step);
                self.written(ticket, refused, step);
            }
            Report::Captured { ticket, result, traced } => {
                self.captured(ticket, result.is_ok_and(|saved| saved.dumped), traced, step);
            }
            _ => {}
        }
    }

    pub fn take_snapshot(&mut self, vitals: Vitals, reading: Option<Reading>, step: &mut Step) {
        let before = std::mem::replace(&mut self.vitals, vitals);
        (self.is_seen, self.typing.is_informed) = (true, true);
        step.life.tether.viewers = Some(self.vitals.viewers);
        step.life.tether.released |= self.vitals.released;
        if self.vitals.keys != before.keys {
            self.keys_at = Some(step.now);
            step.life.note_typing(step.now);
            self.person_typed(step);
            self.doubt_settings(step);
        }
        if self.vitals.output != before.output {
            self.output_at = step.now;
        }
        if before.halt == Some(Halt::Person) && self.vitals.halt != before.halt {
            self.restart_clocks(step);
        }
        if let (Some(error), None) = (&self.vitals.log_error, &before.log_error) {
            step.alert(Topic::Trouble, format!("some of its output could not be logged: {error}"));
        }
        self.look_for_replies(&before, step);
        self.look_for_progress(&before, reading, step);
        self.see_settings(step);
        // No timer runs while it is suspended, so an end that it showed just before has to be believed now.
        let is_just_suspended = self.vitals.halt == Some(Halt::Person) && before.halt.is_none();
        if is_just_suspended && self.work.settle_at().is_some() && self.looks_busy() == Some(false) {
            self.settle(step);
        }
    }

    /// Gives every deadline its full length again, after a time in which the run could not be watched.
    pub fn restart_clocks(&mut self, step: &Step) {
        (self.output_at, self.work.waiting_since) = (step.now, step.now);
        self.probing.restart_clock(step.now);
    }

    /// Drops whatever was under way for the run's sake, now that it is ending.
    pub fn wind_down(&mut self, step: &mut Step) {
        (self.ladder, self.ending_since) = (Ladder::default(), Some(step.now));
        self.finish_closing(step);
        self.abandon_typing("the run is ending", step);
        self.abandon_choice("the run is ending", step);
        self.conclude_check(Err("the run is ending".into()), step);
    }

    /// Whether a dialog has been announced that its screen does not show yet, or the other way round.
    pub fn is_drawing_dialog(&self, life: &Life) -> bool {
        let has_screen = life.has_keyboard() && !life.spec.watched;
        has_screen && self.question().is_some() && (self.reading.dialog.is_none() || self.awaits_request())
    }

    /// Does whatever the present state calls for. It runs after every observation and timer.
    pub fn advance(&mut self, step: &mut Step) {
        let (was_at_keys, had_trouble) = (self.is_at_keys(), step.life.trouble.is_some());
        if self.is_up() && self.is_seen && step.life.linked {
            self.weigh_signals(step);
            self.follow_attempt(step);
            self.mind_limit(step);
            self.show_phase(step);
            self.judge_probes(step);
            self.mind_loop(step);
            self.judge_memory(step);
            self.mind_tether(step);
            self.climb(step);
            self.give_owed_prompt(step);
            self.type_on(step);
            self.choose_on(step);
        }
        self.show_phase(step);
        // Much is put off by typing or by a trouble, and nothing else may come to call for another look.
        if (was_at_keys && !self.is_at_keys()) || (had_trouble && step.life.trouble.is_none()) {
            self.advance(step);
        }
    }

    pub fn is_at_keys(&self) -> bool {
        !self.typing.is_done() || !self.choosing.is_done()
    }

    fn show_phase(&mut self, step: &mut Step) {
        let was_starting = step.life.phase == Phase::Starting;
        let Some((phase, _)) = self.phase(step.life) else { return };
        if step.enter(phase, self.detail(phase, step.life)) {
            self.work.waiting_since = step.now;
            self.ladder.warned = false;
            let is_up = self.is_up() && self.ladder.pending.is_none();
            // A loop is over only once it does something else.
            if was_starting && is_up && step.life.trouble != Some(Trouble::Looping) {
                step.clear_trouble("a new run is up");
            }
        }
    }
}
