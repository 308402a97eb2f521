//! The bottom of the window: what is being asked of the person, or else the keys that they can press.

use ratatui::text::Line;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{rows_of, span, wrapped};
use crate::cli::print::{self, BAD, BOLD, FAINT, PLAIN, WARY};
use crate::cli::top::answering::Answering;
use crate::cli::top::state::{Action, Mode, Order, Top};
use crate::model::{Question, text};

const KEYS: [(&str, &str); 14] = [
    ("↑ ↓ j k", "select an agent; also PgUp, PgDn, Home or g, End or G"),
    ("Enter", "attach; the detach key (Ctrl-\\ by default) comes back here"),
    ("a", "answer its dialog"),
    ("s", "send it a prompt, if that is safe"),
    ("p", "pause its remedies, or unpause them; the agent goes on"),
    ("r", "restart it, resuming its conversation; asks first"),
    ("x", "stop it and all that it started; asks first"),
    ("e", "explain its phase, and what happens next"),
    ("z", "give its screen the whole window"),
    ("/", "filter by name, kind, state, phase or detail"),
    ("Esc", "go back, or clear the filter"),
    ("Ctrl-L", "redraw"),
    ("Ctrl-Z", "suspend"),
    ("q", "quit; the agents go on"),
];

/// The keys that `top --fleet` does not have.
const LOCAL_KEYS: [&str; 7] = ["Enter", "a", "s", "p", "r", "x", "e"];

pub fn help(top: &Top) -> Vec<Line<'static>> {
    let keys = KEYS.into_iter().filter(|(key, _)| top.hosts.is_none() || !LOCAL_KEYS.contains(key));
    let line = |(key, what)| Line::from_iter([span(BOLD, &format!("{key:>8}  ")), span(PLAIN, what)]);
    std::iter::once(Line::default()).chain(keys.map(line)).collect()
}

pub fn lines(top: &mut Top, width: u16, height: u16) -> Vec<Line<'static>> {
    let message = top.message.iter().flat_map(|(style, words)| wrapped(*style, words, width)).take(3);
    let mut lines: Vec<_> = message.collect();
    let is_still_asked =
        matches!(&top.mode, Mode::Answering(it) if top.is_still_asked(&it.name, &it.question));
    let room = height.saturating_sub(rows_of(&lines));
    if let Mode::Answering(answering) = &mut top.mode {
        lines.extend(choices(answering, is_still_asked, width, room));
    }
    match &top.mode {
        // A message takes the place of the keys, so that the layout does not jump.
        Mode::Browsing if !lines.is_empty() => {}
        Mode::Browsing => lines.push(keys_for_browsing(top, width)),
        Mode::Help => lines.push(span(FAINT, "any key goes back").into()),
        Mode::AttachEnded(why) => lines.extend(wrapped(WARY.bold(), &format!("{why}; Esc goes on"), width)),
        Mode::Filtering => lines.push(field("/", &top.filter, width)),
        Mode::Writing { name, text } => {
            let label = print::fit(&format!("send to {name}"), usize::from(width) / 2) + "> ";
            lines.push(field(&label, text, width));
        }
        Mode::Answering(_) => {}
        Mode::Confirming(order) => lines.extend(wrapped(BAD.bold(), &confirmation(top, order), width)),
    }
    lines
}

fn keys_for_browsing(top: &Top, width: u16) -> Line<'static> {
    let agent = top.selected_agent();
    let is_ours = agent.is_some_and(|it| !it.watched);
    let is_live = is_ours && agent.is_some_and(|it| !it.phase.is_final());
    let has_options = agent.and_then(|it| it.question.as_ref()).is_some_and(|it| !it.options.is_empty());
    let keys = [
        (has_options, "a", "answer"),
        (is_live, "Enter", "attach"),
        (is_live && agent.is_some_and(|it| it.question.is_none()), "s", "send"),
        (is_live, "p", if agent.is_some_and(|it| it.paused) { "unpause" } else { "pause" }),
        (is_ours, "r", "restart"),
        (is_live, "x", "stop"),
        (agent.is_some(), "e", if top.explains { "screen" } else { "explain" }),
        (true, "/", "filter"),
        (agent.is_some(), "z", if top.is_zoomed { "table" } else { "zoom" }),
    ];
    let applies = |&(applies, key, _): &_| applies && (top.hosts.is_none() || !LOCAL_KEYS.contains(&key));
    let mut keys: Vec<_> = keys.into_iter().filter(applies).map(|(_, key, what)| (key, what)).collect();
    loop {
        let line = hints(&[&keys[..], &[("?", "help"), ("q", "quit")]].concat());
        if line.width() <= usize::from(width) + 2 || keys.pop().is_none() {
            return line;
        }
    }
}

