//! The view of `agac inspect context`: every field that exists when an action runs, and what the
//! action may do with it. Fields are grouped in namespaces: `source` for the input row, one for
//! each earlier action, and `seed`, `version` and `workflow`.

use agac_base::text::truncate_chars;
use agac_workflow::plan::{Action, FieldPath, FieldRef, GROUP_NAMESPACE, ORIGIN_NAMESPACE, Plan};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::graph;
use super::view::PlanView;
use crate::output::describe::{ancestors, field_type, find_action};
use crate::output::format::table;

/// The most characters of a field's type that the table shows.
const MAX_TYPE_CHARS: usize = 40;

/// What an action's `context_scope` lets it do with a field. `description` spells each out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldAccess {
    Observed,
    Passthrough,
    Judged,
    Dropped,
    Hidden,
}

impl FieldAccess {
    fn name(self) -> &'static str {
        match self {
            Self::Observed => "observed",
            Self::Passthrough => "passthrough",
            Self::Judged => "judged",
            Self::Dropped => "dropped",
            Self::Hidden => "hidden",
        }
    }

    fn description(self, action: &Action) -> &'static str {
        match (self, action.llm().is_some()) {
            (Self::Observed, true) => "sent to the model; the prompt may read it",
            (Self::Observed, false) => "given to the action",
            (Self::Passthrough, true) => "only the prompt may read it",
            (Self::Passthrough, false) | (Self::Hidden, _) => "not seen",
            (Self::Judged, _) => "only a judge sees it",
            (Self::Dropped, _) => "dropped",
        }
    }
}

pub fn context_view(plan: &Plan, action_name: &str) -> Result<PlanView> {
    let action = find_action(plan, action_name)?;
    // With `group_by`, the fields that come in are those of the members.
    let incoming_row_set = action.needs.first().and_then(|&need| plan.actions[need].row_set);
    let mut ancestors = ancestors(plan, action);
    ancestors.retain(|ancestor| ancestor.row_set == incoming_row_set);
    let tested = action.tested_paths();
    let known = known_fields(action, &ancestors, &tested);

    let mut rows = Vec::new();
    let mut fields = Vec::new();
    let mut visible: IndexMap<&str, Vec<String>> = IndexMap::new();
    for (namespace, paths) in &known {
        let producer = ancestors.iter().find(|other| other.name == *namespace);
        let declared_fields = producer.map_or(&[][..], |producer| &producer.output_fields);
        for path in paths {
            let access = field_access(action, namespace, path);
            let declared = declared_fields.iter().find(|field| *path == [field.name.as_str()]);
            let type_name = declared.map(field_type);
            let is_tested =
                tested.iter().any(|tested| tested[0] == *namespace && tested[1..] == path[..]);
            let short_name = if path.is_empty() { "*".to_owned() } else { path.join(".") };
            let name = format!("{namespace}.{short_name}");

            let short_type =
                truncate_chars(type_name.as_deref().unwrap_or_default(), MAX_TYPE_CHARS);
            let is_this_field = |key: &FieldPath| key[0] == *namespace && key[1..] == path[..];
            let tested_note = match &action.grouping {
                Some(grouping) if grouping.fields.iter().any(is_this_field) => {
                    "; `group.key` has its value"
                }
                _ if is_tested => "; a guard or route tests it",
                _ => "",
            };
            let usage = format!("{}{tested_note}", access.description(action));
            rows.push(vec![name.clone(), short_type.into_owned(), usage]);
            fields.push(json!({
                "field": name,
                "type": type_name,
                "access": access.name(),
                "tested": is_tested,
            }));
            if matches!(access, FieldAccess::Observed | FieldAccess::Passthrough) {
                visible.entry(namespace).or_default().push(short_name);
            }
        }
    }
    let links = graph::links_json(plan, action);
    let json = json!({
        "action_name": action.name,
        "workflow": plan.name,
        "namespaces": visible,
        "fields": fields,
        "context_scope": links["context_scope"],
        "dependencies": {
            "input_sources": links["input_sources"],
            "context_sources": links["context_sources"],
        },
        "output_fields": links["output_fields"],
    });
    Ok(PlanView { text: table(&["field", "type", "use"], &rows), json })
}

/// Returns the paths of the fields in each namespace: those that are declared, and those that the
/// action names. An empty path stands for all the fields that are not known before a run.
fn known_fields<'a>(
    action: &Action,
    ancestors: &[&'a Action],
    tested_paths: &[&[String]],
) -> IndexMap<&'a str, IndexSet<Vec<String>>> {
    let scope = &action.scope;
    let mut known: IndexMap<&str, IndexSet<Vec<String>>> = IndexMap::new();
    let one_step_paths = |names: &[&str]| names.iter().map(|&name| vec![name.to_owned()]).collect();
    if ancestors.iter().all(|ancestor| ancestor.row_set.is_none()) {
        known.insert("source", IndexSet::new());
    }
    if action.reads_namespace(ORIGIN_NAMESPACE) {
        known.insert(ORIGIN_NAMESPACE, one_step_paths(&["file", "row", "page", "chunk"]));
    }
    if action.row_set.is_some() {
        known.insert(GROUP_NAMESPACE, one_step_paths(&["key", "count"]));
    }
    for ancestor in ancestors {
        let paths = ancestor.output_fields.iter().map(|field| vec![field.name.clone()]);
        known.insert(&ancestor.name, paths.collect());
    }
    let seeds = scope.seed.keys().chain(scope.per_record_seeds.iter().map(|seed| &seed.name));
    let version = scope.version.iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    known.insert("seed", seeds.map(|name| vec![name.clone()]).collect());
    known.insert("version", version.map(|name| vec![name.clone()]).collect());
    known.insert("workflow", one_step_paths(&["name", "run_id"]));

    let listed = scope.observe.iter().chain(&scope.passthrough).chain(&scope.drop);
    let listed = listed.map(|reference| (&reference.namespace, &reference.path[..]));
    let tested = tested_paths.iter().filter_map(|path| path.split_first());
    for (namespace, path) in listed.chain(tested) {
        let Some(paths) = known.get_mut(namespace.as_str()) else { continue };
        // `namespace.*` adds nothing to a namespace whose fields are declared.
        if !path.is_empty() || namespace == "source" || paths.is_empty() {
            paths.insert(path.to_vec());
        }
    }
    known
}

fn field_access(action: &Action, namespace: &str, path: &[String]) -> FieldAccess {
    let scope = &action.scope;
    let field = FieldRef { namespace: namespace.to_owned(), path: path.to_vec(), default: None };
    let covering = scope.observe.iter().filter(|listed| listed.covers(&field));
    let (for_judge_only, for_action): (Vec<_>, Vec<_>) =
        covering.partition(|listed| scope.judge_only.contains(listed));
    let is_own_group = namespace == GROUP_NAMESPACE && action.grouping.is_some();
    let is_listed = for_action.iter().any(|listed| !scope.prompt_and_judge.contains(listed));
    let is_given = (scope.sends_context || action.llm().is_none()) && (is_listed || is_own_group);
    let is_passed = is_own_group || scope.passthrough.iter().any(|listed| listed.covers(&field));
    let is_global = matches!(namespace, "seed" | "version" | "workflow") && action.llm().is_some();
    if scope.is_dropped(namespace, path) {
        FieldAccess::Dropped
    } else if is_given {
        FieldAccess::Observed
    } else if !for_action.is_empty() || is_passed || is_global {
        FieldAccess::Passthrough
    } else if !for_judge_only.is_empty() {
        FieldAccess::Judged
    } else {
        FieldAccess::Hidden
    }
}
