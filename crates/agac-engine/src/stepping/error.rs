//! The errors of the stepping commands, which carry a code that `--json` prints for scripts.

use std::fmt::{self, Display, Formatter};

use agac_base::error::UserError;

/// An error with a stable code, such as `run_locked`.
#[derive(Debug)]
pub struct SteppingError {
    pub code: &'static str,
    pub(crate) error: UserError,
}

pub fn coded_error(code: &'static str, error: UserError) -> anyhow::Error {
    SteppingError { code, error }.into()
}

impl Display for SteppingError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for SteppingError {}

/// An error as the commands for stepped runs print it with `--json`.
pub fn coded_error_json(error: &anyhow::Error) -> serde_json::Value {
    let code = error.downcast_ref::<SteppingError>().map_or("error", |coded| coded.code);
    serde_json::json!({"error": {"code": code, "message": format!("{error:#}")}})
}
