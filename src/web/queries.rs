//! The routes that only look.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Named, Params};
use super::failure::Failure;
use super::history::TEXT_FILES;
use super::{Answer, Api};
use crate::client;
use crate::doctor::{Report, examine};
use crate::kinds::transcript::Reader;
use crate::model::{AgentView, Name, Orphan, SlotView, Subagent};
use crate::process::evidence::{Entry, list};
use crate::protocol::api::{Refusal, Request, TranscriptPlace};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Include unnamed runs that have ended.
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only this agent's.
    #[param(value_type = Option<String>)]
    pub agent: Option<Name>,
}

#[derive(Serialize, ToSchema)]
pub struct ScreenText {
    name: Name,
    text: String,
}

/// Whether the daemon answers. It needs no token.
#[utoipa::path(get, path = "/health", security(()),
    responses((status = OK, description = "It does", body = Object, example = json!({"status": "ok"}))))]
pub async fn health(State(api): State<Api>) -> Result<Json<Value>, Failure> {
    api.relay(Request::Ping).await.map(|_| Json(json!({"status": "ok"})))
}

/// The agents.
#[utoipa::path(get, path = "/agents", params(Listing),
    responses((status = OK, description = "As `ls --json`", body = Vec<AgentView>)))]
pub async fn agents(State(api): State<Api>, Params(Listing { all }): Params<Listing>) -> Answer {
    api.relay(Request::List { all }).await
}

/// One agent.
#[utoipa::path(get, path = "/agents/{name}", params(Named),
    responses((status = OK, description = "As `status --json`", body = AgentView)))]
pub async fn agent(State(api): State<Api>, Named { name }: Named) -> Answer {
    api.relay(Request::Status { name }).await
}

/// An agent's screen: the live one, or as its last run left it.
#[utoipa::path(get, path = "/agents/{name}/screen", params(Named),
    responses((status = OK, description = "As `screen --json`", body = ScreenText)))]
pub async fn screen(State(api): State<Api>, Named { name }: Named) -> Result<Json<ScreenText>, Failure> {
    api.off_thread(|home| Ok(Json(ScreenText { text: client::screen(home, &name)?.text(), name }))).await
}

/// Subagents, running and ended.
#[utoipa::path(get, path = "/subagents", params(Filter),
    responses((status = OK, description = "As `subagents --json`", body = Vec<Subagent>)))]
pub async fn subagents(
    State(api): State<Api>,
    Params(filter): Params<Filter>,
) -> Result<Json<Vec<Subagent>>, Failure> {
    let mut subagents: Vec<Subagent> = api.ask(Request::Subagents { name: filter.agent }).await?;
    let mut readers = Vec::new();
    for own in subagents.chunk_by(|one, next| one.agent == next.agent) {
        let place: Option<TranscriptPlace> =
            api.ask(Request::Transcript { name: own[0].agent.clone(), task: None }).await?;
        readers.push(place.and_then(Reader::at));
    }
    api.off_thread(move |_| {
        for (own, reader) in subagents.chunk_by_mut(|one, next| one.agent == next.agent).zip(readers) {
            if let Some(reader) = reader {
                reader.name_tasks(own);
            }
        }
        Ok(Json(subagents))
    })
    .await
}

/// Slots, who holds them and who waits.
#[utoipa::path(get, path = "/slots",
    responses((status = OK, description = "As `slot ls --json`", body = Vec<SlotView>)))]
pub async fn slots(State(api): State<Api>) -> Answer {
    api.relay(Request::Slots).await
}

/// Leftover processes and unreachable agents, from a fresh look that reaps nothing.
#[utoipa::path(get, path = "/orphans",
    responses((status = OK, description = "As `orphans --json`", body = Vec<Orphan>)))]
pub async fn orphans(State(api): State<Api>) -> Answer {
    api.relay(Request::Orphans { reap: false }).await
}

#[derive(Serialize)]
pub struct Folder {
    #[serde(flatten)]
    entry: Entry,
    /// Those of its text files that have something in them.
    files: Vec<&'static str>,
}

impl From<Entry> for Folder {
    fn from(entry: Entry) -> Self {
        let has_text = |file: &&str| {
            entry.path.join(file).symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
        };
        Self { files: TEXT_FILES.into_iter().filter(has_text).collect(), entry }
    }
}

/// Evidence folders, oldest first.
#[utoipa::path(get, path = "/evidence", params(Filter),
    responses((status = OK, description = "Each is `{agent, time, reason, cause, path, files}`", body = Vec<Object>)))]
pub async fn evidence(
    State(api): State<Api>,
    Params(filter): Params<Filter>,
) -> Result<Json<Vec<Folder>>, Failure> {
    api.off_thread(|home| {
        let Some(name) = filter.agent else {
            let dirs = std::fs::read_dir(home.evidence()).into_iter().flatten().flatten();
            let mut entries: Vec<_> = dirs.flat_map(|dir| list(&dir.path())).collect();
            entries.sort_by_key(|entry| entry.time);
            return Ok(Json(entries.into_iter().map(Folder::from).collect()));
        };
        let entries = list(&home.evidence_of(name.as_str()));
        match entries.is_empty() && !home.agent(&name).path().exists() {
            true => Err(Refusal::no_such_agent(&name).into()),
            false => Ok(Json(entries.into_iter().map(Folder::from).collect())),
        }
    })
    .await
}

/// The checks of `doctor`. Nothing is repaired.
#[utoipa::path(get, path = "/doctor",
    responses((status = OK, description = "`{overall, checks: [{name, status, message}]}`", body = Object)))]
pub async fn doctor(State(api): State<Api>) -> Result<Json<Report>, Failure> {
    api.off_thread(|home| Ok(Json(examine(home)))).await
}
