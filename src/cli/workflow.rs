//! The workflow that a command names: its plan, or its stored results.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};

use super::print_stderr;
use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_engine::context::ProjectContext;
use agac_engine::runner::{WorkflowComparison, compare_with_workflow};
use agac_engine::stepping::SteppedRuns;
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::config::{Project, ProjectLocation, WorkflowDir};
use agac_workflow::plan::Plan;

/// Names the workflow with `-a`, as most of Agent Actions' commands do.
#[derive(clap::Args)]
pub(super) struct WorkflowArg {
    /// The workflow
    #[arg(short = 'a', long = "agent", value_name = "WORKFLOW", value_parser = parse_name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    pub(super) name: String,
}

/// Agent Actions also takes the path of a workflow's file.
pub(super) fn parse_name(written: &str) -> Result<String, Infallible> {
    let path = Path::new(written);
    let is_file = path.extension().is_some_and(|end| end == "yml" || end == "yaml");
    let name = if is_file { path.file_stem() } else { path.file_name() };
    Ok(name.and_then(|name| name.to_str()).unwrap_or(written).to_owned())
}

#[derive(clap::Args)]
pub(super) struct UserCodeArgs {
    /// Look for Python functions in this folder, in place of the project's
    #[arg(short, long, value_name = "DIR", global = true)]
    pub(super) user_code: Option<PathBuf>,
}

impl UserCodeArgs {
    /// For checks that need no keys.
    pub(super) fn compile_options(&self) -> CompileOptions {
        CompileOptions { user_code: self.user_code.clone(), ..CompileOptions::default() }
    }
}

static WORKFLOWS_DIR: OnceLock<PathBuf> = OnceLock::new();

pub(super) fn set_workflows_dir(folder: PathBuf) {
    WORKFLOWS_DIR.get_or_init(|| folder);
}

pub(super) fn has_workflows_dir() -> bool {
    WORKFLOWS_DIR.get().is_some()
}

pub(super) fn workflows_dir() -> Result<Option<PathBuf>> {
    let found = WORKFLOWS_DIR.get().map(|folder| {
        let found = folder.canonicalize().ok().filter(|it| it.is_dir());
        found.with_context(|| format!("--workflows-dir: there is no folder {}", folder.display()))
    });
    found.transpose()
}

static CONTEXT: OnceLock<ProjectContext> = OnceLock::new();

pub(super) fn context() -> Result<&'static ProjectContext> {
    if let Some(context) = CONTEXT.get() {
        return Ok(context);
    }
    let location = ProjectLocation::discover(&std::env::current_dir()?, workflows_dir()?);
    let open =
        if IS_SANDBOX.load(Relaxed) { ProjectContext::for_sandbox } else { ProjectContext::new };
    Ok(CONTEXT.get_or_init(|| open(location)))
}

pub(super) fn environment() -> Environment {
    CONTEXT.get().map(|context| context.environment().clone()).unwrap_or_default()
}

pub(super) fn close() {
    if let Some(context) = CONTEXT.get() {
        context.close();
    }
}

pub(super) fn find_project() -> Result<Project> {
    let project = project_or_current_dir()?;
    if !project.exists() {
        bail!(UserError::not_found(format!(
            "no agent_actions.yml in {} or above it; run agac inside a project",
            std::env::current_dir()?.display()
        )));
    }
    Ok(project)
}

/// The project, or else the working directory as one.
pub(super) fn project_or_current_dir() -> Result<Project> {
    Ok(context()?.project())
}

/// A folder that `flag` names: from the working directory, else from the project's root.
pub(super) fn resolve_folder_flag(
    project: &Project,
    flag: &str,
    written: &Path,
) -> Result<PathBuf> {
    let found = [std::path::absolute(written)?, project.root.join(written)];
    found.into_iter().find(|folder| folder.is_dir()).with_context(|| {
        UserError::not_found(format!("there is no folder {}", written.display()))
            .with_hint(format!("give {flag} a path from here, or from the project's root"))
    })
}

pub(super) fn resolve_user_code(
    project: &Project,
    written: Option<&Path>,
) -> Result<Option<PathBuf>> {
    written.map(|written| resolve_folder_flag(project, "--user-code", written)).transpose()
}

