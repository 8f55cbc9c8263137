//! Helpers for the errors that agac's own template filters, methods and operators raise.

use minijinja::{Error, ErrorKind, State, Value};

/// Creates the error for a filter, method or operator that cannot do what it is asked.
pub(super) fn invalid_operation(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}

/// Fails on an undefined value if the environment forbids undefined values. The value is formatted
/// only because minijinja's error then includes its name.
pub(super) fn require_defined(state: &mut State<'_, '_>, value: &Value) -> Result<(), Error> {
    if value.is_undefined() { state.format(value.clone()).map(drop) } else { Ok(()) }
}
