//! The conversation that restarts carry on.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::model::{LastTurn, Outcome};
use crate::policy::definition::Definition;
use crate::policy::record::stored_as;
use crate::policy::{Opening, OpeningPrompt};
use crate::protocol::keeper::Workplace;

/// In place of the nudge, for an agent that had finished its turn.
const RESTARTED: &str = "You were restarted.";

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    session: Option<String>,
    /// Where the CLI says that it works. With a worktree flag, that is not the agent's directory.
    dir: Option<PathBuf>,
    /// Where its transcript last showed it to be, which may be a worktree that it has entered since.
    latest_dir: Option<PathBuf>,
    /// The conversation holds a message. A CLI saves nothing before that, and cannot resume.
    has_history: bool,
    /// The CLI has come up at least once with this command line.
    is_command_sound: bool,
    /// The CLI has taken the prompt that the agent was started with, which must not be given again.
    was_prompted: bool,
    /// The latest turn has not been seen through.
    is_cut_short: bool,
    /// The latest prompt, unless that is the one that the agent was started with.
    last_prompt: Option<String>,
    /// A prompt that a person gave to `start`, until a run has picked it up.
    untaken_prompt: Option<String>,
    /// Sentences on what a restart could not keep, until a prompt has told the agent.
    losses: Vec<String>,
    /// A prompt that is typed once the run is idle, such as that of a task's next round, until a turn has begun.
    follow_up: Option<String>,
    last_turn: Option<LastTurn>,
    turns_ended: u64,
    whereabouts: Whereabouts,
}

/// What the next run should do about the conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum NextRun {
    /// Carry on, with a person's prompt if there is one.
    Resume(Option<String>),
    /// Carry on, with these words in place of the nudge.
    ResumeWithAdvice(String),
    /// Give the conversation up, and hand its task over to a new one.
    WithHandover,
    /// A handover to find out whether only the conversation keeps the CLI from starting.
    Trial,
    FromScratch,
    /// Begin a task in a conversation of its own.
    Task(String),
}

impl NextRun {
    pub const RESUME: Self = Self::Resume(None);

    /// Whether the run needs nothing of the conversation so far.
    pub fn starts_over(&self) -> bool {
        matches!(self, Self::FromScratch | Self::Task(_))
    }
}

/// A person has moved the conversation out of its run, to the background of the CLI's own daemon.
///
/// The conversation goes on there, out of sheepdog's reach. What is left of the run is a viewer. A nudge
/// there would begin another conversation, and a restart would open a twin of the one that has left.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The id of the copy that goes on in the background.
    pub session: String,
    /// What the CLI's own commands call that copy.
    pub job: String,
    /// Where a person is told that the conversation has gone.
    pub place: String,
    /// The command that opens it there.
    pub open_with: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug)]
enum Whereabouts {
    InRun {
        since: Timestamp,
    },
    /// The CLI saves the copy only once something has been said in it. Until then there is only the original.
    InBackground {
        moved: Move,
        is_saved: bool,
    },
}

impl Default for Whereabouts {
    fn default() -> Self {
        Self::InRun { since: Timestamp::UNIX_EPOCH }
    }
}

stored_as!(struct Conversation => Conversation {
    session, dir, has_history, is_command_sound, was_prompted, is_cut_short, last_prompt, untaken_prompt,
    losses, follow_up, last_turn, turns_ended, whereabouts, latest_dir,
});
stored_as!(enum NextRun => NextRun {
    Resume(prompt), ResumeWithAdvice(advice), WithHandover, Trial, FromScratch, Task(prompt),
});
stored_as!(struct Move => Move { session, job, place, open_with, at });
stored_as!(enum Whereabouts => Whereabouts { InRun { since }, InBackground { moved, is_saved } });

impl Conversation {
    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    pub fn dir(&self) -> Option<&Path> {
        self.dir.as_deref()
    }

    pub fn workplace(&self, definition: &Definition) -> Workplace {
        Workplace {
            dir: self.dir().unwrap_or(&definition.spec().dir).into(),
            latest: self.latest_dir.clone(),
            since: None,
        }
    }

