//! `up` and `down`: making the agents match a `sheepdog.toml`.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::args::{Selection, Up};
use super::print::{self, BOLD, PLAIN};
use super::{Context, NO, control, launch};
use crate::config::{self, Config, Placement, Project, ProjectAgent};
use crate::kinds;
use crate::model::{AgentView, Environment, Name, NewTask, Phase, Settings, Spec, text, words};
use crate::protocol::api::{Code, Definition, Request, Stopper};

const STARTS_AT_ONCE: usize = 16;

words! {
    /// What `up` does about one agent.
    Step {
        Start = "start",
        Restart = "restart",
        Update = "update",
        Outdated = "outdated",
        Keep = "keep",
        Leave = "leave",
        Prune = "prune",
    }
}

/// One line of `up`'s report.
#[derive(Serialize)]
struct Plan {
    name: Name,
    action: Step,
    command: Vec<String>,
    dir: std::path::PathBuf,
    prompt: Option<String>,
    tasks: Vec<NewTask>,
    settings: Settings,
    /// The agent's phase: before `up` in a dry run, and otherwise after it.
    phase: Option<Phase>,
    detail: Option<String>,
    #[serde(skip)]
    spec: Spec,
    #[serde(skip)]
    environment: Environment,
}

impl Plan {
    fn new(action: Step, spec: Spec, environment: Environment, phase: Option<Phase>) -> Self {
        let Spec { name, command, dir, prompt, tasks, settings, .. } = spec.clone();
        Self { name, action, command, dir, prompt, tasks, settings, phase, detail: None, spec, environment }
    }
}

pub fn up(cx: &mut Context, options: &Up) -> Result<u8> {
    let path = Project::locate(options.selection.file.as_deref())?;
    let project = Project::load(&path)?;
    let config = Config::load(&cx.home)?;
    let chosen = choose(&project, &options.selection.names)?;
    let wanted =
        chosen.into_iter().map(|agent| build_spec(agent, &project, &config)).collect::<Result<Vec<_>>>()?;
    let known: Vec<Definition> = match options.dry_run && !cx.home.store().exists() {
        true => Vec::new(),
        false => cx.daemon.ask(&Request::Definitions)?,
    };
    let mut plans = wanted
        .into_iter()
        .map(|(spec, environment)| plan(spec, environment, &known, options))
        .collect::<Result<Vec<_>>>()?;
    cx.out.note(format_args!("using {}", path.display()));
    let is_dropped = |it: &&Definition| !project.agents.iter().any(|agent| agent.name == it.spec.name);
    for dropped in running_from(&path, &known).filter(is_dropped) {
        match options.prune {
            true => plans.push(Plan::new(
                Step::Prune,
                dropped.spec.clone(),
                Environment::default(),
                Some(dropped.phase),
            )),
            false => cx.out.note(format_args!(
                "{} is no longer listed; `sheepdog up --prune` stops it",
                dropped.spec.name
            )),
        }
    }

    if !options.dry_run {
        apply(cx, &plans)?;
        observe(cx, &mut plans)?;
    }
    cx.out
        .show(&plans, |plans| print::table(&["NAME", "ACTION", "PHASE", "DETAIL"], plans.iter().map(row)))?;
    let shows_questions = !options.dry_run && !cx.out.json;
    for plan in plans.iter().filter(|plan| shows_questions && plan.phase == Some(Phase::NeedsYou)) {
        let agent: AgentView = cx.daemon.ask(&Request::Status { name: plan.spec.name.clone() })?;
        cx.out.show(&agent, |agent| format!("\n{}", super::listing::status::describe_obstacle(agent)))?;
    }
    if !options.dry_run && plans.iter().any(|plan| plan.phase.is_some_and(|phase| !phase.is_final())) {
        launch::warn_if_nobody_is_told(cx);
    }
    let needs_a_person = plans.iter().any(|plan| matches!(plan.phase, Some(Phase::NeedsYou | Phase::Failed)));
    Ok(if needs_a_person && !options.dry_run { NO } else { 0 })
}

