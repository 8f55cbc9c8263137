//! `context_scope`, with its references resolved.

use serde_json::Value;

use super::drops;
use super::view::{NameResolver, ResolveResult};
use crate::config::{FlowGate, WorkConfig};
use crate::plan::{ContextScope, FieldRef};
use agac_base::diagnostic::{Code, FindingSeverity, Findings, SpannedText};

/// What the scope observes and passes through. The flag is false if a reference had to be left out.
pub(super) fn compile(view: &NameResolver, findings: &mut Findings) -> (ContextScope, bool) {
    let written = &view.action.scope;
    let version = view.version_variables.get("version").cloned();
    let sends_context = !written.observe.is_empty();
    let mut scope = ContextScope { version, sends_context, ..ContextScope::default() };
    let mut whole = true;
    let mut list = |into: &mut Vec<FieldRef>, text, default, missing| match resolve_reference(
        view, text, default, missing, findings,
    ) {
        Ok(references) => {
            references.into_iter().for_each(|reference| add_reference(into, reference))
        }
        Err(finding) => {
            whole = false;
            findings.extend(finding);
        }
    };
    for (text, default) in &written.observe {
        let missing =
            if default.is_some() { FindingSeverity::Warning } else { FindingSeverity::Error };
        list(&mut scope.observe, text, default.clone(), missing);
    }
    for text in &written.passthrough {
        list(&mut scope.passthrough, text, None, FindingSeverity::Warning);
    }
    if let Some(FlowGate::Case { router, .. }) = &view.action.flow.gate
        && !view.action.is_run_level
    {
        let case = FieldRef { namespace: router.clone(), path: vec!["case".into()], default: None };
        add_reference(&mut scope.observe, case);
    }
    (scope, whole)
}

pub(super) fn compile_attachments(
    view: &NameResolver,
    scope: &ContextScope,
    findings: &mut Findings,
) -> Vec<FieldRef> {
    let model =
        view.action.model.as_ref().filter(|_| matches!(view.action.work, WorkConfig::Llm(_)));
    let mut attached = Vec::new();
    for text in model.into_iter().flat_map(|model| &model.attachments) {
        let optional = text.value.trim().strip_suffix('?');
        let field =
            SpannedText { value: optional.unwrap_or(&text.value).into(), span: text.span.clone() };
        let is_field = |it: &FieldRef| {
            !it.path.is_empty()
                && !["seed", "version", "workflow"].contains(&it.namespace.as_str())
                && !view.is_state_namespace(&it.namespace)
        };
        match resolve_reference(
            view,
            &field,
            optional.map(|_| Value::Null),
            FindingSeverity::Error,
            findings,
        ) {
            Ok(references) if is_any_dropped(scope, &references) => {
                findings.push(drops::dropped_but_read_error(view, &field, "`attachments`"));
            }
            Ok(references) if references.iter().all(is_field) => attached.extend(references),
            Ok(_) => findings.push(
                Code::InvalidValue
                    .error_at(&text.span, "an attachment must be one field of the record")
                    .with_hint_text(
                        "name the field that holds the file's path, such as `source.photo`",
                    ),
            ),
            Err(finding) => findings.extend(finding),
        }
    }
    attached
}

pub(super) fn is_any_dropped(scope: &ContextScope, references: &[FieldRef]) -> bool {
    references.iter().any(|reference| scope.is_dropped(&reference.namespace, &reference.path))
}

/// Keeps only the seed data in use, so that editing other seed files redoes nothing. `read` are
/// the names that a prompt reads, with `None` for all of them.
pub(super) fn retain_used_seeds<'a>(
    view: &NameResolver,
    scope: &mut ContextScope,
    read: impl Iterator<Item = Option<&'a String>>,
) {
    let observed = scope.observe.iter().filter(|reference| reference.namespace == "seed");
    let mut used: Vec<_> = observed.map(|reference| reference.path.first()).collect();
    used.extend(read.collect::<Vec<_>>());
    let is_used = |name: &String| used.iter().any(|used| used.is_none_or(|used| used == name));
    let written = &view.action.scope;
    scope.seed = (written.seed.iter().filter(|(name, _)| is_used(name)))
        .filter_map(|(name, data)| Some((name.clone(), data.clone()?)))
        .collect();
    scope.per_record_seeds =
        written.chosen_seeds.iter().filter(|seed| is_used(&seed.name)).cloned().collect();
}

/// Adds a reference unless the list has it. A field that is needed anywhere is not optional.
pub(super) fn add_reference(list: &mut Vec<FieldRef>, reference: FieldRef) {
    let same =
        |old: &&mut FieldRef| old.namespace == reference.namespace && old.path == reference.path;
    match list.iter_mut().find(same) {
        Some(old) if reference.default.is_none() => old.default = None,
        Some(_) => {}
        None => list.push(reference),
    }
}

/// `missing` is how grave an undeclared field is.
pub(super) fn resolve_reference(
    view: &NameResolver,
    text: &SpannedText,
    default: Option<Value>,
    missing: FindingSeverity,
    findings: &mut Findings,
) -> ResolveResult<Vec<FieldRef>> {
    let written = text.value.trim();
    let mut path: Vec<_> = written.split('.').map(str::to_owned).collect();
    let name = path.remove(0);
    let bare = path.is_empty();
    path.pop_if(|last| last == "*");
    if bare || name.is_empty() || path.iter().any(|step| step.is_empty() || step == "*") {
        let hint = match view.actions_declaring(written).first() {
            _ if !bare => "write `namespace.field`, or `namespace.*` for all its fields".to_owned(),
            _ if view.is_namespace(written) => format!("write `{written}.*` for all its fields"),
            owner => format!("did you mean `{}.{written}`?", owner.unwrap_or(&"source")),
        };
        let message = format!("`{written}` is not of the form `namespace.field`");
        return Err(Some(Code::InvalidValue.error_at(&text.span, message).with_hint(hint)));
    }
    let mut references = Vec::new();
    for namespace in view.resolve_namespaces(&name, &text.span)? {
        if let Some(Err(finding)) =
            path.first().map(|field| view.check_field(&namespace, field, &text.span))
        {
            if missing == FindingSeverity::Error {
                return Err(Some(finding));
            }
            findings.push(finding.into_warning());
        }
        references.push(FieldRef { namespace, path: path.clone(), default: default.clone() });
    }
    Ok(references)
}
