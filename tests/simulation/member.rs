//! One agent of a fleet, and what the daemon holds of it.

use std::time::Duration;

use sheepdog::model::{Settings, Size};
use sheepdog::policy::link::{Delivery, Link, News};
use sheepdog::policy::{Action, Agent, Goal, Moment, Now, Observation, SharedSettings};
use sheepdog::protocol::keeper::{Capture, Command, Input, KeeperSettings, Launch, Report, ToKeeper};

use crate::cli::{Cli, Doing};
use crate::fault::Fault;
use crate::judge::{Judge, Promise};
use crate::keeper::Keeper;
use crate::make::Make;
use crate::socket::{BUILD, Incoming, Outgoing};
use crate::world::{HOUR, MINUTE, Ms, NEVER, SECOND, World};

const SHARED_SETTINGS: SharedSettings = SharedSettings {
    subagent_stale: Some(Duration::from_hours(6)),
    orphan_age: Some(Duration::from_secs(90)),
    first_sweep: Moment(120_000),
    tells_of_finishing: true,
};

pub struct Member {
    pub agent: Agent,
    /// The agent as it was last committed, if it has changed since.
    stored: Option<Agent>,
    link: Link,
    deadline: Option<Moment>,
    pub has_daemon: bool,
    pub keeper: Keeper,
    pub judge: Judge,
    pub person_due: Ms,
    /// The longest that its person leaves it alone.
    pub persons_patience: Ms,
    pub mishap_due: Ms,
}

impl Member {
    pub fn new(index: usize, make: Make, world: &mut World) -> Self {
        world.note("truth", format_args!("is a {make:?}"));
        let spec = make.spec(index, world);
        let (keeper, judge) = (Keeper::new(Cli::new(make, world), &spec), Judge::new(&spec));
        let mut agent = Agent::new(spec.clone(), make.traits(&spec), world.number(), world.policy_time());
        agent.redefine(spec.clone(), make.traits(&spec), false, world.policy_time());
        agent.set_shared_settings(SHARED_SETTINGS);
        let persons_patience = world.pick(&[5 * MINUTE, 30 * MINUTE, 8 * HOUR]);
        Self {
            agent,
            stored: None,
            link: Link::default(),
            deadline: None,
            has_daemon: true,
            keeper,
            judge,
            person_due: world.after(persons_patience / 16, persons_patience),
            persons_patience,
            mishap_due: world.after(10 * SECOND, 30 * MINUTE),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.agent.spec().settings
    }

    pub fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn unsettled(&self, now: Ms) -> Option<String> {
        if self.agent.phase().is_final() && self.keeper.socket.has_keeper() {
            return Some("its keeper is left running".into());
        }
        self.judge.unsettled(&self.agent, &self.keeper.cli, self.has_deadline(), now)
    }

    /// When anything next happens to it.
    pub fn due(&self, world: &World) -> Ms {
        let mut due = self.keeper.due().min(self.person_due).min(self.mishap_due);
        if self.has_daemon {
            due = due.min(self.keeper.socket.outgoing.due()).min(self.keeper.socket.incoming.due());
            due = self.keeper.cli.spool.iter().fold(due, |due, sent| due.min(sent.arrives));
            due = self.deadline.map_or(due, |deadline| due.min(deadline.0 + world.uncounted));
        }
        due
    }

    pub fn wake(&mut self, world: &mut World) {
        if self.keeper.due() <= world.now {
            self.keeper.wake(&mut self.judge, world);
        }
        if self.mishap_due <= world.now {
            self.mishap_due = if world.is_calm { NEVER } else { world.after(20 * SECOND, HOUR) };
            self.suffer(world);
        }
        if self.has_daemon {
            self.serve(world);
        }
        if self.person_due <= world.now {
            self.person_acts(world);
        }
    }

    fn suffer(&mut self, world: &mut World) {
        if self.keeper.has_run() && world.befalls(Fault::KeeperKilled, 12) {
            self.keeper.die(&mut self.judge, world);
        } else if self.has_daemon && self.keeper.cli.is_alive() && world.befalls(Fault::OwnerGone, 20) {
            self.keeper.cli.is_orphaned = true;
            self.keeper.look(&mut self.judge, world);
            self.observe(Observation::OwnerGone, world);
        } else if self.keeper.cli.is_alive() {
            self.keeper.cli.suffer(world);
            self.keeper.look(&mut self.judge, world);
        }
    }

    /// One turn of the daemon's loop: the spool, the keeper's news, the deadlines, and then the commands.
    fn serve(&mut self, world: &mut World) {
        self.read_spool(world);
        while let Some(message) = self.keeper.socket.incoming.take(world.now) {
            self.take(message, world);
        }
        let now = world.policy_time().at;
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.read_transcript(world);
            self.decide(world, Agent::tick);
            let sleeps = self.deadline.is_none_or(|deadline| deadline > now);
            world.require(sleeps, Promise::DaemonSleeps, format_args!("a deadline is due again"));
        }
        self.flush(world);
        while let Some(message) = self.keeper.socket.outgoing.take(world.now) {
            self.keeper.receive(message, &mut self.judge, world);
        }
    }

