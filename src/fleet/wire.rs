//! What travels between the coordinator and its workers. None of it holds a key.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Manifest;
use crate::error::UserError;
use crate::record::Failure;
use crate::vendors::{Attempt, ToolCall, ToolResult, ToolSpec};
use crate::watch::WatchedFile;

/// The most JSON of errands, or of their results, in one payload. Temporal takes 2 MiB, and the
/// rest is for the envelope.
pub(crate) const MOST_BYTES: usize = 1_800_000;

/// One piece of an action's work, with all that it needs of its record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Errand {
    /// Gets ready for the action, so that what a worker lacks is known before anything is spent.
    Prepare,
    /// One attempt at one request. `model` counts among the action's.
    Call {
        model: usize,
        body: String,
        is_talk: bool,
    },
    /// The arguments of the action's Python function.
    Function(Box<RawValue>),
    Mcp(Map<String, Value>),
    /// Lists an agent's tools.
    Tools,
    /// Names the queue that only this worker serves.
    Claim,
    Tool(ToolCall),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Done {
    Attempt(Attempt),
    Value(Value),
    /// A call of a Python function, with the project files that it used.
    Called {
        result: Result<Value, Failure>,
        files: Vec<WatchedFile>,
    },
    Tools(Vec<ToolSpec>),
    Claimed(String),
    Result(ToolResult),
    /// The record's fault.
    Failed(Failure),
    /// The worker's fault, which would meet every record.
    Unavailable(UserError),
    /// The result had no room beside the others.
    Crowded,
    /// The result would not fit even alone.
    TooLarge,
}

impl Done {
    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::Unavailable(UserError::environment(message))
    }
}

impl Done {
    /// Whether a later run may take it. A failure is not replayed, as that run may be its retry.
    pub(super) fn is_lasting(&self) -> bool {
        match self {
            Self::Attempt(attempt) => attempt.is_answered(),
            Self::Called { result, .. } => result.is_ok(),
            Self::Value(_) | Self::Claimed(_) | Self::Result(_) => true,
            _ => false,
        }
    }
}

/// The input of one activity.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub(crate) version: String,
    pub(crate) workflow: String,
    /// Differs for each run, so that a worker looks at its files again.
    pub(crate) session: String,
    pub(crate) manifest: Manifest,
    /// Each is an action's name and an [`Errand`].
    pub(crate) errands: Vec<Box<RawValue>>,
}

/// The result of one activity, and on the way there its heartbeats. `worker` and `refusal` must be
/// read by every version.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Harvest {
    pub(crate) worker: String,
    pub(crate) refusal: Option<String>,
    /// Each is a [`Done`], with its errand's place in the chunk. The others were not begun.
    pub(crate) done: Vec<(usize, Box<RawValue>)>,
    pub(crate) seconds: f64,
}

impl Harvest {
    pub(crate) fn bytes(&self) -> usize {
        self.done.iter().map(|(_, done)| done.get().len()).sum()
    }
}
