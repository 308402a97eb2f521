//! Each top-level module depends only on those that `src/lib.rs` lists before it.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::support::files_below;

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The top-level modules that some code names, through `crate::` or through as many `super::` as it is deep.
fn modules_named_in(text: &str, depth: usize) -> Vec<String> {
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let root = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})")).unwrap();
    let mut named = Vec::new();
    for path in root.find_iter(&code).map(|found| &code[found.end()..]) {
        // In a group, a module's name follows the first brace and each comma at that level.
        let mut starts = vec![path.strip_prefix('{').unwrap_or(path)];
        let mut level = 0;
        for (at, letter) in path.char_indices() {
            level += i32::from(letter == '{') - i32::from(letter == '}');
            match (level, letter) {
                (..=0, _) => break,
                (1, ',') => starts.push(&path[at + 1..]),
                _ => {}
            }
        }
        let is_of_name = |letter: &char| letter.is_alphanumeric() || *letter == '_';
        named.extend(starts.iter().map(|start| start.trim_start().chars().take_while(is_of_name).collect()));
    }
    named
}

#[test]
fn every_spelling_of_a_path_is_found() {
    let code =
        "use crate::{a, b::{x, y},\n c};\n// crate::d\nlet _ = crate::e::f(super::g, super::super::h);";
    assert_eq!(modules_named_in(code, 2), ["a", "b", "c", "e", "h"]);
}

#[test]
fn no_module_depends_on_a_later_one() {
    let root = fs::read_to_string(source().join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let order: Vec<_> = declaration.captures_iter(&root).map(|found| found[1].to_owned()).collect();
    assert_eq!([order.first().unwrap(), order.last().unwrap()], ["model", "cli"]);

    let is_rust = |file: &PathBuf| file.extension().is_some_and(|ending| ending == "rs");
    let mut faults = Vec::new();
    for (place, module) in order.iter().enumerate() {
        for file in files_below(&source().join(module)).into_iter().filter(is_rust) {
            let parts = file.strip_prefix(source()).unwrap().components().count();
            let depth = parts - usize::from(file.ends_with("mod.rs"));
            let named = modules_named_in(&fs::read_to_string(&file).unwrap(), depth);
            let later = named.into_iter().filter(|name| order[place + 1..].contains(name));
            faults.extend(later.map(|name| format!("{} uses {name}", file.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
