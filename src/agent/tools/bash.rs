//! `bash`

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use tokio::process::Command;

use super::child::{self, Ran};
use crate::agent::{Approval, Attendant, Toolbox};
use crate::policy::DenialKind;

const USUAL_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 600;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::agent) struct Arguments {
    command: String,
    timeout: Option<u64>,
}

pub(in crate::agent) async fn run(
    toolbox: &Toolbox,
    Arguments { command, timeout }: Arguments,
    attendant: &impl Attendant,
) -> Result<String> {
    let seconds = timeout.unwrap_or(USUAL_SECONDS);
    ensure!((1..=MOST_SECONDS).contains(&seconds), "`timeout` is 1 to {MOST_SECONDS} seconds");
    ensure!(!command.trim().is_empty(), "the command is empty");
    let global = toolbox.home.config()?.tool_policy.bash;
    match global.judge_with(toolbox.bash_policy.as_ref(), &command) {
        Some(denial) if denial.kind == DenialKind::Blocked => {
            bail!("the bash policy blocks it: {}", denial.reason)
        }
        Some(denial) => {
            let approval = Approval {
                tool: "bash",
                reason: denial.reason,
                command: Some(command.clone()),
                directory: Some(toolbox.location.root.display().to_string()),
                ..Approval::default()
            };
            toolbox.clear(approval, attendant).await?;
        }
        None => {}
    }
    let mut shell = Command::new("bash");
    shell.args(["-c", "--", &command]);
    for name in &toolbox.mask.variables {
        shell.env_remove(name);
    }
    let limit = Duration::from_secs(seconds);
    let Ran { code, output } = child::run(toolbox, &mut shell, limit, Duration::ZERO).await?;
    let code = code.map_or("none, as a signal ended it".into(), |code| code.to_string());
    Ok(format!("exit code: {code}\n{output}"))
}
