//! Only a built-in CLI's own folder knows it by name, or knows the names of its events.

use std::fs;
use std::path::Path;

use sheepdog::kinds::ADAPTERS;

use crate::support::files_below;

/// The list of CLIs, the help's examples, and what imitates a CLI for the demo.
const EXEMPT: [&str; 5] =
    ["kinds/mod.rs", "cli/help.rs", "cli/stand_in", "cli/demo/stage.rs", "cli/demo/narration.rs"];

/// Each line of code outside the CLIs' folders, with its file. Comments and tests may name any CLI.
fn shared_code() -> Vec<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folders = ADAPTERS.iter().map(|adapter| format!("kinds/{}", adapter.kind()));
    let exempt: Vec<_> = folders.chain(EXEMPT.map(String::from)).map(|path| source.join(path)).collect();
    let mut lines = Vec::new();
    for file in files_below(&source) {
        if file.extension().is_some_and(|it| it == "rs") && !exempt.iter().any(|it| file.starts_with(it)) {
            let name = file.strip_prefix(&source).unwrap().to_string_lossy().replace('\\', "/");
            let text = fs::read_to_string(&file).unwrap();
            let code = text.lines().take_while(|line| !line.ends_with("mod tests {"));
            let code = code.filter(|line| !line.trim_start().starts_with("//"));
            lines.extend(code.map(|line| (name.clone(), line.to_owned())));
        }
    }
    assert!(lines.iter().any(|(file, _)| file == "daemon/mod.rs"));
    lines
}

#[test]
fn no_shared_code_names_a_built_in_cli() {
    // A short name is a part of many other words.
    let has = |line: &str, name: &str| match name.len() {
        ..=3 => line.split(|letter: char| !letter.is_alphabetic() && letter != '_').any(|word| word == name),
        _ => line.contains(name),
    };
    let names_one = |line: &str| ADAPTERS.iter().any(|it| has(&line.to_lowercase(), it.kind().word()));
    let found = shared_code().into_iter().filter(|(_, line)| names_one(line));
    crate::assert_none(found.map(|(file, line)| format!("{file}: {line}")));
}

#[test]
fn no_shared_code_names_an_event_of_a_cli() {
    let events: Vec<_> = ADAPTERS.iter().flat_map(|it| it.events()).map(|it| format!("\"{it}\"")).collect();
    // There, `Stop` is the label of a command.
    let found = shared_code().into_iter().filter(|(file, _)| !file.starts_with("cli/top/"));
    let found = found.filter(|(_, line)| events.iter().any(|event| line.contains(event)));
    crate::assert_none(found.map(|(file, line)| format!("{file}: {line}")));
}
