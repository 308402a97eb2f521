//! How an agent works through its task. When healthy it takes nearly all the time that it is allowed.

use std::time::Duration;

use sheepdog::model::{Activity, BackgroundTask, SubagentState};
use sheepdog::policy::{Call, Failure, FailureKind, Signal};
use sheepdog::protocol::keeper::RunningCommand;

use super::{Author, Cli, Doing, Goal, KILLED, code};
use crate::fault::Fault;
use crate::make::Make;
use crate::world::{HOUR, MINUTE, Ms, NEVER, SECOND, World, timestamp};

const LOOP_REPEATS: u64 = 5;

/// Calls that are the same each time round: a loop, a few tries, or a patient poll.
pub(super) struct Rut {
    digest: u64,
    length: u64,
    calls: u64,
    most_calls: u64,
    is_patient: bool,
    /// Being interrupted does not get it out.
    is_stubborn: bool,
    called_at: Ms,
}

impl Rut {
    /// A loop is over once it has not been gone round for a minute.
    pub fn is_loop(&self, now: Ms) -> bool {
        !self.is_patient && self.calls >= self.length * LOOP_REPEATS && now - self.called_at <= MINUTE
    }

    pub fn leave(&mut self) {
        self.most_calls = 0;
    }

    fn goes_on(&self) -> bool {
        self.calls < self.most_calls
    }
}

impl Cli {
    /// Does what is due.
    pub fn act(&mut self, world: &mut World) {
        if self.process.still.is_some() {
            return self.thaw(world);
        }
        match self.process.doing {
            Doing::Booting => self.come_up(world),
            Doing::Thinking | Doing::Retrying => self.hear_from_model(world),
            Doing::Tool => self.end_tool(world),
            Doing::UsersHook => self.think(world),
            Doing::Compacting => {
                self.hook(Signal::CompactionEnded, world);
                self.think(world);
            }
            Doing::Delegating { calls, in_background } => {
                self.hear_from_subagent(calls, in_background, world)
            }
            Doing::Limited { .. } | Doing::Sleeping => self.begin_turn(None, world),
            Doing::Exiting(status) => self.die(code(status), world),
            Doing::Nothing | Doing::Serving | Doing::Idle | Doing::Asking | Doing::Failed(_) => {
                unreachable!()
            }
        }
    }

    fn come_up(&mut self, world: &mut World) {
        if self.make == Make::Service {
            return self.begin(Doing::Serving, NEVER, world);
        }
        if world.now - self.process.booted_at >= 2 * MINUTE {
            self.forgo_typed_prompt();
        }
        if self.make != Make::Codex {
            self.say_hello(world);
        }
        self.line(Signal::SessionStarted { dir: None, has_history: true, switched: false });
        match self.process.has_prompt {
            true => self.begin_turn(Some("the task".into()), world),
            false if self.conversation.goal.as_ref().is_some_and(Goal::is_running) => {
                self.go_on_unprompted(world)
            }
            false => self.begin(Doing::Idle, NEVER, world),
        }
    }

    fn say_hello(&mut self, world: &mut World) {
        if !std::mem::replace(&mut self.process.has_said_hello, true) {
            let resumed = self.process.is_resumed;
            self.hook(Signal::SessionStarted { dir: None, has_history: resumed, switched: resumed }, world);
        }
    }

    pub(super) fn begin_turn(&mut self, prompt: Option<String>, world: &mut World) {
        self.say_hello(world);
        if self.conversation.steps == 0 {
            self.conversation.steps = 1 + world.below(12);
            if self.make == Make::Codex && self.conversation.goal.is_none() && world.one_in(3) {
                self.conversation.goal = Some(Goal::default());
            }
        }
        // Gemini CLI saves nothing before the first reply.
        self.conversation.has_history |= self.make != Make::Gemini;
        self.conversation.is_in_doubt = false;
        self.conversation.is_poisoned |= world.befalls(Fault::PoisonedConversation, 40);
        (self.process.has_replied, self.process.turned_at) = (false, Some(world.now));
        self.hook(Signal::TurnStarted { prompt }, world);
        self.think(world);
    }

    /// No hook tells of a goal's turn.
    pub(super) fn resume_goal(&mut self, world: &mut World) {
        let Some(goal) = &mut self.conversation.goal else { return };
        world.count("goal", "resumed");
        goal.set_running(true);
        self.go_on_unprompted(world);
    }

    fn go_on_unprompted(&mut self, world: &mut World) {
        self.conversation.steps = self.conversation.steps.max(1 + world.below(6));
        self.process.turned_at = Some(world.now);
        self.think(world);
    }

