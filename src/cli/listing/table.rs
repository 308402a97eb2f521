//! The table of agents that `ls` prints and `top` draws, fitted to a width.

use std::fmt;

use anstyle::Style;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use self::Column::{Detail, For, Host, Kind, Memory, Name, Phase, Restarts, Spent, State, Tasks};
use super::agent_display::{self, Urgency};
use crate::cli::print::{self, BAD, BOLD, FAINT, PLAIN};
use crate::model::{AgentView, text};

const GAP: usize = 2;
const MARKER: usize = 2;

#[derive(Clone, Copy)]
enum Column {
    Host,
    Name,
    State,
    Kind,
    Phase,
    For,
    Restarts,
    Memory,
    Tasks,
    Spent,
    Detail,
}

const COUNT: usize = 11;

const COLUMNS: [Column; COUNT] =
    [Host, Name, State, Kind, Phase, For, Restarts, Memory, Tasks, Spent, Detail];
const TITLES: [&str; COUNT] =
    ["HOST", "NAME", "STATE", "KIND", "PHASE", "FOR", "RESTARTS", "MEMORY", "TASKS", "SPENT", "DETAIL"];

/// The steps by which the table shrinks until it fits, in order: a column, and the width that it is cut to.
const SHRINK_STEPS: [(Column, usize); 19] = [
    (Detail, 40),
    (Name, 32),
    (Kind, 0),
    (State, MARKER),
    (Detail, 24),
    (Name, 20),
    (Host, 20),
    (Memory, 0),
    (Restarts, 0),
    (Spent, 0),
    (Phase, 17),
    (Detail, 10),
    (Tasks, 0),
    (Detail, 0),
    (Phase, 10),
    (Name, 10),
    (Host, 10),
    (For, 0),
    (State, 0),
];

pub type Cell = (Style, String);

pub struct Table {
    rows: Vec<[Cell; COUNT]>,
    /// Zero for a column that is left out.
    widths: [usize; COUNT],
    room: usize,
}

