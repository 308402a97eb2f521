//! The loop. [`Daemon::turn`] is the order of one turn, and [`Daemon::commit`] is the order of a commit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::alerts::Alerts;
use super::awake::Awake;
use super::backup::Backups;
use super::claim::{self, Claim};
use super::clock::Clock;
use super::crash_point::crash_point;
use super::fleet::Publisher;
use super::input::{Asker, Handle, Input, News};
use super::intake::{Intake, Progress};
use super::keeper::{self, Connections};
use super::pruner::Pruner;
use super::recovery::{self, Recovered};
use super::requests::{self, Requests};
use super::supervisor::Supervisor;
use super::sweeper::Sweeper;
use super::{HttpServer, background, observations, transcripts, watched};
use crate::model::Topic;
use crate::policy::{self, Agent, Observation, Ruling};
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::state::store::Store;
use crate::sys::spawn::FileLimit;

/// At most this many inputs share a commit, so that a request never waits long for its answer.
const MOST_INPUTS: usize = 256;

/// Nothing says when a file descriptor comes free, so the daemon looks this often.
const DESCRIPTOR_RETRY: Duration = Duration::from_millis(100);

pub struct Daemon {
    supervisor: Supervisor,
    intake: Intake,
    connections: Connections,
    alerts: Alerts,
    sweeper: Sweeper,
    publisher: Publisher,
    backups: Backups,
    pruner: Pruner,
    awake: Awake,
    http: Box<dyn HttpServer>,
    clock: Clock,
    is_stopping: bool,
    /// Dropped last, when the store has been closed.
    claim: Claim,
}

impl Daemon {
    /// Takes over from the last daemon, and then opens the sockets.
    pub fn start(
        home: &Home,
        mut claim: Claim,
        handle: &Handle,
        mut http: Box<dyn HttpServer>,
    ) -> Result<Self> {
        let mut connections = Connections::new(home.clone(), handle.clone(), FileLimit::raise());
        let mut intake = Intake::new(home);
        let Recovered { supervisor, outbox, backups, clock } =
            recovery::recover(home, handle, &mut intake, &mut connections)?;
        claim.listen(handle).context("cannot open the daemon's socket")?;
        claim::mend_on_request(handle.clone())?;
        if let Err(error) = http.resume(&supervisor.config().daemon) {
            tracing::error!("the HTTP API is off: {error:#}");
        }
        Ok(Self {
            supervisor,
            intake,
            connections,
            alerts: Alerts::new(outbox),
            sweeper: Sweeper::default(),
            publisher: Publisher::default(),
            backups,
            pruner: Pruner::new(),
            awake: Awake::default(),
            http,
            clock,
            is_stopping: false,
            claim,
        })
    }

    /// Runs until a request stops the daemon, and gives the claim back.
    pub async fn run(mut self, mut inbox: mpsc::Receiver<Input>) -> Claim {
        let mut inputs = Vec::new();
        while let Some(alarm) = self.turn(&mut inputs, &inbox).await {
            tokio::select! {
                biased;
                Some(()) = self.alerts.settle_next_attempt() => {}
                _ = inbox.recv_many(&mut inputs, MOST_INPUTS) => {}
                () = sleep_until(alarm) => {}
            }
        }
        // Lets the answer to `Shutdown` out.
        tokio::task::yield_now().await;
        let shutdown_deadline = Alerts::shutdown_deadline();
        while let Ok(Some(())) =
            tokio::time::timeout_at(shutdown_deadline, self.alerts.settle_next_attempt()).await
        {
            self.commit();
        }
        // The publisher reads the store once its requests fail.
        drop(inbox);
        self.publisher.finish().await;
        self.claim
    }

