//! Compiles `context_scope.drop`, which hides fields from an action. A field may be visible under
//! several names, as through a join, a branch or the run's state, so each dropped field is resolved
//! to all of them.
//!
//! A namespace is the group of fields under one name, such as `source` or an action's name. A
//! branch is a reusable group of actions, inside which names are aliases for full names.

use agac_base::diagnostic::{Code, Finding, FindingSeverity, Findings, SpannedText};
use serde_json::Value;

use super::copied_fields;
use super::name_resolver::NameResolver;
use super::output::DeclaredOutput;
use super::references::{add_reference, new_reference, parse_reference, resolve_reference};
use crate::config::{ActionConfig, WorkConfig};
use crate::plan::dropped::{is_likely_misspelling, path_below};
use crate::plan::{ContextScope, FieldRef, GROUP_NAMESPACE};

/// Fills `scope.drop`. Returns the number of leading references that come directly from the
/// action's `drop` list, which [`prune_unused`] must keep.
pub(super) fn compile(
    resolver: &NameResolver,
    scope: &mut ContextScope,
    findings: &mut Findings,
) -> usize {
    let config = &resolver.action.scope;
    for text in &config.drop {
        add_configured_drop(resolver, text, scope, findings);
    }
    let listed_count = scope.drop.len();
    for text in &config.extra_drops {
        add_configured_drop(resolver, text, scope, findings);
    }
    for text in config.drop.iter().chain(&config.extra_drops) {
        let field = parse_reference(&text.value);
        // A field that no schema declares may still appear in an output at run time.
        let is_undeclared = first_undeclared_segment(resolver, &field).is_some();
        for reference in aliased_references(resolver, &field) {
            if is_undeclared && resolver.producer(&reference.namespace).is_some() {
                add_reference(&mut scope.withheld.undeclared_drops, reference.clone());
            }
            add_reference(&mut scope.drop, reference);
        }
    }
    // A router's `case` repeats the value of the field that it routes on.
    for (action, _) in resolver.ancestor_actions() {
        let WorkConfig::Route(route) = &action.work else { continue };
        let routed_field = parse_reference(&route.on.value);
        if scope.is_dropped(&routed_field.namespace, &routed_field.path) {
            add_reference(&mut scope.drop, new_reference(&action.name.value, &["case".to_owned()]));
        }
    }
    copied_fields::hide_copies(resolver, scope);
    listed_count
}

/// Removes the references after the first `listed_count` that hide nothing in the finished scope.
/// The action's definition digest covers `drop`, so keeping them would redo finished records
/// needlessly.
pub(super) fn prune_unused(scope: &mut ContextScope, listed_count: usize) {
    for dropped in scope.drop.split_off(listed_count) {
        if hides_any_field(scope, &dropped) {
            scope.drop.push(dropped);
        }
    }
}

fn hides_any_field(scope: &ContextScope, dropped: &FieldRef) -> bool {
    let overlaps = |key: &str| key.is_empty() || path_below(key, &dropped.path).is_some();
    let mut reads = scope.observe.iter().chain(&scope.passthrough);
    let mut seeds = scope.seed.keys().chain(scope.per_record_seeds.iter().map(|seed| &seed.name));
    reads.any(|read| read.namespace == dropped.namespace && overlaps(&read.path.join(".")))
        // An action with `group_by` sees its group without listing it.
        || dropped.namespace == GROUP_NAMESPACE
        || dropped.namespace == "seed" && seeds.any(|name| overlaps(name))
        || dropped.namespace == "state"
            && scope.state_keys.iter().any(|key| overlaps(key.as_deref().unwrap_or_default()))
}

