//! The interface through which an agent's tools use the engine. The engine depends on this crate,
//! so the caller passes in an implementation. A "stepped run" is one that the user advances a level
//! of actions at a time.

use std::process::Command;

use anyhow::Result;
use futures::future::BoxFuture;

/// The engine's side of the `workflow`, `results` and `patch` tools.
pub trait ProjectCommands: Send + Sync {
    /// Finds the stepped run `id`, or with `None` the active run, and returns its id.
    fn find_run(&self, id: Option<&str>) -> Result<String>;

    /// Answers `query` from the project's files as they are now. Dropping the future ends the
    /// query.
    fn query(&self, query: ProjectQuery) -> BoxFuture<'static, Result<QueryAnswer>>;

    /// Builds the command that performs `step`, ready to spawn.
    fn step_process(&self, step: &StepCommand) -> Result<Command>;
}

/// A question about the project or its results.
pub enum ProjectQuery {
    Workflows,
    Workflow {
        name: String,
    },
    SteppedRuns,
    /// Checks one workflow, or with `None` all the workflows that are written in YAML.
    Validation {
        workflow: Option<String>,
    },
    Status {
        workflow: String,
    },
    Usage {
        workflow: String,
    },
    /// Lists the failed records of one action, or with `None` of all actions.
    Failures {
        workflow: String,
        action: Option<String>,
    },
    Records {
        workflow: String,
        action: String,
        offset: usize,
    },
    /// `record` is a `source_guid`, or the start of one.
    Lineage {
        workflow: String,
        record: String,
    },
}

pub struct QueryAnswer {
    /// Whether the query had no error and, if it is a validation, found no error in the project.
    pub is_success: bool,
    /// The warnings, the answer and the error, as the command of the same name prints them.
    pub text: String,
}

/// Work on a stepped run, which may take long and run the project's code.
pub enum StepCommand {
    Start { workflow: String },
    Next { run: String },
}