    pub(super) fn think(&mut self, world: &mut World) {
        let is_quick =
            self.conversation.rut.as_ref().is_some_and(Rut::goes_on) || self.refusal(world).is_some();
        let most = if is_quick { 10 * SECOND } else { world.pick(&[20 * SECOND, 20 * SECOND, 5 * MINUTE]) };
        self.begin(Doing::Thinking, world.after(SECOND, most), world);
    }

    fn refusal(&self, world: &World) -> Option<Failure> {
        let (api, now) = (&world.api, world.true_time());
        if now < api.limited_until {
            let message = format!("usage limit reached, resets at {:?}", api.stated_reset);
            let reset_at = api.stated_reset.map(|at| timestamp(at as i64));
            Some(Failure { reset_at, ..Failure::new(FailureKind::Limit, message) })
        } else if now < api.down_until {
            Some(Failure::new(FailureKind::Transient, "529 overloaded"))
        } else {
            self.conversation.is_full.then(|| Failure::new(FailureKind::ContextFull, "prompt is too long"))
        }
    }

    fn hear_from_model(&mut self, world: &mut World) {
        self.conversation.is_full |= world.befalls(Fault::FullContext, 150);
        // A hang that ends by itself ends in output.
        let may_wait = !self.process.is_hung && self.process.doing == Doing::Thinking;
        if self.conversation.is_poisoned {
            self.die(KILLED, world);
        } else if let Some(failure) = self.refusal(world) {
            self.fail(failure, world);
        } else if world.befalls(Fault::ApiError, 20) {
            self.fail(Failure::new(FailureKind::Transient, "500 internal error"), world);
        } else if world.befalls(Fault::LostLogin, 100) {
            self.fail(
                Failure::new(world.pick(&[FailureKind::Login, FailureKind::NeedsPerson]), "not logged in"),
                world,
            );
        } else if may_wait
            && (world.true_time() < world.api.hung_until || world.befalls(Fault::HungRequest, 25))
        {
            self.hang(world);
        } else if may_wait && self.conversation.rut.is_none() && world.one_in(40) {
            let due = world.after(10 * SECOND, 20 * MINUTE);
            self.line(Signal::Retrying { wait: Duration::from_millis(due - world.now) });
            self.begin(Doing::Retrying, due, world);
        } else {
            self.process.wrote += 1;
            (self.process.has_replied, self.conversation.has_history) = (true, true);
            self.line(Signal::Wrote);
            self.process.transcript.record_output(world.policy_time().wall);
            self.take_step(world);
        }
    }

    fn hang(&mut self, world: &mut World) {
        world.note("truth", format_args!("hangs"));
        let due = if world.one_in(4) { world.after(MINUTE, 90 * MINUTE) } else { NEVER };
        (self.process.is_hung, self.process.due) = (true, due);
        self.process.is_deaf = world.befalls(Fault::Deafness, 4);
    }

    fn take_step(&mut self, world: &mut World) {
        if self.conversation.rut.as_ref().is_some_and(Rut::goes_on) {
            return self.call_tool(world);
        }
        self.conversation.steps -= 1;
        match world.below(16) {
            _ if self.conversation.steps == 0 => self.complete(world),
            0..3 => self.think(world),
            3 => {
                self.hook(Signal::CompactionStarted { is_automatic: true }, world);
                self.begin(Doing::Compacting, world.after(100 * SECOND, 14 * MINUTE), world);
            }
            4 | 5 if self.make.has_screen() => {
                self.announce_tool(world);
                self.hook(Signal::Asked { what: "approve Bash".into() }, world);
                self.process.selected = 0;
                self.begin(Doing::Asking, NEVER, world);
            }
            6 if matches!(self.make, Make::Claude | Make::Headless) => self.delegate(world),
            7 if self.conversation.rut.is_none() => self.get_into_rut(world),
            _ => self.call_tool(world),
        }
    }

    fn get_into_rut(&mut self, world: &mut World) {
        // Without hooks a loop cannot be seen.
        let is_loop = self.make.has_hooks() && world.befalls(Fault::Loop, 1);
        let is_patient = !is_loop && world.one_in(2);
        let length = if is_loop { world.pick(&[1, 1, 2, 5]) } else { 1 };
        let rounds = match (is_loop, is_patient) {
            (true, _) => world.pick(&[LOOP_REPEATS + 1, 12, 100_000]),
            (_, true) => LOOP_REPEATS + 1,
            _ => LOOP_REPEATS - 1,
        };
        let (digest, is_stubborn, most_calls) = (world.number() / 2, world.one_in(3), length * rounds);
        self.conversation.rut =
            Some(Rut { digest, length, calls: 0, most_calls, is_patient, is_stubborn, called_at: world.now });
        self.call_tool(world);
    }

