//! Refusals and failures, all in one shape.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::Error;

#[derive(Debug, Serialize)]
pub(super) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// For programs.
    code: &'static str,
    /// For people.
    error: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, code: &'static str, cause: impl Display) -> Self {
        Self { status, code, error: cause.to_string() }
    }

    pub(super) fn invalid(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", cause)
    }

    pub(super) fn internal(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", cause)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            // The first makes a browser ask for the token, so that the page never handles it.
            for challenge in [r#"Basic realm="Fyber""#, r#"Bearer realm="Fyber""#] {
                response
                    .headers_mut()
                    .append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
            }
        }
        response
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match error {
            Error::UnknownDevice { .. } => (StatusCode::NOT_FOUND, "unknown_device"),
            Error::UnknownCommand { .. } => (StatusCode::NOT_FOUND, "unknown_command"),
            Error::UnknownRollout { .. } => (StatusCode::NOT_FOUND, "unknown_rollout"),
            Error::Revoked { .. } => (StatusCode::CONFLICT, "revoked"),
            Error::NotWaiting { .. } => (StatusCode::CONFLICT, "not_waiting"),
            Error::Store { .. }
            | Error::DatabaseAway { .. }
            | Error::InDoubt { .. }
            | Error::MissingKey { .. } => (StatusCode::SERVICE_UNAVAILABLE, "store"),
            Error::Refused { .. } | Error::BadName { .. } => return Self::invalid(error),
            _ => return Self::internal(error),
        };
        Self::new(status, code, error)
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Self {
        let (status, cause) = (rejection.status(), rejection.body_text());
        match status {
            StatusCode::PAYLOAD_TOO_LARGE => Self::new(status, "too_large", cause),
            StatusCode::UNSUPPORTED_MEDIA_TYPE => Self::new(status, "not_json", cause),
            _ => Self::invalid(cause),
        }
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}
