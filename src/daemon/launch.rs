//! Turning the policy's wish for a run into the command that a keeper executes.

use std::path::Path;
use std::process::Command;

use super::agents::Entry;
use crate::config::Config;
use crate::hook::install;
use crate::kinds::{self, Invocation, Restored};
use crate::model::{Fact, Name, Probe, RunId, Size, Spec, Topic};
use crate::policy::Opening;
use crate::process::version;
use crate::protocol::keeper::{Headless, KeeperSettings, Launch};
use crate::service::Service;
use crate::state::home::{AgentDir, Home};
use crate::sys::attributes;

/// Queues the launch on the agent's link. Returns the alerts about whatever the run will not get.
pub fn enqueue(entry: &mut Entry, run: RunId, opening: &Opening, home: &Home, config: &Config) -> Vec<Fact> {
    let agent = entry.agent_for_launch();
    let mut spec = agent.spec().clone();
    if let Err(error) = kinds::check(spec.settings.kind) {
        tracing::warn!("{}: launching it by the last rules that could be read: {error:#}", spec.name);
    }
    let cli = kinds::of(spec.settings.kind);
    let Restored { command, warning } = Restored::new(cli, &spec, opening, agent.in_force_mut());
    spec.command = match agent.reduced_cap() {
        Some(cap) => cli.with_cap(&command, cap),
        None => command,
    };
    agent.set_own_prompt(cli.own_prompt(&spec));

    let files = home.agent(&spec.name);
    let has_gate = config.slots.values().any(|slot| !slot.subagent_types.is_empty());
    let hooks = install::hooks_of_run(cli, has_gate, &files);
    let Invocation { command, dir, unset, set, listing, hooks_failed } =
        Invocation::new(cli, &spec, opening, &hooks, &files.injected());
    if let Some(error) = hooks_failed {
        tracing::error!("{}: cannot write its hooks to {}: {error}", spec.name, files.injected().display());
    }

    let settings = &spec.settings;
    let launch = Launch {
        run,
        command,
        dir,
        unset,
        set,
        listing,
        terminal: settings.terminal.then(|| spec.foreground.unwrap_or(Size::DETACHED)),
        // The link decides this.
        await_viewer: false,
        watch_screen: settings.terminal && cli.needs_screen(),
        headless: agent.is_headless().then(|| Headless {
            kind: cli.dialect(),
            is_one_document: cli.prints_one_document(&spec.command),
        }),
        needs_kill: agent.is_headless() && cli.traits(&spec).forgets_prompt,
        watchdog: (settings.probe == Probe::Watchdog).then_some(settings.probe_timeout),
        keeper_settings: KeeperSettings::from(settings),
    };
    entry.link_mut().enqueue_launch(launch, spec.foreground.is_some() && !settings.terminal);

    let confinement = if entry.link().is_absent() { unwanted_confinement(home, &spec.name) } else { None };
    let alerts = [(Topic::NeedsYou, warning), (Topic::Trouble, confinement)];
    alerts.into_iter().filter_map(|(on, message)| Some(Fact::Alert { on, message: message? })).collect()
}

/// The agent's CLI, the version that is installed now, and the one that its rules were tested with.
pub fn describe_version(spec: &Spec, files: &AgentDir) -> String {
    let cli = kinds::of(spec.settings.kind);
    let variables = files.read_environment().unwrap_or_default().variables();
    let own =
        spec.command.iter().find(|word| Path::new(word).file_stem().is_some_and(|it| it == cli.program()));
    let mut command = Command::new(own.map_or(cli.program(), String::as_str));
    // A CLI that is not known to have `--version` might take the flag for a task.
    let may_ask = cli.is_management(&[cli.program().into(), "--version".into()]);
    let installed =
        may_ask.then(|| version::of(command.env_clear().envs(variables).current_dir(&spec.dir)).ok());
    let tested = cli.tested().map(|tested| format!(", tested with {tested}")).unwrap_or_default();
    format!(
        "{} {}{tested}",
        spec.settings.kind,
        installed.flatten().as_deref().unwrap_or("of an unknown version")
    )
}

/// What to tell a person if a new keeper will be more confined than the command that started its agent,
/// as when a job of cron's starts the first daemon after a reboot. A service's limits are meant to bind.
fn unwanted_confinement(home: &Home, name: &Name) -> Option<String> {
    let wanted = home.agent(name).read_environment().ok()?.attributes;
    let confinements = attributes::own().confinements_beyond(&wanted).join(", ");
    (!confinements.is_empty() && Service::installed(home).is_none()).then(|| {
        format!(
            "unlike the command that started it, it has {confinements}, from the daemon; \
             `sheepdog restart {name} --refresh-env` gives it what your shell has"
        )
    })
}
