//! The permission to open and decide one human review. A run that waits for a review prints a
//! one-time link, and whoever opens the link gets this grant.

use serde::{Deserialize, Serialize};

/// The name under which a link's user appears in decisions and in the audit log.
pub(crate) const REVIEWER_NAME: &str = "reviewer";

/// Names one review. The fields are those of the review routes' query, so a request's query can be
/// read as this type and compared with the grants of its session.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReviewGrant {
    /// The name of the workflow.
    pub(crate) run: String,
    pub(crate) action: String,
}
