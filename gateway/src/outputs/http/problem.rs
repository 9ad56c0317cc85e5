//! Refusals and failures, all in one shape.

use std::fmt::Display;

use axum::Json;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::Error;

/// A refusal or a failure.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub(super) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// For programs: invalid, unauthorized, forbidden, cross_site, foreign_host, unknown_path,
    /// unknown_device, no_match, unknown_command, unknown_batch, unknown_image, unknown_rollout,
    /// wrong_method, revoked, name_taken, cannot_join, not_waiting, too_large, not_json, internal,
    /// store or timeout.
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

    /// For a body that could not be taken in.
    pub(super) fn rejected(status: StatusCode, cause: String) -> Self {
        match status {
            StatusCode::PAYLOAD_TOO_LARGE => Self::new(status, "too_large", cause),
            StatusCode::UNSUPPORTED_MEDIA_TYPE => Self::new(status, "not_json", cause),
            _ => Self::invalid(cause),
        }
    }

    pub(super) fn unauthorized(cause: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", cause)
    }

    pub(super) fn without_internals(self) -> Self {
        match self.status.is_server_error() {
            true => Self { error: "the gateway has failed; ask its operator".into(), ..self },
            false => self,
        }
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
            Error::NoMatch { .. } => (StatusCode::NOT_FOUND, "no_match"),
            Error::UnknownBatch { .. } => (StatusCode::NOT_FOUND, "unknown_batch"),
            Error::UnknownVersion { .. } | Error::UnknownImage { .. } => {
                (StatusCode::NOT_FOUND, "unknown_image")
            }
            Error::Forbidden { .. } => (StatusCode::FORBIDDEN, "forbidden"),
            Error::DeviceExists { .. } => (StatusCode::CONFLICT, "name_taken"),
            Error::CannotJoin { .. } => (StatusCode::CONFLICT, "cannot_join"),
            Error::Revoked { .. } => (StatusCode::CONFLICT, "revoked"),
            Error::NotWaiting { .. } => (StatusCode::CONFLICT, "not_waiting"),
            Error::Store { .. }
            | Error::DatabaseAway { .. }
            | Error::InDoubt { .. }
            | Error::MissingKey { .. } => (StatusCode::SERVICE_UNAVAILABLE, "store"),
            Error::Refused { .. } | Error::BadName { .. } | Error::UnknownClass { .. } => {
                return Self::invalid(error);
            }
            _ => return Self::internal(error),
        };
        Self::new(status, code, error)
    }
}
