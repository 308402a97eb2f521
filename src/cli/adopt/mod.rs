//! `adopt`: from a watched agent to a supervised one in the same conversation.
//!
//! Everything that could go wrong is checked before the agent's process is touched.

mod original;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use self::original::Original;
use super::{Context, launch};
use crate::client::permission;
use crate::config::{self, Config, Layer, Placement};
use crate::kinds;
use crate::model::units::{parse_length, show_length};
use crate::model::{AgentView, Environment, Name, Spec};
use crate::policy::{Reading, Scene};
use crate::protocol::api::{Code, Request, TranscriptPlace};
use crate::sys::attributes;

/// The agent has to be at rest at two looks that are this far apart, because a Stop hook may send it on.
const LOOK_GAP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// The watched agent, as `ls` names it
    #[arg(value_name = "NAME")]
    watched: Name,
    /// Its name from now on [default: the same]
    #[arg(long)]
    name: Option<Name>,
    /// Its process, if its hooks do not say and several may be
    #[arg(long)]
    pid: Option<u32>,
    /// Adopt it although it is not in tmux, so that its mode and its input box cannot be seen
    #[arg(long)]
    force: bool,
    /// How long to wait for it to be idle; exits 124 after it [default: as long as it takes]
    #[arg(long, value_name = "DUR", value_parser = parse_length)]
    timeout: Option<Duration>,
}

pub fn adopt(cx: &mut Context, options: Options) -> Result<u8> {
    permission::require_permission(&cx.home, "adopt an agent")?;
    let watched = &options.watched;
    let refuse = |why: &str| Code::UnsafeToType.because(format!("`{watched}` cannot be adopted: {why}"));
    let agent: AgentView = cx.daemon.ask(&Request::Status { name: watched.clone() })?;
    let name = options.name.clone().unwrap_or(watched.clone());
    let place: Option<TranscriptPlace> =
        cx.daemon.ask(&Request::Transcript { name: watched.clone(), task: None })?;
    match () {
        () if !agent.watched => bail!(refuse("it is supervised already")),
        () if agent.phase.is_final() => bail!(refuse("it has ended")),
        () if name != *watched
            && cx.daemon.ask::<AgentView>(&Request::Status { name: name.clone() }).is_ok() =>
        {
            bail!(refuse(&format!("there is an agent `{name}` already")))
        }
        () if place.is_none() => bail!(refuse("no conversation of it is saved yet")),
        () => {}
    }
    let others: Vec<AgentView> = cx.daemon.ask(&Request::List { all: false })?;
    let original = Original::of(&agent, options.pid, &others).map_err(|why| refuse(&why))?;
    if original.screen().is_none() && !options.force {
        bail!(refuse(
            "it is not in tmux, so sheepdog cannot see its mode or any unsent text; with --force it comes back in \
             its safest mode"
        ));
    }
    let mut kind = Layer::default();
    kind.add_assignment(&format!("kind={}", agent.kind)).map_err(anyhow::Error::msg)?;
    let layers = [&config::of_system(), &Config::load(&cx.home)?.defaults, &kind];
    let settings = config::resolve(&original.command, Placement::Background, &layers);
    let spec = Spec::new(name, original.command.clone(), original.dir.clone(), settings);
    launch::refuse_unenforceable(&spec, &kind)?;

    let reading = await_rest(cx, &agent, &original, options.timeout)?;
    original.end(&agent, spec.settings.stop_timeout)?;
    let environment = Environment::new(original.variables.into_iter(), attributes::own());
    let shown = reading.map(|reading| reading.settings.into_iter().collect());
    let adopted = cx.daemon.order(&Request::Adopt {
        watched: watched.clone(),
        spec: Box::new(spec),
        environment,
        shown,
    })?;
    launch::announce(cx, &adopted, "adopted")?;
    Ok(0)
}

/// Returns its last screen, if that can be seen.
fn await_rest(
    cx: &mut Context,
    first: &AgentView,
    original: &Original,
    timeout: Option<Duration>,
) -> Result<Option<Reading>> {
    let (began, name) = (Instant::now(), &first.name);
    let (mut was_at_rest, mut told) = (false, None);
    loop {
        let agent: AgentView = cx.daemon.ask(&Request::Status { name: name.clone() })?;
        if agent.phase.is_final() || agent.session_id != first.session_id {
            bail!(Code::Ended.because(format!("`{name}` has left its conversation, and was not adopted")));
        }
        let reading = original.screen().map(|screen| kinds::read(agent.kind, &screen));
        let obstacle = match &reading {
            _ if !agent.phase.is_idle() => Some("it to be idle"),
            _ if !agent.waits_for.is_empty() => Some("its background work to end"),
            Some(Reading { scene: Scene::Idle, input: Some(input), .. }) => {
                input.draft.map(|_| "its input box to be empty")
            }
            Some(_) => Some("its screen to show it at its prompt"),
            None => None,
        };
        match obstacle {
            None if was_at_rest => return Ok(reading),
            Some(what) if let Some(timeout) = timeout.filter(|timeout| began.elapsed() >= *timeout) => {
                bail!(
                    Code::TimedOut.because(format!(
                        "waited {} for {what}, and left `{name}` alone",
                        show_length(timeout)
                    ))
                )
            }
            Some(what) if told.replace(what) != Some(what) => cx.out.note(format_args!("waiting for {what}")),
            _ => {}
        }
        was_at_rest = obstacle.is_none();
        std::thread::sleep(LOOK_GAP);
    }
}
