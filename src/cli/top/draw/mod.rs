//! Draws a frame: the table, the selected agent below it, and any prompt at the bottom.

mod details;
mod prompts;

use anstyle::{AnsiColor, Effects};
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::state::{Mode, Top};
use crate::cli::listing::agent_display::{self, Urgency};
use crate::cli::listing::fleet;
use crate::cli::listing::table::{Cell, Table};
use crate::cli::print::{self, BAD, BOLD, FAINT, GOOD, PLAIN, WARY};
use crate::model::{AgentView, text};

/// With fewer rows than this to share, the table has them all.
const ROWS_FOR_BOTH: u16 = 12;

/// The most warnings about hosts that are shown. More would crowd out the table.
const MOST_CAVEATS: usize = 4;

pub fn draw(top: &mut Top, frame: &mut Buffer, now: Timestamp) {
    let Rect { width, height, .. } = frame.area;
    let inside = frame.area.inner(Margin::new(1, 0));
    let mut heading = vec![summary(top)];
    heading.extend(warnings(top, now).iter().flat_map(|(style, words)| wrapped(*style, words, inside.width)));
    let prompt = prompts::lines(top, inside.width, height);
    // The prompt gets its rows first, and then a row or two go to agents.
    let prompt_rows = if height > 2 || top.mode != Mode::Browsing { rows_of(&prompt).min(height) } else { 0 };
    let heading_rows = rows_of(&heading).min((height - prompt_rows).saturating_sub(2));
    let [head, body, foot] = rows(inside, [heading_rows, height - heading_rows - prompt_rows, prompt_rows]);
    Paragraph::new(heading).render(head, frame);
    show_end(prompt, foot, frame);
    if top.mode == Mode::Help {
        return Paragraph::new(prompts::help(top)).render(body, frame);
    }

    let wanted = u16::try_from(top.rows().len() + 1).unwrap_or(u16::MAX);
    let table_rows = match top.selected_agent() {
        None => body.height,
        Some(_) if top.is_zoomed || (top.explains && body.height < 2 * ROWS_FOR_BOTH) => 0,
        Some(_) if body.height < ROWS_FOR_BOTH => body.height,
        Some(_) => wanted.min(body.height - (body.height * 2 / 5).max(7)),
    };
    let [above, below] = rows(body, [table_rows, body.height - table_rows]);
    table(top, Rect { x: 0, width, ..above }, frame, now);
    if let Some(agent) = top.selected_agent() {
        details::draw(top, agent, below, frame);
    }
}

fn warnings(top: &Top, now: Timestamp) -> Vec<Cell> {
    let outage = top.outage.iter().map(|why| match (&top.hosts, &top.agents) {
        (None, _) => format!("{why}. This is as it was last stored."),
        (Some(_), Some(_)) => format!("{why}. This is as it was last seen."),
        (Some(_), None) => why.clone(),
    });
    let mut caveats = fleet::caveats(top.hosts.as_deref().unwrap_or_default(), now);
    if caveats.len() > MOST_CAVEATS {
        let more = caveats.drain(MOST_CAVEATS - 1..).count();
        caveats.push((BAD, format!("and {more} more hosts; `sheepdog ls --fleet` names them")));
    }
    outage.map(|words| (BAD, words)).chain(caveats).collect()
}

fn summary(top: &Top) -> Line<'static> {
    let mut line = Line::from(span(BOLD, "sheepdog"));
    let Some(agents) = &top.agents else { return line };
    let count = |urgency, is_busy: Option<bool>| {
        let is_counted = |it: &&AgentView| {
            Urgency::of(it) == urgency && is_busy.is_none_or(|busy| busy == it.phase.is_busy())
        };
        agents.iter().filter(is_counted).count()
    };
    let waiting = count(Urgency::NeedsYou, None);
    let counts = [
        (BAD.bold(), waiting, if waiting == 1 { "needs you" } else { "need you" }),
        (BAD, count(Urgency::Failed, None), "failed"),
        (WARY, count(Urgency::InTrouble, None), "in trouble"),
        (WARY, count(Urgency::Limited, None), "limited"),
        (GOOD, count(Urgency::Well, Some(true)), "busy"),
        (PLAIN, count(Urgency::Well, Some(false)), "quiet"),
        (FAINT, count(Urgency::Ended, None), "ended"),
    ];
    let on = top.hosts.as_ref().map(|hosts| format!(" on {}", text::count(hosts.len(), "host")));
    let all = text::count(agents.len(), "agent") + &on.unwrap_or_default();
    line.push_span(match top.filter.trim() {
        "" => span(PLAIN, &format!("  {all}")),
        filter => span(
            WARY,
            &format!("  /{}: {} of {all}", text::cut(&text::one_line(filter), 24), top.rows().len()),
        ),
    });
    for (style, count, words) in counts.into_iter().filter(|(_, count, _)| *count > 0) {
        line.extend([span(FAINT, " · "), span(style, &format!("{count} {words}"))]);
    }
    line
}

