//! Giving hooks to OpenCode, which has plugins in their place.

use std::io;
use std::path::Path;

use crate::kinds::HookCommands;
use crate::kinds::launch::provide;
use crate::protocol::keeper::Listing;

/// The source of a plugin that runs `command` at each event.
pub fn plugin(command: &str) -> String {
    include_str!("plugin.js").replace(r#""__SHEEPDOG_HOOK__""#, &serde_json::Value::from(command).to_string())
}

pub fn inject(commands: &HookCommands, dir: &Path) -> io::Result<Listing> {
    let path = dir.join("sheepdog-run.js");
    provide(&path, &plugin(&commands.event))?;
    let path = path.to_string_lossy().into_owned();
    Ok(Listing { variable: "OPENCODE_CONFIG_CONTENT".into(), key: "plugin".into(), path })
}
