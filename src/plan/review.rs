//! `kind: hitl`: a person approves or rejects each record.

use serde::{Deserialize, Serialize};

/// None of this shapes a result, so an edit here keeps the decisions that were made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Review {
    pub(crate) instructions: String,
    pub(crate) require_comment_on_reject: bool,
    pub(crate) rejection_reasons: Vec<String>,
    /// Where a waiting run first tries to serve its page.
    pub(crate) port: u16,
    /// How long a run waits, in seconds.
    pub(crate) timeout: u64,
    /// Whether [`Self::AUTO_APPROVE`] is set, which approves every undecided record.
    #[serde(default)]
    pub(crate) auto_approves: bool,
}

impl Review {
    pub(crate) const AUTO_APPROVE_ENV_VAR: &str = "AGAC_HITL_AUTO_APPROVE";
}
