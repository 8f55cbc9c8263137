//! What can be wrong with an input file.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use serde::{Deserialize, Serialize};

use super::format::InputFormat;
use super::limits::{MAX_ROW_BYTES, MAX_ROW_DEPTH, MAX_TEXT_BYTES};
use agac_base::error::UserError;
use agac_base::text::{escape_controls, truncate_chars};

#[derive(Debug, thiserror::Error)]
#[error("{}", UserError::from(self))]
pub struct InputFileError {
    file: String,
    pub error: InputReadError,
}

impl From<&InputFileError> for UserError {
    fn from(InputFileError { file, error: fault }: &InputFileError) -> Self {
        Self::invalid(escape_controls(&fault.message_for_file(file)))
            .with_hint(escape_controls(&fault.hint))
    }
}

/// What is wrong, and where, in a file that the reader does not know by name.
/// The field names are stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputReadError {
    pub line: Option<u64>,
    pub cause: String,
    pub hint: String,
}

impl From<io::Error> for InputReadError {
    fn from(error: io::Error) -> Self {
        Self::unreadable(error)
    }
}

impl InputReadError {
    pub(super) fn new(
        line: impl Into<Option<u64>>,
        cause: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { line: line.into(), cause: cause.into(), hint: hint.into() }
    }

    /// The place and the cause, as in `orders.csv:14: a quote is not closed`.
    pub fn message_for_file(&self, file: &str) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{file}{line}: {}", self.cause)
    }

    pub(super) fn unreadable(error: impl Display) -> Self {
        let hint = "check that it exists and that you may read it";
        Self::new(None, format!("cannot be read: {error}"), hint)
    }

    pub fn unknown_file_type() -> Self {
        let hint = format!(
            "convert it, or leave it out with `file_type` or `exclude_files` in `defaults.data_source`; {}",
            InputFormat::supported_extensions_hint()
        );
        Self::new(None, "this kind of file cannot be read", hint)
    }

    pub(super) fn empty_file() -> Self {
        Self::new(None, "the file is empty", "put rows in it, or remove it")
    }

    /// `kind` is what the file's name says that it is, such as "a workbook".
    pub(super) fn damaged(kind: &str, error: impl Display) -> Self {
        let cause =
            format!("cannot be read as {kind}: {}", truncate_chars(&error.to_string(), 200));
        Self::new(None, cause, "it may be cut off, or misnamed; save or export it again")
    }

    pub(super) fn row_too_large(line: impl Into<Option<u64>>, hint: &str) -> Self {
        Self::new(line, format!("this row is larger than {} MiB", MAX_ROW_BYTES >> 20), hint)
    }

    pub(super) fn row_too_deep(line: impl Into<Option<u64>>) -> Self {
        Self::new(
            line,
            format!("this row nests more than {MAX_ROW_DEPTH} levels deep"),
            "flatten it",
        )
    }

    pub(super) fn text_too_long() -> Self {
        let cause = format!("it holds more than {} MiB of text", MAX_TEXT_BYTES >> 20);
        Self::new(None, cause, "split it into several files")
    }

    pub(super) fn undecodable(line: u64) -> Self {
        let hint = "save the file as UTF-8, or name its encoding in `defaults.data_source.encoding`, such as `windows-1252`";
        Self::new(line, "this line is not text in the expected encoding", hint)
    }

    pub fn with_file(self, file: impl ToString) -> InputFileError {
        InputFileError { file: file.to_string(), error: self }
    }
}

/// Runs a step of a library that panics on some damaged files. A panic or an error becomes a fault.
pub(super) fn catch_parser_panic<T, E: Display>(
    kind: &str,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T, InputReadError> {
    thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
    static QUIETED: Once = Once::new();
    QUIETED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |report| {
            if !INSIDE.get() {
                usual(report);
            }
        }));
    });
    INSIDE.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(step));
    INSIDE.set(false);
    match result {
        Ok(result) => result.map_err(|error| InputReadError::damaged(kind, error)),
        Err(_) => Err(InputReadError::damaged(kind, "a part of it is damaged, or of a rare kind")),
    }
}
