//! The one owner of state, and its loop: take inputs, apply them, commit, act.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::agenda::Agenda;
use super::alerts::Attempt;
use super::backup::Backups;
use super::batch::Batch;
use super::bin::Bin;
use super::claim::Claim;
use super::clock::Clock;
use super::fleet::Publishing;
use super::orphans::Sweeper;
use super::record::Entry;
use super::verdict::LastVerdict;
use super::waiters::Waiter;
use super::{Handle, Input, log};
use crate::alerts::Outbox;
use crate::config::Config;
use crate::model::{Identity, Name};
use crate::policy::{self, Action, Agent, Now, Observation, Ruling, Slots};
use crate::protocol::api::Request;
use crate::protocol::keeper::Report;
use crate::state::home::Home;
use crate::state::spool::{self, Spool};
use crate::state::store::Store;
use crate::sys::spawn::FileLimit;

/// At most this many inputs share a commit, so that a request never waits long for its answer.
const MOST_INPUTS: usize = 256;

pub struct Core {
    pub home: Home,
    pub handle: Handle,
    pub file_limit: FileLimit,
    pub config: Config,
    /// False until `config.toml` has been read without a mistake.
    pub has_read_config: bool,
    pub listen: Option<String>,
    pub store: Store,
    pub backups: Backups,
    pub spool: Spool,
    /// Spool entries that have been listed and not yet read, the oldest last.
    pub unread: Vec<spool::Entry>,
    /// Whether the spool has been listed in this turn of the loop.
    pub has_listed: bool,
    pub bin: Bin,
    pub clock: Clock,
    pub now: Now,
    pub agents: BTreeMap<Name, Entry>,
    pub agenda: Agenda,
    pub slots: Slots,
    pub sweeper: Sweeper,
    /// The processes whose exit a task is waiting for.
    pub watched: HashSet<Identity>,
    pub waiters: Vec<Waiter>,
    pub outbox: Outbox,
    pub attempts: JoinSet<Attempt>,
    pub publishing: Option<Publishing>,
    pub batch: Batch,
    pub prune_at: Instant,
    pub stopping: bool,
    /// Dropped last, when the store has been closed.
    pub claim: Claim,
}

impl Core {
    pub async fn run(&mut self, mut inbox: mpsc::Receiver<Input>) {
        let mut inputs = Vec::new();
        loop {
            (self.now, self.has_listed) = (self.clock.read(), false);
            self.keep_home();
            self.take_some(&mut inputs);
            // An answer that rests on nothing unstored need not wait for the spool.
            if self.batch.holds_only_replies() && !self.stopping {
                self.commit();
                tokio::task::yield_now().await;
            }
            // Before any deadline: a hook that is waiting may be the progress that meets it.
            let is_caught_up = self.read_spool(&inbox).await && inputs.is_empty();
            if is_caught_up {
                self.fire_timers();
            }
            self.review_incidents();
            self.prune();
            self.commit();
            if self.stopping {
                break;
            }
            self.send_alerts();
            self.make_room_in_spool();

            let alarm = self.plan_sleep(is_caught_up);
            tokio::select! {
                biased;
                Some(Ok(attempt)) = self.attempts.join_next() => self.settle_attempt(attempt),
                _ = inbox.recv_many(&mut inputs, MOST_INPUTS) => {}
                () = sleep_until(alarm) => {}
            }
        }
        // Lets the answer to `Shutdown` out.
        tokio::task::yield_now().await;
        self.finish_attempts().await;
    }

    /// Puts back the daemon's lock and socket, or exits if the home has ceased to be this daemon's.
    pub fn keep_home(&mut self) {
        let kept = match self.store.is_at(&self.home.store()) {
            true => self.claim.mend(&self.handle),
            false => Err("the store has been deleted, moved or replaced"),
        };
        if let Err(why) = kept {
            // As abruptly as a crash: what is in the home now may be another daemon's. Sources keep what
            // is not stored, and the guard starts a daemon that opens what is there.
            log(format_args!("{why}; exiting"));
            std::process::exit(1);
        }
    }

    fn plan_sleep(&mut self, is_caught_up: bool) -> Instant {
        let deadlines = [self.agenda.next_deadline(), self.slots.next_deadline(), self.sweep_due()];
        let deadline = self.clock.plan(deadlines.into_iter().flatten().min());
        let attempt = self.outbox.next_attempt_in(self.now.wall).map(|wait| Instant::now() + wait);
        match self.batch.retry_at {
            // Nothing is decided on a deadline that could not be stored, so none is waited for.
            Some(retry) if !is_caught_up => retry,
            None if !is_caught_up => Instant::now(),
            retry => [deadline, retry, attempt].into_iter().flatten().fold(self.prune_at, Instant::min),
        }
    }

