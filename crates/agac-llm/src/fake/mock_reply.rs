//! A scripted reply for the fake vendor, with which sandbox scenarios choose answers and inject
//! failures.

use serde::{Deserialize, Serialize};

/// The reply that the fake vendor gives to one request.
#[derive(Clone, Serialize, Deserialize)]
pub struct MockReply {
    pub text: String,
    #[serde(rename = "end")]
    pub status: MockStatus,
    /// The number of retries that the answer reports.
    pub retries: u32,
    pub delay_ms: u64,
}

/// How a mock call ends.
#[derive(Clone, Serialize, Deserialize)]
pub enum MockStatus {
    Complete,
    CutOff,
    Refused,
    Rejected(String),
    Exhausted(String),
    /// A rate limit that never clears.
    Throttled,
}

impl MockReply {
    pub fn from_text(text: String) -> Self {
        Self { text, status: MockStatus::Complete, retries: 0, delay_ms: 0 }
    }
}