    pub fn was_prompted(&self) -> bool {
        self.was_prompted
    }

    pub fn turns_ended(&self) -> u64 {
        self.turns_ended
    }

    pub fn follow_up(&self) -> Option<&str> {
        self.follow_up.as_deref()
    }

    pub fn owe_follow_up(&mut self, words: String) {
        self.follow_up = Some(words);
    }

    pub fn drop_follow_up(&mut self) {
        self.follow_up = None;
    }

    /// Takes the first and the last directory of some records of the transcript. Hooks know the first better.
    pub fn note_dirs(&mut self, (first, last): (PathBuf, PathBuf), definition: &Definition) {
        if self.dir.is_none() && self.latest_dir.is_none() && first != definition.spec().dir {
            self.dir = Some(first);
        }
        self.latest_dir = Some(last);
    }

    /// The run has exited 0, which a CLI does once it has seen its prompt through.
    pub fn presume_finished(&mut self) {
        self.has_history = true;
        self.was_prompted = true;
        self.is_cut_short = false;
        self.untaken_prompt = None;
        self.follow_up = None;
    }

    pub fn has_history(&self) -> bool {
        self.has_history
    }

    pub fn is_command_sound(&self) -> bool {
        self.is_command_sound
    }

    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    pub fn last_turn(&self) -> Option<&LastTurn> {
        self.last_turn.as_ref()
    }

    pub fn last_turn_ended_at(&self) -> Option<Timestamp> {
        self.last_turn.as_ref().map(|turn| turn.ended_at)
    }

    pub fn is_known_and_saved(&self) -> bool {
        self.has_history && self.session.is_some()
    }

    pub fn can_resume(&self, definition: &Definition) -> bool {
        definition.converses() && !definition.traits().saves_nothing && self.is_known_and_saved()
    }

    /// The words that ask the agent to go on.
    pub fn nudge(&self, definition: &Definition) -> String {
        let has_only_losses = !self.is_cut_short && !self.losses.is_empty();
        let nudge = if has_only_losses { RESTARTED } else { &definition.settings().nudge };
        let nudge = self.follow_up().unwrap_or(nudge);
        let sentences: Vec<_> = [nudge].into_iter().chain(self.losses.iter().map(String::as_str)).collect();
        self.with_reminder(&sentences.join(" "), definition)
    }

    /// Adds the task to some words, for a CLI that forgets its task when it is interrupted.
    pub fn with_reminder(&self, words: &str, definition: &Definition) -> String {
        match self.last_prompt.as_deref().or(definition.first_prompt()) {
            Some(task) if definition.traits().forgets_prompt && self.follow_up.is_none() => {
                format!("{words} The task: {task}")
            }
            _ => words.into(),
        }
    }

    pub fn trust_command(&mut self) {
        self.is_command_sound = true;
    }

    pub fn doubt_command(&mut self) {
        self.is_command_sound = false;
    }

    /// For a run that sheepdog found going, which is taken to be past its first prompt.
    pub fn presume_begun(&mut self) {
        self.is_command_sound = true;
        self.was_prompted = true;
    }

    /// For a run that a person worked in unseen. A resume finds out whether the CLI saved anything.
    pub fn presume_saved(&mut self, definition: &Definition) {
        self.is_cut_short |= definition.traits().has_prompt && !self.was_prompted;
        self.has_history = true;
        self.was_prompted = true;
    }

    pub fn learn_session(&mut self, session: Option<&str>) {
        if let Some(session) = session {
            self.session = Some(session.into());
        }
    }

    pub fn forget_session(&mut self) {
        self.session = None;
    }

    pub fn note_opened(&mut self, dir: Option<PathBuf>, has_history: bool) {
        self.has_history = has_history;
        self.dir = dir.or(self.dir.take());
    }

    /// Takes a person's prompt as the task.
    pub fn note_prompt(&mut self, prompt: String) {
        self.last_prompt = Some(prompt);
    }

