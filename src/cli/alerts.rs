//! `alerts`.

use anyhow::{Result, bail};

use super::Context;

#[derive(clap::Args)]
pub struct Options {}

pub fn alerts(_: &mut Context, _: Options) -> Result<u8> {
    bail!("`alerts` is not available in this build")
}
