//! The cap on turns that Gemini CLI takes from its settings.

use std::ffi::OsStr;
use std::path::Path;

use crate::model::Environment;
use crate::state::text_file;
use crate::sys;

/// The project's setting overrides the user's. One that is not positive means no cap.
pub fn max_turns(environment: &Environment, dir: &Path) -> Option<u32> {
    let variables = environment.variables();
    let home =
        ["GEMINI_CLI_HOME", sys::USER_HOME_VARIABLE].iter().find_map(|key| variables.get(OsStr::new(key)));
    let mut folders = [Some(dir), home.map(Path::new)].into_iter().flatten();
    folders
        .find_map(|folder| stated_in(&folder.join(".gemini/settings.json")))?
        .parse()
        .ok()
        .filter(|turns| *turns > 0)
}

fn stated_in(path: &Path) -> Option<String> {
    let text = text_file::read(path).ok()??;
    let jsonc_parser::JsonValue::Object(settings) =
        jsonc_parser::parse_to_value(&text, &Default::default()).ok()??
    else {
        return None;
    };
    settings.get_object("model")?.get_number("maxSessionTurns").map(String::from)
}
