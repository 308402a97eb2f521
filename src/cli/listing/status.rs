//! `status`: all that is known of one agent, and what a person can do about it.

use anyhow::Result;
use jiff::Timestamp;

use super::agent_display;
use crate::alerts::answer_command;
use crate::cli::print::{self, BOLD, FAINT, WARY};
use crate::cli::{Context, NO};
use crate::model::{AgentView, Name, Question, State, text};
use crate::protocol::api::Refusal;

/// The columns that `print::fields` takes for a label.
pub const LABEL: usize = 16;

/// The most that is shown of a command or a turn's last message, either of which can be pages long.
const LONGEST: usize = 200;

const UNANSWERED: &str = "never answered in this run, so it cannot kill";

pub fn status(cx: &mut Context, name: Name) -> Result<u8> {
    let agent = super::agents(cx, true, true)?.into_iter().find(|agent| agent.name == name);
    let agent = agent.ok_or_else(|| Refusal::no_such_agent(&name))?;
    cx.out.show(&agent, |agent| {
        let width = print::width();
        let question =
            agent.question.as_ref().map(|question| describe_question(&agent.name, question, width));
        let facts = facts(agent, width.saturating_sub(LABEL).max(20)).map(|(label, it)| (label, Some(it)));
        [headline(agent), print::fields(facts), question.unwrap_or_default()].concat()
    })?;
    Ok(if agent.state == State::Running { 0 } else { NO })
}

/// What keeps an agent from its work, and what a person can do about that.
pub fn describe_obstacle(agent: &AgentView) -> String {
    let name = &agent.name;
    let obstacle = agent.question.as_ref().map_or_else(
        || {
            let look = if agent.phase.is_final() { "logs" } else { "attach" };
            print::fields([
                ("detail", agent.detail.clone()),
                ("see", Some(format!("sheepdog {look} {name}"))),
            ])
        },
        |question| describe_question(name, question, print::width()),
    );
    headline(agent) + &obstacle
}

fn headline(agent: &AgentView) -> String {
    let AgentView { name, state, phase, .. } = agent;
    let marker = agent_display::marker(*state);
    let style = agent_display::colour(agent);
    let marks = agent_display::marks(agent);
    let age = print::age(agent.since);
    format!(
        "{BOLD}{name}{BOLD:#}  {marker} {state}, {style}{phase}{style:#} for {age}{style}{marks}{style:#}\n"
    )
}

/// The labelled fields of `status`. Paths and ids are never cut or wrapped, because people copy them.
pub fn facts(agent: &AgentView, room: usize) -> impl Iterator<Item = (&'static str, String)> {
    let unless_zero = |count: u32| (count > 0).then(|| count.to_string());
    let short = |text: &str| print::fit(&text::one_line(text), room.min(LONGEST));
    let last_turn = agent.last_turn.as_ref().map(|turn| {
        let message = turn.message.as_ref().map(|message| format!(": {message}"));
        short(&format!("{} {} ago{}", turn.outcome, print::age(turn.ended_at), message.unwrap_or_default()))
    });
    let is_asked_below = |detail: &&str| {
        agent.question.as_ref().is_some_and(|it| it.text.lines().next() == detail.lines().next())
    };
    let detail =
        print::wrap(agent.detail.as_deref().filter(|it| !is_asked_below(it)).unwrap_or_default(), room);
    let detail = std::iter::once("detail").chain(std::iter::repeat("")).zip(detail.into_iter().map(Some));
    let task = agent.task.as_ref();
    let check = task.and_then(|task| {
        let round = format!("round {}", task.rounds);
        let result = task.check.as_ref().map(|check| match check.code {
            Some(code) => format!(", last exit code {code}"),
            None => ", last timed out".into(),
        });
        Some(short(&format!("{round}{}: {}", result.unwrap_or_default(), task.done_when.as_ref()?)))
    });
    let rest = [
        ("task", task.map(|task| short(&format!("{} {}: {}", task.id, task.state, task.prompt)))),
        ("check", check),
        ("tasks", (agent.tasks.total() > 1).then(|| agent.tasks.describe())),
        ("spent", agent.usage.map(|usage| usage.describe())),
        ("hooks", agent.hooks_stopped.then(|| "they have stopped; see `sheepdog doctor`".into())),
        ("limit resets", agent.reset_at.map(|time| agent_display::reset(time, Timestamp::now()))),
        ("command", Some(short(&agent_display::command(agent)))),
        ("kind", Some(agent.kind.to_string())),
        ("directory", Some(agent.dir.display().to_string())),
        ("file", agent.file.as_ref().map(|file| file.display().to_string())),
        ("pid", agent.pid.map(|pid| pid.to_string())),
        ("memory", agent.memory.map(agent_display::memory)),
        ("conversation", agent.session_id.clone()),
        ("last turn", last_turn),
        ("restarts", unless_zero(agent.restarts)),
        ("probe", (agent.probe_answered == Some(false)).then(|| UNANSWERED.into())),
        ("missed probes", unless_zero(agent.consecutive_failures)),
        ("forced kills", unless_zero(agent.force_kill_count)),
        ("exit code", agent.exit_code.map(|code| code.to_string())),
    ];
    detail.chain(rest).filter_map(|(label, value)| Some((label, value.filter(|it| !it.is_empty())?)))
}

