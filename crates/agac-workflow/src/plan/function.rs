//! Identifies a Python function that a workflow uses as a tool, a guard, a check or a splitter.

use std::path::PathBuf;

use agac_base::digest::Digest;

/// A Python function of the project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PythonFunction {
    pub file: PathBuf,
    pub name: String,
    /// The digest of the function's file, and of the project's files that this imports.
    pub digest: Digest,
}
