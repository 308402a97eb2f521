//! What can be seen of an agent from outside: its hooks, JSON lines, status reports and screen.

use std::time::Duration;

use sheepdog::model::{Activity, QuestionKind, RunId, Status};
use sheepdog::policy::{CliEvent, Dialog, InputBox, Reading, Scene, Sight, Signal};

use super::{Cli, Doing, Goal};
use crate::fault::Fault;
use crate::make::Make;
use crate::world::{Ms, SECOND, World};

const LATEST_HOOK: Ms = 20 * SECOND;

/// No news takes longer to reach a running daemon, and to be believed.
pub const NEWS: Ms = LATEST_HOOK + 5 * SECOND;

/// A hook on its way to the spool.
pub struct Sent {
    pub arrives: Ms,
    pub run: RunId,
    pub heard: CliEvent,
}

impl Cli {
    fn heard(&self, subagent: Option<String>, signal: Signal) -> CliEvent {
        let call =
            if let Signal::ToolStarted { id, .. } = &signal { Some(format!("input {id}")) } else { None };
        CliEvent {
            session: Some(self.conversation.session.clone()),
            subagent,
            signal,
            call,
            ..CliEvent::default()
        }
    }

    pub(super) fn hook(&mut self, signal: Signal, world: &mut World) {
        self.hook_of(None, signal, world);
    }

    pub(super) fn hook_of(&mut self, subagent: Option<String>, signal: Signal, world: &mut World) {
        if !self.make.has_hooks() {
            return;
        }
        world.note(
            "hook",
            format_args!("{signal:?}{}", if subagent.is_some() { " of a subagent" } else { "" }),
        );
        let (is_lost, process) = (world.befalls(Fault::LostHook, 20), &mut self.process);
        if matches!(signal, Signal::TurnStarted { .. }) {
            process.is_prompt_unseen = is_lost;
        }
        if is_lost {
            return;
        }
        self.conversation.is_named = true;
        let is_late = world.befalls(Fault::LateHook, 12);
        let is_doubled = world.befalls(Fault::DoubledHook, 6);
        process.is_blurred |= is_late;
        let arrives = if is_late { world.after(50, LATEST_HOOK) } else { world.now };
        let sent_at = world.policy_time().wall;
        let arrived_at = Some(sent_at + Duration::from_millis(arrives - world.now));
        let heard = CliEvent { sent_at: Some(sent_at), arrived_at, ..self.heard(subagent, signal) };
        for _ in 0..=u8::from(is_doubled) {
            self.spool.push(Sent { arrives, run: self.run.clone(), heard: heard.clone() });
        }
    }

    pub(super) fn line(&mut self, signal: Signal) {
        if self.make == Make::Headless {
            self.process.lines.push(self.heard(None, signal));
            self.process.printed += 1;
        }
    }

    pub fn status(&self) -> Option<Status> {
        let activity = match self.process.doing {
            _ if !self.make.reports_status() => return None,
            Doing::Nothing | Doing::Booting | Doing::Exiting(_) => return None,
            Doing::Asking => Activity::Blocked,
            Doing::Idle | Doing::Sleeping | Doing::Failed(_) | Doing::Limited { .. } => {
                self.process.last_outcome.unwrap_or(Activity::Idle)
            }
            _ => Activity::Working,
        };
        Some(Status { activity, message: None })
    }

    /// Its screen, as its kind's rules would read it.
    pub fn reading(&self, now: Ms) -> Reading {
        let process = &self.process;
        let at_prompt = |scene| {
            let draft = process.draft.map(|(_, digest)| digest);
            let input = Some(InputBox { rows: self.rows(), draft });
            let goal = self.conversation.goal.as_ref().map(Goal::shown);
            let is_inserting = process.is_inserting;
            Reading { scene, input, goal, is_inserting, output: Some(process.wrote), ..Reading::default() }
        };
        let dialog = |kind, way_on| {
            let (text, options) = (format!("question {}", process.wrote), vec!["Yes".into(), "No".into()]);
            let selected = Some(process.selected);
            let dialog = Some(Dialog {
                form: Default::default(),
                kind,
                text,
                sight: Sight::Whole,
                options,
                selected,
                way_on,
                rows: self.rows(),
            });
            Reading { scene: Scene::Dialog, dialog, ..Reading::default() }
        };
        match &process.doing {
            Doing::Nothing | Doing::Booting | Doing::Serving | Doing::Exiting(_) => Reading::default(),
            Doing::Asking => dialog(QuestionKind::Permission, None),
            Doing::Limited { failure, in_menu: true } => {
                Reading { failure: Some(failure.clone()), ..dialog(QuestionKind::Limit, Some(0)) }
            }
            Doing::Limited { failure, .. } => {
                Reading { failure: Some(failure.clone()), goes_on_by_itself: true, ..at_prompt(Scene::Idle) }
            }
            Doing::Failed(failure) => Reading { failure: Some(failure.clone()), ..at_prompt(Scene::Idle) },
            Doing::Retrying => {
                let retry_in = Some(Duration::from_secs(process.due.saturating_sub(now) / SECOND));
                Reading { retry_in, ..at_prompt(Scene::Busy) }
            }
            Doing::UsersHook => Reading { runs_hook: self.make == Make::Claude, ..at_prompt(Scene::Busy) },
            Doing::Compacting => Reading { is_compacting: true, ..at_prompt(Scene::Busy) },
            _ => at_prompt(if self.is_busy() { Scene::Busy } else { Scene::Idle }),
        }
    }

    /// The rows that a keystroke is judged on: those of its input box, or of the dialog in its place.
    pub fn rows(&self) -> Vec<(usize, String)> {
        let process = &self.process;
        match self.has_input_box() {
            true => vec![(30, process.draft.map(|(_, digest)| digest.to_string()).unwrap_or_default())],
            false => vec![(20, format!("question {}, option {}", process.wrote, process.selected))],
        }
    }
}