/// `down` stops the agents that were started from the file, so it works however the file has been edited
/// since.
pub fn down(cx: &mut Context, selection: &Selection) -> Result<u8> {
    let path = Project::locate(selection.file.as_deref())?;
    let chosen = match selection.names.is_empty() {
        true => None,
        false => Some(
            choose(&Project::load(&path)?, &selection.names)?
                .iter()
                .map(|it| it.name.clone())
                .collect::<Vec<_>>(),
        ),
    };
    let known: Vec<Definition> = cx.daemon.ask(&Request::Definitions)?;
    let names = running_from(&path, &known).map(|it| it.spec.name.clone());
    let names: Vec<Name> =
        names.filter(|name| chosen.as_ref().is_none_or(|chosen| chosen.contains(name))).collect();
    if names.is_empty() && !path.exists() {
        bail!("there is no {}", path.display());
    }
    cx.out.note(format_args!("using {}", path.display()));
    control::stop_together(cx, &names, Stopper::Down)
}

fn running_from<'a>(path: &'a Path, known: &'a [Definition]) -> impl Iterator<Item = &'a Definition> {
    known.iter().filter(move |it| it.spec.file.as_deref() == Some(path) && !it.phase.is_final())
}

fn choose<'a>(project: &'a Project, names: &[Name]) -> Result<Vec<&'a ProjectAgent>> {
    let is_called = |agent: &ProjectAgent, name: &Name| agent.name == *name || agent.key == name.as_str();
    if let Some(missing) =
        names.iter().find(|name| !project.agents.iter().any(|agent| is_called(agent, name)))
    {
        bail!(Code::NotFound.because(format!("{} has no agent named `{missing}`", project.path.display())));
    }
    Ok(project
        .agents
        .iter()
        .filter(|agent| names.is_empty() || names.iter().any(|name| is_called(agent, name)))
        .collect())
}

fn build_spec(agent: &ProjectAgent, project: &Project, config: &Config) -> Result<(Spec, Environment)> {
    let settings = config::resolve(
        &agent.command,
        Placement::Background,
        &[&config::of_system(), &config.defaults, &project.defaults, &agent.layer],
    );
    let environment = launch::environment().declaring(agent.env.clone());
    let checked = launch::directory(Some(&agent.dir)).and_then(|dir| {
        let spec = Spec {
            name: agent.name.clone(),
            command: match kinds::of(settings.kind) {
                cli if cli.converses() => agent.command_taking_flags(cli.program()),
                _ => agent.command.clone(),
            },
            prompt: agent.prompt.clone(),
            tasks: agent.tasks.clone(),
            file: Some(project.path.clone()),
            env_digest: text::digest(serde_json::to_vec(&agent.env)?),
            foreground: None,
            owner: None,
            watched: false,
            unnamed: false,
            settings,
            dir,
        };
        launch::refuse_unenforceable(&spec, &agent.layer)?;
        launch::validate(&spec, &environment).map(|()| spec)
    });
    // Drop the error's code: any error here is a mistake in the file, not in the command line.
    let spec = checked.map_err(|error| anyhow::anyhow!("{error:#}"));
    Ok((spec.with_context(|| format!("{}, agent `{}`", project.path.display(), agent.key))?, environment))
}

