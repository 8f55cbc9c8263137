//! An MCP action, with the fields that its arguments name.

use serde_json::Value;

use super::scope;
use super::view::{NameResolver, ResolveResult};
use crate::config::{McpActionConfig, McpArgumentConfig, Project};
use crate::plan::mcp_server::McpToolRef;
use crate::plan::{ContextScope, McpArgument};
use agac_base::diagnostic::{Code, FindingSeverity, Findings, Span, SpannedText, closest_name};

/// `scope` gains the fields that they name.
pub(super) fn compile_arguments(
    view: &NameResolver,
    written: &McpActionConfig,
    scope: &mut ContextScope,
    findings: &mut Findings,
) -> Vec<(String, McpArgument)> {
    let mut arguments = Vec::new();
    for (name, argument) in &written.arguments {
        let argument = match argument {
            McpArgumentConfig::Constant(value) => Ok(Some(McpArgument::Constant(value.clone()))),
            McpArgumentConfig::Text(text) if is_field_reference(view, text, findings) => {
                compile_field_argument(view, text, scope, findings)
            }
            McpArgumentConfig::Text(text) => {
                Ok(Some(McpArgument::Constant(text.value.clone().into())))
            }
        };
        match argument {
            Ok(argument) => arguments.extend(argument.map(|argument| (name.clone(), argument))),
            Err(finding) => findings.extend(finding),
        }
    }
    arguments
}

pub(super) fn check_environment(
    tool: &McpToolRef,
    at: &Span,
    project: &Project,
    findings: &mut Findings,
) {
    if let Err(missing) = tool.server.check_environment(&project.root, &project.environment) {
        findings.push(Code::Environment.error_at(at, missing.message).with_hint(missing.hint));
    }
}

/// A slip in a namespace must not turn a field into a constant unseen.
fn is_field_reference(view: &NameResolver, text: &SpannedText, findings: &mut Findings) -> bool {
    let Some((name, rest)) = text.value.trim().split_once('.') else { return false };
    if view.is_namespace(name) || view.outer_namespaces(name).is_some() {
        return true;
    }
    let is_word = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    if is_word(name) && rest.trim_end_matches('?').split('.').all(|it| it == "*" || is_word(it)) {
        let upstream = view.ancestor_actions().map(|(action, _)| action.base_name());
        let forced = format!("write `{{value: {}}}` if it is a constant", text.value);
        let message = format!("`{}` looks like a field, but `{name}` is no namespace", text.value);
        let finding = Code::UnknownName.error_at(&text.span, message);
        findings.push(match closest_name(name, upstream.chain(["source", "seed"])) {
            Some(near) => finding.with_hint(format!("did you mean `{near}.{rest}`? Or {forced}")),
            None => finding.with_hint(forced).into_warning(),
        });
    }
    false
}

/// `None` for feedback in a loop's first round.
fn compile_field_argument(
    view: &NameResolver,
    text: &SpannedText,
    scope: &mut ContextScope,
    findings: &mut Findings,
) -> ResolveResult<Option<McpArgument>> {
    let optional = text.value.trim().strip_suffix('?');
    let text = SpannedText {
        value: optional.unwrap_or(text.value.trim()).into(),
        span: text.span.clone(),
    };
    let name = text.value.split('.').next().unwrap_or_default();
    view.check_path(&[name.to_owned()], &text.span)?;
    let default = optional.map(|_| Value::Null);
    let Some(reference) =
        scope::resolve_reference(view, &text, default, FindingSeverity::Error, findings)?.pop()
    else {
        return Ok(None);
    };
    if scope.is_dropped(&reference.namespace, &reference.path) {
        let (label, field) = (view.action.base_name(), &text.value);
        let message = format!("action `{label}` drops `{field}`, but an argument reads it");
        let finding = Code::NotInScope.error_at(&text.span, message);
        return Err(Some(finding.with_hint_text("take it out of `arguments` or of `drop`")));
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
    Ok(Some(McpArgument::Field(reference)))
}
