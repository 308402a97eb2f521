//! `explain`: why an agent is in its phase.

use anyhow::Result;

use super::Context;
use super::print::{BOLD, FAINT};
use crate::model::units::show_length;
use crate::model::{Explanation, Name, text};
use crate::protocol::api::Request;

#[derive(clap::Args)]
pub struct Options {
    name: Name,
}

pub fn explain(cx: &mut Context, Options { name }: Options) -> Result<u8> {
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
            if it.deadlines.is_empty() { vec!["no deadline".into()] } else { deadlines.collect() },
        );
        out
    })?;
    Ok(0)
}
