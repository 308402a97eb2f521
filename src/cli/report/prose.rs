//! A report in words: first the tasks and who needs a person, then what went wrong, and a line for each of the rest.

use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;

use super::outline::Level::{Heading, Item, Paragraph, Title};
use super::outline::{Line, Outline};
use super::tasks;
use crate::alerts::answer_command;
use crate::cli::listing::agent_display;
use crate::cli::print::{self, BAD, GOOD, PLAIN, WARY};
use crate::model::text::count;
use crate::model::units::show_length;
use crate::model::{Phase, Remedy, text};
use crate::report::{Account, Decided, Episode, Incident, Report, Times, Verdict};

/// At most this many of an agent's troubles are shown, the latest ones. Other lists have the same limit.
const MOST_SHOWN: usize = 5;

/// How many characters are quoted on a line of their own, and on a shared line.
pub const LONG: usize = 300;
const SHORT: usize = 60;

struct Writer<'a> {
    report: &'a Report,
    outline: Outline,
}

pub fn write_report(report: &Report) -> Outline {
    let mut outline = Outline::default();
    outline.line(Title).say(period(report.since, report.until));
    append_report(outline, report)
}

pub fn period(since: Timestamp, until: Timestamp) -> String {
    format!("The last {}, since {}", between(since, until), print::local_time(since))
}

/// Appends the report to `outline`, which already has the title.
pub fn append_report(outline: Outline, report: &Report) -> Outline {
    let mut writer = Writer { report, outline };
    let all = |wanted: fn(&Account) -> bool| report.agents.iter().filter(|it| wanted(it)).collect::<Vec<_>>();
    let needing_you = all(|it| it.needs_you);
    let quiet = all(Account::is_quiet);
    tasks::summary(&mut writer.outline, report);
    writer.summary(needing_you.len());
    tasks::section(&mut writer.outline, report);
    writer.eventful_section("Needs you", needing_you);
    writer.section("Incidents", &report.incidents, Writer::incident);
    let mut rest = all(|it| !it.needs_you && !it.is_quiet());
    let limited: Vec<_> = rest.extract_if(.., |it| it.phase == Phase::Limited).collect();
    let troubled: Vec<_> = rest.extract_if(.., |it| it.had_trouble()).collect();
    let unanswered: Vec<_> = rest.extract_if(.., |it| it.decision_count > 0).collect();
    for (heading, agents) in [
        ("At a usage limit", limited),
        ("Had trouble", troubled),
        ("Went on without an answer", unanswered),
        ("Left processes", rest),
    ] {
        writer.eventful_section(heading, agents);
    }
    writer.section("sheepdog itself", latest(&report.notices), |writer, notice| {
        let time = writer.clock(notice.time);
        writer.outline.line(Item(0)).aside(time).quote(&notice.message, LONG);
    });
    writer.quiet_section(quiet);
    writer.outline
}

