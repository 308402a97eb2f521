//! One agent of a fleet, and what the daemon holds of it.

use std::time::Duration;

use sheepdog::model::Settings;
use sheepdog::policy::{Action, Agent, Moment, Now, Observation, SharedSettings};
use sheepdog::protocol::keeper::Command;
use sheepdog::protocol::keeper::Report::{Cleared, Exited};

use crate::cli::{Cli, Doing};
use crate::fault::Fault;
use crate::judge::{Judge, Promise};
use crate::keeper::Keeper;
use crate::make::Make;
use crate::world::{HOUR, MINUTE, Ms, NEVER, SECOND, World};

const HOUSE_RULES: SharedSettings = SharedSettings {
    subagent_stale: Some(Duration::from_hours(6)),
    orphan_age: Some(Duration::from_secs(90)),
    first_sweep: Moment(120_000),
    tells_of_finishing: true,
};

pub struct Member {
    pub agent: Agent,
    /// The agent as it was last committed, if it has changed since.
    stored: Option<Agent>,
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
        let (keeper, judge) = (Keeper::new(Cli::new(make), &spec), Judge::new(spec.settings.clone()));
        let mut agent = Agent::new(spec.clone(), make.traits(&spec), world.number(), world.policy_time());
        agent.set_shared_settings(HOUSE_RULES);
        let persons_patience = world.pick(&[5 * MINUTE, 30 * MINUTE, 8 * HOUR]);
        Self {
            agent,
            stored: None,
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
        self.judge.unsettled(&self.agent, &self.keeper.cli, self.has_deadline(), now)
    }

    /// When anything next happens to it.
    pub fn due(&self, world: &World) -> Ms {
        let mut due = self.keeper.due().min(self.person_due).min(self.mishap_due);
        if self.has_daemon {
            due = due.min(self.keeper.commands.due()).min(self.keeper.reports.due());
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
        if self.keeper.has_tree() && world.befalls(Fault::KeeperKilled, 12) {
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

    /// One round of the daemon's loop: the keeper, the spool, and only then the deadlines.
    fn serve(&mut self, world: &mut World) {
        while let Some(observation) = self.keeper.reports.take(world.now) {
            match observation {
                Observation::Snapshot { .. } => {
                    self.apply(world, |agent, now| agent.observe(observation, now))
                }
                Observation::Line { .. } => {
                    self.read_spool(world);
                    self.apply(world, |agent, now| agent.observe(observation, now));
                }
                Observation::KeeperLost => self.replace_keeper(observation, world),
                Observation::Linked { .. } | Observation::Report(Exited { .. } | Cleared { .. }) => {
                    self.read_spool(world);
                    self.observe(observation, world);
                }
                _ => self.observe(observation, world),
            }
        }
        self.read_spool(world);
        let now = world.policy_time().at;
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.change(world, Agent::tick);
            let sleeps = self.deadline.is_none_or(|deadline| deadline > now);
            world.require(sleeps, Promise::DaemonSleeps, format_args!("a deadline is due again"));
        }
        while let Some(action) = self.keeper.commands.take(world.now) {
            self.keeper.obey(action, &mut self.judge, world);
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

    pub fn replace_keeper(&mut self, why: Observation, world: &mut World) {
        self.keeper.is_lost = false;
        self.keeper.commands.0.clear();
        self.keeper.reports.0.clear();
        self.read_spool(world);
        self.observe(why, world);
    }

    fn observe(&mut self, observation: Observation, world: &mut World) {
        self.change(world, |agent, now| agent.observe(observation, now));
    }

    /// A person's command to start or end a run.
    pub fn order(&mut self, world: &mut World, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        self.judge.is_ordered = true;
        self.change(world, change);
        self.judge.is_ordered = false;
    }

    /// Changes the agent, and commits it.
    pub fn change(&mut self, world: &mut World, change: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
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
            if !matches!(action, Action::Record { .. } | Action::Sent(_) | Action::Checked(_)) {
                let is_remedy = matches!(action, Action::Type { .. } | Action::Keeper(Command::End { .. }));
                let is_raced = (is_remedy || matches!(action, Action::Capture { .. })) && self.race(world);
                self.keeper.commands.send(action, world);
                if let Some((arrives, _)) = self.keeper.commands.0.back_mut().filter(|_| is_raced) {
                    *arrives = world.after(20, SECOND);
                }
            }
        }
        if self.judge.is_called && self.person_due > world.now + 20 * MINUTE {
            self.person_due = world.after(5 * SECOND, 20 * MINUTE);
        }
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

    /// A new daemon reads it from the store.
    pub fn reload(&mut self, world: &mut World) {
        let stored = serde_json::to_string(self.stored.as_ref().unwrap_or(&self.agent)).unwrap();
        (self.agent, self.stored) = (serde_json::from_str(&stored).unwrap(), None);
        self.agent.set_shared_settings(HOUSE_RULES);
        self.deadline = self.agent.next_deadline(world.policy_time().at);
    }
}
