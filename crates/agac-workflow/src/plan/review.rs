//! An action of `kind: hitl` (human in the loop), at which a person approves or rejects each
//! record.

use serde::{Deserialize, Serialize};

/// The settings of a review. None of them shapes a result, so an edit keeps the decisions that were
/// made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub instructions: String,
    pub require_comment_on_reject: bool,
    pub rejection_reasons: Vec<String>,
    /// The port on which a waiting run first tries to serve the review page.
    pub port: u16,
    /// How long a run waits, in seconds.
    pub timeout: u64,
    /// Whether [`Self::AUTO_APPROVE_ENV_VAR`] is set, which approves every undecided record.
    #[serde(default)]
    pub auto_approves: bool,
}

impl Review {
    pub const AUTO_APPROVE_ENV_VAR: &str = "AGAC_HITL_AUTO_APPROVE";
}
