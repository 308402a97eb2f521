//! The routes that show every host. They only look.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use utoipa::{IntoParams, ToSchema};

use super::extract::Params;
use super::failure::Failure;
use super::history::{Described, LATEST};
use super::{Answer, Api};
use crate::config::Config;
use crate::fleet::{Host, Watch};
use crate::model::Name;
use crate::state::home::Home;

/// A failure is repeated for this long, so that requests do not queue up behind a silent server.
const SULK: Duration = Duration::from_secs(2);

/// One connection for every page, made when the first asks.
#[derive(Default)]
pub struct Window(Mutex<Pane>);

#[derive(Default)]
struct Pane {
    watch: Option<Watch>,
    failure: Option<(Instant, String)>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// Only this host's events.
    #[param(value_type = Option<String>)]
    host: Option<Name>,
    /// Only those of agents of this name.
    #[param(value_type = Option<String>)]
    agent: Option<Name>,
    /// Include `phase` events.
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Placed {
    fleet_seq: u64,
    host: Name,
    #[serde(flatten)]
    event: Described,
}

impl Window {
    fn look<T: Serialize>(&self, home: &Home, look: impl FnOnce(&mut Watch) -> Result<T>) -> Answer {
        let mut pane = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, why)) = pane.failure.as_ref().filter(|(at, _)| at.elapsed() < SULK) {
            return Err(Failure::unavailable(why));
        }
        let settings = Config::load(home).ok().and_then(|config| config.fleet);
        let kept = pane.watch.take().filter(|watch| Some(watch.settings()) == settings.as_ref());
        let no_fleet = |error| Failure::new(StatusCode::CONFLICT, "no_fleet", format!("{error:#}"));
        let watch = kept.map_or_else(|| Watch::new(home), Ok).map_err(no_fleet)?;
        look(pane.watch.insert(watch)).and_then(|seen| Ok(Json(to_raw_value(&seen)?))).map_err(|error| {
            Failure::unavailable(&pane.failure.insert((Instant::now(), format!("{error:#}"))).1)
        })
    }
}

/// Every host of the fleet, with its agents.
#[utoipa::path(get, path = "/fleet",
    responses((status = OK, description = "As `ls --fleet --json`", body = Vec<Host>)))]
pub async fn fleet(State(api): State<Api>) -> Answer {
    let window = api.window.clone();
    api.off_thread(move |home| window.look(home, Watch::hosts)).await
}

/// The fleet's latest 200 events other than `hook` and `progress`, newest first.
#[utoipa::path(get, path = "/fleet/history", params(Selection),
    responses((status = OK, description = "The events", body = Vec<Placed>)))]
pub async fn fleet_history(
    State(api): State<Api>,
    Params(Selection { host, agent, all }): Params<Selection>,
) -> Answer {
    let latest = move |watch: &mut Watch| {
        watch.catch_up()?;
        let wanted = watch.events().iter().rev().filter(|it| {
            host.as_ref().is_none_or(|host| *host == it.host)
                && (agent.is_none() || agent == it.event.agent)
                && (all || it.event.r#type != "phase")
        });
        let placed = wanted.cloned().map(|it| Placed {
            fleet_seq: it.fleet_seq,
            host: it.host,
            event: it.event.into(),
        });
        Ok(placed.take(LATEST as usize).collect::<Vec<_>>())
    };
    let window = api.window.clone();
    api.off_thread(move |home| window.look(home, latest)).await
}
