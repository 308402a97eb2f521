//! `doctor`.

use std::io::{self, IsTerminal};

use anstyle::Style;
use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::print::{BAD, BOLD, FAINT, GOOD, PLAIN, WARY};
use super::{Context, NO};
use crate::doctor::{self, Report, Status};
use crate::model::text;
use crate::sys::terminal;

/// Where the messages start: after the longest status and the longest name.
const INDENT: usize = 22;

pub fn doctor(cx: &mut Context, fix: bool) -> Result<u8> {
    let report = if fix { doctor::fix(&cx.home) } else { doctor::examine(&cx.home) };
    report.repairs.iter().for_each(|repair| cx.out.note(repair));
    if fix && report.repairs.is_empty() {
        cx.out.note("there is nothing for `--fix` to repair");
    }
    cx.out.show(&report, render)?;
    Ok(if report.overall == Status::Fail { NO } else { 0 })
}

fn render(report: &Report) -> String {
    let screen = terminal::size(io::stdout()).filter(|size| io::stdout().is_terminal() && size.cols > 0);
    let room = screen.map_or(usize::MAX, |size| usize::from(size.cols).saturating_sub(INDENT).max(30));
    let mut out = String::new();
    for check in &report.checks {
        let (mark, name, what) = match check.status {
            Status::Ok => (GOOD, PLAIN, FAINT),
            Status::Unknown | Status::Warn => (WARY, BOLD, PLAIN),
            Status::Fail => (BAD.bold(), BOLD, PLAIN),
        };
        let mut lines = Vec::new();
        if check.status == Status::Ok {
            lines.extend(wrap(what, "", &check.message, room));
        } else {
            for finding in &check.findings {
                lines.extend(wrap(what, "", &finding.what, room));
                lines.extend(finding.advice.iter().flat_map(|advice| wrap(mark, "→ ", advice, room)));
            }
        }
        let lines = lines.join(&format!("\n{:INDENT$}", ""));
        out += &format!("{mark}{:<9}{mark:#}{name}{:<13}{name:#}{lines}\n", check.status, check.name);
    }
    out
}

/// Breaks only between words, so that a path can be copied whole.
fn wrap(style: Style, lead: &str, text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text::one_line(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= room => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("{:1$}{word}", "", lead.width())),
            None => lines.push(format!("{lead}{word}")),
        }
    }
    lines.iter().map(|line| format!("{style}{line}{style:#}")).collect()
}
