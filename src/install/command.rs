//! The shell commands that a CLI runs at its events. Each does nothing, successfully, if sheepdog has
//! been uninstalled.

use std::path::Path;

use crate::home::{HOME_VARIABLE, RUN_VARIABLE};
use crate::kinds::HookCommands;
use crate::model::Kind;
use crate::sys::spawn;

/// For a supervised run, which has its home in its environment.
pub fn hook_commands(kind: Kind, has_gate: bool) -> HookCommands {
    HookCommands { event: guarded(&hook(kind)), gate: has_gate.then(|| guarded("slot gate")) }
}

/// For the user's own settings. A supervised run reads those too, but has hooks of its own.
pub fn watching(kind: Kind, home: Option<&Path>) -> String {
    let home = home.map(|home| format!("export {HOME_VARIABLE}={}; ", quoted(home)));
    format!("{}{}{}", unless_supervised(), home.unwrap_or_default(), guarded(&hook(kind)))
}

/// How every [`watching`] command begins.
pub fn unless_supervised() -> String {
    format!("test -z \"${RUN_VARIABLE}\" || exit 0; ")
}

fn hook(kind: Kind) -> String {
    format!("hook --kind {kind}")
}

fn guarded(arguments: &str) -> String {
    let path = quoted(&spawn::installed_path());
    format!("test -x {path} || exit 0; exec {path} {arguments}")
}

/// One word for a shell. JSON cannot hold bytes that are not UTF-8, so the shell is left to make them.
fn quoted(path: &Path) -> String {
    let mut word = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        word += &format!("'{}'", chunk.valid().replace('\'', r"'\''"));
        word.extend(chunk.invalid().iter().map(|byte| format!(r#""$(printf '\{byte:o}')""#)));
    }
    word
}
