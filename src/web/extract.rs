//! The parts of a request, with the API's own errors in place of axum's plain text.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::Api;
use super::failure::Failure;
use crate::model::Name;

/// A bare hook payload carries a tool's whole output.
pub const LARGEST_BODY: usize = 4 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Named {
    /// The agent.
    #[param(value_type = String)]
    pub name: Name,
}

impl FromRequestParts<Api> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Failure> {
        let path = Path::from_request_parts(parts, api).await;
        path.map(|Path(named)| named).map_err(|error| Failure::usage(error.body_text()))
    }
}

/// The query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Api> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self, Failure> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(params)| Self(params)).map_err(|error| Failure::usage(error.body_text()))
    }
}

/// A body that was neither too large nor too slow.
pub struct Body(pub Bytes);

impl FromRequest<Api> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, api: &Api) -> Result<Self, Failure> {
        let too_large = || {
            let message = format!("the body is over {} MiB", LARGEST_BODY >> 20);
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
        };
        if request.body().size_hint().lower() > LARGEST_BODY as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(BODY_PATIENCE, Bytes::from_request(request, api)).await {
            Ok(Ok(bytes)) => Ok(Self(bytes)),
            Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
            Ok(Err(error)) => Err(Failure::usage(error.body_text())),
            Err(_) => {
                let message = format!("the body did not arrive within {} s", BODY_PATIENCE.as_secs());
                Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "timed_out", message))
            }
        }
    }
}

/// A JSON object, whatever the content type says. An empty body counts as `{}`.
pub struct Options<T>(pub T);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Api> for Options<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, api: &Api) -> Result<Self, Failure> {
        let Body(body) = Body::from_request(request, api).await?;
        api.off_thread(move |_| {
            let options = serde_json::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { &body });
            options.map(Self).map_err(|error| Failure::usage(format!("the body cannot be used: {error}")))
        })
        .await
    }
}
