//! `web`.

use anyhow::{Result, bail};

use super::Context;

#[derive(clap::Args)]
pub struct Options {}

pub fn web(_: &mut Context, _: Options) -> Result<u8> {
    bail!("`web` is not available in this build")
}
