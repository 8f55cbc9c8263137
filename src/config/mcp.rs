//! The project file's `mcp_servers`, and the settings of a `kind: mcp` action.

use std::sync::Arc;

use serde_json::Value;

use super::action::{ActionConfig, Layers, Reader};
use super::library::SchemaText;
use super::node::{Entry, Kind, Node};
use crate::diagnostic::{Code, Finding, Findings, Text, suggest};
use crate::plan::mcp_server::{Server, Tool};
use crate::secret;

pub(crate) struct McpConfig {
    /// None after an error. So is the schema.
    pub(crate) tool: Option<Tool>,
    pub(crate) schema: Option<Arc<SchemaText>>,
    pub(crate) arguments: Vec<(String, ArgumentConfig)>,
}

pub(crate) enum ArgumentConfig {
    /// A field, if it starts with a namespace.
    Text(Text),
    Constant(Value),
}

pub(super) fn check_project(project: &Node, findings: &mut Findings) {
    for (name, entry) in servers(project) {
        findings.keep(server(name, entry));
        for (variable, entry) in entry.value.get("env").into_iter().flat_map(Node::written) {
            let value = entry.value.string().unwrap_or_default();
            if secret::is_named_as_one(variable) && secret::is_plausible(&value) {
                let finding = Code::LiteralSecret
                    .at(&entry.key, format!("`{variable}` seems to hold a secret"));
                let hint = format!("write `{variable}: ${{{variable}}}`, and set that in .env");
                let finding = finding.hint(hint).without_excerpt().warning();
                findings.extend((!value.contains("${")).then_some(finding));
            }
        }
    }
}

fn servers(project: &Node) -> impl Iterator<Item = (&str, &Entry)> {
    project.get("mcp_servers").into_iter().flat_map(Node::entries)
}

fn server(name: &str, Entry { key, value: node }: &Entry) -> Result<Server, Finding> {
    let command = node.string_at("command").filter(|command| !command.trim().is_empty());
    let command = command.ok_or_else(|| {
        Code::MissingKey
            .at(key, format!("the MCP server `{name}` has no `command`"))
            .fix("name the program that serves over stdio, with its arguments under `args`")
            .without_excerpt()
    })?;
    let text = |node: &Node| node.string().or_else(|| Some(node.flag()?.to_string()));
    let env = node.get("env").into_iter().flat_map(Node::written);
    Ok(Server {
        name: name.to_owned(),
        command,
        args: node.texts_at("args").into_iter().map(|argument| argument.value).collect(),
        env: env.filter_map(|(name, entry)| Some((name.into(), text(&entry.value)?))).collect(),
        cwd: node.string_at("cwd"),
    })
}

impl Reader<'_> {
    pub(super) fn mcp(&mut self, layers: &Layers, action: &ActionConfig) -> McpConfig {
        let node = layers.merged;
        let schema = node.get("schema").or(node.get("schema_name"));
        for (key, value, hint) in [
            ("server", node.get("server"), "name one of the project's `mcp_servers`"),
            ("tool", node.get("tool"), "name the server's tool that is to be called"),
            ("schema", schema, "list the fields that it returns, as in `schema: {result: string}`"),
        ] {
            if value.is_none() && action.sound {
                let message = format!("the MCP action `{}` has no `{key}`", action.label());
                self.findings.push(Code::MissingKey.at(&action.name.span, message).fix(hint));
            }
        }
        for key in ["prompt", "impl"] {
            if let Some(entry) = node.entry(key) {
                let message = format!("an MCP action makes one fixed call, so it takes no `{key}`");
                let hint = "remove it; to let a model choose the calls, use `kind: agent`";
                self.findings.push(Code::Incompatible.at(&entry.key, message).fix(hint));
            }
        }
        for (key, word, message) in [
            ("granularity", "file", "an MCP tool is given one record at a time, not a file"),
            ("run_mode", "batch", "an MCP tool runs here, not in a batch"),
        ] {
            if let Some(text) =
                layers.own.text_at(key).filter(|it| it.value.eq_ignore_ascii_case(word))
            {
                let finding = Code::InvalidValue.at(&text.span, message);
                self.findings.push(finding.hint(format!("remove `{key}`")));
            }
        }
        let arguments = node.get("arguments").into_iter().flat_map(Node::entries);
        McpConfig {
            arguments: arguments.map(|(name, it)| (name.into(), argument(&it.value))).collect(),
            tool: self.mcp_tool(node),
            schema: schema.and_then(|schema| self.library.schema(schema, self.findings)),
        }
    }

    /// What the `server` and `tool` of a map name.
    pub(super) fn mcp_tool(&mut self, node: &Node) -> Option<Tool> {
        let written = node.text_at("server")?;
        let Some((name, entry)) = servers(self.project).find(|(name, _)| *name == written.value)
        else {
            let message = format!("the project has no MCP server `{}`", written.value);
            let names = servers(self.project).map(|(name, _)| name);
            let otherwise = "describe it under `mcp_servers` in agent_actions.yml";
            let hint = suggest(&written.value, names, otherwise);
            self.findings.push(Code::UnknownName.at(&written.span, message).hint(hint));
            return None;
        };
        // Its faults have been reported with the project file's.
        Some(Tool { server: server(name, entry).ok()?.into(), name: node.string_at("tool")? })
    }
}

fn argument(node: &Node) -> ArgumentConfig {
    match (&node.entries().collect::<Vec<_>>()[..], &node.kind) {
        ([("value", entry)], _) => ArgumentConfig::Constant(entry.value.to_json()),
        (_, Kind::Text(text) | Kind::Deferred(text)) => {
            ArgumentConfig::Text(Text { value: text.clone(), span: node.span.clone() })
        }
        _ => ArgumentConfig::Constant(node.to_json()),
    }
}

/// Warns of an MCP action's keys on any other.
pub(super) fn doubt_strays(node: &Node, findings: &mut Findings) {
    let mut keys = ["server", "tool", "arguments"].into_iter();
    if let Some((key, entry)) = keys.find_map(|key| Some((key, node.entry(key)?))) {
        let finding =
            Code::Incompatible.at(&entry.key, format!("`{key}` belongs to an MCP action"));
        findings.push(finding.fix("add `kind: mcp`, or remove it").warning());
    }
}
