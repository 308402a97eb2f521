//! One agent's account, as its events come in.

use jiff::Timestamp;

use super::episode::{Episode, Evidence};
use super::{Account, Decided, Reaped, Times, keep};
use crate::kinds::parse;
use crate::model::{AgentView, Event, Fact, Hook, LastTurn, Name, Outcome, Phase, Remedy, Task, Trouble};
use crate::policy::Signal;

pub struct Ledger {
    account: Account,
    since: Timestamp,
    until: Timestamp,
    /// Time is accounted for up to here. It never goes back, though the clock may.
    counted_to: Timestamp,
    has_phase: bool,
    was_active: bool,
    /// The latest trouble, which later events may yet bear on.
    episode: Option<Episode>,
    /// The latest evidence that no trouble has claimed.
    evidence: Option<Evidence>,
    tasks: Vec<Task>,
    /// The process of its latest run.
    pid: Option<u32>,
}

impl Ledger {
    pub fn new(name: &Name, since: Timestamp, until: Timestamp) -> Self {
        let account = Account {
            name: name.clone(),
            unnamed: false,
            needs_you: false,
            phase: Phase::Stopped,
            phase_since: since,
            detail: None,
            trouble: None,
            question: None,
            reset_at: None,
            last_turn: None,
            usage: None,
            queued: 0,
            time: Times::default(),
            decision_count: 0,
            decisions: Vec::new(),
            restarts: 0,
            trouble_count: 0,
            troubles: Vec::new(),
            reaped_count: 0,
            reaped: Vec::new(),
        };
        let (has_phase, was_active) = (false, false);
        Self {
            account,
            since,
            until,
            counted_to: since,
            has_phase,
            was_active,
            episode: None,
            evidence: None,
            tasks: Vec::new(),
            pid: None,
        }
    }

    pub fn take(&mut self, event: &Event, fact: Fact) {
        let (time, is_within) = (event.time, event.time >= self.since);
        self.was_active |= is_within;
        match fact {
            Fact::RunStarted { pid, manner, .. } => {
                self.pid = Some(pid);
                self.account.unnamed = manner.is_some_and(|manner| manner.unnamed);
            }
            Fact::TaskStarted(task) | Fact::TaskEnded(task) if is_within => self.note_task(*task),
            Fact::Decision { decision, question } if is_within => {
                self.account.decision_count += 1;
                keep(&mut self.account.decisions, Decided { time, decision, question });
            }
            Fact::Phase { phase, detail } => self.enter(phase, detail, time),
            Fact::TroubleFound { trouble, why } => {
                self.count_to(time);
                self.account.trouble = Some(trouble);
                self.amend(|episode| episode.note_more_trouble(time));
                self.file_episode();
                let episode = self.episode.insert(Episode::new(trouble, why, time, event.run.clone()));
                self.evidence.take().inspect(|evidence| _ = episode.attach_evidence(evidence));
            }
            Fact::TroubleCleared { why, .. } => {
                self.count_to(time);
                self.account.trouble = None;
                self.amend(|episode| episode.clear(time, &why));
            }
            Fact::Evidence { path, cause } => {
                let evidence = Evidence { time, run: event.run.clone(), cause, path };
                // In a crash loop, the next crash can come before this one has been written up.
                let mut episodes = self.episode.iter_mut().chain(self.account.troubles.last_mut());
                let is_claimed = episodes.any(|episode| episode.attach_evidence(&evidence));
                self.evidence = (!is_claimed).then_some(evidence);
            }
            Fact::Remedy { remedy, .. } => {
                let is_restart = matches!(remedy, Remedy::Restart | Remedy::FreshStart);
                self.account.restarts += usize::from(is_restart && is_within);
                self.amend(|episode| episode.note_remedy(remedy));
                // Another task may follow, and then the agent does not fail.
                if remedy == Remedy::GiveUp {
                    self.amend(|episode| episode.note_failure(time));
                }
            }
            // An agent that was closed for being unreachable has left nothing behind.
            Fact::OrphanReaped { pid, command } if is_within && self.pid != Some(pid) => {
                self.account.reaped_count += 1;
                keep(&mut self.account.reaped, Reaped { time, pid, command });
            }
            Fact::Progress {} => self.amend(Episode::note_progress),
            Fact::Hook(hook) => self.take_hook(*hook, time),
            _ => {}
        }
    }

