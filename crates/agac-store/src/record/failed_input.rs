//! An input file that a run could not read, or could read only in part.

use serde::{Deserialize, Serialize};

use agac_data::input::InputReadError;

/// The field names are stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedInput {
    /// The path below the input folder.
    pub file: String,
    #[serde(rename = "faults")]
    pub errors: Vec<InputReadError>,
    /// How many of the file's staged rows come from an earlier run. They are its last.
    pub kept_rows: u64,
    /// Whether its staged rows are exactly those of an earlier run that read it without a fault.
    pub is_last_good_reading: bool,
}

impl FailedInput {
    pub fn new(file: String, faults: Vec<InputReadError>) -> Self {
        Self { file, errors: faults, kept_rows: 0, is_last_good_reading: false }
    }
}
