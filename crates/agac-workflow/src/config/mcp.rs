//! Reads the project file's `mcp_servers`, and the settings of a `kind: mcp` action, which calls
//! one tool of such a server for each record.

use std::sync::Arc;

use agac_base::diagnostic::{Code, Finding, Findings, SpannedText, unknown_name_hint};
use agac_base::secret;
use serde_json::Value;

use super::asset_loader::RawSchema;
use super::reader::{ActionHeader, ActionReader, SettingLayers, written_schema};
use super::yaml_node::{YamlEntry, YamlKind, YamlNode};
use crate::plan::mcp_server::{McpServer, McpToolRef};

pub struct McpActionConfig {
    /// The tool to call. It is `None` after an error.
    pub tool: Option<McpToolRef>,
    /// The output schema. It is `None` after an error.
    pub schema: Option<Arc<RawSchema>>,
    pub arguments: Vec<(String, McpArgumentConfig)>,
}

/// The value that is passed for one of the tool's parameters.
pub enum McpArgumentConfig {
    /// A reference to a field if it starts with a namespace (`source` or an action's name) and a
    /// dot, and otherwise literal text.
    Text(SpannedText),
    Constant(Value),
}

/// Checks each entry of `mcp_servers`, and warns of secrets that are written in its `env`.
pub(super) fn check_project(project: &YamlNode, findings: &mut Findings) {
    for (name, entry) in server_entries(project) {
        findings.ok_or_report(read_server(name, entry));
        for (variable, entry) in entry.value.non_null_entries_at("env") {
            let value = entry.value.string().unwrap_or_default();
            if secret::is_secret_name(variable)
                && secret::looks_like_secret(&value)
                && !value.contains("${")
            {
                let finding = Code::LiteralSecret
                    .error_at(&entry.key_span, format!("`{variable}` seems to hold a secret"));
                let hint = format!("write `{variable}: ${{{variable}}}`, and set that in .env");
                findings.push(finding.with_hint(hint).without_excerpt().into_warning());
            }
        }
    }
}

fn server_entries(project: &YamlNode) -> impl Iterator<Item = (&str, &YamlEntry)> {
    project.entries_at("mcp_servers")
}

fn read_server(name: &str, entry: &YamlEntry) -> Result<McpServer, Finding> {
    let node = &entry.value;
    let command = node.string_at("command").filter(|command| !command.trim().is_empty());
    let command = command.ok_or_else(|| {
        Code::MissingKey
            .error_at(&entry.key_span, format!("the MCP server `{name}` has no `command`"))
            .with_hint_text(
                "name the program that serves over stdio, with its arguments under `args`",
            )
            .without_excerpt()
    })?;
    let text = |node: &YamlNode| node.string().or_else(|| Some(node.flag()?.to_string()));
    let env = node.non_null_entries_at("env");
    Ok(McpServer {
        name: name.to_owned(),
        command,
        args: node.strings_at("args"),
        env: env.filter_map(|(name, entry)| Some((name.into(), text(&entry.value)?))).collect(),
        cwd: node.string_at("cwd"),
    })
}

impl ActionReader<'_> {
    pub(super) fn read_mcp(
        &mut self,
        layers: &SettingLayers,
        action: &ActionHeader,
    ) -> McpActionConfig {
        let node = layers.merged;
        let schema = written_schema(node);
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
                layers.own.text_at(key).filter(|text| text.value.eq_ignore_ascii_case(word))
            {
                let finding = Code::InvalidValue.error_at(&text.span, message);
                self.findings.push(finding.with_hint(format!("remove `{key}`")));
            }
        }
        let arguments = node.entries_at("arguments");
        McpActionConfig {
            arguments: arguments
                .map(|(name, entry)| (name.into(), read_argument(&entry.value)))
                .collect(),
            tool: self.read_mcp_tool(node),
            schema: schema.and_then(|schema| self.assets.load_schema(schema, self.findings)),
        }
    }

    /// Looks up the tool that the `server` and `tool` keys of a map name.
    pub(super) fn read_mcp_tool(&mut self, node: &YamlNode) -> Option<McpToolRef> {
        let written = node.text_at("server")?;
        let Some((name, entry)) =
            server_entries(self.project_yaml).find(|(name, _)| *name == written.value)
        else {
            let message = format!("the project has no MCP server `{}`", written.value);
            let names = server_entries(self.project_yaml).map(|(name, _)| name);
            let fallback_hint = "describe it under `mcp_servers` in agent_actions.yml";
            let hint = unknown_name_hint(&written.value, names, fallback_hint);
            self.findings.push(Code::UnknownName.error_at(&written.span, message).with_hint(hint));
            return None;
        };
        // Errors in the server's entry have been reported by `check_project`.
        Some(McpToolRef {
            server: read_server(name, entry).ok()?.into(),
            name: node.string_at("tool")?,
        })
    }
}

/// Reads an argument. `{value: x}` is always the constant `x`, even if `x` looks like a field.
fn read_argument(node: &YamlNode) -> McpArgumentConfig {
    match (&node.entries().collect::<Vec<_>>()[..], &node.kind) {
        ([("value", entry)], _) => McpArgumentConfig::Constant(entry.value.to_json()),
        (_, YamlKind::Text(text) | YamlKind::Deferred(text)) => {
            McpArgumentConfig::Text(SpannedText { value: text.clone(), span: node.span.clone() })
        }
        _ => McpArgumentConfig::Constant(node.to_json()),
    }
}

/// Warns if an action of another kind has the keys of an MCP action.
pub(super) fn warn_of_misplaced_keys(node: &YamlNode, findings: &mut Findings) {
    let mut keys = ["server", "tool", "arguments"].into_iter();
    if let Some((key, entry)) = keys.find_map(|key| Some((key, node.entry(key)?))) {
        let finding = Code::Incompatible
            .error_at(&entry.key_span, format!("`{key}` belongs to an MCP action"));
        findings.push(finding.with_hint_text("add `kind: mcp`, or remove it").into_warning());
    }
}
