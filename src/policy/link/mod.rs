//! The daemon's dealings with one agent's keeper: each report is taken once, and each command but a keystroke
//! is sent until it has been applied.
//!
//! To drive a [`Link`]:
//!
//! 1. Tell it what happens on the socket, with [`Link::greet`], [`Link::receive`] and [`Link::lose`].
//! 2. Call [`Link::next_news`] until it returns `None`. Pass each piece of news to the agent, and the commands
//!    that follow to [`Link::enqueue`], before asking for the next.
//! 3. Store [`Link::save`] in the same transaction as the agent.
//! 4. Only then do what [`Link::flush`] says.

mod outbox;

use std::collections::VecDeque;

use self::outbox::Outbox;
use super::{Action, Agent, Now, Observation};
use crate::model::{Exit, Identity, RunId};
use crate::protocol::api::Stopper;
use crate::protocol::keeper::{
    CheckOutcome, Command, Hello, KeeperSettings, Launch, Line, NotStarted, Numbered, Probed, Report,
    ToKeeper,
};

#[derive(Clone, Debug, Default)]
pub struct Link {
    keeper: Option<Identity>,
    connection: Connection,
    /// The number of the keeper's latest report that has been taken.
    last_report: u64,
    outbox: Outbox,
    inbox: VecDeque<Pending>,
    /// Whether the last launch was on a terminal. A keeper serves only one of terminal and pipes.
    has_terminal: Option<bool>,
    /// The next launch is for a `run` command that has yet to attach.
    awaits_viewer: bool,
    /// The next launch is a person's restart, which replaces an outdated keeper.
    renews_keeper: bool,
    /// A keeper that runs another binary than the daemon, or predates the agent's environment.
    outdated_keeper: Option<Identity>,
    /// A keeper that was started when the home had another path.
    moved_keeper: Option<Identity>,
    /// The agent's directory holds a note that it was stopped, which stands in for a commit.
    has_stop_note: bool,
}

/// The part of a link that outlasts a daemon.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved {
    pub keeper: Option<Identity>,
    pub last_report: u64,
    pub last_command: u64,
    pub outbox: Vec<(u64, Command)>,
    /// The keeper has applied `Close`, so its exit is no loss.
    pub closing: bool,
    pub has_terminal: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Connection {
    #[default]
    Absent,
    /// The keeper is being started or connected to, and has not said hello.
    Opening,
    Open {
        /// The keeper's version of the protocol.
        version: u32,
        /// The last command, and the last acknowledgement of a report, that went out on this connection.
        sent: u64,
        acknowledged: u64,
    },
}

/// What has come in and is not yet decided on. Each is decided by how the one before has left the agent.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "each is taken in the turn that queues it")]
enum Pending {
    Report(Numbered),
    Started(RunId, Identity),
    RetireIfMoved,
    CloseIfAgentHasEnded,
    News(News),
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "most news is an observation")]
pub enum News {
    Observation(Observation),
    /// A change that is no observation.
    Correction(Correction),
    /// The end of a run's output, which only the agent's kind can read.
    LastWords {
        run: RunId,
        exit: Exit,
        lines: Vec<Line>,
        stdout: String,
        stderr: String,
    },
    /// A keeper that knows the home by its old path has been told to exit, and cannot remove its run's lock.
    MovedKeeperRetired,
}

/// Brings an agent into line with what its keeper is really doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Correction {
    /// The keeper has a run that the agent does not know of.
    TakeOver { run: RunId, process: Identity, then_stop: bool },
    /// The agent's signals cannot arrive, so it must have no deadlines.
    LoseTouch,
    /// A person's stop was noted and not stored.
    RepeatStop,
}

