//! The table of routes, from which both the router and the OpenAPI document are made.

use std::sync::LazyLock;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::{Json, Router, middleware};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::LARGEST_BODY;
use super::failure::Failure;
use super::{Api, access, agents, events, fleet, history, hooks, metrics, page, queries, reading, tasks};
use crate::protocol::api::Code;

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Failure)))]
struct Preamble;

fn table() -> OpenApiRouter<Api> {
    let v1 = OpenApiRouter::new()
        .routes(routes!(queries::agents))
        .routes(routes!(queries::agent))
        .routes(routes!(queries::screen))
        .routes(routes!(reading::conversation))
        .routes(routes!(reading::report))
        .routes(routes!(history::timeline))
        .routes(routes!(history::evidence_file))
        .routes(routes!(agents::start))
        .routes(routes!(agents::stop))
        .routes(routes!(agents::restart))
        .routes(routes!(agents::pause))
        .routes(routes!(agents::unpause))
        .routes(routes!(agents::send))
        .routes(routes!(agents::interrupt))
        .routes(routes!(agents::answer))
        .routes(routes!(tasks::tasks))
        .routes(routes!(tasks::add_task))
        .routes(routes!(tasks::cancel_task))
        .routes(routes!(events::events))
        .routes(routes!(history::history))
        .routes(routes!(queries::subagents))
        .routes(routes!(queries::slots))
        .routes(routes!(queries::orphans))
        .routes(routes!(queries::evidence))
        .routes(routes!(queries::doctor))
        .routes(routes!(fleet::fleet))
        .routes(routes!(fleet::fleet_history))
        .routes(routes!(openapi));
    OpenApiRouter::with_openapi(<Preamble as utoipa::OpenApi>::openapi())
        .routes(routes!(queries::health))
        .routes(routes!(metrics::metrics))
        .routes(routes!(hooks::hooks))
        .nest("/api/v1", v1)
}

pub fn router(api: Api) -> Router {
    let not_found = Code::NotFound.because("there is no such route; /api/v1/openapi.json lists them");
    Router::from(table())
        .merge(page::routes())
        .fallback(async || Failure::from(not_found))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "usage", "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(api.clone(), access::check))
        .layer(middleware::map_response(page::confine))
        .with_state(api)
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, description = "OpenAPI 3.1", body = Object)))]
async fn openapi() -> Json<&'static OpenApi> {
    static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(document);
    Json(&DOCUMENT)
}

/// Adds what holds for every route: the token, and the form of an error.
fn document() -> OpenApi {
    let mut document = table().into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let failure = ResponseBuilder::new()
        .description("The request was not carried out")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Failure"))))
        .build();
    let operations = document.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post]);
    for operation in operations.flatten() {
        operation.responses.responses.insert("default".into(), failure.clone().into());
    }
    document
}
