//! Every field that exists when an action runs, and what the action may do with it.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{Shown, graph};
use crate::cli::describe::{ancestors, field_type, tested};
use crate::output::format::table;
use crate::plan::{Action, Plan, Reference};
use crate::text::clipped;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Observed,
    Passthrough,
    Judged,
    Dropped,
    Hidden,
}

impl Access {
    fn name(self) -> &'static str {
        match self {
            Self::Observed => "observed",
            Self::Passthrough => "passthrough",
            Self::Judged => "judged",
            Self::Dropped => "dropped",
            Self::Hidden => "hidden",
        }
    }

    fn meaning(self, action: &Action) -> &'static str {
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

pub(super) fn show(plan: &Plan, action: &Action) -> Shown {
    let (scope, above, tested) = (&action.scope, ancestors(plan, action), tested(action));
    // By namespace. An empty path stands for all the fields that are not known before a run.
    let mut known: IndexMap<&str, IndexSet<Vec<String>>> = IndexMap::new();
    known.entry("source").or_default();
    for other in &above {
        known.insert(&other.name, other.yields.iter().map(|f| vec![f.name.clone()]).collect());
    }
    let seeds = scope.seed.keys().chain(scope.chosen_seeds.iter().map(|seed| &seed.name));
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
        let yields = above.iter().find(|other| other.name == *namespace).map(|it| &it.yields);
        for path in paths {
            let access = access(action, namespace, path);
            let declared = yields.into_iter().flatten().find(|f| *path == [f.name.as_str()]);
            let kind = declared.map(field_type);
            let is_tested = tested.iter().any(|t| t[0] == *namespace && t[1..] == path[..]);
            let short = if path.is_empty() { "*".to_owned() } else { path.join(".") };
            let name = format!("{namespace}.{short}");
            let also = if is_tested { "; a guard or route tests it" } else { "" };
            let shown = clipped(kind.as_deref().unwrap_or_default(), 40).into_owned();
            rows.push(vec![name.clone(), shown, format!("{}{also}", access.meaning(action))]);
            fields.push(
                json!({"field": name, "type": kind, "access": access.name(), "tested": is_tested}),
            );
            if matches!(access, Access::Observed | Access::Passthrough) {
                visible.entry(*namespace).or_insert_with(Vec::new).push(short);
            }
        }
    }
    let links = graph::links(plan, action);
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
    Shown { text: table(&["field", "type", "use"], &rows), json }
}

fn access(action: &Action, namespace: &str, path: &[String]) -> Access {
    let scope = &action.scope;
    let field = Reference { namespace: namespace.to_owned(), path: path.to_vec(), default: None };
    let covering = scope.observe.iter().filter(|listed| listed.covers(&field));
    let (judged, own): (Vec<_>, Vec<_>) =
        covering.partition(|listed| scope.judge_only.contains(listed));
    let is_given = (scope.sends_context || action.llm().is_none())
        && own.iter().any(|listed| !scope.prompt_and_judge.contains(listed));
    let is_passed = scope.passthrough.iter().any(|listed| listed.covers(&field));
    let is_global = matches!(namespace, "seed" | "version" | "workflow") && action.llm().is_some();
    if scope.drops(namespace, path) {
        Access::Dropped
    } else if is_given {
        Access::Observed
    } else if !own.is_empty() || is_passed || is_global {
        Access::Passthrough
    } else if !judged.is_empty() {
        Access::Judged
    } else {
        Access::Hidden
    }
}