/// What to do after a commit.
#[derive(Debug, PartialEq)]
pub enum Delivery {
    Nothing,
    /// Connect to the keeper, and start one if there is none, for a launch or a check of this run.
    StartKeeper {
        run: RunId,
        settings: KeeperSettings,
    },
    Send {
        /// Continue the keeper first: if a stray signal has stopped it, it hears nothing.
        wakes_keeper: bool,
        messages: Vec<ToKeeper>,
        withheld: Vec<Withheld>,
    },
}

/// What takes the place of a command that the keeper is too old for, and would drop without a word.
#[derive(Debug, PartialEq)]
pub enum Withheld {
    /// The agent waits for a report on the command. This one says that it failed.
    Report(Report),
    /// The command has no report, so a person is told this.
    Alert(String),
}

/// What to do about a keeper that runs and has no socket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreachable {
    LeaveRunAlone,
    EndRunAndKeeper,
}

impl Link {
    pub fn restore(
        Saved { keeper, last_report, last_command, outbox, closing, has_terminal }: Saved,
    ) -> Self {
        let outbox = Outbox::new(outbox, last_command, closing);
        Self { keeper, last_report, outbox, has_terminal, ..Self::default() }
    }

    pub fn save(&self) -> Saved {
        Saved {
            keeper: self.keeper.clone(),
            last_report: self.last_report,
            last_command: self.outbox.last_id(),
            outbox: self.outbox.commands().to_vec(),
            closing: self.outbox.has_applied_close(),
            has_terminal: self.has_terminal,
        }
    }

