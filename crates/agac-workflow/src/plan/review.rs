//! `kind: hitl`: a person approves or rejects each record.

use serde::{Deserialize, Serialize};

/// None of this shapes a result, so an edit here keeps the decisions that were made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub instructions: String,
    pub require_comment_on_reject: bool,
    pub rejection_reasons: Vec<String>,
    /// Where a waiting run first tries to serve its page.
    pub port: u16,
    /// How long a run waits, in seconds.
    pub timeout: u64,
    /// Whether [`Self::AUTO_APPROVE`] is set, which approves every undecided record.
    #[serde(default)]
    pub auto_approves: bool,
}

impl Review {
    pub const AUTO_APPROVE_ENV_VAR: &str = "AGAC_HITL_AUTO_APPROVE";
}