    fn take(&mut self, message: Incoming, world: &mut World) {
        match message {
            Incoming::Hello(hello) => {
                let saved = self.link.save();
                if saved.keeper.as_ref() == Some(&hello.keeper) {
                    if hello.backlog.iter().any(|report| report.seq <= saved.last_report) {
                        world.count("link", "a report is repeated");
                    }
                    if saved.last_command > hello.last_command {
                        world.count("link", "a command is sent again");
                    }
                }
                self.link.greet(hello, BUILD);
            }
            Incoming::Report(report) => self.link.receive(report),
            Incoming::Shown(observation) => {
                if let Observation::Snapshot { run, reading: Some(reading), .. } = &observation
                    && reading.goal == Some(Goal::Pursued)
                    && self.agent.run_id() == Some(run)
                    && self.agent.has_process()
                    && let Some(goal) = &mut self.keeper.cli.conversation.goal
                {
                    goal.note_seen();
                }
                self.apply(world, |agent, now| agent.observe(observation, now))
            }
            Incoming::Gone => {
                if self.link.keeper().is_none() && !self.link.save().outbox.is_empty() {
                    world.count("link", "a launch never got its keeper");
                }
                self.link.lose(None, &self.agent);
            }
            Incoming::Swept(run) => {
                self.observe(Observation::Report(Report::Cleared { run, leftovers: Vec::new() }), world);
            }
        }
        while let Some(news) = self.link.next_news(&self.agent) {
            match news {
                News::Observation(observation) => self.observe(observation, world),
                News::LastWords { run, .. } => {
                    for observation in self.keeper.last_words.remove(&run).expect("a report is taken once") {
                        self.observe(observation, world);
                    }
                }
                // Every commit succeeds here and the home stays put, so the agent always knows its keeper's run.
                News::Correction(_) | News::MovedKeeperRetired => {
                    world.require(false, Promise::OneRun, format_args!("the link says {news:?}"));
                }
            }
        }
    }

    /// Sends what the link has to send after a commit.
    fn flush(&mut self, world: &mut World) {
        match self.link.flush(true) {
            Delivery::Nothing => {}
            Delivery::StartKeeper { .. } => {
                let is_raced = world.befalls(Fault::DaemonCutsOut, 10);
                world.is_daemon_doomed |= is_raced;
                self.send(Outgoing::Connect { may_start: true }, is_raced, world);
            }
            Delivery::Send { messages, withheld, .. } => {
                assert_eq!(withheld, [], "the keeper is of this release");
                for message in messages {
                    let is_remedy = matches!(
                        message,
                        ToKeeper::Command {
                            command: Command::Write { .. } | Command::End { .. } | Command::Capture { .. },
                            ..
                        }
                    );
                    let is_raced = is_remedy && self.race(world);
                    self.send(Outgoing::Message(message), is_raced, world);
                }
            }
        }
    }

    fn send(&mut self, message: Outgoing, is_raced: bool, world: &mut World) {
        let wire = &mut self.keeper.socket.outgoing;
        match is_raced {
            true => wire.0.push_back((world.after(20, SECOND), message)),
            false => wire.send(message, world),
        }
    }

    fn read_spool(&mut self, world: &mut World) {
        loop {
            let spool = &mut self.keeper.cli.spool;
            let first = (0..spool.len()).min_by_key(|index| spool[*index].arrives);
            let Some(index) = first.filter(|index| spool[*index].arrives <= world.now) else { return };
            let sent = spool.remove(index);
            self.observe(Observation::Hook { run: sent.run, heard: sent.heard }, world);
        }
    }

    fn read_transcript(&mut self, world: &mut World) {
        if self.keeper.cli.make != Make::Service {
            let is_read = self.agent.run_id() == Some(&self.keeper.cli.run);
            let read = if is_read { self.keeper.cli.process.transcript.read() } else { Default::default() };
            self.decide(world, |agent, now| agent.observe(Observation::Transcript(Box::new(read)), now));
        }
    }

    fn observe(&mut self, observation: Observation, world: &mut World) {
        if matches!(observation, Observation::Report(Report::Cleared { .. })) {
            self.read_transcript(world);
        }
        self.decide(world, |agent, now| agent.observe(observation, now));
    }

    /// A person's command that may start or end a run.
    pub fn order(&mut self, world: &mut World, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        self.judge.is_ordered = true;
        self.change(world, change);
        self.judge.is_ordered = false;
    }

    /// A whole turn of the loop for one change.
    pub fn change(&mut self, world: &mut World, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        self.decide(world, change);
        self.flush(world);
    }

    /// Changes the agent, and commits it.
    fn decide(&mut self, world: &mut World, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        let actions = change(&mut self.agent, world.policy_time());
        self.commit(world);
        self.carry_out(actions, world);
    }

