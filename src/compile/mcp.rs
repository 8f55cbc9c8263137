//! An MCP action, with the fields that its arguments name.

use serde_json::Value;

use super::scope;
use super::view::{Checked, View};
use crate::config::{ArgumentConfig, McpConfig, Project};
use crate::diagnostic::{Code, Findings, Severity, Span, Text, nearest};
use crate::plan::mcp_server::Tool;
use crate::plan::{Argument, Scope};

/// `scope` gains the fields that they name.
pub(super) fn arguments(
    view: &View,
    written: &McpConfig,
    scope: &mut Scope,
    findings: &mut Findings,
) -> Vec<(String, Argument)> {
    let mut arguments = Vec::new();
    for (name, argument) in &written.arguments {
        let argument = match argument {
            ArgumentConfig::Constant(value) => Ok(Some(Argument::Constant(value.clone()))),
            ArgumentConfig::Text(text) if is_field(view, text, findings) => {
                field(view, text, scope, findings)
            }
            ArgumentConfig::Text(text) => Ok(Some(Argument::Constant(text.value.clone().into()))),
        };
        match argument {
            Ok(argument) => arguments.extend(argument.map(|argument| (name.clone(), argument))),
            Err(finding) => findings.extend(finding),
        }
    }
    arguments
}

pub(super) fn check_environment(
    tool: &Tool,
    at: &Span,
    project: &Project,
    findings: &mut Findings,
) {
    if let Err(missing) = tool.server.check_environment(&project.root, &project.environment) {
        findings.push(Code::Environment.at(at, missing.message).hint(missing.hint));
    }
}

/// A slip in a namespace must not turn a field into a constant unseen.
fn is_field(view: &View, text: &Text, findings: &mut Findings) -> bool {
    let Some((name, rest)) = text.value.trim().split_once('.') else { return false };
    if view.is_namespace(name) || view.outer_namespaces(name).is_some() {
        return true;
    }
    let is_word = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    if is_word(name) && rest.trim_end_matches('?').split('.').all(|it| it == "*" || is_word(it)) {
        let upstream = view.upstream().map(|(action, _)| action.label());
        let forced = format!("write `{{value: {}}}` if it is a constant", text.value);
        let message = format!("`{}` looks like a field, but `{name}` is no namespace", text.value);
        let finding = Code::UnknownName.at(&text.span, message);
        findings.push(match nearest(name, upstream.chain(["source", "seed"])) {
            Some(near) => finding.hint(format!("did you mean `{near}.{rest}`? Or {forced}")),
            None => finding.hint(forced).warning(),
        });
    }
    false
}

/// `None` for feedback in a loop's first round.
fn field(
    view: &View,
    text: &Text,
    scope: &mut Scope,
    findings: &mut Findings,
) -> Checked<Option<Argument>> {
    let optional = text.value.trim().strip_suffix('?');
    let text =
        Text { value: optional.unwrap_or(text.value.trim()).into(), span: text.span.clone() };
    let name = text.value.split('.').next().unwrap_or_default();
    view.path(&[name.to_owned()], &text.span)?;
    let default = optional.map(|_| Value::Null);
    let Some(reference) = scope::resolve(view, &text, default, Severity::Error, findings)?.pop()
    else {
        return Ok(None);
    };
    if scope.drops(&reference.namespace, &reference.path) {
        let (label, field) = (view.action.label(), &text.value);
        let message = format!("action `{label}` drops `{field}`, but an argument reads it");
        let finding = Code::NotInScope.at(&text.span, message);
        return Err(Some(finding.fix("take it out of `arguments` or of `drop`")));
    }
    scope.judge_only.retain(|judged| !reference.covers(judged));
    // What `observe` says of a missing field stands.
    if !scope
        .observe
        .iter()
        .any(|it| (&it.namespace, &it.path) == (&reference.namespace, &reference.path))
    {
        scope.observe.push(reference.clone());
    }
    Ok(Some(Argument::Field(reference)))
}