/// Checks the workflow, and prints what was found.
pub(super) fn compile_plan(name: &str, options: &CompileOptions) -> Result<Arc<Plan>> {
    let project = find_project()?;
    let mut options = options.clone();
    options.user_code = resolve_user_code(&project, options.user_code.as_deref())?;
    let compiled = compile::compile(&project, name, &options);
    print_stderr(compiled.findings.render(console::colors_enabled_stderr()));
    print_stderr(compiled.scenario_findings.render(console::colors_enabled_stderr()));
    match compiled.plan {
        Some(plan) => Ok(plan),
        None if compiled.scenario_findings.has_errors() => {
            bail!("`{name}` cannot run in the sandbox as it is")
        }
        None if options.check_keys => bail!("`{name}` did not pass its checks, so nothing was run"),
        None => bail!("`{name}` did not pass its checks"),
    }
}

/// A workflow's results. Reading them works while its files are broken, too.
pub(super) struct StoredResults {
    pub(super) store: Store,
    pub(super) graph: WorkflowGraph,
}

/// What a reader knows of the workflow as it is now.
#[derive(Default)]
pub(super) struct CurrentWorkflow {
    /// `None` for a stepped run, and while the workflow does not pass its checks.
    pub(super) plan: Option<Arc<Plan>>,
    /// Why results that are not marked as outdated may be so all the same.
    pub(super) outdated_warning: Option<String>,
}

impl StoredResults {
    /// The results, with all that the workflow's present files have outdated marked so.
    pub(super) fn open(name: &str) -> Result<Self> {
        let (stored, _) = Self::open_and_compare(name)?;
        let failed = stored.store.failed_inputs()?;
        if !failed.is_empty() {
            print_stderr(format_args!(
                "warning: {}, so these results may be incomplete; `agac status -a {}` says more\n",
                agac_engine::output::failed_inputs::headline(&failed),
                escape_controls(name)
            ));
        }
        Ok(stored)
    }

    /// As [`Self::open`], with the workflow that the results were compared with.
    pub(super) fn open_and_compare(name: &str) -> Result<(Self, CurrentWorkflow)> {
        let stored = Self::open_as_last_run(name)?;
        if stored.graph.nodes.iter().any(|node| node.keeps_results()) {
            return Ok((stored, CurrentWorkflow::default()));
        }
        let project = find_project()?;
        let mut store = stored.store;
        let workflow = resolve_dir(&project, name)?.name;
        let WorkflowComparison { graph, plan, from_unnamed_server } =
            compare_with_workflow(&mut store, &project, &workflow)?;
        let doubt = match (&plan, from_unnamed_server.first()) {
            (None, _) => Some(format!("`{workflow}` does not pass its checks")),
            (_, Some(action)) => Some(format!(
                "the answers of `{action}` come from a server that no variable names here"
            )),
            _ => None,
        };
        if let Some(doubt) = &doubt {
            print_stderr(format_args!(
                "warning: {}, so these results may be outdated\n",
                escape_controls(doubt)
            ));
        }
        Ok((Self { store, graph }, CurrentWorkflow { plan, outdated_warning: doubt }))
    }

    /// The results as the last run left them.
    pub(super) fn open_as_last_run(name: &str) -> Result<Self> {
        Self::open_at(&store_location(name)?)
    }

    /// As [`Self::as_last_run`], for the store at `location`.
    pub(super) fn open_at(location: &StoreLocation) -> Result<Self> {
        let store = Store::open_for_reading(location)?;
        Ok(Self { graph: store.load_setting()?, store })
    }
}

static IS_SANDBOX: AtomicBool = AtomicBool::new(false);

/// From here on, this command's results are those of sandbox runs, and its workers are isolated.
pub(super) fn enable_sandbox() {
    IS_SANDBOX.store(true, Relaxed);
}

/// The workflow, with the folder of the results that this command is about as its `io_dir`.
/// `name` may be the id of a stepped run.
pub(super) fn resolve_dir(project: &Project, name: &str) -> Result<WorkflowDir> {
    if SteppedRuns::is_run_id(name) && project.workflow(name).is_err() {
        let run = SteppedRuns::new(&project.root).find(Some(name))?;
        return Ok(WorkflowDir::from_results_dir(run.workflow(), &run.folder));
    }
    let mut home = project.workflow(name)?;
    if context()?.is_sandbox() {
        home.io_dir = compile::sandbox::sandbox_dir(&home.io_dir);
    }
    Ok(home)
}

pub(super) fn store_location(name: &str) -> Result<StoreLocation> {
    let home = resolve_dir(
        &if SteppedRuns::is_run_id(name) { project_or_current_dir()? } else { find_project()? },
        name,
    )?;
    Ok(StoreLocation::new(&home.io_dir, &home.name))
}
