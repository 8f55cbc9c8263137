//! Reads the `agent` block of a `kind: agent` action: its tools, its system prompt and its limits.

use agac_base::diagnostic::{Code, Span, SpannedText};
use agac_lang::bash_policy::{BashPolicy, BashRule, BashRuleAction, DefaultBehavior, DenyBehavior};
use agac_llm::{Usd, UserLocation, WebSearch};

use super::reader::{ActionHeader, ActionReader, SettingLayers};
use super::yaml_node::YamlNode;
use crate::plan::mcp_server::McpToolRef;

const DEFAULT_MAX_ITERATIONS: u32 = 50;

pub struct AgentConfig {
    /// The names of the built-in tools that the agent may call. It is `None` if `tools` is not
    /// written.
    pub tools: Option<Vec<SpannedText>>,
    /// The MCP tools that the agent may call, each with the place where it is listed.
    pub mcp_tools: Vec<(McpToolRef, Span)>,
    /// The id of a model in the settings of the assistant, agac's built-in chat agent.
    pub model: Option<SpannedText>,
    /// The id of a file in `assistant/souls/`, which is the base of the system prompt.
    pub soul: Option<SpannedText>,
    pub skills: Option<Vec<SpannedText>>,
    pub instructions: String,
    /// Whether the system prompt includes the project's and the workflow's memory.
    pub memory: bool,
    pub web_search: Option<WebSearch>,
    pub max_iterations: u32,
    pub max_cost: Option<Usd>,
    pub read_paths: Vec<SpannedText>,
    pub write_paths: Vec<SpannedText>,
    /// Whether commands and file changes are refused unless a rule allows them.
    pub safe_mode: bool,
    pub bash_policy: Option<BashPolicy>,
    /// Whether records are processed one at a time, ignoring an inherited `record_concurrency`.
    /// This is true for an agent that can change files, unless the action sets that key itself.
    pub is_sequential: bool,
}

impl ActionReader<'_> {
    pub(super) fn read_agent_block(
        &mut self,
        layers: &SettingLayers,
        action: &ActionHeader,
    ) -> AgentConfig {
        let node = layers.merged;
        let empty = YamlNode::empty_map(&action.name.span);
        let block = node.get("agent").unwrap_or(&empty);
        let tools = block.get("tools").map(|_| block.texts_at("tools"));
        let changes_files =
            tools.iter().flatten().any(|tool| ["bash", "patch"].contains(&tool.value.as_str()));
        AgentConfig {
            tools,
            mcp_tools: self.read_mcp_tools(block, action),
            model: block.text_at("model"),
            soul: block.text_at("soul"),
            skills: block.get("skills").map(|_| block.texts_at("skills")),
            instructions: block.string_at("instructions").unwrap_or_default(),
            memory: block.flag_at("memory") == Some(true),
            web_search: block.get("web_search").and_then(|search| self.read_web_search(search)),
            max_iterations: block
                .number_at("max_iterations")
                .map_or(DEFAULT_MAX_ITERATIONS, |count| count as u32),
            max_cost: block.number_at("max_cost").map(Usd::from_dollars),
            read_paths: block.texts_at("read_paths"),
            write_paths: block.texts_at("write_paths"),
            safe_mode: block.flag_at("safe_mode") != Some(false),
            bash_policy: block
                .get("bash_policy")
                .map(|policy| self.read_bash_policy(policy, action.is_well_formed)),
            is_sequential: changes_files && layers.own.get("record_concurrency").is_none(),
        }
    }

    /// Reads the items of `tools` that are maps, each of which names a tool of an MCP server.
    fn read_mcp_tools(
        &mut self,
        block: &YamlNode,
        action: &ActionHeader,
    ) -> Vec<(McpToolRef, Span)> {
        let mut tools = Vec::new();
        for item in block.items_at("tools").iter().filter(|item| item.is_map()) {
            let is_complete = item.get("server").is_some() && item.get("tool").is_some();
            if !is_complete && action.is_well_formed {
                let finding =
                    Code::MissingKey.error_at(&item.span, "an MCP tool needs `server` and `tool`");
                self.findings
                    .push(finding.with_hint_text("list each as `{server: tracker, tool: find}`"));
            }
            if let Some(tool) = self.read_mcp_tool(item) {
                tools.push((tool, item.span.clone()));
            }
        }
        tools
    }

    fn read_web_search(&mut self, node: &YamlNode) -> Option<WebSearch> {
        let enabled = node.flag().or(node.flag_at("enabled"));
        if enabled.is_none() {
            let finding =
                Code::MissingKey.error_at(&node.span, "web search is off without `enabled`");
            self.findings.push(finding.with_hint_text("add `enabled: true`").into_warning());
        }

        if enabled != Some(true) {
            return None;
        }
        Some(WebSearch {
            enabled: true,
            max_uses: node.number_at("max_uses").map(|count| count as u32),
            allowed_domains: node.strings_at("allowed_domains"),
            blocked_domains: node.strings_at("blocked_domains"),
            user_location: node.get("user_location").map(|location| UserLocation {
                city: location.string_at("city"),
                region: location.string_at("region"),
                country: location.string_at("country"),
                timezone: location.string_at("timezone"),
            }),
        })
    }

    fn read_bash_policy(&mut self, node: &YamlNode, is_well_formed: bool) -> BashPolicy {
        let mut rules = Vec::new();
        for item in node.items_at("rules") {
            let (Some(pattern), Some(action_word)) =
                (item.text_at("pattern"), item.lowercase_at("action"))
            else {
                let finding =
                    Code::MissingKey.error_at(&item.span, "a rule needs `pattern` and `action`");
                let finding = finding
                    .with_hint_text("write one such as `{pattern: '^git log', action: allow}`");
                if is_well_formed {
                    self.findings.push(finding);
                }
                continue;
            };
            let rule = BashRule {
                name: item.string_at("name"),
                pattern: pattern.value,
                action: if action_word == "deny" {
                    BashRuleAction::Deny
                } else {
                    BashRuleAction::Allow
                },
                enabled: item.flag_at("enabled") != Some(false),
            };
            match rule.regex() {
                Ok(_) => rules.push(rule),
                Err(message) => self.findings.push(
                    Code::InvalidValue.error_at(&pattern.span, message).with_hint_text(
                        "put a backslash before a character that is to match itself",
                    ),
                ),
            }
        }
        let policy = BashPolicy {
            rules,
            default_behavior: match node.lowercase_at("default_behavior").as_deref() {
                Some("allow") => DefaultBehavior::Allow,
                Some("deny") => DefaultBehavior::Deny,
                _ => DefaultBehavior::Ask,
            },
            deny_behavior: match node.lowercase_at("deny_behavior").as_deref() {
                Some("block") => DenyBehavior::Block,
                _ => DenyBehavior::AskUser,
            },
        };
        if let Err(error) = policy.validate() {
            self.findings.push(Code::InvalidValue.wrap_error(&node.span, &error, "fix the rules"));
        }
        policy
    }
}
