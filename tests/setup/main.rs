//! Installing: the service, containers, help, completions, schemas, `init` and `uninstall`.
//!
//! The ignored tests need root or programs beyond a Rust toolchain. `.ci/system` runs them.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod completion;
#[cfg(target_os = "linux")]
mod container;
mod help;
mod init;
#[cfg(target_os = "linux")]
mod manager;
mod schema;
mod service;
#[cfg(target_os = "linux")]
mod systemd;
mod uninstall;

use std::fs;
use std::path::Path;
use std::process::Command;

use support::{Outcome, Sandbox};

/// Numbered lines, without end, in which a gap would show.
#[cfg(target_os = "linux")]
const COUNTER: &str = "i=0; while :; do i=$((i+1)); echo line $i; sleep 0.02; done";

fn finish(command: &mut Command) -> Outcome {
    Outcome::of(command.spawn().unwrap())
}

/// The stdout of a command that must succeed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    finish(command).expect(0, "").stdout.clone()
}

/// Every file below a directory, by its path from there, in order.
fn files_below(dir: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        match entry.file_type().unwrap().is_dir() {
            true => files.extend(files_below(&entry.path()).iter().map(|file| format!("{name}/{file}"))),
            false => files.push(name),
        }
    }
    files.sort();
    files
}

/// A copy of the binary. Another process makes it, since a file that this one had open for writing
/// could be inherited by another test's child, and would be "busy".
fn copy_of_sheepdog(sandbox: &Sandbox, dir: &str) -> std::path::PathBuf {
    let copy = sandbox.work.join(dir).join("sheepdog");
    fs::create_dir_all(copy.parent().unwrap()).unwrap();
    let _ = fs::remove_file(&copy);
    output_of(sandbox.program("cp").arg(support::SHEEPDOG).arg(&copy));
    copy
}
