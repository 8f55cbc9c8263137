//! Which fields a `drop` matches, and how they are removed.

use serde_json::{Map, Value};

use super::{ContextScope, FieldRef, Seeds};
use agac_base::diagnostic::closest_name;

impl ContextScope {
    /// Whether `drop` hides all of the field at `path`.
    pub fn is_dropped(&self, namespace: &str, path: &[String]) -> bool {
        let key = path.join(".");
        let mut dropped = self.drop.iter().filter(|dropped| dropped.namespace == namespace);
        dropped.any(|dropped| path_below(&key, &dropped.path).is_some_and(<[_]>::is_empty))
    }

    /// Whether anything is taken out of the fields that the action observes.
    pub fn hides_fields(&self) -> bool {
        !self.drop.is_empty() || !self.withheld.hidden_details.is_empty()
    }

    /// Removes the dropped fields from a map of namespaces.
    pub fn remove_dropped(&self, namespaces: &mut Map<String, Value>) {
        for dropped in &self.drop {
            if dropped.path.is_empty() {
                namespaces.shift_remove(&dropped.namespace);
            } else if let Some(fields) = namespaces.get_mut(&dropped.namespace) {
                remove_path(fields, &dropped.path);
            }
        }
    }

    /// A `drop` that misses a field of nearly its name in these namespaces, and that field's path.
    pub fn find_misspelled_drop(
        &self,
        namespaces: &Map<String, Value>,
    ) -> Option<(&FieldRef, String)> {
        self.withheld.undeclared_drops.iter().find_map(|dropped| {
            let FieldRef { namespace, path, .. } = dropped;
            let is_settled = |field: &String| {
                let mut read = self.observe.iter().chain(&self.passthrough);
                self.is_dropped(namespace, std::slice::from_ref(field))
                    || read
                        .any(|read| read.namespace == *namespace && read.path.join(".") == *field)
            };
            let mut fields = misspelled_field_paths(namespaces.get(namespace)?, path).into_iter();
            Some((dropped, fields.find(|field| !is_settled(field))?))
        })
    }

    /// The paths that `drop` removes inside the field `key`. `None` if it hides the whole field.
    pub fn dropped_paths_inside(&self, namespace: &str, key: &str) -> Option<Vec<&[String]>> {
        let dropped = self.drop.iter().filter(|dropped| dropped.namespace == namespace);
        let paths: Vec<_> = dropped.filter_map(|dropped| path_below(key, &dropped.path)).collect();
        paths.iter().all(|path| !path.is_empty()).then_some(paths)
    }

    /// The `seed` namespace as a prompt may read it.
    pub fn visible_seeds(&self, seeds: &Seeds) -> Seeds {
        let visible = seeds.iter().filter_map(|(name, seed)| {
            Some((name.clone(), seed.without_paths(&self.dropped_paths_inside("seed", name)?)))
        });
        visible.collect()
    }
}

/// The dotted paths of the fields that have nearly the name of a step which their object lacks.
fn misspelled_field_paths(value: &Value, path: &[String]) -> Vec<String> {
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

/// What is left of a dropped path below `key`, or `None` if the path does not lead there. A key may
/// hold dots and list indexes, as the column `people.0.name` does.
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

/// Case and outer spaces do not count, and a space or a hyphen equals an underscore.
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
