//! The settings of a `kind: agent` action.

use super::action::{ActionConfig, Layers, Reader};
use super::node::Node;
use super::work::{LlmConfig, ReplyConfig};
use crate::diagnostic::{Code, Span, Text};
use crate::plan::mcp_server::Tool;
use crate::policy::{Action, BashPolicy, DefaultBehavior, DenyBehavior, Rule};
use crate::vendors::{Usd, UserLocation, WebSearch};

const MAX_ITERATIONS: u32 = 50;

pub(crate) struct AgentConfig {
    /// The built-in ones. `None` if no tool is listed.
    pub(crate) tools: Option<Vec<Text>>,
    pub(crate) mcp_tools: Vec<(Tool, Span)>,
    pub(crate) model: Option<Text>,
    pub(crate) soul: Option<Text>,
    pub(crate) skills: Option<Vec<Text>>,
    pub(crate) instructions: String,
    pub(crate) memory: bool,
    pub(crate) search: Option<WebSearch>,
    pub(crate) max_iterations: u32,
    pub(crate) max_cost: Option<Usd>,
    pub(crate) read_paths: Vec<Text>,
    pub(crate) write_paths: Vec<Text>,
    pub(crate) safe_mode: bool,
    pub(crate) bash_policy: Option<BashPolicy>,
    /// Its records go one at a time, whatever `record_concurrency` it inherits.
    pub(crate) works_alone: bool,
}

impl Reader<'_> {
    pub(super) fn agent(&mut self, layers: &Layers, action: &ActionConfig) -> LlmConfig {
        let node = layers.merged;
        let mut llm = self.llm(node, action);
        // Its reply is a call of `output`, whatever `json_mode` it inherits.
        if node.get("schema").or(node.get("schema_name")).is_none() {
            let field = node.string_at("output_field").unwrap_or_else(|| "content".into());
            llm.reply = ReplyConfig::Text { field };
        } else if node.flag_at("json_mode") == Some(false) {
            llm.reply = self.json_reply(node);
        }
        let empty = Node::empty_map(&action.name.span);
        let block = node.get("agent").unwrap_or(&empty);
        let tools = block.get("tools").map(|_| block.texts_at("tools"));
        let changes_files =
            tools.iter().flatten().any(|tool| ["bash", "patch"].contains(&tool.value.as_str()));
        let listed = block.get("tools").map_or(&[][..], Node::items).iter();
        let mcp_tools = listed.filter(|item| item.is_map()).filter_map(|item| {
            if item.get("server").and(item.get("tool")).is_none() && action.sound {
                let finding =
                    Code::MissingKey.at(&item.span, "an MCP tool needs `server` and `tool`");
                self.findings.push(finding.fix("list each as `{server: tracker, tool: find}`"));
            }
            Some((self.mcp_tool(item)?, item.span.clone()))
        });
        let agent = AgentConfig {
            tools,
            mcp_tools: mcp_tools.collect(),
            model: block.text_at("model"),
            soul: block.text_at("soul"),
            skills: block.get("skills").map(|_| block.texts_at("skills")),
            instructions: block.string_at("instructions").unwrap_or_default(),
            memory: block.flag_at("memory") == Some(true),
            search: block.get("web_search").and_then(|search| self.search(search)),
            max_iterations: block.number_at("max_iterations").map_or(MAX_ITERATIONS, |n| n as u32),
            max_cost: block.number_at("max_cost").map(Usd::from_dollars),
            read_paths: block.texts_at("read_paths"),
            write_paths: block.texts_at("write_paths"),
            safe_mode: block.flag_at("safe_mode") != Some(false),
            bash_policy: block.get("bash_policy").map(|policy| self.policy(policy, action.sound)),
            works_alone: changes_files && layers.own.get("record_concurrency").is_none(),
        };
        LlmConfig { agent: Some(agent), ..llm }
    }

    fn search(&mut self, node: &Node) -> Option<WebSearch> {
        let enabled = node.flag().or(node.flag_at("enabled"));
        if enabled.is_none() {
            let finding = Code::MissingKey.at(&node.span, "web search is off without `enabled`");
            self.findings.push(finding.fix("add `enabled: true`").warning());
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

    fn policy(&mut self, node: &Node, sound: bool) -> BashPolicy {
        let action = |word: &str| if word == "deny" { Action::Deny } else { Action::Allow };
        let mut rules = Vec::new();
        for item in node.get("rules").map_or(&[][..], Node::items) {
            let Some((pattern, word)) = item.text_at("pattern").zip(item.word_at("action")) else {
                let finding =
                    Code::MissingKey.at(&item.span, "a rule needs `pattern` and `action`");
                let finding =
                    finding.fix("write one such as `{pattern: '^git log', action: allow}`");
                self.findings.extend(sound.then_some(finding));
                continue;
            };
            let (name, enabled) = (item.string_at("name"), item.flag_at("enabled") != Some(false));
            let rule = Rule { name, pattern: pattern.value, action: action(&word), enabled };
            match rule.regex() {
                Ok(_) => rules.push(rule),
                Err(message) => self.findings.push(
                    Code::InvalidValue
                        .at(&pattern.span, message)
                        .fix("put a backslash before a character that is to match itself"),
                ),
            }
        }
        let policy = BashPolicy {
            rules,
            default_behavior: match node.word_at("default_behavior").as_deref() {
                Some("allow") => DefaultBehavior::Allow,
                Some("deny") => DefaultBehavior::Deny,
                _ => DefaultBehavior::Ask,
            },
            deny_behavior: match node.word_at("deny_behavior").as_deref() {
                Some("block") => DenyBehavior::Block,
                _ => DenyBehavior::AskUser,
            },
        };
        if let Err(error) = policy.check() {
            self.findings.push(Code::InvalidValue.explain(&node.span, &error, "mend the rules"));
        }
        policy
    }
}
