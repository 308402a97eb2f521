//! The bus of a build without the feature `fleet`: there is no way to get one.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{Extent, Lasting, Message, Terms, Wanted};
use crate::config::FleetSettings;

pub enum Bus {}

/// Fails unless this build can reach a fleet.
pub fn require() -> Result<()> {
    let advice = "use a release archive, or add `--features fleet` to `cargo install`";
    bail!(Lasting(format!("this sheepdog was built without the feature `fleet`; {advice}")))
}

impl Bus {
    pub async fn connect(_: &FleetSettings) -> Result<Self> {
        Err(require().expect_err("this build has no fleet"))
    }

    pub async fn make_streams(&self, _: usize, _: Option<Duration>) -> Result<Extent> {
        match *self {}
    }

    pub async fn describe(&self, _: &str, _: Option<&str>) -> Result<Option<Extent>> {
        match *self {}
    }

    pub async fn get(&self, _: &str, _: Wanted<'_>) -> Result<Option<Message>> {
        match *self {}
    }

    pub async fn put(&self, _: &str, _: Vec<u8>, _: Terms<'_>) -> Result<Option<u64>> {
        match *self {}
    }
}