    pub fn keeper(&self) -> Option<&Identity> {
        self.keeper.as_ref()
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.connection, Connection::Absent)
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.connection, Connection::Opening)
    }

    /// Whether the keeper is connected and can take a viewer.
    pub fn is_ready(&self) -> bool {
        matches!(self.connection, Connection::Open { .. }) && !self.is_closing()
    }

    /// Whether the keeper has been told to exit, or is about to be.
    pub fn is_closing(&self) -> bool {
        self.outbox.is_closing()
    }

    pub fn has_applied_close(&self) -> bool {
        self.outbox.has_applied_close()
    }

    // A new daemon.

    /// An earlier daemon may have given out ids that it could not store. `id` must be above all of those.
    pub fn skip_ids_to(&mut self, id: u64) {
        self.outbox.skip_ids_to(id);
    }

    /// Whether the records give a new daemon reason to look for a keeper.
    pub fn expects_keeper(&self, agent: &Agent) -> bool {
        self.keeper.is_some() || !agent.phase().is_final()
    }

    pub fn begin_connecting(&mut self) {
        self.connection = Connection::Opening;
    }

    /// For a keeper that cannot exist any more, or is another home's.
    pub fn forget_keeper(&mut self) {
        self.keeper = None;
        self.outbox.clear();
    }

    /// The run's hooks go to the home's old path, and the keeper could not find the files for another run. So
    /// the run goes on without deadlines, and the keeper is closed when it has no run.
    pub fn note_moved(&mut self, keeper: Identity, has_run: bool) {
        self.moved_keeper = Some(keeper);
        if !has_run {
            self.inbox.push_back(Pending::RetireIfMoved);
        }
    }

    // From the keeper.

    /// `own_build` names the daemon's binary, as the hello names the keeper's.
    pub fn greet(&mut self, hello: Hello, own_build: &str) {
        if self.is_absent() {
            return;
        }
        let Hello { version, build, keeper, last_command, backlog, run } = hello;
        self.connection = Connection::Open { version, sent: 0, acknowledged: 0 };
        if build != own_build {
            self.outdated_keeper = Some(keeper.clone());
        }
        if self.keeper.as_ref() != Some(&keeper) {
            self.keeper = Some(keeper);
            self.last_report = 0;
            self.outbox.renumber_from(last_command);
        }
        self.outbox.skip_ids_to(last_command);

        let has_run = run.is_some();
        self.inbox.extend(backlog.into_iter().map(Pending::Report));
        // A keystroke that never arrived is judged anew, on what the run is doing by now. If it did arrive, the
        // backlog has answered its ticket, and this second report is ignored.
        for ticket in self.outbox.take_writes() {
            let refused = Some("the daemon lost touch with its keeper".into());
            self.tell(News::Observation(Observation::Report(Report::Written { ticket, refused })));
        }
        if !has_run {
            self.inbox.push_back(Pending::RetireIfMoved);
        }
        self.tell(News::Observation(Observation::Linked { run }));
        if has_run && self.has_moved_keeper() {
            self.tell(News::Correction(Correction::LoseTouch));
        }
        self.inbox.push_back(Pending::CloseIfAgentHasEnded);
    }

    pub fn receive(&mut self, report: Numbered) {
        self.inbox.push_back(Pending::Report(report));
    }

    /// There is no keeper any more. `failure` says why, if one was to be started and could not be.
    pub fn lose(&mut self, failure: Option<String>, agent: &Agent) {
        let had_keeper = self.keeper.take().is_some();
        self.connection = Connection::Absent;
        match (failure, agent.run_id()) {
            (None, _) if self.is_closing() => self.outbox.keep_for_next_keeper(),
            (Some(why), Some(run)) => {
                let report = match self.outbox.first_needing_keeper() {
                    Some(Command::Check(order)) => {
                        Report::Checked { ticket: order.ticket, outcome: CheckOutcome::NotRun(why) }
                    }
                    _ => Report::NotStarted { run: run.clone(), cause: NotStarted::passing(125, why) },
                };
                self.outbox.clear();
                self.tell(News::Observation(Observation::Report(report)));
            }
            // The last daemon ended between deciding on a launch and starting a keeper for it.
            _ if !had_keeper && self.outbox.first_needing_keeper().is_some() => {}
            _ => {
                self.outbox.clear();
                self.tell(News::Observation(Observation::KeeperLost));
            }
        }
    }

    /// The keeper runs and has no socket. `unreported` is a run that it has started with no way to say so.
    pub fn lose_socket(&mut self, unreported: Option<(RunId, Identity)>) {
        self.tell(News::Correction(Correction::LoseTouch));
        if let Some((run, process)) = unreported {
            self.inbox.push_back(Pending::Started(run, process));
        }
    }

    pub fn next_news(&mut self, agent: &Agent) -> Option<News> {
        loop {
            // An idle agent keeps no room for news.
            if self.inbox.is_empty() {
                self.inbox.shrink_to_fit();
            }
            let news = match self.inbox.pop_front()? {
                Pending::News(news) => Some(news),
                Pending::Report(report) => self.take_report(report),
                Pending::Started(run, process) => Some(self.take_start(run, process, agent)),
                Pending::RetireIfMoved if self.has_moved_keeper() => {
                    self.outbox.close();
                    Some(News::MovedKeeperRetired)
                }
                Pending::CloseIfAgentHasEnded if agent.phase().is_final() => {
                    self.outbox.close();
                    None
                }
                Pending::RetireIfMoved | Pending::CloseIfAgentHasEnded => None,
            };
            if news.is_some() {
                return news;
            }
        }
    }

    fn take_report(&mut self, Numbered { seq, report }: Numbered) -> Option<News> {
        if seq <= self.last_report {
            return None;
        }
        self.last_report = seq;
        match report {
            Report::LastWords { run, exit, lines, stdout, stderr } => {
                return Some(News::LastWords { run, exit, lines, stdout, stderr });
            }
            Report::Started { run, process } => {
                self.inbox.push_front(Pending::Started(run, process));
                return None;
            }
            // The keeper is retired first, so that the launch which may follow is for the next one.
            Report::Cleared { .. } => {
                self.inbox.push_front(Pending::News(News::Observation(Observation::Report(report))));
                self.inbox.push_front(Pending::RetireIfMoved);
                return None;
            }
            Report::Applied { id } => self.outbox.note_applied(id),
            Report::NotStarted { ref run, .. } => self.outbox.cancel_launch(run),
            Report::Exited { .. }
            | Report::Probed { .. }
            | Report::Written { .. }
            | Report::Captured { .. }
            | Report::Checked { .. } => {}
        }
        Some(News::Observation(Observation::Report(report)))
    }

    /// After a time in which nothing could be stored, a new daemon decides again on the same reports. The run
    /// that the keeper started then stands, whatever has been decided now.
    fn take_start(&mut self, run: RunId, process: Identity, agent: &Agent) -> News {
        self.outbox.cancel_launches_and_closes();
        let started = Report::Started { run: run.clone(), process: process.clone() };
        let started = News::Observation(Observation::Report(started));
        if agent.run_id() == Some(&run) {
            return started;
        }
        self.inbox.push_front(Pending::News(started));
        News::Correction(Correction::TakeOver { run, process, then_stop: self.has_stop_note })
    }

    fn tell(&mut self, news: News) {
        self.inbox.push_back(Pending::News(news));
    }

    fn has_moved_keeper(&self) -> bool {
        self.moved_keeper.is_some() && self.moved_keeper == self.keeper
    }

    // To the keeper.

    /// Queues a command, if there is a keeper or if one will be started for a launch or a check.
    pub fn enqueue(&mut self, command: Command) {
        if !self.is_absent()
            || self.outbox.first_needing_keeper().is_some()
            || command.needs_keeper().is_some()
        {
            self.outbox.push(command);
        }
    }

    /// Queues a launch, after a `Close` if the keeper has to be replaced, which is possible only between two
    /// runs. With `pipes_to_viewer`, the run's output goes to the pipes of a `run` command.
    pub fn enqueue_launch(&mut self, mut launch: Launch, pipes_to_viewer: bool) {
        // Such a command has to find a new keeper before any output is lost.
        launch.await_viewer =
            std::mem::take(&mut self.awaits_viewer) || (pipes_to_viewer && self.is_absent());
        let has_terminal = launch.terminal.is_some();
        let changes_mode = self.has_terminal.replace(has_terminal).is_some_and(|had| had != has_terminal);
        let may_renew = std::mem::take(&mut self.renews_keeper) && !pipes_to_viewer;
        let command = Command::Launch(Box::new(launch));
        let is_unfit = match self.connection {
            Connection::Open { version, .. } => {
                (may_renew && self.outdated_keeper == self.keeper) || command.first_version() > version
            }
            // Only its hello would tell whether it is outdated, and a keeper without a run is cheap to replace.
            Connection::Opening => may_renew,
            Connection::Absent => false,
        };
        if (is_unfit || changes_mode) && self.keeper.is_some() {
            self.outbox.close();
        }
        self.outbox.push(command);
    }

    /// Says whether the next launch waits for a `run` command to attach.
    pub fn await_viewer(&mut self, awaits: bool) {
        self.awaits_viewer = awaits;
    }

    /// Has the next launch replace the keeper, if that is outdated.
    pub fn renew_at_next_launch(&mut self) {
        self.renews_keeper = true;
    }

    /// A keeper has the confinements of the daemon that started it, which a new environment may not have.
    pub fn note_new_environment(&mut self) {
        self.outdated_keeper = self.keeper.clone();
    }

    /// Commands go out even if the commit failed, but only `is_stored` lets the keeper forget its reports.
    pub fn flush(&mut self, is_stored: bool) -> Delivery {
        match &mut self.connection {
            Connection::Absent => {
                let Some((run, settings)) =
                    self.outbox.first_needing_keeper().and_then(Command::needs_keeper)
                else {
                    return Delivery::Nothing;
                };
                self.connection = Connection::Opening;
                Delivery::StartKeeper { run: run.clone(), settings: settings.clone() }
            }
            Connection::Opening => {
                Delivery::Send { wakes_keeper: true, messages: Vec::new(), withheld: Vec::new() }
            }
            Connection::Open { version, sent, acknowledged, .. } => {
                let unknown = self.outbox.take_unknown_to(*version);
                let withheld = unknown.into_iter().map(|command| withhold(command, *version)).collect();
                let unsent = self.outbox.commands().iter().filter(|(id, _)| id > sent).cloned();
                let mut messages: Vec<_> =
                    unsent.map(|(id, command)| ToKeeper::Command { id, command }).collect();
                let wakes_keeper = *sent < self.outbox.last_id();
                *sent = self.outbox.last_id();
                if is_stored && self.last_report > *acknowledged {
                    *acknowledged = self.last_report;
                    messages.push(ToKeeper::Stored { seq: self.last_report });
                }
                Delivery::Send { wakes_keeper, messages, withheld }
            }
        }
    }

    // The note of a stop.

    pub fn has_stop_note(&self) -> bool {
        self.has_stop_note
    }

    pub fn set_stop_note(&mut self, exists: bool) {
        self.has_stop_note = exists;
    }

    /// Whether the note should exist after a commit. Without it, the next daemon would take a stop that is not
    /// stored for a crash. It also stays until the hello, which may tell of a later run that the stop was for.
    pub fn needs_stop_note(&self, agent: &Agent, is_stored: bool) -> bool {
        let is_in_doubt = !is_stored || (self.has_stop_note && self.is_opening());
        is_in_doubt && agent.is_to_stay_stopped()
    }
}

