//! An input file that a run could not read, or could read only in part.

use agac_data::input::InputReadError;
use serde::{Deserialize, Serialize};

/// An input file with the errors that reading it gave. The serialized field names are part of the
/// store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedInput {
    /// The path below the input folder.
    pub file: String,
    #[serde(rename = "faults")]
    pub errors: Vec<InputReadError>,
    /// How many of the file's rows in the run's input (its "staged" rows) come from an earlier run.
    /// They follow its other rows.
    pub kept_rows: u64,
    /// Whether the file's staged rows are exactly those of an earlier run that read it without an
    /// error.
    pub is_last_good_reading: bool,
}

impl FailedInput {
    pub fn new(file: String, errors: Vec<InputReadError>) -> Self {
        Self { file, errors, kept_rows: 0, is_last_good_reading: false }
    }
}
