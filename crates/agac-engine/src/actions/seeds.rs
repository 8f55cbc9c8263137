//! Selects the seed data that one record sees. Seed data is reference data from the project's
//! files. Most of it is the same for all records, but a field of the input row may choose among
//! files.

use std::borrow::Cow;
use std::sync::Arc;

use agac_base::field_path::value_at;
use agac_store::record::{ActionInput, RecordFailure};
use agac_workflow::plan::{ContextScope, FieldRef, PerRecordSeed, Seed, Seeds};
use serde_json::Value;

use super::observed_context::{ObservedField, ObservedFields};

/// Returns the action's seeds, together with those that the record chooses.
pub(super) fn seeds_for_record<'a>(
    scope: &'a ContextScope,
    input: &ActionInput,
) -> Result<Cow<'a, Seeds>, RecordFailure> {
    let mut seeds = Cow::Borrowed(&scope.seed);
    for seed in &scope.per_record_seeds {
        let source = input.namespace("source").unwrap_or(&Value::Null);
        seeds.to_mut().insert(seed.name.clone(), choose_seed(seed, source)?.clone());
    }
    Ok(seeds)
}

/// Returns the seed data that an input row chooses by the value of one of its fields.
pub(crate) fn choose_seed<'a>(
    seed: &'a PerRecordSeed,
    row: &Value,
) -> Result<&'a Arc<Seed>, RecordFailure> {
    let PerRecordSeed { name, field, files } = seed;
    let value = row.get(field).unwrap_or(&Value::Null);
    let key = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    files.get(&key).ok_or_else(|| {
        let choices: Vec<_> = files.keys().map(String::as_str).collect();
        RecordFailure::new(format!("`source.{field}` chooses no file for the seed `{name}`"))
            .detail(format!("it is {value}"))
            .hint(format!("fix the row, or add to `files`, which has {}", choices.join(", ")))
    })
}

/// Returns the fields that a reference into `seed` observes, or `None` if the field is missing.
pub(super) fn observed_seed_fields(
    scope: &ContextScope,
    seeds: &Seeds,
    reference: &FieldRef,
) -> Option<ObservedFields> {
    let Some((name, inner_path)) = reference.path.split_first() else {
        let all_seeds = seeds
            .iter()
            .map(|(name, seed)| (name.clone(), ObservedField::SharedSeed(seed.clone())));
        return Some(all_seeds.collect());
    };
    let seed = seeds.get(name);
    let field = match (seed.and_then(|seed| seed.at_path(inner_path)), &reference.default) {
        (Some(part), _) => ObservedField::SharedSeed(part),
        (None, Some(default)) => ObservedField::Owned(default.clone()),
        (None, None) => {
            // As with an action's output, a seed that has none of its observed fields gives null.
            let is_present_in_seed = |other: &FieldRef| {
                other.namespace == "seed"
                    && other.path.first() == Some(name)
                    && seed.is_some_and(|seed| value_at(seed.value(), &other.path[1..]).is_some())
            };
            if scope.observe.iter().any(is_present_in_seed)
                && !scope.is_dropped("seed", &reference.path)
            {
                return None;
            }
            ObservedField::Owned(Value::Null)
        }
    };
    Some(ObservedFields::from([(reference.path.join("."), field)]))
}
