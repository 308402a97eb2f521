//! The event log as server-sent events.

use std::convert::Infallible;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::extract::Params;
use super::failure::Failure;
use crate::model::{Event, Name};
use crate::protocol::api::Request;

/// Well under the limit on connections, so that followers cannot shut the hooks out.
pub const MOST_STREAMS: usize = 64;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// Only this agent's events.
    #[param(value_type = Option<String>)]
    agent: Option<Name>,
    /// Only events with a greater `seq`.
    #[serde(default)]
    after: u64,
}

/// The event log, and then each event as it is stored.
#[utoipa::path(get, path = "/events",
    params(Selection, ("Last-Event-ID" = Option<u64>, Header, description = "Overrides `after`")),
    responses((status = OK, description = "Each message's `id` is its `seq`, and its `data` the event",
        content_type = "text/event-stream", body = Event)))]
pub async fn events(
    State(api): State<Api>,
    Params(Selection { agent, after }): Params<Selection>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Failure> {
    // A client that reconnects repeats its first address, so the header is the later word.
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => (id.to_str().ok().and_then(|id| id.parse().ok()))
            .ok_or_else(|| Failure::usage("`Last-Event-ID` must be the `seq` of an event"))?,
        None => after,
    };
    let permit = (api.streams.clone().try_acquire_owned())
        .map_err(|_| Failure::unavailable(format!("{MOST_STREAMS} event streams are open")))?;
    // Asked before the answer begins, while an error can still be a status.
    let first: Vec<Event> = api.ask(Request::Events { agent: agent.clone(), after, wait: false }).await?;
    let after = first.last().map_or(after, |event| event.seq);

    // A page is fetched only when the last has been sent, so a slow reader costs one page.
    let rest = stream::unfold((api, agent, after, permit), async |(api, agent, after, permit)| {
        let request = Request::Events { agent: agent.clone(), after, wait: true };
        let page: Vec<Event> = api.ask(request).await.ok()?;
        let after = page.last()?.seq;
        Some((page, (api, agent, after, permit)))
    });
    let messages = stream::iter([first]).chain(rest).flat_map(stream::iter).map(|event| {
        let data = serde_json::to_string(&event).expect("events are plain data");
        Ok::<_, Infallible>(sse::Event::default().id(event.seq.to_string()).data(data))
    });
    Ok(Sse::new(messages).keep_alive(KeepAlive::new()))
}
