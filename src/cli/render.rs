//! `agac render`: a workflow as the checks see it.

use agac_engine::api::ProjectApi;
use agac_engine::api::resolve_folder_flag;
use agac_engine::api::resolve_user_code;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::args::UserCodeArgs;
use super::args::WorkflowArg;
use super::print::print;
use super::print::print_json;
use super::print::print_stderr;
use agac_base::diagnostic::Findings;
use agac_workflow::config;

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
    // Seeing what a template wrote is most needed when that is wrong, so a fault stops no printing.
    if let Some(expanded) = loaded.as_ref().map(config::expanded_workflow_json) {
        if args.json { print_json(&expanded) } else { print(config::to_yaml(&expanded)) }?;
    }
    print_stderr(findings.render(console::colors_enabled_stderr()));
    Ok(if findings.has_errors() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
