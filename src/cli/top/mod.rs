//! `top`.

use anyhow::{Result, bail};

use super::Context;

#[derive(clap::Args)]
pub struct Options {}

pub fn top(_: &mut Context, _: Options) -> Result<u8> {
    bail!("`top` is not available in this build")
}
