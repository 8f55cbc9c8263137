//! Finds which keys of the run's state (values shared by all records) an action reads. Also checks
//! that a run-level action, which runs once for the whole run, reads no field of a record.

use agac_base::diagnostic::{Code, Findings};
use agac_lang::template::PromptTemplate;

use super::name_resolver::{NON_RECORD_NAMESPACES, NameResolver};
use crate::plan::{ActionWork, ContextScope, FieldRef, Guard};

/// Fills `scope.state_keys`, and reports the reads that the action cannot make.
pub(super) fn collect_state_reads(
    resolver: &NameResolver,
    guard: Option<&Guard>,
    work: &ActionWork,
    prompts: &[&PromptTemplate],
    scope: &mut ContextScope,
    findings: &mut Findings,
) {
    let action = resolver.action;
    if action.is_run_level {
        check_reads_no_record(resolver, scope, findings);
    }
    scope.state_keys = state_keys(resolver, guard, work, prompts, scope);
    if !scope.state_keys.is_empty() && !resolver.has_state() {
        let message = format!("`{}` reads `state`, but the workflow has none", action.base_name());
        let hint = "give the workflow a `state:` with the initial values";
        let finding = Code::UnknownName.error_at(&action.name.span, message);
        findings.push(finding.with_hint_text(hint).into_warning());
    }
}

fn check_reads_no_record(resolver: &NameResolver, scope: &ContextScope, findings: &mut Findings) {
    let is_run_wide =
        |name: &str| NON_RECORD_NAMESPACES.contains(&name) || resolver.is_state_namespace(name);
    let mut namespaces = scope_references(scope).map(|reference| &reference.namespace);
    let Some(namespace) = namespaces.find(|namespace| !is_run_wide(namespace)) else { return };
    let action = resolver.action;
    let message =
        format!("`{}` runs once, so it cannot read a record's `{namespace}`", action.base_name());
    let hint = "read `state`, which holds what earlier run-level actions gave; a tool with \
                `granularity: file` can sum up records";
    findings.push(Code::NotInScope.error_at(&action.name.span, message).with_hint_text(hint));
}

/// Returns the keys that the action reads, sorted. `None` means the whole state.
fn state_keys(
    resolver: &NameResolver,
    guard: Option<&Guard>,
    work: &ActionWork,
    prompts: &[&PromptTemplate],
    scope: &ContextScope,
) -> Vec<Option<String>> {
    let mut keys = Vec::new();
    let mut add_read = |namespace: &str, key: Option<&String>| {
        if resolver.is_state_namespace(namespace) {
            keys.push(key.cloned());
        }
    };
    for read in prompts.iter().flat_map(|prompt| prompt.reads()) {
        add_read(&read.path[0], read.path.get(1));
    }
    if let ActionWork::Route(route) = work {
        add_read(&route.field_path[0], route.field_path.get(1));
    }
    for path in guard.map(Guard::field_paths).unwrap_or_default() {
        add_read(&path[0], path.get(1));
    }
    for reference in scope_references(scope) {
        add_read(&reference.namespace, reference.path.first());
    }
    keys.sort();
    keys.dedup();
    keys
}

fn scope_references(scope: &ContextScope) -> impl Iterator<Item = &FieldRef> {
    scope.observe.iter().chain(&scope.passthrough).chain(&scope.attachments)
}
