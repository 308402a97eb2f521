//! `man`: manual pages, from the grammar.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context as _, Result};
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::cli::{Context, help};
use crate::model::text;

const EXIT_CODES: [(&str, &str); 5] = [
    ("0", "Yes."),
    ("1", "An error."),
    ("2", "A mistake in the command line."),
    ("3", "No: not running, stuck, in cooldown, or unsafe to type."),
    ("124", "Timed out."),
];

const VARIABLES: [(&str, &str); 3] = [
    (
        "SHEEPDOG_HOME",
        "Where state and config.toml are kept, in place of ~/.local/state/sheepdog and ~/.config/sheepdog.",
    ),
    (
        "SHEEPDOG_LOG",
        "How much a daemon that starts now, its guard and its keepers log: off, error, warn, info (the default), debug or trace.",
    ),
    ("NO_COLOR", "Turns colour off."),
];

pub fn man(cx: &Context, out: Option<&Path>) -> Result<u8> {
    let mut root = help::grammar().disable_help_subcommand(true);
    root.build();
    let Some(dir) = out else {
        io::stdout().write_all(&page(&root, "")?)?;
        return Ok(0);
    };
    fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
    let mut written = Vec::new();
    let mut next = vec![(String::new(), &root)];
    while let Some((verbs, command)) = next.pop() {
        let path = dir.join(Man::new(command.clone()).get_filename());
        fs::write(&path, page(command, &verbs)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        written.push(path.display().to_string());
        let shown = command.get_subcommands().filter(|below| !below.is_hide_set());
        next.extend(shown.map(|below| (format!("{verbs} {}", below.get_name()).trim().into(), below)));
    }
    cx.out.note(format_args!("wrote {} to {}", text::count(written.len(), "page"), dir.display()));
    cx.out.show(&written, |_| String::new())?;
    Ok(0)
}

fn page(command: &Command, verbs: &str) -> Result<Vec<u8>> {
    let mut page = Vec::new();
    // Left in, the examples would be run together as one paragraph.
    let man = Man::new(command.clone().after_help(None::<&str>));
    let man = man.date("\"\"").source(concat!("sheepdog ", env!("CARGO_PKG_VERSION")));
    man.manual("User Commands").render(&mut page)?;
    let mut rest = Roff::new();
    section(&mut rest, "EXAMPLES", help::examples(verbs));
    if verbs.is_empty() {
        section(&mut rest, "EXIT STATUS", &EXIT_CODES);
        section(&mut rest, "ENVIRONMENT", &VARIABLES);
    }
    rest.to_writer(&mut page)?;
    Ok(page)
}

fn section(roff: &mut Roff, title: &str, items: &[(&str, &str)]) {
    if !items.is_empty() {
        roff.control("SH", [title]);
    }
    for (term, meaning) in items {
        roff.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
    }
}
