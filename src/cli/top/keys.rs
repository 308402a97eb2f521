//! What each key does.

use super::answering::Answering;
use super::input::Key;
use super::state::{Action, Mode, Order, Top};
use crate::cli::print::{BAD, FAINT, WARY};
use crate::model::LONGEST_PROMPT;
use crate::model::{AgentView, Name};
use crate::protocol::api::Refusal;

/// The most orders that may be under way. Each has a thread, which stays blocked while the daemon does not
/// answer.
const ORDERS_AT_ONCE: usize = 32;

const LONGEST_FILTER: usize = 200;

/// What a key asks of the world outside.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    Redraw,
    Suspend,
    Attach(Box<AgentView>),
    Order(Order),
}

impl Top {
    pub fn press(&mut self, key: Key) -> Option<Effect> {
        match key {
            Key::Ctrl('l') => return Some(Effect::Redraw),
            Key::Ctrl('z') => return Some(Effect::Suspend),
            _ => self.message = None,
        }
        match std::mem::take(&mut self.mode) {
            Mode::Browsing => self.browse(key),
            Mode::Help => None,
            Mode::AttachEnded(_) if matches!(key, Key::Escape | Key::Ctrl('c')) => None,
            mode @ Mode::AttachEnded(_) => {
                self.mode = mode;
                None
            }
            Mode::Filtering => {
                self.edit_filter(key);
                None
            }
            Mode::Writing { name, text } => self.write(name, text, key),
            Mode::Answering(answering) => self.choose(answering, key),
            Mode::Confirming(order) if matches!(key, Key::Char('y' | 'Y')) => self.issue(order),
            Mode::Confirming(Order { name, .. }) => {
                self.message = Some((FAINT, format!("{name} is left as it is")));
                None
            }
        }
    }

    fn browse(&mut self, key: Key) -> Option<Effect> {
        let row = self.selected_row().unwrap_or(0);
        let page = self.window.1.max(1);
        match key {
            Key::Char('q') | Key::Ctrl('c') => return Some(Effect::Quit),
            Key::Up | Key::Char('k') => self.select(row.saturating_sub(1)),
            Key::Down | Key::Char('j') => self.select(row + 1),
            Key::PageUp => self.select(row.saturating_sub(page)),
            Key::PageDown => self.select(row + page),
            Key::Home | Key::Char('g') => self.select(0),
            Key::End | Key::Char('G') => self.select(usize::MAX),
            Key::Enter | Key::Char('a' | 'e' | 'p' | 'r' | 's' | 'x') if self.hosts.is_some() => {
                let host = self.selected_agent()?.host.as_ref()?;
                self.message = Some((WARY, format!("the fleet is only looked at; do that on {host}")));
            }
            Key::Char('e') => self.explains = !self.explains,
            Key::Char('z') => self.is_zoomed = !self.is_zoomed,
            Key::Char('/') => self.mode = Mode::Filtering,
            Key::Char('?' | 'h') => self.mode = Mode::Help,
            Key::Escape if self.explains || self.is_zoomed => {
                self.explains = false;
                self.is_zoomed = false;
            }
            Key::Escape => self.edit_filter(key),
            _ => return self.act_on(self.selected_agent()?.clone(), key),
        }
        None
    }

    fn act_on(&mut self, agent: AgentView, key: Key) -> Option<Effect> {
        let name = agent.name.clone();
        match key {
            Key::Enter => return Some(Effect::Attach(Box::new(agent))),
            Key::Char('p') => {
                return self.issue(Order {
                    name,
                    action: if agent.paused { Action::Unpause } else { Action::Pause },
                });
            }
            Key::Char('a' | 'r' | 'x') if agent.watched => {
                self.message = Some((WARY, Refusal::only_watched(&name).message))
            }
            // Open the prompt even for an agent that cannot take one: the words typed next would otherwise be
            // read as commands.
            Key::Char('s') => {
                self.mode = Mode::Writing { text: self.drafts.remove(&name).unwrap_or_default(), name }
            }
            Key::Char('a') => match agent.question {
                None => self.message = Some((WARY, format!("{name} is showing no dialog"))),
                Some(question) if question.options.is_empty() => {
                    self.message =
                        Some((WARY, format!("the options cannot be read; Enter attaches to {name}")))
                }
                Some(question) => self.mode = Mode::Answering(Answering::new(name, question)),
            },
            Key::Char('r') => self.mode = Mode::Confirming(Order { name, action: Action::Restart }),
            Key::Char('x') => self.mode = Mode::Confirming(Order { name, action: Action::Stop }),
            _ => {}
        }
        None
    }

    fn edit_filter(&mut self, key: Key) {
        match key {
            Key::Enter => {}
            Key::Escape | Key::Ctrl('c') => self.filter.clear(),
            Key::Up | Key::Down => {
                self.browse(key);
                self.mode = Mode::Filtering;
            }
            _ => {
                edit(&mut self.filter, key, LONGEST_FILTER);
                self.mode = Mode::Filtering;
            }
        }
        self.select(self.selected_row().unwrap_or(0));
    }

    fn write(&mut self, name: Name, mut text: String, key: Key) -> Option<Effect> {
        match key {
            Key::Enter if text.trim().is_empty() => {}
            Key::Enter if self.orders_out < ORDERS_AT_ONCE => {
                return self.issue(Order { name, action: Action::Send(text) });
            }
            Key::Escape | Key::Ctrl('c') => _ = self.drafts.insert(name, text),
            _ => {
                if !edit(&mut text, key, LONGEST_PROMPT) {
                    self.message = Some((BAD, "that was left out: a prompt is at most 100,000 bytes".into()));
                }
                self.mode = Mode::Writing { name, text };
            }
        }
        None
    }

