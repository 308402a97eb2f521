//! Finding keepers among the machine's processes, so that a run whose directory has been deleted can still be
//! seen and stopped.

use std::collections::BTreeMap;
use std::io;

use crate::daemon::supervisor::Supervisor;
use crate::model::{Identity, Kind, Name, Probe, Restart, RunId, Settings, Spec};
use crate::process::own_processes::{ApparentRun, RunningKeeper, variable};
use crate::state::home;
use crate::state::lock::Lock;
use crate::sys;

/// The keepers that were started in this home and are not on their way out, whatever the files say.
pub fn find_keepers(supervisor: &mut Supervisor) -> BTreeMap<Name, Identity> {
    let mut found = BTreeMap::new();
    let mut keepers = RunningKeeper::all();
    keepers.retain(|keeper| keeper.serves(supervisor.home()));
    for keeper in keepers {
        let name = &keeper.name;
        let dir = supervisor.home().agent(name);
        let has_lock = sys::holds_lock(keeper.identity.pid, &dir.keeper_lock());
        let known = supervisor.agents().agent(name).map(|agent| agent.spec().clone());
        let run = match &known {
            Some(_) if has_lock && dir.spec().exists() => None,
            Some(spec) => keeper.apparent_run(&spec.settings.keep),
            None => keeper.apparent_run(&supervisor.config().default_settings().keep),
        };
        if found.contains_key(name) || (!has_lock && run.is_none()) {
            continue;
        }
        if let Some(run) = run.filter(|_| !dir.spec().exists())
            && let Err(error) = rebuild_directory(supervisor, name, known, run)
        {
            tracing::error!("cannot write to {}: {error}", dir.path().display());
        }
        found.insert(keeper.name, keeper.identity);
    }
    found
}

/// Writes as much as it takes to adopt the run. Its environment stays deleted.
fn rebuild_directory(
    supervisor: &mut Supervisor,
    name: &Name,
    known: Option<Spec>,
    run: ApparentRun,
) -> io::Result<()> {
    let dir = supervisor.home().agent(name);
    let pid = run.process.pid();
    let spec = known.unwrap_or_else(|| guessed_spec(name, &run, supervisor.config().default_settings()));
    sys::create_private_dir(dir.path())?;
    let lock = Lock {
        // The keeper's hello corrects an unknown id.
        run: run.id.unwrap_or_else(|| RunId("unknown".into())),
        started_at: run.process.started_at().unwrap_or(supervisor.now().wall),
        process: run.process.identity,
    };
    lock.write(&dir.running_lock())?;
    home::write_atomically(&dir.spec(), &serde_json::to_vec(&spec)?)?;
    let message = format!(
        "its files have been deleted or moved while it runs (pid {pid}), so it cannot be restarted; \
         `sheepdog stop {name}` ends it"
    );
    supervisor.alert_about(name, message);
    Ok(())
}

/// Nothing is known of how the agent is meant to behave, so nothing is done to it unasked.
fn guessed_spec(name: &Name, run: &ApparentRun, defaults: Settings) -> Spec {
    let settings = Settings {
        kind: Kind::Generic,
        probe: Probe::Off,
        restart: Restart::Never,
        recover: false,
        max_runtime: None,
        max_memory: None,
        may_answer: false,
        ..defaults
    };
    let dir = variable(&run.process, "PWD").unwrap_or_else(|| "/".into());
    Spec::new(name.clone(), run.process.arguments(), dir.into(), settings)
}
