//! The process of a watched agent, and what can be learnt of it from outside.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::kinds;
use crate::model::{AgentView, Screen};
use crate::sys::process::{self, Process, Signal};
use crate::sys::{self};

/// How much of the last answer has to be on a screen for that to be the conversation's.
const ANSWER_TAIL: usize = 20;

pub struct Original {
    pub process: Process,
    pub command: Vec<String>,
    pub variables: BTreeMap<OsString, OsString>,
    /// Where it was started, from which the paths in its flags count.
    pub dir: PathBuf,
    /// The word of its command that runs the CLI.
    program: String,
}

impl Original {
    /// Says what is missing, if it cannot be found or could not be run again.
    pub fn of(agent: &AgentView, pid: Option<u32>, others: &[AgentView]) -> Result<Self, String> {
        if let Some(pid) = agent.pid.or(pid) {
            let process = Process::of(pid).ok_or(format!("its process, {pid}, has gone or is not yours"))?;
            let original = Self::read(process, agent)?;
            return match agent.pid.is_none() && original.shows(agent) == Some(false) {
                true => Err(format!("the screen of process {pid} does not show its last answer")),
                false => Ok(original),
            };
        }
        // Its hooks come from a server that several terminals share, and do not say which, or when one has closed.
        let all = process::all().into_iter().filter_map(|process| Self::read(process, agent).ok());
        let here: Vec<_> = all.filter(|it| it.dir == agent.dir && it.shows(agent) != Some(false)).collect();
        let pids: Vec<_> = here.iter().map(|it| it.process.pid()).collect();
        let mut launchers: Vec<_> =
            here.into_iter().filter(|it| !pids.contains(&it.process.parent)).collect();
        match launchers.len() {
            1 if let Some(rival) = others.iter().find(|other| launchers[0].may_hold(other, agent)) => {
                Err(format!(
                    "process {} may as well be `{}`; if it is not, name it with --pid",
                    launchers[0].process.pid(),
                    rival.name
                ))
            }
            1 if launchers[0].process.started_at().is_some_and(|at| at > agent.since) => {
                Err("the only process that may be it began after its last turn; if it is, name it with --pid"
                    .into())
            }
            1 => Ok(launchers.remove(0)),
            0 => Err("its hooks do not name its process, and none was found; name it with --pid".into()),
            _ => {
                let pids: Vec<_> = launchers.iter().map(|it| it.process.pid().to_string()).collect();
                Err(format!("its process may be {}; name it with --pid", pids.join(" or ")))
            }
        }
    }

    fn read(process: Process, agent: &AgentView) -> Result<Self, String> {
        let (cli, command) = (kinds::of(agent.kind), process.arguments());
        // An interpreter may come first.
        let place = command
            .iter()
            .take(3)
            .position(|word| Path::new(word).file_stem().is_some_and(|it| it == cli.program()));
        let own = &command[place.ok_or(format!(
            "the command line of process {} is not {}'s",
            process.pid(),
            agent.kind
        ))?..];
        if cli.is_headless(own) || cli.is_management(own) {
            return Err("it is not an interactive CLI".into());
        }
        let entries = process.variables().into_iter().filter(|entry| !entry.is_empty());
        let variables: BTreeMap<OsString, OsString> = entries
            .map(|entry| {
                Some(
                    String::from_utf8(entry)
                        .ok()?
                        .split_once('=')
                        .map(|(key, value)| (key.into(), value.into())),
                )
            })
            .collect::<Option<Vec<_>>>()
            .ok_or("its environment is not UTF-8")?
            .into_iter()
            .flatten()
            .collect();
        let get = |key: &str| variables.get(OsStr::new(key)).map(OsString::as_os_str);
        if get("SHEEPDOG_RUN").is_some() {
            return Err("it belongs to a supervised run".into());
        }
        let dir =
            get("PWD").map(Path::new).and_then(|dir| dir.canonicalize().ok()).unwrap_or(agent.dir.clone());
        match sys::find_program(&command[0], get("PATH"), &dir) {
            _ if variables.is_empty() => Err("its environment cannot be read".into()),
            Err(error) => Err(format!("`{}` cannot be run again: {error}", command[0])),
            Ok(_) => Ok(Self { program: own[0].clone(), process, command, variables, dir }),
        }
    }

    fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.dir).stdin(Stdio::null());
        command
    }

    /// Its screen, if it runs in tmux.
    pub fn screen(&self) -> Option<Screen> {
        let pane = self.variables.get(OsStr::new("TMUX_PANE"))?;
        let captured = self.tool("tmux").args(["capture-pane", "-peN", "-t"]).arg(pane).output().ok()?;
        let mut screen = Screen::from_styled_text(&String::from_utf8_lossy(&captured.stdout));
        screen.rows.truncate(screen.rows.iter().rposition(|row| !row.is_empty())? + 1);
        Some(screen)
    }

    /// Whether its screen has the end of the agent's last answer. Nothing if there is no telling.
    fn shows(&self, agent: &AgentView) -> Option<bool> {
        let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
        let answer: Vec<_> = letters(agent.last_turn.as_ref()?.message.as_ref()?).chars().collect();
        let tail: String = answer[answer.len().saturating_sub(ANSWER_TAIL)..].iter().collect();
        Some(letters(&self.screen()?.text()).contains(&tail))
    }

    /// Whether it could be the process of another watched agent than the one that is wanted.
    fn may_hold(&self, other: &AgentView, wanted: &AgentView) -> bool {
        let is_alike =
            other.watched && other.pid.is_none() && (other.kind, &other.dir) == (wanted.kind, &wanted.dir);
        is_alike && other.name != wanted.name && self.shows(other) != Some(false)
    }

    /// Asks it to exit, and waits for that. It is never killed.
    pub fn end(&self, agent: &AgentView, patience: Duration) -> Result<()> {
        // A launcher may leave the signal to the CLI that it has started.
        let is_cli = |found: &Process| {
            found.arguments().ends_with(&self.command[self.flags_start()..])
                && Self::read(found.clone(), agent).is_ok()
        };
        let below = process::descendants(self.process.pid(), |_| true).into_iter().filter(is_cli);
        let own: Vec<_> = below.chain([self.process.clone()]).map(|it| it.identity).collect();
        for identity in &own {
            process::signal(identity, Signal::TERM).context("cannot signal it")?;
        }
        let began = Instant::now();
        while own.iter().any(|identity| Process::find(identity).is_some()) {
            ensure!(
                began.elapsed() < patience,
                "it was asked to exit, and has not; it is still only watched"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        let session = agent.session_id.as_deref().unwrap_or_default();
        for arguments in kinds::of(agent.kind).adapter().map(|it| it.release(session)).unwrap_or_default() {
            // If one fails, the resumed CLI says that the conversation is open elsewhere, and a person is asked.
            _ = self.tool(&self.program).args(arguments).output();
        }
        Ok(())
    }

    fn flags_start(&self) -> usize {
        self.command.iter().position(|word| *word == self.program).map_or(0, |place| place + 1)
    }
}
