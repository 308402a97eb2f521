//! Errors, as statuses and JSON.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::protocol::api::{Code, Refusal};

/// Why a request was not carried out.
#[derive(Debug, Serialize, ToSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    #[schema(inline)]
    error: Reason,
}

#[derive(Debug, Serialize, ToSchema)]
struct Reason {
    /// A fixed word, for programs.
    code: &'static str,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, error: Reason { code, message: message.into() } }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Code::Usage.because(message).into()
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Code::Forbidden.because(message).into()
    }

    /// Asking again later may help.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub fn stopping() -> Self {
        Self::unavailable("the daemon is stopping")
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { code, message, .. }: Refusal) -> Self {
        let status = match code {
            Code::Error => StatusCode::INTERNAL_SERVER_ERROR,
            Code::Usage => StatusCode::BAD_REQUEST,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Code::ProgramNotFound | Code::NotExecutable => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Running
            | Code::NotRunning
            | Code::UnsafeToType
            | Code::Responsive
            | Code::Cooldown
            | Code::Watched
            | Code::Ended => StatusCode::CONFLICT,
        };
        Self::new(status, code.word(), message)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Code::Error.because(format!("{error:#}"))).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
