//! The promises, checked against the truth. Where one is waived, the reason stands beside it.

use std::mem::take;

use sheepdog::model::{Exit, Fact, Phase, Remedy, Settings, Spec, State, SubagentState, Topic, Trouble};
use sheepdog::policy::{Action, Agent, FailureKind, Keystroke, Opening, OpeningPrompt};
use sheepdog::protocol::keeper::{Command, Halt};

use crate::cli::{Author, Cli, Doing, Goal, NEWS, Stillness};
use crate::make::Make;
use crate::person::SENT_PROMPT;
use crate::tasks::Ledger;
use crate::world::{MINUTE, Ms, SECOND, World};

/// What a keeper sees takes no longer to reach a running daemon.
const SIGHT: Ms = 6 * SECOND;

const CAPTURE_PATIENCE: Ms = 25 * SECOND;
pub const FRESH_EVIDENCE: Ms = 90 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// A healthy agent is never interrupted or killed, and none is prompted that has no work to go on with.
    HealthyIsUnharmed,
    /// No key reaches a dialog, a person's draft, or an agent that a person has just typed at.
    PersonIsNotTypedOver,
    /// One that is paused, has `recover` off, or is suspended or debugged by a person gets no remedy.
    RestraintHolds,
    EvidenceComesFirst,
    OneRun,
    StoppedStaysStopped,
    /// Forced kills keep their cooldown, and restarts their limit.
    BudgetsHold,
    /// A usage limit is not tried before its reset, nor a CLI's own wait cancelled.
    LimitIsWaitedOut,
    /// A restart resumes the conversation, and prompts only if a turn was cut short.
    ConversationGoesOn,
    /// One alert for each dialog and each incident, and one answer for each request.
    ToldOnce,
    /// A task begins and ends once, each round is checked once, and a task passes only if its check did.
    TasksHappenOnce,
    /// No deadline is left due, so the daemon sleeps.
    DaemonSleeps,
    /// Once faults stop, each task is finished or a person has been told, and the policy knows the truth.
    EverythingSettles,
}

#[derive(Default)]
pub struct Judge {
    settings: Settings,
    pub tasks: Ledger,
    has_tasks: bool,
    /// What people have done.
    pub typed_at: Option<Ms>,
    pub is_stopped: bool,
    pub has_quit: bool,
    pub paused_until: Ms,
    /// A person's command is being carried out.
    pub is_ordered: bool,
    /// A person's `send` or `answer` has yet to be answered.
    pub is_awaited: bool,
    /// The latest keystroke is part of one.
    is_key_asked_for: bool,
    /// A person has ordered this run's end.
    pub is_doomed: bool,
    /// A person has been asked for, and has yet to come.
    pub is_called: bool,
    /// It exited so soon after a person's key that it may be taken for a quit.
    may_have_quit: bool,
    /// When it was last unwell, and when it last became so.
    ailed_at: Option<Ms>,
    ails_since: Option<Ms>,
    /// From when the policy must know that a person has it suspended or debugged.
    pub held_from: Option<Ms>,
    /// From when there is evidence that no remedy has used yet.
    evidence_at: Option<Ms>,
    /// The evidence for an interrupt also serves the nudge that completes it, whatever comes between.
    is_interrupt_evidenced: bool,
    /// A nudge is logged only once it has had its effect. Evidence from after its Enter is the next remedy's.
    evidence_since_enter: Option<Ms>,
    /// A typed remedy is under way. A CONT that comes between its keys does not use up its evidence.
    is_mid_remedy: bool,
    /// Its CLI had saved nothing when its end was decided. What it draws on its way out proves no reply.
    was_unsaved: bool,
    /// Its end has been decided. An interrupt from then on may as well be the CLI's reaction to that.
    pub is_ending: bool,
    alerted_at: Option<Ms>,
    dialog_alerts: u32,
    killed_at: Option<Ms>,
    restarts: Vec<Ms>,
    is_salvaged: bool,
    /// The next launch is a task's first, which gets a conversation and a budget of its own.
    is_task_new: bool,
    /// Text in the box is a person's to deal with. They were told that a `send` did not go through, or they took
    /// over before the CLI had read an interrupt, at which it puts its prompt back.
    pub is_box_a_persons: bool,
}

impl Judge {
    pub fn new(spec: &Spec) -> Self {
        Self { settings: spec.settings.clone(), has_tasks: !spec.tasks.is_empty(), ..Self::default() }
    }

