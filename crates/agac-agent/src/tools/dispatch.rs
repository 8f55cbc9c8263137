//! Offers the built-in tools to a model, and routes each of its calls to the tool that it names.

use agac_llm::{ToolCall, ToolResult, ToolSpec};
use agac_workflow::config::key_reference;
use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::specs::built_in_specs;
use super::{bash, commands, patch, read, remote, skills};
use crate::tool_arguments::parse_arguments;
use crate::toolbox::{Approver, Toolbox};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadSchemaToolArgs {
    #[serde(default)]
    path: String,
}

impl Toolbox {
    /// Describes the built-in tools that the agent may call now. The tools for skills and for
    /// remote nodes are left out if there are no skills or no nodes.
    pub fn available_specs(&self) -> Result<Vec<ToolSpec>> {
        let has_skills = !skills::available_skills(self)?.is_empty();
        let has_nodes = !self.user_settings.nodes()?.is_empty();
        let mut specs = built_in_specs();
        specs.retain(|spec| match spec.name.as_str() {
            name if self.check_allowed(name).is_err() => false,
            "search_skills" | "use_skill" => has_skills,
            "list_remote_nodes" | "remote_agent" => has_nodes,
            _ => true,
        });
        Ok(specs)
    }

    /// Runs a built-in tool if the call is allowed. Any failure becomes a result for the model.
    pub async fn call(&self, call: &ToolCall, approver: &impl Approver) -> ToolResult {
        let work = async {
            match call.name.as_str() {
                "bash" => bash::run(self, parse_arguments(call)?, approver).await,
                "read" => read::run(self, parse_arguments(call)?).await,
                "patch" => patch::run(self, parse_arguments(call)?, approver).await,
                "think" => Ok("Noted.".into()),
                "read_schema" => key_reference(&parse_arguments::<ReadSchemaToolArgs>(call)?.path),
                "workflow" => {
                    commands::run_workflow_tool(self, parse_arguments(call)?, approver).await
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
}
