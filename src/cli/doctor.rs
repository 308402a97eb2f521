//! `doctor`.

use anyhow::Result;

use super::Context;

pub fn doctor(_cx: &mut Context, _fix: bool) -> Result<u8> {
    anyhow::bail!("there is no doctor")
}
