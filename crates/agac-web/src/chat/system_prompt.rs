//! What the model is told of its job, the project and a message's attachments.

use anyhow::{Result, ensure};
use serde_json::json;

use super::WorkflowAttachment;
use agac_agent::AgentLibrary;
use agac_engine::stepping::SteppedRuns;
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::config::Project;

const INSTRUCTIONS: &str = include_str!("briefing.md");
const MAX_ATTACHMENTS: usize = 20;
const MAX_LISTED_WORKFLOWS: usize = 50;

pub(super) fn system_prompt(
    project: &Project,
    soul: Option<&str>,
    about: &[WorkflowAttachment],
) -> Result<String> {
    let library = AgentLibrary::new(&project.root);
    let mut names: Vec<_> = about.iter().map(|it| it.workflow.clone()).collect();
    names.sort();
    names.dedup();
    let listed = project.workflows().iter().take(MAX_LISTED_WORKFLOWS);
    let files = listed
        .filter_map(|it| Some(format!("- {}\n", project.display_path(&it.definition_file()?))));
    let (soul, files, memory) =
        (library.read_soul(soul)?, files.collect::<String>(), library.memory_prompt(&names));
    Ok(format!("{soul}\n\n{INSTRUCTIONS}\nThe project's workflows include:\n{files}\n{memory}"))
}

/// Goes before the message's text.
pub(super) fn attachment_context(
    project: &Project,
    attachments: &[WorkflowAttachment],
) -> Result<String> {
    ensure!(attachments.len() <= MAX_ATTACHMENTS, "attach at most {MAX_ATTACHMENTS} workflows");
    let mut context = String::new();
    for WorkflowAttachment { workflow, run } in attachments {
        let home = project.workflow(workflow)?;
        let run = run.as_ref().filter(|run| !run.is_empty()).unwrap_or(workflow);
        let status = match run == workflow {
            true => latest_run_status(&StoreLocation::new(&home.io_dir, workflow)),
            false => {
                let stepped = SteppedRuns::new(&project.root).find(Some(run))?.read_snapshot();
                stepped.map(|it| it.progress.status.name().into())
            }
        };
        let status = status.unwrap_or_else(|error| format!("{error:#}"));
        let file = project.display_workflow_file(workflow);
        let facts = json!({"workflow": workflow, "file": file, "run": run, "status": status});
        context += &format!("<attached>{facts}</attached>\n");
    }
    Ok(context)
}

fn latest_run_status(location: &StoreLocation) -> Result<String> {
    if location.is_busy() {
        return Ok("running".into());
    }
    let latest = Store::open_if_exists(location)?.map(|store| store.invocations()).transpose()?;
    Ok(match latest.unwrap_or_default().pop() {
        Some(invocation) => invocation.status.unwrap_or_else(|| "interrupted".into()),
        None => "not run".into(),
    })
}
