//! `report`.

use anyhow::{Result, bail};

use super::Context;

#[derive(clap::Args)]
pub struct Options {}

pub fn report(_: &mut Context, _: Options) -> Result<u8> {
    bail!("`report` is not available in this build")
}
