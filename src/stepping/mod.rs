//! Stepped runs: isolated runs of a workflow that go on one level at a time. Each has a folder of
//! its own, with a store like that of `agac run`. See `docs/stepping.md`.

mod driver;
mod folder;
mod mirror;
mod shape;
mod standing;

use std::fmt::{self, Display, Formatter};

pub(crate) use self::driver::{StepDriver, StepRequest};
pub(crate) use self::folder::{SteppedRun, SteppedRunSnapshot, SteppedRuns};
pub(crate) use self::shape::GraphShape;
pub(crate) use self::standing::{SteppedRunProgress, SteppedRunStatus, SteppedTaskStatus};
use crate::error::UserError;

/// An error with a code for scripts.
#[derive(Debug)]
pub(crate) struct SteppingError {
    pub(crate) code: &'static str,
    error: UserError,
}

pub(crate) fn coded_error(code: &'static str, error: UserError) -> anyhow::Error {
    SteppingError { code, error }.into()
}

impl Display for SteppingError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for SteppingError {}
