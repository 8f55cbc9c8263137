//! The gate before every built-in tool: the switches, the role, approval, masking and the audit.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::tools::{self, bash, commands, patch, read, remote, skills};
use super::{Mask, ReadScope};
use crate::config::{Project, ProjectLocation, reference};
use crate::home::{Home, Role};
use crate::policy::BashPolicy;
use crate::text::clipped;
use crate::vendors::{ToolCall, ToolResult, ToolSpec};

/// The most characters of a call's arguments that go into the audit log.
const AUDITED: usize = 2_000;

/// One agent's tools and rights. The settings are read again for each call.
#[derive(Clone)]
pub(crate) struct Toolbox {
    pub(crate) location: ProjectLocation,
    pub(crate) commands: Arc<dyn ProjectCommands>,
    pub(crate) home: Home,
    pub(crate) mask: Arc<Mask>,
    /// Who the audit log says is acting.
    pub(crate) actor: String,
    pub(crate) role: Role,
    pub(crate) safe_mode: bool,
    /// All that it may be given, including those that its front runs.
    pub(crate) tools: Vec<String>,
    /// `None` for those that the settings enable.
    pub(crate) skills: Option<Vec<String>>,
    /// This judges each command together with the settings' policy.
    pub(crate) bash_policy: Option<BashPolicy>,
    /// With `None`, `read` reaches the whole project.
    pub(crate) read_scope: Option<Arc<ReadScope>>,
    /// What `patch` may change without approval, besides the paths in the settings.
    pub(crate) write_paths: Vec<String>,
    /// Ends commands and remote work.
    pub(crate) stop: CancellationToken,
}

/// What the `workflow` and `results` tools need of the engine.
pub(crate) trait ProjectCommands: Send + Sync {
    /// The id of a stepped run. With no `id`, it is that of the active run.
    fn find_run(&self, id: Option<&str>) -> Result<String>;
}

/// What a person is asked to allow, once.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Approval {
    pub(crate) tool: &'static str,
    pub(crate) reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) directory: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<String>,
}

pub(crate) trait Attendant {
    /// The error says who or what refused.
    async fn approve(&self, approval: &Approval) -> Result<(), &'static str>;
}

pub(crate) struct Unattended;

impl Attendant for Unattended {
    async fn approve(&self, _: &Approval) -> Result<(), &'static str> {
        Err("it needs approval, and nobody is there to ask")
    }
}

impl Toolbox {
    /// The built-in tools that it may use now.
    pub(crate) fn specs(&self) -> Result<Vec<ToolSpec>> {
        let (has_skills, has_nodes) =
            (!skills::available(self)?.is_empty(), !self.home.nodes()?.is_empty());
        let mut specs = tools::specs();
        specs.retain(|spec| match spec.name.as_str() {
            name if self.admit(name).is_err() => false,
            "search_skills" | "use_skill" => has_skills,
            "list_remote_nodes" | "remote_agent" => has_nodes,
            _ => true,
        });
        Ok(specs)
    }

    pub(crate) fn admit(&self, tool: &str) -> Result<()> {
        ensure!(self.tools.iter().any(|it| it == tool), "you have no tool `{tool}`");
        ensure!(self.home.config()?.allows(tool), "`{tool}` is switched off in the settings");
        let changes = matches!(tool, "bash" | "patch" | "remote_agent");
        ensure!(!changes || self.role >= Role::Developer, "`{tool}` needs the role `developer`");
        Ok(())
    }

    pub(crate) async fn call(&self, call: &ToolCall, attendant: &impl Attendant) -> ToolResult {
        let work = async {
            match call.name.as_str() {
                "bash" => bash::run(self, arguments(call)?, attendant).await,
                "read" => read::run(self, arguments(call)?).await,
                "patch" => patch::run(self, arguments(call)?, attendant).await,
                "think" => Ok("Noted.".into()),
                "read_schema" => reference(&arguments::<tools::Key>(call)?.path),
                "workflow" => commands::workflow(self, arguments(call)?, attendant).await,
                "results" => commands::results(self, arguments(call)?).await,
                "search_skills" => skills::search(self, arguments(call)?),
                "use_skill" => skills::open(self, arguments(call)?),
                "list_remote_nodes" => remote::list(self),
                "remote_agent" => remote::ask(self, arguments(call)?).await,
                name => Err(anyhow!("you have no tool `{name}`")),
            }
        };
        self.guarded(call, work).await
    }

    /// Does `work` for a call if the call is allowed. What cannot be audited is not done.
    pub(crate) async fn guarded(
        &self,
        call: &ToolCall,
        work: impl Future<Output = Result<String>>,
    ) -> ToolResult {
        let outcome = async {
            let admitted = self.admit(&call.name);
            let arguments = clipped(&self.mask.apply(&call.arguments), AUDITED).into_owned();
            let (tool, allowed) = (clipped(&call.name, 100), admitted.is_ok());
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
    pub(super) async fn clear(&self, approval: Approval, attendant: &impl Attendant) -> Result<()> {
        if !self.safe_mode {
            return Ok(());
        }
        let verdict = attendant.approve(&approval).await;
        let Approval { tool, reason, command, path, .. } = approval;
        let (approved, refusal) = (verdict.is_ok(), verdict.err());
        self.audit(
            "approval",
            json!({"tool": tool, "command": command, "path": path, "approved": approved, "refusal": refusal}),
        )?;
        verdict
            .map_err(|why| anyhow!("not done: {why} ({reason}). Do not try another way round."))?;
        // The answer may have been minutes in coming.
        self.admit(tool)
    }

    fn audit(&self, event: &str, mut details: Value) -> Result<()> {
        details["project"] = self.location.root.to_string_lossy().into();
        self.mask.scrub(&mut details);
        self.home.audit(&self.actor, event, details)
    }

    pub(super) fn project(&self) -> Project {
        Project::open(&self.location)
    }
}

pub(crate) fn spec(name: &str, about: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: about.into(), parameters }
}

/// Models write nothing at all where there is no argument.
pub(crate) fn arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T> {
    let written = Some(call.arguments.trim()).filter(|it| !it.is_empty()).unwrap_or("{}");
    let mut fields: Map<_, _> =
        serde_json::from_str(written).context("the arguments are not a JSON object")?;
    tidy(&mut fields);
    serde_json::from_value(fields.into()).context("the arguments do not fit the tool")
}

/// Models write null for what they leave out, and `30.0` for a whole number. What is nested is a
/// tool's data, and stays as it is.
pub(super) fn tidy(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    for value in fields.values_mut() {
        let whole =
            value.as_number().and_then(|it| it.as_str().strip_suffix(".0")?.parse::<u64>().ok());
        if let Some(whole) = whole {
            *value = whole.into();
        }
    }
}