impl Writer<'_> {
    fn summary(&mut self, needing_you: usize) {
        let agents = &self.report.agents;
        let line = self.outline.line(Paragraph);
        if agents.is_empty() {
            line.say("No agent ran.");
            return;
        }
        line.say(format!("{}: ", count(agents.len(), "agent")));
        match needing_you {
            0 => line.stress(GOOD, "none needs you"),
            1 => line.stress(BAD, "1 needs you"),
            _ => line.stress(BAD, format!("{needing_you} need you")),
        };
        let working = agents.iter().map(|agent| agent.time.working).sum();
        line.say(match agents.iter().map(|agent| agent.trouble_count).sum() {
            0 => format!(", no trouble, {} of work.", length(working)),
            troubles => format!(", {}, {} of work.", count(troubles, "trouble"), length(working)),
        });
    }

    fn section<T>(&mut self, heading: &str, items: &[T], write_item: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.outline.line(Heading).say(heading);
        }
        items.iter().for_each(|item| write_item(self, item));
    }

    fn eventful_section(&mut self, heading: &str, mut agents: Vec<&Account>) {
        let folded = self.fold(&mut agents, MOST_SHOWN);
        self.section(heading, &agents, |writer, agent| writer.eventful(agent));
        self.folded(&folded, "earlier unnamed run");
    }

    fn quiet_section(&mut self, mut agents: Vec<&Account>) {
        if agents.is_empty() {
            return;
        }
        let folded = self.fold(&mut agents, 0);
        let width = agents.iter().map(|agent| agent.name.as_str().len()).max().unwrap_or(0);
        self.outline.line(Heading).say("Quiet");
        agents.iter().for_each(|agent| self.quiet(agent, width));
        self.folded(&folded, "unnamed run");
    }

    /// Removes and returns the unnamed runs that have ended, except for the latest `kept`. A script may make
    /// thousands.
    fn fold<'a>(&self, agents: &mut Vec<&'a Account>, kept: usize) -> Vec<&'a Account> {
        let is_over = |agent: &&Account| agent.unnamed && agent.phase.is_final();
        if self.report.is_selection || agents.iter().copied().filter(is_over).count() < kept + 2 {
            return Vec::new();
        }
        let mut over: Vec<_> = agents.extract_if(.., |agent| is_over(agent)).collect();
        over.sort_by_key(|agent| agent.phase_since);
        agents.extend(over.drain(over.len() - kept..));
        over
    }

    fn folded(&mut self, runs: &[&Account], noun: &str) {
        if runs.is_empty() {
            return;
        }
        let tally = [Phase::Done, Phase::Stopped, Phase::Failed].into_iter().filter_map(|phase| {
            let number = runs.iter().filter(|run| run.phase == phase).count();
            (number > 0).then(|| format!("{number} {phase}"))
        });
        let tally = tally.collect::<Vec<_>>().join(", ");
        let line = self.outline.line(Item(0)).say(format!("{}: {tally}", count(runs.len(), noun)));
        line.aside(" → ").exactly("sheepdog ls --all");
    }

    fn quiet(&mut self, agent: &Account, width: usize) {
        let line = self.outline.line(Item(0)).name(&agent.name, width);
        line.stress(style_of(agent), format!(" {}", agent.phase));
        if let Some(spent) = spent(&agent.time) {
            line.aside(format!(" ({spent})"));
        }
        if agent.last_turn.is_some() {
            last_turn(line.say("; "), agent, self.report.until, SHORT);
        }
    }

    fn eventful(&mut self, agent: &Account) {
        self.current_state(agent);
        if agent.last_turn.is_some() {
            last_turn(self.outline.line(Item(1)), agent, self.report.until, LONG);
        }
        if let Some(spent) = spent(&agent.time) {
            self.outline.line(Item(1)).aside("time: ").say(spent);
        }
        if let Some(usage) = agent.usage.filter(|usage| usage.tokens() > 0) {
            self.outline.line(Item(1)).aside("spent: ").say(usage.describe());
        }
        for Decided { time, decision, question } in &agent.decisions {
            let time = self.clock(*time);
            self.outline
                .line(Item(1))
                .aside(time)
                .stress(WARY, decision.describe())
                .say(": ")
                .quote(question, LONG);
        }
        let is_repeat = |one: &Episode, next: &Episode| {
            (one.trouble, &one.why, &one.remedies, one.outcome)
                == (next.trouble, &next.why, &next.remedies, next.outcome)
        };
        let runs: Vec<_> = agent.troubles.chunk_by(is_repeat).collect();
        let not_shown = agent.trouble_count - latest(&runs).iter().map(|run| run.len()).sum::<usize>();
        if not_shown > 0 {
            self.outline.line(Item(1)).aside(format!("{}, and then:", count(not_shown, "earlier trouble")));
        }
        latest(&runs).iter().for_each(|run| self.trouble(run));
        if agent.reaped_count > 0 {
            let line = self
                .outline
                .line(Item(1))
                .aside(format!("reaped {}: ", count(agent.reaped_count, "process")));
            for (index, reaped) in latest(&agent.reaped).iter().enumerate() {
                line.say(if index > 0 { ", " } else { "" }).quote(&reaped.command, SHORT);
            }
            line.say(if agent.reaped_count > MOST_SHOWN { ", …" } else { "" });
        }
    }

    /// The agent's present phase, and what a person can do about it.
    fn current_state(&mut self, agent: &Account) {
        let name = &agent.name;
        let age = between(agent.phase_since, self.report.until);
        let line = self.outline.line(Item(0)).name(name, 0);
        line.stress(
            style_of(agent),
            match (agent.phase, agent.trouble) {
                (Phase::NeedsYou, _) => format!(" has waited {age} for you"),
                (Phase::Idle, None) if agent.needs_you => format!(" has waited {age} for you"),
                (phase, _) if phase.is_final() => format!(" {phase} {age} ago"),
                (phase, Some(trouble)) => format!(" {phase} for {age}, and {trouble}"),
                (phase, None) => format!(" {phase} for {age}"),
            },
        );
        if let Some(time) = agent.reset_at {
            line.say(format!("; it resets {}", agent_display::reset(time, self.report.until)));
        }
        let question = agent.question.as_ref().filter(|_| agent.needs_you);
        if let Some(detail) = question.map(|it| it.summary()).or_else(|| agent.detail.clone()) {
            line.say(": ").quote(&detail, LONG);
        }
        let mut commands: Vec<_> = match question {
            // This line has no room for the request, so it offers no command that approves it.
            Some(it) if it.request.is_some() || !it.complete => vec![format!("sheepdog status {name}")],
            Some(it) => it.offered().map(|label| answer_command(name, &it.id, label)).collect(),
            None => Vec::new(),
        };
        if agent.needs_you && commands.is_empty() {
            let asks = agent.last_turn.as_ref().is_some_and(|turn| turn.asks);
            commands.push(match agent.phase {
                Phase::Failed => format!("sheepdog logs {name}"),
                phase if phase.is_final() => format!("sheepdog start {name} --prompt ANSWER"),
                Phase::Idle if asks => format!("sheepdog send {name} ANSWER"),
                _ => format!("sheepdog attach {name}"),
            });
        }
        for command in commands {
            self.outline.line(Item(1)).aside("→ ").exactly(&command);
        }
    }

    /// One trouble, or the same one several times running.
    fn trouble(&mut self, run: &[Episode]) {
        let [first, last] = [&run[0], &run[run.len() - 1]];
        let from = self.clock(first.found_at);
        let to = self.clock(last.found_at);
        let line =
            self.outline.line(Item(1)).aside(from).stress(WARY, first.trouble.word().replace('_', " "));
        if run.len() > 1 {
            line.say(format!(" {} times until {}", run.len(), to.trim_end()));
        }
        line.say(": ").quote(&first.why, LONG);
        let explained = run.iter().rfind(|episode| episode.cause.is_some()).unwrap_or(last);
        if let Some(cause) = explained.cause.as_ref().filter(|cause| **cause != first.why) {
            self.outline.line(Item(2)).aside("cause: ").quote(cause, LONG);
        }
        let (style, outcome) = outcome(last);
        self.outline.line(Item(2)).aside("remedy: ").say(remedies(last)).say("; ").stress(style, outcome);
        if let Some(path) = &explained.evidence {
            self.outline.line(Item(2)).aside("evidence: ").exactly(&path.display().to_string());
        }
    }

    fn incident(&mut self, Incident { kind, why, agents, opened_at, closed_at }: &Incident) {
        let time = self.clock(*opened_at);
        let line = self.outline.line(Item(0)).aside(time).say(count(agents.len(), &format!("{kind} agent")));
        match closed_at {
            Some(closed_at) => line.say(format!(", for {}", between(*opened_at, *closed_at))),
            None => line.say(", ").stress(BAD, "still going on"),
        };
        line.say(": ").quote(why, LONG);
        let names: Vec<_> = agents.iter().map(|name| name.as_str()).collect();
        self.outline.line(Item(1)).quote(&names.join(", "), LONG);
    }

    /// The time of day and a space, with the date unless it is within a day of the end.
    fn clock(&self, time: Timestamp) -> String {
        let is_recent = time + Duration::from_hours(24) > self.report.until;
        let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
        local.strftime(if is_recent { "%H:%M " } else { "%Y-%m-%d %H:%M " }).to_string()
    }
}

