//! Progress messages and warnings that this crate sends to its caller while calls are under way.

use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum Notice {
    /// Something that the user should know.
    Warning(String),
    /// A step that takes a while, such as loading a model.
    Note(String),
    /// Calls to `endpoint` are held back.
    Waiting { endpoint: String, wait: Duration, reason: String },
    /// `endpoint` has left its calls unanswered for a while, as `message` says.
    Stalled { endpoint: String, message: String },
    /// `endpoint` answers again, after a stall.
    Resumed { endpoint: String },
    /// Progress of a download, in bytes. It is over when `done` reaches `total`.
    Download { file: String, done: u64, total: u64 },
}

/// The callback that receives notices. It runs on the thread that does the work, so it must be
/// quick.
pub type NoticeSink = Arc<dyn Fn(Notice) + Send + Sync>;
