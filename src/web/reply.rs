//! What a route is asked, and how it answers.

use std::fmt::Display;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reviewer::{REVIEWER, ReviewRight};
use crate::chat::Caller;

/// Digits that a browser's numbers are sure to keep.
const EXACT_DIGITS: usize = 15;

pub(super) struct Asked {
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// What stands for `{id}` in the route's path.
    pub(super) id: String,
    /// `None` on a route that is open to all, and for the user of a review's link.
    pub(super) user: Option<Caller>,
    /// The reviews whose links this session has used.
    pub(super) reviews: Vec<ReviewRight>,
}

pub(super) type Reply = Result<Response, Refusal>;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn invalid(message: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{message:#}"))
    }

    pub(super) fn stranger() -> Self {
        Self(StatusCode::UNAUTHORIZED, "sign in first".into())
    }

    pub(super) fn forbidden(message: impl Display) -> Self {
        Self(StatusCode::FORBIDDEN, message.to_string())
    }

    pub(super) fn missing(message: impl Display) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_string())
    }

    pub(super) fn conflict(message: impl Display) -> Self {
        Self(StatusCode::CONFLICT, message.to_string())
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.0.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        (self.0, axum::Json(json!({"error": {"code": code, "message": self.1}}))).into_response()
    }
}

impl Asked {
    pub(super) fn caller(&self) -> Result<&Caller, Refusal> {
        self.user.as_ref().ok_or_else(Refusal::stranger)
    }

    /// Whom a change is put down to.
    pub(super) fn actor(&self) -> Result<&str, Refusal> {
        if self.user.is_none() && !self.reviews.is_empty() {
            return Ok(REVIEWER);
        }
        Ok(&self.caller()?.name)
    }

    pub(super) fn query<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        axum::extract::Query::try_from_uri(&self.uri).map(|query| query.0).map_err(Refusal::invalid)
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_json::from_slice(&self.body).map_err(Refusal::invalid)
    }
}

/// A whole number that a browser would round goes as text.
pub(super) fn data(mut value: Value) -> Reply {
    fn spell_out(value: &mut Value) {
        match value {
            Value::Number(number) => {
                let digits = number.as_str().trim_start_matches('-');
                if digits.len() > EXACT_DIGITS && digits.bytes().all(|it| it.is_ascii_digit()) {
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
pub(super) fn done<T>(outcome: anyhow::Result<T>) -> Reply {
    outcome.map_err(Refusal::invalid).and_then(|_| data(json!({})))
}

/// Its type follows from the ending of `name`.
pub(super) fn file(name: &str, text: impl Into<axum::body::Body>) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("json") => "application/json",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], text.into()).into_response()
}