    fn enter(&mut self, phase: Phase, detail: Option<String>, time: Timestamp) {
        self.count_to(time);
        self.account.phase = phase;
        self.account.phase_since = time;
        self.account.detail = detail;
        self.has_phase = true;
        match phase {
            Phase::Failed => self.amend(|episode| episode.note_failure(time)),
            Phase::Stopped => self.amend(|episode| episode.note_stop(time)),
            Phase::Done => self.amend(Episode::note_progress),
            _ => {}
        }
    }

    fn take_hook(&mut self, hook: Hook, ended_at: Timestamp) {
        let signal = parse::logged_signal(&hook);
        if matches!(signal, Signal::ToolStarted { .. } | Signal::TurnCompleted { .. }) {
            self.amend(Episode::note_progress);
        }
        let (outcome, message) = match signal {
            _ if hook.agent_id.is_some() => return,
            Signal::TurnCompleted { .. } => (Outcome::Completed, hook.message),
            Signal::TurnFailed(_) => (Outcome::Failed, hook.message.or(hook.error)),
            Signal::TurnInterrupted => (Outcome::Interrupted, None),
            _ => return,
        };
        self.account.last_turn = Some(LastTurn::new(outcome, ended_at, message));
    }

    /// Takes what only the daemon knows of an agent that still exists.
    pub fn add_current_state(&mut self, agent: &AgentView) {
        // The agent's phase began before the oldest event that is kept.
        if !self.has_phase {
            self.enter(agent.phase, None, agent.since);
            self.account.trouble = agent.trouble;
        }
        if let Some(task) = agent.task.clone().filter(|task| !task.state.is_final()) {
            self.note_task(task);
        }
        let account = &mut self.account;
        account.usage = agent.usage;
        account.queued = agent.tasks.queued;
        account.question = agent.question.clone();
        account.reset_at = agent.reset_at;
        // An agent that has ended may come without its words, which the log has too.
        let has_ended = agent.phase.is_final();
        let logged = account.last_turn.take().filter(|_| has_ended);
        account.last_turn = agent.last_turn.clone().map(|turn| {
            let logged = logged.filter(|it| it.outcome == turn.outcome).and_then(|it| it.message);
            LastTurn { message: turn.message.or(logged), ..turn }
        });
        if account.phase == agent.phase && (agent.detail.is_some() || !has_ended) {
            account.detail = agent.detail.clone();
        }
        account.needs_you = match account.phase {
            Phase::Failed => account.phase_since >= self.since,
            phase if phase.is_final() => agent.needs_you && account.phase_since >= self.since,
            phase => phase == Phase::NeedsYou || agent.needs_you,
        };
    }

    /// Replaces what was known of the task. Its id may have been another's before the agent was removed.
    pub fn note_task(&mut self, task: Task) {
        let is_same = |known: &&mut Task| known.id == task.id && known.started_at == task.started_at;
        match self.tasks.iter_mut().find(is_same) {
            // The log is read after the agents, and may know better.
            Some(known)
                if known.ended_at.is_some() && task.ended_at.is_none() && known.rounds >= task.rounds => {}
            Some(known) => *known = task,
            None => self.tasks.push(task),
        }
    }

    pub fn take_tasks(&mut self) -> Vec<Task> {
        self.tasks.sort_by_key(|task| (task.started_at.is_none(), task.started_at, task.id.number));
        std::mem::take(&mut self.tasks)
    }

    pub fn is_of_interest(&self) -> bool {
        self.was_active || !self.account.phase.is_final()
    }

    pub fn close(mut self) -> Account {
        self.count_to(self.until);
        self.file_episode();
        self.account
    }

    fn amend(&mut self, change: impl FnOnce(&mut Episode)) {
        self.episode.as_mut().map(change);
    }

    fn file_episode(&mut self) {
        if let Some(episode) =
            self.episode.take().filter(|it| it.cleared_at.is_none_or(|at| at >= self.since))
        {
            self.account.trouble_count += 1;
            keep(&mut self.account.troubles, episode);
        }
    }

    fn count_to(&mut self, time: Timestamp) {
        let time = time.min(self.until).max(self.counted_to);
        let length = time.duration_since(std::mem::replace(&mut self.counted_to, time)).unsigned_abs();
        let Account { phase, trouble, time: times, .. } = &mut self.account;
        // An agent that holds too much memory goes on working.
        let is_stuck = trouble.is_some_and(|trouble| trouble != Trouble::OverMemory);
        *match *phase {
            phase if phase.is_final() => return,
            Phase::NeedsYou => &mut times.waiting,
            Phase::Limited => &mut times.limited,
            _ if is_stuck => &mut times.stuck,
            phase if phase.is_busy() => &mut times.working,
            phase if phase.is_idle() => &mut times.idle,
            _ => &mut times.other,
        } += length;
    }
}
