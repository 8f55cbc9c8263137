//! Every field that exists when an action runs, and what the action may do with it.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::graph;
use super::view::PlanView;
use crate::output::describe::{ancestors, field_type, tested_paths};
use crate::output::format::table;
use agac_base::text::truncate_chars;
use agac_workflow::plan::{Action, FieldRef, Plan};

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

pub fn context_view(plan: &Plan, action_name: &str) -> anyhow::Result<PlanView> {
    let action = crate::output::describe::find_action(plan, action_name)?;
    let (scope, above, tested) = (&action.scope, ancestors(plan, action), tested_paths(action));
    // By namespace. An empty path stands for all the fields that are not known before a run.
    let mut known: IndexMap<&str, IndexSet<Vec<String>>> = IndexMap::new();
    known.entry("source").or_default();
    for other in &above {
        known.insert(
            &other.name,
            other.output_fields.iter().map(|f| vec![f.name.clone()]).collect(),
        );
    }
    let seeds = scope.seed.keys().chain(scope.per_record_seeds.iter().map(|seed| &seed.name));
    let version = scope.version.iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    known.insert("seed", seeds.map(|name| vec![name.clone()]).collect());
    known.insert("version", version.map(|name| vec![name.clone()]).collect());
    known.insert("workflow", ["name", "run_id"].map(|name| vec![name.to_owned()]).into());
    let listed = scope.observe.iter().chain(&scope.passthrough).chain(&scope.drop);
    let listed = listed.map(|reference| (&reference.namespace, &reference.path[..]));
    for (namespace, path) in listed.chain(tested.iter().filter_map(|path| path.split_first())) {
        if let Some(paths) = known.get_mut(namespace.as_str())
            && (!path.is_empty() || namespace == "source" || paths.is_empty())
        {
            paths.insert(path.to_vec());
        }
    }

    let (mut rows, mut fields, mut visible) = (Vec::new(), Vec::new(), IndexMap::new());
    for (namespace, paths) in &known {
        let yields =
            above.iter().find(|other| other.name == *namespace).map(|it| &it.output_fields);
        for path in paths {
            let access = field_access(action, namespace, path);
            let declared = yields.into_iter().flatten().find(|f| *path == [f.name.as_str()]);
            let kind = declared.map(field_type);
            let is_tested = tested.iter().any(|t| t[0] == *namespace && t[1..] == path[..]);
            let short = if path.is_empty() { "*".to_owned() } else { path.join(".") };
            let name = format!("{namespace}.{short}");
            let also = if is_tested { "; a guard or route tests it" } else { "" };
            let shown = truncate_chars(kind.as_deref().unwrap_or_default(), 40).into_owned();
            rows.push(vec![name.clone(), shown, format!("{}{also}", access.description(action))]);
            fields.push(
                json!({"field": name, "type": kind, "access": access.name(), "tested": is_tested}),
            );
            if matches!(access, FieldAccess::Observed | FieldAccess::Passthrough) {
                visible.entry(*namespace).or_insert_with(Vec::new).push(short);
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

fn field_access(action: &Action, namespace: &str, path: &[String]) -> FieldAccess {
    let scope = &action.scope;
    let field = FieldRef { namespace: namespace.to_owned(), path: path.to_vec(), default: None };
    let covering = scope.observe.iter().filter(|listed| listed.covers(&field));
    let (judged, own): (Vec<_>, Vec<_>) =
        covering.partition(|listed| scope.judge_only.contains(listed));
    let is_given = (scope.sends_context || action.llm().is_none())
        && own.iter().any(|listed| !scope.prompt_and_judge.contains(listed));
    let is_passed = scope.passthrough.iter().any(|listed| listed.covers(&field));
    let is_global = matches!(namespace, "seed" | "version" | "workflow") && action.llm().is_some();
    if scope.is_dropped(namespace, path) {
        FieldAccess::Dropped
    } else if is_given {
        FieldAccess::Observed
    } else if !own.is_empty() || is_passed || is_global {
        FieldAccess::Passthrough
    } else if !judged.is_empty() {
        FieldAccess::Judged
    } else {
        FieldAccess::Hidden
    }
}
