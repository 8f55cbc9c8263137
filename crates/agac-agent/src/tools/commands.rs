//! The tools that reach agac itself: `workflow` lists, shows and steps workflows, and `results`
//! reads what runs have stored. A step (one level of a workflow's actions) runs as a child process,
//! so that it can be stopped.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tokio::process::Command;

use super::child::{self, ChildOutput};
use crate::project_commands::{ProjectQuery, QueryAnswer, StepCommand};
use crate::toolbox::{ApprovalRequest, Approver, Toolbox};
use crate::user_settings::UserRole;

const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
const STEP_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// How long a step that is stopped gets to store the calls in flight.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(30);
/// The exit code of a run that has paused, which counts as success here.
const PAUSED_EXIT_CODE: i32 = 4;

/// Asks the engine, and masks the keys in its answer.
pub(super) async fn query(toolbox: &Toolbox, query: ProjectQuery) -> Result<QueryAnswer> {
    let answer = tokio::select! {
        answer = toolbox.commands.query(query) => answer?,
        () = tokio::time::sleep(QUERY_TIMEOUT) => {
            bail!("it did not end within {} s", QUERY_TIMEOUT.as_secs())
        }
        () = toolbox.stop.cancelled() => bail!("it was stopped"),
    };
    Ok(QueryAnswer { text: child::mask_and_shorten(toolbox, &answer.text), ..answer })
}

async fn query_text(toolbox: &Toolbox, project_query: ProjectQuery) -> Result<String> {
    let QueryAnswer { is_success, text } = query(toolbox, project_query).await?;
    ensure!(is_success, "{}", text.trim());
    Ok(text)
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
    approver: &impl Approver,
) -> Result<String> {
    let target = target.filter(|target| !target.is_empty());
    let target_workflow = || {
        let name = target.as_deref().context("`target` must name a workflow")?;
        anyhow::Ok(toolbox.project().workflow(name)?.name)
    };
    match command {
        WorkflowToolCommand::Ls => query_text(toolbox, ProjectQuery::Workflows).await,
        WorkflowToolCommand::Ps => query_text(toolbox, ProjectQuery::SteppedRuns).await,
        WorkflowToolCommand::Show => {
            query_text(toolbox, ProjectQuery::Workflow { name: target_workflow()? }).await
        }
        WorkflowToolCommand::Start => {
            run_step(toolbox, StepCommand::Start { workflow: target_workflow()? }, approver).await
        }
        // The approval names the run, so another run that becomes active meanwhile is not stepped.
        WorkflowToolCommand::Next => {
            let run = toolbox.commands.find_run(target.as_deref())?;
            run_step(toolbox, StepCommand::Next { run }, approver).await
        }
    }
}

async fn run_step(
    toolbox: &Toolbox,
    step: StepCommand,
    approver: &impl Approver,
) -> Result<String> {
    let (verb, subject, reason) = match &step {
        StepCommand::Start { workflow } => ("start", workflow.clone(), "it starts a run"),
        StepCommand::Next { run } => {
            ("next", format!("--run={run}"), "a step runs tools and may cost money")
        }
    };
    ensure!(toolbox.role >= UserRole::Operator, "`{verb}` needs the role `operator`");
    let approval = ApprovalRequest {
        tool: "workflow",
        reason: reason.into(),
        command: Some(format!("agac {verb} {subject}")),
        directory: Some(toolbox.location.root.display().to_string()),
        ..ApprovalRequest::default()
    };
    toolbox.require_approval(approval, approver).await?;
    let mut command = Command::from(toolbox.commands.step_process(&step)?);
    let ChildOutput { exit_code, output } =
        child::run(toolbox, &mut command, STEP_TIMEOUT, STOP_GRACE_PERIOD).await?;
    ensure!(matches!(exit_code, Some(0 | PAUSED_EXIT_CODE)), "{}", output.trim());
    Ok(output)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResultsToolArgs {
    command: ResultsToolCommand,
    workflow: String,
    action: Option<String>,
    record: Option<String>,
    #[serde(default)]
    offset: usize,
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

pub(crate) async fn run_results_tool(toolbox: &Toolbox, args: ResultsToolArgs) -> Result<String> {
    let ResultsToolArgs { command, workflow, action, record, offset } = args;
    let hides_fields = toolbox.read_scope.as_ref().is_some_and(|scope| scope.hides_fields);
    ensure!(
        !hides_fields || matches!(command, ResultsToolCommand::Status | ResultsToolCommand::Usage),
        "records are closed to this action, because some of their fields are held back from it; \
         only `status` and `usage` are open"
    );
    let action = action.filter(|name| !name.is_empty());
    let project_query = match command {
        ResultsToolCommand::Status => ProjectQuery::Status { workflow },
        ResultsToolCommand::Usage => ProjectQuery::Usage { workflow },
        ResultsToolCommand::Failures => ProjectQuery::Failures { workflow, action },
        ResultsToolCommand::Records => {
            ProjectQuery::Records { workflow, action: action.context("give an `action`")?, offset }
        }
        ResultsToolCommand::Lineage => {
            let is_id =
                |id: &String| id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            let record =
                record.filter(is_id).context("give a `record`: the digits of a source_guid")?;
            ProjectQuery::Lineage { workflow, record }
        }
    };
    query_text(toolbox, project_query).await
}
