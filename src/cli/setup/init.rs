//! `init`: a first `sheepdog.toml`.

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use crate::cli::Context;
use crate::kinds;
use crate::model::Kind;
use crate::sys::{self, shell};

const TEMPLATE: &str = include_str!("sheepdog.toml");

pub fn init(cx: &Context) -> Result<u8> {
    let dir = env::current_dir().context("cannot read the current directory")?;
    let (path, cli) = (dir.join("sheepdog.toml"), installed_cli(&dir));
    let command = cli.map_or_else(placeholder, command_of);
    let cannot_write = || format!("cannot write {}", path.display());
    let mut file = match fs::File::create_new(&path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("there is a {} already, and it is left as it is", path.display())
        }
        created => created.with_context(cannot_write)?,
    };
    file.write_all(TEMPLATE.replace(&command_of(kinds::default_kind()), &command).as_bytes())
        .inspect_err(|_| _ = fs::remove_file(&path))
        .with_context(cannot_write)?;
    let agent = cli.map_or("a placeholder, since no agent CLI is on the PATH".into(), |cli| cli.to_string());
    cx.out.note(format_args!("wrote {} with {agent}; edit it, then run `sheepdog up`", path.display()));
    cx.out.show(&json!({"file": path.to_string_lossy()}), |_| String::new())?;
    Ok(0)
}

fn command_of(cli: Kind) -> String {
    format!(r#"["{cli}"]"#)
}

fn installed_cli(dir: &Path) -> Option<Kind> {
    let search_path = env::var_os("PATH");
    let mut clis = kinds::ADAPTERS.iter().map(|adapter| adapter.kind());
    clis.find(|kind| sys::find_program(kind.word(), search_path.as_deref(), dir).is_ok())
}

/// For a machine with no agent CLI, so that `up` works all the same.
fn placeholder() -> String {
    match sys::program_name(shell::SHELL) {
        "sh" => r#"["sh", "-c", "echo 'Put your agent in sheepdog.toml'; sleep 600"]"#.into(),
        _ => json!(shell::words(&format!("echo Put your agent in sheepdog.toml& {}", shell::sleep(600))))
            .to_string(),
    }
}
