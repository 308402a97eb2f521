//! `hooks install` and `hooks remove`.

use anyhow::{Result, bail};

use super::args::Hooks;
use super::{Context, launch};
use crate::hook::install::{self, Outcome, Report};

pub fn hooks(cx: &Context, verb: Hooks) -> Result<u8> {
    let (Hooks::Install { kind } | Hooks::Remove { kind }) = verb;
    let mut reports = Vec::new();
    let in_use = || install::kinds().filter(|kind| install::is_in_use(*kind)).collect();
    let kinds: Vec<_> = kind.map_or_else(in_use, |kind| vec![kind]);
    if kinds.is_empty() {
        let known = install::kinds().map(String::from).collect::<Vec<_>>().join(", ");
        let none = format!("none of {known} is on the PATH or has settings");
        match verb {
            Hooks::Install { .. } => bail!("{none}; name one with --kind"),
            Hooks::Remove { .. } => cx.out.note(format_args!("nothing to remove: {none}")),
        }
    }
    for kind in kinds {
        launch::check_kind(kind)?;
        let report = match verb {
            Hooks::Install { .. } => install::install(kind, &cx.home)?,
            Hooks::Remove { .. } => install::remove(kind)?,
        };
        // Print now, so that the result is shown even if the next kind fails.
        cx.out.note(describe(&report));
        report.warnings.iter().for_each(|warning| cx.out.note(format_args!("warning: {warning}")));
        reports.push(report);
    }
    cx.out.show(&reports, |_| String::new())?;
    Ok(0)
}

fn describe(Report { kind, file, outcome, .. }: &Report) -> String {
    match outcome {
        Outcome::Installed => format!("added hooks for {kind} to {file}; `sheepdog hooks remove` undoes it"),
        Outcome::Updated => format!("updated the hooks for {kind} in {file}"),
        Outcome::AlreadyInstalled => format!("the hooks for {kind} are already in {file}"),
        Outcome::Removed => format!("removed the hooks for {kind} from {file}"),
        Outcome::NotInstalled => format!("there are no hooks of sheepdog's in {file}"),
    }
}
