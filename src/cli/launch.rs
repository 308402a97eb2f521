//! `run` and `start`: checking everything that can be checked, then handing the agent to the daemon.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use super::args::Options;
use super::listing::status;
use super::{Context, NO, attach};
use crate::config::{self, Config, Layer, Placement};
use crate::kinds;
use crate::model::{AgentView, Environment, Identity, Kind, LONGEST_PROMPT, Name, Phase, Probe, Size, Spec};
use crate::protocol::api::{Code, DaemonInfo, Definition, Refusal, Request};
use crate::state::home::Home;
use crate::sys::process::Process;
use crate::sys::{self, Feature, attributes, spawn, terminal};

pub fn run(cx: &mut Context, name: Option<Name>, options: &Options, command: Vec<String>) -> Result<u8> {
    let kind = options.kind.unwrap_or_else(|| kinds::guess(&command));
    let environment = environment();
    if kinds::of(kind).is_management(&command) {
        let dir = directory(options.dir.as_deref())?;
        let found = find_program(&command, &dir, &environment)?;
        let error = spawn::replace_with(spawn::as_typed(&found, &command).current_dir(dir));
        bail!(Code::NotExecutable.because(format!("cannot execute `{}`: {error}", command[0])));
    }
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let placement = if has_terminal { Placement::Terminal } else { Placement::Pipes };
    let command = command.into_iter().map(|word| with_shared_descriptor(&word).unwrap_or(word)).collect();
    let mut spec = build_spec(cx, name, options, command, placement)?;
    spec.foreground = Some(terminal::size(io::stdout()).map_or(Size::DETACHED, Size::bounded));
    validate(&spec, &environment)?;

    if let Some(holder) = holder_of_conversation(cx, &spec) {
        cx.out.note(format_args!(
            "`{holder}` is running with that conversation, and a second CLI would fork it"
        ));
        if has_terminal && !cx.out.json && agrees(&format!("Attach to {holder} instead?"))? {
            return attach::attach(cx, &holder, false);
        }
    }

    let name = spec.name.clone();
    let on_terminal = has_terminal && spec.settings.terminal;
    attach::supervise(
        cx,
        &name,
        on_terminal,
        &Request::Start { spec: Box::new(spec), environment, anew: true },
    )
}

pub fn start(
    cx: &mut Context,
    name: Name,
    options: &Options,
    owner: Option<u32>,
    waits: bool,
    command: Vec<String>,
) -> Result<u8> {
    let find = |pid| Process::of(pid).with_context(|| format!("--owner: there is no process {pid}"));
    let owner = owner.map(find).transpose()?.map(|owner| owner.identity);
    let request = if command.is_empty() {
        resume_request(cx, name, options, owner)?
    } else {
        let spec = build_spec(cx, Some(name), options, command, Placement::Background)?;
        let environment = environment();
        validate(&spec, &environment)?;
        Request::Start { spec: Box::new(Spec { owner, ..spec }), environment, anew: true }
    };
    let agent: AgentView = cx.daemon.order(&request)?;
    if !waits || agent.phase == Phase::Failed {
        announce(cx, &agent, "started")?;
        warn_if_nobody_is_told(cx);
        return Ok(0);
    }
    let passing = [Phase::Starting, Phase::Stopping, Phase::Backoff];
    let until = Phase::ALL.iter().copied().filter(|phase| !passing.contains(phase)).collect();
    cx.daemon.wait_for::<()>(&Request::Wait { names: vec![agent.name.clone()], until }, None)?;
    let agent: AgentView = cx.daemon.ask(&Request::Status { name: agent.name })?;
    let has_begun = match agent.phase {
        Phase::Idle => agent.trouble.is_none() && (agent.tasks.running == 0 || agent.last_turn.is_some()),
        phase => phase.is_busy() || phase == Phase::Done || passing.contains(&phase),
    };
    if has_begun {
        announce(cx, &agent, "started")?;
    } else {
        cx.out.note(format_args!("{} has not begun its work", agent.name));
        cx.out.show(&agent, status::describe_obstacle)?;
    }
    warn_if_nobody_is_told(cx);
    Ok(if has_begun { 0 } else { NO })
}

pub fn warn_if_nobody_is_told(cx: &mut Context) {
    if cx.daemon.ask::<DaemonInfo>(&Request::Ping).is_ok_and(|daemon| daemon.tells_nobody) {
        let file = cx.home.config();
        cx.out.note(format_args!(
            "nobody will be told if an agent needs you; add [[alerts]] to {}",
            file.display()
        ));
    }
}