/// Checks one item of `drop`, and adds the references that it resolves to to `scope`.
fn add_configured_drop(
    resolver: &NameResolver,
    text: &SpannedText,
    scope: &mut ContextScope,
    findings: &mut Findings,
) {
    let written = parse_reference(&text.value);
    if let Some(finding) = unmatchable_drop_error(resolver, text, &written) {
        findings.push(finding);
        return;
    }
    // A drop inherited from the workflow's defaults also applies inside a branch, even though the
    // branch cannot use that name itself.
    if text.value.contains('.')
        && let Some(namespaces) = resolver.outer_namespaces(&written.namespace)
    {
        for namespace in namespaces {
            add_reference(&mut scope.drop, new_reference(&namespace, &written.path));
        }
        return;
    }
    match resolve_reference(resolver, text, None, FindingSeverity::Warning, findings) {
        Ok(references) => {
            for reference in references {
                add_reference(&mut scope.drop, reference);
            }
        }
        Err(Some(finding)) if finding.code == Code::InvalidValue => findings.push(finding),
        // A group has its members' fields only in its key, which `copied_fields` hides.
        Err(Some(finding)) if finding.code == Code::NotInScope && resolver.works_on_groups() => {}
        // An inherited `drop` may well name an action that comes later, or one inside a branch.
        Err(_) if is_known_action(resolver, &written.namespace) => {}
        Err(Some(finding)) if may_be_absent(resolver, text, &written.namespace) => {
            findings.push(finding.into_warning());
            scope.unresolved_drops.push(written);
        }
        Err(finding) => findings.extend(finding),
    }
}

fn is_known_action(resolver: &NameResolver, name: &str) -> bool {
    !actions_named(resolver, name).is_empty()
        || resolver
            .all_actions()
            .any(|(_, output)| output.origins.iter().any(|origin| origin.has_name(name)))
}

/// Whether it is plausibly intentional that `name` matches no action, so that a warning is enough.
fn may_be_absent(resolver: &NameResolver, text: &SpannedText, name: &str) -> bool {
    let mut names = resolver
        .all_actions()
        .map(|(action, _)| action.base_name())
        .chain(["source", "seed", "state"]);
    let is_misspelled = names
        .any(|known| known.eq_ignore_ascii_case(name.trim()) || is_likely_misspelling(name, known));
    let is_project_wide = resolver.action.scope.project_drops.contains(&text.value);
    name == "version" || resolver.is_disabled_or_removed(name) || is_project_wide && !is_misspelled
}

/// Returns the error for a reference that cannot match the field that it seems to mean.
fn unmatchable_drop_error(
    resolver: &NameResolver,
    text: &SpannedText,
    written: &FieldRef,
) -> Option<Finding> {
    if written.path.iter().any(|step| step.contains('*')) {
        let message = format!("`{}` has a `*` that `drop` cannot match", text.value.trim());
        let hint = "name each field; `source.people.ssn` reaches into every item of a list";
        return Some(Code::InvalidValue.error_at(&text.span, message).with_hint_text(hint));
    }
    let is_negative = |step: &String| step.parse::<i64>().is_ok_and(i64::is_negative);
    if written.path.iter().skip(1).any(is_negative) {
        let message = format!("`{}` has an index that `drop` cannot match", text.value.trim());
        let hint = "count from 0, or leave the index out to reach every item";
        return Some(Code::InvalidValue.error_at(&text.span, message).with_hint_text(hint));
    }
    let mut later_words = text.value.trim().split([',', ';', ' ', '\n']).skip(1);
    let is_reference =
        |word: &str| word.split_once('.').is_some_and(|(name, _)| resolver.is_namespace(name));
    if later_words.any(is_reference) {
        let message = format!("`{}` is several fields in one text", text.value.trim());
        let hint = "write a list, as in `drop: [source.a, source.b]`";
        return Some(Code::InvalidValue.error_at(&text.span, message).with_hint_text(hint));
    }
    let (step, declared) = first_undeclared_segment(resolver, written)?;
    let near = declared.into_iter().find(|name| is_likely_misspelling(step, name))?;
    let message = format!("`{}` has no field `{step}` to drop", written.namespace);
    Some(
        Code::UnknownField
            .error_at(&text.span, message)
            .with_hint(format!("did you mean `{near}`?")),
    )
}

