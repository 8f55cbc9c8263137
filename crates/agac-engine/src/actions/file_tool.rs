//! A tool that is given all the records of a file, and the way from its rows back to them.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::context::{ObservedContext, ObservedFields, fields_to_object};
use super::{Executor, RecordView, RunStop, TaskExit, outcome_from_outputs, tool};
use agac_agent::ErrorMask;
use agac_base::text::truncate_chars;
use agac_store::record::{ActionInput, NO_ROW, Outcome, RecordFailure, TaskOutput};
use agac_workflow::plan::{Action, ContextScope, FieldRef, ToolAction};

/// How much of an error each record of the file is given.
const MAX_COPIED_ERROR_CHARS: usize = 1_000;
const RESERVED_NAMESPACES: [&str; 4] = ["source", "seed", "version", "workflow"];
const SEVERAL_AGGREGATES_WARNING: &str = "the tool returned several rows that name no input, so they \
    keep only the earlier fields that are equal in all records; to keep each record's own, return \
    the items themselves, or a FileUDFResult with `source_index`";

#[derive(Deserialize)]
struct FileToolRow {
    /// Positions among the items. An aggregate has none.
    sources: Vec<usize>,
    /// Whether the tool gave the positions as a list.
    #[serde(default)]
    group: bool,
    data: Value,
}

impl Executor<'_> {
    /// The outcome for each record, with a warning if there is one.
    pub(crate) async fn run_file_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        records: Vec<(Uuid, RecordView)>,
    ) -> Result<Vec<(Outcome, Option<String>)>, RunStop> {
        let mut keys = FlatItemKeys::new(&action.scope);
        let (guids, items): (Vec<_>, Vec<_>) =
            records.into_iter().map(|(guid, view)| (guid, keys.flatten(view.context))).unzip();
        let made = async {
            let (function, args) = (&tool.function, (items, &keys.aliases));
            let call = self.call_tool(
                action,
                tool,
                (NO_ROW, guids.first().copied().unwrap_or_default()),
                args,
            );
            let mut rows: Vec<FileToolRow> =
                serde_json::from_value(call.await?).map_err(|error| {
                    RecordFailure::new(format!(
                        "`{}` returned rows that cannot be read",
                        function.name
                    ))
                    .detail(self.python.mask.apply(&error.to_string()))
                })?;
            if rows.is_empty() {
                return Err(TaskExit::Outcome(outcome_from_outputs(action, Vec::new())));
            }
            rows.iter_mut().for_each(|row| keys.restore_bare_names(tool, &mut row.data));
            let several = rows.iter().filter(|row| row.sources.is_empty()).count() > 1;
            Ok((assign_rows_to_records(tool, rows, &guids, &self.python.mask)?, several))
        };
        let (outcomes, several) = match made.await {
            Ok(made) => made,
            Err(TaskExit::Outcome(outcome)) => (repeat_outcome(outcome, guids.len()), false),
            Err(TaskExit::Stop(stop)) => return Err(stop),
        };
        let mut warning = several.then(|| SEVERAL_AGGREGATES_WARNING.to_owned());
        Ok(outcomes.into_iter().map(|outcome| (outcome, warning.take())).collect())
    }
}

/// Gives the whole file one outcome. An error may quote every item, so only the first record keeps
/// all of its text.
fn repeat_outcome(mut outcome: Outcome, count: usize) -> Vec<Outcome> {
    let mut copy = outcome.clone();
    if let (Outcome::Failed(first), Outcome::Failed(other)) = (&mut outcome, &mut copy) {
        // The summary groups by the cause, so it must be the same in all.
        first.cause = truncate_chars(&first.cause, MAX_COPIED_ERROR_CHARS).into_owned();
        other.cause.clone_from(&first.cause);
        other.detail =
            first.detail.as_ref().map(|text| truncate_chars(text, MAX_COPIED_ERROR_CHARS).into());
    }
    std::iter::once(outcome).chain(std::iter::repeat(copy)).take(count).collect()
}

