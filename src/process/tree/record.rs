//! What a keeper writes down about its run's tree, for whoever has to end it once the keeper is gone.

use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::model::{Identity, RunId};
use crate::state::home::{self, AgentDir};
use crate::sys::cgroup::Cgroup;

/// The contents of `tree.json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// The directory in which the record was written. In a copy of a home, the record proves nothing.
    dir: String,
    run: RunId,
    cgroup: Option<PathBuf>,
    pub descendants: Vec<Identity>,
}

/// The run that an agent's keeper has not yet cleared, and its recorded descendants. Those may have gone by
/// now, or may be ones to spare.
#[allow(dead_code, reason = "tests wait for a keeper's record with it")]
pub fn recorded(dir: &AgentDir) -> Option<(RunId, Vec<Identity>)> {
    Record::read(dir).map(|record| (record.run, record.descendants))
}

impl Record {
    pub fn new(dir: &AgentDir, run: RunId, cgroup: Option<&Cgroup>) -> Self {
        let cgroup = cgroup.map(|cgroup| cgroup.path().into());
        Self { dir: real_path(dir), run, cgroup, descendants: Vec::new() }
    }

    pub(super) fn read(dir: &AgentDir) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(dir.tree()).ok()?).ok()?;
        (record.dir == real_path(dir)).then_some(record)
    }

    pub fn write(&self, dir: &AgentDir) -> io::Result<()> {
        home::write_atomically(&dir.tree(), &serde_json::to_vec(self)?)
    }

    pub fn cgroup(&self) -> Option<Cgroup> {
        Cgroup::open(self.cgroup.as_ref()?, &self.run)
    }

    /// Removes the cgroup and then the file, which is the only way to find it.
    pub fn discard(self, dir: &AgentDir) {
        self.cgroup().inspect(Cgroup::remove);
        let _ = fs::remove_file(dir.tree());
    }
}

fn real_path(dir: &AgentDir) -> String {
    dunce::canonicalize(dir.path()).unwrap_or_default().to_string_lossy().into_owned()
}
