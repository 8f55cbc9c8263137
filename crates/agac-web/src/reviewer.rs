//! The one right that the link of a waiting review gives.

use serde::{Deserialize, Serialize};

/// Names a review as the query of a review's route does.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ReviewGrant {
    /// The workflow.
    pub(super) run: String,
    pub(super) action: String,
}

/// The name under which a link's user appears in decisions and in the audit log.
pub(super) const REVIEWER_NAME: &str = "reviewer";
