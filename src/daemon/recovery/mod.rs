//! Taking over from the last daemon, whatever has become of it, of the store or of the home.

mod deleted_files;
mod records;
mod relocation;

use std::collections::BTreeMap;

use anyhow::Result;

use self::records::{Past, Records};
use super::backup::Backups;
use super::clock::Clock;
use super::input::Handle;
use super::intake::Intake;
use super::journal::Journal;
use super::keeper::Connections;
use super::observations::observe;
use super::supervisor::Supervisor;
use crate::alerts::Outbox;
use crate::model::text::count;
use crate::model::{Identity, Name, Spec, Topic};
use crate::policy::link::Correction;
use crate::policy::{Agent, Observation};
use crate::state::home::Home;
use crate::state::lock::Lock;
use crate::sys;
use crate::sys::process::Process;

pub struct Recovered {
    pub supervisor: Supervisor,
    pub outbox: Outbox,
    pub backups: Backups,
    pub clock: Clock,
}

pub fn recover(
    home: &Home,
    handle: &Handle,
    intake: &mut Intake,
    connections: &mut Connections,
) -> Result<Recovered> {
    let mut backups = Backups::of(home);
    let Records { store, mut agents, pasts, slots, outbox, clock, warnings } =
        Records::load(home, &mut backups)?;
    for name in pasts.keys() {
        if agents.get(name).is_some_and(|entry| backups.is_due(name, entry)) {
            agents.mark_changed(name);
        }
    }
    let mut clock = Clock::resume(clock);
    let journal = Journal::new(store, home.store());
    let mut supervisor = Supervisor::new(home.clone(), handle.clone(), agents, journal, slots, clock.read());
    for warning in warnings {
        supervisor.journal_mut().alert(Topic::NeedsYou, warning);
    }
    intake.read_notes(&mut supervisor);
    supervisor.reload_config();

    let keepers = deleted_files::find_keepers(&mut supervisor);
    if pasts.values().any(|past| past.rebooted) {
        // What a restart after the reboot carries on is in the hooks from before it.
        intake.read_all_hooks(&mut supervisor);
    }
    reconnect(&mut supervisor, connections, pasts, keepers);
    Ok(Recovered { supervisor, outbox, backups, clock })
}

fn reconnect(
    supervisor: &mut Supervisor,
    connections: &mut Connections,
    mut pasts: BTreeMap<Name, Past>,
    mut keepers: BTreeMap<Name, Identity>,
) {
    for name in supervisor.home().agent_names() {
        if !pasts.contains_key(&name) && adopt(supervisor, &name) {
            pasts.insert(name, Past::default());
        }
    }
    let mut disowned = 0;
    for (name, past) in pasts {
        let was_going = supervisor.agents().agent(&name).is_some_and(|agent| !agent.phase().is_final());
        match relocation::claim_keeper(supervisor, &name, past.copied_from, keepers.remove(&name)) {
            Ok(keeper) => resume_supervision(supervisor, connections, &name, past.rebooted, keeper),
            Err(not_ours) => {
                relocation::disown(supervisor, &name, not_ours);
                disowned += usize::from(was_going);
            }
        }
    }
    if disowned > 0 {
        let message = format!(
            "this home's records are copied or out of date, so {} that they show as running will be \
             neither touched nor restarted; `sheepdog status NAME` says why",
            count(disowned, "agent")
        );
        supervisor.journal_mut().alert(Topic::NeedsYou, message);
    }
}

/// `keeper` is the agent's keeper, if that has been found running.
fn resume_supervision(
    supervisor: &mut Supervisor,
    connections: &mut Connections,
    name: &Name,
    rebooted: bool,
    keeper: Option<Identity>,
) {
    // The last daemon may have drawn run ids that it could not store. This also puts the agent on the agenda.
    supervisor.change_in_memory(name, |agent, _| {
        agent.reseed(u64::from_ne_bytes(sys::random()));
        Vec::new()
    });
    let dir = supervisor.home().agent(name);
    let has_stop_note = dir.stop_note().exists();
    let Some(entry) = supervisor.entry_mut(name) else { return };
    let (link, agent) = entry.link_with_agent();
    // No daemon gives out more than one id a microsecond.
    link.skip_ids_to(sys::uptime().as_micros() as u64);
    link.set_stop_note(has_stop_note);
    // A keeper that runs was started in this boot, whatever an old record says.
    if rebooted && keeper.is_none() {
        link.forget_keeper();
        observe(supervisor, name, Observation::Rebooted);
    } else if agent.spec().watched {
        supervisor.change_in_memory(name, Agent::rewatch);
    } else if keeper.is_some() || link.expects_keeper(agent) || dir.socket().exists() {
        connections.open(name, link, keeper);
    }
    if has_stop_note {
        supervisor.change(name, |agent, now| Correction::RepeatStop.apply(agent, now));
    }
    supervisor.await_process_of(name);
}

/// Takes back an agent that has a directory but no record. A run that is going is kept, not killed.
/// Returns false if the agent's definition cannot be read.
fn adopt(supervisor: &mut Supervisor, name: &Name) -> bool {
    let dir = supervisor.home().agent(name);
    let spec = std::fs::read(dir.spec()).ok().and_then(|bytes| serde_json::from_slice::<Spec>(&bytes).ok());
    let Some(spec) = spec.filter(|spec| spec.name == *name) else {
        tracing::error!("cannot adopt `{name}`: {} cannot be read", dir.spec().display());
        return false;
    };
    supervisor.register(&spec);
    supervisor.mark_changed(name);
    if let Some(lock) = Lock::read(&dir.running_lock()).filter(|lock| Process::find(&lock.process).is_some())
    {
        observe(supervisor, name, Observation::Linked { run: Some((lock.run, lock.process)) });
    }
    true
}
