//! How each CLI is launched, resumed and given hooks, and the kinds that users describe.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod described;
mod hooks;
mod kept;

use sheepdog::config::{self, Placement};
use sheepdog::model::Spec;

use self::support::{Outcome, Sandbox};

/// The agent that `start` would make of a command.
fn spec(line: &str) -> Spec {
    let command = shlex::split(line).unwrap();
    let settings = config::resolve(&command, Placement::Background, &[]);
    Spec::new("a".parse().unwrap(), command, "/".into(), settings)
}

/// A sandbox with a program of this name, which notes how it was run and then waits.
fn with_program(name: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let source = sandbox.write(
        "program.sh",
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo 1.2.3\n\
         printf '%s\\0' \"$@\" > arguments.$$; env -0 > variables.$$; echo started $$; exec sleep 600\n",
    );
    let bin = sandbox.work.join("bin");
    std::fs::create_dir_all(&bin).unwrap();
    // By another process: a file that this one had open for writing could be busy in a fork.
    let copy = sandbox.program("install").arg(source).arg(bin.join(name)).spawn();
    Outcome::of(copy.unwrap()).expect(0, "");
    sandbox.set("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    sandbox
}

/// The `arguments` or the `variables` of the agent's present run.
fn noted(sandbox: &Sandbox, agent: &str, what: &str) -> Vec<String> {
    let pid = sandbox.pid(agent);
    sandbox.wait_for_screen(agent, &format!("started {pid}"));
    let words = sandbox.read(&format!("{what}.{pid}"));
    words.split('\0').filter(|word| !word.is_empty()).map(String::from).collect()
}
