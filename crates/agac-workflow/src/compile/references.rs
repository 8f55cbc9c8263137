//! Resolves a written field reference such as `source.title` for the passes that read one: the
//! scope, drops, judges and MCP arguments.

use agac_base::diagnostic::{Code, Finding, FindingSeverity, Findings, SpannedText};
use serde_json::Value;

use super::name_resolver::{NameResolver, ResolveResult};
use crate::plan::{ContextScope, FieldRef};

/// Resolves `namespace.field` or `namespace.*` to one reference, or to one for each copy of an
/// action with `versions`. `default` replaces a missing value. `undeclared_severity` is the
/// severity of naming a field that the namespace does not declare.
pub(super) fn resolve_reference(
    resolver: &NameResolver,
    text: &SpannedText,
    default: Option<Value>,
    undeclared_severity: FindingSeverity,
    findings: &mut Findings,
) -> ResolveResult<Vec<FieldRef>> {
    let written = text.value.trim();
    let mut path: Vec<_> = written.split('.').map(str::to_owned).collect();
    let name = path.remove(0);
    let lacks_dot = path.is_empty();
    path.pop_if(|last| last == "*");
    if lacks_dot || name.is_empty() || path.iter().any(|step| step.is_empty() || step == "*") {
        let hint = if !lacks_dot {
            "write `namespace.field`, or `namespace.*` for all its fields".to_owned()
        } else if resolver.is_namespace(written) {
            format!("write `{written}.*` for all its fields")
        } else {
            let owner = resolver.actions_declaring(written).first().copied().unwrap_or("source");
            format!("did you mean `{owner}.{written}`?")
        };
        let message = format!("`{written}` is not of the form `namespace.field`");
        return Err(Some(Code::InvalidValue.error_at(&text.span, message).with_hint(hint)));
    }
    let mut references = Vec::new();
    for namespace in resolver.resolve_namespaces(&name, &text.span)? {
        if let Some(field) = path.first()
            && let Err(finding) = resolver.check_field(&namespace, field, &text.span)
        {
            if undeclared_severity == FindingSeverity::Error {
                return Err(Some(finding));
            }
            findings.push(finding.into_warning());
        }
        references.push(FieldRef { namespace, path: path.clone(), default: default.clone() });
    }
    Ok(references)
}

/// Adds a reference unless the list already has it. If either of the two has no default, the field
/// becomes required.
pub(super) fn add_reference(list: &mut Vec<FieldRef>, reference: FieldRef) {
    let is_same_field = |listed: &&mut FieldRef| {
        listed.namespace == reference.namespace && listed.path == reference.path
    };
    match list.iter_mut().find(is_same_field) {
        Some(listed) if reference.default.is_none() => listed.default = None,
        Some(_) => {}
        None => list.push(reference),
    }
}

pub(super) fn is_any_dropped(scope: &ContextScope, references: &[FieldRef]) -> bool {
    references.iter().any(|reference| scope.is_dropped(&reference.namespace, &reference.path))
}

/// Returns the error for a field that is both dropped and read. `reader` names the setting that
/// reads it.
pub(super) fn dropped_but_read_error(
    resolver: &NameResolver,
    field: &SpannedText,
    reader: &str,
) -> Finding {
    let action_name = resolver.action.base_name();
    let message =
        format!("action `{action_name}` drops `{}`, but {reader} reads it", field.value.trim());
    Code::NotInScope
        .error_at(&field.span, message)
        .with_hint(format!("take it out of {reader} or of `drop`"))
}

pub(super) fn new_reference(namespace: &str, path: &[String]) -> FieldRef {
    FieldRef { namespace: namespace.to_owned(), path: path.to_vec(), default: None }
}

/// Splits `namespace.field` at its dots. The namespace stays as it is written, and is not resolved.
pub(super) fn parse_reference(text: &str) -> FieldRef {
    let mut path: Vec<_> = text.trim().split('.').map(str::to_owned).collect();
    let namespace = path.remove(0);
    path.pop_if(|last| last == "*");
    FieldRef { namespace, path, default: None }
}
