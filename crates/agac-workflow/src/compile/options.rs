//! What a caller tells the compiler about the run that a plan is for.

use std::path::PathBuf;
use std::sync::Arc;

use agac_base::diagnostic::Finding;

use crate::plan::StateValues;

#[derive(Clone, Default)]
pub struct CompileOptions {
    /// Whether the environment must hold what each model needs, such as its key.
    pub check_keys: bool,
    /// The folder that replaces the project's tool folders.
    pub user_code: Option<PathBuf>,
    /// The values that replace those of the workflow's `state` at the start of the run.
    pub state_overlay: StateValues,
    /// Whether workers on other machines do the work.
    pub is_distributed: bool,
    /// For a stepped run, the folder that takes the place of `agent_io` for its results.
    pub stepped_run_dir: Option<PathBuf>,
    /// For a sandbox run, the fake answers that take the place of the models.
    pub sandbox: Option<SandboxOptions>,
}

#[derive(Clone)]
pub struct SandboxOptions {
    /// The name of a preset, or the path of a scenario. The default is the project's `sandbox.yml`.
    pub scenario: Option<String>,
    /// Whether the run is a `retry`, in which scripted errors do not happen again.
    pub is_retry: bool,
    /// Makes the copy of the project in which Python functions work, and returns its root. The
    /// compiler calls it only if the plan has a function.
    pub copy_project: Arc<CopyProject>,
}

type CopyProject = dyn Fn() -> Result<Option<PathBuf>, Finding> + Send + Sync;
