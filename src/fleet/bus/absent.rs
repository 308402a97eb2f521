//! The bus in a build without the feature `fleet`. `Bus` has no values, so connecting always fails.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{Message, PermanentError, PutConditions, StreamSummary, Wanted};
use crate::config::FleetSettings;

pub enum Bus {}

/// Fails unless this build can reach a fleet.
pub fn require() -> Result<()> {
    let advice = "use a release archive, or add `--features fleet` to `cargo install`";
    bail!(PermanentError(format!("this sheepdog was built without the feature `fleet`; {advice}")))
}

impl Bus {
    pub async fn connect(_: &FleetSettings) -> Result<Self> {
        Err(require().expect_err("this build has no fleet"))
    }

    pub async fn make_streams(&self, _: usize, _: Option<Duration>) -> Result<StreamSummary> {
        match *self {}
    }

    pub async fn describe(&self, _: &str, _: Option<&str>) -> Result<Option<StreamSummary>> {
        match *self {}
    }

    pub async fn get(&self, _: &str, _: Wanted<'_>) -> Result<Option<Message>> {
        match *self {}
    }

    pub async fn put(&self, _: &str, _: Vec<u8>, _: PutConditions<'_>) -> Result<Option<u64>> {
        match *self {}
    }
}