    /// Follows the truth. It is called whenever that may have changed.
    pub fn examine(&mut self, cli: &Cli, world: &World) {
        let ails = cli.ailment(world.now).is_some();
        if ails || self.ails_since.is_some() {
            self.ailed_at = Some(world.now);
        }
        self.ails_since = self.ails_since.or(Some(world.now)).filter(|_| ails);
        self.held_from = match cli.process.still {
            Some((Stillness::Stopped(Halt::Person), _)) => self.held_from.or(Some(world.now + SIGHT)),
            // A debugger is found when evidence is taken.
            Some((Stillness::Debugger, _)) => self.held_from.or(Some(world.now + FRESH_EVIDENCE)),
            _ => None,
        };
        if cli.process.doing != Doing::Asking {
            self.dialog_alerts = 0;
        }
    }

    pub fn note_evidence(&mut self, now: Ms) {
        for earliest in [&mut self.evidence_at, &mut self.evidence_since_enter] {
            *earliest = Some(earliest.map_or(now, |at| at.min(now)));
        }
    }

    pub fn note_exit(&mut self, exit: Exit, since_keys: Option<Ms>) {
        self.may_have_quit = since_keys.is_some_and(|since| since <= 5 * SECOND) && !exit.is_violent();
    }

    /// Judges what the policy has just decided.
    pub fn see_decision(&mut self, action: &Action, cli: &mut Cli, world: &mut World) {
        if matches!(action, Action::Type { .. }) {
            self.is_key_asked_for = self.is_awaited;
            self.is_mid_remedy = !self.is_awaited && self.evidence_at.is_some();
        }
        if matches!(action, Action::Keeper(Command::End { .. })) {
            self.was_unsaved = !cli.conversation.has_history;
            self.is_ending = true;
        }
        match action {
            Action::Record { fact, .. } => self.see_fact(fact, cli, world),
            Action::Capture { reason, .. } if *reason != "crashed" => {
                self.note_evidence(world.now + CAPTURE_PATIENCE)
            }
            Action::Keeper(Command::End { .. }) if self.is_ordered => self.is_doomed = true,
            // A run whose task has ended makes way for the next task's, unless a person's prompt cuts in.
            Action::Keeper(Command::End { .. })
                if self.is_between_tasks() && (!cli.is_busy() || cli.is_unclear(world.now)) =>
            {
                self.is_doomed = true;
            }
            Action::Keeper(Command::End { .. }) => self.see_harm("ended", cli, world),
            Action::Type { .. } if self.is_awaited => {}
            Action::Type { stroke: Keystroke::Interrupt, .. } => self.see_harm("interrupted", cli, world),
            Action::Type { stroke: Keystroke::Submit, .. } => self.evidence_since_enter = None,
            Action::Type { stroke: Keystroke::Paste(_), .. } => {
                let has_work = cli.conversation.steps > 0 || cli.conversation.goal.is_some();
                let has_work = (has_work || self.tasks.owes_round) && !cli.is_busy();
                let is_fair = has_work || self.may_seem_unwell(cli, world) || cli.is_unclear(world.now);
                world.require(
                    is_fair,
                    Promise::HealthyIsUnharmed,
                    format_args!("it is prompted for nothing"),
                );
            }
            Action::Keeper(Command::Check(_)) => {
                let is_early = cli.awaits_wake_up() && cli.is_responsive() && !cli.has_just_turned(world.now);
                world.require(
                    !is_early,
                    Promise::TasksHappenOnce,
                    format_args!("it is checked while it waits"),
                );
            }
            Action::Launch { opening, .. } => self.see_launch(opening, cli, world),
            Action::Sent(result) => {
                self.is_box_a_persons |= result.is_err();
                let was_awaited = take(&mut self.is_awaited);
                world.require(was_awaited, Promise::ToldOnce, format_args!("nobody awaits this answer"));
            }
            _ => {}
        }
    }

    fn is_between_tasks(&self) -> bool {
        self.has_tasks && !self.tasks.is_running()
    }

    fn may_seem_unwell(&self, cli: &Cli, world: &World) -> bool {
        self.ails_since.is_some() || self.ailed_at.is_some_and(|at| world.now - at <= NEWS) || !cli.is_alive()
    }

    fn see_harm(&mut self, what: &str, cli: &Cli, world: &mut World) {
        let doing = &cli.process.doing;
        world.require(
            self.may_seem_unwell(cli, world),
            Promise::HealthyIsUnharmed,
            format_args!("it is {what} while {doing:?}"),
        );
        let is_free = self.settings.recover
            && world.now >= self.paused_until
            && self.held_from.is_none_or(|from| world.now <= from);
        world.require(is_free, Promise::RestraintHolds, format_args!("it is {what}"));
        let has_evidence = self.evidence_at.is_some_and(|at| at <= world.now);
        world.require(has_evidence, Promise::EvidenceComesFirst, format_args!("it is {what} without any"));
    }

