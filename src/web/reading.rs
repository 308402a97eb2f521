//! The routes that tell a whole story: an agent's conversation, and the report.

use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::extract::{Named, Params};
use super::failure::Failure;
use super::history::Window;
use crate::kinds::transcript::Reader;
use crate::model::{Conversation, Task, text};
use crate::protocol::api::{Request, TranscriptPlace};
use crate::report::{self, Report};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The `before` of a later page. Without it, the last page.
    before: Option<u64>,
    /// The number of a task, for its conversation rather than the present one.
    task: Option<u32>,
}

/// A page of an agent's prompts, answers and tool calls. It has no entries if no conversation is saved.
#[utoipa::path(get, path = "/agents/{name}/conversation", params(Named, Page), responses(
    (status = OK, description = "The page, with an `ETag`", body = Conversation),
    (status = NOT_MODIFIED, description = "It is as `If-None-Match` says")))]
pub async fn conversation(
    State(api): State<Api>,
    Named { name }: Named,
    Params(Page { before, task }): Params<Page>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let place: Option<TranscriptPlace> = api.ask(Request::Transcript { name, task }).await?;
    api.off_thread(move |_| {
        let page = place.and_then(Reader::at).map(|reader| reader.page(before)).transpose();
        let page = page.context("cannot read its conversation")?.unwrap_or_default();
        let tag = format!("\"{:x}\"", text::digest(format!("{page:?}")));
        // A proxy that compresses the page marks its tag.
        let is_known = headers
            .get(header::IF_NONE_MATCH)
            .and_then(|it| it.to_str().ok())
            .is_some_and(|it| it.contains(tag.trim_matches('"')));
        Ok(match is_known {
            true => StatusCode::NOT_MODIFIED.into_response(),
            false => ([(header::ETAG, tag)], Json(page)).into_response(),
        })
    })
    .await
}

/// What came of the tasks, and what happened on the way.
#[utoipa::path(get, path = "/report", params(Window),
    responses((status = OK, description = "As `report --json`", body = Object)))]
pub async fn report(State(api): State<Api>, Params(window): Params<Window>) -> Result<Json<Report>, Failure> {
    let agents = api.ask(Request::List { all: true }).await?;
    let tasks: Vec<Task> = api.ask(Request::Tasks { name: None }).await?;
    let length = Duration::from_secs(window.seconds().into());
    api.off_thread(move |home| Ok(Json(report::compile(home, agents, &tasks, length, &[])?))).await
}
