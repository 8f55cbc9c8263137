//! What a reader gives back: rows through a callback, and all else in a [`FileReadOutcome`].

use std::ops::ControlFlow;

use serde_json::{Map, Value};

use super::InputReadError;

/// Receives each row of a file in turn, and returns `Break` to stop the reading.
pub(super) type RowCallback<'a> = dyn FnMut(Map<String, Value>) -> ControlFlow<()> + 'a;

/// What reading a file gave, besides rows.
#[derive(Debug, Default)]
pub struct FileReadOutcome {
    /// The text of a document, which has no rows until it is cut into chunks.
    pub text: Option<String>,
    /// For a PDF, the offset in `text` at which each page starts.
    pub page_starts: Vec<usize>,
    /// What a user should know about how the file was read.
    pub warnings: Vec<String>,
    /// The parts of the file that could not be read. If there are any, the run reports the file as
    /// a failed input.
    pub unread_parts: Vec<InputReadError>,
}
