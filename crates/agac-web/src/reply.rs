//! What a route is asked, and how it answers.

use std::fmt::Display;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reviewer::{REVIEWER_NAME, ReviewGrant};
use crate::chat::Caller;

/// Digits that a browser's numbers are sure to keep.
const MAX_EXACT_DIGITS: usize = 15;

pub(super) struct RouteRequest {
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// What stands for `{id}` in the route's path.
    pub(super) path_id: String,
    /// `None` on a route that is open to all, and for the user of a review's link.
    pub(super) user: Option<Caller>,
    /// The reviews whose links this session has used.
    pub(super) review_grants: Vec<ReviewGrant>,
}

pub(super) type RouteResult = Result<Response, RouteError>;

pub(super) struct RouteError(pub(super) StatusCode, pub(super) String);

impl RouteError {
    pub(super) fn bad_request(message: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{message:#}"))
    }

    pub(super) fn unauthorized() -> Self {
        Self(StatusCode::UNAUTHORIZED, "sign in first".into())
    }

    pub(super) fn forbidden(message: impl Display) -> Self {
        Self(StatusCode::FORBIDDEN, message.to_string())
    }

    pub(super) fn not_found(message: impl Display) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_string())
    }

    pub(super) fn conflict(message: impl Display) -> Self {
        Self(StatusCode::CONFLICT, message.to_string())
    }
}

impl From<anyhow::Error> for RouteError {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl IntoResponse for RouteError {
    fn into_response(self) -> Response {
        let code = self.0.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        (self.0, axum::Json(json!({"error": {"code": code, "message": self.1}}))).into_response()
    }
}

impl RouteRequest {
    pub(super) fn caller(&self) -> Result<&Caller, RouteError> {
        self.user.as_ref().ok_or_else(RouteError::unauthorized)
    }

    /// Whom a change is put down to.
    pub(super) fn actor(&self) -> Result<&str, RouteError> {
        if self.user.is_none() && !self.review_grants.is_empty() {
            return Ok(REVIEWER_NAME);
        }
        Ok(&self.caller()?.name)
    }

    pub(super) fn query<T: DeserializeOwned>(&self) -> Result<T, RouteError> {
        axum::extract::Query::try_from_uri(&self.uri)
            .map(|query| query.0)
            .map_err(RouteError::bad_request)
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, RouteError> {
        serde_json::from_slice(&self.body).map_err(RouteError::bad_request)
    }
}

/// A whole number that a browser would round goes as text.
pub(super) fn json_response(mut value: Value) -> RouteResult {
    fn spell_out(value: &mut Value) {
        match value {
            Value::Number(number) => {
                let digits = number.as_str().trim_start_matches('-');
                if digits.len() > MAX_EXACT_DIGITS && digits.bytes().all(|it| it.is_ascii_digit()) {
                    *value = number.as_str().into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(spell_out),
            Value::Object(fields) => fields.values_mut().for_each(spell_out),
            _ => {}
        }
    }
    spell_out(&mut value);
    Ok(axum::Json(value).into_response())
}

/// The outcome of a change that checks what it is given.
pub(super) fn empty_response<T>(outcome: anyhow::Result<T>) -> RouteResult {
    outcome.map_err(RouteError::bad_request).and_then(|_| json_response(json!({})))
}

/// Its type follows from the ending of `name`.
pub(super) fn file_response(name: &str, text: impl Into<axum::body::Body>) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("json") => "application/json",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], text.into()).into_response()
}