impl Table {
    pub fn new<'a>(agents: impl IntoIterator<Item = &'a AgentView>, now: Timestamp, room: usize) -> Self {
        let rows: Vec<_> = agents.into_iter().map(|agent| COLUMNS.map(|it| it.of(agent, now))).collect();
        let wanted = std::array::from_fn(|column| match rows.iter().map(|row| row[column].1.width()).max() {
            None | Some(0) => 0,
            Some(widest) => widest.max(TITLES[column].len()),
        });
        Self { rows, widths: fit_widths(wanted, room), room }
    }

    pub fn header(&self) -> Vec<Cell> {
        self.line(&TITLES.map(|title| (FAINT, title.to_owned())))
    }

    pub fn row(&self, index: usize) -> Vec<Cell> {
        self.line(&self.rows[index])
    }

    /// The cells, each with the spaces that come before it.
    fn line(&self, cells: &[Cell; COUNT]) -> Vec<Cell> {
        let mut line = Vec::new();
        let mut start = 0;
        let mut written = 0;
        for ((column, (style, text)), width) in COLUMNS.into_iter().zip(cells).zip(self.widths) {
            let width = width.min(self.room.saturating_sub(start));
            let text = column.cut(text, width);
            if !text.is_empty() {
                let indent =
                    if matches!(column, For | Restarts | Memory | Spent) { width - text.width() } else { 0 };
                line.push((PLAIN, " ".repeat(start + indent - written)));
                written = start + indent + text.width();
                line.push((*style, text));
            }
            start += if width == 0 { 0 } else { width + GAP };
        }
        line
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for line in std::iter::once(self.header()).chain(self.rows.iter().map(|row| self.line(row))) {
            line.iter().try_for_each(|(style, text)| write!(f, "{style}{text}{style:#}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

fn fit_widths(wanted: [usize; COUNT], room: usize) -> [usize; COUNT] {
    let total = |widths: &[usize; COUNT]| {
        widths.iter().filter(|width| **width > 0).map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
    };
    let mut widths = wanted;
    for (column, least) in SHRINK_STEPS {
        if total(&widths) > room {
            widths[column as usize] = widths[column as usize].min(least);
        }
    }
    // Dropping a column may have freed more than was needed. Names get the spare room first, because a whole
    // name can be typed.
    for column in [Name, Host, Phase, Detail].map(|column| column as usize) {
        if widths[column] > 0 {
            widths[column] =
                wanted[column].min(widths[column].saturating_add(room.saturating_sub(total(&widths))));
        }
    }
    widths
}

impl Column {
    fn of(self, agent: &AgentView, now: Timestamp) -> Cell {
        let plain = if Urgency::of(agent) == Urgency::Ended { FAINT } else { PLAIN };
        match self {
            Host => (plain, agent.host.as_ref().map(ToString::to_string).unwrap_or_default()),
            Name => (if plain == PLAIN { BOLD } else { plain }, agent.name.to_string()),
            State => (plain, format!("{} {}", agent_display::marker(agent.state), agent.state)),
            Kind => (FAINT, agent.kind.to_string()),
            Phase => {
                (agent_display::colour(agent), format!("{}{}", agent.phase, agent_display::marks(agent)))
            }
            For => (plain, agent_display::span(agent.since, now)),
            Restarts => (if agent.restarts == 0 { FAINT } else { plain }, agent.restarts.to_string()),
            Memory => (plain, agent.memory.map(agent_display::memory).unwrap_or_default()),
            Tasks => (if agent.tasks.failed > 0 { BAD } else { plain }, agent_display::tasks(agent)),
            Spent => (plain, agent_display::spent(agent)),
            Detail => {
                let (style, doing) = agent_display::doing(agent, now);
                (style, text::one_line(&text::cut(&doing, 300)))
            }
        }
    }

    fn cut(self, text: &str, width: usize) -> String {
        match self {
            _ if text.width() <= width => text.into(),
            State => text.split(' ').next().filter(|it| it.width() <= width).unwrap_or_default().into(),
            // Names are ASCII, and those of a fleet often differ only at the end.
            Host | Name if width >= 6 => {
                print::fit(text, width - width / 3) + &text[text.len() - width / 3..]
            }
            _ => print::fit(text, width),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::listing::agent_display::tests::agent;
    use crate::model::Phase;

    fn lines(agents: &[AgentView], room: usize) -> Vec<String> {
        let table = Table::new(agents, Timestamp::UNIX_EPOCH, room).to_string();
        anstream::adapter::strip_str(&table).to_string().lines().map(String::from).collect()
    }

    fn fleet() -> [AgentView; 2] {
        let busy = agent(&format!("{}-17", "long".repeat(15)), Phase::Tool);
        let detail = Some("cargo test 日本語のテスト ".repeat(9));
        [AgentView { detail, memory: Some(300 << 20), paused: true, ..busy }, agent("b", Phase::NeedsYou)]
    }

    #[test]
    fn no_line_is_wider_than_any_terminal() {
        for room in 0..260 {
            assert!(lines(&fleet(), room).iter().all(|line| line.width() <= room), "{room}");
        }
    }

    #[test]
    fn the_least_useful_columns_go_first_and_a_name_keeps_its_end() {
        let titles = |room| lines(&fleet(), room)[0].split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(titles(usize::MAX), "NAME STATE KIND PHASE FOR RESTARTS MEMORY DETAIL");
        assert_eq!(titles(100), "NAME PHASE FOR RESTARTS MEMORY DETAIL");
        assert_eq!(titles(60), "NAME PHASE FOR DETAIL");
        assert_eq!(titles(24), "NAME PHASE");
        assert!(lines(&fleet(), 60)[1].contains("g-17  🟢  tool, paused"));
    }
}
