//! What is asked of a model and what comes back, whatever the vendor.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::attachment::Attachment;
use super::fake::Played;
use crate::digest::Hasher;
use crate::error::{ErrorKind, UserError};
use crate::schema::Schema;

#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    pub(crate) prompt: &'a str,
    /// The observed fields, as JSON. Empty if the prompt is sent alone.
    pub(crate) context: &'a str,
    pub(crate) format: Format<'a>,
    /// Names the record, action and attempt. It seeds local models and is never sent to a vendor.
    pub(crate) sample: &'a str,
    pub(crate) attachments: &'a [Attachment],
    /// Offsets into `prompt`, in order, at which a part that may be cached ends.
    pub(crate) cache_points: &'a [usize],
    /// What the fake vendor is to answer.
    pub(crate) played: Option<&'a Played>,
}

impl<'a> Question<'a> {
    /// A question about no record.
    pub(crate) fn plain(prompt: &'a str, format: Format<'a>) -> Self {
        Self {
            prompt,
            context: "",
            format,
            sample: "",
            attachments: &[],
            cache_points: &[],
            played: None,
        }
    }

    pub(super) fn seed(&self) -> u64 {
        let digest = Hasher::new().part(self.prompt).part(self.context).part(self.sample).finish();
        u128::from_le_bytes(digest.0) as u64
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Format<'a> {
    Text,
    Json(Option<&'a Schema>),
}

/// Everything that shapes an answer, and no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) endpoint: String,
    pub(crate) body: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) text: String,
    pub(crate) finish: Finish,
    pub(crate) usage: Usage,
    /// How many requests met a transient fault or a rate limit before this one.
    pub(crate) retries: u32,
    /// How long this one request took. `None` in a batch.
    pub(crate) latency_ms: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Finish {
    Complete,
    /// The reply ran into the output cap.
    CutOff,
    /// The model or a filter declined, for this reason.
    Refused(String),
}

/// Token counts. `input` includes both kinds of cached token, and `output` the reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    #[serde(default)]
    pub(crate) reasoning: u64,
}

impl AddAssign for Usage {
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
pub(crate) enum Fault {
    /// This request can never succeed, but others may.
    Rejected(String),
    /// Transient faults used up the attempts.
    Exhausted(String),
    /// No request can succeed until the user acts.
    Halt(Halt),
    /// The run was stopped before an answer came.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub(crate) kind: HaltKind,
    pub(crate) message: String,
    pub(crate) hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum HaltKind {
    /// A bad key, an unknown model, an unreachable server or a failed download.
    Misconfigured,
    /// An empty account, or a rate limit that does not lift.
    Quota,
}

impl From<Halt> for UserError {
    fn from(Halt { kind, message, hint }: Halt) -> Self {
        let kind = match kind {
            HaltKind::Misconfigured => ErrorKind::Environment,
            HaltKind::Quota => ErrorKind::Quota,
        };
        Self::new(kind, message).with_hint(hint)
    }
}

impl From<UserError> for Halt {
    fn from(UserError { kind, message, hint }: UserError) -> Self {
        let kind = if kind == ErrorKind::Quota { HaltKind::Quota } else { HaltKind::Misconfigured };
        Self { kind, message, hint: hint.unwrap_or_default() }
    }
}

impl Halt {
    pub(super) fn misconfigured(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind: HaltKind::Misconfigured, message: message.into(), hint: hint.into() }
    }

    pub(super) fn quota(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind: HaltKind::Quota, message: message.into(), hint: hint.into() }
    }
}
