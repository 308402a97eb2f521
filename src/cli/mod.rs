//! The command line: a client of the daemon and the keepers, with a file for each group of verbs.

mod adopt;
mod alerts;
mod args;
mod attach;
mod confinement;
mod control;
mod conversation;
mod daemon;
mod demo;
mod diagnose;
mod doctor;
mod explain;
mod help;
mod hooks;
mod internal;
mod launch;
mod listing;
mod logs;
mod orphans;
mod print;
mod project;
mod replay;
mod report;
mod setup;
mod slot;
mod stand_in;
mod task;
mod top;
mod web;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::{FromArgMatches, Parser, Subcommand};

use self::args::{Arguments, Command, Internal, Slot};
pub use self::help::grammar;
use self::print::Out;
use crate::client::Client;
use crate::model::{AgentView, Name};
use crate::protocol::api::{Code, Refusal};
use crate::service::container;
use crate::state::home::Home;
use crate::state::store::views::stored_views;

/// The exit code of a plain "no": not running, stuck, in cooldown, unsafe to type.
const NO: u8 = 3;

/// What `run` and `slot run` return for sheepdog's own errors, to keep them apart from the command's.
const OWN_ERROR: u8 = 125;

/// What every command works with.
struct Context {
    home: Home,
    daemon: Client,
    out: Out,
}

fn word(index: usize) -> OsString {
    std::env::args_os().nth(index).unwrap_or_default()
}

pub fn main() -> ExitCode {
    // A CLI waits for `hook` and `slot gate`, and reads exit code 2 as a veto. So these two bypass the
    // parser.
    if word(1) == "hook" && word(2) != "--help" && word(2) != "-h" {
        crate::hook::main(std::env::args_os().skip(2));
        return ExitCode::SUCCESS;
    }
    if word(1) == "slot" && word(2) == "gate" && word(3) != "--help" && word(3) != "-h" {
        slot::gate();
        return ExitCode::SUCCESS;
    }
    setup::completion::answer_shell();
    let verbs: Vec<_> = std::env::args_os().skip(1).filter(|word| word != "--json").take(2).collect();
    let runs_a_command = verbs.first().is_some_and(|verb| verb == "run")
        || verbs == ["slot", "run"]
        || verbs == ["slot", "hold"];
    let (out, result) = match parse(&word(1).to_string_lossy()) {
        Ok(Arguments { json, command }) => (Out { json }, dispatch(command, Out { json })),
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) if std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") => (
            Out { json: true },
            Err(Code::Usage.because(error.to_string().trim_start_matches("error: ").trim()).into()),
        ),
        Err(error) => {
            let _ = error.print();
            (Out { json: false }, Ok(if runs_a_command { OWN_ERROR } else { 2 }))
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| exit_code(out.error(&error), runs_a_command)))
}

/// sheepdog's internal processes skip building the whole grammar, whose memory every keeper would hold for
/// its lifetime.
fn parse(verb: &str) -> Result<Arguments, clap::Error> {
    match Internal::has_subcommand(verb).then(Internal::try_parse) {
        Some(Ok(process)) => Ok(Arguments { json: false, command: Command::Internal(process) }),
        _ => Arguments::from_arg_matches(&grammar().try_get_matches()?),
    }
}

fn exit_code(code: Option<Code>, runs_a_command: bool) -> u8 {
    match (code, runs_a_command) {
        // Stdout was closed by its reader, as `head` does.
        (None, _) => 0,
        (Some(Code::TimedOut), _) => 124,
        (Some(Code::NotExecutable), true) => 126,
        (Some(Code::ProgramNotFound), true) => 127,
        (_, true) => OWN_ERROR,
        (Some(Code::Usage), _) => 2,
        (Some(Code::Error | Code::NotFound | Code::ProgramNotFound | Code::NotExecutable), _) => 1,
        (
            Some(
                Code::Running
                | Code::NotRunning
                | Code::UnsafeToType
                | Code::Responsive
                | Code::Cooldown
                | Code::Ended
                | Code::Forbidden
                | Code::Watched,
            ),
            _,
        ) => NO,
    }
}

/// Converts a command's exit code to this process's. A code that does not fit in a byte must not come out as
/// success.
fn own_code(code: i32) -> u8 {
    code.try_into().unwrap_or(u8::MAX)
}

