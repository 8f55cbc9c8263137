//! What the operators on sets read of one record: the list that `unnest` splits, and the keys by
//! which `dedupe`, `take` and `group_by` compare and sort.

use std::collections::HashMap;
use std::sync::LazyLock;

use agac_base::digest::DigestBuilder;
use agac_base::field_path::value_at;
use agac_base::pyjson;
use agac_store::record::{ActionInput, Key, Outcome, RecordFailure, TaskOutput, comparable_text};
use agac_workflow::plan::{Dedupe, FieldPath, IgnoredDifferences, PLAIN_ITEM_FIELD, SortField};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::split_limit::enforce_split_limit;

/// The hex digits of an item's digest that go into its record's path.
const LABEL_DIGITS: usize = 16;

static PUNCTUATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\p{P}").expect("the pattern is valid"));

/// Returns a field of the record, or `None` if it is missing. A skipped action's fields are null.
fn field<'a>(input: &'a ActionInput, path: &FieldPath) -> Option<&'a Value> {
    let (name, keys) = path.split_first()?;
    match input.namespace(name)? {
        Value::Null => Some(&Value::Null),
        namespace => value_at(namespace, keys),
    }
}

/// Returns the values of these fields, with null for a missing one.
pub(crate) fn key_values<'a>(input: &'a ActionInput, paths: &[FieldPath]) -> Vec<&'a Value> {
    paths.iter().map(|path| field(input, path).unwrap_or(&Value::Null)).collect()
}

/// Whether these fields are known, because the record has not failed at or before their actions.
pub(crate) fn has_outputs_for(input: &ActionInput, paths: &[FieldPath]) -> bool {
    let mut failed =
        input.nearest_ancestors().filter(|record| !record.state.continues_downstream());
    !failed.any(|record| paths.iter().any(|path| path[0] == record.node.name))
}

pub(crate) fn sort_key(input: &ActionInput, order_by: &[SortField]) -> Key {
    let mut key = Key::default();
    for SortField { path, is_descending } in order_by {
        key.push_sorted(field(input, path).unwrap_or(&Value::Null), *is_descending);
    }
    key
}

/// Returns a record for each item of the list. An item's id comes from its content, so that it
/// keeps its results when other items come and go.
pub(super) fn unnest(list: &FieldPath, input: &ActionInput) -> Outcome {
    let name = list.join(".");
    let items = match field(input, list) {
        Some(Value::Array(items)) if !items.is_empty() => items,
        Some(Value::Array(_) | Value::Null) => {
            return Outcome::Filtered { reason: format!("its `{name}` has no items") };
        }
        None => {
            let hint = "make it required, or give such a record an empty list";
            return Outcome::Failed(RecordFailure::new(format!("`{name}` is missing")).hint(hint));
        }
        Some(_) => {
            let hint = "turn it into a list in an earlier action; a CSV cell is always text";
            let failure = RecordFailure::new(format!("`{name}` is not a list")).hint(hint);
            return Outcome::Failed(failure);
        }
    };
    let mut repeats: HashMap<_, u64> = HashMap::new();
    let mut outputs = Vec::with_capacity(items.len());
    for item in items {
        let text = pyjson::to_sorted_json(item, None, false);
        let content = DigestBuilder::new().add_part(text).finish();
        let repeat = repeats.entry(content).or_default();
        let digest = DigestBuilder::new().add_part(content).add_part(repeat.to_le_bytes()).finish();
        *repeat += 1;
        let data = if item.is_object() { item.clone() } else { json!({ PLAIN_ITEM_FIELD: item }) };
        let label = digest.to_string()[..LABEL_DIGITS].to_owned();
        outputs.push(TaskOutput { label: Some(label), ..data.into() });
    }
    enforce_split_limit(Outcome::Done(outputs), input)
}

/// Returns a key that is equal for duplicates. A missing field fails the record, since all records
/// that lack it would otherwise count as one.
pub(crate) fn duplicate_key(dedupe: &Dedupe, input: &ActionInput) -> Result<Key, RecordFailure> {
    let mut values = Key::default();
    for path in &dedupe.fields {
        // Nothing is known of a skipped action's fields, so such a record equals no other.
        if input.namespace(&path[0]).is_some_and(Value::is_null) {
            values.push_bytes(input.identity.guid);
        }
        let value = field(input, path).ok_or_else(|| {
            RecordFailure::new(format!("the compared field `{}` is missing", path.join(".")))
                .hint("check its spelling, or filter such records in an earlier action")
        })?;
        values.push(&without_ignored(value, dedupe.ignored));
    }
    let mut key = Key::default();
    key.push_bytes(DigestBuilder::new().add_part(values.as_bytes()).finish());
    Ok(key)
}

/// Rewrites each text in `value` so that the ignored differences are gone. The two ways in which
/// Unicode can write an accented letter never count as a difference.
fn without_ignored(value: &Value, ignored: IgnoredDifferences) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| without_ignored(item, ignored)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name, without_ignored(field, ignored))).collect()
        }
        plain => comparable_text(plain).map(|text| normalize_text(&text, ignored)).into(),
    }
}

fn normalize_text(text: &str, ignored: IgnoredDifferences) -> String {
    let mut text: String = text.nfc().collect();
    if ignored.case {
        // Going through upper case also equates `ß` with `ss`, and both forms of the Greek sigma.
        text = text.to_uppercase().to_lowercase();
    }
    if ignored.punctuation {
        text = without_punctuation(&text);
    }
    if ignored.spaces {
        text.retain(|character| !character.is_whitespace());
    }
    text
}

/// Removes all punctuation but a number's sign, point and commas.
fn without_punctuation(text: &str) -> String {
    let replace = |found: &Captures| {
        let mark = found.get_match();
        let before = text[..mark.start()].chars().next_back();
        let is_before_digit = text[mark.end()..].starts_with(|next: char| next.is_ascii_digit());
        let is_in_number = match mark.as_str() {
            "." | "," => before.is_some_and(|before| before.is_ascii_digit()),
            "-" => before.is_none_or(|before| !before.is_alphanumeric()),
            _ => false,
        };
        if is_before_digit && is_in_number { mark.as_str().to_owned() } else { String::new() }
    };
    PUNCTUATION.replace_all(text, replace).into_owned()
}
