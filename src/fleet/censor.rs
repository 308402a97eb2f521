//! What may leave the machine. Every field is named here, so a new field is not published until it is added.
//!
//! Names, phases, counts, times and paths are published. Free text may have come from a screen, a prompt or a
//! command line, so it is published only with `share_text`: one line of it, with the values of variables
//! masked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::alerts::is_about_a_host;
use crate::model::{
    AgentView, Awaited, Changes, CheckResult, Event, Fact, Hook, LastTurn, Name, Question, QuestionKind,
    RunId, Task, Topic, text,
};
use crate::process::secrets::Secrets;
use crate::state::home::Home;

/// Replaces a text that may not be shared, in a field that cannot be null.
const WITHHELD: &str = "(not shared)";

/// In characters.
const LONGEST_TEXT: usize = 300;
const LONGEST_WORD: usize = 100;

/// An incident names no more agents than this, which bounds the size of an event.
const MOST_NAMES: usize = 200;

const MOST_AWAITED: usize = 10;

pub struct Censor {
    /// Missing unless text is shared.
    secrets: Option<Secrets>,
    /// For each agent, the modification time of its environment file when that was last read.
    read: HashMap<Name, SystemTime>,
}

impl Censor {
    pub fn new(shares_text: bool) -> Self {
        Self { secrets: shares_text.then(Secrets::default), read: HashMap::new() }
    }

    /// Learns the values of the agents' variables. Old ones are kept: an unsent event may hold them.
    pub fn learn_secrets(&mut self, home: &Home) {
        let Some(secrets) = &mut self.secrets else { return };
        let mut read = HashMap::new();
        for name in home.agent_names() {
            let dir = home.agent(&name);
            let Ok(written) = dir.environment().metadata().and_then(|file| file.modified()) else { continue };
            if self.read.get(&name) != Some(&written) {
                let Ok(environment) = dir.read_environment() else { continue };
                secrets.add_saved(&dir, &environment);
            }
            read.insert(name, written);
        }
        self.read = read;
    }

    fn text(&self, text: impl AsRef<str>) -> Option<String> {
        Some(text::cut(&self.secrets.as_ref()?.clean(text.as_ref()), LONGEST_TEXT))
    }

    fn optional_text(&self, text: Option<String>) -> Option<String> {
        self.text(text?)
    }

    fn or_withheld(&self, text: String) -> String {
        self.text(text).unwrap_or_else(|| WITHHELD.into())
    }

    pub fn agent(&self, agent: AgentView) -> AgentView {
        let program = agent.command.first().and_then(|it| Path::new(it).file_name()?.to_str());
        let command = match self.secrets {
            Some(_) => self.words(&agent.command),
            None => program.map(word).into_iter().collect(),
        };
        // A question cannot be answered from another machine, so its options are left out.
        let question = |Question { id, kind, text, request, complete, .. }| Question {
            text: self.text(text).unwrap_or_else(|| match kind {
                QuestionKind::Other => "a dialog".into(),
                kind => format!("a {kind} dialog"),
            }),
            request: None,
            complete: complete && request.is_none(),
            options: Vec::new(),
            choices: Default::default(),
            id,
            kind,
        };
        let turn = |LastTurn { outcome, ended_at, message, asks }| LastTurn {
            asks,
            message: self.optional_text(message),
            outcome,
            ended_at,
        };
        let awaited = |Awaited { kind, what, due }| Awaited { kind, what: self.or_withheld(what), due };
        AgentView {
            host: None,
            name: agent.name,
            kind: agent.kind,
            state: agent.state,
            phase: agent.phase,
            trouble: agent.trouble,
            detail: self.optional_text(agent.detail),
            since: agent.since,
            pid: agent.pid,
            keeper_pid: agent.keeper_pid,
            run: agent.run,
            session_id: agent.session_id.map(word),
            command,
            terminal: agent.terminal,
            dir: path(&agent.dir),
            file: agent.file.as_deref().map(path),
            outdated: agent.outdated,
            watched: agent.watched,
            paused: agent.paused,
            restarts: agent.restarts,
            exit_code: agent.exit_code,
            probe_answered: agent.probe_answered,
            consecutive_failures: agent.consecutive_failures,
            force_kill_count: agent.force_kill_count,
            last_probe: agent.last_probe,
            last_reply: agent.last_reply,
            last_force_kill: agent.last_force_kill,
            memory: agent.memory,
            needs_you: agent.needs_you,
            has_work_left: agent.has_work_left,
            unnamed: agent.unnamed,
            hooks_stopped: agent.hooks_stopped,
            usage: agent.usage,
            task: agent.task.map(|task| self.task(task)),
            tasks: agent.tasks,
            reset_at: agent.reset_at,
            question: agent.question.map(question),
            last_turn: agent.last_turn.map(turn),
            waits_for: agent.waits_for.into_iter().take(MOST_AWAITED).map(awaited).collect(),
        }
    }

