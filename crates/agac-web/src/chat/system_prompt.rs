//! Builds what a chat's model is told besides the user's words: the system prompt, and the facts
//! about the workflows that are attached to a message.

use agac_agent::AgentLibrary;
use agac_engine::stepping::SteppedRuns;
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::config::Project;
use anyhow::{Result, ensure};
use serde_json::json;

use super::entry::WorkflowAttachment;
use crate::run_history;

const INSTRUCTIONS: &str = include_str!("instructions.md");
const MAX_ATTACHMENTS: usize = 20;
const MAX_LISTED_WORKFLOWS: usize = 50;

/// Joins the soul (the assistant's persona), the fixed instructions, the list of workflows, and the
/// assistant's memory of the project and of the attached workflows.
pub(super) fn build_system_prompt(
    project: &Project,
    soul_id: Option<&str>,
    attachments: &[WorkflowAttachment],
) -> Result<String> {
    let library = AgentLibrary::new(&project.root);
    let soul = library.read_soul(soul_id)?;
    let mut files = String::new();
    for workflow in project.workflows().iter().take(MAX_LISTED_WORKFLOWS) {
        if let Some(file) = workflow.definition_file() {
            files += &format!("- {}\n", project.display_path(&file));
        }
    }
    let mut attached: Vec<_> =
        attachments.iter().map(|attachment| attachment.workflow.clone()).collect();
    attached.sort();
    attached.dedup();
    let memory = library.memory_prompt(&attached);
    Ok(format!("{soul}\n\n{INSTRUCTIONS}\nThe project's workflows include:\n{files}\n{memory}"))
}

/// Returns an `<attached>` line for each attachment, to go before the message's text.
pub(super) fn attachment_context(
    project: &Project,
    attachments: &[WorkflowAttachment],
) -> Result<String> {
    ensure!(attachments.len() <= MAX_ATTACHMENTS, "attach at most {MAX_ATTACHMENTS} workflows");
    let mut context = String::new();
    for WorkflowAttachment { workflow, run } in attachments {
        let io_dir = project.workflow(workflow)?.io_dir;
        // An ordinary run is identified by its workflow's name, and a stepped run (from
        // `agac start`) by its id.
        let run = run.as_ref().filter(|run| !run.is_empty()).unwrap_or(workflow);
        let status = if run == workflow {
            latest_run_status(&StoreLocation::new(&io_dir, workflow))
        } else {
            let snapshot = SteppedRuns::new(&project.root).find(Some(run))?.read_snapshot();
            snapshot.map(|snapshot| snapshot.progress.status.name().into())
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
    let store = Store::open_if_exists(location)?;
    let latest = run_history::load(location, store.as_ref(), false)?.pop();
    Ok(latest.map_or_else(|| "not run".into(), |latest| latest.ending))
}
