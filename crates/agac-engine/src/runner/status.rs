//! How an invocation, which is one command's work on a workflow, ended.

use agac_llm::FatalError;

use crate::output::RunReport;

/// The outcome of one invocation.
pub struct FinishedRun {
    pub report: RunReport,
    /// The error with which a vendor stopped the run, if one did.
    pub vendor_error: Option<FatalError>,
    pub status: RunStatus,
}

/// How an invocation ended. The values are the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Done = 0,
    Failed = 1,
    /// The run is complete, but some records or input files failed.
    FailedRecords = 3,
    /// Some records are unfinished, as when they wait for a batch or a review.
    Waiting = 4,
    OutOfQuota = 5,
    Interrupted = 130,
}

impl RunStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::FailedRecords => "failed_records",
            Self::Waiting => "waiting",
            Self::OutOfQuota => "out_of_quota",
            Self::Interrupted => "interrupted",
        }
    }
}