impl Correction {
    /// A takeover and its stop are one change, or a `stop` that is waiting would return in between.
    pub fn apply(self, agent: &mut Agent, now: Now) -> Vec<Action> {
        match self {
            Self::TakeOver { run, process, then_stop } => {
                let mut actions = agent.take_over(run, process, now);
                if then_stop {
                    actions.extend(Self::RepeatStop.apply(agent, now));
                }
                actions
            }
            Self::LoseTouch => agent.lose_touch(now),
            Self::RepeatStop if agent.is_to_stay_stopped() => Vec::new(),
            Self::RepeatStop => agent.stop(Stopper::Person, now),
        }
    }
}

impl Unreachable {
    /// A missing socket is no reason to end a run. The keeper is ended once its run is over, or is to be.
    pub fn judge(agent: &Agent, is_process_alive: bool) -> Self {
        if agent.has_process() && is_process_alive { Self::LeaveRunAlone } else { Self::EndRunAndKeeper }
    }
}

fn withhold(command: Command, version: u32) -> Withheld {
    let needed = command.first_version();
    let why = format!("its keeper is too old (protocol {version}, and this needs {needed})");
    let not_done =
        |what: &str| Withheld::Alert(format!("{what}, because {why}; `sheepdog restart` replaces it"));
    match command {
        Command::Launch(launch) => {
            Withheld::Report(Report::NotStarted { run: launch.run, cause: NotStarted::passing(125, why) })
        }
        Command::Probe { ticket, .. } => {
            Withheld::Report(Report::Probed { ticket, result: Probed::NotSent(why) })
        }
        Command::Write { ticket, .. } => Withheld::Report(Report::Written { ticket, refused: Some(why) }),
        Command::Capture { ticket, .. } => {
            Withheld::Report(Report::Captured { ticket, result: Err(why), traced: false })
        }
        Command::Check(order) => {
            let outcome = CheckOutcome::NotRun(format!("{why}; `sheepdog restart` replaces it"));
            Withheld::Report(Report::Checked { ticket: order.ticket, outcome })
        }
        Command::CancelCheck => not_done("its check was not cancelled"),
        Command::Configure(_) => not_done("its new settings are not all in force"),
        Command::End { .. } => not_done("its run was not ended"),
        Command::Continue { .. } => not_done("its run was not continued"),
        Command::Notice(_) => not_done("its terminal was not shown a notice"),
        Command::Close(_) => not_done("its keeper was not closed"),
    }
}
