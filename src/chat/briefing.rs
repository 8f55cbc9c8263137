//! What the model is told of its job, the project and a message's attachments.

use anyhow::{Result, ensure};
use serde_json::json;

use super::Attachment;
use crate::agent::Library;
use crate::config::Project;
use crate::stepping::Runs;
use crate::store::{Location, Store};

const JOB: &str = include_str!("briefing.md");
const MOST_ATTACHMENTS: usize = 20;
const LISTED_WORKFLOWS: usize = 50;

pub(super) fn system(
    project: &Project,
    soul: Option<&str>,
    about: &[Attachment],
) -> Result<String> {
    let library = Library::new(&project.root);
    let mut names: Vec<_> = about.iter().map(|it| it.workflow.clone()).collect();
    names.sort();
    names.dedup();
    let listed = project.workflows().iter().take(LISTED_WORKFLOWS);
    let files = listed.filter_map(|it| Some(format!("- {}\n", project.show(&it.file()?))));
    let (soul, files, memory) =
        (library.soul(soul)?, files.collect::<String>(), library.memory(&names));
    Ok(format!("{soul}\n\n{JOB}\nThe project's workflows include:\n{files}\n{memory}"))
}

/// Goes before the message's text.
pub(super) fn context(project: &Project, attachments: &[Attachment]) -> Result<String> {
    ensure!(attachments.len() <= MOST_ATTACHMENTS, "attach at most {MOST_ATTACHMENTS} workflows");
    let mut context = String::new();
    for Attachment { workflow, run } in attachments {
        let home = project.workflow(workflow)?;
        let run = run.as_ref().filter(|run| !run.is_empty()).unwrap_or(workflow);
        let status = match run == workflow {
            true => status(&Location::new(&home.io_dir, workflow)),
            false => {
                let stepped = Runs::of(&project.root).find(Some(run))?.read();
                stepped.map(|it| it.standing.status.name().into())
            }
        };
        let status = status.unwrap_or_else(|error| format!("{error:#}"));
        let file = project.workflow_file(workflow);
        let facts = json!({"workflow": workflow, "file": file, "run": run, "status": status});
        context += &format!("<attached>{facts}</attached>\n");
    }
    Ok(context)
}

fn status(location: &Location) -> Result<String> {
    if location.is_busy() {
        return Ok("running".into());
    }
    let latest = Store::find(location)?.map(|store| store.invocations()).transpose()?;
    Ok(match latest.unwrap_or_default().pop() {
        Some(invocation) => invocation.ending.unwrap_or_else(|| "interrupted".into()),
        None => "not run".into(),
    })
}
