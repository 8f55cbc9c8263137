//! Reads the name of the environment variable that holds an API key.

use agac_base::diagnostic::{Code, Finding, SpannedText};

/// Parses the value of `key`, which is `NAME` or `${NAME}`. Anything else may be a pasted secret,
/// so it is never shown.
pub(super) fn parse_key_variable(key: &str, text: &SpannedText) -> Result<String, Finding> {
    if let Some(name) = agac_base::secret::variable_name(&text.value) {
        return Ok(name.to_owned());
    }
    Err(Code::LiteralSecret
        .error_at(
            &text.span,
            format!("`{key}` takes the name of an environment variable, not a key"),
        )
        .with_hint(format!("write `{key}: MY_KEY`, and set MY_KEY in the environment or in .env"))
        .without_excerpt())
}