fn hints(keys: &[(&str, &str)]) -> Line<'static> {
    keys.iter().flat_map(|(key, what)| [span(BOLD, key), span(FAINT, &format!(" {what}  "))]).collect()
}

/// A line that is being typed: as much of its end as fits, and a cursor.
fn field(label: &str, text: &str, width: u16) -> Line<'static> {
    let mut used = 0;
    let room = usize::from(width).saturating_sub(label.width() + 1);
    let fits = |c: &char| {
        used += c.width().unwrap_or(1);
        used <= room
    };
    let end: Vec<char> = text.chars().rev().take_while(fits).collect();
    let end: String = end.into_iter().rev().map(|c| if c == '\n' { '↵' } else { c }).collect();
    Line::from_iter([span(BOLD, label), span(PLAIN, &end), span(PLAIN.invert(), " ")])
}

fn confirmation(top: &Top, Order { name, action }: &Order) -> String {
    if let Action::Answer { option, .. } = action {
        return format!("{}\nAnswer {name} with “{option}” all the same? y/N", Question::INCOMPLETE);
    }
    let verb = if *action == Action::Stop { "Stop" } else { "Restart" };
    let is_busy = top.agent(name).is_some_and(|agent| agent.phase.is_busy());
    format!("{verb} {name}{}? y/N", if is_busy { ", in the middle of its work" } else { "" })
}

/// The options, the name and the keys always show; the question has the rows that are left.
fn choices(answering: &mut Answering, is_still_asked: bool, width: u16, height: u16) -> Vec<Line<'static>> {
    let name = answering.name.clone();
    let question = &answering.question;
    let chosen = answering.chosen();
    let mut below = if question.complete { Vec::new() } else { wrapped(WARY, Question::INCOMPLETE, width) };
    for (place, option) in question.options.iter().enumerate() {
        let (mark, style) = if chosen == Some(place) { ('›', PLAIN.invert()) } else { (' ', PLAIN) };
        let labels =
            std::iter::once(format!("{mark} {}. ", place + 1)).chain(std::iter::repeat(" ".repeat(5)));
        let lines = labels.zip(print::wrap(&text::one_line(option), usize::from(width).saturating_sub(6)));
        below.extend(lines.map(|(label, line)| Line::from(span(style, &(label + &line)))));
    }
    let mut text = question.request.as_ref().map(|it| request_rows(it, width)).unwrap_or_default();
    text.extend(wrapped(BOLD, &question.text, width));
    let total = text.len();
    let room = usize::from(height).saturating_sub(below.len() + 2).max(1);
    if total > room {
        let window = answering.window(total, room - 1);
        let place =
            format!("rows {}-{} of {total}: PgUp and PgDn show the rest", window.start + 1, window.end);
        text = [&text[window], &[span(WARY, &place).into()]].concat();
    }
    let last = match (is_still_asked, chosen) {
        (false, _) => span(WARY, &format!("{name} no longer asks this; Esc goes back")).into(),
        (true, None) => hints(&[("↑↓ 1-9", "choose"), ("Esc", "cancel")]),
        (true, Some(_)) => {
            hints(&[("Enter", &format!("answer {name}")), ("↑↓ 1-9", "choose"), ("Esc", "cancel")])
        }
    };
    [vec![span(BAD.bold(), &format!("{name} asks")).into()], text, below, vec![last]].concat()
}

/// Every character of a request. The margin tells a line's beginning from a row that carries one on.
fn request_rows(request: &str, width: u16) -> Vec<Line<'static>> {
    let mut rows = Vec::new();
    let room = usize::from(width).saturating_sub(2);
    for line in text::reveal(request).replace('\t', "    ").split('\n') {
        for (place, row) in print::chop(line, room).into_iter().enumerate() {
            rows.push(Line::from_iter([span(FAINT, if place == 0 { "│ " } else { "↪ " }), span(PLAIN, row)]));
        }
    }
    rows
}
