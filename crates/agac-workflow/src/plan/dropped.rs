//! Matches the paths under `context_scope.drop` against field names, and removes those fields.
//!
//! Matching is lenient about case and separators, since a `drop` that misses its field would send
//! that field to a model.

use agac_base::diagnostic::closest_name;
use serde_json::Value;

/// Follows `path` into `value`. Where an object lacks the next step, returns the dotted paths of
/// its fields that have nearly that name.
pub(super) fn misspelled_field_paths(value: &Value, path: &[String]) -> Vec<String> {
    match (value, path) {
        (Value::Array(items), _) => {
            items.iter().flat_map(|item| misspelled_field_paths(item, path)).collect()
        }
        (Value::Object(fields), [step, ..]) => {
            let matched =
                fields.iter().find_map(|(key, inner)| Some((key, inner, path_below(key, path)?)));
            match matched {
                Some((key, inner, rest)) => misspelled_field_paths(inner, rest)
                    .iter()
                    .map(|field| format!("{key}.{field}"))
                    .collect(),
                None => {
                    fields.keys().filter(|key| is_likely_misspelling(step, key)).cloned().collect()
                }
            }
        }
        _ => Vec::new(),
    }
}

/// Removes the field at a dropped path.
pub fn remove_path(value: &mut Value, path: &[String]) {
    match value {
        Value::Object(fields) => fields.retain(|key, inner| match path_below(key, path) {
            Some([]) => false,
            Some(rest) => {
                remove_path(inner, rest);
                true
            }
            None => true,
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                match path {
                    // Null keeps the other items at their indexes.
                    [step] if step.parse() == Ok(index) => *item = Value::Null,
                    [step, rest @ ..] if step.parse() == Ok(index) => remove_path(item, rest),
                    _ => remove_path(item, path),
                }
            }
        }
        _ => {}
    }
}

/// Returns what is left of a dropped path below `key`, or `None` if the path does not lead there. A
/// key may hold dots and list indexes, as the column `people.0.name` does.
pub fn path_below<'a>(key: &str, mut path: &'a [String]) -> Option<&'a [String]> {
    for (position, part) in key.split('.').enumerate() {
        let Some((step, rest)) = path.split_first() else { break };
        if is_same_name(part, step) {
            path = rest;
        } else if position == 0 || part.parse::<usize>().is_err() {
            return None;
        }
    }
    Some(path)
}

/// Compares two names. Case and outer spaces do not count, and a space or a hyphen equals an
/// underscore.
fn is_same_name(first: &str, second: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        let letters = name.trim().chars().flat_map(char::to_lowercase);
        letters.map(|c| if c == '-' || c.is_whitespace() { '_' } else { c })
    }
    folded(first).eq(folded(second))
}

/// Whether two names differ only in punctuation or in what follows them, as `e-mail`, `email[0]`
/// and `email` do.
pub fn has_same_letters(first: &str, second: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let head = name.chars().take_while(|c| !matches!(c, '[' | ','));
        head.filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(first).next().is_some() && letters(first).eq(letters(second))
}

/// Whether `written` is likely to be a misspelling of `name`.
pub fn is_likely_misspelling(written: &str, name: &str) -> bool {
    // `line2` beside `line1` is one more of a series.
    let is_digit = |c: char| c.is_ascii_digit();
    let is_series = written.ends_with(is_digit)
        && name.ends_with(is_digit)
        && written.trim_end_matches(is_digit) == name.trim_end_matches(is_digit);
    let is_typo =
        written.len().max(name.len()) > 2 && closest_name(written, [name.trim()]).is_some();
    !is_same_name(written, name) && (has_same_letters(written, name) || is_typo && !is_series)
}
