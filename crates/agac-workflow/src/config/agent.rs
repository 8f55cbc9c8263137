//! The settings of a `kind: agent` action.

use super::action::{ActionConfig, ActionReader, SettingLayers};
use super::node::YamlNode;
use super::work::{LlmConfig, ReplyConfig};
use crate::plan::mcp_server::McpToolRef;
use agac_base::diagnostic::{Code, Span, SpannedText};
use agac_lang::bash_policy::{BashPolicy, BashRule, BashRuleAction, DefaultBehavior, DenyBehavior};
use agac_llm::{Usd, UserLocation, WebSearch};

const DEFAULT_MAX_ITERATIONS: u32 = 50;

pub struct AgentConfig {
    /// The built-in ones. `None` if no tool is listed.
    pub tools: Option<Vec<SpannedText>>,
    pub mcp_tools: Vec<(McpToolRef, Span)>,
    pub model: Option<SpannedText>,
    pub soul: Option<SpannedText>,
    pub skills: Option<Vec<SpannedText>>,
    pub instructions: String,
    pub memory: bool,
    pub web_search: Option<WebSearch>,
    pub max_iterations: u32,
    pub max_cost: Option<Usd>,
    pub read_paths: Vec<SpannedText>,
    pub write_paths: Vec<SpannedText>,
    pub safe_mode: bool,
    pub bash_policy: Option<BashPolicy>,
    /// Its records go one at a time, whatever `record_concurrency` it inherits.
    pub is_sequential: bool,
}

impl ActionReader<'_> {
    pub(super) fn read_agent(
        &mut self,
        layers: &SettingLayers,
        action: &ActionConfig,
    ) -> LlmConfig {
        let node = layers.merged;
        let mut llm = self.read_llm(node, action);
        // Its reply is a call of `output`, whatever `json_mode` it inherits.
        if node.get("schema").or(node.get("schema_name")).is_none() {
            let field = node.string_at("output_field").unwrap_or_else(|| "content".into());
            llm.reply = ReplyConfig::Text { field };
        } else if node.flag_at("json_mode") == Some(false) {
            llm.reply = self.read_json_reply(node);
        }
        let empty = YamlNode::empty_map(&action.name.span);
        let block = node.get("agent").unwrap_or(&empty);
        let tools = block.get("tools").map(|_| block.texts_at("tools"));
        let changes_files =
            tools.iter().flatten().any(|tool| ["bash", "patch"].contains(&tool.value.as_str()));
        let listed = block.get("tools").map_or(&[][..], YamlNode::items).iter();
        let mcp_tools = listed.filter(|item| item.is_map()).filter_map(|item| {
            if item.get("server").and(item.get("tool")).is_none() && action.is_well_formed {
                let finding =
                    Code::MissingKey.error_at(&item.span, "an MCP tool needs `server` and `tool`");
                self.findings
                    .push(finding.with_hint_text("list each as `{server: tracker, tool: find}`"));
            }
            Some((self.read_mcp_tool(item)?, item.span.clone()))
        });
        let agent = AgentConfig {
            tools,
            mcp_tools: mcp_tools.collect(),
            model: block.text_at("model"),
            soul: block.text_at("soul"),
            skills: block.get("skills").map(|_| block.texts_at("skills")),
            instructions: block.string_at("instructions").unwrap_or_default(),
            memory: block.flag_at("memory") == Some(true),
            web_search: block.get("web_search").and_then(|search| self.read_web_search(search)),
            max_iterations: block
                .number_at("max_iterations")
                .map_or(DEFAULT_MAX_ITERATIONS, |n| n as u32),
            max_cost: block.number_at("max_cost").map(Usd::from_dollars),
            read_paths: block.texts_at("read_paths"),
            write_paths: block.texts_at("write_paths"),
            safe_mode: block.flag_at("safe_mode") != Some(false),
            bash_policy: block
                .get("bash_policy")
                .map(|policy| self.read_bash_policy(policy, action.is_well_formed)),
            is_sequential: changes_files && layers.own.get("record_concurrency").is_none(),
        };
        LlmConfig { agent: Some(agent), ..llm }
    }

    fn read_web_search(&mut self, node: &YamlNode) -> Option<WebSearch> {
        let enabled = node.flag().or(node.flag_at("enabled"));
        if enabled.is_none() {
            let finding =
                Code::MissingKey.error_at(&node.span, "web search is off without `enabled`");
            self.findings.push(finding.with_hint_text("add `enabled: true`").into_warning());
        }
        let list = |key| node.texts_at(key).into_iter().map(|text| text.value).collect();
        (enabled == Some(true)).then(|| WebSearch {
            enabled: true,
            max_uses: node.number_at("max_uses").map(|count| count as u32),
            allowed_domains: list("allowed_domains"),
            blocked_domains: list("blocked_domains"),
            user_location: node.get("user_location").map(|place| UserLocation {
                city: place.string_at("city"),
                region: place.string_at("region"),
                country: place.string_at("country"),
                timezone: place.string_at("timezone"),
            }),
        })
    }

    fn read_bash_policy(&mut self, node: &YamlNode, sound: bool) -> BashPolicy {
        let action =
            |word: &str| if word == "deny" { BashRuleAction::Deny } else { BashRuleAction::Allow };
        let mut rules = Vec::new();
        for item in node.get("rules").map_or(&[][..], YamlNode::items) {
            let Some((pattern, word)) = item.text_at("pattern").zip(item.lowercase_at("action"))
            else {
                let finding =
                    Code::MissingKey.error_at(&item.span, "a rule needs `pattern` and `action`");
                let finding = finding
                    .with_hint_text("write one such as `{pattern: '^git log', action: allow}`");
                self.findings.extend(sound.then_some(finding));
                continue;
            };
            let (name, enabled) = (item.string_at("name"), item.flag_at("enabled") != Some(false));
            let rule = BashRule { name, pattern: pattern.value, action: action(&word), enabled };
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
            self.findings.push(Code::InvalidValue.wrap_error(&node.span, &error, "mend the rules"));
        }
        policy
    }
}