    /// The same for a prompt whose turn may be too short to be seen. A resume finds out whether it was saved.
    pub fn note_sent(&mut self, prompt: String) {
        self.has_history = true;
        self.note_prompt(prompt);
    }

    /// The run has taken a prompt, whether or not any source has shown the beginning of its turn.
    pub fn note_prompt_taken(&mut self, is_saved: bool) {
        self.has_history |= is_saved;
        self.was_prompted = true;
        self.untaken_prompt = None;
    }

    pub fn note_turn_begun(&mut self, is_prompt_saved: bool) {
        self.note_prompt_taken(is_prompt_saved);
        self.is_cut_short = true;
        self.follow_up = None;
        self.losses.clear();
    }

    /// The next run is told of this, even if no turn was cut short.
    pub fn note_loss(&mut self, sentence: String) {
        if !self.losses.contains(&sentence) {
            self.losses.push(sentence);
        }
    }

    /// The run's first prompt has told of them, although its hook may have been lost.
    pub fn note_losses_told(&mut self) {
        self.losses.clear();
    }

    /// Any CLI saves a turn in which the model has done something.
    pub fn note_progress(&mut self) {
        self.has_history |= self.is_cut_short;
    }

    /// A turn that a person interrupted is theirs to go on with. One that sheepdog interrupted is not over.
    pub fn note_turn_ended(&mut self, turn: LastTurn, is_sheepdog_involved: bool) {
        match turn.outcome {
            Outcome::Completed => {
                self.has_history = true;
                self.is_cut_short = false;
            }
            Outcome::Interrupted => self.is_cut_short &= is_sheepdog_involved,
            Outcome::Failed => self.is_cut_short = true,
        }
        self.last_turn = Some(turn);
        self.turns_ended += 1;
    }

    /// If the last turn was interrupted, that was sheepdog's doing, and a nudge is owed.
    pub fn take_up_interrupted_turn(&mut self, definition: &Definition) {
        if self.last_turn().is_some_and(|turn| turn.outcome == Outcome::Interrupted) {
            self.is_cut_short = true;
            self.follow_up = Some(self.nudge(definition));
        }
    }

    /// A source shows work that has not been seen through, although no turn is known to be open.
    pub fn note_unfinished_work(&mut self) {
        self.is_cut_short = true;
    }

    /// Work that no hook told of, as after a Stop hook, has come to its end.
    pub fn note_work_finished(&mut self) {
        self.is_cut_short = false;
        self.note_losses_told();
    }

    /// A person has ended the latest turn or turned away from it, so sheepdog must not take it up.
    pub fn leave_turn_to_person(&mut self) {
        self.is_cut_short = false;
    }

    pub fn moved(&self) -> Option<&Move> {
        match &self.whereabouts {
            Whereabouts::InBackground { moved, .. } => Some(moved),
            Whereabouts::InRun { .. } => None,
        }
    }

    /// What a person is told, if the conversation has moved.
    pub fn news_of_move(&self) -> Option<String> {
        let Move { place, open_with, .. } = self.moved()?;
        Some(format!(
            "its conversation has moved to {place}, where sheepdog does not supervise it; `{open_with}` opens it"
        ))
    }

    /// Ignores a move from before the run: a person has chosen to open the conversation that it left behind.
    pub fn note_move(&mut self, moved: Move) {
        if matches!(self.whereabouts, Whereabouts::InRun { since } if since <= moved.at) {
            self.whereabouts = Whereabouts::InBackground { moved, is_saved: false };
        }
    }

    pub fn note_saved_move(&mut self) {
        if let Whereabouts::InBackground { is_saved, .. } = &mut self.whereabouts {
            *is_saved = true;
        }
    }

    /// A new run takes the conversation up where the background has left it.
    pub fn bring_into_run(&mut self, now: Timestamp) {
        let earlier = std::mem::replace(&mut self.whereabouts, Whereabouts::InRun { since: now });
        if let Whereabouts::InBackground { moved, is_saved: true } = earlier {
            self.session = Some(moved.session);
            self.has_history = true;
            self.is_cut_short = false;
        }
    }