    fn choose(&mut self, mut answering: Answering, key: Key) -> Option<Effect> {
        let name = answering.name.clone();
        match (&key, answering.action()) {
            (Key::Escape | Key::Ctrl('c') | Key::Char('q'), _) => {}
            (Key::Enter, _) if !self.is_still_asked(&name, &answering.question) => {
                self.message = Some((WARY, format!("{name} no longer asks that, so nothing was chosen")));
            }
            (Key::Enter, Some(action @ Action::Answer { force: true, .. })) => {
                self.mode = Mode::Confirming(Order { name, action })
            }
            (Key::Enter, Some(action)) => return self.issue(Order { name, action }),
            _ => {
                answering.press(&key);
                self.mode = Mode::Answering(answering);
            }
        }
        None
    }

    fn issue(&mut self, order: Order) -> Option<Effect> {
        if self.orders_out >= ORDERS_AT_ONCE {
            self.message = Some((BAD, "not done: too many requests are waiting for the daemon".into()));
            return None;
        }
        self.orders_out += 1;
        self.message = Some((FAINT, order.words().0));
        Some(Effect::Order(order))
    }
}

/// Applies a key to a line. False if that would take it past `limit` bytes.
fn edit(text: &mut String, key: Key, limit: usize) -> bool {
    let before = text.len();
    match key {
        Key::Char(character) => text.push(character),
        Key::Paste(pasted) if pasted.len() > limit => return false,
        Key::Paste(pasted) => {
            let pasted = pasted.replace("\r\n", "\n").replace('\r', "\n");
            text.extend(pasted.chars().filter(|c| !c.is_control() || "\n\t".contains(*c)));
        }
        Key::Backspace => _ = text.pop(),
        Key::Ctrl('u') => text.clear(),
        Key::Ctrl('w') => text.truncate(text.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()),
        _ => {}
    }
    let fits = text.len() <= limit;
    if !fits {
        text.truncate(before);
    }
    fits
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::cli::listing::agent_display::tests::agent;
    use crate::cli::top::state::Update;
    use crate::model::{Phase, Question, QuestionKind};

    impl Top {
        pub fn lists(&mut self, agents: impl IntoIterator<Item = AgentView>) {
            self.apply(Update::Fleet { agents: agents.into_iter().collect(), outage: None });
        }

        pub fn types(&mut self, keys: &str) -> Vec<Effect> {
            let key = |c| if c == '\r' { Key::Enter } else { Key::Char(c) };
            keys.chars().filter_map(|c| self.press(key(c))).collect()
        }
    }

    pub fn asking(name: &str, id: &str) -> AgentView {
        let (text, options) = ("Run `make clean`?".into(), vec!["Yes".into(), "No".into()]);
        let (id, kind) = (id.into(), QuestionKind::Permission);
        let question = Some(Question {
            id,
            kind,
            text,
            request: None,
            complete: true,
            options,
            choices: Default::default(),
        });
        AgentView { question, ..agent(name, Phase::NeedsYou) }
    }

    fn order(name: &str, action: Action) -> [Effect; 1] {
        [Effect::Order(Order { name: name.parse().unwrap(), action })]
    }

    #[test]
    fn a_confirmation_keeps_its_agent_even_when_that_leaves_the_table() {
        let mut top = Top::default();
        top.lists([agent("a", Phase::Idle), agent("b", Phase::Idle)]);
        top.types("x");
        top.lists([agent("b", Phase::Idle)]);
        assert_eq!(top.types("y"), order("a", Action::Stop));
    }

    #[test]
    fn an_answer_needs_a_choice_and_reaches_only_the_question_that_was_shown() {
        let mut top = Top::default();
        top.lists([asking("b", "first")]);
        assert_eq!(top.types("a\r\r2"), []);
        top.lists([asking("a", "other"), asking("b", "first")]);
        assert_eq!(
            top.types("\r"),
            order("b", Action::Answer { id: "first".into(), option: "No".into(), force: false })
        );
        top.types("a1");
        top.lists([asking("b", "second")]);
        assert_eq!(top.types("\r"), []);
    }

    #[test]
    fn approving_what_is_not_shown_whole_asks_again_and_declining_does_not() {
        let (mut top, mut agent) = (Top::default(), asking("a", "q"));
        agent.question.as_mut().unwrap().complete = false;
        top.lists([agent]);
        let answer =
            |option: &str, force| order("a", Action::Answer { id: "q".into(), option: option.into(), force });
        assert_eq!(top.types("a1\r\r"), []);
        assert_eq!(top.types("a1\ry"), answer("Yes", true));
        assert_eq!(top.types("a2\r"), answer("No", false));
    }

    #[test]
    fn a_paste_that_is_too_long_is_left_out_and_the_rest_is_kept() {
        let mut top = Top::default();
        top.lists([agent("a", Phase::Idle)]);
        top.types("sgo");
        top.press(Key::Paste("x".repeat(LONGEST_PROMPT)));
        top.press(Key::Paste("\r\non\x1b".into()));
        assert_eq!(top.types("\r"), order("a", Action::Send("go\non".into())));
    }
}