    /// A check's output may be the project's code, so it never leaves. Of the changes, only the counts do.
    fn task(&self, task: Task) -> Task {
        let changes = |changes: Changes| Changes {
            dir: path(&changes.dir),
            branch: changes.branch.map(|branch| self.or_withheld(branch)),
            commit_count: changes.commit_count,
            changed_count: changes.changed_count,
            uncommitted_count: changes.uncommitted_count,
            ..Changes::default()
        };
        Task {
            id: task.id,
            agent: task.agent,
            prompt: self.or_withheld(task.prompt),
            done_when: task.done_when.map(|line| self.or_withheld(line)),
            state: task.state,
            rounds: task.rounds,
            why: self.optional_text(task.why),
            check: task.check.map(|check| CheckResult { code: check.code, output: String::new() }),
            changes: task.changes.map(changes),
            usage: task.usage,
            session_id: None,
            taken_over_by: task.taken_over_by.map(|kind| word(&kind)),
            started_at: task.started_at,
            ended_at: task.ended_at,
        }
    }

    /// As many of a command's words as make one text.
    fn words(&self, command: &[String]) -> Vec<String> {
        let mut length = 0;
        let fits = |word: &String| {
            length += word.chars().count() + 1;
            length <= LONGEST_TEXT
        };
        command.iter().filter_map(|word| self.text(word)).take_while(fits).collect()
    }

    /// An event that this release does not know keeps its type and loses its data.
    pub fn event(&self, event: Event) -> Event {
        let event = Event { run: event.run.map(|run| RunId(word(run.0))), ..event };
        let Some(fact) = event.fact() else { return Event { data: serde_json::json!({}), ..event } };
        let Event { seq, id, time, agent, run, .. } = event;
        Event { seq, ..Event::new(id, time, agent, run, &self.fact(fact)) }
    }

    fn fact(&self, mut fact: Fact) -> Fact {
        let withhold = |text: &mut String| *text = self.or_withheld(std::mem::take(text));
        match &mut fact {
            Fact::RunStarted { pid: _, resumed: _, manner: _ }
            | Fact::RunExited { code: _, signal: _, ordered: _ } => {}
            Fact::Progress {} => {}
            Fact::Answer { kind: _, option, by: _, forced: _ } => *option = self.optional_text(option.take()),
            Fact::TaskStarted(task) | Fact::TaskEnded(task) => **task = self.task(Task::clone(task)),
            Fact::TaskChecked { id: _, round: _, passed: _, code: _, output } => output.clear(),
            Fact::Hook(hook) => **hook = self.hook(std::mem::take(hook)),
            Fact::Phase { phase: _, detail } => *detail = self.optional_text(detail.take()),
            // The report relies on these words to tell a person's intervention from a recovery.
            Fact::TroubleCleared { why, .. } if self.secrets.is_none() && why.starts_with("a person") => {
                *why = "a person took over".into()
            }
            Fact::Alert { on: Topic::Incident, message } if is_about_a_host(message) => {}
            Fact::TroubleFound { trouble: _, why: text }
            | Fact::TroubleCleared { trouble: _, why: text }
            | Fact::Remedy { remedy: _, why: text }
            | Fact::Decision { decision: _, question: text }
            | Fact::OrphanReaped { pid: _, command: text }
            | Fact::SlotTaken { slot: _, holder: text }
            | Fact::SlotFreed { slot: _, holder: text }
            | Fact::Alert { on: _, message: text } => withhold(text),
            Fact::Evidence { path: folder, cause } => {
                *folder = path(folder);
                withhold(cause);
            }
            Fact::OrphanFound { pid: _, command, spared } => {
                spared.iter_mut().chain([command]).for_each(withhold)
            }
            Fact::SubagentStarted { id, r#type }
            | Fact::SubagentEnded { id, r#type, state: _, inferred: _ } => {
                *id = word(&id);
                *r#type = word(&r#type);
            }
            Fact::IncidentOpened { kind: _, why, agents } | Fact::IncidentClosed { kind: _, why, agents } => {
                agents.truncate(MOST_NAMES);
                withhold(why);
            }
        }
        fact
    }

    fn hook(&self, hook: Hook) -> Hook {
        Hook {
            event: word(hook.event),
            session_id: hook.session_id.map(word),
            tool_name: hook.tool_name.map(word),
            tool_use_id: hook.tool_use_id.map(word),
            agent_id: hook.agent_id.map(word),
            agent_type: hook.agent_type.map(word),
            status: hook.status,
            reason: self.optional_text(hook.reason),
            tool_subject: self.optional_text(hook.tool_subject),
            prompt: self.optional_text(hook.prompt),
            error: self.optional_text(hook.error),
            message: self.optional_text(hook.message),
            ..Hook::default()
        }
    }
}

fn word(word: impl AsRef<str>) -> String {
    text::cut(word.as_ref(), LONGEST_WORD)
}

fn path(path: &Path) -> PathBuf {
    text::cut(&path.to_string_lossy(), LONGEST_TEXT).into()
}
