//! The web page's own files, which hold no data, and the headers that confine every answer.

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::response::{Html, Response};
use axum::routing::get;

use super::Api;
use crate::model::Phase;

/// Nothing from elsewhere, and nothing inline but one line of `index.html`. With no trusted types, no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self' 'sha256-2U009o+rQAuUVEnhHJJEKPI5pcy9k9aoADV62GGBs4M='; \
    style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($type:literal: $($name:literal)+;)+) => {
        &[$($((concat!("/page/", $name), $type, include_str!(concat!("page/", $name))),)+)+]
    };
}

/// Each one's path, type and contents.
const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "base.css" "fleet.css" "detail.css" "story.css";
    "text/javascript; charset=utf-8": "agent.js" "api.js" "board.js" "composer.js" "controls.js" "conversation.js"
        "dom.js" "events.js" "evidence.js" "fleet.js" "format.js" "hosts.js" "local.js" "main.js" "overview.js" "poll.js"
        "question.js" "report.js" "screen.js" "session.js" "status.js" "table.js" "tasks.js" "timeline.js";
};

pub fn has(path: &str) -> bool {
    path == "/" || FILES.iter().any(|(own, ..)| *own == path)
}

pub fn routes() -> Router<Api> {
    let index = Router::new().route("/", get(async || Html(index())));
    FILES.iter().fold(index, |router, &(path, r#type, contents)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, r#type)], contents)))
    })
}

/// The page is told which phases are busy ones, so that it keeps no list of its own.
fn index() -> String {
    let busy: Vec<_> = Phase::ALL.iter().filter(|phase| phase.is_busy()).map(|phase| phase.word()).collect();
    include_str!("page/index.html").replace("BUSY_PHASES", &busy.join(" "))
}

pub async fn confine(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, browsers may send the page's own requests with an `Origin` of `null`.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