    fn announce_tool(&mut self, world: &mut World) {
        self.process.tool += 1;
        self.hook(Signal::ToolStarted { id: self.process.tool.to_string(), what: "Bash".into() }, world);
    }

    fn call_tool(&mut self, world: &mut World) {
        self.announce_tool(world);
        self.run_tool(world);
    }

    pub(super) fn run_tool(&mut self, world: &mut World) {
        let is_busy = !self.conversation.rut.as_ref().is_some_and(Rut::goes_on) && world.one_in(100);
        let (least, most) = match self.conversation.rut.as_ref().filter(|rut| rut.goes_on()) {
            _ if is_busy => (HOUR, 3 * HOUR),
            Some(rut) if rut.is_patient => (100 * SECOND, 3 * MINUTE),
            Some(_) => (100, 10 * SECOND),
            None if world.one_in(8) => (7 * MINUTE, 58 * MINUTE),
            None => (100, 2 * MINUTE),
        };
        self.begin(Doing::Tool, world.after(least, most), world);
        if is_busy || world.one_in(2) {
            self.start_command(is_busy, world);
        }
        if world.befalls(Fault::HungTool, 60) {
            self.hang(world);
        } else if self.make.has_screen() && world.befalls(Fault::PasswordPrompt, 100) {
            self.start_command(false, world);
            self.process.command.iter_mut().for_each(|(command, _)| command.reader = Some("sudo".into()));
            self.hang(world);
        } else if is_busy {
            world.count("tool", "outlasts tool_timeout");
        }
    }

    fn start_command(&mut self, is_working: bool, world: &mut World) {
        let command = RunningCommand { started_at: world.policy_time().wall, work: 0, reader: None };
        self.process.command = Some((command, is_working));
    }

    fn end_tool(&mut self, world: &mut World) {
        let digest = match &mut self.conversation.rut {
            Some(rut) if rut.goes_on() => {
                (rut.calls, rut.called_at) = (rut.calls + 1, world.now);
                rut.digest + rut.calls % rut.length
            }
            rut => {
                *rut = None;
                world.number()
            }
        };
        // The result is drawn.
        self.process.wrote += 1;
        self.announce_end(Some(Call { what: "Bash".into(), digest }), None, world);
        if !self.make.has_hooks() || self.conversation.rut.is_some() || !world.one_in(40) {
            return self.think(world);
        }
        world.count("tool", "is followed by a user's hook");
        self.begin(Doing::UsersHook, world.after(MINUTE, 20 * MINUTE), world);
        self.start_command(false, world);
    }

    fn announce_end(&mut self, call: Option<Call>, backgrounded: Option<String>, world: &mut World) {
        self.hook(Signal::ToolEnded { id: self.process.tool.to_string(), backgrounded, call }, world);
        if matches!(self.make, Make::Claude | Make::Headless) {
            self.hook(Signal::ToolsEnded, world);
        }
    }

    fn subagent(&self) -> String {
        format!("sub-{}-{}", self.run, self.process.tool)
    }

