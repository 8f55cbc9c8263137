//! A tool that is given all the records of a file, and the way from its rows back to them.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::context::{Context, Fields, to_object};
use super::{Exit, Performer, Stop, View, conclude, tool};
use crate::agent::ErrorMask;
use crate::plan::{Action, Reference, Scope, Tool};
use crate::record::{Failure, Input, NO_ROW, Outcome, Output};
use crate::text::clipped;

/// How much of an error each record of the file is given.
const MAX_COPIED_CHARS: usize = 1_000;
const RESERVED: [&str; 4] = ["source", "seed", "version", "workflow"];
const SEVERAL_AGGREGATES: &str = "the tool returned several rows that name no input, so they \
    keep only the earlier fields that are equal in all records; to keep each record's own, return \
    the items themselves, or a FileUDFResult with `source_index`";

#[derive(Deserialize)]
struct Returned {
    /// Positions among the items. An aggregate has none.
    sources: Vec<usize>,
    /// Whether the tool gave the positions as a list.
    #[serde(default)]
    group: bool,
    data: Value,
}

impl Performer<'_> {
    /// The outcome for each record, with a warning if there is one.
    pub(crate) async fn file_tool(
        &self,
        action: &Action,
        tool: &Tool,
        records: Vec<(Uuid, View)>,
    ) -> Result<Vec<(Outcome, Option<String>)>, Stop> {
        let mut keys = Keys::new(&action.scope);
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
            let mut rows: Vec<Returned> = serde_json::from_value(call.await?).map_err(|error| {
                Failure::new(format!("`{}` returned rows that cannot be read", function.name))
                    .detail(self.python.mask.apply(&error.to_string()))
            })?;
            if rows.is_empty() {
                return Err(Exit::With(conclude(action, Vec::new())));
            }
            rows.iter_mut().for_each(|row| keys.unqualify(tool, &mut row.data));
            let several = rows.iter().filter(|row| row.sources.is_empty()).count() > 1;
            Ok((share_out(tool, rows, &guids, &self.python.mask)?, several))
        };
        let (outcomes, several) = match made.await {
            Ok(made) => made,
            Err(Exit::With(outcome)) => (for_each_record(outcome, guids.len()), false),
            Err(Exit::Stop(stop)) => return Err(stop),
        };
        let mut warning = several.then(|| SEVERAL_AGGREGATES.to_owned());
        Ok(outcomes.into_iter().map(|outcome| (outcome, warning.take())).collect())
    }
}

/// Gives the whole file one outcome. An error may quote every item, so only the first record keeps
/// all of its text.
fn for_each_record(mut outcome: Outcome, count: usize) -> Vec<Outcome> {
    let mut copy = outcome.clone();
    if let (Outcome::Failed(first), Outcome::Failed(other)) = (&mut outcome, &mut copy) {
        // The summary groups by the cause, so it must be the same in all.
        first.cause = clipped(&first.cause, MAX_COPIED_CHARS).into_owned();
        other.cause.clone_from(&first.cause);
        other.detail = first.detail.as_ref().map(|text| clipped(text, MAX_COPIED_CHARS).into());
    }
    std::iter::once(outcome).chain(std::iter::repeat(copy)).take(count).collect()
}

/// Gives each row to the first record that it names. An error fails the whole file.
fn share_out(
    tool: &Tool,
    rows: Vec<Returned>,
    guids: &[Uuid],
    mask: &ErrorMask,
) -> Result<Vec<Outcome>, Failure> {
    let aggregated = rows.iter().any(|row| row.sources.is_empty());
    let unnamed = if aggregated { Outcome::Consumed } else { Outcome::Unclaimed };
    let mut outcomes = vec![unnamed; guids.len()];
    for (rank, Returned { sources, group, data }) in (0..).zip(rows) {
        if let Some(index) = sources.iter().find(|&&index| index >= guids.len()) {
            let name = &tool.function.name;
            return Err(Failure::new(format!("`{name}` names an input that it was not given"))
                .detail(format!("`source_index` is {index}, and it had {} items", guids.len()))
                .hint("`source_index` counts the tool's items from 0"));
        }
        match (tool::check(tool, &data, mask), &sources[..]) {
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
        let output = Output {
            rank: Some(rank),
            sources: folded.collect(),
            aggregate: sources.is_empty(),
            group,
            ..Output::from(data)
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
pub(super) fn require_kept_fields(scope: &Scope, input: &Input) -> Result<(), Failure> {
    let observed = scope.observe.iter().chain(&scope.attachments);
    for reference in observed.filter(|reference| reference.default.is_none()) {
        let Reference { namespace, path, .. } = reference;
        let Some(tool) = input.dropped_by(namespace, path) else { continue };
        let is_hidden = scope
            .drop
            .iter()
            .any(|hidden| hidden.namespace == *namespace && path.starts_with(&hidden.path));
        if !path.is_empty() && !is_hidden {
            let field = format!("{namespace}.{}", path.join("."));
            return Err(Failure::new(format!(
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
pub(super) fn flatten(scope: &Scope, context: Context) -> Value {
    to_object(&Keys::new(scope).flatten(context))
}

/// The keys of a flat item. Where a field's name could be ambiguous it is `namespace.field`, and
/// the other spelling always resolves too.
struct Keys<'a> {
    scope: &'a Scope,
    wildcards: HashSet<&'a str>,
    /// From the spelling that is not used to the one that is.
    aliases: IndexMap<String, String>,
    /// The bare name behind each qualified key.
    bare: IndexMap<String, String>,
}

impl<'a> Keys<'a> {
    fn new(scope: &'a Scope) -> Self {
        let wildcards = scope.observe.iter().filter(|reference| reference.path.is_empty());
        let wildcards = wildcards.map(|reference| reference.namespace.as_str()).collect();
        Self { scope, wildcards, aliases: IndexMap::new(), bare: IndexMap::new() }
    }

    fn is_ambiguous(&self, namespace: &str, field: &str) -> bool {
        let observed = &self.scope.observe;
        let named_twice = || {
            let mut others = observed.iter().filter(|other| other.namespace != namespace);
            !self.wildcards.contains(namespace) && others.any(|other| other.path.join(".") == field)
        };
        self.wildcards.iter().any(|other| *other != namespace)
            || RESERVED.contains(&field)
            || observed.iter().any(|reference| reference.namespace == field)
            || named_twice()
    }

    fn flatten(&mut self, context: Context) -> Fields {
        let mut item = Fields::new();
        for (namespace, fields) in context.0 {
            for (field, value) in fields {
                let qualified = format!("{namespace}.{field}");
                if self.is_ambiguous(&namespace, &field) {
                    self.aliases.insert(field.clone(), qualified.clone());
                    self.bare.insert(qualified.clone(), field);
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
    fn unqualify(&self, tool: &Tool, row: &mut Value) {
        let Value::Object(fields) = row else { return };
        let declares = |name: &str| tool.schema.fields().iter().any(|field| field.name == name);
        // From the last, since the later of two fields is the one that a bare name means.
        for (qualified, bare) in self.bare.iter().rev() {
            if declares(bare)
                && !declares(qualified)
                && let Some(value) = fields.shift_remove(qualified)
            {
                fields.entry(bare).or_insert(value);
            }
        }
    }
}
