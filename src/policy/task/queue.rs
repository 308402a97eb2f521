//! An agent's tasks, in the order in which they were given.

use crate::model::{
    Changes, CheckResult, Fact, Kind, MOST_QUEUED, NewTask, Spec, Tally, Task, TaskCounts, TaskId, TaskState,
    text,
};
use crate::policy::record::stored_as;
use crate::policy::step::Step;

/// Of the tasks that have ended, the oldest beyond this many are forgotten. Their events remain.
const MOST_ENDED: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Queue {
    entries: Vec<Entry>,
    last_number: u32,
    /// The keys of the tasks that the agent's file listed when it was last read, so that each is queued once.
    listed: Vec<u64>,
    /// A task has failed since a person last started the agent.
    has_failure: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    task: Task,
    tally: Option<Tally>,
    /// Its key, if it comes from the agent's file.
    listed_as: Option<u64>,
    /// It had ended before a person last started the agent.
    is_past: bool,
}

stored_as!(struct Queue => Queue { entries, last_number, listed, has_failure });
stored_as!(struct Entry => QueueEntry { task, tally, listed_as, is_past });

/// Which task is to begin.
pub enum Opener {
    FirstQueued,
    /// The latest task has failed, and a person has started the agent again.
    LastFailed,
    /// A prompt that the run is given anyway, and that goes before any queued task.
    Prompt(String),
}