/// Gives each row to the first record that it names. An error fails the whole file.
fn assign_rows_to_records(
    tool: &ToolAction,
    rows: Vec<FileToolRow>,
    guids: &[Uuid],
    mask: &ErrorMask,
) -> Result<Vec<Outcome>, RecordFailure> {
    let aggregated = rows.iter().any(|row| row.sources.is_empty());
    let unnamed = if aggregated { Outcome::Consumed } else { Outcome::Unclaimed };
    let mut outcomes = vec![unnamed; guids.len()];
    for (rank, FileToolRow { sources, group, data }) in (0..).zip(rows) {
        if let Some(index) = sources.iter().find(|&&index| index >= guids.len()) {
            let name = &tool.function.name;
            return Err(RecordFailure::new(format!(
                "`{name}` names an input that it was not given"
            ))
            .detail(format!("`source_index` is {index}, and it had {} items", guids.len()))
            .hint("`source_index` counts the tool's items from 0"));
        }
        match (tool::check_tool_row(tool, &data, mask), &sources[..]) {
            (Ok(()), _) => {}
            // An aggregate is kept with the first record, and must not go down with it.
            (Err(failure), &[only]) if only > 0 || !aggregated => {
                outcomes[only] = Outcome::Failed(failure);
                continue;
            }
            (Err(failure), _) => return Err(failure),
        }
        for &index in &sources {
            if matches!(outcomes[index], Outcome::Unclaimed) {
                outcomes[index] = Outcome::Consumed;
            }
        }
        let folded = sources.iter().filter(|_| sources.len() > 1).map(|&index| guids[index]);
        let output = TaskOutput {
            rank: Some(rank),
            sources: folded.collect(),
            is_aggregate: sources.is_empty(),
            is_group: group,
            ..TaskOutput::from(data)
        };
        match &mut outcomes[sources.first().copied().unwrap_or(0)] {
            Outcome::Done(outputs) => outputs.push(output),
            Outcome::Failed(_) => {}
            other => *other = Outcome::Done(vec![output]),
        }
    }
    Ok(outcomes)
}

/// Fails if an action needs a field that a file tool's row above it does not keep.
pub(super) fn require_kept_fields(
    scope: &ContextScope,
    input: &ActionInput,
) -> Result<(), RecordFailure> {
    let observed = scope.observe.iter().chain(&scope.attachments);
    for reference in observed.filter(|reference| reference.default.is_none()) {
        let FieldRef { namespace, path, .. } = reference;
        let Some(tool) = input.dropped_by(namespace, path) else { continue };
        let is_hidden = scope
            .drop
            .iter()
            .any(|hidden| hidden.namespace == *namespace && path.starts_with(&hidden.path));
        if !path.is_empty() && !is_hidden {
            let field = format!("{namespace}.{}", path.join("."));
            return Err(RecordFailure::new(format!(
                "`{field}` differs among the records that `{tool}` made this row from"
            ))
            .hint(format!(
                "have `{tool}` return the field, or name each row's one input with `source_index`"
            )));
        }
    }
    Ok(())
}

/// One record's observed fields, as an item.
pub(super) fn flatten_context(scope: &ContextScope, context: ObservedContext) -> Value {
    fields_to_object(&FlatItemKeys::new(scope).flatten(context))
}

/// The keys of a flat item. Where a field's name could be ambiguous it is `namespace.field`, and
/// the other spelling always resolves too.
struct FlatItemKeys<'a> {
    scope: &'a ContextScope,
    wildcard_namespaces: HashSet<&'a str>,
    /// From the spelling that is not used to the one that is.
    aliases: IndexMap<String, String>,
    /// The bare name behind each qualified key.
    bare_names: IndexMap<String, String>,
}

impl<'a> FlatItemKeys<'a> {
    fn new(scope: &'a ContextScope) -> Self {
        let wildcards = scope.observe.iter().filter(|reference| reference.path.is_empty());
        let wildcards = wildcards.map(|reference| reference.namespace.as_str()).collect();
        Self {
            scope,
            wildcard_namespaces: wildcards,
            aliases: IndexMap::new(),
            bare_names: IndexMap::new(),
        }
    }

    fn is_ambiguous(&self, namespace: &str, field: &str) -> bool {
        let observed = &self.scope.observe;
        let named_twice = || {
            let mut others = observed.iter().filter(|other| other.namespace != namespace);
            !self.wildcard_namespaces.contains(namespace)
                && others.any(|other| other.path.join(".") == field)
        };
        self.wildcard_namespaces.iter().any(|other| *other != namespace)
            || RESERVED_NAMESPACES.contains(&field)
            || observed.iter().any(|reference| reference.namespace == field)
            || named_twice()
    }

    fn flatten(&mut self, context: ObservedContext) -> ObservedFields {
        let mut item = ObservedFields::new();
        for (namespace, fields) in context.0 {
            for (field, value) in fields {
                let qualified = format!("{namespace}.{field}");
                if self.is_ambiguous(&namespace, &field) {
                    self.aliases.insert(field.clone(), qualified.clone());
                    self.bare_names.insert(qualified.clone(), field);
                    item.insert(qualified, value);
                } else {
                    self.aliases.insert(qualified, field.clone());
                    item.insert(field, value);
                }
            }
        }
        item
    }

    /// A tool that hands its items back may have a schema that knows only the bare names.
    fn restore_bare_names(&self, tool: &ToolAction, row: &mut Value) {
        let Value::Object(fields) = row else { return };
        let declares = |name: &str| tool.schema.fields().iter().any(|field| field.name == name);
        // From the last, since the later of two fields is the one that a bare name means.
        for (qualified, bare) in self.bare_names.iter().rev() {
            if declares(bare)
                && !declares(qualified)
                && let Some(value) = fields.shift_remove(qualified)
            {
                fields.entry(bare).or_insert(value);
            }
        }
    }
}