fn describe_question(name: &Name, question: &Question, width: usize) -> String {
    let lines = print::wrap(&question.text, width.saturating_sub(2).max(20));
    let text: String = lines.iter().map(|line| format!("  {BOLD}{line}{BOLD:#}\n")).collect();
    let mut output = format!("\n{FAINT}It asks{FAINT:#}\n{text}");
    if let Some(request) = &question.request {
        // Never wrapped, so that it can be copied. The margin keeps its lines from passing for sheepdog's.
        let line = |line| format!("  {FAINT}│{FAINT:#} {line}\n");
        let request: String = text::reveal(request).split('\n').map(line).collect();
        output += &format!("\n{FAINT}Its request{FAINT:#}\n{request}");
    }
    let command = |option: &String| answer_command(name, &question.id, option);
    let (attach, choices) = (format!("sheepdog attach {name}"), &question.choices);
    let described = |(place, option): (usize, &String)| match choices.descriptions.get(place) {
        Some(words) if !words.is_empty() => format!("{}  {FAINT}# {words}{FAINT:#}", command(option)),
        _ => command(option),
    };
    let is_offered = |(_, option): &(usize, &String)| question.offered().any(|it| it == *option);
    let offered = question.options.iter().enumerate().filter(is_offered).map(described).collect();
    let (advice, mut commands) = match (question.options.is_empty(), question.complete) {
        (true, _) if choices.takes_text => ("Answer with", Vec::new()),
        (true, _) => ("Its options cannot be read, so answer in its terminal, or close it", vec![attach]),
        (false, true) if choices.multiple => {
            ("Answer with one of these, or name several options in one", offered)
        }
        (false, true) => ("Answer with one of", offered),
        (false, false) => (
            "Read it in its terminal, or decline it; `sheepdog answer --force` approves it unseen",
            std::iter::once(attach).chain(question.declining().map(command)).collect(),
        ),
    };
    let other_way = |flag| format!("sheepdog answer {name} --id {} {flag}", question.id);
    commands.extend(choices.takes_text.then(|| other_way("--text 'Your own words'")));
    if question.options.is_empty() || question.kind == crate::model::QuestionKind::Question {
        commands.push(other_way("--dismiss"));
    }
    if !question.complete {
        output += &format!("\n{WARY}{}{WARY:#}", Question::INCOMPLETE);
    }
    let commands: String = commands.iter().map(|command| format!("  {command}\n")).collect();
    format!("{output}\n{FAINT}{advice}{FAINT:#}\n{commands}")
}
