//! Holds one agent's permissions, and guards each call of a tool: it checks the settings and the
//! user's role, asks for approval, writes the audit log and masks the result. `tools/dispatch.rs`
//! picks the built-in tool that a call names.

use std::sync::Arc;

use agac_base::text::truncate_chars;
use agac_lang::bash_policy::BashPolicy;
use agac_llm::{ToolCall, ToolResult};
use agac_workflow::config::{Project, ProjectLocation};
use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::project_commands::ProjectCommands;
use crate::read_scope::ReadScope;
use crate::secret_mask::SecretMask;
use crate::user_settings::{UserRole, UserSettings};

/// The most characters of a call's arguments that go into the audit log.
const MAX_AUDITED_ARGUMENT_CHARS: usize = 2_000;
const MAX_AUDITED_NAME_CHARS: usize = 100;

/// One agent's tools and permissions. The settings are read again for each call.
#[derive(Clone)]
pub struct Toolbox {
    pub location: ProjectLocation,
    pub commands: Arc<dyn ProjectCommands>,
    pub user_settings: UserSettings,
    pub mask: Arc<SecretMask>,
    /// The name under which the audit log records the agent's calls.
    pub actor: String,
    pub role: UserRole,
    /// Whether risky calls need a person's approval.
    pub safe_mode: bool,
    /// The names of the tools that the agent may call, including those that its host runs itself.
    pub tools: Vec<String>,
    /// The ids of the agent's skills. With `None`, it has those that the settings enable.
    pub skills: Option<Vec<String>>,
    /// The agent's own policy, which judges each command together with the policy in the settings.
    pub bash_policy: Option<BashPolicy>,
    /// The files that the `read` tool may open. With `None`, it may open the whole project.
    pub read_scope: Option<Arc<ReadScope>>,
    /// The paths that `patch` may change without approval, besides those in the settings.
    pub write_paths: Vec<String>,
    /// Cancelling this ends running commands and remote work.
    pub stop: CancellationToken,
}

/// What a person is asked to allow, once.
#[derive(Clone, Default, Serialize)]
pub struct ApprovalRequest {
    pub tool: &'static str,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Decides whether a risky call may go ahead, usually by asking a person.
pub trait Approver {
    /// The error says who or what refused.
    async fn approve(&self, approval: &ApprovalRequest) -> Result<(), &'static str>;
}

/// Refuses every request. It is for agents that run unattended.
pub struct RejectingApprover;

impl Approver for RejectingApprover {
    async fn approve(&self, _: &ApprovalRequest) -> Result<(), &'static str> {
        Err("it needs approval, and nobody is there to ask")
    }
}

impl Toolbox {
    /// Fails unless the agent has the tool, the settings enable it, and the user's role suffices.
    pub fn check_allowed(&self, tool: &str) -> Result<()> {
        ensure!(self.tools.iter().any(|name| name == tool), "you have no tool `{tool}`");
        ensure!(
            self.user_settings.config()?.allows_tool(tool),
            "`{tool}` is switched off in the settings"
        );
        let makes_changes = matches!(tool, "bash" | "patch" | "remote_agent");
        ensure!(
            !makes_changes || self.role >= UserRole::Developer,
            "`{tool}` needs the role `developer`"
        );
        Ok(())
    }

    /// Does `work` if the call is allowed, and masks its result. A call that cannot be written to
    /// the audit log is not run.
    pub async fn run_if_allowed(
        &self,
        call: &ToolCall,
        work: impl Future<Output = Result<String>>,
    ) -> ToolResult {
        let outcome = async {
            let permission = self.check_allowed(&call.name);
            let arguments = self.mask.apply(&call.arguments);
            let details = json!({
                "tool": truncate_chars(&call.name, MAX_AUDITED_NAME_CHARS),
                "arguments": truncate_chars(&arguments, MAX_AUDITED_ARGUMENT_CHARS),
                "allowed": permission.is_ok(),
            });
            self.audit("tool_call", details)?;
            permission?;
            work.await
        };
        let outcome = outcome.await.map_err(|error| format!("{error:#}"));
        let (Ok(text) | Err(text)) = &outcome;
        ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: self.mask.apply(text),
            is_error: outcome.is_err(),
        }
    }

    /// Waits for approval, and fails if it is refused. Outside safe mode, it returns at once.
    pub(super) async fn require_approval(
        &self,
        approval: ApprovalRequest,
        approver: &impl Approver,
    ) -> Result<()> {
        if !self.safe_mode {
            return Ok(());
        }
        let verdict = approver.approve(&approval).await;
        let ApprovalRequest { tool, reason, command, path, .. } = approval;
        let details = json!({
            "tool": tool,
            "command": command,
            "path": path,
            "approved": verdict.is_ok(),
            "refusal": verdict.err(),
        });
        self.audit("approval", details)?;
        verdict
            .map_err(|why| anyhow!("not done: {why} ({reason}). Do not try another way round."))?;
        // The settings may have changed while the answer was awaited.
        self.check_allowed(tool)
    }

    fn audit(&self, event: &str, mut details: Value) -> Result<()> {
        details["project"] = self.location.root.to_string_lossy().into();
        self.mask.apply_to_json(&mut details);
        self.user_settings.audit(&self.actor, event, details)
    }

    pub(super) fn project(&self) -> Project {
        Project::open(&self.location)
    }
}
