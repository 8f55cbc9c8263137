//! The run's state, and the functions that change it or branch on it. The state is one map of
//! values that all the records of a run share. See `docs/reference/stepping.md`.

use std::path::PathBuf;
use std::sync::Arc;

use agac_base::digest::Digest;
use agac_lang::schema::Schema;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::function::PythonFunction;

/// The values of a run's state, by key.
pub type StateValues = Map<String, Value>;

/// A function of a builder workflow, which is written in JavaScript or TypeScript instead of YAML.
#[derive(Clone, Debug)]
pub struct BuilderCallback {
    /// The workflow's file.
    pub file: PathBuf,
    /// The name of the function's node, after the names of its subgraphs, joined with dots.
    pub name: String,
    /// The digest of that file, and of the project's files that it imports.
    pub digest: Digest,
}

/// A function that is given the state and returns the keys to change.
pub enum StatePatcher {
    Python { function: PythonFunction, schema: Option<Arc<Schema>> },
    Node(BuilderCallback),
}

/// A builder workflow's `condEdge`: a callback that chooses which actions run next.
#[derive(Clone, Debug)]
pub struct CondEdge {
    pub callback: BuilderCallback,
    /// Each name that the callback may return, with the actions that this name starts.
    pub targets: IndexMap<String, Vec<String>>,
}