/// The running agent whose conversation the command would open a second time.
fn holder_of_conversation(cx: &mut Context, spec: &Spec) -> Option<Name> {
    let cli = kinds::of(spec.settings.kind);
    let holds = |agent: &AgentView| {
        let is_open = |session: &String| cli.may_reopen(&spec.command, session, agent.dir == spec.dir);
        let is_alike = agent.kind == spec.settings.kind && !agent.watched && !agent.phase.is_final();
        is_alike && agent.terminal && agent.session_id.as_ref().is_some_and(is_open)
    };
    let agents: Vec<AgentView> =
        cli.reopens(&spec.command).then(|| cx.daemon.ask(&Request::List { all: false }))?.ok()?;
    agents.into_iter().filter(holds).max_by_key(|agent| agent.since).map(|agent| agent.name)
}

fn agrees(question: &str) -> Result<bool> {
    eprint!("{question} [Y/n] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(!answer.trim_start().starts_with(['n', 'N']))
}

/// If `word` names one of this command's descriptors, rewrites it to a path that the agent can open.
fn with_shared_descriptor(word: &str) -> Option<String> {
    let (flag, path) = word.split_at(word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1));
    Some(format!("{flag}{}", attributes::shared_descriptor(path)?.display()))
}

/// Reports a launch, which is an error only if the command was never executed.
pub fn announce(cx: &Context, agent: &AgentView, verb: &str) -> Result<()> {
    if agent.phase == Phase::Failed {
        bail!("`{}` did not start: {}", agent.name, agent.detail.as_deref().unwrap_or_default());
    }
    let pid = agent.pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    cx.out.note(format_args!("{verb} {}{pid}", agent.name));
    cx.out.show(agent, |_| String::new())
}

fn resume_request(
    cx: &mut Context,
    name: Name,
    options: &Options,
    owner: Option<Identity>,
) -> Result<Request> {
    let flags = flags_of(options)?;
    let known: Vec<Definition> = cx.daemon.ask(&Request::Definitions)?;
    let Some(Definition { mut spec, phase, .. }) = known.into_iter().find(|known| known.spec.name == name)
    else {
        bail!(
            Code::NotFound
                .because(format!("there is no agent named `{name}` to resume; give it a command after `--`"))
        );
    };
    flags.apply_to(&mut spec.settings);
    check_kind(spec.settings.kind)?;
    refuse_unenforceable(&spec, &flags)?;
    if let Some(dir) = &options.dir {
        spec.dir = directory(Some(dir))?;
    }
    let prompt = options.prompt.clone();
    let environment = environment_if_none_saved(&cx.home, &name);
    if phase.is_final() && !spec.watched {
        let saved = || cx.home.agent(&name).read_environment().unwrap_or_default();
        find_program(
            &spec.command,
            &directory(Some(&spec.dir))?,
            &environment.clone().unwrap_or_else(saved),
        )?;
    }
    // An agent with no conversation cannot be sent a prompt, so the new prompt replaces the old.
    if prompt.is_some() && !kinds::of(spec.settings.kind).traits(&spec).converses {
        spec.prompt.clone_from(&prompt);
    }
    Ok(Request::Resume { name, spec: Some(Box::new(Spec { owner, ..spec })), prompt, environment })
}

fn build_spec(
    cx: &Context,
    name: Option<Name>,
    options: &Options,
    command: Vec<String>,
    placement: Placement,
) -> Result<Spec> {
    let flags = flags_of(options)?;
    let layers = [&config::of_system(), &Config::load(&cx.home)?.defaults, &flags];
    let dir = directory(options.dir.as_deref())?;
    let hint = dir.file_name().or(Path::new(&command[0]).file_name()).unwrap_or_default().to_string_lossy();
    let unnamed = name.is_none();
    let settings = config::resolve(&command, placement, &layers);
    let name = name.unwrap_or_else(|| Name::resembling(&hint, u32::from_ne_bytes(sys::random())));
    let spec = Spec { unnamed, prompt: options.prompt.clone(), ..Spec::new(name, command, dir, settings) };
    refuse_unenforceable(&spec, &flags)?;
    let traits = kinds::of(spec.settings.kind).traits(&spec);
    let may_read_prompt = traits.headless && placement != Placement::Background;
    if options.done_when.is_some() && !traits.has_prompt && !may_read_prompt {
        bail!(Code::Usage.because("--done-when is the check of a task, so give the task with --prompt"));
    }
    Ok(spec)
}

/// Refuses a check or a budget that would do nothing. One that comes from defaults for all agents, and not from
/// this agent's `own` settings, is simply not for a generic program.
pub fn refuse_unenforceable(spec: &Spec, own: &Layer) -> Result<(), Refusal> {
    let (settings, traits) = (&spec.settings, kinds::of(spec.settings.kind).traits(spec));
    let is_meant = |key| traits.converses || own.has(key);
    let has_tasks = !spec.tasks.is_empty() || (settings.done_when.is_some() && is_meant("done_when"));
    let why = match () {
        () if has_tasks && !traits.converses => {
            format!("a task or a check needs a CLI whose turns sheepdog can follow, and this is `{}`", settings.kind)
        }
        () if has_tasks && traits.streams_input => "a CLI that reads a stream of prompts can be given no task".into(),
        () if settings.has_budget() && (is_meant("max_tokens") || is_meant("max_cost")) && !traits.has_transcript => {
            "max_tokens and max_cost cannot be enforced: this command keeps no transcript that sheepdog can read".into()
        }
        () if let Err(why) = config::fallback_of(spec) => why,
        () => return Ok(()),
    };
    Err(Code::Usage.because(why))
}

