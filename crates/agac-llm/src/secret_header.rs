//! Builds the HTTP headers that carry credentials, with errors that never show their values.

use agac_base::error::UserError;
use reqwest::header::{HeaderName, HeaderValue};

/// Returns a header value that is hidden from logs, or `None` unless `text` is one line of ASCII.
pub(super) fn secret_header(text: &str) -> Option<HeaderValue> {
    if !text.is_ascii() {
        return None;
    }
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(super) fn parse_header_name(name: &str) -> Result<HeaderName, UserError> {
    HeaderName::try_from(name).map_err(|_| {
        UserError::environment(format!("`{name}` cannot name a header"))
            .with_hint("use letters, digits and hyphens")
    })
}

pub(super) fn invalid_header_value_error(what: &str) -> UserError {
    UserError::environment(format!("the {what} holds a line break or a character outside ASCII"))
        .with_hint("copy it again, with nothing around it")
}
