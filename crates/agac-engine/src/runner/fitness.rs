//! Refuses input that the workflow cannot work on, before anything is spent.

use anyhow::{Result, bail};

use crate::actions::choose_seed;
use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_base::field_path::exists;
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::Store;
use agac_workflow::plan::{Action, ActionWork, FieldRef, Plan};

pub(super) fn check(plan: &Plan, graph: &WorkflowGraph, store: &Store) -> Result<()> {
    super::dropped_columns::check(plan, store)?;
    super::guard_columns::check(plan, store)?;
    // Behind a guard or a router, a field may be one that only some rows are meant to have.
    let turns =
        |action: &&Action| action.guard.is_some() || matches!(action.work, ActionWork::Route(_));
    let guarded = graph.with_descendants(plan.actions.iter().filter(turns).map(|action| action.id));
    let mut unseen: Vec<(&Action, &FieldRef)> = Vec::new();
    for action in plan.actions.iter().filter(|action| !guarded[action.id]) {
        let needed = action.scope.observe.iter().filter(|reference| {
            reference.namespace == "source"
                && !reference.path.is_empty()
                && reference.default.is_none()
                && !action.scope.is_dropped("source", &reference.path)
        });
        unseen.extend(needed.map(|reference| (action, reference)));
    }
    let seeds: Vec<_> =
        plan.actions.iter().flat_map(|action| &action.scope.per_record_seeds).collect();

    let mut first = None;
    for family in store.row_trees(&WorkflowGraph::default())? {
        if unseen.is_empty() && seeds.is_empty() {
            break;
        }
        let row = family?.row;
        unseen.retain(|(_, reference)| !exists(row.data.value(), &reference.path));
        if let Some(failure) =
            seeds.iter().find_map(|seed| choose_seed(seed, row.data.value()).err())
        {
            let (reason, hint) = (failure.reason(), failure.hint.unwrap_or_default());
            bail!(
                UserError::invalid(format!("{}, record {}: {reason}", row.file, row.guid))
                    .with_hint(hint)
            );
        }
        first.get_or_insert(row);
    }
    let Some(first) = first.filter(|_| !unseen.is_empty()) else { return Ok(()) };
    let columns = first.data.value().as_object().into_iter().flatten().map(|(name, _)| &**name);
    let problems = unseen.iter().map(|(action, reference)| {
        let field = reference.path.join(".");
        let otherwise = format!("add it to the input, or observe `source.{field}?`");
        UserError::invalid(format!(
            "`{}` observes `source.{field}`, which no input row has",
            action.name
        ))
        .with_hint(unknown_name_hint(&field, columns.clone(), &otherwise))
        .to_string()
    });
    bail!("{}", problems.collect::<Vec<_>>().join("\n\nerror: "))
}
