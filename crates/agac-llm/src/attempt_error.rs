//! The ways in which one request to a model can fail. The retry loop uses the kind of failure to
//! decide whether to try again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::call::{CallError, FatalError};

/// Why one request got no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum AttemptError {
    /// Another attempt may succeed. `after` is the wait that the server asked for.
    Transient { reason: String, after: Option<Duration> },
    /// The server cannot be reached. Another attempt may succeed, but if none does, every record
    /// would fail, so the error becomes fatal.
    Unreachable(FatalError),
    /// The server's rate limit was hit. This does not count against the maximum number of attempts.
    RateLimited { reason: String, after: Option<Duration> },
    /// Another attempt would not help.
    Final(CallError),
}

impl AttemptError {
    pub(super) fn transient(reason: impl Into<String>) -> Self {
        Self::Transient { reason: reason.into(), after: None }
    }
}

impl From<FatalError> for AttemptError {
    fn from(error: FatalError) -> Self {
        Self::Final(CallError::Fatal(error))
    }
}
