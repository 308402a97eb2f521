//! The routes that act on an agent. Each answers with the agent as it then is.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;

use super::extract::{Named, Options};
use super::failure::Failure;
use super::{Answer, Api};
use crate::kinds;
use crate::model::{AgentView, Answerer, LONGEST_PROMPT, Phase, Spec, units};
use crate::protocol::api::{self, Definition, Request, Stopper};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartOptions {
    prompt: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RestartOptions {
    /// Leave the conversation behind.
    fresh: bool,
    /// Wait until the agent is idle. Hanging up withdraws the request.
    when_idle: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseOptions {
    /// Seconds; without it, until `unpause`.
    #[serde(default, with = "units::optional")]
    #[schema(value_type = Option<f64>)]
    r#for: Option<Duration>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendOptions {
    text: String,
    /// Count a turn that is under way as not safe, so that the prompt begins a turn of its own.
    #[serde(default)]
    when_idle: bool,
    /// Seconds to wait for typing to be safe. Hanging up withdraws the request.
    #[serde(default, with = "units::length")]
    #[schema(value_type = f64)]
    wait: Duration,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerOptions {
    /// The `id` of the agent's `question`.
    id: String,
    /// The label of one of its `options`, or that option's number, counted from 1.
    option: Option<String>,
    /// Several, if the question is `multiple`.
    #[serde(default)]
    options: Vec<String>,
    /// A person's own words, if it `takes_text`.
    text: Option<String>,
    /// Close it, which approves nothing.
    #[serde(default)]
    dismiss: bool,
    /// Approve although the question is not `complete`.
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InterruptOptions {
    /// What it is to do instead.
    text: Option<String>,
}

/// Starts a known agent again, resuming its conversation.
#[utoipa::path(post, path = "/agents/{name}/start", params(Named), request_body = Option<StartOptions>,
    responses((status = OK, description = "Its command has been executed", body = AgentView)))]
pub async fn start(
    State(api): State<Api>,
    Named { name }: Named,
    Options(StartOptions { prompt }): Options<StartOptions>,
) -> Result<Json<AgentView>, Failure> {
    let mut spec = None;
    if let Some(prompt) = &prompt {
        if prompt.len() > LONGEST_PROMPT || prompt.contains('\0') {
            return Err(Failure::usage("the prompt must be at most 100,000 bytes, with no NUL character"));
        }
        // Without a conversation to put it to, a new prompt replaces the old.
        let known: Vec<Definition> = api.ask(Request::Definitions).await?;
        spec = known
            .into_iter()
            .map(|known| known.spec)
            .find(|spec| spec.name == name && !kinds::of(spec.settings.kind).traits(spec).converses)
            .map(|spec| Box::new(Spec { prompt: Some(prompt.clone()), ..spec }));
    }
    launch(&api, Request::Resume { name, spec, prompt, environment: None }).await
}

/// Stops an agent.
#[utoipa::path(post, path = "/agents/{name}/stop", params(Named),
    responses((status = OK, description = "Its whole tree is gone", body = AgentView)))]
pub async fn stop(State(api): State<Api>, Named { name }: Named) -> Answer {
    api.relay(Request::Stop { name, by: Stopper::Person }).await
}

/// Ends an agent's run and starts another.
#[utoipa::path(post, path = "/agents/{name}/restart", params(Named), request_body = Option<RestartOptions>,
    responses((status = OK, description = "Its command has been executed", body = AgentView)))]
pub async fn restart(
    State(api): State<Api>,
    Named { name }: Named,
    Options(RestartOptions { fresh, when_idle }): Options<RestartOptions>,
) -> Result<Json<AgentView>, Failure> {
    launch(&api, Request::Restart { name, fresh, when_idle, environment: None }).await
}

async fn launch(api: &Api, request: Request) -> Result<Json<AgentView>, Failure> {
    match api.ask(request).await? {
        AgentView { phase: Phase::Failed, name, detail, .. } => {
            let message = format!("`{name}` did not start: {}", detail.unwrap_or_default());
            Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "not_started", message))
        }
        agent => Ok(Json(agent)),
    }
}

/// Suspends remedies, not the agent.
#[utoipa::path(post, path = "/agents/{name}/pause", params(Named), request_body = Option<PauseOptions>,
    responses((status = OK, description = "It is paused", body = AgentView)))]
pub async fn pause(
    State(api): State<Api>,
    Named { name }: Named,
    Options(options): Options<PauseOptions>,
) -> Answer {
    api.relay(Request::Pause { name, length: options.r#for }).await
}

/// Allows remedies again.
#[utoipa::path(post, path = "/agents/{name}/unpause", params(Named),
    responses((status = OK, description = "It is not paused", body = AgentView)))]
pub async fn unpause(State(api): State<Api>, Named { name }: Named) -> Answer {
    api.relay(Request::Unpause { name }).await
}

/// Types a prompt, if that is safe.
#[utoipa::path(post, path = "/agents/{name}/send", params(Named), request_body = SendOptions,
    responses((status = OK, description = "It was typed and entered", body = AgentView)))]
pub async fn send(
    State(api): State<Api>,
    Named { name }: Named,
    Options(SendOptions { text, when_idle, wait }): Options<SendOptions>,
) -> Answer {
    order_keys(&api, Request::Send { name: name.clone(), text, when_idle }, wait).await?;
    api.relay(Request::Status { name }).await
}

/// Asks again while the obstacle may pass, as a half-drawn screen does.
async fn order_keys(api: &Api, request: Request, wait: Duration) -> Result<(), Failure> {
    let began = Instant::now();
    while let Err(refusal) = api.daemon.request(request.clone()).await.ok_or_else(Failure::stopping)? {
        tokio::time::sleep(refusal.retry_in(began.elapsed(), wait).ok_or(refusal)?).await;
    }
    Ok(())
}

/// Ends the agent's turn, and leaves it at its prompt or gives it another.
#[utoipa::path(post, path = "/agents/{name}/interrupt", params(Named), request_body = Option<InterruptOptions>,
    responses((status = OK, description = "The turn has ended, and any text was entered", body = AgentView)))]
pub async fn interrupt(
    State(api): State<Api>,
    Named { name }: Named,
    Options(InterruptOptions { text }): Options<InterruptOptions>,
) -> Answer {
    order_keys(&api, Request::Interrupt { name: name.clone(), text }, Duration::ZERO).await?;
    api.relay(Request::Status { name }).await
}

/// Answers the agent's dialog, if that is still the one with this id.
#[utoipa::path(post, path = "/agents/{name}/answer", params(Named), request_body = AnswerOptions,
    responses((status = OK, description = "It was chosen, and the dialog has closed", body = AgentView)))]
pub async fn answer(
    State(api): State<Api>,
    Named { name }: Named,
    Options(AnswerOptions { id, option, options, text, dismiss, force }): Options<AnswerOptions>,
) -> Answer {
    let options: Vec<_> = option.into_iter().chain(options).collect();
    if dismiss == (!options.is_empty() || text.is_some()) {
        return Err(Failure::usage("give `option`, `options` or `text`, or else `dismiss`"));
    }
    let answer = api::Answer { id, options, text, dismiss, force, by: Answerer::Http };
    _ = api.relay(Request::Answer { name: name.clone(), answer }).await?;
    api.relay(Request::Status { name }).await
}
