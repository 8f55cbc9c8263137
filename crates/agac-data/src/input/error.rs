//! The errors of reading input. A reader returns an [`InputReadError`], and the caller that knows
//! the file's name wraps it in an [`InputFileError`].

use std::fmt::Display;
use std::io;

use agac_base::error::UserError;
use agac_base::text::{escape_controls, truncate_chars};
use serde::{Deserialize, Serialize};

use super::SettingPrefix;
use super::format::InputFormat;
use super::limits::{MAX_ROW_BYTES, MAX_ROW_DEPTH, MAX_TEXT_BYTES};

/// A message quotes this much of a library's error or of a server's response.
pub(super) const MAX_QUOTED_CHARS: usize = 200;

/// An [`InputReadError`] with the name of its file or the address of its API.
#[derive(Debug, thiserror::Error)]
#[error("{}", UserError::from(self))]
pub struct InputFileError {
    file: String,
    pub error: InputReadError,
}

impl From<&InputFileError> for UserError {
    fn from(InputFileError { file, error }: &InputFileError) -> Self {
        Self::invalid(escape_controls(&error.message_for_file(file)))
            .with_hint(escape_controls(&error.hint))
    }
}

/// What is wrong with a file, and on which line. The error is stored as JSON, so renaming a field
/// changes the stored format.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct InputReadError {
    pub line: Option<u64>,
    pub cause: String,
    pub hint: String,
    /// If the hint names a setting, this is its wording for a seed table (reference data for
    /// prompts), whose settings are in a different place.
    #[serde(skip)]
    pub(super) seed_hint: Option<String>,
}

/// Compares the stored fields only, so that an error equals its stored copy.
impl PartialEq for InputReadError {
    fn eq(&self, other: &Self) -> bool {
        let Self { line, cause, hint, seed_hint: _ } = self;
        *line == other.line && *cause == other.cause && *hint == other.hint
    }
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
        Self { line: line.into(), cause: cause.into(), hint: hint.into(), seed_hint: None }
    }

    /// Returns an error whose hint names a setting that seed tables have too. `hint` writes the
    /// hint with the given prefix before the setting's name.
    pub(super) fn naming_setting(
        line: impl Into<Option<u64>>,
        cause: impl Into<String>,
        hint: impl Fn(SettingPrefix) -> String,
    ) -> Self {
        Self {
            seed_hint: Some(hint(SettingPrefix::Seed)),
            ..Self::new(line, cause, hint(SettingPrefix::Input))
        }
    }

    /// Returns the place and the cause, as in `orders.csv:14: a quote is not closed`.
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

    /// Returns the error for a file that cannot be parsed. `format_name` is the format that its
    /// extension implies, such as "a workbook".
    pub(super) fn damaged(format_name: &str, error: impl Display) -> Self {
        let cause = format!(
            "cannot be read as {format_name}: {}",
            truncate_chars(&error.to_string(), MAX_QUOTED_CHARS)
        );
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
        Self::naming_setting(line, "this line is not text in the expected encoding", |prefix| {
            format!(
                "save the file as UTF-8, or name its encoding in `{prefix}encoding`, such as \
                 `windows-1252`"
            )
        })
    }

    pub fn with_file(self, file: impl ToString) -> InputFileError {
        InputFileError { file: file.to_string(), error: self }
    }
}
