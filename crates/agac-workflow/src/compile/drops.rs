//! `drop`, resolved to every name under which the action could see a dropped field.

use serde_json::Value;

use super::output::DeclaredOutput;
use super::scope::{add_reference, resolve_reference};
use super::view::NameResolver;
use crate::config::{ActionConfig, WorkConfig};
use crate::plan::dropped::{is_likely_misspelling, path_below};
use crate::plan::{ContextScope, FieldRef};
use agac_base::diagnostic::{Code, Finding, FindingSeverity, Findings, SpannedText};

/// Fills `scope.drop`. Returns how many references, from its start, [`prune`] must keep.
pub(super) fn compile(
    view: &NameResolver,
    scope: &mut ContextScope,
    findings: &mut Findings,
) -> usize {
    let written = &view.action.scope;
    for text in &written.drop {
        add_configured_drop(view, text, scope, findings);
    }
    let listed = scope.drop.len();
    for text in &written.extra_drops {
        add_configured_drop(view, text, scope, findings);
    }
    for text in written.drop.iter().chain(&written.extra_drops) {
        let field = parse_reference(&text.value);
        let is_undeclared = first_undeclared_segment(view, &field).is_some();
        for reference in aliased_references(view, &field) {
            if is_undeclared && view.producer(&reference.namespace).is_some() {
                add_reference(&mut scope.withheld.undeclared_drops, reference.clone());
            }
            add_reference(&mut scope.drop, reference);
        }
    }
    // A router's `case` repeats the value of the field that it routes on.
    for (action, _) in view.ancestor_actions() {
        let WorkConfig::Route(route) = &action.work else { continue };
        let on = parse_reference(&route.on.value);
        if scope.is_dropped(&on.namespace, &on.path) {
            add_reference(&mut scope.drop, new_reference(&action.name.value, &["case".to_owned()]));
        }
    }
    listed
}

/// Takes out the references after the first `listed` that hide nothing from the finished scope.
/// The definition covers `drop`, so they would have finished records redone for nothing.
pub(super) fn prune_unused(scope: &mut ContextScope, listed: usize) {
    for dropped in scope.drop.split_off(listed) {
        if hides_any_field(scope, &dropped) {
            scope.drop.push(dropped);
        }
    }
}

fn hides_any_field(scope: &ContextScope, dropped: &FieldRef) -> bool {
    let overlaps = |key: &str| key.is_empty() || path_below(key, &dropped.path).is_some();
    let mut seen = scope.observe.iter().chain(&scope.passthrough);
    let mut seeds = scope.seed.keys().chain(scope.per_record_seeds.iter().map(|seed| &seed.name));
    seen.any(|seen| seen.namespace == dropped.namespace && overlaps(&seen.path.join(".")))
        || dropped.namespace == "seed" && seeds.any(|name| overlaps(name))
        || dropped.namespace == "state"
            && scope.state_keys.iter().any(|key| overlaps(key.as_deref().unwrap_or_default()))
}

/// The error for a field that is both dropped and read. `reader` is the key that reads it.
pub(super) fn dropped_but_read_error(
    view: &NameResolver,
    field: &SpannedText,
    reader: &str,
) -> Finding {
    let label = view.action.base_name();
    let message = format!("action `{label}` drops `{}`, but {reader} reads it", field.value.trim());
    Code::NotInScope
        .error_at(&field.span, message)
        .with_hint(format!("take it out of {reader} or of `drop`"))
}

fn new_reference(namespace: &str, path: &[String]) -> FieldRef {
    FieldRef { namespace: namespace.to_owned(), path: path.to_vec(), default: None }
}

/// Its namespace is the name as it is written.
fn parse_reference(text: &str) -> FieldRef {
    let mut path: Vec<_> = text.trim().split('.').map(str::to_owned).collect();
    let namespace = path.remove(0);
    path.pop_if(|last| last == "*");
    FieldRef { namespace, path, default: None }
}

fn add_configured_drop(
    view: &NameResolver,
    text: &SpannedText,
    scope: &mut ContextScope,
    findings: &mut Findings,
) {
    let written = parse_reference(&text.value);
    if let Some(finding) = unmatchable_drop_error(view, text, &written) {
        findings.push(finding);
        return;
    }
    // What the workflow's defaults hide stays hidden in a branch, which calls it something else.
    let outer = view.outer_namespaces(&written.namespace).filter(|_| text.value.contains('.'));
    if let Some(namespaces) = outer {
        for namespace in namespaces {
            add_reference(&mut scope.drop, new_reference(&namespace, &written.path));
        }
        return;
    }
    match resolve_reference(view, text, None, FindingSeverity::Warning, findings) {
        Ok(references) => {
            for reference in references {
                add_reference(&mut scope.drop, reference);
            }
        }
        Err(Some(finding)) if finding.code == Code::InvalidValue => findings.push(finding),
        // An inherited `drop` may well name an action that comes later, or one inside a branch.
        Err(_) if is_known_action(view, &written.namespace) => {}
        Err(Some(finding)) if may_be_absent(view, text, &written.namespace) => {
            findings.push(finding.into_warning());
            scope.unresolved_drops.push(written);
        }
        Err(finding) => findings.extend(finding),
    }
}

