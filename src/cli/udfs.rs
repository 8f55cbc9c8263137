//! `agac list-udfs` and `agac validate-udfs`

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::workflow::{self, Agent, Tools};
use super::{print, print_json, tell};
use crate::config::{self, Catalog, Project, ProjectLocation};
use crate::diagnostic::{Code, Findings};
use crate::event::{Event, Events};
use crate::output::format::{count, table};
use crate::plan::Plan;
use crate::text::printable;
use crate::workers::{Fault, Python};

/// List the functions that have @udf_tool, without running them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac list-udfs -u tools --verbose")]
pub(super) struct List {
    #[command(flatten)]
    tools: Tools,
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
pub(super) struct Validate {
    #[command(flatten)]
    workflow: Agent,
    #[command(flatten)]
    tools: Tools,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    module: String,
    file: String,
    line: usize,
    signature: String,
    docstring: String,
}

pub(super) fn list(args: List) -> Result<ExitCode> {
    let written = args.tools.user_code.as_deref();
    let project = match workflow::project() {
        Err(_) if written.is_some() => Project::open(&ProjectLocation::new(
            &std::env::current_dir()?,
            &workflow::environment(),
        )),
        found => found?,
    };
    let given = workflow::user_code(&project, written)?;
    let catalog = Catalog::new(&project, given.map_or_else(|| folders(&project), |it| vec![it]));
    let (mut listed, mut files, mut findings) = (Vec::new(), HashMap::new(), Findings::default());
    for marked in catalog.marked("udf_tool") {
        let (name, span) = (&marked.name.value, &marked.name.span);
        let first = files.entry(name.to_lowercase()).or_insert_with(|| span.file.path.clone());
        if *first != span.file.path {
            let message = format!("`{name}` is also defined in {first}");
            let finding = Code::AmbiguousFile.at(span, message).warning();
            findings.push(finding.fix("a workflow that sees both cannot name either; rename one"));
        }
        let (signature, docstring) = marked.heading();
        let (file, line) = (span.file.path.clone(), span.position().0);
        let module = catalog.module_name(&marked);
        listed.push(Listed { name: name.clone(), module, file, line, signature, docstring });
    }
    tell(findings.render(console::colors_enabled_stderr()));
    if args.json {
        return print_json(&listed);
    }
    if listed.is_empty() {
        let folders = catalog.shown_folders();
        tell(format_args!("No function under {} has @udf_tool.\n", printable(&folders)));
        return Ok(ExitCode::SUCCESS);
    }
    if args.verbose {
        let block = |Listed { name, file, line, signature, docstring, .. }: &Listed| {
            let about = docstring.lines().map(|line| format!("  {line}").trim_end().to_owned());
            let lines = [format!("{name}{signature}"), format!("  {file}:{line}")];
            lines.into_iter().chain(about).map(|line| line + "\n").collect::<String>()
        };
        return print(printable(&listed.iter().map(block).collect::<Vec<_>>().join("\n")));
    }
    let row = |Listed { name, file, line, docstring, .. }: &Listed| {
        let about = docstring.lines().next().unwrap_or_default();
        vec![name.clone(), format!("{file}:{line}"), about.to_owned()]
    };
    print(table(&["function", "file", "description"], &listed.iter().map(row).collect::<Vec<_>>()))
}

/// The tool folders of all workflows. Their faults are for `agac validate` to report.
fn folders(project: &Project) -> Vec<PathBuf> {
    let loaded = (project.workflows().iter())
        .filter_map(|home| config::load(project, &home.name, None, &mut Findings::default()));
    let folders: IndexSet<_> = loaded.flat_map(|workflow| workflow.functions.folders).collect();
    if folders.is_empty() { vec![project.root.join("tools")] } else { Vec::from_iter(folders) }
}

pub(super) fn validate(args: Validate) -> Result<ExitCode> {
    let plan = workflow::plan(&args.workflow.name, &args.tools.options())?;
    import(&plan)?;
    let mut text = match plan.functions.len() {
        0 => format!("{}: valid, and names no Python function\n", plan.name),
        n => format!("{}: valid, {} imported\n", plan.name, count(n as u64, "function")),
    };
    for function in &plan.functions {
        text += &format!("  {} in {}\n", function.name, config::show(&plan.root, &function.file));
    }
    print(printable(&text))
}

fn import(plan: &Plan) -> Result<()> {
    let events: Events = Arc::new(|event| {
        if let Event::Printed(line) = event {
            tell(format_args!("{}\n", printable(&line)));
        }
    });
    let python =
        Python::new(plan, workflow::context()?.isolation(), events, CancellationToken::new());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let checked = runtime.block_on(python.check());
    runtime.block_on(python.close());
    match checked {
        Ok(()) | Err(Fault::Stopped | Fault::Withheld) => Ok(()),
        Err(Fault::Unavailable(error)) => Err(error),
        Err(Fault::Failed(failure)) => bail!("{}", failure.reason()),
    }
}