fn dispatch(command: Command, out: Out) -> Result<u8> {
    let home = Home::locate()?;
    let cx = &mut Context { daemon: Client::new(home.clone()), home, out };
    if command.starts_agents() {
        confinement::prepare_daemon(cx)?;
    }
    match command {
        Command::Demo => demo::demo(out),
        Command::Run { name, command, .. } if container::is_process_one() => {
            setup::container::run(cx, name, &command)
        }
        Command::Run { name, options, command } => launch::run(cx, name, &options, command),
        Command::Start { name, options, owner, wait, no_wait, command } => {
            let waits = wait || (!no_wait && std::io::stdout().is_terminal());
            launch::start(cx, name, &options, owner, waits, command)
        }
        Command::Task(verb) => task::task(cx, verb),
        Command::Up(up) => project::up(cx, &up),
        Command::Down(selection) => project::down(cx, &selection),
        Command::Stop(targets) => control::stop(cx, targets),
        Command::Restart { names, fresh, when_idle, refresh_env } => {
            control::restart(cx, names, fresh, when_idle, refresh_env)
        }
        Command::Rm { names, all } => control::remove(cx, names, all),
        Command::Pause { targets, length } => control::pause(cx, targets, length),
        Command::Unpause(targets) => control::unpause(cx, targets),
        Command::Send(send) => control::send(cx, send),
        Command::Adopt(options) => adopt::adopt(cx, options),
        Command::Interrupt { name, text } => control::interrupt(cx, name, text),
        Command::Answer(answer) => control::answer(cx, answer),
        Command::Conversation(options) => conversation::print(cx, options),
        Command::Wait { targets, until, timeout } => control::wait(cx, targets, until, timeout),

        Command::Ls { fleet: true, .. } => listing::fleet::ls(cx),
        Command::Ls { all, .. } => listing::ls(cx, all),
        Command::Status { name } => listing::status(cx, name),
        Command::Explain(options) => explain::explain(cx, options),
        Command::Top(options) => top::top(cx, options),
        Command::Web(options) => web::web(cx, options),
        Command::Report(options) => report::report(cx, options),
        Command::Alerts(options) => alerts::alerts(cx, options),
        Command::Replay(options) => replay::command::replay(cx, options),

        Command::Events { agent, after, follow, fleet: true } => {
            listing::fleet::events(cx, agent, after, follow)
        }
        Command::Events { agent, after, follow, .. } => listing::events(cx, agent, after, follow),
        Command::Subagents { name } => listing::subagents(cx, name),
        Command::Attach { name, read_only } => attach::attach(cx, &name, read_only),
        Command::Detach { name } => attach::detach(cx, &name),
        Command::Logs { name, follow, raw } => logs::logs(cx, &name, follow, raw),
        Command::Screen { name } => logs::screen(cx, &name),

        Command::Check { name } => diagnose::check(cx, name),
        Command::Recover { name, force } => diagnose::recover(cx, name, force),
        Command::Dump { name, pid, out } => diagnose::dump(cx, name, pid, out),
        Command::Evidence { name } => diagnose::evidence(cx, name),
        Command::Orphans { reap } => orphans::orphans(cx, reap),
        Command::Lock { path } => diagnose::lock(cx, &path),
        Command::Slot(Slot::Run(_)) => slot::run(),
        Command::Slot(Slot::Hold(run)) => slot::hold(cx, &run),
        Command::Slot(Slot::Ls) => slot::ls(cx),
        Command::Doctor { fix } => doctor::doctor(cx, fix),
        Command::Hooks(verb) => hooks::hooks(cx, verb),
        Command::Daemon(verb) => daemon::daemon(cx, verb),

        Command::Init => setup::init::init(cx),
        Command::Service(verb) => setup::service::service(cx, verb),
        Command::Completion { shell } => setup::completion::completion(&shell),
        Command::Man { out } => setup::man::man(cx, out.as_deref()),
        Command::Schema { file } => setup::schema::schema(cx, file),
        Command::Uninstall { purge } => setup::uninstall::uninstall(cx, purge),
        Command::Internal(process) => internal::run(cx, process),
        Command::Hook { .. } | Command::Slot(Slot::Gate) => {
            Err(Code::Usage.because("a hook takes no options before its name").into())
        }
    }
}

/// Refuses a name for which the home holds no log or screen, and says why.
fn require_files(home: &Home, name: &Name) -> Result<(), Refusal> {
    match home.agent(name).path().exists() {
        true => Ok(()),
        false if watched(home, name).is_some() => Err(Refusal::only_watched(name)),
        false => Err(Refusal::no_such_agent(name)),
    }
}

fn watched(home: &Home, name: &Name) -> Option<AgentView> {
    stored_views(home, true).ok()?.into_iter().find(|agent| agent.name == *name && agent.watched)
}

fn code_of(error: &anyhow::Error) -> Code {
    error.downcast_ref::<Refusal>().map_or(Code::Error, |refusal| refusal.code)
}
