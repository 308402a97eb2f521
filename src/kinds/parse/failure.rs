//! What an API error means. A CLI's code for it bounds the answer, and its words settle the rest.

use super::keep;
use crate::kinds;
use crate::model::{ApiError, Kind};
use crate::policy::FailureKind::{ContextFull, Limit, Login, NeedsPerson, Transient};
use crate::policy::{Failure, FailureKind};

/// By its codes, and by what the rules of `kind` make of its words.
pub fn of(kind: Kind, error: &ApiError) -> Failure {
    judge(error, |words| kinds::classify(kind, words))
}

/// By its codes alone, which reads no rules.
pub fn by_codes(error: &ApiError) -> Failure {
    judge(error, |_| None)
}

fn judge(error: &ApiError, classify: impl Fn(&str) -> Option<FailureKind>) -> Failure {
    let message = keep::error(error.message.as_ref().or(error.code.as_ref()).map_or("", String::as_str));
    let worded = || classify(&message);
    let meaning = match (error.code.as_deref().unwrap_or_default(), error.status) {
        ("billing_error", _) | (_, Some(402)) => NeedsPerson,
        ("authentication_failed" | "FatalAuthenticationError" | "ProviderAuthError", _) | (_, Some(401)) => {
            Login
        }
        ("prompt_too_long" | "ContextOverflowError", _) => ContextFull,
        // A limit on spending does not pass.
        ("usage_limit_reached", _) => worded().filter(|it| *it == NeedsPerson).unwrap_or(Limit),
        ("rate_limit" | "server_error" | "overloaded" | "retryable", _)
        | (_, Some(408 | 409 | 429 | 499..600)) => worded().unwrap_or(Transient),
        // The request was refused for what it is, so asking again cannot help.
        ("invalid_request", _) | (_, Some(400..499)) => {
            worded().filter(|it| *it != Transient).unwrap_or(NeedsPerson)
        }
        _ => worded().unwrap_or(NeedsPerson),
    };
    Failure::new(kinds::reset::limit_or(meaning, &message), message)
}

/// An error of which the CLI gives only the words. The libraries for model APIs begin them with the HTTP status.
pub fn from_words(words: &str) -> ApiError {
    let status = words.split_whitespace().next().and_then(|first| first.parse().ok());
    let status = status.filter(|status| (400..600).contains(status));
    ApiError { code: None, status, message: Some(keep::error(words)) }
}

/// Of text that may be anything, so that only a rule can make it an API error.
pub fn in_text(kind: Kind, words: &str) -> Option<Failure> {
    let message = keep::error(words);
    Some(Failure::new(kinds::classify(kind, &message)?, message))
}
