//! The project file's `mcp_servers`, and the settings of a `kind: mcp` action.

use std::sync::Arc;

use serde_json::Value;

use super::action::{ActionConfig, ActionReader, SettingLayers};
use super::library::RawSchema;
use super::node::{YamlEntry, YamlKind, YamlNode};
use crate::plan::mcp_server::{McpServer, McpToolRef};
use agac_base::diagnostic::{Code, Finding, Findings, SpannedText, unknown_name_hint};
use agac_base::secret;

pub struct McpActionConfig {
    /// None after an error. So is the schema.
    pub tool: Option<McpToolRef>,
    pub schema: Option<Arc<RawSchema>>,
    pub arguments: Vec<(String, McpArgumentConfig)>,
}

pub enum McpArgumentConfig {
    /// A field, if it starts with a namespace.
    Text(SpannedText),
    Constant(Value),
}

pub(super) fn check_project(project: &YamlNode, findings: &mut Findings) {
    for (name, entry) in server_entries(project) {
        findings.ok_or_report(read_server(name, entry));
        for (variable, entry) in
            entry.value.get("env").into_iter().flat_map(YamlNode::non_null_entries)
        {
            let value = entry.value.string().unwrap_or_default();
            if secret::is_secret_name(variable) && secret::looks_like_secret(&value) {
                let finding = Code::LiteralSecret
                    .error_at(&entry.key_span, format!("`{variable}` seems to hold a secret"));
                let hint = format!("write `{variable}: ${{{variable}}}`, and set that in .env");
                let finding = finding.with_hint(hint).without_excerpt().into_warning();
                findings.extend((!value.contains("${")).then_some(finding));
            }
        }
    }
}

fn server_entries(project: &YamlNode) -> impl Iterator<Item = (&str, &YamlEntry)> {
    project.get("mcp_servers").into_iter().flat_map(YamlNode::entries)
}

fn read_server(
    name: &str,
    YamlEntry { key_span: key, value: node }: &YamlEntry,
) -> Result<McpServer, Finding> {
    let command = node.string_at("command").filter(|command| !command.trim().is_empty());
    let command = command.ok_or_else(|| {
        Code::MissingKey
            .error_at(key, format!("the MCP server `{name}` has no `command`"))
            .with_hint_text(
                "name the program that serves over stdio, with its arguments under `args`",
            )
            .without_excerpt()
    })?;
    let text = |node: &YamlNode| node.string().or_else(|| Some(node.flag()?.to_string()));
    let env = node.get("env").into_iter().flat_map(YamlNode::non_null_entries);
    Ok(McpServer {
        name: name.to_owned(),
        command,
        args: node.texts_at("args").into_iter().map(|argument| argument.value).collect(),
        env: env.filter_map(|(name, entry)| Some((name.into(), text(&entry.value)?))).collect(),
        cwd: node.string_at("cwd"),
    })
}

impl ActionReader<'_> {
    pub(super) fn read_mcp(
        &mut self,
        layers: &SettingLayers,
        action: &ActionConfig,
    ) -> McpActionConfig {
        let node = layers.merged;
        let schema = node.get("schema").or(node.get("schema_name"));
        for (key, value, hint) in [
            ("server", node.get("server"), "name one of the project's `mcp_servers`"),
            ("tool", node.get("tool"), "name the server's tool that is to be called"),
            ("schema", schema, "list the fields that it returns, as in `schema: {result: string}`"),
        ] {
            if value.is_none() && action.is_well_formed {
                let message = format!("the MCP action `{}` has no `{key}`", action.base_name());
                self.findings.push(
                    Code::MissingKey.error_at(&action.name.span, message).with_hint_text(hint),
                );
            }
        }
        for key in ["prompt", "impl"] {
            if let Some(entry) = node.entry(key) {
                let message = format!("an MCP action makes one fixed call, so it takes no `{key}`");
                let hint = "remove it; to let a model choose the calls, use `kind: agent`";
                self.findings.push(
                    Code::Incompatible.error_at(&entry.key_span, message).with_hint_text(hint),
                );
            }
        }
        for (key, word, message) in [
            ("granularity", "file", "an MCP tool is given one record at a time, not a file"),
            ("run_mode", "batch", "an MCP tool runs here, not in a batch"),
        ] {
            if let Some(text) =
                layers.own.text_at(key).filter(|it| it.value.eq_ignore_ascii_case(word))
            {
                let finding = Code::InvalidValue.error_at(&text.span, message);
                self.findings.push(finding.with_hint(format!("remove `{key}`")));
            }
        }
        let arguments = node.get("arguments").into_iter().flat_map(YamlNode::entries);
        McpActionConfig {
            arguments: arguments
                .map(|(name, it)| (name.into(), read_argument(&it.value)))
                .collect(),
            tool: self.read_mcp_tool(node),
            schema: schema.and_then(|schema| self.assets.load_schema(schema, self.findings)),
        }
    }

    /// What the `server` and `tool` of a map name.
    pub(super) fn read_mcp_tool(&mut self, node: &YamlNode) -> Option<McpToolRef> {
        let written = node.text_at("server")?;
        let Some((name, entry)) =
            server_entries(self.project_yaml).find(|(name, _)| *name == written.value)
        else {
            let message = format!("the project has no MCP server `{}`", written.value);
            let names = server_entries(self.project_yaml).map(|(name, _)| name);
            let otherwise = "describe it under `mcp_servers` in agent_actions.yml";
            let hint = unknown_name_hint(&written.value, names, otherwise);
            self.findings.push(Code::UnknownName.error_at(&written.span, message).with_hint(hint));
            return None;
        };
        // Its faults have been reported with the project file's.
        Some(McpToolRef {
            server: read_server(name, entry).ok()?.into(),
            name: node.string_at("tool")?,
        })
    }
}

fn read_argument(node: &YamlNode) -> McpArgumentConfig {
    match (&node.entries().collect::<Vec<_>>()[..], &node.kind) {
        ([("value", entry)], _) => McpArgumentConfig::Constant(entry.value.to_json()),
        (_, YamlKind::Text(text) | YamlKind::Deferred(text)) => {
            McpArgumentConfig::Text(SpannedText { value: text.clone(), span: node.span.clone() })
        }
        _ => McpArgumentConfig::Constant(node.to_json()),
    }
}

/// Warns of an MCP action's keys on any other.
pub(super) fn warn_of_misplaced_keys(node: &YamlNode, findings: &mut Findings) {
    let mut keys = ["server", "tool", "arguments"].into_iter();
    if let Some((key, entry)) = keys.find_map(|key| Some((key, node.entry(key)?))) {
        let finding = Code::Incompatible
            .error_at(&entry.key_span, format!("`{key}` belongs to an MCP action"));
        findings.push(finding.with_hint_text("add `kind: mcp`, or remove it").into_warning());
    }
}
