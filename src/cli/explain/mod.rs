//! `explain`: why an agent is in its phase, or how a saved screen reads.

mod saved;

use std::path::PathBuf;

use anyhow::Result;
use jiff::ZonedDateTime;

use super::Context;
use super::print::{BOLD, FAINT};
use crate::model::units::show_length;
use crate::model::{Explanation, Kind, Name, text};
use crate::protocol::api::Request;

#[derive(clap::Args)]
pub struct Options {
    #[arg(required_unless_present = "screen", conflicts_with_all = ["screen", "kind", "now"])]
    name: Option<Name>,
    /// Read a saved screen instead, from this file or `-` for stdin. Needs no daemon
    #[arg(long, value_name = "FILE", requires = "kind")]
    screen: Option<PathBuf>,
    /// The kind whose rules read the screen
    #[arg(long, requires = "screen")]
    kind: Option<Kind>,
    /// When the screen was shown, such as 2026-12-25T05:00:00Z [default: now]
    #[arg(long, value_name = "TIME", requires = "screen", value_parser = saved::parse_time)]
    now: Option<ZonedDateTime>,
}

pub fn explain(cx: &mut Context, options: Options) -> Result<u8> {
    match options {
        Options { name: Some(name), .. } => agent(cx, name),
        Options { screen: Some(file), kind: Some(kind), now, .. } => {
            saved::explain(cx.out, kind, &file, &now.unwrap_or_else(ZonedDateTime::now))
        }
        _ => unreachable!("the parser requires a name, or a screen and its kind"),
    }
}

fn agent(cx: &mut Context, name: Name) -> Result<u8> {
    cx.out.show(&cx.daemon.ask::<Explanation>(&Request::Explain { name })?, |it| {
        let trouble = it.trouble.map(|trouble| format!(" ({trouble})")).unwrap_or_default();
        let mut out = format!(
            "{BOLD}{}{BOLD:#} is in the phase {BOLD}{}{trouble}{BOLD:#}: {}.\n",
            it.name,
            it.phase,
            text::one_line(&it.why)
        );
        let mut section = |title: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                out += &format!("\n{FAINT}{title}{FAINT:#}\n");
                out.extend(lines.iter().map(|line| format!("  {}\n", text::one_line(line))));
            }
        };
        section("Signals", it.signals.clone());
        section(
            "Typing",
            vec![it.cannot_type_because.as_ref().map_or("safe".into(), |why| format!("not now: {why}"))],
        );
        let deadlines = it
            .deadlines
            .iter()
            .map(|next| format!("in {} ({}): {}", show_length(next.due_in), next.name, next.then));
        section(
            "Next",
            if it.deadlines.is_empty() {
                vec![it.next_without_deadline().into()]
            } else {
                deadlines.collect()
            },
        );
        out
    })?;
    Ok(0)
}
