//! One seed: a fleet on one machine, through a time of faults and then a calm.

use sheepdog::model::Fact;
use sheepdog::policy::{Ruling, review_incidents};

use crate::fault::Fault;
use crate::judge::{FRESH_EVIDENCE, Promise};
use crate::make::Make;
use crate::member::Member;
use crate::world::{HOUR, MINUTE, Ms, NEVER, SECOND, World};

/// How long a fleet may take to settle. A task can take half of it.
const CALM: Ms = 30 * HOUR;

/// Why there is no daemon at work.
#[derive(Clone, Copy, PartialEq)]
enum Absence {
    Starved { since: Ms },
    Killed,
    Rebooted,
}

pub struct Fleet {
    pub world: World,
    pub members: Vec<Member>,
    /// With the moment at which it ends.
    absence: Option<(Absence, Ms)>,
    upset_due: Ms,
    open_incidents: u32,
}

impl Fleet {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut world = World::new(seed, is_traced);
        let (size, usual) = (world.pick(&[1, 1, 1, 2, 3, 5]), Make::draw(&mut world));
        let enrol = |index| {
            world.subject = Some(index);
            let make = if world.one_in(5) { Make::draw(&mut world) } else { usual };
            let mut member = Member::new(index, make, &mut world);
            member.start(&mut world);
            member
        };
        let members = (0..size).map(enrol).collect();
        Self { upset_due: world.after(SECOND, 10 * MINUTE), world, members, absence: None, open_incidents: 0 }
    }

    pub fn run(&mut self) {
        let calm_at = self.world.after(15 * MINUTE, HOUR);
        while self.step(calm_at) {}
        self.world.now = self.world.now.max(calm_at);
        (self.world.is_calm, self.world.subject, self.upset_due) = (true, None, NEVER);
        self.world.note("", format_args!("faults stop"));
        while !self.is_settled() && self.step(calm_at + CALM) {}

        let world = &mut self.world;
        world.subject = None;
        for member in &self.members {
            world.note("policy", format_args!("{:?}", member.agent.explain(world.policy_time().at)));
        }
        for (index, member) in self.members.iter().enumerate() {
            world.subject = Some(index);
            let complaint = member.unsettled(world.now).unwrap_or_default();
            world.require(complaint.is_empty(), Promise::EverythingSettles, format_args!("{complaint}"));
        }
        world.subject = None;
        let is_closed = self.open_incidents == 0;
        world.require(is_closed, Promise::EverythingSettles, format_args!("an incident is left open"));
    }

    /// Probes go on for ever, so an end is not simply when nothing is due.
    fn is_settled(&self) -> bool {
        let is_quiet = |member: &Member| member.person_due == NEVER && member.keeper.is_at_rest();
        self.absence.is_none()
            && self.open_incidents == 0
            && self.members.iter().all(is_quiet)
            && self.members.iter().all(|member| member.unsettled(self.world.now).is_none())
    }

    /// Jumps to whatever comes next. False if nothing does before `end`, or a promise is broken.
    fn step(&mut self, end: Ms) -> bool {
        let (mut due, mut subject) = (self.absence.map_or(self.upset_due, |(_, until)| until), None);
        for (index, member) in self.members.iter().enumerate() {
            let members_due = member.due(&self.world);
            if members_due < due {
                (due, subject) = (members_due, Some(index));
            }
        }
        if due > end || self.world.breach.is_some() {
            return false;
        }
        (self.world.now, self.world.subject) = (self.world.now.max(due), subject);
        match (subject, self.absence) {
            (Some(index), _) => self.members[index].wake(&mut self.world),
            (None, Some((absence, _))) => self.bring_daemon_back(absence),
            (None, None) => self.upset(),
        }
        if self.absence.is_none() && self.members.len() > 2 {
            self.review_incidents();
        }
        if std::mem::take(&mut self.world.is_daemon_doomed) && self.absence.is_none() {
            let until = self.world.after(SECOND, 2 * MINUTE);
            self.lose_daemon(Absence::Killed, until);
        }
        true
    }

    fn review_incidents(&mut self) {
        let world = &mut self.world;
        let agents = self.members.iter().map(|member| &member.agent);
        for ruling in review_incidents(agents, world.policy_time().at) {
            match ruling {
                Ruling::Assign(name, role) => {
                    let index = self.members.iter().position(|it| it.agent.spec().name == name).unwrap();
                    world.subject = Some(index);
                    world.note("policy", format_args!("its role is {role:?}"));
                    self.members[index].change(world, |agent, now| agent.assign(role, now));
                }
                Ruling::Record(fact) => {
                    world.subject = None;
                    world.log(&fact);
                    self.open_incidents += u32::from(matches!(fact, Fact::IncidentOpened { .. }));
                    if matches!(fact, Fact::IncidentClosed { .. }) {
                        world.require(
                            self.open_incidents > 0,
                            Promise::ToldOnce,
                            format_args!("none is open"),
                        );
                        self.open_incidents = self.open_incidents.saturating_sub(1);
                    }
                }
            }
        }
    }

    /// Something happens to the API, the daemon or the machine.
    fn upset(&mut self) {
        let world = &mut self.world;
        self.upset_due = world.after(20 * SECOND, 20 * MINUTE);
        let (soon, late) = (world.after(SECOND, 20 * MINUTE), world.after(MINUTE, 3 * HOUR));
        match world.below(10) {
            0 if world.befalls(Fault::ApiDown, 1) => world.api.down_until = late + world.suspended,
            1 if world.befalls(Fault::ApiHung, 1) => world.api.hung_until = soon + world.suspended,
            2 if world.api.limited_until == 0 && world.befalls(Fault::UsageLimit, 1) => {
                let reset = late + world.suspended;
                world.api.stated_reset = (!world.one_in(4)).then_some(reset);
                world.api.limited_until = reset + if world.befalls(Fault::WrongReset, 3) { HOUR } else { 0 };
            }
            3 | 4 if world.befalls(Fault::DaemonKilled, 1) => self.lose_daemon(Absence::Killed, soon),
            5 if world.befalls(Fault::DaemonStarved, 1) => {
                let since = world.now;
                self.lose_daemon(Absence::Starved { since }, soon)
            }
            6 if world.befalls(Fault::Suspend, 1) => world.suspended += late - world.now,
            7 if world.befalls(Fault::ClockStep, 1) => {
                world.skew += (late - world.now) as i64 * world.pick(&[1, -1])
            }
            8 if world.befalls(Fault::Reboot, 3) => {
                for (index, Member { keeper, judge, .. }) in self.members.iter_mut().enumerate() {
                    world.subject = Some(index);
                    keeper.die(judge, world);
                }
                self.lose_daemon(Absence::Rebooted, soon);
            }
            _ => {}
        }
    }

    fn lose_daemon(&mut self, absence: Absence, until: Ms) {
        self.absence = Some((absence, until));
        self.members.iter_mut().for_each(|member| member.has_daemon = false);
    }

    fn bring_daemon_back(&mut self, absence: Absence) {
        let world = &mut self.world;
        world.note("", format_args!("the daemon is back"));
        match absence {
            Absence::Starved { since } if self.members.iter().any(Member::has_deadline) => {
                world.uncounted += world.now - since
            }
            Absence::Starved { .. } => {}
            Absence::Killed | Absence::Rebooted => world.uncounted = world.now - world.stored_clock,
        }
        self.absence = None;
        for (index, member) in self.members.iter_mut().enumerate() {
            world.subject = Some(index);
            member.has_daemon = true;
            member.judge.held_from.iter_mut().for_each(|from| *from = world.now + FRESH_EVIDENCE);
            // What only its screen showed meanwhile has been missed.
            let cli = &mut member.keeper.cli;
            if !matches!(cli.make, Make::Claude | Make::Headless) {
                cli.process.is_blurred = true;
                cli.conversation.is_in_doubt |= !cli.is_alive();
            }
            match absence {
                Absence::Starved { .. } => {}
                Absence::Killed => member.reconnect(world),
                Absence::Rebooted => member.recover_from_reboot(world),
            }
        }
    }
}