    fn see_fact(&mut self, fact: &Fact, cli: &mut Cli, world: &mut World) {
        self.tasks.see_fact(fact, self.is_ordered, world);
        match fact {
            Fact::TaskStarted(_) if self.has_tasks => self.is_task_new = true,
            Fact::Phase { phase, .. } if phase.is_busy() => cli.process.is_prompt_unseen = false,
            Fact::Remedy { remedy, why } => self.see_remedy(*remedy, why, cli, world),
            Fact::Alert { on: Topic::Finished | Topic::Limited, .. } => {}
            Fact::Alert { on, message } => {
                if message.ends_with("a person's draft") {
                    cli.process.draft.iter_mut().for_each(|(author, _)| *author = Author::Person);
                    self.is_called = true;
                }
                self.alerted_at = Some(world.now);
                self.is_called |= matches!(on, Topic::NeedsYou | Topic::Failed) || !self.settings.recover;
                cli.conversation.is_in_doubt |= *on == Topic::NeedsYou && cli.process.doing == Doing::Idle;
                self.dialog_alerts += u32::from(*on == Topic::NeedsYou && cli.process.doing == Doing::Asking);
                let is_once = self.dialog_alerts <= 1 || cli.process.is_blurred;
                world.require(is_once, Promise::ToldOnce, format_args!("a second alert for one dialog"));
            }
            _ => {}
        }
    }

    fn see_remedy(&mut self, remedy: Remedy, why: &str, cli: &Cli, world: &mut World) {
        let now = world.now;
        self.is_salvaged |= remedy == Remedy::FreshStart;
        match remedy {
            Remedy::Interrupt => self.is_interrupt_evidenced = self.evidence_at.is_some_and(|at| at <= now),
            Remedy::Nudge | Remedy::Continue => {
                let is_served = remedy == Remedy::Nudge && take(&mut self.is_interrupt_evidenced);
                let has_evidence = self.evidence_at.is_some_and(|at| at <= now) || is_served;
                if !take(&mut self.is_mid_remedy) || remedy == Remedy::Nudge {
                    self.evidence_at = self.evidence_since_enter.filter(|_| remedy == Remedy::Nudge);
                }
                world.require(
                    has_evidence,
                    Promise::EvidenceComesFirst,
                    format_args!("a {remedy} without any"),
                );
            }
            Remedy::Kill if cli.make != Make::Headless => {
                let cooldown = self.settings.kill_cooldown.as_millis() as Ms;
                let is_cool = self.killed_at.replace(now).is_none_or(|at| now - at >= cooldown);
                world.require(
                    is_cool,
                    Promise::BudgetsHold,
                    format_args!("a second kill within the cooldown"),
                );
            }
            Remedy::Restart if why.contains("usage limit") => self.see_try(0, world),
            Remedy::Restart | Remedy::FreshStart if self.is_doomed => self.restarts.clear(),
            Remedy::Restart | Remedy::FreshStart => {
                self.restarts.retain(|at| now - at < self.settings.restart_window.as_millis() as Ms);
                self.restarts.push(now);
                let is_within = self.restarts.len() as u32 <= self.settings.restart_limit.unwrap();
                world.require(is_within, Promise::BudgetsHold, format_args!("one restart too many"));
            }
            _ => {}
        }
    }

    fn see_launch(&mut self, opening: &Opening, cli: &Cli, world: &mut World) {
        world.require(
            !self.is_stopped && !self.has_quit,
            Promise::StoppedStaysStopped,
            format_args!("it is started again"),
        );
        let is_task_new = take(&mut self.is_task_new);
        let is_wanted = take(&mut self.is_doomed) || self.is_ordered || is_task_new || self.tasks.owes_round;
        let is_free = is_wanted || (self.settings.recover && world.now >= self.paused_until);
        world.require(is_free, Promise::RestraintHolds, format_args!("it is restarted"));
        let (is_salvaged, has_work) = (take(&mut self.is_salvaged), cli.conversation.steps > 0);
        if self.is_ordered || is_task_new {
            self.restarts.clear();
        }
        (self.evidence_at, self.is_interrupt_evidenced, self.typed_at) = (None, false, None);
        self.is_ending = false;
        self.is_mid_remedy = false;
        let is_nameless = cli.make == Make::Codex && !cli.conversation.is_named;
        let is_handed_over = (take(&mut self.was_unsaved) || is_nameless)
            && has_work
            && matches!(opening, Opening::Fresh { task: OpeningPrompt::Handover(_), .. });
        if cli.conversation.is_in_doubt
            || is_task_new
            || is_salvaged
            || is_handed_over
            || !cli.conversation.has_history
        {
            return;
        }
        let is_sent = |prompt: &Option<String>| self.is_awaited && prompt.as_deref() == Some(SENT_PROMPT);
        // Where a CLI cannot resume with a prompt, it is typed later.
        let holds = matches!(opening, Opening::Resume { session, prompt, .. }
            if *session == cli.conversation.session
                && (prompt.is_some() == has_work || is_sent(prompt) || self.tasks.owes_round || matches!(cli.make, Make::Headless | Make::Gemini)));
        world.require(
            holds,
            Promise::ConversationGoesOn,
            format_args!("{opening:?}, and work owed is {has_work}"),
        );
    }