    /// Changes the agent, and commits it only if the daemon would.
    fn apply(&mut self, world: &mut World, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        if self.stored.is_none()
            && [Fault::DaemonKilled, Fault::DaemonCutsOut, Fault::Reboot].iter().any(|it| world.allows(*it))
        {
            self.stored = Some(self.agent.clone());
        }
        let before = self.agent.fingerprint();
        let actions = change(&mut self.agent, world.policy_time());
        if !actions.is_empty() || self.agent.fingerprint() != before {
            self.commit(world);
        }
        self.carry_out(actions, world);
    }

    fn commit(&mut self, world: &mut World) {
        (self.stored, world.stored_clock) = (None, world.now - world.uncounted);
    }

    fn carry_out(&mut self, actions: Vec<Action>, world: &mut World) {
        self.deadline = self.agent.next_deadline(Moment(world.now - world.uncounted));
        for action in actions {
            match &action {
                Action::Record { fact, .. } => world.log(fact),
                Action::Type { stroke, .. } => world.note("policy", format_args!("Type {stroke:?}")),
                action => world.note("policy", format_args!("{action:?}")),
            }
            self.judge.see_decision(&action, &mut self.keeper.cli, world);
            self.pass_to_link(action, world);
        }
        if self.judge.is_called && self.person_due > world.now + 20 * MINUTE {
            self.person_due = world.after(5 * SECOND, 20 * MINUTE);
        }
    }

    fn pass_to_link(&mut self, action: Action, world: &mut World) {
        match action {
            Action::Keeper(command) => self.link.enqueue(command),
            Action::Launch { run, opening } => {
                self.keeper.openings.insert(run.clone(), opening);
                let launch = Launch {
                    run,
                    command: Vec::new(),
                    dir: "/".into(),
                    unset: Vec::new(),
                    set: Vec::new(),
                    listing: None,
                    terminal: self.settings().terminal.then_some(Size::DETACHED),
                    await_viewer: false,
                    watch_screen: self.settings().terminal,
                    headless: None,
                    needs_kill: false,
                    watchdog: None,
                    keeper_settings: KeeperSettings::from(self.settings()),
                };
                self.link.enqueue_launch(launch, false);
            }
            Action::Type { ticket, stroke, precondition } => {
                self.keeper.strokes.insert(ticket, stroke);
                self.link.enqueue(Command::Write { ticket, input: Input::Keys(String::new()), precondition });
            }
            Action::Capture { ticket, reason, why, dump } => {
                let capture = Capture {
                    reason: reason.into(),
                    why,
                    dump,
                    events: Vec::new(),
                    into: "/".into(),
                    kept: None,
                };
                self.link.enqueue(Command::Capture { ticket, capture });
            }
            Action::Survey { ticket, .. } => self
                .keeper
                .socket
                .incoming
                .send(Incoming::Shown(Observation::Surveyed { ticket, files: Box::default() }), world),
            Action::AskVersion => {
                self.keeper.socket.incoming.send(Incoming::Shown(Observation::Version("1".into())), world)
            }
            Action::KillKeeper if self.link.keeper().is_some() => self.keeper.die(&mut self.judge, world),
            Action::Sweep { run, .. } => self.keeper.sweep(run, world),
            Action::KillKeeper | Action::Record { .. } | Action::Sent(_) | Action::Checked(_) => {}
        }
    }

    /// For a person's `restart --refresh-env`, which also replaces the keeper.
    pub fn renew_keeper(&mut self) {
        self.link.note_new_environment();
        self.link.renew_at_next_launch();
    }

    /// Chance alone would seldom hit the moments between a decision and its effect.
    fn race(&mut self, world: &mut World) -> bool {
        let cli = &mut self.keeper.cli;
        if world.befalls(Fault::PersonCutsIn, 12) {
            self.person_due = world.after(10, SECOND);
        } else if cli.is_busy()
            && cli.process.doing != Doing::Retrying
            && world.befalls(Fault::AgentCutsIn, 6)
        {
            cli.process.due = world.after(10, SECOND);
        } else if world.befalls(Fault::DaemonCutsOut, 25) {
            world.is_daemon_doomed = true;
        } else {
            return false;
        }
        true
    }

    /// A new daemon takes over, and looks for the keeper.
    pub fn reconnect(&mut self, world: &mut World) {
        self.reload(world);
        if self.link.expects_keeper(&self.agent) || self.keeper.socket.has_keeper() {
            self.link.begin_connecting();
            self.send(Outgoing::Connect { may_start: false }, false, world);
        }
    }

    /// The first daemon after a reboot takes over.
    pub fn recover_from_reboot(&mut self, world: &mut World) {
        self.reload(world);
        self.judge.is_doomed |= !self.agent.phase().is_final();
        self.read_spool(world);
        self.link.forget_keeper();
        self.change(world, |agent, now| agent.observe(Observation::Rebooted, now));
    }

    fn reload(&mut self, world: &mut World) {
        self.keeper.lose_daemon();
        self.link = Link::restore(self.link.save());
        let stored = serde_json::to_string(self.stored.as_ref().unwrap_or(&self.agent)).unwrap();
        (self.agent, self.stored) = (serde_json::from_str(&stored).unwrap(), None);
        self.agent.set_shared_settings(SHARED_SETTINGS);
        self.deadline = self.agent.next_deadline(world.policy_time().at);
    }
}
