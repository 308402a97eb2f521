//! `POST /hooks`: from the network into the spool, where a local hook would have put it.

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use utoipa::IntoParams;

use super::Api;
use super::extract::{Body, Params};
use super::failure::Failure;
use crate::model::{Event, HookEvent, Kind, text};
use crate::protocol::api::Request;
use crate::state::spool::Spool;
use crate::state::token::Bearer;
use crate::{kinds, sys};

const LONGEST_ID: usize = 64;
const MOST_TASKS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Sender {
    /// The CLI whose payload it is; by default `claude`. An event of the hook's names its own.
    #[param(value_type = Option<String>)]
    kind: Option<Kind>,
}

/// Takes one lifecycle event. It is the only route open to a run's token.
#[utoipa::path(post, path = "/hooks", params(Sender),
    request_body(content = Object, description = "A CLI's own payload, as its HTTP hooks \
        send it; or the `{id, time, agent, run, kind, hook}` that `sheepdog hook --url` sends, \
        which is applied once however often it is posted"),
    responses((status = OK, description = "The event is on disk", body = Object, example = json!({}))))]
pub async fn hooks(
    State(api): State<Api>,
    Extension(bearer): Extension<Bearer>,
    Params(Sender { kind }): Params<Sender>,
    Body(body): Body,
) -> Result<Json<Value>, Failure> {
    let (tell, told) = oneshot::channel();
    // A task of its own, so that a client that hangs up leaves no event spooled and the daemon asleep.
    tokio::spawn(async move {
        let spooled = api.off_thread(move |home| {
            let kind = kind.unwrap_or_else(kinds::default_kind);
            kinds::check(kind).map_err(|error| Failure::usage(format!("{error:#}")))?;
            let event = attribute(parse(&body, kind)?, bearer)?;
            let put = Spool::at(home.spool()).put(&event, kinds::parse::is_vital(&event));
            put.map_err(|error| Failure::unavailable(format!("the event cannot be stored: {error}")))
        });
        let _ = tell.send(spooled.await);
        api.daemon.request(Request::Wake).await;
    });
    // Claude Code reads an empty object as no decision.
    told.await.map_err(|_| Failure::stopping())?.map(|_| Json(json!({})))
}

fn parse(body: &[u8], kind: Kind) -> Result<HookEvent, Failure> {
    let mut body = kinds::parse::parse_payload(body).map_err(|error| Failure::usage(format!("{error:#}")))?;
    let now = Timestamp::now();
    if let Some(hook) = kinds::parse::reduce_payload(kind, &body) {
        let id = Event::new_id(now, u64::from_ne_bytes(sys::random()));
        return Ok(HookEvent { id, time: now, agent: None, run: None, kind, process: None, hook });
    }
    cap("", &mut body);
    let event: HookEvent = serde_json::from_value(body).map_err(|error| {
        let field = kinds::parse::hook_format(kind).event_field();
        Failure::usage(format!("the body has no `{field}`, and is no event of the hook's: {error}"))
    })?;
    let is_plain = event.id.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_plain || !(1..=LONGEST_ID).contains(&event.id.len()) || event.hook.event.is_empty() {
        return Err(Failure::usage("an event needs a `hook.event`, and an `id` of 1 to 64 ASCII characters"));
    }
    // An event from the future would never be pruned, and the sender's pids are not this machine's.
    Ok(HookEvent { time: event.time.min(now), process: None, ..event })
}

/// Cuts each field to what the hook would have kept of it.
fn cap(key: &str, value: &mut Value) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| cap(key, value)),
        Value::Array(items) => {
            items.truncate(MOST_TASKS);
            items.iter_mut().for_each(|item| cap(key, item));
        }
        Value::String(string) => {
            let longest = match key {
                // A request's, which is bounded as it is parsed, and marked if it is cut.
                "text" => return,
                "prompt" => 8000,
                "transcript_path" | "cwd" => 4096,
                "error" | "message" => 500,
                "tool_subject" => 120,
                "input_digest" | "output_digest" => 16,
                _ => 200,
            };
            *string = text::cut(string, longest);
        }
        _ => {}
    }
}

/// What a run's token posts is that run's, unless it says otherwise.
fn attribute(mut event: HookEvent, bearer: Bearer) -> Result<HookEvent, Failure> {
    if let Bearer::Run(agent, run) = bearer
        && (*event.agent.get_or_insert(agent.clone()) != agent
            || *event.run.get_or_insert(run.clone()) != run)
    {
        return Err(Failure::forbidden(format!("the token can only post events of run {run} of `{agent}`")));
    }
    Ok(event)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stretch(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(stretch),
            Value::Array(items) => {
                items.iter_mut().for_each(stretch);
                items.push(items[0].clone());
            }
            Value::String(string) => string.push_str("more"),
            _ => {}
        }
    }

    #[test]
    fn a_posted_event_is_capped_exactly_as_the_hook_caps_it() {
        let long = "x".repeat(9000);
        let task = json!({"id": long, "type": long, "status": long, "agent_type": long});
        let mut payload = json!({
            "tool_input": {"command": long, "subagent_type": long}, "background_tasks": vec![task; 300],
        });
        let keys = "hook_event_name session_id transcript_path cwd reason tool_name tool_use_id \
                    tool_response agent_id agent_type prompt error message";
        keys.split(' ').for_each(|key| payload[key] = json!(long));
        let kept = json!(kinds::parse::reduce_payload(kinds::default_kind(), &payload).unwrap());

        let mut posted = kept.clone();
        cap("", &mut posted);
        assert!(posted == kept, "it cuts what the hook keeps");
        stretch(&mut posted);
        cap("", &mut posted);
        let length = |value: &Value| value.to_string().chars().count();
        assert_eq!(length(&posted), length(&kept));
    }
}
