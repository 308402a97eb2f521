//! The selected agent: its screen or the reasons for its phase, its question, and its last events.

use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::{rows, rows_of, show_end, span, wrapped};
use crate::cli::listing::{agent_display, status, style_of};
use crate::cli::print::{self, BAD, BOLD, FAINT, PLAIN, WARY};
use crate::cli::top::state::{Details, Mode, Top};
use crate::model::units::show_length;
use crate::model::{AgentView, Event, Explanation, Question, text};

/// From this width the events go beside the screen. In a narrower window they go below it, if it is this
/// tall.
const WIDE: u16 = 104;
const TALL: u16 = 14;

pub fn draw(top: &Top, agent: &AgentView, area: Rect, frame: &mut Buffer) {
    let details =
        top.details.as_ref().filter(|details| (&details.host, &details.name) == (&agent.host, &agent.name));
    let question =
        agent.question.as_ref().filter(|_| !matches!(top.mode, Mode::Answering(_)) && !top.explains);
    let asked = question.map(|question| question_lines(agent, question, area.width)).unwrap_or_default();
    let asked_rows = rows_of(&asked).min(area.height);
    let [area, below] = rows(area, [area.height - asked_rows, asked_rows]);
    Paragraph::new(asked).render(below, frame);

    let [main, side] = match area {
        _ if top.is_zoomed => [area, Rect::ZERO],
        Rect { width: WIDE.., .. } => {
            Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]).areas(area)
        }
        Rect { height: TALL.., .. } => rows(area, [area.height - area.height / 3, area.height / 3]),
        _ => [area, Rect::ZERO],
    };
    let phase_label = format!("{}{} ", agent.phase, agent_display::marks(agent));
    let on = agent.host.as_ref().map(|host| format!("on {host} ")).unwrap_or_default();
    let title =
        [span(BOLD, &format!(" {} {on}", agent.name)), span(agent_display::colour(agent), &phase_label)];
    let main = draw_box(Line::from_iter(title), main, frame);
    let side = draw_box(span(PLAIN, " events ").into(), side, frame);
    let Some(details) = details else { return };
    match details.explanation.as_ref().filter(|_| top.explains) {
        Some(Ok(explanation)) => Paragraph::new(explain(explanation, main.width)).render(main, frame),
        Some(Err(why)) => show_end(wrapped(WARY, why, main.width), main, frame),
        None if agent.host.is_some() => Paragraph::new(facts(agent, main.width)).render(main, frame),
        None => show_end(screen(agent, details, main.width), main, frame),
    }
    let events = &details.events[details.events.len().saturating_sub(side.height.into())..];
    show_end(events.iter().map(|event| event_line(event, side.width)).collect(), side, frame);
}

/// Draws a box, and returns its inside.
fn draw_box(title: Line, area: Rect, frame: &mut Buffer) -> Rect {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().dim());
    let block = block.title(title).title_style(Style::new().not_dim()).padding(Padding::horizontal(1));
    (&block).render(area, frame);
    block.inner(area)
}

/// A run of blank rows becomes one: a full-screen CLI leaves a gulf between its output and its input box.
fn screen(agent: &AgentView, details: &Details, width: u16) -> Vec<Line<'static>> {
    match &details.screen {
        _ if agent.watched => {
            wrapped(FAINT, "It is only watched, so sheepdog does not see its screen.", width)
        }
        Err(why) => wrapped(WARY, why, width),
        Ok(rows) if rows.is_empty() => wrapped(FAINT, "Its screen is blank.", width),
        Ok(rows) => {
            let runs = rows.chunk_by(|above, below| above.is_empty() && below.is_empty());
            runs.map(|run| span(PLAIN, &crop(&run[0], width.into())).into()).collect()
        }
    }
}

/// The agent's status, shown for another host's agent because screens are not published.
fn facts(agent: &AgentView, width: u16) -> Vec<Line<'static>> {
    let room = usize::from(width).saturating_sub(status::LABEL);
    let line = |(label, value): (&str, String)| {
        let label = span(FAINT, &format!("{label:0$}", status::LABEL - 2));
        Line::from_iter([label, span(PLAIN, &print::fit(&text::one_line(&value), room + 2))])
    };
    status::facts(agent, room).map(line).collect()
}

/// Cuts a row to `width`. A row that is only a border gets no `…`, since nothing is lost.
fn crop(row: &str, width: usize) -> String {
    match row.chars().all(|c| ('─'..='▟').contains(&c)) {
        true => row.into(),
        false => print::fit(row, width),
    }
}

fn question_lines(agent: &AgentView, question: &Question, width: u16) -> Vec<Line<'static>> {
    let labelled = |label: &str, style, words: &str| {
        let words = print::fit(&text::one_line(words), usize::from(width).saturating_sub(9));
        Line::from_iter([span(BAD.bold(), &format!("{label:<9}")), span(style, &words)])
    };
    let options = match (&agent.host, question.options.is_empty()) {
        (Some(host), _) => labelled("", FAINT, &format!("Answer it on {host}.")),
        (None, true) => labelled("", FAINT, "Its options cannot be read; Enter attaches to it."),
        (None, false) => labelled("options", PLAIN, &question.options.join(" · ")),
    };
    let warning = (!question.complete).then(|| labelled("", WARY, Question::INCOMPLETE));
    let asked = labelled("asks", BOLD, question.request.as_ref().unwrap_or(&question.text));
    std::iter::once(asked).chain(warning).chain([options]).collect()
}

fn event_line(event: &Event, width: u16) -> Line<'static> {
    let time = event.time.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S ").to_string();
    let kind = if event.r#type == "phase" { String::new() } else { format!("{} ", event.r#type) };
    let words = print::fit(&event.describe(), usize::from(width).saturating_sub(time.len() + kind.width()));
    Line::from_iter([span(FAINT, &time), span(style_of(event), &kind), span(PLAIN, &words)])
}

/// The deadlines are above the signals, because a short pane loses its last lines.
fn explain(it: &Explanation, width: u16) -> Vec<Line<'static>> {
    let deadlines = it.deadlines.iter().map(|next| {
        let due_in = show_length(std::time::Duration::from_secs(next.due_in.as_secs()));
        format!("in {due_in} ({}): {}", next.name, next.then)
    });
    let typing = it.cannot_type_because.as_ref().map_or("safe".into(), |why| format!("not now: {why}"));
    let sections = [
        ("Why", vec![it.why.clone()]),
        (
            "Next",
            if it.deadlines.is_empty() {
                vec![it.next_without_deadline().into()]
            } else {
                deadlines.collect()
            },
        ),
        ("Typing", vec![typing]),
        ("Signals", it.signals.clone()),
    ];
    let section = |(title, items): (&'static str, Vec<String>)| {
        let lines = print::wrap(&items.join("\n"), usize::from(width).saturating_sub(9));
        let titles = std::iter::once(title).chain(std::iter::repeat(""));
        titles
            .zip(lines)
            .map(|(title, line)| Line::from_iter([span(FAINT, &format!("{title:<9}")), span(PLAIN, &line)]))
    };
    sections.into_iter().flat_map(section).collect()
}
