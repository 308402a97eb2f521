//! The guard.

use crate::home::Home;

pub fn run(_home: &Home) -> anyhow::Result<()> {
    anyhow::bail!("there is no guard")
}
