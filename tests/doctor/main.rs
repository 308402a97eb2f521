//! Each row of `doctor` in its bad state, and what `--fix` makes of it.

#![cfg(unix)]

#[path = "../delivery/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod clis;
mod files;
mod processes;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use self::support::{Outcome, SHEEPDOG, Sandbox, steady};

/// A sandbox whose `claude` is a script, so that no test runs an installed one.
fn clinic() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let path = sandbox.variables.iter().rfind(|(key, _)| key == "PATH").unwrap().1.display().to_string();
    let bin = fake_claude(&sandbox, "echo '9.9.9 (Claude Code)'").parent().unwrap().display().to_string();
    sandbox.set("PATH", format!("{bin}:{path}"));
    sandbox
}

fn fake_claude(sandbox: &Sandbox, script: &str) -> PathBuf {
    let source = sandbox.write("claude.sh", format!("#!/bin/sh\n{script}\n"));
    scene::install(source, sandbox.work.join("bin/claude"), "755")
}

/// Runs a program for which modes count, as they do not for root.
fn unprivileged(sandbox: &Sandbox, program: impl AsRef<Path>) -> Command {
    if !rustix::process::geteuid().is_root() {
        return sandbox.program(program.as_ref());
    }
    let mut command = sandbox.program("setpriv");
    command.args(["--bounding-set=-all", "--inh-caps=-all"]).arg(program.as_ref());
    command
}

struct Report(Value);

impl Report {
    /// Whatever is found, the exit code and `overall` agree with the rows.
    #[track_caller]
    fn of(command: &mut Command, flags: &[&str]) -> Self {
        let outcome = Outcome::of(command.args(["doctor", "--json"]).args(flags).spawn().unwrap());
        let report = outcome.json();
        let has =
            |status: &&str| report["checks"].as_array().unwrap().iter().any(|it| it["status"] == *status);
        let worst = ["fail", "warn", "unknown", "ok"].into_iter().find(has).unwrap();
        assert_eq!((&report["overall"], outcome.code), (&worst.into(), if worst == "fail" { 3 } else { 0 }));
        Self(report)
    }

    fn row(&self, name: &str) -> &Value {
        self.0["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
    }

    /// Asserts a row's status, and that its message has each of `words`.
    #[track_caller]
    fn has(&self, name: &str, status: &str, words: &[&str]) -> &Self {
        let row = self.row(name);
        let says = |word: &&str| row["message"].as_str().unwrap().contains(word);
        assert!(
            row["status"] == status && words.iter().all(says),
            "expected {status} {words:?}: {:#}",
            self.0
        );
        self
    }

    #[track_caller]
    fn did(&self, words: &str) -> &Self {
        assert!(self.0["repairs"].to_string().contains(words), "expected {words:?}: {:#}", self.0);
        self
    }
}

#[track_caller]
fn examine(sandbox: &Sandbox) -> Report {
    Report::of(&mut sandbox.program(SHEEPDOG), &[])
}

#[track_caller]
fn fix(sandbox: &Sandbox) -> Report {
    Report::of(&mut sandbox.program(SHEEPDOG), &["--fix"])
}

/// The rows that depend on sheepdog alone, not on the machine.
const OWN_ROWS: [&str; 9] =
    ["daemon", "guard", "keepers", "settings", "store", "spool", "locks", "permissions", "claude"];

#[test]
fn before_first_use_all_is_well_and_nothing_is_made_or_started() {
    let sandbox = clinic();
    for report in [examine(&sandbox), fix(&sandbox)] {
        OWN_ROWS.iter().for_each(|row| _ = report.has(row, "ok", &[]));
    }
    assert!(!sandbox.home.exists() && sandbox.processes().is_empty());
}

#[test]
fn what_the_system_lacks_is_told_and_is_no_fault() {
    examine(&clinic()).has("platform", "ok", &[&[std::env::consts::OS], sheepdog::sys::LIMITS].concat());
}

#[test]
fn a_healthy_home_is_left_as_it_is() {
    let sandbox = clinic();
    sandbox.start("a", &[], &["sleep", "600"]);
    let (before, (daemon, guard)) = (sandbox.status("a"), scene::guarded(&sandbox));
    let report = fix(&sandbox);
    OWN_ROWS.iter().for_each(|row| _ = report.has(row, "ok", &[]));
    report.has("daemon", "ok", &[&daemon.to_string()]).has("guard", "ok", &[&guard.to_string()]);
    assert_eq!((&report.0["repairs"], steady(sandbox.status("a"))), (&Value::Null, steady(before)));
}

#[test]
fn the_text_puts_the_advice_under_the_fault() {
    let sandbox = clinic();
    sandbox.configure("[deamon]\n");
    let outcome = sandbox.run(&["doctor"]);
    let lines: Vec<_> =
        outcome.stdout.lines().skip_while(|line| !line.starts_with("fail     settings")).collect();
    assert!(outcome.code == 3 && lines[1].trim_start().starts_with("→ correct"), "{outcome:?}");
}
