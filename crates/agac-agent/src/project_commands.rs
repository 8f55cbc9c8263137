//! What an agent's tools need of the engine, which lies above this crate and so is passed in.

use std::process::Command;

use anyhow::Result;
use futures::future::BoxFuture;

/// The engine's side of the `workflow`, `results` and `patch` tools.
pub trait ProjectCommands: Send + Sync {
    /// The id of a stepped run. With no `id`, it is that of the active run.
    fn find_run(&self, id: Option<&str>) -> Result<String>;

    /// Answers from the project's files as they are now. Dropping the future ends the query.
    fn query(&self, query: ProjectQuery) -> BoxFuture<'static, Result<QueryAnswer>>;

    /// The process that does `step`, ready to spawn.
    fn step_process(&self, step: &StepCommand) -> Result<Command>;
}

/// A question about the project or its results.
pub enum ProjectQuery {
    Workflows,
    Workflow {
        name: String,
    },
    SteppedRuns,
    /// Checks one workflow, or else all that are written in YAML.
    Validation {
        workflow: Option<String>,
    },
    Status {
        workflow: String,
    },
    Usage {
        workflow: String,
    },
    /// Lists the failed records of one action, or else of all.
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
    /// Whether the query had no error and, if it is a check, found none.
    pub is_success: bool,
    /// The warnings, the answer and the error, as the command of the same name prints them.
    pub text: String,
}

/// Work on a stepped run, which may take long and run the project's code.
pub enum StepCommand {
    Start { workflow: String },
    Next { run: String },
}