fn flags_of(options: &Options) -> Result<Layer, Refusal> {
    let mut layer = flags(options.kind, &options.assignments)?;
    if let Some(line) = &options.done_when {
        layer.add("done_when", line.as_str().into()).map_err(|error| Code::Usage.because(error))?;
    }
    Ok(layer)
}

/// The settings that `--kind` and `--set` give.
pub fn flags(kind: Option<Kind>, assignments: &[String]) -> Result<Layer, Refusal> {
    let mut layer = Layer::default();
    for assignment in assignments.iter().cloned().chain(kind.map(|kind| format!("kind={kind}"))) {
        layer.add_assignment(&assignment).map_err(|error| Code::Usage.because(format!("--set: {error}")))?;
    }
    Ok(layer)
}

pub fn environment() -> Environment {
    Environment::new(sys::variables(), attributes::own())
}

/// This command's environment, for an unnamed run that has ended and so has lost its own.
pub fn environment_if_none_saved(home: &Home, name: &Name) -> Option<Environment> {
    let dir = home.agent(name);
    let spec: Spec = serde_json::from_slice(&fs::read(dir.spec()).ok()?).ok()?;
    (spec.unnamed && !dir.environment().exists()).then(environment)
}

/// The real path of a directory that an agent can run in; by default the current one.
pub fn directory(given: Option<&Path>) -> Result<PathBuf> {
    let given = given.unwrap_or(Path::new("."));
    let dir = dunce::canonicalize(given.join("."))
        .with_context(|| format!("cannot use the directory {}", given.display()))?;
    match (dir.is_dir(), dir.to_str()) {
        (false, _) => bail!("cannot use the directory {}: it is a file", given.display()),
        (_, None) => bail!("cannot use the directory {}: its path is not UTF-8", dir.display()),
        _ => Ok(dir),
    }
}

/// Checks a kind. An unknown name is a usage error; a mistake in a kind's file is an ordinary error.
pub fn check_kind(kind: Kind) -> Result<()> {
    kinds::check(kind).map_err(|error| match kinds::known().contains(&kind) {
        true => error,
        false => Code::Usage.because(format!("{error:#}")).into(),
    })
}

pub fn validate(spec: &Spec, environment: &Environment) -> Result<()> {
    check_kind(spec.settings.kind)?;
    if spec.settings.probe == Probe::Watchdog {
        Feature::Watchdog.require()?;
    }
    if let Some(why) = spec.prompt.as_ref().and_then(|_| kinds::of(spec.settings.kind).refuses_prompt(spec)) {
        bail!(Code::Usage.because(why));
    }
    if let Some(word) = spec.command.iter().find(|word| with_shared_descriptor(word).is_some()) {
        let why = match spec.foreground {
            Some(_) => "cannot be passed on to an agent on this system",
            None => "is closed when this command returns",
        };
        bail!(Code::Usage.because(format!("{word} {why}; name a file instead")));
    }
    if spec.prompt.as_ref().is_some_and(|prompt| prompt.len() > LONGEST_PROMPT) {
        bail!(Code::Usage.because("the prompt is over 100,000 bytes; put the task in a file and name that"));
    }
    if spec.command.iter().chain(&spec.prompt).any(|word| word.contains('\0')) {
        bail!(Code::Usage.because("a command or prompt cannot hold a NUL character"));
    }
    if let Ok(Some(fallback)) = config::fallback_of(spec) {
        let is_program = |word: &String| word != "env" && !word.contains('=');
        let command = &fallback.command[fallback.command.iter().position(is_program).unwrap_or(0)..];
        find_program(command, &spec.dir, environment)?;
    }
    Ok(find_program(&spec.command, &spec.dir, environment).map(drop)?)
}

fn find_program(command: &[String], dir: &Path, environment: &Environment) -> Result<PathBuf, Refusal> {
    let program = &command[0];
    let variables = environment.variables();
    let found =
        sys::find_program(program, variables.get(std::ffi::OsStr::new("PATH")).map(|path| &**path), dir);
    found.map_err(|error| match (error.kind(), program.contains(std::path::is_separator)) {
        (io::ErrorKind::NotFound, true) => {
            Code::ProgramNotFound.because(format!("`{program}` was not found from {}", dir.display()))
        }
        (io::ErrorKind::NotFound, false) => {
            Code::ProgramNotFound.because(format!("`{program}` was not found on the PATH"))
        }
        _ => Code::NotExecutable.because(format!("`{program}` is not an executable file")),
    })
}
