//! Turning what the policy asks for into events and commands for the keeper.

use super::core::Core;
use super::record::{Entry, Link};
use super::{log, tasks};
use crate::hook::install;
use crate::kinds::{self, Invocation, Restored};
use crate::model::{Event, Fact, Name, Probe, RunId, Size, Topic};
use crate::policy::{Action, Keystroke, Opening};
use crate::protocol::keeper::{Capture, Command, Headless, Input, KeeperSettings, Launch};
use crate::service::Service;
use crate::sys::attributes;

/// How many of an agent's latest events go with its evidence.
pub const EVENTS_IN_EVIDENCE: u32 = 40;

impl Core {
    pub fn carry_out(&mut self, name: &Name, action: Action) {
        let Some(entry) = self.agents.get(name) else { return };
        let settings = &entry.agent().spec().settings;
        let command = match action {
            Action::Keeper(command) => command,
            Action::Launch { run, opening } => return self.launch(name, run, &opening),
            Action::Type { ticket, stroke, precondition } => {
                let input = match stroke {
                    Keystroke::Paste(text) => Input::Paste(text),
                    stroke => Input::Keys(kinds::of(settings.kind).keys(&stroke).into()),
                };
                Command::Write { ticket, input, precondition }
            }
            Action::Capture { ticket, reason, why, dump } => {
                let (events, into) = (self.latest_events(name), self.home.evidence_of(name.as_str()));
                let kept = Some(settings.evidence_kept.get());
                let capture = Capture { reason: reason.into(), why, dump, events, into, kept };
                if entry.agent().spec().watched {
                    return self.capture_watched(name, ticket, capture);
                }
                Command::Capture { ticket, capture }
            }
            Action::KillKeeper => return entry.record.kill_keeper(),
            Action::Sweep { run, process } => {
                let (home, keeper_settings) = (self.home.clone(), KeeperSettings::from(settings));
                return drop(tokio::spawn(tasks::sweep(
                    home,
                    name.clone(),
                    run,
                    process,
                    keeper_settings,
                    self.handle.clone(),
                )));
            }
            Action::Record { run, fact } => {
                if matches!(fact, Fact::RunStarted { .. } | Fact::RunExited { .. }) {
                    self.sweeper.arm();
                }
                return self.record(Some(name), run, &fact);
            }
            Action::Sent(result) => return self.answer_send(name, result),
            Action::Checked(check) => return self.answer_checks(name, &check),
        };
        // Nothing but a launch is worth starting a keeper for.
        let has_keeper =
            |entry: &&mut Entry| !matches!(entry.link, Link::Absent) || entry.record.has_launch();
        if let Some(entry) = self.agents.get_mut(name).filter(has_keeper) {
            entry.record.enqueue(command);
        }
    }

    fn launch(&mut self, name: &Name, run: RunId, opening: &Opening) {
        let has_gate = self.config.slots.values().any(|slot| !slot.subagent_types.is_empty());
        let Some(Entry { record, link, awaits_viewer, renews_keeper, .. }) = self.agents.get_mut(name) else {
            return;
        };
        let (mut spec, files) = (record.agent.spec().clone(), self.home.agent(name));
        if let Err(error) = kinds::check(spec.settings.kind) {
            log(format_args!("{name}: launching it by the last rules that could be read: {error:#}"));
        }
        let cli = kinds::of(spec.settings.kind);
        let Restored { command, warning } = cli.restore(&spec, opening, record.agent.in_force_mut());
        spec.command = command;
        let (spec, settings) = (&spec, &spec.settings);
        let (hooks, own_prompt) = (install::hooks_of_run(cli, has_gate, &files), cli.own_prompt(spec));
        let Invocation { command, dir, unset, set, listing, hooks_failed } =
            cli.launch(spec, opening, &hooks, &files.injected());
        if let Some(error) = hooks_failed {
            log(format_args!("{name}: cannot write its hooks to {}: {error}", files.injected().display()));
        }
        // A `run` command that has the agent's pipes has to find a new keeper before any output is lost.
        let has_pipes_out = spec.foreground.is_some() && !settings.terminal;
        let launch = Launch {
            run: run.clone(),
            command,
            dir,
            unset,
            set,
            listing,
            terminal: settings.terminal.then(|| spec.foreground.unwrap_or(Size::DETACHED)),
            await_viewer: std::mem::take(awaits_viewer) || (has_pipes_out && matches!(link, Link::Absent)),
            watch_screen: settings.terminal && cli.needs_screen(),
            headless: (record.agent.is_headless()).then(|| Headless {
                kind: cli.dialect(),
                is_one_document: cli.prints_one_document(&spec.command),
            }),
            watchdog: (settings.probe == Probe::Watchdog).then_some(settings.probe_timeout),
            keeper_settings: KeeperSettings::from(settings),
        };
        // Between two runs is the one moment at which a keeper can be replaced.
        let may_renew = std::mem::take(renews_keeper) && !has_pipes_out;
        let is_outdated = may_renew && matches!(link, Link::Open { is_outdated: true, .. });
        let changes_mode = record.has_terminal.is_some_and(|had| had != settings.terminal);
        record.has_terminal = Some(settings.terminal);
        if (is_outdated || changes_mode) && record.keeper.is_some() && !record.is_closing() {
            record.enqueue(Command::Close(None));
        }
        let needs_keeper = matches!(link, Link::Absent);
        record.enqueue(Command::Launch(Box::new(launch)));
        record.agent.set_own_prompt(own_prompt);
        let confinement = needs_keeper.then(|| self.unwanted_confinement(name)).flatten();
        for (on, message) in [(Topic::NeedsYou, warning), (Topic::Trouble, confinement)] {
            if let Some(message) = message {
                self.record(Some(name), Some(run.clone()), &Fact::Alert { on, message });
            }
        }
    }

    /// What to tell a person if a new keeper will be more confined than the command that started its agent,
    /// as when a job of cron's starts the first daemon after a reboot. A service's limits are meant to bind.
    fn unwanted_confinement(&self, name: &Name) -> Option<String> {
        let wanted = self.home.agent(name).read_environment().ok()?.attributes;
        let confinements = attributes::own().confinements_beyond(&wanted).join(", ");
        (!confinements.is_empty() && Service::installed(&self.home).is_none()).then(|| {
            format!(
                "unlike the command that started it, it has {confinements}, from the daemon; \
                 `sheepdog restart {name} --refresh-env` gives it what your shell has"
            )
        })
    }

    fn latest_events(&self, name: &Name) -> Vec<Event> {
        let mut events = self.store.last_events(name, EVENTS_IN_EVIDENCE).unwrap_or_default();
        events.extend(self.batch.events.iter().filter(|event| event.agent.as_ref() == Some(name)).cloned());
        events.split_off(events.len().saturating_sub(EVENTS_IN_EVIDENCE as usize))
    }
}