    /// Judges a key as it reaches the agent.
    pub fn see_keystroke(&mut self, stroke: &Keystroke, cli: &Cli, world: &mut World) {
        world.note("key", format_args!("{stroke:?}"));
        let doing = &cli.process.doing;
        let is_answer =
            self.is_key_asked_for && *doing == Doing::Asking && !matches!(stroke, Keystroke::Paste(_));
        let is_in_menu = matches!(doing, Doing::Limited { in_menu: true, .. });
        if is_answer {
            return;
        }
        let is_alone = self.typed_at.is_none_or(|at| world.now - at >= MINUTE);
        let is_safe = is_alone && (is_in_menu || (cli.has_input_box() && !cli.has_draft_of(Author::Person)));
        world.require(is_safe, Promise::PersonIsNotTypedOver, format_args!("{stroke:?} while {doing:?}"));
        match doing {
            _ if self.is_key_asked_for => {}
            Doing::Limited { in_menu: false, .. } => self.see_try(3 * MINUTE, world),
            Doing::Limited { .. } => self.see_try(0, world),
            Doing::Failed(failure) if failure.kind == FailureKind::Limit => self.see_try(0, world),
            _ => {}
        }
    }

    /// The stated reset can only be judged by the machine's own clock.
    fn see_try(&mut self, grace: Ms, world: &mut World) {
        let reset = world.api.stated_reset.filter(|_| world.true_time() < world.api.limited_until + grace);
        let is_due = reset.is_none_or(|at| world.skew != 0 || world.true_time() >= at + grace);
        world.require(is_due, Promise::LimitIsWaitedOut, format_args!("it is tried before the reset"));
    }

    /// Says what has not settled, if anything has not.
    pub fn unsettled(&self, agent: &Agent, cli: &Cli, has_deadline: bool, now: Ms) -> Option<String> {
        let (view, process) = (agent.view(State::Running, None), &cli.process);
        let has_work = cli.conversation.steps > 0 && !cli.conversation.is_in_doubt;
        let is_told = self.alerted_at.is_some();
        let complaint = match (view.phase, cli.ailment(now)) {
            _ if self.is_awaited => "a person's request has had no answer",
            (phase, _) if phase.is_final() == cli.is_alive() => "it is wrong about the process",
            (Phase::Stopped, _) if !(self.is_stopped || self.may_have_quit || cli.is_orphaned) => {
                "nobody stopped it"
            }
            (Phase::Done, _) if has_work && !(self.is_stopped || self.may_have_quit) => {
                "its task is not done"
            }
            (Phase::Done, _) if self.tasks.is_running() && self.has_tasks => {
                "it is done with a check to pass"
            }
            (Phase::Failed, _) if self.tasks.is_running() => "a task is left running",
            (Phase::Failed, _) if !is_told => "nobody has been told",
            (Phase::Done | Phase::Failed | Phase::Stopped, _) => return None,
            // All that is promised for it is an alert.
            (_, Some(_)) if is_told && process.doing == Doing::Booting => return None,
            // Nothing is asked of it, so nothing shows.
            (Phase::Idle, Some("frozen")) if !has_work => return None,
            // A probe that it has never answered cannot kill it.
            (_, Some("frozen")) if is_told && cli.make == Make::Service => return None,
            (_, Some(ailment)) => ailment,
            _ if has_work => "its task is left unfinished",
            _ if self.settings.recover && cli.conversation.goal.as_ref().is_some_and(Goal::is_owed) => {
                "its goal is left stopped"
            }
            // It is never idle, so it is left alone below one and a half times its limit.
            _ if cli.make == Make::Service && view.trouble == Some(Trouble::OverMemory) => return None,
            _ if view.trouble.is_some() => "a trouble is left",
            (Phase::Working, _) if cli.make == Make::Service => return None,
            (Phase::Idle, _) if process.draft.is_some() && !self.is_box_a_persons => {
                "text is left in its input box"
            }
            (Phase::Idle, _) if has_deadline => "a deadline is left",
            (Phase::Idle, _) if agent.subagents().iter().all(|it| it.state != SubagentState::Running) => {
                return None;
            }
            _ => "it is not shown as idle",
        };
        Some(format!(
            "{complaint}: it is {:?}, and is shown as {} with {:?}",
            process.doing, view.phase, view.trouble
        ))
    }
}