fn is_known_action(view: &NameResolver, name: &str) -> bool {
    !actions_named(view, name).is_empty()
        || view
            .all_actions()
            .any(|(_, output)| output.origins.iter().any(|origin| origin.has_name(name)))
}

/// Whether a name that no action has is unlikely to be a mistake.
fn may_be_absent(view: &NameResolver, text: &SpannedText, name: &str) -> bool {
    let mut names =
        view.all_actions().map(|(action, _)| action.base_name()).chain(["source", "seed", "state"]);
    let is_misspelt = names
        .any(|known| known.eq_ignore_ascii_case(name.trim()) || is_likely_misspelling(name, known));
    let is_project_wide = view.action.scope.project_drops.contains(&text.value);
    name == "version" || view.is_disabled_or_removed(name) || is_project_wide && !is_misspelt
}

/// The error for a reference that cannot match the field that it seems to mean.
fn unmatchable_drop_error(
    view: &NameResolver,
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
        |word: &str| word.split_once('.').is_some_and(|(name, _)| view.is_namespace(name));
    if later_words.any(is_reference) {
        let message = format!("`{}` is several fields in one text", text.value.trim());
        let hint = "write a list, as in `drop: [source.a, source.b]`";
        return Some(Code::InvalidValue.error_at(&text.span, message).with_hint_text(hint));
    }
    let (step, declared) = first_undeclared_segment(view, written)?;
    let near = declared.into_iter().find(|name| is_likely_misspelling(step, name))?;
    let message = format!("`{}` has no field `{step}` to drop", written.namespace);
    Some(
        Code::UnknownField
            .error_at(&text.span, message)
            .with_hint(format!("did you mean `{near}`?")),
    )
}

/// The first step of a path that no schema declares, with the names that are declared there.
fn first_undeclared_segment<'a, 'w>(
    view: &NameResolver<'a>,
    written: &'w FieldRef,
) -> Option<(&'w String, Vec<&'a str>)> {
    let mut declared = Vec::new();
    for (_, output) in actions_named(view, &written.namespace) {
        declared.extend(output.fields.iter().map(|field| (field.name.as_str(), &field.schema)));
    }
    if written.namespace == "seed" {
        declared.extend(view.action.scope.seed.keys().map(|name| (name.as_str(), &Value::Null)));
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

/// The properties of an object, or of the objects in a list.
fn properties(mut schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    while let Some(items) = schema.get("items") {
        schema = items;
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, schema)| (name.as_str(), schema))
}

/// The actions that a name in a `drop` can mean, wherever they stand in the workflow.
fn actions_named<'a>(
    view: &NameResolver<'a>,
    name: &str,
) -> Vec<(&'a ActionConfig, &'a DeclaredOutput)> {
    let mut names = vec![name];
    if let Some(alias) = view.alias(name) {
        names.extend(alias.target());
    } else {
        let instances =
            view.all_actions().filter_map(|(action, _)| action.flow.branch_instance.as_deref());
        names.extend(instances.filter_map(|instance| instance.aliases.get(name)?.target()));
        names.dedup();
    }
    let is_meant = |output: &DeclaredOutput| {
        output.origins.first().is_some_and(|own| names.iter().any(|name| own.has_name(name)))
    };
    view.all_actions().filter(|(_, output)| is_meant(output)).collect()
}

/// The dropped field under each name that the action could see it by.
fn aliased_references(view: &NameResolver, written: &FieldRef) -> Vec<FieldRef> {
    let FieldRef { namespace: name, path, .. } = written;
    if view.is_state_namespace(name) {
        let patchers = view.ancestor_actions().filter(|(action, _)| action.is_run_level);
        return patchers.map(|(action, _)| new_reference(&action.name.value, path)).collect();
    }
    let meant = actions_named(view, name);
    let origins: Vec<_> = meant.iter().flat_map(|(_, output)| &output.origins).collect();
    let holds_it = |output: &DeclaredOutput| {
        output.origins.iter().any(|origin| origin.has_name(name) || origins.contains(&origin))
    };
    let holders = view.ancestor_actions().filter(|(_, output)| holds_it(output));
    let mut references: Vec<_> =
        holders.map(|(action, _)| new_reference(&action.name.value, path)).collect();
    for (action, output) in view.all_actions().filter(|(_, output)| holds_it(output)) {
        references.extend(passthrough_references(action, output, path));
        // The output of a run-level action is also in the state.
        if action.is_run_level && view.is_state_namespace("state") {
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

/// A field that `action` passes through keeps its namespace. Agent Actions also gave it the
/// action's own, as in `sort.id` or `sort.source.id`.
fn passthrough_references(
    action: &ActionConfig,
    output: &DeclaredOutput,
    path: &[String],
) -> Vec<FieldRef> {
    let Some((first, rest)) = path.split_first().filter(|(first, _)| !output.declares(first))
    else {
        return Vec::new();
    };
    let mut references = Vec::new();
    for text in &action.scope.passthrough {
        let passed = parse_reference(&text.value);
        let inner = if *first == passed.namespace { rest } else { path };
        if inner.starts_with(&passed.path) {
            let instance = action.flow.branch_instance.as_deref();
            let full =
                instance.and_then(|instance| instance.aliases.get(&passed.namespace)?.target());
            references.push(new_reference(full.unwrap_or(&passed.namespace), inner));
        }
    }
    references
}
