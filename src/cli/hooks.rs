//! `hooks install` and `hooks remove`.

use anyhow::Result;

use super::Context;
use super::args::Hooks;
use crate::install::{self, Outcome, Report};

pub fn hooks(cx: &Context, verb: Hooks) -> Result<u8> {
    let (Hooks::Install { kind } | Hooks::Remove { kind }) = verb;
    let mut reports = Vec::new();
    for kind in kind.map_or_else(|| install::kinds().collect(), |kind| vec![kind]) {
        let report = match verb {
            Hooks::Install { .. } => install::install(kind, &cx.home)?,
            Hooks::Remove { .. } => install::remove(kind)?,
        };
        // At once, so that it is said even if the next kind fails.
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
