//! `agac list-udfs` and `agac validate-udfs`

use agac_engine::api::ProjectApi;
use agac_engine::api::resolve_user_code;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::args::UserCodeArgs;
use super::args::WorkflowArg;
use super::print::print;
use super::print::print_json;
use super::print::print_stderr;
use agac_base::diagnostic::{Code, Findings};
use agac_base::text::escape_controls;
use agac_engine::event::{Event, EventSink};
use agac_engine::output::format::{pluralize, table};
use agac_engine::workers::{FunctionCallError, PythonWorkers};
use agac_workflow::config::{self, FunctionCatalog, Project, ProjectLocation};
use agac_workflow::plan::Plan;

/// List the functions that have @udf_tool, without running them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac list-udfs -u tools --verbose")]
pub(super) struct ListUdfsArgs {
    #[command(flatten)]
    tools: UserCodeArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also show signatures and whole docstrings
    #[arg(short, long)]
    verbose: bool,
}

/// Check a workflow, then import the Python functions that it names
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac validate-udfs -a my_workflow")]
pub(super) struct ValidateUdfsArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    #[command(flatten)]
    tools: UserCodeArgs,
}

#[derive(Serialize)]
struct UdfListing {
    name: String,
    module: String,
    file: String,
    line: usize,
    signature: String,
    docstring: String,
}

pub(super) fn list(args: ListUdfsArgs, api: &ProjectApi) -> Result<ExitCode> {
    let written = args.tools.user_code.as_deref();
    let project = match api.project() {
        Err(_) if written.is_some() => Project::open(&ProjectLocation::new(
            &std::env::current_dir()?,
            api.context().environment(),
        )),
        found => found?,
    };
    let given = resolve_user_code(&project, written)?;
    let catalog =
        FunctionCatalog::new(&project, given.map_or_else(|| tool_folders(&project), |it| vec![it]));
    let (mut listed, mut files, mut findings) = (Vec::new(), HashMap::new(), Findings::default());
    for marked in catalog.functions_with_decorator("udf_tool") {
        let (name, span) = (&marked.name.value, &marked.name.span);
        let first = files.entry(name.to_lowercase()).or_insert_with(|| span.file.path.clone());
        if *first != span.file.path {
            let message = format!("`{name}` is also defined in {first}");
            let finding = Code::AmbiguousFile.error_at(span, message).into_warning();
            findings.push(
                finding.with_hint_text("a workflow that sees both cannot name either; rename one"),
            );
        }
        let (signature, docstring) = marked.signature_and_docstring();
        let (file, line) = (span.file.path.clone(), span.position().0);
        let module = catalog.module_name(&marked);
        listed.push(UdfListing { name: name.clone(), module, file, line, signature, docstring });
    }
    print_stderr(findings.render(console::colors_enabled_stderr()));
    if args.json {
        return print_json(&listed);
    }
    if listed.is_empty() {
        let folders = catalog.display_folders();
        print_stderr(format_args!(
            "No function under {} has @udf_tool.\n",
            escape_controls(&folders)
        ));
        return Ok(ExitCode::SUCCESS);
    }
    if args.verbose {
        let block = |UdfListing { name, file, line, signature, docstring, .. }: &UdfListing| {
            let about = docstring.lines().map(|line| format!("  {line}").trim_end().to_owned());
            let lines = [format!("{name}{signature}"), format!("  {file}:{line}")];
            lines.into_iter().chain(about).map(|line| line + "\n").collect::<String>()
        };
        return print(escape_controls(&listed.iter().map(block).collect::<Vec<_>>().join("\n")));
    }
    let row = |UdfListing { name, file, line, docstring, .. }: &UdfListing| {
        let about = docstring.lines().next().unwrap_or_default();
        vec![name.clone(), format!("{file}:{line}"), about.to_owned()]
    };
    print(table(&["function", "file", "description"], &listed.iter().map(row).collect::<Vec<_>>()))
}

/// The tool folders of all workflows. Their faults are for `agac validate` to report.
fn tool_folders(project: &Project) -> Vec<PathBuf> {
    let loaded = (project.workflows().iter()).filter_map(|home| {
        config::load_workflow(project, &home.name, None, &mut Findings::default())
    });
    let folders: IndexSet<_> = loaded.flat_map(|workflow| workflow.functions.folders).collect();
    if folders.is_empty() { vec![project.root.join("tools")] } else { Vec::from_iter(folders) }
}

pub(super) fn validate(args: ValidateUdfsArgs, api: &ProjectApi) -> Result<ExitCode> {
    let plan = api.compile(&args.workflow.name, &args.tools.compile_options())?;
    import_functions(api, &plan)?;
    let mut text = match plan.functions.len() {
        0 => format!("{}: valid, and names no Python function\n", plan.name),
        n => format!("{}: valid, {} imported\n", plan.name, pluralize(n as u64, "function")),
    };
    for function in &plan.functions {
        text += &format!(
            "  {} in {}\n",
            function.name,
            config::display_path(&plan.root, &function.file)
        );
    }
    print(escape_controls(&text))
}

fn import_functions(api: &ProjectApi, plan: &Plan) -> Result<()> {
    let events: EventSink = Arc::new(|event| {
        if let Event::FunctionOutput(line) = event {
            print_stderr(format_args!("{}\n", escape_controls(&line)));
        }
    });
    let python =
        PythonWorkers::new(plan, api.context().isolation(), events, CancellationToken::new());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let checked = runtime.block_on(python.check_imports());
    runtime.block_on(python.close());
    match checked {
        Ok(()) | Err(FunctionCallError::Stopped | FunctionCallError::DryRun) => Ok(()),
        Err(FunctionCallError::Unavailable(error)) => Err(error),
        Err(FunctionCallError::Failed(failure)) => bail!("{}", failure.reason()),
    }
}
