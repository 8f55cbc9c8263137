//! What is asked of a model and what comes back, whatever the vendor.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::attachment::Attachment;
use super::fake::MockReply;
use agac_base::digest::DigestBuilder;
use agac_base::error::{ErrorKind, UserError};
use agac_lang::schema::Schema;

#[derive(Clone, Copy)]
pub struct ModelQuery<'a> {
    pub prompt: &'a str,
    /// The observed fields, as JSON. Empty if the prompt is sent alone.
    pub context: &'a str,
    pub format: RequestedFormat<'a>,
    /// Names the record, action and attempt. It seeds local models and is never sent to a vendor.
    pub sample_key: &'a str,
    pub attachments: &'a [Attachment],
    /// Offsets into `prompt`, in order, at which a part that may be cached ends.
    pub cache_points: &'a [usize],
    /// What the fake vendor is to answer.
    pub mock_reply: Option<&'a MockReply>,
}

impl<'a> ModelQuery<'a> {
    /// A question about no record.
    pub(crate) fn from_prompt(prompt: &'a str, format: RequestedFormat<'a>) -> Self {
        Self {
            prompt,
            context: "",
            format,
            sample_key: "",
            attachments: &[],
            cache_points: &[],
            mock_reply: None,
        }
    }

    pub(super) fn seed(&self) -> u64 {
        let digest = DigestBuilder::new()
            .add_part(self.prompt)
            .add_part(self.context)
            .add_part(self.sample_key)
            .finish();
        u128::from_le_bytes(digest.0) as u64
    }
}

#[derive(Clone, Copy)]
pub enum RequestedFormat<'a> {
    Text,
    Json(Option<&'a Schema>),
}

/// Everything that shapes an answer, and no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelRequest {
    pub endpoint: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelAnswer {
    pub text: String,
    pub finish: FinishReason,
    pub usage: TokenUsage,
    /// How many requests met a transient fault or a rate limit before this one.
    pub retries: u32,
    /// How long this one request took. `None` in a batch.
    pub latency_ms: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FinishReason {
    Complete,
    /// The reply ran into the output cap.
    CutOff,
    /// The model or a filter declined, for this reason.
    Refused(String),
}

/// Token counts. `input` includes both kinds of cached token, and `output` the reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenUsage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    #[serde(default)]
    pub reasoning: u64,
}

impl AddAssign for TokenUsage {
    fn add_assign(&mut self, Self { input, output, cache_read, cache_write, reasoning }: Self) {
        self.input += input;
        self.output += output;
        self.cache_read += cache_read;
        self.cache_write += cache_write;
        self.reasoning += reasoning;
    }
}

/// Why a call has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallError {
    /// This request can never succeed, but others may.
    Rejected(String),
    /// Transient faults used up the attempts.
    Exhausted(String),
    /// No request can succeed until the user acts.
    #[serde(rename = "Halt")]
    Fatal(FatalError),
    /// The run was stopped before an answer came.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FatalError {
    pub kind: FatalErrorKind,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FatalErrorKind {
    /// A bad key, an unknown model, an unreachable server or a failed download.
    Misconfigured,
    /// An empty account, or a rate limit that does not lift.
    Quota,
}

impl From<FatalError> for UserError {
    fn from(FatalError { kind, message, hint }: FatalError) -> Self {
        let kind = match kind {
            FatalErrorKind::Misconfigured => ErrorKind::Environment,
            FatalErrorKind::Quota => ErrorKind::Quota,
        };
        Self::new(kind, message).with_hint(hint)
    }
}

impl From<UserError> for FatalError {
    fn from(UserError { kind, message, hint }: UserError) -> Self {
        let kind = if kind == ErrorKind::Quota {
            FatalErrorKind::Quota
        } else {
            FatalErrorKind::Misconfigured
        };
        Self { kind, message, hint: hint.unwrap_or_default() }
    }
}

impl FatalError {
    pub(super) fn misconfigured(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind: FatalErrorKind::Misconfigured, message: message.into(), hint: hint.into() }
    }

    pub(super) fn quota(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind: FatalErrorKind::Quota, message: message.into(), hint: hint.into() }
    }
}
