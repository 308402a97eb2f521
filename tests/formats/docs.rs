//! The manual against the program.

use std::fs;
use std::path::Path;
use std::process::Command;

use sheepdog::model::Settings;

fn sources(dir: &Path) -> String {
    let read = |path: &Path| {
        if path.is_dir() { sources(path) } else { fs::read_to_string(path).unwrap_or_default() }
    };
    fs::read_dir(dir).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_test_that_a_promise_names_exists() {
    let tests = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"));
    for name in include_str!("../../docs/reference/promises.md").split('`').skip(1).step_by(2) {
        assert!(tests.contains(&format!("fn {name}(")), "{name}");
    }
}

#[test]
fn every_setting_is_in_the_manual() {
    for key in Settings::default().to_table().keys() {
        assert!(include_str!("../../docs/reference/settings.md").contains(&format!("`{key}`")), "{key}");
    }
}

#[test]
fn every_command_is_in_the_manual() {
    let help = String::from_utf8(
        Command::new(env!("CARGO_BIN_EXE_sheepdog")).arg("--help").output().unwrap().stdout,
    )
    .unwrap();
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let verbs: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(verbs.contains(&"run"));
    let manual = include_str!("../../docs/reference/commands.md");
    for verb in verbs.into_iter().filter(|verb| !["", "help"].contains(verb)) {
        assert!(manual.contains(&format!("`{verb}`")) || manual.contains(&format!("`{verb} ")), "{verb}");
    }
}