    /// One turn of the loop. Returns when the next is due at the latest, or `None` if this was the last.
    async fn turn(&mut self, inputs: &mut Vec<Input>, inbox: &mpsc::Receiver<Input>) -> Option<Instant> {
        // 1. The time is read once, and the home must still be this daemon's.
        self.supervisor.set_now(self.clock.read());
        self.keep_home();
        if self.supervisor.config().is_outdated(self.supervisor.home()) {
            self.supervisor.reload_config();
        }

        // 2. Requests are served, so that no backlog holds them up. News goes to the intake.
        for input in inputs.drain(..) {
            self.take_input(input);
        }
        if self.supervisor.has_replies() && !self.supervisor.has_changes() && !self.is_stopping {
            // Answers that rest on nothing unstored need not wait for the spool.
            self.commit();
            tokio::task::yield_now().await;
        }

        // 3. Hooks are applied, and then the news that came after them.
        let (progress, news) = self.intake.read(&mut self.supervisor, || !inbox.is_empty()).await;
        for news in news {
            self.take_news(news);
        }

        // 4. Deadlines fire, unless a hook or news that is still waiting may be the progress that meets one.
        if progress == Progress::CaughtUp {
            self.fire_deadlines();
        }
        self.review_incidents();
        self.pruner.prune_if_due(&mut self.supervisor, &mut self.alerts);

        // 5. All of that is stored, and only then are commands and answers sent.
        self.commit();
        if self.is_stopping {
            return None;
        }
        self.alerts.send_due(&self.supervisor);
        self.awake.follow(self.supervisor.agents().keep_awake());
        self.intake.clean_spool();
        Some(self.plan_sleep(progress))
    }

    /// Puts back the daemon's lock and socket, or exits if the home has ceased to be this daemon's.
    fn keep_home(&mut self) {
        let kept = match self.supervisor.journal().is_in_place() {
            true => self.claim.mend(self.supervisor.handle()),
            false => Err("the store has been deleted, moved or replaced"),
        };
        if let Err(why) = kept {
            // As abruptly as a crash: what is in the home now may be another daemon's. Sources keep what
            // is not stored, and the guard starts a daemon that opens what is there.
            tracing::error!("{why}; exiting");
            std::process::exit(1);
        }
    }

    fn take_input(&mut self, input: Input) {
        match input {
            Input::Request(request, asker) => self.take_request(request, asker),
            Input::News(news) => self.intake.queue(news),
            Input::ContinueKeepers(round) => keeper::stopped::continue_keepers(&self.supervisor, round),
            // Every turn begins by mending.
            Input::Mend => {}
            Input::FleetAlert(event) => self.supervisor.journal_mut().add_once(event),
        }
    }

    fn take_request(&mut self, request: Request, asker: Asker) {
        match request {
            Request::Ping => self.alerts.take_orders(&mut self.supervisor),
            Request::Shutdown => self.is_stopping = true,
            _ => {}
        }
        let requests = Requests::new(&mut self.supervisor, &self.sweeper, &mut *self.http);
        if let Some(deferred) = requests.serve(request, asker) {
            self.intake.queue(deferred);
        }
    }

    fn take_news(&mut self, news: News) {
        let supervisor = &mut self.supervisor;
        match news {
            News::Keeper(name, message) => keeper::messages::take(supervisor, &name, message),
            News::KeeperGone(name, failure) => {
                self.connections.forget(&name);
                keeper::messages::take_loss(supervisor, &name, failure);
            }
            News::Unreachable(name, question) => question.answer(supervisor, &name),
            News::Reported(name, report) => {
                observations::observe(supervisor, &name, Observation::Report(report))
            }
            News::Withheld(name, withheld) => keeper::messages::take_withheld(supervisor, &name, withheld),
            News::Version(name, version) => {
                observations::observe(supervisor, &name, Observation::Version(version))
            }
            News::Surveyed(name, ticket, files) => observations::observe(
                supervisor,
                &name,
                Observation::Surveyed { ticket, files: Box::new(files) },
            ),
            News::Exited(process) => watched::take_exit(supervisor, &process),
            News::Scanned(purpose, candidates) => self.sweeper.judge(supervisor, purpose, candidates),
            News::Reaped(name, processes, leftovers) => {
                self.sweeper.note_reaped(supervisor, &name, &processes, leftovers);
            }
            News::Request(request, asker) => requests::serve_after_hooks(supervisor, request, asker),
        }
    }

    fn fire_deadlines(&mut self) {
        let supervisor = &mut self.supervisor;
        let now = supervisor.now().at;
        for name in supervisor.agents().due(now) {
            background::look_for_move(supervisor, &name);
            transcripts::look(supervisor, &name, transcripts::BYTES_PER_READ);
            supervisor.change(&name, Agent::tick);
        }
        if supervisor.slots().next_deadline().is_some_and(|deadline| deadline <= now) {
            supervisor.change_slots(|slots| Some(slots.tick(now)));
        }
        self.sweeper.sweep_if_due(supervisor);
    }

