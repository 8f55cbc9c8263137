//! Compiles the arguments of an MCP action. Each is a constant or a field of the record, and plain
//! text is a field if it starts with a namespace and a dot.

use agac_base::diagnostic::{Code, FindingSeverity, Findings, Span, SpannedText, closest_name};
use serde_json::Value;

use super::name_resolver::{NameResolver, ResolveResult};
use super::references::resolve_reference;
use crate::config::{McpActionConfig, McpArgumentConfig, Project};
use crate::plan::mcp_server::McpToolRef;
use crate::plan::{ContextScope, FieldRef, McpArgument};

/// Compiles the arguments, and adds the fields that they name to `scope`.
pub(super) fn compile_arguments(
    resolver: &NameResolver,
    config: &McpActionConfig,
    scope: &mut ContextScope,
    findings: &mut Findings,
) -> Vec<(String, McpArgument)> {
    let mut arguments = Vec::new();
    for (name, argument) in &config.arguments {
        let argument = match argument {
            McpArgumentConfig::Constant(value) => Ok(Some(McpArgument::Constant(value.clone()))),
            McpArgumentConfig::Text(text) if is_field_reference(resolver, text, findings) => {
                compile_field_argument(resolver, text, scope, findings)
            }
            McpArgumentConfig::Text(text) => {
                Ok(Some(McpArgument::Constant(text.value.clone().into())))
            }
        };
        match argument {
            Ok(Some(argument)) => arguments.push((name.clone(), argument)),
            Ok(None) => {}
            Err(finding) => findings.extend(finding),
        }
    }
    arguments
}

/// Checks that the environment has what the tool's server needs to start.
pub(super) fn check_environment(
    tool: &McpToolRef,
    span: &Span,
    project: &Project,
    findings: &mut Findings,
) {
    if let Err(missing) = tool.server.check_environment(&project.root, &project.environment) {
        findings.push(Code::Environment.error_at(span, missing.message).with_hint(missing.hint));
    }
}

/// Whether `text` names a field. It reports text that only looks like one, since a misspelled
/// namespace must not silently turn a field into a constant.
fn is_field_reference(
    resolver: &NameResolver,
    text: &SpannedText,
    findings: &mut Findings,
) -> bool {
    let Some((name, rest)) = text.value.trim().split_once('.') else { return false };
    if resolver.is_namespace(name) || resolver.outer_namespaces(name).is_some() {
        return true;
    }
    let is_word = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    if is_word(name)
        && rest.trim_end_matches('?').split('.').all(|step| step == "*" || is_word(step))
    {
        let ancestors = resolver.ancestor_actions().map(|(action, _)| action.base_name());
        let constant_hint = format!("write `{{value: {}}}` if it is a constant", text.value);
        let message = format!("`{}` looks like a field, but `{name}` is no namespace", text.value);
        let finding = Code::UnknownName.error_at(&text.span, message);
        findings.push(match closest_name(name, ancestors.chain(["source", "seed"])) {
            Some(near) => {
                finding.with_hint(format!("did you mean `{near}.{rest}`? Or {constant_hint}"))
            }
            None => finding.with_hint(constant_hint).into_warning(),
        });
    }
    false
}

/// Resolves an argument that names a field. Returns `Ok(None)` if it names a loop's feedback (the
/// previous round's output) in the first round, where there is no feedback yet.
fn compile_field_argument(
    resolver: &NameResolver,
    text: &SpannedText,
    scope: &mut ContextScope,
    findings: &mut Findings,
) -> ResolveResult<Option<McpArgument>> {
    // A trailing `?` makes the field optional, with null as its default.
    let optional = text.value.trim().strip_suffix('?');
    let text = SpannedText {
        value: optional.unwrap_or(text.value.trim()).into(),
        span: text.span.clone(),
    };
    let name = text.value.split('.').next().unwrap_or_default();
    resolver.check_path(&[name.to_owned()], &text.span)?;
    let default = optional.map(|_| Value::Null);
    let Some(reference) =
        resolve_reference(resolver, &text, default, FindingSeverity::Error, findings)?.pop()
    else {
        return Ok(None);
    };
    if scope.is_dropped(&reference.namespace, &reference.path) {
        let action_name = resolver.action.base_name();
        let field = &text.value;
        let message = format!("action `{action_name}` drops `{field}`, but an argument reads it");
        let finding = Code::NotInScope.error_at(&text.span, message);
        return Err(Some(finding.with_hint_text("take it out of `arguments` or of `drop`")));
    }
    // The action now reads the field itself, so it is no longer only for judges.
    scope.judge_only.retain(|judged| !reference.covers(judged));
    // If `observe` already lists the field, that entry and its default are kept.
    let is_same_field = |observed: &FieldRef| {
        observed.namespace == reference.namespace && observed.path == reference.path
    };
    if !scope.observe.iter().any(is_same_field) {
        scope.observe.push(reference.clone());
    }
    Ok(Some(McpArgument::Field(reference)))
}
