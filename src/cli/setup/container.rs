//! `run` as a container's process 1.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::cli::Context;
use crate::model::Name;
use crate::service::container;

/// Process 1 has to know which agent is its own, so one without a name is called after its program.
pub fn run(cx: &Context, name: Option<Name>, command: &[String]) -> Result<u8> {
    let mut arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let name = name.unwrap_or_else(|| {
        let program = Path::new(&command[0]).file_stem().unwrap_or_default().to_string_lossy();
        let name = program.parse().unwrap_or_else(|_| Name::resembling(&program, 0));
        let verb = arguments.iter().position(|word| word == "run").unwrap_or_default();
        arguments.insert(verb + 1, format!("--name={name}").into());
        name
    });
    container::run(&cx.home, &name, &arguments)
}