/// The first column marks the selection, and the last that there are rows out of sight.
fn table(top: &mut Top, area: Rect, frame: &mut Buffer, now: Timestamp) {
    let inside = area.inner(Margin::new(1, 0));
    let agents = top.rows();
    let selected = top.selected_row();
    let Some(selected) = selected.filter(|_| !inside.is_empty()) else {
        let words = match (top.agents.as_deref(), top.hosts.as_deref()) {
            (None, None) => "asking the daemon…",
            (None, Some(_)) => "asking the fleet's servers…",
            (Some([]), None) => agent_display::NO_AGENTS,
            (Some([]), Some([])) => fleet::NO_HOSTS,
            (Some([]), Some(_)) => "no host has listed an agent",
            (Some(_), _) => "no agent matches; Esc clears the filter",
        };
        return Paragraph::new(wrapped(FAINT, words, inside.width)).render(inside, frame);
    };
    let has_header = inside.height > 1;
    let count = agents.len();
    let page = usize::from(inside.height) - usize::from(has_header);
    let first =
        top.window.0.clamp((selected + 1).saturating_sub(page), selected).min(count.saturating_sub(page));
    let table = Table::new(agents, now, inside.width.into());
    let lines = has_header
        .then(|| table.header())
        .into_iter()
        .chain((first..count).take(page).map(|row| table.row(row)));
    let lines = lines.map(|cells| cells.iter().map(|(style, text)| span(*style, text)).collect::<Line>());
    Paragraph::new(lines.collect::<Vec<_>>()).render(inside, frame);
    top.window = (first, page);

    let place = |row: usize| inside.y + u16::from(has_header) + (row - first) as u16;
    let bar = Rect { y: place(selected), height: 1, ..area };
    frame[(area.x, bar.y)].set_char('›');
    frame.set_style(
        bar,
        Style::new().fg(Color::Reset).remove_modifier(Modifier::DIM).add_modifier(Modifier::REVERSED),
    );
    for (is_more, row, arrow) in [(first > 0, first, '↑'), (first + page < count, first + page - 1, '↓')]
    {
        if is_more {
            frame[(area.right() - 1, place(row))].set_char(arrow);
        }
    }
}

fn rows<const N: usize>(area: Rect, heights: [u16; N]) -> [Rect; N] {
    Layout::vertical(heights.map(Constraint::Length)).areas(area)
}

fn rows_of(lines: &[Line]) -> u16 {
    lines.len().try_into().unwrap_or(u16::MAX)
}

/// Shows the last lines if there is no room for all.
fn show_end(mut lines: Vec<Line>, area: Rect, frame: &mut Buffer) {
    Paragraph::new(lines.split_off(lines.len().saturating_sub(area.height.into()))).render(area, frame);
}

fn wrapped(style: anstyle::Style, text: &str, width: u16) -> Vec<Line<'static>> {
    print::wrap(text, width.into()).iter().map(|line| span(style, line).into()).collect()
}

/// All text goes through here, so that none of an agent's is obeyed by the terminal.
fn span(style: anstyle::Style, text: &str) -> Span<'static> {
    let colour = match style.get_fg_color() {
        Some(anstyle::Color::Ansi(AnsiColor::Red)) => Color::Red,
        Some(anstyle::Color::Ansi(AnsiColor::Yellow)) => Color::Yellow,
        Some(anstyle::Color::Ansi(AnsiColor::Green)) => Color::Green,
        _ => Color::Reset,
    };
    let effects = [
        (Effects::BOLD, Modifier::BOLD),
        (Effects::DIMMED, Modifier::DIM),
        (Effects::INVERT, Modifier::REVERSED),
    ];
    let modifiers =
        effects.into_iter().filter(|(effect, _)| style.get_effects().contains(*effect)).map(|(_, it)| it);
    Span::styled(
        text.replace(char::is_control, " "),
        Style::new().fg(colour).add_modifier(modifiers.collect()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::listing::agent_display::tests::agent;
    use crate::cli::top::keys::tests::asking;
    use crate::cli::top::state::{Details, Update};
    use crate::model::Phase;

    fn frame(top: &mut Top, width: u16, height: u16) -> String {
        let mut frame = Buffer::empty(Rect::new(0, 0, width, height));
        draw(top, &mut frame, Timestamp::UNIX_EPOCH);
        frame.content.iter().map(|cell| cell.symbol()).collect()
    }

    #[test]
    fn every_mode_is_drawn_at_every_size_with_no_control_character() {
        let text = "日本語 \x1b[2J\x07\u{9b}1m";
        for keys in ["", "?", "/a", "/none\r", "s日本語", "a2", "x", "e", "z"] {
            let mut top = Top::default();
            top.lists([asking("a", "1"), AgentView { detail: Some(text.into()), ..agent("b", Phase::Tool) }]);
            let (name, screen) = ("a".parse().unwrap(), Ok(vec![text.repeat(20)]));
            top.apply(Update::Details(Box::new(Details {
                host: None,
                name,
                screen,
                events: Vec::new(),
                explanation: None,
            })));
            top.types(keys);
            for width in [1, 2, 3, 4, 7, 20, 41, 130] {
                for height in (1..9).chain([15, 40]) {
                    assert!(!frame(&mut top, width, height).contains(char::is_control));
                }
            }
        }
    }

    #[test]
    fn the_selection_stays_in_sight_among_a_thousand_agents() {
        let fleet = || (0..1000).map(|number| agent(&format!("agent-{number:03}"), Phase::Idle));
        let mut top = Top::default();
        top.lists(fleet());
        top.types("Gk");
        assert!(frame(&mut top, 80, 24).contains("›agent-998"));
        top.lists(fleet().take(998).chain([asking("agent-998", "1")]));
        assert!(frame(&mut top, 80, 24).contains("›agent-998"));
        assert_eq!(top.window.0, 0);
    }
}
