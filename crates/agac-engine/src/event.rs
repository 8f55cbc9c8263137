//! The events that a run reports as it works. Progress bars, logs and the forecast of a dry run all
//! read this one stream. A task is one action's work on one record.

use std::sync::Arc;
use std::time::Duration;

use agac_llm::{Notice, NoticeSink, TokenUsage, Usd};
use agac_store::record::Disposition;
use agac_workflow::plan::ActionId;

#[derive(Clone, Debug)]
pub enum Event {
    /// The input has been read into the store, and work begins.
    Started { rows: u64, files: usize },
    /// One input row brings this many records to an action: none if an earlier action stopped it,
    /// several if it was split.
    RecordsArrived { action: ActionId, records: usize },
    /// This many rows have yet to reach the action, as its groups or its `take` have shown.
    RowsAhead { action: ActionId, rows: u64 },
    /// A task has no stored outcome that is still valid, so it is about to be done.
    TaskDue { action: ActionId, why: DueReason },
    /// A dry run has reached a call that has no stored answer. `text` is all that the model would
    /// read, or `None` if the call is already in a batch or has been reported for another record.
    UncachedCall { action: ActionId, text: Option<String> },
    /// A record has its outcome at an action.
    TaskFinished { action: ActionId, disposition: Disposition },
    /// A model answered. Stored answers that are used again raise no event.
    CallAnswered {
        action: ActionId,
        usage: TokenUsage,
        /// This is `None` if the cost is unknown.
        cost: Option<Usd>,
    },
    /// An action with `prompt_debug` has rendered a prompt.
    Prompt { action: ActionId, text: String },
    /// Something that the user should know. Repeats of one text are shown once.
    Warning(String),
    /// A line that one of the project's functions printed. The link to a review is also sent this
    /// way, because a run's `--quiet` does not hide this event.
    FunctionOutput(String),
    /// A remark on the run's progress, for example that a model is being loaded.
    Note(String),
    /// Calls to `endpoint` are held back for a while, for example by a rate limit.
    Waiting { endpoint: String, wait: Duration, reason: String },
    /// Progress of a download, in bytes. It is over when `done` reaches `total`.
    Download { file: String, done: u64, total: u64 },
}

/// Why a task has to be done.
#[derive(Clone, Copy, Debug)]
pub enum DueReason {
    /// The task has never been done.
    New,
    /// The action's definition has changed.
    Edited,
    /// What the action sees of the record has changed.
    InputChanged,
    /// Something outside the workflow's files has changed, such as the model's server.
    Outdated,
    /// `--fresh` or `--rerun` asked for it.
    Requested,
    /// The task was left waiting, for a batch or a review.
    Unfinished,
}

/// A function that receives events. It is called on the thread that does the work, so it must be
/// quick.
pub type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// Returns a sink that forwards the model transport's notices as events.
pub(crate) fn notices_to(events: EventSink) -> NoticeSink {
    Arc::new(move |notice| {
        events(match notice {
            Notice::Warning(text) => Event::Warning(text),
            Notice::Note(text) => Event::Note(text),
            Notice::Waiting { endpoint, wait, reason } => Event::Waiting { endpoint, wait, reason },
            Notice::Stalled { message, .. } => Event::Note(message),
            Notice::Resumed { endpoint } => Event::Note(format!("{endpoint} answers again")),
            Notice::Download { file, done, total } => Event::Download { file, done, total },
        });
    })
}
