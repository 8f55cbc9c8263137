//! The workflow that a command names: its plan, or its stored results.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};

use super::tell;
use crate::compile::{self, Options};
use crate::config::{Project, ProjectLocation, WorkflowDir};
use crate::context::ProjectContext;
use crate::environment::Environment;
use crate::error::UserError;
use crate::plan::Plan;
use crate::record::Graph;
use crate::runner::{Comparison, compare};
use crate::stepping::Runs;
use crate::store::{Location, Store};
use crate::text::printable;

/// Names the workflow with `-a`, as most of Agent Actions' commands do.
#[derive(clap::Args)]
pub(super) struct Agent {
    /// The workflow
    #[arg(short = 'a', long = "agent", value_name = "WORKFLOW", value_parser = name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    pub(super) name: String,
}

/// Agent Actions also takes the path of a workflow's file.
pub(super) fn name(written: &str) -> Result<String, Infallible> {
    let path = Path::new(written);
    let is_file = path.extension().is_some_and(|end| end == "yml" || end == "yaml");
    let name = if is_file { path.file_stem() } else { path.file_name() };
    Ok(name.and_then(|name| name.to_str()).unwrap_or(written).to_owned())
}

#[derive(clap::Args)]
pub(super) struct Tools {
    /// Look for Python functions in this folder, in place of the project's
    #[arg(short, long, value_name = "DIR", global = true)]
    pub(super) user_code: Option<PathBuf>,
}

impl Tools {
    /// For checks that need no keys.
    pub(super) fn options(&self) -> Options {
        Options { user_code: self.user_code.clone(), ..Options::default() }
    }
}

static SHELF: OnceLock<PathBuf> = OnceLock::new();

pub(super) fn use_shelf(folder: PathBuf) {
    SHELF.get_or_init(|| folder);
}

pub(super) fn has_shelf() -> bool {
    SHELF.get().is_some()
}

pub(super) fn shelf() -> Result<Option<PathBuf>> {
    let found = SHELF.get().map(|folder| {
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
    let location = ProjectLocation::discover(&std::env::current_dir()?, shelf()?);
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

pub(super) fn project() -> Result<Project> {
    let project = surroundings()?;
    if !project.exists() {
        bail!(UserError::not_found(format!(
            "no agent_actions.yml in {} or above it; run agac inside a project",
            std::env::current_dir()?.display()
        )));
    }
    Ok(project)
}

/// The project, or else the working directory as one.
pub(super) fn surroundings() -> Result<Project> {
    Ok(context()?.project())
}

/// A folder that `flag` names: from the working directory, else from the project's root.
pub(super) fn folder(project: &Project, flag: &str, written: &Path) -> Result<PathBuf> {
    let found = [std::path::absolute(written)?, project.root.join(written)];
    found.into_iter().find(|folder| folder.is_dir()).with_context(|| {
        UserError::not_found(format!("there is no folder {}", written.display()))
            .with_hint(format!("give {flag} a path from here, or from the project's root"))
    })
}

pub(super) fn user_code(project: &Project, written: Option<&Path>) -> Result<Option<PathBuf>> {
    written.map(|written| folder(project, "--user-code", written)).transpose()
}

/// Checks the workflow, and prints what was found.
pub(super) fn plan(name: &str, options: &Options) -> Result<Plan> {
    let project = project()?;
    let mut options = options.clone();
    options.user_code = user_code(&project, options.user_code.as_deref())?;
    let compiled = compile::compile(&project, name, &options);
    tell(compiled.findings.render(console::colors_enabled_stderr()));
    match compiled.plan {
        Some(plan) => Ok(plan),
        None if options.check_keys => bail!("`{name}` did not pass its checks, so nothing was run"),
        None => bail!("`{name}` did not pass its checks"),
    }
}

/// A workflow's results. Reading them works while its files are broken, too.
pub(super) struct Stored {
    pub(super) store: Store,
    pub(super) graph: Graph,
}

/// What a reader knows of the workflow as it is now.
#[derive(Default)]
pub(super) struct Present {
    /// `None` for a stepped run, and while the workflow does not pass its checks.
    pub(super) plan: Option<Arc<Plan>>,
    /// Why results that are not marked as outdated may be so all the same.
    pub(super) doubt: Option<String>,
}

impl Stored {
    /// The results, with all that the workflow's present files have outdated marked so.
    pub(super) fn open(name: &str) -> Result<Self> {
        let (stored, _) = Self::compared(name)?;
        let failed = stored.store.failed_inputs()?;
        if !failed.is_empty() {
            tell(format_args!(
                "warning: {}, so these results may be incomplete; `agac status -a {}` says more\n",
                crate::output::failed_inputs::headline(&failed),
                printable(name)
            ));
        }
        Ok(stored)
    }

    /// As [`Self::open`], with the workflow that the results were compared with.
    pub(super) fn compared(name: &str) -> Result<(Self, Present)> {
        let stored = Self::as_last_run(name)?;
        if stored.graph.nodes.iter().any(|node| node.keeps_results()) {
            return Ok((stored, Present::default()));
        }
        let project = project()?;
        let mut store = stored.store;
        let workflow = home(&project, name)?.name;
        let Comparison { graph, plan, from_unnamed_server } =
            compare(&mut store, &project, &workflow)?;
        let doubt = match (&plan, from_unnamed_server.first()) {
            (None, _) => Some(format!("`{workflow}` does not pass its checks")),
            (_, Some(action)) => Some(format!(
                "the answers of `{action}` come from a server that no variable names here"
            )),
            _ => None,
        };
        if let Some(doubt) = &doubt {
            tell(format_args!("warning: {}, so these results may be outdated\n", printable(doubt)));
        }
        Ok((Self { store, graph }, Present { plan, doubt }))
    }

    /// The results as the last run left them.
    pub(super) fn as_last_run(name: &str) -> Result<Self> {
        Self::at(&location(name)?)
    }

    /// As [`Self::as_last_run`], for the store at `location`.
    pub(super) fn at(location: &Location) -> Result<Self> {
        let store = Store::read(location)?;
        Ok(Self { graph: store.get()?, store })
    }
}

static IS_SANDBOX: AtomicBool = AtomicBool::new(false);

/// From here on, this command's results are those of sandbox runs, and its workers are isolated.
pub(super) fn use_sandbox() {
    IS_SANDBOX.store(true, Relaxed);
}

/// The workflow, with the folder of the results that this command is about as its `io_dir`.
/// `name` may be the id of a stepped run.
pub(super) fn home(project: &Project, name: &str) -> Result<WorkflowDir> {
    if Runs::is_id(name) && project.workflow(name).is_err() {
        let run = Runs::of(&project.root).find(Some(name))?;
        return Ok(WorkflowDir::of_results(run.workflow(), &run.folder));
    }
    let mut home = project.workflow(name)?;
    if context()?.is_sandbox() {
        home.io_dir = crate::sandbox::folder(&home.io_dir);
    }
    Ok(home)
}

pub(super) fn location(name: &str) -> Result<Location> {
    let home = home(&if Runs::is_id(name) { surroundings()? } else { project()? }, name)?;
    Ok(Location::new(&home.io_dir, &home.name))
}
