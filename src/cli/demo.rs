//! `demo`.

use anyhow::Result;

use super::print::Out;

pub fn demo(_out: Out) -> Result<u8> {
    anyhow::bail!("there is no demo")
}
