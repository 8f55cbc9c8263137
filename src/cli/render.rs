//! `agac render` prints a workflow as validation sees it, after its templates and defaults have
//! been expanded.

use std::path::PathBuf;
use std::process::ExitCode;

use agac_base::diagnostic::Findings;
use agac_engine::api::{ApiNotice, ProjectApi, resolve_folder_flag, resolve_user_code};
use agac_workflow::config;
use anyhow::{Context, Result};

use super::args::{UserCodeArgs, WorkflowArg};
use super::print::{print, print_json, print_notice};

/// Print a workflow with its templates, defaults, versions, prompts and schemas filled in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac render -a my_workflow")]
pub(super) struct RenderArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    #[command(flatten)]
    tools: UserCodeArgs,
    /// Look for macros in this folder, in place of templates/
    #[arg(short, long, value_name = "DIR")]
    template_dir: Option<PathBuf>,
    /// Create the folder of macros if it is missing
    #[arg(long)]
    create_dirs: bool,
    /// Print JSON in place of YAML
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: RenderArgs, api: &ProjectApi) -> Result<ExitCode> {
    let mut project = api.project()?;
    if let Some(written) = &args.template_dir {
        project.templates_dir = match resolve_folder_flag(&project, "--template-dir", written) {
            Err(_) if args.create_dirs => std::path::absolute(written)?,
            found => found?,
        };
    }
    if args.create_dirs {
        std::fs::create_dir_all(&project.templates_dir)
            .with_context(|| format!("cannot create {}", project.templates_dir.display()))?;
    }
    let user_code = resolve_user_code(&project, args.tools.user_code.as_deref())?;
    let mut findings = Findings::default();
    let loaded =
        config::load_workflow(&project, &args.workflow.name, user_code.as_deref(), &mut findings);
    // The expanded text is most useful when it is wrong, so it is printed in spite of errors.
    if let Some(expanded) = loaded.as_ref().map(config::expanded_workflow_json) {
        if args.json {
            print_json(&expanded)?;
        } else {
            print(config::to_yaml(&expanded))?;
        }
    }
    print_notice(ApiNotice::Findings(&findings));
    Ok(if findings.has_errors() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
