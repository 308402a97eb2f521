//! The person behind an agent, who meddles at random, comes when called, and finishes what they began.

use std::time::Duration;

use sheepdog::model::{Phase, State, Trouble};
use sheepdog::policy::{Agent, FailureKind, Keystroke};
use sheepdog::protocol::api::{Answer, Stopper};
use sheepdog::protocol::keeper::Halt;

use crate::cli::{Author, Doing, Stillness};
use crate::member::Member;
use crate::world::{HOUR, MINUTE, Ms, NEVER, SECOND, World};

/// What the person gives to `sheepdog send`.
pub const SENT_PROMPT: &str = "one more thing";

impl Member {
    pub fn person_acts(&mut self, world: &mut World) {
        if world.is_calm {
            self.unpause(world);
        }
        let is_called = std::mem::take(&mut self.judge.is_called);
        if is_called {
            self.attend(world);
        } else if self.keeper.cli.has_draft_of(Author::Person) && (world.is_calm || world.one_in(2)) {
            self.finish_draft(world);
        } else if !world.is_calm {
            match self.has_daemon && world.one_in(2) {
                true => self.use_command_line(world),
                false => self.use_terminal(world),
            }
        }
        self.keeper.look(&mut self.judge, world);
        let is_unfinished = self.judge.is_called
            || self.judge.paused_until == NEVER
            || self.keeper.cli.has_draft_of(Author::Person);
        self.person_due = match (world.is_calm, is_unfinished) {
            (true, false) => NEVER,
            (_, true) => world.after(SECOND, 20 * MINUTE),
            (false, false) => world.after(self.persons_patience / 16, self.persons_patience),
        };
    }

    /// True if the agent reads the keys.
    fn types(&mut self, what: &'static str, world: &mut World) -> bool {
        if !self.keeper.cli.make.has_screen() || !self.keeper.cli.is_alive() {
            return false;
        }
        world.note("person", format_args!("{what}"));
        world.count("person", what);
        // Nobody is alerted to what is before their eyes.
        self.judge.is_called |= self.keeper.cli.process.doing == Doing::Asking
            || self.agent.phase() == Phase::NeedsYou
            || self.keeper.cli.ailment(world.now).is_some();
        self.judge.is_box_a_persons |= self.keeper.cli.process.unread.contains(&Keystroke::Interrupt);
        self.keeper.note_keys(&mut self.judge, world);
        self.keeper.cli.is_responsive()
    }

    fn orders(&mut self, what: &'static str, world: &mut World) {
        world.note("person", format_args!("sheepdog {what}"));
        world.count("sheepdog", what);
    }

    fn attend(&mut self, world: &mut World) {
        let phase = self.agent.phase();
        let is_wanted = match &self.keeper.cli.process.doing {
            Doing::Asking => true,
            Doing::Failed(failure) => failure.kind == FailureKind::NeedsPerson || phase == Phase::NeedsYou,
            doing => *doing == Doing::Idle && phase == Phase::NeedsYou,
        };
        let cli = &self.keeper.cli;
        let is_shown_stalled = self.agent.view(State::Running, None).trouble == Some(Trouble::Stalled);
        let is_stuck = is_shown_stalled
            || cli.ailment(world.now).is_some()
            || matches!(cli.process.doing, Doing::Limited { .. });
        if !self.has_daemon {
            self.judge.is_called = true;
        } else if phase == Phase::Failed && !world.is_calm {
            self.start(world);
        } else if !self.settings().recover && is_stuck {
            self.stop(world);
        } else if is_wanted && !(world.one_in(3) && self.answer(world)) {
            if self.types("answers", world) {
                self.keeper.cli.write(Author::Person, world);
                self.keeper.cli.enter(world);
            } else {
                self.judge.is_called = true;
            }
        }
    }

    fn answer(&mut self, world: &mut World) -> bool {
        let question = self.agent.view(State::Running, None).question.filter(|_| !self.judge.is_awaited);
        let Some(question) = question else { return false };
        let label = world.pick(&["Yes", "Yes", "No"]);
        self.orders("answer", world);
        // They look again, in case it could not be given.
        (self.judge.is_awaited, self.judge.is_called) = (true, true);
        let answer = Answer { id: question.id, options: vec![label.into()], ..Answer::default() };
        self.change(world, |agent, now| agent.answer(answer, now));
        true
    }

    fn finish_draft(&mut self, world: &mut World) {
        if self.keeper.cli.process.doing == Doing::Idle && world.one_in(2) {
            if self.types("sends a draft", world) {
                self.keeper.cli.enter(world);
            }
        } else if self.types("clears a draft", world) {
            self.keeper.cli.process.draft = None;
        }
    }

    fn use_terminal(&mut self, world: &mut World) {
        let is_idle = self.keeper.cli.process.doing == Doing::Idle;
        match world.below(12) {
            0..4 if self.types("writes a draft", world) => self.keeper.cli.write(Author::Person, world),
            4 if self.types("interrupts", world) => {
                self.keeper.cli.interrupt(Author::Person, world);
                self.keeper.cli.conversation.is_in_doubt |= self.judge.is_ending;
            }
            5 if !self.judge.is_doomed && self.types("quits", world) => {
                self.judge.has_quit = true;
                self.keeper.cli.quit(world);
            }
            6 if self.types("suspends it", world) => self.keeper.cli.stand_still(
                Stillness::Stopped(Halt::Person),
                world.after(SECOND, HOUR),
                world,
            ),
            7.. if is_idle && self.types("gives a task", world) => {
                self.keeper.cli.write(Author::Person, world);
                self.keeper.cli.enter(world);
            }
            _ => {}
        }
    }

    fn use_command_line(&mut self, world: &mut World) {
        match world.below(10) {
            _ if self.agent.phase().is_final() => self.start(world),
            0 => self.stop(world),
            1 => {
                self.orders("restart", world);
                if world.one_in(2) {
                    self.renew_keeper();
                }
                (self.judge.is_stopped, self.judge.has_quit) = (false, false);
                self.order(world, |agent, now| agent.restart(false, now));
            }
            2 => {
                self.orders("pause", world);
                let length: Option<Ms> = world.pick(&[None, Some(10 * MINUTE)]);
                self.judge.paused_until = length.map_or(NEVER, |length| world.now + length);
                self.change(world, |agent, now| agent.pause(length.map(Duration::from_millis), now));
            }
            3 | 4 => self.unpause(world),
            5.. if self.keeper.cli.make.has_screen() && !self.judge.is_awaited => {
                self.orders("send", world);
                self.keeper.cli.leave_goal_to_person();
                self.judge.is_awaited = true;
                self.order(world, |agent, now| agent.send(SENT_PROMPT.into(), now));
            }
            _ => {}
        }
    }

    pub fn start(&mut self, world: &mut World) {
        self.orders("start", world);
        (self.judge.is_stopped, self.judge.has_quit) = (false, false);
        (self.judge.paused_until, self.keeper.cli.is_orphaned) = (0, false);
        self.order(world, |agent, now| agent.start(None, now));
    }

    fn stop(&mut self, world: &mut World) {
        self.orders("stop", world);
        self.judge.is_stopped = true;
        self.order(world, |agent, now| agent.stop(Stopper::Person, now));
    }

    fn unpause(&mut self, world: &mut World) {
        if self.judge.paused_until > world.now && self.has_daemon {
            self.orders("unpause", world);
            self.judge.paused_until = 0;
            self.change(world, Agent::unpause);
        }
    }
}