    /// Settles what a new run opens, for a CLI whose turns nothing shows. Any run that was executed is taken
    /// to have saved its conversation, and one that was given a task is asked to go on with it.
    pub fn open_unseen(
        &mut self,
        next: &NextRun,
        unused: String,
        has_run: bool,
        definition: &Definition,
    ) -> Opening {
        self.has_history |= has_run;
        match self.session.clone() {
            Some(session) if self.has_history && *next != NextRun::FromScratch => {
                let prompt = definition.traits().has_prompt.then(|| self.nudge(definition));
                Opening::Resume { session, dir: None, prompt }
            }
            _ => {
                self.session = (!definition.traits().picks_conversation).then(|| unused.clone());
                self.has_history = false;
                Opening::AsAsked { session: unused }
            }
        }
    }

    /// With no prompt, the one that the agent was started with is given again.
    fn start_over(&mut self, prompt: Option<String>) {
        self.was_prompted = prompt.is_some();
        self.last_prompt.clone_from(&prompt);
        self.untaken_prompt = prompt;
        self.is_cut_short = false;
        self.follow_up = None;
        self.losses.clear();
    }

    /// Settles what a new run opens, and whether it begins with a prompt. `session` is an unused id.
    pub fn open(&mut self, next: NextRun, session: String, definition: &Definition) -> (Opening, bool) {
        let traits = definition.traits();
        let (next, nudge) = match next {
            NextRun::ResumeWithAdvice(advice) => (NextRun::RESUME, advice),
            NextRun::Resume(prompt) => {
                self.untaken_prompt = prompt.or(self.untaken_prompt.take());
                (NextRun::Resume(self.untaken_prompt.clone()), self.nudge(definition))
            }
            next => (next, self.nudge(definition)),
        };
        // A headless CLI does nothing without a prompt.
        let has_prompt = self.untaken_prompt.is_some() || self.follow_up.is_some();
        let has_work = self.is_cut_short || has_prompt || !self.losses.is_empty();
        let must_go_on = has_work || definition.is_headless();
        let task = match next {
            _ if !definition.converses() => return (Opening::AsAsked { session }, false),
            NextRun::Resume(prompt) if self.can_resume(definition) => {
                if prompt.is_none() && traits.has_prompt && !self.was_prompted {
                    return (Opening::AsAsked { session }, true);
                }
                self.last_prompt = prompt.clone().or(self.last_prompt.take());
                let prompt = prompt.or(must_go_on.then_some(nudge));
                let is_prompted = prompt.is_some();
                let session = self.session.clone().unwrap_or(session);
                return (Opening::Resume { session, dir: self.dir.clone(), prompt }, is_prompted);
            }
            NextRun::Resume(None) if !self.was_prompted => {
                self.session = (!traits.picks_conversation).then(|| session.clone());
                return (Opening::AsAsked { session }, traits.has_prompt);
            }
            NextRun::Resume(Some(prompt)) => {
                self.last_prompt = Some(prompt.clone());
                OpeningPrompt::Given(prompt)
            }
            NextRun::Resume(None) | NextRun::ResumeWithAdvice(_) | NextRun::WithHandover | NextRun::Trial => {
                let task = self.last_prompt.as_deref().or(definition.first_prompt());
                match task.zip(self.follow_up()) {
                    Some((task, words)) => OpeningPrompt::Handover(Some(format!("{task}\n\n{words}"))),
                    None if must_go_on => OpeningPrompt::Handover(self.last_prompt.clone()),
                    None => OpeningPrompt::None,
                }
            }
            NextRun::FromScratch => {
                self.start_over(None);
                OpeningPrompt::Original
            }
            NextRun::Task(prompt) => {
                self.start_over(Some(prompt.clone()));
                OpeningPrompt::Given(prompt)
            }
        };
        self.session = (!traits.picks_new_ids).then(|| session.clone());
        self.has_history = false;
        let is_prompted =
            if task == OpeningPrompt::Original { traits.has_prompt } else { task != OpeningPrompt::None };
        (Opening::Fresh { session, dir: self.dir.clone(), task }, is_prompted)
    }
}