fn plan(spec: Spec, environment: Environment, known: &[Definition], options: &Up) -> Result<Plan> {
    let Some(current) = known.iter().find(|it| it.spec.name == spec.name) else {
        return Ok(Plan::new(Step::Start, spec, environment, None));
    };
    if current.spec.file != spec.file {
        let name = &spec.name;
        let owner = current.spec.file.as_ref().map(|file| file.display().to_string());
        let owner = owner.unwrap_or("an agent that was started by hand".into());
        bail!(
            "the name `{name}` belongs to {owner}; set a `prefix` in this file, or stop it and `sheepdog rm {name}`"
        );
    }
    let is_named = !options.selection.names.is_empty();
    let differs = spec.launches_differently(&current.running);
    let has_new_task =
        spec.tasks.iter().any(|task| current.spec.tasks.iter().all(|it| it.prompt != task.prompt));
    let action = match current.phase {
        Phase::Done if has_new_task || current.has_tasks_left => Step::Start,
        Phase::Done | Phase::Stopped if !is_named && !current.downed => Step::Leave,
        phase if phase.is_final() => Step::Start,
        _ if differs && options.restart => Step::Restart,
        _ if differs => Step::Outdated,
        _ if spec != current.spec => Step::Update,
        _ => Step::Keep,
    };
    Ok(Plan::new(action, spec, environment, Some(current.phase)))
}

/// Starts new agents in batches. Changes to running agents are made one at a time, and only if everything
/// before has succeeded.
fn apply(cx: &mut Context, plans: &[Plan]) -> Result<()> {
    let (new, others): (Vec<_>, Vec<_>) = plans.iter().partition(|plan| plan.action == Step::Start);
    for plans in new.chunks(STARTS_AT_ONCE) {
        cx.daemon.order_together(&plans.iter().copied().flat_map(requests).collect::<Vec<_>>())?;
    }
    others
        .into_iter()
        .flat_map(requests)
        .try_for_each(|request| cx.daemon.order::<IgnoredAny>(&request).map(drop))
}

fn requests(plan: &Plan) -> Vec<Request> {
    let name = plan.name.clone();
    let spec = Box::new(plan.spec.clone());
    let environment = plan.environment.clone();
    match plan.action {
        Step::Start => vec![Request::Start { spec, environment, anew: false }],
        Step::Restart => vec![
            Request::Redefine { spec, environment: Some(environment) },
            Request::Restart { name, fresh: false, when_idle: false, environment: None },
        ],
        Step::Update | Step::Outdated => vec![Request::Redefine { spec, environment: None }],
        Step::Prune => vec![Request::Stop { name, by: Stopper::Prune }],
        Step::Keep | Step::Leave => Vec::new(),
    }
}

/// Waits until each agent has left `starting`, and records its phase.
fn observe(cx: &mut Context, plans: &mut [Plan]) -> Result<()> {
    // For an agent that exits at once, the final phase is known only when its leftovers have gone.
    for (is_new, transient_phases) in
        [(false, &[Phase::Starting][..]), (true, &[Phase::Starting, Phase::Stopping])]
    {
        let alike = plans.iter().filter(|plan| matches!(plan.action, Step::Start | Step::Restart) == is_new);
        let names: Vec<_> = alike.map(|plan| plan.name.clone()).collect();
        let until = Phase::ALL.iter().copied().filter(|phase| !transient_phases.contains(phase)).collect();
        if !names.is_empty() {
            cx.daemon.wait_for::<()>(&Request::Wait { names, until }, None)?;
        }
    }
    for agent in cx.daemon.ask::<Vec<AgentView>>(&Request::List { all: true })? {
        if let Some(plan) = plans.iter_mut().find(|plan| plan.name == agent.name) {
            plan.phase = Some(agent.phase);
            plan.detail = agent.detail;
        }
    }
    Ok(())
}

fn row(plan: &Plan) -> Vec<(anstyle::Style, String)> {
    let detail = match plan.action {
        Step::Outdated => "`sheepdog up --restart` applies the change".into(),
        Step::Leave => format!("`sheepdog up {}` starts it again", plan.name),
        _ => plan.detail.clone().unwrap_or_default(),
    };
    let phase = plan.phase.map_or("-", Phase::word);
    vec![
        (BOLD, plan.name.to_string()),
        (PLAIN, plan.action.to_string()),
        (PLAIN, phase.into()),
        (PLAIN, detail),
    ]
}
