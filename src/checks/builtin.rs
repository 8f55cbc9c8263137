//! The rule types that need neither a model nor Python.

use std::borrow::Cow;

use serde_json::Value;

use super::Pattern;
use crate::expr::{self, Expr};
use crate::field_path::dig;
use crate::pyjson;
use crate::text::clipped;

/// The most characters of a value that a detail repeats.
const SHOWN: usize = 200;

#[derive(Clone, Debug)]
pub(crate) enum Builtin {
    NotNull,
    NoNullFields { exclude: Vec<String> },
    ItemCount(Bounds),
    WordCount(Bounds),
    WordRatio { most: f64 },
    Accepted(Vec<Value>),
    Matches { pattern: Pattern, negate: bool },
    NoPhrases { phrases: Vec<String>, case_sensitive: bool },
    Terms { terms: Vec<String>, least: usize },
    Expression(Expr),
}

/// Inclusive.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    pub(crate) equals: Option<usize>,
    pub(crate) min: Option<usize>,
    pub(crate) max: Option<usize>,
}

impl Bounds {
    fn check(self, count: usize, noun: &str) -> Result<(), String> {
        let (relation, bound) = match self {
            Self { equals: Some(equals), .. } if count != equals => ("exactly", equals),
            Self { min: Some(min), .. } if count < min => ("at least", min),
            Self { max: Some(max), .. } if count > max => ("at most", max),
            _ => return Ok(()),
        };
        let plural = if count == 1 { "" } else { "s" };
        Err(format!("it has {count} {noun}{plural}, and must have {relation} {bound}"))
    }

    /// Whether any count is within them.
    pub(crate) fn can_be_met(self) -> bool {
        self.check(self.equals.or(self.min).unwrap_or(0), "").is_ok()
    }
}

impl Builtin {
    /// The error says what was found, for a person and for the model that must put it right.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        match self {
            Self::NotNull => not_null(value),
            Self::NoNullFields { exclude } => no_null_fields(value, exclude),
            Self::ItemCount(bounds) => bounds.check(list(value)?.len(), "item"),
            Self::WordCount(bounds) => bounds.check(words(value), "word"),
            Self::WordRatio { most } => word_ratio(list(value)?, *most),
            Self::Accepted(values) => {
                require(values.iter().any(|accepted| expr::equal(accepted, value)), || {
                    format!("{} is not one of {}", shown(value), pyjson::spaced(values))
                })
            }
            Self::Matches { pattern, negate } => {
                require(pattern.is_match(&text(value))? != *negate, || {
                    let verb = if *negate { "must not" } else { "does not" };
                    format!("{} {verb} match `{}`", shown(value), pattern.written)
                })
            }
            Self::NoPhrases { phrases, case_sensitive } => {
                let found = found_in(value, phrases, *case_sensitive);
                require(found.is_empty(), || {
                    format!("it has the forbidden phrases {}", pyjson::spaced(&found))
                })
            }
            Self::Terms { terms, least } => {
                let (found, terms) = (found_in(value, terms, false).len(), pyjson::spaced(terms));
                require(found >= *least, || {
                    format!("it has {found} of {terms}, and must have at least {least}")
                })
            }
            Self::Expression(condition) => expression(condition, value),
        }
    }
}

fn require(holds: bool, detail: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(detail()) }
}

fn not_null(value: &Value) -> Result<(), String> {
    let empty = match value {
        Value::Null => return Err("it is null".into()),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    };
    require(!empty, || "it is empty".into())
}

fn no_null_fields(output: &Value, exclude: &[String]) -> Result<(), String> {
    let fields = output.as_object().into_iter().flatten();
    let fields: Vec<_> =
        fields.filter(|(name, _)| !name.starts_with('_') && !exclude.contains(name)).collect();
    require(!fields.is_empty(), || "there is no field to check".into())?;
    let nulls = fields.iter().filter(|(_, value)| value.is_null()).map(|(name, _)| name.as_str());
    let nulls: Vec<_> = nulls.collect();
    require(nulls.is_empty(), || format!("these fields are null: {}", nulls.join(", ")))
}

fn word_ratio(items: &[Value], most: f64) -> Result<(), String> {
    let counts: Vec<_> = items.iter().map(words).collect();
    match counts.iter().min().zip(counts.iter().max()) {
        None => Err("the list is empty".into()),
        Some((0, _)) => Err("an item is empty".into()),
        Some((&shortest, &longest)) => require(longest as f64 / shortest as f64 <= most, || {
            format!(
                "the longest item has {longest} words and the shortest {shortest}, \
                 a ratio of more than {most}"
            )
        }),
    }
}

fn expression(condition: &Expr, output: &Value) -> Result<(), String> {
    let holds = condition.holds(&|name| output.get(name));
    require(holds.map_err(|error| format!("`{condition}` cannot be tested: {error}"))?, || {
        let mut values = Vec::new();
        for field in condition.fields() {
            let value = dig(output, &field.path);
            let value = value.map_or_else(|| "missing".into(), shown);
            let line = format!(", {} is {value}", field.path.join("."));
            if !values.contains(&line) {
                values.push(line);
            }
        }
        format!("`{condition}` is false{}", values.concat())
    })
}

fn list(value: &Value) -> Result<&[Value], String> {
    value.as_array().map(Vec::as_slice).ok_or_else(|| format!("{} is not a list", shown(value)))
}

fn words(value: &Value) -> usize {
    text(value).split_whitespace().count()
}

fn found_in<'a>(value: &Value, needles: &'a [String], case_sensitive: bool) -> Vec<&'a String> {
    let folded = |text: &str| if case_sensitive { text.to_owned() } else { text.to_lowercase() };
    let haystack = folded(&text(value));
    needles.iter().filter(|needle| haystack.contains(&folded(needle))).collect()
}

fn shown(value: &Value) -> String {
    clipped(&pyjson::spaced(value), SHOWN).into_owned()
}

/// As Python's `str` gives it, which existing patterns were written for. Null, though, is no text.
fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        _ => literal(value).into(),
    }
}

fn literal(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Number(_) => pyjson::canonical(value),
        Value::String(text) if text.contains('\'') && !text.contains('"') => format!("\"{text}\""),
        Value::String(text) => format!("'{text}'"),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(literal).collect())),
        Value::Object(fields) => {
            let pairs = fields.iter().map(|(key, value)| format!("'{key}': {}", literal(value)));
            format!("{{{}}}", joined(pairs.collect()))
        }
    }
}
