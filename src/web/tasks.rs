//! The routes for agents' queues.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};

use super::extract::{Named, Options, Params};
use super::failure::Failure;
use super::queries::Filter;
use super::{Answer, Api};
use crate::model::{NewTask, Task, TaskId};
use crate::protocol::api::Request;

/// The tasks.
#[utoipa::path(get, path = "/tasks", params(Filter),
    responses((status = OK, description = "As `task ls --json`", body = Vec<Task>)))]
pub async fn tasks(State(api): State<Api>, Params(Filter { agent }): Params<Filter>) -> Answer {
    api.relay(Request::Tasks { name: agent }).await
}

/// Queues a task, and starts the agent if it has ended as `done` or `failed`.
#[utoipa::path(post, path = "/agents/{name}/tasks", params(Named), request_body = NewTask,
    responses((status = OK, description = "It is queued or running", body = Task)))]
pub async fn add_task(
    State(api): State<Api>,
    Named { name }: Named,
    Options(task): Options<NewTask>,
) -> Answer {
    api.relay(Request::AddTask { name, task }).await
}

/// Cancels a task. A turn that is under way goes on, but is not checked.
#[utoipa::path(post, path = "/tasks/{id}/cancel", params(("id" = String, Path, description = "Such as `api:3`")),
    responses((status = OK, description = "It is cancelled", body = Task)))]
pub async fn cancel_task(State(api): State<Api>, id: Result<Path<TaskId>, PathRejection>) -> Answer {
    let Path(id) = id.map_err(|error| Failure::usage(error.body_text()))?;
    api.relay(Request::CancelTask { id }).await
}
