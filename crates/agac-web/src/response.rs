//! Builds what a route's handler returns: JSON, a file, or an error with its HTTP status.

use std::fmt::Display;

use agac_base::json::edit_scalars;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::assets::ERROR_HTML;

/// How many digits of a number JavaScript is sure to keep.
const MAX_EXACT_DIGITS: usize = 15;

pub(crate) type RouteResult = Result<Response, RouteError>;

/// A failed request, which is sent as `{"error": {"code": ..., "message": ...}}`.
pub(crate) struct RouteError {
    pub(crate) status: StatusCode,
    message: String,
}

impl RouteError {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// Builds a 400, whose message includes the causes of an `anyhow` error.
    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format_args!("{message:#}"))
    }

    pub(crate) fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "sign in first")
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// Builds the response for a person who has asked for a page, and not for data.
    pub(crate) fn into_page(self) -> Response {
        let message = self.message.replace('&', "&amp;").replace('<', "&lt;");
        (self.status, file_response(".html", ERROR_HTML.replace("MESSAGE", &message)))
            .into_response()
    }
}

impl From<anyhow::Error> for RouteError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format_args!("{error:#}"))
    }
}

impl IntoResponse for RouteError {
    fn into_response(self) -> Response {
        let reason = self.status.canonical_reason().unwrap_or_default();
        let code = reason.to_lowercase().replace(' ', "_");
        let body = json!({"error": {"code": code, "message": self.message}});
        (self.status, axum::Json(body)).into_response()
    }
}

/// Responds with JSON. An integer that a browser might round is sent as a string.
pub(crate) fn json_response(mut value: Value) -> RouteResult {
    edit_scalars(&mut value, &quote_if_long_integer);
    Ok(axum::Json(value).into_response())
}

fn quote_if_long_integer(value: &mut Value) {
    let Value::Number(number) = value else { return };
    let digits = number.as_str().trim_start_matches('-');
    if digits.len() > MAX_EXACT_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        *value = number.as_str().into();
    }
}

/// Turns the numbers in users' data into strings, so that a browser shows `19.90` as it is written.
pub(crate) fn with_exact_numbers(mut data: Value) -> Value {
    edit_scalars(&mut data, &|value| {
        if let Value::Number(number) = value {
            *value = number.as_str().into();
        }
    });
    data
}

/// Responds with `{}`, for a change that has nothing to report.
pub(crate) fn empty_response() -> RouteResult {
    json_response(json!({}))
}

/// Responds with `{}` if a change succeeded. Any error is treated as invalid input, and gives a
/// 400.
pub(crate) fn change_response<T>(outcome: anyhow::Result<T>) -> RouteResult {
    outcome.map_err(RouteError::bad_request)?;
    empty_response()
}

/// Responds with a file, whose content type follows from the extension of `name`.
pub(crate) fn file_response(name: &str, text: impl Into<Body>) -> Response {
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("json") => "application/json",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, content_type)], text.into()).into_response()
}
