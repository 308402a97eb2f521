//! Events, told as a story.

use std::io;

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::scenarios::Scenario;
use crate::cli::print::{BAD, BOLD, FAINT, GOOD, Out, PLAIN, WARY};
use crate::kinds::parse;
use crate::model::{Exit, Fact, Phase, Remedy, Topic, text};
use crate::policy::Signal;
use crate::sys::terminal;

/// The width of the time and the speaker, which wrapped lines hang under.
const MARGIN: usize = 19;

pub struct Narrator {
    out: Out,
    began: Timestamp,
    width: usize,
}

impl Narrator {
    pub fn new(out: Out) -> Self {
        let columns = terminal::size(io::stdout()).map(|size| usize::from(size.cols)).filter(|it| *it >= 40);
        Self { out, began: Timestamp::now(), width: columns.unwrap_or(80) }
    }

    pub fn opening(&self) -> Result<()> {
        let text = "Seven stand-in agents run under the real daemon, in a throwaway home, with timeouts cut \
                    from minutes to seconds. Five go wrong, and two only look it. Each timed line is from the \
                    event log.";
        self.print(self.wrap(text, 0))
    }

    pub fn scenario(&self, scenario: &Scenario) -> Result<()> {
        let (title, premise) = (scenario.title, scenario.premise);
        self.print(format!("\n{BOLD}{title}.{BOLD:#} {}", self.wrap(premise, title.width() + 2)))
    }

    pub fn event(&self, time: Timestamp, fact: &Fact) -> Result<()> {
        let Some((speaker, style, line)) = tell(fact) else { return Ok(()) };
        let (seconds, line) = (time.duration_since(self.began).as_secs_f64(), self.wrap(&line, MARGIN));
        let voice = if speaker == AGENT { FAINT } else { BOLD };
        self.print(format!(
            "{FAINT}{seconds:6.1}s{FAINT:#}  {voice}{speaker:8}{voice:#}  {style}{line}{style:#}"
        ))
    }

    pub fn verdict(&self, scenario: &Scenario, handled: bool) -> Result<()> {
        self.print(match handled {
            true => format!("  {GOOD}✓ {}{GOOD:#}", self.wrap(scenario.moral, 4)),
            false => format!("  {BAD}✗ This was not handled as it should have been.{BAD:#}"),
        })
    }

    pub fn closing(&self, handled: usize, all: usize) -> Result<()> {
        let seconds = Timestamp::now().duration_since(self.began).as_secs();
        self.print(format!(
            "\n{BOLD}{handled} of {all} handled{BOLD:#} in {seconds} s. The throwaway home is gone.\n\
             To supervise a real agent: {BOLD}sheepdog run -- claude{BOLD:#}"
        ))
    }

    fn print(&self, text: String) -> Result<()> {
        if self.out.json { Ok(()) } else { self.out.show(&(), |()| text) }
    }

    /// Breaks `text`, which begins at column `indent`, between words.
    fn wrap(&self, text: &str, indent: usize) -> String {
        let (mut wrapped, mut column) = (String::new(), indent);
        for word in text::one_line(text).split(' ') {
            if column > indent && column + 1 + word.width() > self.width {
                wrapped += &format!("\n{:indent$}", "");
                column = indent;
            } else if column > indent {
                wrapped.push(' ');
                column += 1;
            }
            wrapped += word;
            column += word.width();
        }
        wrapped
    }
}

const AGENT: &str = "agent";

/// Who did what. Bookkeeping is left out.
fn tell(fact: &Fact) -> Option<(&'static str, Style, String)> {
    let agent = |style, line: String| Some((AGENT, style, line));
    let sheepdog = |style, line: String| Some(("sheepdog", style, line));
    match fact {
        Fact::RunStarted { pid, resumed: false, .. } => agent(PLAIN, format!("starts as pid {pid}")),
        Fact::RunStarted { pid, .. } => agent(PLAIN, format!("resumes its conversation as pid {pid}")),
        &Fact::RunExited { code, signal, .. } => agent(PLAIN, Exit { code, signal }.to_string()),
        Fact::Hook(hook) => match parse::logged_signal(hook) {
            Signal::ToolStarted { .. } => agent(PLAIN, format!("runs `{}`", hook.tool_subject.as_ref()?)),
            Signal::TurnCompleted { .. } => agent(PLAIN, "finishes its turn".into()),
            _ => None,
        },
        Fact::Phase { phase: Phase::NeedsYou, detail } => agent(PLAIN, format!("asks: {}", detail.as_ref()?)),
        Fact::TroubleFound { trouble, why } => sheepdog(WARY, format!("finds it {trouble}: {why}")),
        Fact::Evidence { cause, .. } => sheepdog(PLAIN, format!("saves evidence: {cause}")),
        Fact::Remedy { remedy, .. } => match remedy {
            Remedy::Interrupt => sheepdog(PLAIN, "interrupts the turn with Esc".into()),
            Remedy::Nudge => sheepdog(PLAIN, "nudges it: types a line that asks it to go on".into()),
            Remedy::Kill => sheepdog(PLAIN, "kills it".into()),
            Remedy::Restart => sheepdog(PLAIN, "restarts it".into()),
            _ => sheepdog(WARY, fact.describe()),
        },
        Fact::TaskChecked { passed: true, .. } => sheepdog(PLAIN, "runs the check, which passes".into()),
        Fact::TaskChecked { output, .. } => {
            sheepdog(WARY, format!("runs the check, and sends back its failure: {output}"))
        }
        Fact::OrphanReaped { pid, command } => {
            sheepdog(WARY, format!("reaps a leftover: `{command}`, pid {pid}"))
        }
        Fact::Alert { on: Topic::NeedsYou, .. } => sheepdog(WARY, "raises an alert: it needs you".into()),
        Fact::Alert { message, .. } => sheepdog(WARY, format!("raises an alert: {message}")),
        _ => None,
    }
}
