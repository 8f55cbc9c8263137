//! Stepped runs: isolated runs of a workflow that go on one level at a time. Each has a folder of
//! its own, with a store like that of `agac run`. See `docs/stepping.md`.

mod driver;
mod folder;
mod mirror;
mod shape;
mod standing;

use std::fmt::{self, Display, Formatter};

pub(crate) use self::driver::{Driver, Order};
pub(crate) use self::folder::{Run, Runs, Snapshot};
pub(crate) use self::shape::Shape;
pub(crate) use self::standing::{RunStatus, Standing, TaskStatus};
use crate::error::UserError;

/// An error with a code for scripts.
#[derive(Debug)]
pub(crate) struct Coded {
    pub(crate) code: &'static str,
    error: UserError,
}

pub(crate) fn refusal(code: &'static str, error: UserError) -> anyhow::Error {
    Coded { code, error }.into()
}

impl Display for Coded {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Coded {}
