//! The tools that are agac's own commands: `workflow` and `results`. Each runs as a process, so
//! that it sees the project as it is now and can be stopped.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::process::Command;

use super::child::{self, ChildOutput};
use crate::user_settings::UserRole;
use crate::{ApprovalRequest, Approver, Toolbox};

const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
const STEP_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// In which a step that is stopped stores the calls in flight.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(30);

/// A model's word goes after `=` or `--`, so that it is never taken for a flag.
pub(super) async fn run_agac(toolbox: &Toolbox, args: &[&str]) -> Result<ChildOutput> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--quiet", "--log-format=text"]);
    if let Some(shelf) = &toolbox.location.workflows_dir {
        command.arg("--workflows-dir").arg(shelf);
    }
    let limit = if matches!(args, ["start" | "next", ..]) { STEP_TIMEOUT } else { QUERY_TIMEOUT };
    child::run(toolbox, command.args(args), limit, STOP_GRACE_PERIOD).await
}

async fn agac_output(toolbox: &Toolbox, args: &[&str]) -> Result<String> {
    let ChildOutput { exit_code: code, output } = run_agac(toolbox, args).await?;
    // A run that pauses has done as it was asked.
    ensure!(matches!(code, Some(0 | 4)), "{}", output.trim());
    Ok(output)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkflowToolArgs {
    command: WorkflowToolCommand,
    target: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum WorkflowToolCommand {
    Ls,
    Show,
    Ps,
    Start,
    Next,
}

pub(crate) async fn run_workflow_tool(
    toolbox: &Toolbox,
    WorkflowToolArgs { command, target }: WorkflowToolArgs,
    attendant: &impl Approver,
) -> Result<String> {
    let target = target.filter(|it| !it.is_empty());
    let workflow = || {
        let name = target.as_deref().context("`target` must name a workflow")?;
        anyhow::Ok(toolbox.project().workflow(name)?.name)
    };
    let (verb, subject, reason) = match command {
        WorkflowToolCommand::Ls => return agac_output(toolbox, &["ls", "--json"]).await,
        WorkflowToolCommand::Ps => return agac_output(toolbox, &["ps", "--all", "--json"]).await,
        WorkflowToolCommand::Show => {
            return agac_output(toolbox, &["show", "--json", "--", &workflow()?]).await;
        }
        WorkflowToolCommand::Start => ("start", vec!["--".into(), workflow()?], "it starts a run"),
        // The approval names the run, so another that becomes active meanwhile is not stepped.
        WorkflowToolCommand::Next => {
            let run = toolbox.commands.find_run(target.as_deref())?;
            ("next", vec![format!("--run={run}")], "a step runs tools and may cost money")
        }
    };
    ensure!(toolbox.role >= UserRole::Operator, "`{verb}` needs the role `operator`");
    let approval = ApprovalRequest {
        tool: "workflow",
        reason: reason.into(),
        command: subject.last().map(|subject| format!("agac {verb} {subject}")),
        directory: Some(toolbox.location.root.display().to_string()),
        ..ApprovalRequest::default()
    };
    toolbox.require_approval(approval, attendant).await?;
    let args = [verb, "--json"].into_iter().chain(subject.iter().map(String::as_str));
    agac_output(toolbox, &args.collect::<Vec<_>>()).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResultsToolArgs {
    command: ResultsToolCommand,
    workflow: String,
    action: Option<String>,
    record: Option<String>,
    #[serde(default)]
    offset: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ResultsToolCommand {
    Status,
    Failures,
    Records,
    Lineage,
    Usage,
}

pub(crate) async fn run_results_tool(toolbox: &Toolbox, lookup: ResultsToolArgs) -> Result<String> {
    let ResultsToolArgs { command, workflow, action, record, offset } = lookup;
    let hides_fields = toolbox.read_scope.as_ref().is_some_and(|scope| scope.hides_fields);
    ensure!(
        !hides_fields || matches!(command, ResultsToolCommand::Status | ResultsToolCommand::Usage),
        "records are closed to this action, because some of their fields are held back from it; \
         only `status` and `usage` are open"
    );
    let action = action.filter(|it| !it.is_empty()).map(|name| format!("--action={name}"));
    let (workflow, offset) = (format!("--workflow={workflow}"), format!("--offset={offset}"));
    let mut args = match command {
        ResultsToolCommand::Status => vec!["status"],
        ResultsToolCommand::Usage => vec!["usage"],
        ResultsToolCommand::Failures => {
            ["dispositions", "--quarantined"].into_iter().chain(action.as_deref()).collect()
        }
        ResultsToolCommand::Records => {
            vec!["preview", "-f", "raw", &offset, action.as_ref().context("give an `action`")?]
        }
        ResultsToolCommand::Lineage => {
            let is_id = |id: &&str| id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
            let record = record.as_deref().filter(is_id);
            vec!["lineage", "--", record.context("give a `record`: the digits of a source_guid")?]
        }
    };
    args.insert(1, &workflow);
    agac_output(toolbox, &args).await
}
