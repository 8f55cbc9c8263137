//! What travels between the coordinator and its workers. None of it holds a key.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::WorkflowManifest;
use agac_base::error::UserError;
use agac_llm::{RelayedAttempt, ToolCall, ToolResult, ToolSpec};
use agac_store::record::RecordFailure;
use agac_store::watch::WatchedFile;

/// The most JSON of errands, or of their results, in one payload. Temporal takes 2 MiB, and the
/// rest is for the envelope.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 1_800_000;

/// One piece of an action's work, with all that it needs of its record.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RemoteTask {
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
    #[serde(rename = "tools")]
    ListTools,
    /// Names the queue that only this worker serves.
    #[serde(rename = "claim")]
    ClaimWorker,
    Tool(ToolCall),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteOutput {
    Attempt(RelayedAttempt),
    Value(Value),
    /// A call of a Python function, with the project files that it used.
    #[serde(rename = "called")]
    FunctionResult {
        result: Result<Value, RecordFailure>,
        files: Vec<WatchedFile>,
    },
    #[serde(rename = "tools")]
    ToolList(Vec<ToolSpec>),
    #[serde(rename = "claimed")]
    WorkerQueue(String),
    #[serde(rename = "result")]
    ToolResult(ToolResult),
    /// The record's fault.
    Failed(RecordFailure),
    /// The worker's fault, which would meet every record.
    Unavailable(UserError),
    /// The result had no room beside the others.
    #[serde(rename = "crowded")]
    ChunkFull,
    /// The result would not fit even alone.
    TooLarge,
}

impl RemoteOutput {
    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::Unavailable(UserError::environment(message))
    }
}

impl RemoteOutput {
    /// Whether a later run may take it. A failure is not replayed, as that run may be its retry.
    pub(super) fn is_reusable(&self) -> bool {
        match self {
            Self::Attempt(attempt) => attempt.is_answered(),
            Self::FunctionResult { result, .. } => result.is_ok(),
            Self::Value(_) | Self::WorkerQueue(_) | Self::ToolResult(_) => true,
            _ => false,
        }
    }
}

/// The input of one activity.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskChunk {
    pub version: String,
    pub workflow: String,
    /// Differs for each run, so that a worker looks at its files again.
    pub session: String,
    pub(crate) manifest: WorkflowManifest,
    /// Each is an action's name and an [`Errand`].
    #[serde(rename = "errands")]
    pub tasks: Vec<Box<RawValue>>,
}

/// The result of one activity, and on the way there its heartbeats. `worker` and `refusal` must be
/// read by every version.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChunkResults {
    pub worker: String,
    pub refusal: Option<String>,
    /// Each is a [`Done`], with its errand's place in the chunk. The others were not begun.
    #[serde(rename = "done")]
    pub outputs: Vec<(usize, Box<RawValue>)>,
    pub seconds: f64,
}

impl ChunkResults {
    pub(crate) fn output_bytes(&self) -> usize {
        self.outputs.iter().map(|(_, done)| done.get().len()).sum()
    }
}
