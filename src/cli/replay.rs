//! `replay`.

use anyhow::{Result, bail};

use super::Context;

#[derive(clap::Args)]
pub struct Options {}

pub fn replay(_: &mut Context, _: Options) -> Result<u8> {
    bail!("`replay` is not available in this build")
}
