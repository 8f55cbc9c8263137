//! Stepped runs: isolated runs of a workflow that go on one level at a time. Each has a folder of
//! its own, with a store like that of `agac run`. See `docs/reference/stepping.md`.

mod driver;
mod folder;
mod mirror;
mod shape;
mod standing;

use std::fmt::{self, Display, Formatter};

pub use self::driver::{StepDriver, StepRequest};
pub use self::folder::{SteppedRun, SteppedRunSnapshot, SteppedRuns};
pub use self::shape::{GraphShape, GraphShapeEdge};
pub use self::standing::{SteppedRunProgress, SteppedRunStatus, SteppedTaskStatus};
use agac_base::error::UserError;

/// An error with a code for scripts.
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
