//! An agent as it truly is. The policy sees only its signs; the judge sees all of it.

mod goal;
mod signs;
mod transcript;
mod turn;

use sheepdog::model::{Activity, Exit, RunId};
use sheepdog::policy::{CliEvent, Failure, Keystroke, Opening, OpeningPrompt, Signal};
use sheepdog::protocol::keeper::{Halt, RunningCommand};

pub use self::goal::Goal;
pub use self::signs::NEWS;
use self::signs::Sent;
use self::transcript::Transcript;
use self::turn::Rut;
use crate::fault::Fault;
use crate::make::{MAX_MEMORY, Make};
use crate::world::{HOUR, MINUTE, Ms, NEVER, SECOND, World};

pub const KILLED: Exit = Exit { code: None, signal: Some(9) };

const QUEUED: &str = "one more thing";

pub const fn code(code: i32) -> Exit {
    Exit { code: Some(code), signal: None }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Doing {
    #[default]
    Nothing,
    Booting,
    Serving,
    Idle,
    Thinking,
    /// Counting down to its own retry.
    Retrying,
    Tool,
    /// A hook of the user's runs after a tool.
    UsersHook,
    Compacting,
    /// A permission dialog is open.
    Asking,
    /// Its subagent has this many calls to go.
    Delegating {
        calls: u64,
        in_background: bool,
    },
    /// At its prompt, until the wake-up that it has scheduled.
    Sleeping,
    /// At its prompt, after an API error.
    Failed(Failure),
    /// At a usage limit: in a menu, or else waiting to go on by itself.
    Limited {
        failure: Failure,
        in_menu: bool,
    },
    /// It has printed its result, and has yet to exit with this code.
    Exiting(i32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Person,
    Sheepdog,
}

/// Why its process does not run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stillness {
    Deadlock,
    Stopped(Halt),
    Debugger,
}

/// What outlasts a run.
#[derive(Default)]
pub struct Conversation {
    pub session: String,
    pub has_history: bool,
    /// The requests that its task still takes. While there are any, work is owed.
    pub steps: u64,
    /// The policy cannot know that, or has left the task to a person, and no turn has begun since.
    pub is_in_doubt: bool,
    /// A hook has told of its id.
    pub is_named: bool,
    pub goal: Option<Goal>,
    is_poisoned: bool,
    is_full: bool,
    rut: Option<Rut>,
}

#[derive(Default)]
pub struct Process {
    pub doing: Doing,
    /// When it does its next thing.
    pub due: Ms,
    /// What it is doing should have been done long since.
    pub is_hung: bool,
    /// Why it stands still, and until when.
    pub still: Option<(Stillness, Ms)>,
    pub memory: u64,
    pub draft: Option<(Author, u64)>,
    /// The draft is the command that takes a goal up again.
    is_draft_for_goal: bool,
    /// Its input box is in vim's insert mode, where Esc only leaves that.
    is_inserting: bool,
    /// The process of its tool or of a user's hook, and whether that visibly works.
    pub command: Option<(RunningCommand, bool)>,
    pub selected: usize,
    pub exit: Option<Exit>,
    /// Bytes of output, and a count of the model's.
    pub printed: u64,
    wrote: u64,
    pub received: u64,
    /// What it shows has changed since its keeper last looked.
    pub is_redrawn: bool,
    pub lines: Vec<CliEvent>,
    /// Keys that it has not been able to read.
    pub unread: Vec<Keystroke>,
    pub transcript: Transcript,
    booted_at: Ms,
    /// When a turn last began or ended, and whether a sign of that may have gone astray.
    turned_at: Option<Ms>,
    pub is_blurred: bool,
    /// The hook of its prompt was lost, and no daemon has seen it at work since.
    pub is_prompt_unseen: bool,
    /// Only the hook that ends a turn tells of a wake-up.
    is_wake_up_known: bool,
    is_deaf: bool,
    has_prompt: bool,
    is_resumed: bool,
    /// It has said that the conversation to be resumed does not exist.
    pub has_no_conversation: bool,
    has_said_hello: bool,
    has_replied: bool,
    last_outcome: Option<Activity>,
    tool: u64,
}

pub struct Cli {
    pub make: Make,
    has_vim_mode: bool,
    pub run: RunId,
    pub process: Process,
    pub conversation: Conversation,
    /// The process that owns it has gone.
    pub is_orphaned: bool,
    /// Its hooks, until the daemon has taken them.
    pub spool: Vec<Sent>,
}

impl Cli {
    pub fn new(make: Make, world: &mut World) -> Self {
        let process = Process { due: NEVER, ..Process::default() };
        Self {
            make,
            has_vim_mode: make.has_screen() && world.one_in(5),
            run: RunId(String::new()),
            process,
            conversation: Conversation::default(),
            is_orphaned: false,
            spool: vec![],
        }
    }

    pub fn is_alive(&self) -> bool {
        self.process.doing != Doing::Nothing
    }

    pub fn is_responsive(&self) -> bool {
        self.is_alive() && self.process.still.is_none()
    }

    /// Whether its spinner turns.
    pub fn is_busy(&self) -> bool {
        use Doing::*;
        matches!(
            self.process.doing,
            Thinking | Retrying | Tool | UsersHook | Compacting | Delegating { in_background: false, .. }
        )
    }

    pub fn awaits_wake_up(&self) -> bool {
        self.process.doing == Doing::Sleeping && self.process.is_wake_up_known
    }

    pub fn has_input_box(&self) -> bool {
        use Doing::*;
        self.make.has_screen()
            && !matches!(self.process.doing, Nothing | Booting | Asking | Limited { in_menu: true, .. })
    }

    pub fn has_draft_of(&self, author: Author) -> bool {
        self.process.draft.is_some_and(|(by, _)| by == author)
    }

    /// What is wrong with it, if anything is that a remedy is for.
    pub fn ailment(&self, now: Ms) -> Option<&'static str> {
        let process = &self.process;
        let is_between_turns = matches!(process.doing, Doing::Idle | Doing::Sleeping | Doing::Failed(_));
        let is_at_rest = matches!(process.doing, Doing::Idle | Doing::Asking | Doing::Sleeping)
            && (!self.awaits_wake_up() || self.has_just_turned(now));
        match process.still {
            _ if !self.is_alive() => None,
            _ if process.memory >= MAX_MEMORY * 3 / 2 => Some("far over its memory"),
            _ if process.memory > MAX_MEMORY && is_between_turns => Some("over its memory"),
            Some((Stillness::Deadlock | Stillness::Stopped(Halt::Signal), _)) => Some("frozen"),
            _ if process.is_hung => Some("hung"),
            _ if matches!(process.doing, Doing::Failed(_)) => Some("errored"),
            _ if self.conversation.rut.as_ref().is_some_and(|rut| rut.is_loop(now)) => Some("looping"),
            _ if self.is_orphaned && (self.make == Make::Service || is_at_rest) => Some("unreachable"),
            _ => None,
        }
    }

    /// Whether news of the latest turn's beginning or end may not have reached the policy.
    pub fn is_unclear(&self, now: Ms) -> bool {
        self.conversation.is_in_doubt || self.process.is_blurred || self.has_just_turned(now)
    }

    pub fn has_just_turned(&self, now: Ms) -> bool {
        self.process.turned_at.is_some_and(|at| now - at <= NEWS)
    }

    /// A prompt that it could not be resumed with is not typed once a person has typed or been alerted.
    pub fn forgo_typed_prompt(&mut self) {
        let is_owed =
            self.make == Make::Gemini && self.process.is_resumed && self.process.turned_at.is_none();
        self.conversation.is_in_doubt |= is_owed;
    }

    pub fn leave_goal_to_person(&mut self) {
        if let Some(goal) = &mut self.conversation.goal {
            goal.leave_to_person();
        }
    }

    pub fn due(&self) -> Ms {
        self.process.still.map_or(self.process.due, |(_, until)| until)
    }

    pub fn boot(&mut self, run: RunId, opening: &Opening, has_prompt: bool, world: &mut World) {
        let (session, has_prompt, is_resumed) = match opening {
            Opening::AsAsked { session } => (session, has_prompt, false),
            Opening::Resume { session, prompt, .. } => (session, prompt.is_some(), true),
            Opening::Fresh { session, task: OpeningPrompt::Original, .. } => (session, has_prompt, false),
            Opening::Fresh { session, task, .. } => (session, *task != OpeningPrompt::None, false),
        };
        let can_resume = self.conversation.has_history && self.conversation.session == *session;
        if !is_resumed {
            let session = if self.make == Make::Codex { format!("chosen-{run}") } else { session.clone() };
            let Conversation { steps, is_in_doubt, .. } = self.conversation;
            self.conversation = Conversation { session, steps, is_in_doubt, ..Default::default() };
        }
        self.run = run;
        self.process = Process {
            has_prompt,
            is_resumed,
            has_no_conversation: is_resumed && !can_resume,
            booted_at: world.now,
            is_inserting: self.has_vim_mode,
            ..Process::default()
        };
        let due = world.after(500, 30 * SECOND);
        match self.process.has_no_conversation {
            true => self.begin(Doing::Exiting(1), due, world),
            false => self.begin(Doing::Booting, due, world),
        }
        if self.make != Make::Service && world.befalls(Fault::HangAtStart, 30) {
            (self.process.is_hung, self.process.due) = (true, NEVER);
        }
    }

    fn begin(&mut self, doing: Doing, due: Ms, world: &mut World) {
        world.note("truth", format_args!("{doing:?}"));
        let process = &mut self.process;
        process.transcript.record(&doing, process.last_outcome, world.policy_time().wall);
        (process.doing, process.due, process.is_hung, process.is_deaf) = (doing, due, false, false);
        process.command = None;
        self.redraw();
    }

    pub fn redraw(&mut self) {
        let prints =
            self.make.has_screen() && !matches!(self.process.doing, Doing::Booting | Doing::Exiting(_));
        self.process.printed += u64::from(prints);
        self.process.is_redrawn = true;
    }

    pub fn die(&mut self, exit: Exit, world: &mut World) {
        if self.is_alive() {
            world.note("truth", format_args!("it {exit}"));
            let process = &mut self.process;
            (process.doing, process.due, process.still, process.draft) = (Doing::Nothing, NEVER, None, None);
            process.exit = Some(exit);
            self.conversation.is_in_doubt |= self.is_unclear(world.now) || self.process.is_prompt_unseen;
        }
    }

    pub fn stand_still(&mut self, why: Stillness, until: Ms, world: &mut World) {
        world.note("truth", format_args!("stands still: {why:?}"));
        (self.process.still, self.process.is_redrawn) = (Some((why, until)), true);
    }

    /// Its tools and requests have gone on meanwhile.
    pub fn thaw(&mut self, world: &mut World) {
        world.note("truth", format_args!("runs again"));
        self.process.still = None;
        self.redraw();
        std::mem::take(&mut self.process.unread).into_iter().for_each(|stroke| self.press(stroke, world));
        if self.process.due <= world.now {
            self.act(world);
        }
    }

    /// Something happens to it, whatever it is doing.
    pub fn suffer(&mut self, world: &mut World) {
        let until = if world.one_in(2) { NEVER } else { world.after(SECOND, 10 * MINUTE) };
        match world.below(6) {
            0 | 1 if world.befalls(Fault::Crash, 1) => {
                let exit = world.pick(&[KILLED, code(139), code(1)]);
                self.die(exit, world)
            }
            _ if !self.is_responsive() => {}
            2 if world.befalls(Fault::Freeze, 1) => self.stand_still(Stillness::Deadlock, until, world),
            3 if world.befalls(Fault::StopSignal, 1) => {
                self.stand_still(Stillness::Stopped(Halt::Signal), until, world)
            }
            4 if world.befalls(Fault::Debugger, 2) => {
                self.stand_still(Stillness::Debugger, world.after(SECOND, HOUR), world)
            }
            5 if world.befalls(Fault::Leak, 1) => {
                self.process.memory = MAX_MEMORY * world.pick(&[12, 20]) / 10;
                self.process.is_redrawn = true;
            }
            _ => {}
        }
    }

    /// A key of sheepdog's.
    pub fn press(&mut self, stroke: Keystroke, world: &mut World) {
        if !self.is_responsive() {
            return self.process.unread.push(stroke);
        }
        match stroke {
            Keystroke::Interrupt if self.process.is_inserting => {
                world.count("keystroke", "leaves insert mode");
                self.process.is_inserting = false;
            }
            Keystroke::Interrupt | Keystroke::Dismiss => self.interrupt(Author::Sheepdog, world),
            Keystroke::Paste(text) => {
                // A paste that is read late may join a draft that a person has taken for their own.
                let author = self.process.draft.map_or(Author::Sheepdog, |(author, _)| author);
                self.write(author, world);
                self.process.is_draft_for_goal = text.as_str() == goal::RESUME;
            }
            Keystroke::Submit => self.enter(world),
            Keystroke::Insert | Keystroke::Right | Keystroke::Left | Keystroke::NextPage => {
                unreachable!("no screen here calls for them")
            }
            Keystroke::Next => self.process.selected = 1,
            Keystroke::Previous => self.process.selected = 0,
        }
        self.redraw();
    }

    pub fn write(&mut self, author: Author, world: &mut World) {
        if self.has_input_box() {
            self.process.draft = Some((author, world.number()));
            self.process.is_draft_for_goal = false;
            self.redraw();
        }
    }

    pub fn enter(&mut self, world: &mut World) {
        if self.has_draft_of(Author::Person) {
            self.conversation.rut.iter_mut().for_each(Rut::leave);
        }
        match self.process.doing {
            Doing::Asking if self.process.selected == 0 => self.run_tool(world),
            Doing::Asking => self.interrupt(Author::Person, world),
            Doing::Limited { in_menu: true, .. } => self.think(world),
            _ if self.process.draft.take().is_none() => {}
            _ if self.process.is_draft_for_goal && !self.is_busy() => self.resume_goal(world),
            // It is queued, and the turn takes it in.
            _ if self.is_busy() => self.hook(Signal::TurnStarted { prompt: Some(QUEUED.into()) }, world),
            Doing::Delegating { .. } => {}
            _ => self.begin_turn(Some("go on".into()), world),
        }
        self.process.is_inserting = self.has_vim_mode;
        self.redraw();
    }

    pub fn quit(&mut self, world: &mut World) {
        if self.make == Make::Claude {
            self.hook(Signal::Quit, world);
        }
        self.die(code(0), world);
    }
}
