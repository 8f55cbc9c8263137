//! The one stream of events that feeds progress bars and logs.

use std::sync::Arc;
use std::time::Duration;

use agac_llm::{Notice, NoticeSink, TokenUsage, Usd};
use agac_store::record::Disposition;
use agac_workflow::plan::ActionId;

#[derive(Clone, Debug)]
pub enum Event {
    /// The input is staged, and work begins.
    Started {
        rows: u64,
        files: usize,
    },
    /// One input row brings this many records to an action: none if it ended above, several if it
    /// was split.
    RecordsArrived {
        action: ActionId,
        records: usize,
    },
    /// A task's stored outcome does not hold, so it is about to be done.
    TaskDue {
        action: ActionId,
        why: DueReason,
    },
    /// A rehearsal has come to a call that is not stored. `text` is all that the model would read,
    /// unless the call is already in a batch.
    UncachedCall {
        action: ActionId,
        text: Option<String>,
    },
    TaskFinished {
        action: ActionId,
        disposition: Disposition,
    },
    /// A model answered. Stored answers that are used again raise no event.
    CallAnswered {
        action: ActionId,
        usage: TokenUsage,
        /// `None` if it is unknown.
        cost: Option<Usd>,
    },
    /// A rendered prompt, for `prompt_debug`.
    Prompt {
        action: ActionId,
        text: String,
    },
    /// Something that the user should know. Repeats of one text are shown once.
    Warning(String),
    /// A line that one of the project's functions printed.
    FunctionOutput(String),
    /// A step that takes a while, such as loading a model.
    Note(String),
    /// Calls to `endpoint` are held back.
    Waiting {
        endpoint: String,
        wait: Duration,
        reason: String,
    },
    /// Progress of a download, in bytes. It is over when `done` reaches `total`.
    Download {
        file: String,
        done: u64,
        total: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum DueReason {
    New,
    Edited,
    InputChanged,
    /// Something outside the workflow's files has changed, such as its server.
    Outdated,
    /// `--fresh` or `--rerun` asked for it.
    Requested,
    Unfinished,
}

/// Where events go. It is called on the working thread, so it must be quick.
pub type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// Passes the notices of a transport on as events.
pub fn notices_to(events: EventSink) -> NoticeSink {
    Arc::new(move |notice| {
        events(match notice {
            Notice::Warning(text) => Event::Warning(text),
            Notice::Note(text) => Event::Note(text),
            Notice::Waiting { endpoint, wait, reason } => Event::Waiting { endpoint, wait, reason },
            Notice::Download { file, done, total } => Event::Download { file, done, total },
        });
    })
}