fn style_of(agent: &Account) -> Style {
    match agent.phase {
        Phase::NeedsYou | Phase::Failed => BAD,
        _ if agent.needs_you => BAD,
        phase if phase == Phase::Limited || agent.trouble.is_some() => WARY,
        _ => PLAIN,
    }
}

fn last_turn(line: &mut Line, agent: &Account, now: Timestamp, limit: usize) {
    let Some(turn) = &agent.last_turn else { return };
    line.aside("last turn ").say(format!("{} {} ago", turn.outcome, between(turn.ended_at, now)));
    if let Some(message) = &turn.message {
        // A question is at the end.
        let message =
            if turn.asks { text::cut_middle(&text::one_line(message), limit) } else { message.clone() };
        line.say(": ").quote(&message, limit);
    }
}

/// How the time was spent. `None` if no phase had a whole second.
fn spent(&Times { working, waiting, limited, stuck, idle, .. }: &Times) -> Option<String> {
    let all = [
        (working, "working"),
        (waiting, "waiting for you"),
        (limited, "limited"),
        (stuck, "stuck"),
        (idle, "idle"),
    ];
    let some = all.into_iter().filter(|(time, _)| time.as_secs() > 0);
    let parts: Vec<_> = some.map(|(time, word)| format!("{} {word}", length(time))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn remedies(episode: &Episode) -> String {
    let tried = episode.remedies.chunk_by(PartialEq::eq).filter(|run| run[0] != Remedy::GiveUp);
    let words = |run: &[Remedy]| match (run[0].word().replace('_', " "), run.len()) {
        (word, 1) => word,
        (word, times) => format!("{word} {times} times"),
    };
    let tried: Vec<_> = tried.map(words).collect();
    if tried.is_empty() { "none".into() } else { tried.join(", ") }
}

fn outcome(episode: &Episode) -> (Style, String) {
    let lasted = between(episode.found_at, episode.cleared_at.unwrap_or(episode.found_at));
    match (episode.outcome, episode.worked) {
        (Verdict::Ongoing, _) => (BAD, "it is still going on".into()),
        (Verdict::Recovered, Some(_)) => (GOOD, format!("it worked, after {lasted}")),
        (Verdict::Recovered, None) => (GOOD, format!("it passed by itself after {lasted}")),
        (Verdict::Relapsed, Some(_)) => (WARY, "it did not work, and more trouble followed".into()),
        (Verdict::Relapsed, None) => (WARY, "more trouble followed".into()),
        (Verdict::Failed, Some(_)) => (BAD, "it did not work, and sheepdog gave up".into()),
        (Verdict::Failed, None) => (BAD, "sheepdog gave up".into()),
        (Verdict::TakenOver, _) => (PLAIN, format!("a person took over after {lasted}")),
    }
}

fn latest<T>(list: &[T]) -> &[T] {
    &list[list.len().saturating_sub(MOST_SHOWN)..]
}

pub fn between(from: Timestamp, to: Timestamp) -> String {
    length(to.duration_since(from).try_into().unwrap_or_default())
}

fn length(time: Duration) -> String {
    show_length(Duration::from_secs(time.as_secs()))
}