    /// Most news has the whole spool read first. So during a backlog it is left in `inputs`, and only
    /// requests are taken, which it would otherwise hold up for seconds.
    fn take_some(&mut self, inputs: &mut Vec<Input>) {
        let is_behind = !self.unread.is_empty() && self.batch.retry_at.is_none();
        let taken = inputs.extract_if(.., |input| !is_behind || matches!(input, Input::Request(..)));
        taken.for_each(|input| self.take(input));
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Request(request, reply) => {
                if request == Request::Ping {
                    self.take_alert_orders();
                }
                self.serve(request, reply);
            }
            Input::Keeper(name, message) => self.hear_keeper(&name, message),
            Input::KeeperGone(name, why) => self.lose_keeper(&name, why),
            Input::Unreachable(name, question) => self.judge_unreachable(&name, question),
            Input::Swept(name, run, leftovers) => {
                self.observe(&name, Observation::Report(Report::Cleared { run, leftovers }));
            }
            Input::Exited(process) => self.process_exited(&process),
            Input::Rouse(turn) => self.rouse_keepers(turn),
            // Every turn begins with that.
            Input::Mend => {}
            Input::Reported(name, report) => self.observe(&name, Observation::Report(report)),
            Input::Looked(purpose, candidates) => self.judge_look(purpose, candidates),
            Input::Reaped(name, processes, leftovers) => self.note_reaped(&name, &processes, leftovers),
            Input::Raised(event) => self.log_once(event),
        }
    }

    fn fire_timers(&mut self) {
        for name in self.agenda.due(self.now.at) {
            self.look_for_move(&name);
            self.change(&name, Agent::tick);
        }
        self.expire_reservations();
        self.sweep_if_due();
    }

    fn review_incidents(&mut self) {
        let concerned = self.agenda.with_outage().filter_map(|name| self.agents.get(name));
        for ruling in policy::review_incidents(concerned.map(Entry::agent), self.now.at) {
            match ruling {
                Ruling::Assign(name, role) => self.change(&name, |agent, now| agent.assign(role, now)),
                Ruling::Record(fact) => self.record(None, None, &fact),
            }
        }
    }

    pub fn observe(&mut self, name: &Name, observation: Observation) {
        if matches!(observation, Observation::Report(Report::Cleared { .. }) | Observation::Linked { .. }) {
            self.look_for_past_move(name);
        }
        let observation = self.dated(name, observation);
        self.change(name, |agent, now| agent.observe(observation, now));
    }

    /// Changes an agent, which is then stored with the next commit.
    pub fn change(&mut self, name: &Name, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        if self.apply(name, change) {
            self.batch.touch(name);
        }
    }

    /// Runs the policy and queues what it asks for. False if there is no such agent.
    pub fn apply(&mut self, name: &Name, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) -> bool {
        let house = self.config.shared_settings(self.first_sweep());
        let Some(Entry { record, last_verdict, .. }) = self.agents.get_mut(name) else {
            return false;
        };
        record.agent.set_shared_settings(house);
        let before = record.agent.fingerprint();
        let actions = change(&mut record.agent, self.now);
        self.agenda.update(name, &record.agent, self.now.at);
        if record.agent.process().is_none() {
            // It holds a descriptor.
            *last_verdict = LastVerdict::default();
        }
        if !actions.is_empty() || record.agent.fingerprint() != before {
            self.batch.touch(name);
        }
        actions.into_iter().for_each(|action| self.carry_out(name, action));
        self.review_waiters(name);
        true
    }

    /// Takes up `config.toml` as it is now. A mistake in it leaves the settings as they were.
    pub fn reload_config(&mut self) {
        match Config::load(&self.home) {
            Ok(config) => (self.config, self.has_read_config) = (config, true),
            Err(error) => log(format_args!("{error:#}")),
        }
        self.brief_publisher();
        let logged = self.slots.configure(self.config.slots.clone());
        if !logged.is_empty() {
            self.slots_changed(logged);
        }
    }
}

/// Tokio's own rounds up to the next millisecond, even when the time has passed.
async fn sleep_until(alarm: Instant) {
    match alarm <= Instant::now() {
        true => tokio::task::yield_now().await,
        false => tokio::time::sleep_until(alarm.into()).await,
    }
}