    fn review_incidents(&mut self) {
        let supervisor = &mut self.supervisor;
        for ruling in policy::review_incidents(supervisor.agents().with_outage(), supervisor.now().at) {
            match ruling {
                Ruling::Assign(name, role) => supervisor.change(&name, |agent, now| agent.assign(role, now)),
                Ruling::Record(fact) => supervisor.record(None, None, &fact),
            }
        }
    }

    /// Stores the events, the state that they caused and the commands that follow, in one transaction.
    fn commit(&mut self) {
        // 1. Alerts become letters, which belong in the same transaction.
        if self.is_stopping || self.supervisor.journal().damage().is_some() {
            self.supervisor.mark_all_changed();
        }
        self.alerts.post(&mut self.supervisor, self.http.address());

        // 2. The transaction.
        let has_changes = self.supervisor.has_changes() || !self.alerts.is_stored();
        let may_try =
            self.is_stopping || self.supervisor.journal().retry_at().is_none_or(|at| at <= Instant::now());
        let is_stored = !has_changes || (may_try && self.try_to_store());
        self.publisher.follow(&self.supervisor, has_changes);

        // 3. The sources may forget what is stored, and the backups follow it.
        let changed = self.supervisor.agents().changed();
        if is_stored {
            self.alerts.note_stored();
            self.intake.note_stored();
            for name in &changed {
                self.supervisor.agents().discard_environment_if_over(name);
                self.backups.follow(name, self.supervisor.agents().get(name), self.supervisor.now());
            }
        }

        // 4. Commands and answers go out even if nothing was stored: a full disk is when `stop` is needed most.
        // The sources keep what is not stored, and the next daemon squares its records with the keepers.
        for name in &changed {
            if let Some(entry) = self.supervisor.entry_mut(name) {
                self.connections.flush(name, entry, is_stored);
            }
        }
        self.supervisor.finish_commit(is_stored);

        if is_stored && self.supervisor.journal_mut().report_dropped_events() {
            self.commit();
        }
    }

    fn try_to_store(&mut self) -> bool {
        self.keep_home();
        crash_point("before");
        let stored = match self.supervisor.journal().damage().map(String::from) {
            Some(damage) => self.write_to_new_store(&damage),
            None => self.write().or_else(|error| match Store::is_damage(&error) {
                true => self.write_to_new_store(&format!("{error:#}")),
                false => Err(error),
            }),
        };
        crash_point("after");
        self.supervisor.journal_mut().note_attempt(&stored);
        stored.is_ok()
    }

    fn write(&mut self) -> Result<()> {
        self.supervisor.write(self.alerts.changes()?)
    }

    /// Sets a damaged store aside, and writes everything that is known to a new one.
    fn write_to_new_store(&mut self, damage: &str) -> Result<()> {
        let aside = self.supervisor.journal_mut().replace_store()?;
        crash_point("aside");
        self.supervisor.mark_all_changed();
        let message = format!("the store is damaged ({damage}); it is now {}", aside.display());
        self.supervisor.journal_mut().alert(Topic::NeedsYou, message);
        self.alerts.post(&mut self.supervisor, self.http.address());
        self.alerts.mark_all_changed();
        self.write()
    }

    fn plan_sleep(&mut self, progress: Progress) -> Instant {
        let supervisor = &self.supervisor;
        let deadlines = [
            supervisor.agents().next_deadline(),
            supervisor.slots().next_deadline(),
            self.sweeper.due(supervisor),
        ];
        let deadline = self.clock.plan(deadlines.into_iter().flatten().min());
        let retry = supervisor.journal().retry_at();
        match progress {
            Progress::Behind => Instant::now(),
            // No deadline fires until the store can be written, so none is waited for.
            Progress::WaitingForStore => retry.unwrap_or_else(Instant::now),
            Progress::WaitingForDescriptor => Instant::now() + DESCRIPTOR_RETRY,
            Progress::CaughtUp => {
                let attempt = self.alerts.next_attempt(supervisor.now().wall);
                [deadline, retry, attempt].into_iter().flatten().fold(self.pruner.due(), Instant::min)
            }
        }
    }
}

/// Tokio's own `sleep_until` rounds up to the next millisecond, even when the time has passed.
async fn sleep_until(alarm: Instant) {
    match alarm <= Instant::now() {
        true => tokio::task::yield_now().await,
        false => tokio::time::sleep_until(alarm.into()).await,
    }
}
