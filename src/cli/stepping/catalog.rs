//! `agac ls` and `agac show`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::{print, print_json, print_stderr, workflow};
use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::output::diagram;
use agac_engine::output::format::table;
use agac_engine::stepping::GraphShape;
use agac_workflow::compile::{CompileOptions, compile};
use agac_workflow::config::{Project, WorkflowDir};
use agac_workflow::plan::Plan;

/// List the workflows, of this project and of the home folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac ls --json")]
pub(crate) struct LsArgs {}

/// Draw a workflow's graph
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac show my_workflow --format mermaid")]
pub(crate) struct ShowArgs {
    /// The workflow
    #[arg(value_parser = workflow::parse_name)]
    name: String,
    /// How to draw it
    #[arg(long, default_value = "text", ignore_case = true, conflicts_with = "json")]
    format: GraphFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GraphFormat {
    #[value(alias = "ascii")]
    Text,
    Mermaid,
    Dot,
}

fn workflow_json(project: &Project, home: &WorkflowDir, plan: Result<&Plan, String>) -> Value {
    json!({
        "name": home.name,
        "version": plan.as_ref().ok().and_then(|plan| plan.metadata.version.as_ref()),
        "description": plan.as_ref().ok().map(|plan| &plan.description).filter(|it| !it.is_empty()),
        "scope": if home.is_global { "global" } else { "local" },
        "path": home.definition_file().unwrap_or_else(|| project.root.join(&home.dir)).to_string_lossy(),
        "error": plan.err(),
    })
}

pub(super) fn ls(_: LsArgs, json: bool) -> Result<ExitCode> {
    let project = workflow::project_or_current_dir()?;
    let entries = project.all_workflows().iter().map(|home| {
        let compiled = compile(&project, &home.name, &CompileOptions::default());
        workflow_json(
            &project,
            home,
            compiled.plan.as_deref().ok_or_else(|| super::format_errors(&compiled.findings)),
        )
    });
    let entries: Vec<_> = entries.collect();
    if json {
        return print_json(&entries);
    } else if entries.is_empty() {
        print_stderr("There are no workflows here. `agac init .` writes one.\n");
        return Ok(ExitCode::SUCCESS);
    }
    let rows = entries.iter().map(|entry| {
        let text = |key| entry[key].as_str().unwrap_or_default().lines().next().unwrap_or_default();
        let about = match text("error") {
            "" => truncate_chars(text("description"), 100).into_owned(),
            error => format!("ERROR {error}"),
        };
        vec![text("scope").into(), text("name").into(), text("version").into(), about]
    });
    print(table(&["scope", "name", "version", "description"], &rows.collect::<Vec<_>>()))
}

pub(super) fn show(args: ShowArgs, json: bool) -> Result<ExitCode> {
    let project = workflow::project_or_current_dir()?;
    let plan = super::compile_plan(&project, &args.name, &CompileOptions::default(), json)?;
    let (mut shown, shape) = (
        workflow_json(&project, &project.workflow(&args.name)?, Ok(&plan)),
        GraphShape::from_plan(&plan),
    );
    shown["author"] = json!(plan.metadata.author);
    shown["repository"] = json!(plan.metadata.repository);
    shown["license"] = json!(plan.metadata.license);
    if json {
        (shown["layers"], shown["edges"]) = (json!(shape.layers), json!(shape.edges));
        return print_json(&shown);
    }
    print(match args.format {
        GraphFormat::Mermaid => diagram::render_mermaid(&plan),
        GraphFormat::Dot => diagram::render_dot(&plan),
        GraphFormat::Text => {
            shown["path"] = project.display_workflow_file(&args.name).into();
            let facts = shown.as_object().into_iter().flatten().filter_map(|(key, value)| {
                Some(format!(
                    "{:13}{}\n",
                    format!("{key}:"),
                    escape_controls(value.as_str()?.trim())
                ))
            });
            format!("{}\n{}", facts.collect::<String>(), diagram::render_terminal(&plan))
        }
    })
}