    fn delegate(&mut self, world: &mut World) {
        let in_background = self.make == Make::Claude && world.one_in(2);
        self.announce_tool(world);
        self.hook_of(Some(self.subagent()), Signal::SubagentStarted { r#type: "general".into() }, world);
        if in_background {
            self.announce_end(None, Some(self.subagent()), world);
            let (r#type, status) = ("subagent".into(), "running".into());
            let task = BackgroundTask { id: self.subagent(), r#type, status, ..BackgroundTask::default() };
            self.hook(Signal::TurnCompleted { message: None, background: Some(vec![task]) }, world);
            // Its turn is over as far as anybody can tell, and a restart does not bring a subagent back.
            self.process.is_blurred = true;
        }
        let calls = world.below(4);
        self.begin(Doing::Delegating { calls, in_background }, world.after(10 * SECOND, 40 * MINUTE), world);
    }

    fn hear_from_subagent(&mut self, calls: u64, in_background: bool, world: &mut World) {
        let id = Some(self.subagent());
        self.process.transcript.record_output(world.policy_time().wall);
        if let Some(calls) = calls.checked_sub(1) {
            let call = Some(Call { what: "Read".into(), digest: world.number() });
            self.hook_of(
                id,
                Signal::ToolEnded { id: world.number().to_string(), backgrounded: None, call },
                world,
            );
            return self.begin(
                Doing::Delegating { calls, in_background },
                world.after(SECOND, 40 * MINUTE),
                world,
            );
        }
        self.hook_of(
            id,
            Signal::SubagentEnded { r#type: "general".into(), state: SubagentState::Completed },
            world,
        );
        if in_background {
            return self.begin_turn(None, world);
        }
        self.announce_end(None, None, world);
        self.think(world);
    }

    fn complete(&mut self, world: &mut World) {
        world.count("task", "completed");
        self.conversation.rut = None;
        if self.make == Make::Claude && world.one_in(16) {
            return self.sleep(world);
        }
        self.hook(Signal::TurnCompleted { message: None, background: Some(vec![]) }, world);
        self.conversation.goal.take_if(|goal| goal.is_running() && world.one_in(2));
        // A goal, or a Stop hook of the user's, sends it on.
        if self.conversation.goal.as_ref().is_some_and(Goal::is_running)
            || (matches!(self.make, Make::Claude | Make::Codex) && world.one_in(8))
        {
            world.count("turn", "continued");
            return self.go_on_unprompted(world);
        }
        self.line(Signal::Finished { message: None, failure: None });
        self.end_turn(Activity::Done, Doing::Idle, world);
    }

    fn sleep(&mut self, world: &mut World) {
        world.count("turn", "ends on a wake-up");
        let wakes_at = world.after(MINUTE, HOUR);
        let due = Some(world.policy_time().wall + Duration::from_millis(wakes_at - world.now));
        let (r#type, status) = ("wake_up".into(), "running".into());
        let task = BackgroundTask { r#type, status, due, ..BackgroundTask::default() };
        let sent = self.spool.len();
        self.hook(Signal::TurnCompleted { message: None, background: Some(vec![task]) }, world);
        self.process.is_wake_up_known = self.spool.len() > sent;
        self.end_turn(Activity::Done, Doing::Sleeping, world);
        self.process.due = wakes_at;
        // After a crash it is told of the wake-up that it has lost, although no turn was cut short.
        self.process.is_blurred = true;
    }

    fn fail(&mut self, failure: Failure, world: &mut World) {
        let is_limit = failure.kind == FailureKind::Limit;
        if is_limit && self.make == Make::Gemini {
            self.process.selected = world.below(2) as usize;
            return self.begin(Doing::Limited { failure, in_menu: true }, NEVER, world);
        }
        match self.make {
            Make::Gemini => self.hook(Signal::TurnCompleted { message: None, background: None }, world),
            Make::Codex => {}
            _ => self.hook(Signal::TurnFailed(failure.clone()), world),
        }
        self.line(Signal::Finished { message: None, failure: Some(failure.clone()) });
        match world.api.stated_reset.filter(|at| is_limit && *at > world.true_time()) {
            Some(at) if self.make == Make::Claude && world.one_in(2) => {
                self.end_turn(Activity::Error, Doing::Limited { failure, in_menu: false }, world);
                // Sometimes it does not keep its word.
                self.process.due = if world.one_in(3) { NEVER } else { at - world.suspended + 80 * SECOND };
            }
            _ => self.end_turn(Activity::Error, Doing::Failed(failure), world),
        }
    }

    fn end_turn(&mut self, outcome: Activity, doing: Doing, world: &mut World) {
        (self.process.last_outcome, self.process.turned_at) = (Some(outcome), Some(world.now));
        if let Some(goal) = &mut self.conversation.goal {
            goal.set_running(false);
        }
        if self.make != Make::Headless {
            return self.begin(doing, NEVER, world);
        }
        self.begin(Doing::Exiting((outcome == Activity::Error).into()), world.after(10, 20 * SECOND), world);
        if world.befalls(Fault::HangAtExit, 8) {
            (self.process.is_hung, self.process.due) = (true, NEVER);
        }
    }

    pub fn interrupt(&mut self, by: Author, world: &mut World) {
        if self.process.is_deaf || !(self.is_busy() || self.process.doing == Doing::Asking) {
            return;
        }
        match self.make {
            Make::Gemini if self.process.doing == Doing::Tool => self.announce_end(None, None, world),
            Make::Gemini => {}
            _ => self.hook(Signal::TurnInterrupted, world),
        }
        if by == Author::Person {
            (self.conversation.steps, self.conversation.rut) = (0, None);
            self.leave_goal_to_person();
        } else if self.make == Make::Claude && !self.process.has_replied {
            // It puts the prompt back.
            self.write(by, world);
        }
        self.conversation.rut.iter_mut().filter(|rut| !rut.is_stubborn).for_each(Rut::leave);
        self.end_turn(Activity::Idle, Doing::Idle, world);
    }
}
