//! Compiles an action's `context_scope`: the fields that it observes and passes through, its
//! attachments, and the seed data (reference data from files) that it uses. The `drops` module
//! handles the fields that it drops.

use agac_base::diagnostic::{Code, FindingSeverity, Findings, SpannedText};
use agac_lang::template::PromptTemplate;
use serde_json::Value;

use super::name_resolver::{NON_RECORD_NAMESPACES, NameResolver};
use super::references::{add_reference, dropped_but_read_error, is_any_dropped, resolve_reference};
use crate::config::{FlowGate, WorkConfig};
use crate::plan::{ContextScope, FieldRef};

/// Resolves `observe` and `passthrough`. Returns the scope, and a flag that is false if an error
/// left a reference out.
pub(super) fn compile(resolver: &NameResolver, findings: &mut Findings) -> (ContextScope, bool) {
    let config = &resolver.action.scope;
    let version = resolver.version_variables.get("version").cloned();
    let sends_context = !config.observe.is_empty();
    let mut scope = ContextScope { version, sends_context, ..ContextScope::default() };
    let mut is_complete = true;
    let mut add_to = |list: &mut Vec<FieldRef>, text, default, severity| {
        let resolved = resolve_reference(resolver, text, default, severity, findings);
        match resolved {
            Ok(references) => {
                for reference in references {
                    add_reference(list, reference);
                }
            }
            Err(finding) => {
                is_complete = false;
                findings.extend(finding);
            }
        }
    };
    for (text, default) in &config.observe {
        let severity =
            if default.is_some() { FindingSeverity::Warning } else { FindingSeverity::Error };
        add_to(&mut scope.observe, text, default.clone(), severity);
    }
    for text in &config.passthrough {
        add_to(&mut scope.passthrough, text, None, FindingSeverity::Warning);
    }
    // The first action of a route's case also observes which case its router picked.
    if let Some(FlowGate::Case { router, .. }) = &resolver.action.flow.gate
        && !resolver.action.is_run_level
    {
        let case = FieldRef { namespace: router.clone(), path: vec!["case".into()], default: None };
        add_reference(&mut scope.observe, case);
    }
    (scope, is_complete)
}

/// Resolves the fields that contain the paths of a model action's attachments.
pub(super) fn compile_attachments(
    resolver: &NameResolver,
    scope: &ContextScope,
    findings: &mut Findings,
) -> Vec<FieldRef> {
    let (WorkConfig::Llm(_), Some(model)) = (&resolver.action.work, &resolver.action.model) else {
        return Vec::new();
    };
    let mut attached = Vec::new();
    for text in &model.attachments {
        // A trailing `?` makes the attachment optional.
        let optional = text.value.trim().strip_suffix('?');
        let field =
            SpannedText { value: optional.unwrap_or(&text.value).into(), span: text.span.clone() };
        let is_record_field = |reference: &FieldRef| {
            !reference.path.is_empty()
                && !NON_RECORD_NAMESPACES.contains(&reference.namespace.as_str())
                && !resolver.is_state_namespace(&reference.namespace)
        };
        let default = optional.map(|_| Value::Null);
        match resolve_reference(resolver, &field, default, FindingSeverity::Error, findings) {
            Ok(references) if is_any_dropped(scope, &references) => {
                findings.push(dropped_but_read_error(resolver, &field, "`attachments`"));
            }
            Ok(references) if references.iter().all(is_record_field) => attached.extend(references),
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

/// Keeps only the seed data in use, so that editing other seed files redoes nothing. `prompt_reads`
/// are the names of the seeds that a prompt reads, where `None` means that it reads every seed.
fn retain_used_seeds<'a>(
    resolver: &NameResolver,
    scope: &mut ContextScope,
    prompt_reads: impl Iterator<Item = Option<&'a String>>,
) {
    let observed = scope.observe.iter().filter(|reference| reference.namespace == "seed");
    let mut used: Vec<_> = observed.map(|reference| reference.path.first()).collect();
    used.extend(prompt_reads.collect::<Vec<_>>());
    let is_used = |name: &String| used.iter().any(|seed| seed.is_none_or(|seed| seed == name));
    let config = &resolver.action.scope;
    scope.seed = (config.seed.iter().filter(|(name, _)| is_used(name)))
        .filter_map(|(name, data)| Some((name.clone(), data.clone()?)))
        .collect();
    scope.per_record_seeds =
        config.per_record_seeds.iter().filter(|seed| is_used(&seed.name)).cloned().collect();
}

/// Keeps only the seed data that an action without a prompt observes.
pub(super) fn retain_observed_seeds(resolver: &NameResolver, scope: &mut ContextScope) {
    retain_used_seeds(resolver, scope, std::iter::empty());
}

/// Keeps only the seed data that is observed, or that one of the action's prompts reads.
pub(super) fn retain_seeds_of_prompts(
    resolver: &NameResolver,
    scope: &mut ContextScope,
    prompts: &[&PromptTemplate],
) {
    let reads: Vec<_> = prompts.iter().flat_map(|prompt| prompt.reads()).collect();
    let seed_reads = reads.iter().filter(|read| read.path[0] == "seed");
    retain_used_seeds(resolver, scope, seed_reads.map(|read| read.path.get(1)));
}
