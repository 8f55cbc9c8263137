//! The seed data that one record is shown.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::context::{Field, Fields};
use crate::field_path::dig;
use crate::plan::{ChosenSeed, Reference, Scope, Seed, Seeds};
use crate::record::{Failure, Input};

/// The action's seeds, with those that the record chooses.
pub(super) fn of_record<'a>(scope: &'a Scope, input: &Input) -> Result<Cow<'a, Seeds>, Failure> {
    let mut seeds = Cow::Borrowed(&scope.seed);
    for seed in &scope.chosen_seeds {
        let source = input.namespace("source").unwrap_or(&Value::Null);
        seeds.to_mut().insert(seed.name.clone(), choose(seed, source)?.clone());
    }
    Ok(seeds)
}

/// The seed data that an input row chooses.
pub(crate) fn choose<'a>(seed: &'a ChosenSeed, row: &Value) -> Result<&'a Arc<Seed>, Failure> {
    let ChosenSeed { name, field, files } = seed;
    let value = row.get(field).unwrap_or(&Value::Null);
    let key = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    files.get(&key).ok_or_else(|| {
        let listed: Vec<_> = files.keys().map(String::as_str).collect();
        Failure::new(format!("`source.{field}` chooses no file for the seed `{name}`"))
            .detail(format!("it is {value}"))
            .hint(format!("mend the row, or add to `files`, which has {}", listed.join(", ")))
    })
}

/// The fields that a reference into `seed` observes. `None` if one is missing.
pub(super) fn observe(scope: &Scope, seeds: &Seeds, reference: &Reference) -> Option<Fields> {
    let Some((name, inner)) = reference.path.split_first() else {
        let all = seeds.iter().map(|(name, seed)| (name.clone(), Field::Shared(seed.clone())));
        return Some(all.collect());
    };
    let seed = seeds.get(name);
    let field = match (seed.and_then(|seed| seed.part(inner)), &reference.default) {
        (Some(part), _) => Field::Shared(part),
        (None, Some(default)) => Field::Own(default.clone()),
        (None, None) => {
            // As with an action's output, a seed that has none of its observed fields gives null.
            let is_found = |other: &Reference| {
                other.namespace == "seed"
                    && other.path.first() == Some(name)
                    && seed.is_some_and(|seed| dig(seed.value(), &other.path[1..]).is_some())
            };
            if scope.observe.iter().any(is_found) && !scope.drops("seed", &reference.path) {
                return None;
            }
            Field::Own(Value::Null)
        }
    };
    Some(Fields::from([(reference.path.join("."), field)]))
}