impl Queue {
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.entries.iter().map(|entry| &entry.task)
    }

    pub fn running(&self) -> Option<&Task> {
        self.tasks().find(|task| task.state == TaskState::Running)
    }

    /// The task that was begun last.
    pub fn latest(&self) -> Option<&Task> {
        self.running().or_else(|| self.tasks().rfind(|task| task.started_at.is_some()))
    }

    pub fn has_queued(&self) -> bool {
        self.tasks().any(|task| task.state == TaskState::Queued)
    }

    pub fn has_unfinished(&self) -> bool {
        self.tasks().any(|task| !task.state.is_final())
    }

    /// Whether each task has ended, and none has failed.
    pub fn have_all_passed(&self) -> bool {
        !self.has_failure && !self.has_unfinished()
    }

    pub fn has_failure(&self) -> bool {
        self.has_failure
    }

    pub fn counts(&self) -> TaskCounts {
        TaskCounts::of(self.present().map(|task| task.state))
    }

    /// Whether the agent ends with its last task, as one with a check does.
    pub fn ends_agent(&self) -> bool {
        let has_check = |task: &Task| task.done_when.is_some() && task.state != TaskState::Cancelled;
        self.has_failure || self.present().any(has_check)
    }

    /// What came of the tasks, once all have ended.
    pub fn summary(&self) -> String {
        let failed = self.present().rfind(|task| task.state == TaskState::Failed);
        let why = failed.and_then(|task| task.why.as_deref()).unwrap_or_default();
        match (self.counts(), failed) {
            (counts, None) if counts.total() == 1 => "its check passed".into(),
            (counts, Some(_)) if counts.total() == 1 => why.into(),
            (counts, None) => format!("of its tasks, {}", counts.describe()),
            (counts, Some(task)) => format!("of its tasks, {}; {}: {why}", counts.describe(), task.id),
        }
    }

    pub fn refusal(&self) -> Option<String> {
        (self.counts().queued >= MOST_QUEUED).then(|| format!("it has {MOST_QUEUED} tasks queued already"))
    }

    fn present(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.entries.iter().filter(|entry| !entry.is_past).map(|entry| &entry.task)
    }

    fn running_mut(&mut self) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.task.state == TaskState::Running)
    }

    pub fn add(&mut self, new: NewTask, spec: &Spec) {
        let entry = self.new_entry(new, spec);
        self.entries.push(entry);
    }

    fn new_entry(&mut self, NewTask { prompt, done_when }: NewTask, spec: &Spec) -> Entry {
        self.last_number += 1;
        let task = Task {
            id: TaskId { agent: spec.name.clone(), number: self.last_number },
            agent: spec.name.clone(),
            prompt,
            done_when: done_when.or_else(|| spec.settings.done_when.clone()),
            state: TaskState::Queued,
            rounds: 0,
            why: None,
            check: None,
            changes: None,
            usage: None,
            session_id: None,
            taken_over_by: None,
            started_at: None,
            ended_at: None,
        };
        Entry { task, tally: None, listed_as: None, is_past: false }
    }

    /// Queues the tasks that the agent's file has gained, and cancels the queued ones that it has lost. A task
    /// is known by its prompt, so a changed check applies to the task as it stands.
    pub fn follow_file(&mut self, spec: &Spec, step: &mut Step) {
        let mut keys = Vec::new();
        for (place, new) in spec.tasks.iter().enumerate() {
            let repeats = spec.tasks[..place].iter().filter(|earlier| earlier.prompt == new.prompt).count();
            let key = text::digest(format!("{repeats} {}", new.prompt));
            keys.push(key);
            if !self.listed.contains(&key) {
                let entry = Entry { listed_as: Some(key), ..self.new_entry(new.clone(), spec) };
                self.entries.push(entry);
            } else if let Some(entry) = self.entries.iter_mut().rfind(|entry| entry.listed_as == Some(key))
                && entry.may_run_again()
            {
                entry.task.done_when = new.done_when.clone().or_else(|| spec.settings.done_when.clone());
            }
        }
        let is_dropped = |entry: &Entry| entry.listed_as.is_some_and(|key| !keys.contains(&key));
        self.cancel_queued(is_dropped, "its file no longer lists it", step);
        self.listed = keys;
    }

    /// The agent's `done_when` has changed, and so has the check of each task that went by it.
    pub fn follow_check(&mut self, old: Option<&str>, new: Option<&str>) {
        for entry in
            self.entries.iter_mut().filter(|it| it.may_run_again() && it.task.done_when.as_deref() == old)
        {
            entry.task.done_when = new.map(String::from);
        }
    }

    /// Queues a copy of each task that has failed since a person last started the agent, but for the latest to
    /// begin, whose conversation can be resumed.
    pub(super) fn repeat_earlier_failures(&mut self, spec: &Spec) {
        let latest = self.latest().map(|task| task.id.number);
        let has_failed = |task: &&Task| task.state == TaskState::Failed && Some(task.id.number) != latest;
        let numbers: Vec<_> = self.present().filter(has_failed).map(|task| task.id.number).collect();
        for number in numbers.into_iter().rev() {
            self.repeat(number, spec);
        }
    }

    /// Queues a copy of a task that has ended, ahead of the others.
    pub(super) fn repeat(&mut self, number: u32, spec: &Spec) {
        let Some(Entry { task, listed_as, .. }) =
            self.entries.iter().find(|it| it.task.id.number == number).cloned()
        else {
            return;
        };
        let entry = Entry {
            listed_as,
            ..self.new_entry(NewTask { prompt: task.prompt, done_when: task.done_when }, spec)
        };
        let place = self.tasks().position(|task| task.state == TaskState::Queued);
        self.entries.insert(place.unwrap_or(self.entries.len()), entry);
    }

    pub(super) fn is_listed(&self, number: u32) -> bool {
        let is_still_listed = |entry: &Entry| entry.listed_as.is_some_and(|key| self.listed.contains(&key));
        self.entries.iter().any(|entry| entry.task.id.number == number && is_still_listed(entry))
    }

    /// A person has started the agent, so what has ended no longer decides how the agent ends.
    pub(super) fn begin_batch(&mut self) {
        self.has_failure = false;
        for entry in &mut self.entries {
            entry.is_past = entry.task.state.is_final();
        }
    }

    pub(super) fn begin(&mut self, opener: Opener, step: &mut Step) -> Option<&Task> {
        let first_queued = self.tasks().position(|task| task.state == TaskState::Queued);
        let place = match opener {
            Opener::FirstQueued => first_queued?,
            Opener::LastFailed => self.entries.iter().rposition(|entry| entry.task.started_at.is_some())?,
            Opener::Prompt(prompt) => {
                let entry = self.new_entry(NewTask { prompt, done_when: None }, step.spec());
                let place = first_queued.unwrap_or(self.entries.len());
                self.entries.insert(place, entry);
                place
            }
        };
        let Entry { task, is_past, .. } = &mut self.entries[place];
        *is_past = false;
        task.state = TaskState::Running;
        task.rounds += 1;
        task.why = None;
        task.started_at.get_or_insert(step.wall);
        task.ended_at = None;
        step.record(Fact::TaskStarted(Box::new(task.brief())));
        Some(task)
    }

    pub(super) fn count_round(&mut self) {
        if let Some(entry) = self.running_mut() {
            entry.task.rounds += 1;
        }
    }

    pub(super) fn note_check(&mut self, result: CheckResult, step: &mut Step) {
        let Some(Entry { task, .. }) = self.running_mut() else { return };
        step.record(Fact::TaskChecked {
            id: task.id.clone(),
            round: task.rounds,
            passed: result.code == Some(0),
            code: result.code,
            output: result.output.clone(),
        });
        task.check = Some(result);
    }

    pub(super) fn note_session(&mut self, session: Option<&str>) {
        if let Some(Entry { task, .. }) =
            self.running_mut().filter(|it| it.task.session_id.as_deref() != session)
        {
            task.session_id = session.map(String::from);
        }
    }

    pub(super) fn note_handover(&mut self, kind: Kind) {
        if let Some(entry) = self.running_mut() {
            entry.task.taken_over_by = Some(kind.to_string());
        }
    }

    pub(super) fn note_changes(&mut self, changes: Option<Changes>) {
        if let Some(entry) = self.running_mut() {
            entry.task.changes = changes;
        }
    }

    pub(super) fn charge(&mut self, spent: Tally) {
        if let Some(Entry { task, tally, .. }) = self.running_mut() {
            let tally = tally.get_or_insert_default();
            *tally += spent;
            task.usage = Some(tally.usage());
        }
    }

    pub(super) fn end_running(
        &mut self,
        state: TaskState,
        why: Option<String>,
        step: &mut Step,
    ) -> Option<Task> {
        let entry = self.running_mut()?;
        entry.end(state, why, step);
        let task = entry.task.clone();
        self.has_failure |= state == TaskState::Failed;
        self.forget_oldest();
        Some(task)
    }

    pub fn cancel(&mut self, number: u32, why: &str, step: &mut Step) {
        self.cancel_queued(|entry| entry.task.id.number == number, why, step);
    }

    pub(super) fn clear(&mut self, why: &str, step: &mut Step) {
        self.cancel_queued(|_| true, why, step);
        *self = Self { last_number: self.last_number, ..Self::default() };
    }

    fn cancel_queued(&mut self, is_meant: impl Fn(&Entry) -> bool, why: &str, step: &mut Step) {
        for entry in self.entries.iter_mut().filter(|it| it.task.state == TaskState::Queued && is_meant(it)) {
            entry.end(TaskState::Cancelled, Some(why.into()), step);
        }
        self.forget_oldest();
    }

    fn forget_oldest(&mut self) {
        let excess = self.tasks().filter(|task| task.state.is_final()).count().saturating_sub(MOST_ENDED);
        self.entries.extract_if(.., |entry| entry.task.state.is_final()).take(excess).for_each(drop);
    }
}

impl Entry {
    fn may_run_again(&self) -> bool {
        matches!(self.task.state, TaskState::Queued | TaskState::Running | TaskState::Failed)
    }

    fn end(&mut self, state: TaskState, why: Option<String>, step: &mut Step) {
        let ended = Task { state, why, ended_at: Some(step.wall), ..self.task.clone() };
        step.record(Fact::TaskEnded(Box::new(ended.brief())));
        // One that may be tried again keeps its whole prompt.
        self.task = if matches!(state, TaskState::Passed | TaskState::Ended) { ended.brief() } else { ended };
    }
}
