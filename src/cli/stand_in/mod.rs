//! A stand-in for Claude Code, for the demo and the tests: the same screen, reports, hooks and flags,
//! with a script where the model would be.
//!
//! A prompt that is a script replaces the steps that are left; any other goes on with them. A step is
//! crossed off before it is taken, so a resumed conversation picks up after the fault.

mod script;
mod session;
mod terminal;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::json;

use self::script::{Step, Until};
use self::session::{Session, shell};
use self::terminal::{Key, Terminal};
use crate::sys::process::{self, Signal};
use crate::sys::{self, spawn};

const API_ERROR: &str = "API Error: 529 Overloaded";

#[derive(Parser)]
#[command(name = "sheepdog stand-in", no_binary_name = true)]
struct Options {
    /// Steps to take at every launch, before anything is drawn
    #[arg(long, value_name = "SCRIPT")]
    first: Option<String>,
    /// Open this dialog as soon as anything is pasted
    #[arg(long, value_name = "QUESTION")]
    ask_on_paste: Option<String>,
    /// Never send this event
    #[arg(long, value_name = "EVENT")]
    without: Vec<String>,
    /// Append all input to this file
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,

    /// The CLI that it stands in for, whose flags follow
    #[arg(value_parser = ["claude"])]
    cli: String,
    #[arg(long)]
    plugin_dir: Option<PathBuf>,
    #[arg(long)]
    session_id: Option<String>,
    #[arg(long)]
    resume: Option<String>,
    prompt: Option<String>,
}

/// Why steps were left untaken.
enum EarlyEnd {
    Replied(String),
    Interrupted,
    ApiError,
    Exit(Result<u8>),
}

impl<E: Into<anyhow::Error>> From<E> for EarlyEnd {
    fn from(error: E) -> Self {
        Self::Exit(Err(error.into()))
    }
}

struct StandIn {
    terminal: Terminal,
    session: Session,
    /// Submitted, and waiting for their turns.
    prompts: VecDeque<String>,
    ask_on_paste: Option<String>,
}

pub fn run(arguments: &[String]) -> Result<u8> {
    let options = Options::parse_from(arguments);
    let first = options.first.as_deref().map_or(Some(Vec::new()), script::parse);
    let first = first.context("--first takes steps, such as `think 2s; exit 1`")?;
    let mut session = Session::new(options.plugin_dir.as_deref(), &options.without)?;
    session.id = options.resume.clone().or(options.session_id).unwrap_or(session.id);
    if options.resume.is_some() {
        session.load()?;
    }
    let key_log = options.keys.map(|path| File::options().create(true).append(true).open(path));
    let mut stand_in = StandIn {
        terminal: Terminal::open(key_log.transpose()?)?,
        prompts: options.prompt.into_iter().collect(),
        ask_on_paste: options.ask_on_paste,
        session,
    };
    match stand_in.converse(first, if options.resume.is_some() { "resume" } else { "startup" }) {
        Err(EarlyEnd::Exit(code)) => code,
        _ => Ok(1),
    }
}

impl StandIn {
    fn converse(&mut self, first: Vec<Step>, source: &str) -> Result<(), EarlyEnd> {
        first.into_iter().try_for_each(|step| self.take(step))?;
        self.session.run_hooks("SessionStart", json!({"source": source}));
        self.terminal.print("A stand-in for Claude Code");
        loop {
            let result = match self.prompts.pop_front() {
                Some(prompt) => self.turn(&prompt),
                None => self.handle_key(None),
            };
            if let Err(EarlyEnd::Exit(_)) = result {
                return result;
            }
        }
    }

    fn turn(&mut self, prompt: &str) -> Result<(), EarlyEnd> {
        if let Some(steps) = script::parse(prompt) {
            self.session.steps = steps.into();
        }
        self.session.save()?;
        self.terminal.change(|view| {
            view.history.push(format!("❯ {prompt}"));
            view.turn = Some(Instant::now());
        });
        self.session.run_hooks("UserPromptSubmit", json!({"prompt": prompt}));
        let (event, payload, line) = match self.work() {
            Ok(()) => ("Stop", json!({"last_assistant_message": "Done."}), "● Done.".into()),
            Err(EarlyEnd::Replied(words)) => {
                ("Stop", json!({"last_assistant_message": words}), format!("● {words}"))
            }
            Err(EarlyEnd::Interrupted) => ("Interrupt", json!({}), "  ⎿ Interrupted".into()),
            Err(EarlyEnd::ApiError) => (
                "StopFailure",
                json!({"error": "overloaded", "message": API_ERROR}),
                format!("∷ {API_ERROR}"),
            ),
            Err(exit) => return Err(exit),
        };
        self.terminal.change(|view| {
            view.history.push(line);
            view.turn = None;
        });
        self.session.run_hooks(event, payload);
        Ok(())
    }

    fn work(&mut self) -> Result<(), EarlyEnd> {
        while let Some(step) = self.session.steps.pop_front() {
            self.session.save()?;
            self.take(step)?;
        }
        Ok(())
    }

