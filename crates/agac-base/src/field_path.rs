//! Looks up a field path such as `user.name` or `tags.0` in a JSON value. Guard conditions,
//! `expect` rules and context scopes all use these functions, so that a path means the same
//! wherever it is written.

use std::borrow::Borrow;

use serde_json::{Map, Value};

/// Returns the value at `path`. A step is a key or a list position, and one key may span several
/// steps, as the column `user.name` does. Where both exist, the nested field wins over the dotted
/// key.
pub fn value_at<'a>(value: &'a Value, path: &[impl Borrow<str>]) -> Option<&'a Value> {
    let Some((first, rest)) = path.split_first() else { return Some(value) };
    match value {
        Value::Array(items) => value_at(items.get(first.borrow().parse::<usize>().ok()?)?, rest),
        Value::Object(fields) => {
            let nested = fields.get(first.borrow()).and_then(|inner| value_at(inner, rest));
            nested.or_else(|| {
                (2..=path.len()).find_map(|steps| {
                    let (key, rest) = path.split_at(steps);
                    value_at(fields.get(&key.join("."))?, rest)
                })
            })
        }
        _ => None,
    }
}

/// Works like [`value_at`], for a path that is written out with dots.
pub fn value_at_dotted<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let steps: Vec<_> = path.split('.').collect();
    value_at(value, &steps)
}

/// Returns whether `path` is `prefix`, or lies inside it. Both are written out with dots.
pub fn is_within(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Builds an object from the dotted keys that start with `path`. For example, the columns
/// `user.name` and `user.age` form the object `user`. Returns `None` if there are no such keys, or
/// if `path` already names a value.
pub fn dotted_group(value: &Value, path: &[String]) -> Option<Value> {
    if value_at(value, path).is_some() {
        return None;
    }
    (0..path.len()).find_map(|steps| {
        let (parent_path, rest) = path.split_at(steps);
        let prefix = format!("{}.", rest.join("."));
        let parent = value_at(value, parent_path)?.as_object()?;
        let members: Map<_, _> = parent
            .iter()
            .filter_map(|(key, member)| Some((key.strip_prefix(&prefix)?.into(), member.clone())))
            .collect();
        (!members.is_empty()).then(|| members.into())
    })
}

/// Returns whether `path` names a value or a group of dotted keys.
pub fn exists(value: &Value, path: &[String]) -> bool {
    value_at(value, path).is_some() || dotted_group(value, path).is_some()
}
