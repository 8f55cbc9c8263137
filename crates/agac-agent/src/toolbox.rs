//! The gate before every built-in tool: the switches, the role, approval, masking and the audit.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::tools::{self, bash, commands, patch, read, remote, skills};
use super::{ReadScope, SecretMask};
use crate::user_settings::{UserRole, UserSettings};
use agac_base::text::truncate_chars;
use agac_lang::bash_policy::BashPolicy;
use agac_llm::{ToolCall, ToolResult, ToolSpec};
use agac_workflow::config::{Project, ProjectLocation, key_reference};

/// The most characters of a call's arguments that go into the audit log.
const MAX_AUDITED_ARGUMENT_CHARS: usize = 2_000;

/// One agent's tools and rights. The settings are read again for each call.
#[derive(Clone)]
pub struct Toolbox {
    pub location: ProjectLocation,
    pub commands: Arc<dyn ProjectCommands>,
    pub user_settings: UserSettings,
    pub mask: Arc<SecretMask>,
    /// Who the audit log says is acting.
    pub actor: String,
    pub role: UserRole,
    pub safe_mode: bool,
    /// All that it may be given, including those that its front runs.
    pub tools: Vec<String>,
    /// `None` for those that the settings enable.
    pub skills: Option<Vec<String>>,
    /// This judges each command together with the settings' policy.
    pub bash_policy: Option<BashPolicy>,
    /// With `None`, `read` reaches the whole project.
    pub read_scope: Option<Arc<ReadScope>>,
    /// What `patch` may change without approval, besides the paths in the settings.
    pub write_paths: Vec<String>,
    /// Ends commands and remote work.
    pub stop: CancellationToken,
}

/// What the `workflow` and `results` tools need of the engine.
pub trait ProjectCommands: Send + Sync {
    /// The id of a stepped run. With no `id`, it is that of the active run.
    fn find_run(&self, id: Option<&str>) -> Result<String>;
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

pub trait Approver {
    /// The error says who or what refused.
    async fn approve(&self, approval: &ApprovalRequest) -> Result<(), &'static str>;
}

pub struct RejectingApprover;

impl Approver for RejectingApprover {
    async fn approve(&self, _: &ApprovalRequest) -> Result<(), &'static str> {
        Err("it needs approval, and nobody is there to ask")
    }
}

impl Toolbox {
    /// The built-in tools that it may use now.
    pub fn available_specs(&self) -> Result<Vec<ToolSpec>> {
        let (has_skills, has_nodes) =
            (!skills::available_skills(self)?.is_empty(), !self.user_settings.nodes()?.is_empty());
        let mut specs = tools::built_in_specs();
        specs.retain(|spec| match spec.name.as_str() {
            name if self.check_allowed(name).is_err() => false,
            "search_skills" | "use_skill" => has_skills,
            "list_remote_nodes" | "remote_agent" => has_nodes,
            _ => true,
        });
        Ok(specs)
    }

    pub fn check_allowed(&self, tool: &str) -> Result<()> {
        ensure!(self.tools.iter().any(|it| it == tool), "you have no tool `{tool}`");
        ensure!(
            self.user_settings.config()?.allows_tool(tool),
            "`{tool}` is switched off in the settings"
        );
        let changes = matches!(tool, "bash" | "patch" | "remote_agent");
        ensure!(
            !changes || self.role >= UserRole::Developer,
            "`{tool}` needs the role `developer`"
        );
        Ok(())
    }

    pub async fn call(&self, call: &ToolCall, attendant: &impl Approver) -> ToolResult {
        let work = async {
            match call.name.as_str() {
                "bash" => bash::run(self, parse_arguments(call)?, attendant).await,
                "read" => read::run(self, parse_arguments(call)?).await,
                "patch" => patch::run(self, parse_arguments(call)?, attendant).await,
                "think" => Ok("Noted.".into()),
                "read_schema" => {
                    key_reference(&parse_arguments::<tools::ReadSchemaToolArgs>(call)?.path)
                }
                "workflow" => {
                    commands::run_workflow_tool(self, parse_arguments(call)?, attendant).await
                }
                "results" => commands::run_results_tool(self, parse_arguments(call)?).await,
                "search_skills" => skills::search(self, parse_arguments(call)?),
                "use_skill" => skills::load_skill(self, parse_arguments(call)?),
                "list_remote_nodes" => remote::list_nodes(self),
                "remote_agent" => remote::ask_node(self, parse_arguments(call)?).await,
                name => Err(anyhow!("you have no tool `{name}`")),
            }
        };
        self.run_if_allowed(call, work).await
    }

    /// Does `work` for a call if the call is allowed. What cannot be audited is not done.
    pub async fn run_if_allowed(
        &self,
        call: &ToolCall,
        work: impl Future<Output = Result<String>>,
    ) -> ToolResult {
        let outcome = async {
            let admitted = self.check_allowed(&call.name);
            let arguments =
                truncate_chars(&self.mask.apply(&call.arguments), MAX_AUDITED_ARGUMENT_CHARS)
                    .into_owned();
            let (tool, allowed) = (truncate_chars(&call.name, 100), admitted.is_ok());
            self.audit(
                "tool_call",
                json!({"tool": tool, "arguments": arguments, "allowed": allowed}),
            )?;
            admitted?;
            work.await
        };
        let outcome = outcome.await.map_err(|error| format!("{error:#}"));
        let (Ok(text) | Err(text)) = &outcome;
        let (id, name) = (call.id.clone(), call.name.clone());
        ToolResult { id, name, text: self.mask.apply(text), is_error: outcome.is_err() }
    }

    /// Returns once the approval is given, and at once outside safe mode.
    pub(super) async fn require_approval(
        &self,
        approval: ApprovalRequest,
        attendant: &impl Approver,
    ) -> Result<()> {
        if !self.safe_mode {
            return Ok(());
        }
        let verdict = attendant.approve(&approval).await;
        let ApprovalRequest { tool, reason, command, path, .. } = approval;
        let (approved, refusal) = (verdict.is_ok(), verdict.err());
        self.audit(
            "approval",
            json!({"tool": tool, "command": command, "path": path, "approved": approved, "refusal": refusal}),
        )?;
        verdict
            .map_err(|why| anyhow!("not done: {why} ({reason}). Do not try another way round."))?;
        // The answer may have been minutes in coming.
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

pub fn build_tool_spec(name: &str, about: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: about.into(), parameters }
}

/// Models write nothing at all where there is no argument.
pub fn parse_arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T> {
    let written = Some(call.arguments.trim()).filter(|it| !it.is_empty()).unwrap_or("{}");
    let mut fields: Map<_, _> =
        serde_json::from_str(written).context("the arguments are not a JSON object")?;
    normalize_arguments(&mut fields);
    serde_json::from_value(fields.into()).context("the arguments do not fit the tool")
}

/// Models write null for what they leave out, and `30.0` for a whole number. What is nested is a
/// tool's data, and stays as it is.
pub(super) fn normalize_arguments(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    for value in fields.values_mut() {
        let whole =
            value.as_number().and_then(|it| it.as_str().strip_suffix(".0")?.parse::<u64>().ok());
        if let Some(whole) = whole {
            *value = whole.into();
        }
    }
}