    fn take(&mut self, step: Step) -> Result<(), EarlyEnd> {
        match step {
            Step::Say(text) => self.terminal.print(format!("● {text}")),
            Step::Reply(words) => return Err(EarlyEnd::Replied(words)),
            Step::Think(until) => self.wait(&until)?,
            Step::Hang => self.hang()?,
            Step::Compact(until) => {
                self.session.run_hooks("PreCompact", json!({"trigger": "auto"}));
                self.wait(&until)?;
                self.session.run_hooks("PostCompact", json!({"trigger": "auto"}));
            }
            Step::Tool(command) => self.use_tool(&command)?,
            Step::Ask(question) => self.ask(question)?,
            Step::Hook(event, id) => {
                self.session.run_hooks(&event, json!({"tool_name": id, "tool_use_id": id}))
            }
            Step::Clear => {
                self.session.run_hooks("SessionEnd", json!({"reason": "clear"}));
                self.session.id = Session::new_id();
                self.session.run_hooks("SessionStart", json!({"source": "clear"}));
            }
            Step::Error => return Err(EarlyEnd::ApiError),
            Step::Leak => {
                let listener = TcpListener::bind("127.0.0.1:0")?;
                let address = listener.local_addr()?;
                // The server hides as well as a leftover can on this system while still being found.
                let sleep = sys::shell::sleep(600);
                let forks_twice = process::FINDS_EVERY_ORPHAN;
                let mut server = shell(&if forks_twice { sys::shell::in_background(&sleep) } else { sleep });
                spawn::detach(&mut server).env_clear().envs(sys::essential_variables());
                let mut started = server.stdout(spawn::socket_as_stdio(listener)).spawn()?;
                if forks_twice {
                    started.wait()?;
                }
                self.terminal.print(format!("● Serving on {address}"));
            }
            Step::Deadlock => self.terminal.deadlock(),
            Step::Crash => _ = process::signal(&process::own_identity()?, Signal::KILL)?,
            Step::Exit(code) => {
                if code == 0 {
                    self.session.run_hooks("Stop", json!({}));
                }
                return Err(EarlyEnd::Exit(Ok(code)));
            }
        }
        Ok(())
    }

    fn wait(&mut self, until: &Until) -> Result<(), EarlyEnd> {
        let began = Instant::now();
        while !until.is_over(began) {
            self.handle_key(None)?;
        }
        Ok(())
    }

    fn hang(&mut self) -> Result<(), EarlyEnd> {
        let model = TcpListener::bind("127.0.0.1:0")?;
        let mut request = TcpStream::connect(model.local_addr()?)?;
        request.write_all(b"What next?")?;
        loop {
            self.handle_key(Some(&request))?;
        }
    }

    fn use_tool(&mut self, command: &str) -> Result<(), EarlyEnd> {
        let input = json!({"command": command});
        let call = json!({"tool_name": "Bash", "tool_use_id": Session::new_id(), "tool_input": input});
        self.terminal.print(format!("● Bash({command})"));
        self.session.run_hooks("PreToolUse", call.clone());
        // Not every shell has `sleep`.
        let line = command.strip_prefix("sleep ").and_then(|it| it.parse().ok()).map(sys::shell::sleep);
        let mut tool = spawn::in_own_group(&mut shell(line.as_deref().unwrap_or(command))).spawn()?;
        while tool.try_wait()?.is_none() {
            self.handle_key(None).inspect_err(|_| {
                process::signal_group(tool.id(), Signal::KILL);
                let _ = tool.wait();
            })?;
        }
        self.session.run_hooks("PostToolUse", call);
        Ok(())
    }

    fn ask(&mut self, question: String) -> Result<(), EarlyEnd> {
        self.session.run_hooks(
            "PermissionRequest",
            json!({"tool_name": "Bash", "tool_input": {"command": question}}),
        );
        self.terminal.change(|view| view.dialog = Some(question));
        let answer = loop {
            match self.terminal.key(None)? {
                Some(Key::Enter) => break Ok(()),
                Some(Key::Escape | Key::Quit) => break Err(EarlyEnd::Interrupted),
                _ => {}
            }
        };
        self.terminal.change(|view| {
            view.dialog = None;
            view.history.push(if answer.is_ok() { "● Approved" } else { "● Refused" }.into());
        });
        answer
    }

    /// Handles the next key for the input box, waiting a moment for one.
    fn handle_key(&mut self, request: Option<&TcpStream>) -> Result<(), EarlyEnd> {
        match self.terminal.key(request)? {
            Some(Key::Paste(_)) if let Some(question) = self.ask_on_paste.take() => self.ask(question)?,
            Some(Key::Text(text) | Key::Paste(text)) => self.terminal.change(|view| view.draft += &text),
            Some(Key::Backspace) => _ = self.terminal.change(|view| view.draft.pop()),
            Some(Key::Enter) => match self.terminal.change(|view| std::mem::take(&mut view.draft)).trim() {
                "" => {}
                "/exit" => return Err(self.quit()),
                prompt => self.prompts.push_back(prompt.into()),
            },
            Some(Key::Escape) => return Err(EarlyEnd::Interrupted),
            Some(Key::Quit) => return Err(self.quit()),
            None => {}
        }
        Ok(())
    }

    fn quit(&self) -> EarlyEnd {
        self.session.run_hooks("SessionEnd", json!({"reason": "prompt_input_exit"}));
        EarlyEnd::Exit(Ok(0))
    }
}
