//! The errors and outcomes of submitting and collecting batches of model calls.

use agac_llm::{CallError, FatalError};

use crate::actions::RunStop;

/// Why a batch could not be submitted or collected.
pub enum BatchError {
    /// The service is failing, or its replies are inconsistent. A later attempt may succeed.
    Transient(String),
    /// The whole run must stop.
    Stop(RunStop),
}

impl From<anyhow::Error> for BatchError {
    fn from(error: anyhow::Error) -> Self {
        Self::Stop(RunStop::Fatal(error))
    }
}

impl From<FatalError> for BatchError {
    fn from(error: FatalError) -> Self {
        Self::Stop(RunStop::Vendor(error))
    }
}

impl From<CallError> for BatchError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Rejected(reason) | CallError::Exhausted(reason) => Self::Transient(reason),
            CallError::Fatal(error) => error.into(),
            CallError::Stopped => Self::Stop(RunStop::Cancelled),
        }
    }
}

/// The outcome of collecting all open batches, or of submitting all queued requests.
#[derive(Default)]
pub(super) struct BatchRoundOutcome {
    /// Whether some task can now continue.
    pub(super) has_progress: bool,
    /// The last transient error, if there was one.
    pub(super) error: Option<String>,
}