/// Returns the first segment of a path that no schema declares, with the names that are declared
/// there.
fn first_undeclared_segment<'a, 'w>(
    resolver: &NameResolver<'a>,
    written: &'w FieldRef,
) -> Option<(&'w String, Vec<&'a str>)> {
    let mut declared = Vec::new();
    for (_, output) in actions_named(resolver, &written.namespace) {
        declared.extend(output.fields.iter().map(|field| (field.name.as_str(), &field.schema)));
    }
    if written.namespace == "seed" {
        declared
            .extend(resolver.action.scope.seed.keys().map(|name| (name.as_str(), &Value::Null)));
    }
    for step in &written.path {
        let is_step = |name: &str| path_below(name, std::slice::from_ref(step)).is_some();
        if !declared.iter().any(|(name, _)| is_step(name)) {
            return Some((step, declared.iter().map(|(name, _)| *name).collect()));
        }
        declared.retain(|(name, _)| is_step(name));
        declared = declared.iter().flat_map(|(_, schema)| properties(schema)).collect();
    }
    None
}

/// Returns the properties of an object's schema, or of the objects in a list.
fn properties(mut schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    while let Some(items) = schema.get("items") {
        schema = items;
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, schema)| (name.as_str(), schema))
}

/// Returns the actions that a name in a `drop` can mean, wherever they are in the workflow.
fn actions_named<'a>(
    resolver: &NameResolver<'a>,
    name: &str,
) -> Vec<(&'a ActionConfig, &'a DeclaredOutput)> {
    let mut names = vec![name];
    if let Some(alias) = resolver.alias(name) {
        names.extend(alias.target());
    } else {
        let instances =
            resolver.all_actions().filter_map(|(action, _)| action.flow.branch_instance.as_deref());
        names.extend(instances.filter_map(|instance| instance.aliases.get(name)?.target()));
        names.dedup();
    }
    let is_named = |output: &DeclaredOutput| {
        output.origins.first().is_some_and(|own| names.iter().any(|name| own.has_name(name)))
    };
    resolver.all_actions().filter(|(_, output)| is_named(output)).collect()
}

/// Returns the dropped field under each name that the action could see it by.
fn aliased_references(resolver: &NameResolver, written: &FieldRef) -> Vec<FieldRef> {
    let FieldRef { namespace: name, path, .. } = written;
    if resolver.is_state_namespace(name) {
        let run_level_actions =
            resolver.ancestor_actions().filter(|(action, _)| action.is_run_level);
        return run_level_actions
            .map(|(action, _)| new_reference(&action.name.value, path))
            .collect();
    }
    let named_actions = actions_named(resolver, name);
    let origins: Vec<_> = named_actions.iter().flat_map(|(_, output)| &output.origins).collect();
    let contains_field = |output: &DeclaredOutput| {
        output.origins.iter().any(|origin| origin.has_name(name) || origins.contains(&origin))
    };
    let holders = resolver.ancestor_actions().filter(|(_, output)| contains_field(output));
    let mut references: Vec<_> =
        holders.map(|(action, _)| new_reference(&action.name.value, path)).collect();
    for (action, output) in resolver.all_actions().filter(|(_, output)| contains_field(output)) {
        references.extend(passthrough_references(action, output, path));
        // The output of a run-level action is also in the state.
        if action.is_run_level && resolver.is_state_namespace("state") {
            if path.is_empty() {
                let keys = output.fields.iter().map(|field| std::slice::from_ref(&field.name));
                references.extend(keys.map(|key| new_reference("state", key)));
            } else {
                references.push(new_reference("state", path));
            }
        }
    }
    references
}

/// Returns the original fields that `path` refers to, if `action` only passes them through. Such a
/// field keeps its original namespace here, but agac's predecessor, Agent Actions, also exposed it
/// under the action's name, as in `sort.id` or `sort.source.id`.
fn passthrough_references(
    action: &ActionConfig,
    output: &DeclaredOutput,
    path: &[String],
) -> Vec<FieldRef> {
    let Some((first, rest)) = path.split_first() else { return Vec::new() };
    if output.declares(first) {
        return Vec::new();
    }
    let mut references = Vec::new();
    for text in &action.scope.passthrough {
        let passed = parse_reference(&text.value);
        let inner = if *first == passed.namespace { rest } else { path };
        if inner.starts_with(&passed.path) {
            let instance = action.flow.branch_instance.as_deref();
            let full_name =
                instance.and_then(|instance| instance.aliases.get(&passed.namespace)?.target());
            references.push(new_reference(full_name.unwrap_or(&passed.namespace), inner));
        }
    }
    references
}
