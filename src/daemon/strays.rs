//! Runs whose directory has been deleted, found through their keepers so that they can be seen and stopped.

use std::collections::BTreeMap;
use std::io;

use super::core::Core;
use super::log;
use crate::config::{self, Placement};
use crate::model::{Identity, Kind, Name, Probe, Restart, RunId, Settings, Spec};
use crate::process::own_processes::{ApparentRun, RunningKeeper, variable};
use crate::protocol::api::{Code, Refusal, Request};
use crate::state::home;
use crate::state::lock::Lock;
use crate::sys;

impl Core {
    /// The keepers that were started in this home and are not on their way out, whatever the files say.
    pub fn find_keepers(&mut self) -> BTreeMap<Name, Identity> {
        let mut found = BTreeMap::new();
        let mut keepers = RunningKeeper::all();
        keepers.retain(|keeper| keeper.serves(&self.home));
        for keeper in keepers {
            let (name, dir) = (&keeper.name, self.home.agent(&keeper.name));
            let has_lock = sys::holds_lock(keeper.identity.pid, &dir.keeper_lock());
            let known = self.agents.get(name).map(|entry| entry.agent().spec().clone());
            let run = match &known {
                Some(_) if has_lock && dir.spec().exists() => None,
                Some(spec) => keeper.apparent_run(&spec.settings.keep),
                None => keeper.apparent_run(&self.default_settings().keep),
            };
            if found.contains_key(name) || (!has_lock && run.is_none()) {
                continue;
            }
            if let Some(run) = run.filter(|_| !dir.spec().exists())
                && let Err(error) = self.rebuild_directory(name, known, run)
            {
                log(format_args!("cannot write to {}: {error}", dir.path().display()));
            }
            found.insert(keeper.name, keeper.identity);
        }
        found
    }

    /// Refuses to end a run for the sake of another that could not be launched.
    pub fn refuse_hopeless_restart(&self, request: &Request) -> Result<(), Refusal> {
        if let Request::Restart { name, environment: None, .. } = request
            && self.agents.get(name).is_some_and(|entry| entry.agent().has_process())
            && !self.home.agent(name).environment().exists()
        {
            return Err(Code::Error.because(format!(
                "the saved environment of `{name}` has been deleted; --refresh-env restarts it with yours"
            )));
        }
        Ok(())
    }

    fn default_settings(&self) -> Settings {
        config::resolve(&[], Placement::Background, &[&self.config.defaults])
    }

    /// Writes as much as it takes to adopt the run. Its environment stays deleted.
    fn rebuild_directory(&mut self, name: &Name, known: Option<Spec>, run: ApparentRun) -> io::Result<()> {
        let (dir, pid) = (self.home.agent(name), run.process.pid());
        let spec = known.unwrap_or_else(|| self.stray_spec(name, &run));
        sys::create_private_dir(dir.path())?;
        let lock = Lock {
            // Its keeper's hello corrects that.
            run: run.id.unwrap_or_else(|| RunId("unknown".into())),
            started_at: run.process.started_at().unwrap_or(self.now.wall),
            process: run.process.identity,
        };
        lock.write(&dir.running_lock())?;
        home::write_atomically(&dir.spec(), &serde_json::to_vec(&spec)?)?;
        let message = format!(
            "its files have been deleted or moved while it runs (pid {pid}), so it cannot be restarted; \
             `sheepdog stop {name}` ends it"
        );
        self.alert_about(name, message);
        Ok(())
    }

    /// Nothing is known of how it is meant to behave, so nothing is done to it unasked.
    fn stray_spec(&self, name: &Name, run: &ApparentRun) -> Spec {
        let settings = Settings {
            kind: Kind::Generic,
            probe: Probe::Off,
            restart: Restart::Never,
            recover: false,
            max_runtime: None,
            max_memory: None,
            may_answer: false,
            ..self.default_settings()
        };
        let dir = variable(&run.process, "PWD").unwrap_or_else(|| "/".into());
        Spec::new(name.clone(), run.process.arguments(), dir.into(), settings)
    }
}
