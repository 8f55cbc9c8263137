//! `agac list-udfs` and `agac validate-udfs` are about user-defined functions (UDFs), the Python
//! functions that tool actions call. The first finds them by reading the source files, and the
//! second imports those that a workflow names.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use agac_base::diagnostic::{Code, Findings};
use agac_base::text::escape_controls;
use agac_engine::api::{ApiNotice, ProjectApi, resolve_user_code};
use agac_engine::event::{Event, EventSink};
use agac_engine::output::format::{pluralize, table};
use agac_engine::workers::{FunctionCallError, PythonWorkers};
use agac_workflow::config::{self, FunctionCatalog, Project, ProjectLocation};
use agac_workflow::plan::Plan;
use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::args::{UserCodeArgs, WorkflowArg};
use super::print::{print, print_json, print_notice};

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

/// One function, as `list-udfs` prints it.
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
    let user_code = args.tools.user_code.as_deref();
    let project = match api.project() {
        // A folder that is named can be listed outside any project.
        Err(_) if user_code.is_some() => {
            let here = std::env::current_dir()?;
            Project::open(&ProjectLocation::new(&here, api.context().environment()))
        }
        result => result?,
    };
    let folders = match resolve_user_code(&project, user_code)? {
        Some(folder) => vec![folder],
        None => tool_folders(&project),
    };
    let catalog = FunctionCatalog::new(&project, folders);
    let mut findings = Findings::default();
    let functions = find_functions(&catalog, &mut findings);
    print_notice(ApiNotice::Findings(&findings));
    if args.json {
        return print_json(&functions);
    }
    if functions.is_empty() {
        let folders = catalog.display_folders();
        print_notice(ApiNotice::Note(format!("No function under {folders} has @udf_tool.")));
        return Ok(ExitCode::SUCCESS);
    }
    if args.verbose {
        let paragraphs: Vec<_> = functions.iter().map(UdfListing::to_paragraph).collect();
        return print(escape_controls(&paragraphs.join("\n")));
    }
    let rows: Vec<_> = functions.iter().map(UdfListing::to_row).collect();
    print(table(&["function", "file", "description"], &rows))
}

/// Lists the functions that have `@udf_tool`, and warns of a name that two files define.
fn find_functions(catalog: &FunctionCatalog, findings: &mut Findings) -> Vec<UdfListing> {
    let mut functions = Vec::new();
    let mut first_file_by_name = HashMap::new();
    for function in catalog.functions_with_decorator("udf_tool") {
        let name = &function.name.value;
        let span = &function.name.span;
        let file = span.file.path.clone();
        let first_file =
            first_file_by_name.entry(name.to_lowercase()).or_insert_with(|| file.clone());
        if *first_file != file {
            let message = format!("`{name}` is also defined in {first_file}");
            let warning = Code::AmbiguousFile.error_at(span, message).into_warning();
            let hint = "a workflow that sees both cannot name either; rename one";
            findings.push(warning.with_hint_text(hint));
        }
        let (signature, docstring) = function.signature_and_docstring();
        let (line, _column) = span.position();
        let module = catalog.module_name(&function);
        functions.push(UdfListing { name: name.clone(), module, file, line, signature, docstring });
    }
    functions
}

impl UdfListing {
    fn to_row(&self) -> Vec<String> {
        let summary = self.docstring.lines().next().unwrap_or_default();
        vec![self.name.clone(), format!("{}:{}", self.file, self.line), summary.to_owned()]
    }

    fn to_paragraph(&self) -> String {
        let mut text = format!("{}{}\n  {}:{}\n", self.name, self.signature, self.file, self.line);
        for line in self.docstring.lines() {
            text += format!("  {line}").trim_end();
            text.push('\n');
        }
        text
    }
}

/// Returns the tool folders of all workflows. Their errors are left for `agac validate` to report.
fn tool_folders(project: &Project) -> Vec<PathBuf> {
    let loaded = project.workflows().iter().filter_map(|workflow| {
        config::load_workflow(project, &workflow.name, None, &mut Findings::default())
    });
    let folders: IndexSet<_> = loaded.flat_map(|workflow| workflow.functions.folders).collect();
    if folders.is_empty() { vec![project.root.join("tools")] } else { Vec::from_iter(folders) }
}

pub(super) fn validate(args: ValidateUdfsArgs, api: &ProjectApi) -> Result<ExitCode> {
    let plan = api.compile(&args.workflow.name, &args.tools.compile_options())?;
    import_functions(api, &plan)?;
    let mut text = match plan.functions.len() {
        0 => format!("{}: valid, and names no Python function\n", plan.name),
        count => {
            format!("{}: valid, {} imported\n", plan.name, pluralize(count as u64, "function"))
        }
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

/// Starts a Python worker, has it import the plan's functions, and shows what they print meanwhile.
fn import_functions(api: &ProjectApi, plan: &Plan) -> Result<()> {
    let events: EventSink = Arc::new(|event| {
        if let Event::FunctionOutput(line) = event {
            print_notice(ApiNotice::Note(line));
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
