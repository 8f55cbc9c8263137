//! The tools that are agac's own commands: `workflow` and `results`. Each runs as a process, so
//! that it sees the project as it is now and can be stopped.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::process::Command;

use super::child::{self, Ran};
use crate::agent::{Approval, Attendant, Toolbox};
use crate::home::Role;

const READING_LIMIT: Duration = Duration::from_secs(120);
const STEP_LIMIT: Duration = Duration::from_secs(24 * 3600);
/// In which a step that is stopped stores the calls in flight.
const GRACE: Duration = Duration::from_secs(30);

/// A model's word goes after `=` or `--`, so that it is never taken for a flag.
pub(super) async fn agac(toolbox: &Toolbox, args: &[&str]) -> Result<Ran> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--quiet", "--log-format=text"]);
    if let Some(shelf) = &toolbox.location.workflows_dir {
        command.arg("--workflows-dir").arg(shelf);
    }
    let limit = if matches!(args, ["start" | "next", ..]) { STEP_LIMIT } else { READING_LIMIT };
    child::run(toolbox, command.args(args), limit, GRACE).await
}

async fn output(toolbox: &Toolbox, args: &[&str]) -> Result<String> {
    let Ran { code, output } = agac(toolbox, args).await?;
    // A run that pauses has done as it was asked.
    ensure!(matches!(code, Some(0 | 4)), "{}", output.trim());
    Ok(output)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::agent) struct Stepping {
    command: Step,
    target: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Ls,
    Show,
    Ps,
    Start,
    Next,
}

pub(in crate::agent) async fn workflow(
    toolbox: &Toolbox,
    Stepping { command, target }: Stepping,
    attendant: &impl Attendant,
) -> Result<String> {
    let target = target.filter(|it| !it.is_empty());
    let workflow = || {
        let name = target.as_deref().context("`target` must name a workflow")?;
        anyhow::Ok(toolbox.project().workflow(name)?.name)
    };
    let (verb, subject, reason) = match command {
        Step::Ls => return output(toolbox, &["ls", "--json"]).await,
        Step::Ps => return output(toolbox, &["ps", "--all", "--json"]).await,
        Step::Show => return output(toolbox, &["show", "--json", "--", &workflow()?]).await,
        Step::Start => ("start", vec!["--".into(), workflow()?], "it starts a run"),
        // The approval names the run, so another that becomes active meanwhile is not stepped.
        Step::Next => {
            let run = toolbox.commands.find_run(target.as_deref())?;
            ("next", vec![format!("--run={run}")], "a step runs tools and may cost money")
        }
    };
    ensure!(toolbox.role >= Role::Operator, "`{verb}` needs the role `operator`");
    let approval = Approval {
        tool: "workflow",
        reason: reason.into(),
        command: subject.last().map(|subject| format!("agac {verb} {subject}")),
        directory: Some(toolbox.location.root.display().to_string()),
        ..Approval::default()
    };
    toolbox.clear(approval, attendant).await?;
    let args = [verb, "--json"].into_iter().chain(subject.iter().map(String::as_str));
    output(toolbox, &args.collect::<Vec<_>>()).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::agent) struct Lookup {
    command: Aspect,
    workflow: String,
    action: Option<String>,
    record: Option<String>,
    #[serde(default)]
    offset: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Aspect {
    Status,
    Failures,
    Records,
    Lineage,
    Usage,
}

pub(in crate::agent) async fn results(toolbox: &Toolbox, lookup: Lookup) -> Result<String> {
    let Lookup { command, workflow, action, record, offset } = lookup;
    let hides_fields = toolbox.read_scope.as_ref().is_some_and(|scope| scope.hides_fields);
    ensure!(
        !hides_fields || matches!(command, Aspect::Status | Aspect::Usage),
        "records are closed to this action, because some of their fields are held back from it; \
         only `status` and `usage` are open"
    );
    let action = action.filter(|it| !it.is_empty()).map(|name| format!("--action={name}"));
    let (workflow, offset) = (format!("--workflow={workflow}"), format!("--offset={offset}"));
    let mut args = match command {
        Aspect::Status => vec!["status"],
        Aspect::Usage => vec!["usage"],
        Aspect::Failures => {
            ["dispositions", "--quarantined"].into_iter().chain(action.as_deref()).collect()
        }
        Aspect::Records => {
            vec!["preview", "-f", "raw", &offset, action.as_ref().context("give an `action`")?]
        }
        Aspect::Lineage => {
            let is_id = |id: &&str| id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
            let record = record.as_deref().filter(is_id);
            vec!["lineage", "--", record.context("give a `record`: the digits of a source_guid")?]
        }
    };
    args.insert(1, &workflow);
    output(toolbox, &args).await
}
