//! The built-in types of `expect` rule, which test an action's output without a model or Python.

use std::borrow::Cow;

use agac_base::field_path::value_at;
use agac_base::pyjson;
use agac_base::text::truncate_chars;
use serde_json::Value;

use super::pattern::RulePattern;
use crate::expr::{self, Expr};

/// The maximum number of characters of a value that a failure's message quotes.
const MAX_DISPLAY_CHARS: usize = 200;

/// A built-in rule type with its parameters.
#[derive(Clone, Debug)]
pub enum BuiltinCheck {
    /// The value is neither null nor empty.
    NotNull,
    /// No field is null, apart from those in `exclude` and those that start with `_`.
    NoNullFields {
        exclude: Vec<String>,
    },
    ItemCount(CountBounds),
    WordCount(CountBounds),
    /// The longest item of a list has at most `max_ratio` times the words of the shortest.
    WordRatio {
        max_ratio: f64,
    },
    AcceptedValues(Vec<Value>),
    Matches {
        pattern: RulePattern,
        negate: bool,
    },
    NoPhrases {
        phrases: Vec<String>,
        case_sensitive: bool,
    },
    /// The text contains at least `min_matches` of the terms, ignoring case.
    ContainsTerms {
        terms: Vec<String>,
        min_matches: usize,
    },
    /// A condition in the guard language is true for the output.
    Expression(Expr),
}

/// Inclusive bounds on a number of items or words.
#[derive(Clone, Copy, Debug, Default)]
pub struct CountBounds {
    pub equals: Option<usize>,
    pub min: Option<usize>,
    pub max: Option<usize>,
}

impl CountBounds {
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

    /// Returns whether some count can satisfy these bounds.
    pub fn can_be_met(self) -> bool {
        self.check(self.equals.or(self.min).unwrap_or(0), "").is_ok()
    }
}

impl BuiltinCheck {
    /// Tests a value. The error describes the failure, both for the user and for the model that
    /// must fix its reply.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        match self {
            Self::NotNull => check_not_null(value),
            Self::NoNullFields { exclude } => check_no_null_fields(value, exclude),
            Self::ItemCount(bounds) => bounds.check(require_list(value)?.len(), "item"),
            Self::WordCount(bounds) => bounds.check(word_count(value), "word"),
            Self::WordRatio { max_ratio } => check_word_ratio(require_list(value)?, *max_ratio),
            Self::AcceptedValues(values) => {
                require(values.iter().any(|accepted| expr::loosely_equal(accepted, value)), || {
                    format!(
                        "{} is not one of {}",
                        display_value(value),
                        pyjson::to_spaced_json(values)
                    )
                })
            }
            Self::Matches { pattern, negate } => {
                require(pattern.is_match(&python_str(value))? != *negate, || {
                    let verb = if *negate { "must not" } else { "does not" };
                    format!("{} {verb} match `{}`", display_value(value), pattern.original)
                })
            }
            Self::NoPhrases { phrases, case_sensitive } => {
                let found = find_phrases(value, phrases, *case_sensitive);
                require(found.is_empty(), || {
                    format!("it has the forbidden phrases {}", pyjson::to_spaced_json(&found))
                })
            }
            Self::ContainsTerms { terms, min_matches } => {
                let case_sensitive = false;
                let found = find_phrases(value, terms, case_sensitive).len();
                let terms = pyjson::to_spaced_json(terms);
                require(found >= *min_matches, || {
                    format!("it has {found} of {terms}, and must have at least {min_matches}")
                })
            }
            Self::Expression(condition) => check_expression(condition, value),
        }
    }
}

/// Fails with the message from `detail` unless `holds` is true.
fn require(holds: bool, detail: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(detail()) }
}

fn check_not_null(value: &Value) -> Result<(), String> {
    let empty = match value {
        Value::Null => return Err("it is null".into()),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    };
    require(!empty, || "it is empty".into())
}

fn check_no_null_fields(output: &Value, exclude: &[String]) -> Result<(), String> {
    let fields = output.as_object().into_iter().flatten();
    let fields: Vec<_> =
        fields.filter(|(name, _)| !name.starts_with('_') && !exclude.contains(name)).collect();
    require(!fields.is_empty(), || "there is no field to check".into())?;
    let nulls = fields.iter().filter(|(_, value)| value.is_null()).map(|(name, _)| name.as_str());
    let nulls: Vec<_> = nulls.collect();
    require(nulls.is_empty(), || format!("these fields are null: {}", nulls.join(", ")))
}

fn check_word_ratio(items: &[Value], max_ratio: f64) -> Result<(), String> {
    let counts: Vec<_> = items.iter().map(word_count).collect();
    match counts.iter().min().zip(counts.iter().max()) {
        None => Err("the list is empty".into()),
        Some((0, _)) => Err("an item is empty".into()),
        Some((&shortest, &longest)) => {
            require(longest as f64 / shortest as f64 <= max_ratio, || {
                format!(
                    "the longest item has {longest} words and the shortest {shortest}, \
                 a ratio of more than {max_ratio}"
                )
            })
        }
    }
}

fn check_expression(condition: &Expr, output: &Value) -> Result<(), String> {
    let holds = condition.evaluate(&|name| output.get(name));
    let holds = holds.map_err(|error| format!("`{condition}` cannot be tested: {error}"))?;
    require(holds, || {
        let mut values = Vec::new();
        for field in condition.fields() {
            let value = value_at(output, &field.path);
            let value = value.map_or_else(|| "missing".into(), display_value);
            let line = format!(", {} is {value}", field.path.join("."));
            if !values.contains(&line) {
                values.push(line);
            }
        }
        format!("`{condition}` is false{}", values.concat())
    })
}

fn require_list(value: &Value) -> Result<&[Value], String> {
    value
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| format!("{} is not a list", display_value(value)))
}

fn word_count(value: &Value) -> usize {
    python_str(value).split_whitespace().count()
}

/// Returns the phrases that occur in the value's text.
fn find_phrases<'a>(value: &Value, phrases: &'a [String], case_sensitive: bool) -> Vec<&'a String> {
    let fold_case = |text: &str| if case_sensitive { text.to_owned() } else { text.to_lowercase() };
    let value_text = fold_case(&python_str(value));
    phrases.iter().filter(|phrase| value_text.contains(&fold_case(phrase))).collect()
}

fn display_value(value: &Value) -> String {
    truncate_chars(&pyjson::to_spaced_json(value), MAX_DISPLAY_CHARS).into_owned()
}

/// Formats a value as Python's `str` does, because existing workflows' patterns expect that
/// spelling. The exception is null, which becomes empty text.
fn python_str(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        _ => python_repr(value).into(),
    }
}

fn python_repr(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Number(_) => pyjson::to_canonical_json(value),
        Value::String(text) if text.contains('\'') && !text.contains('"') => format!("\"{text}\""),
        Value::String(text) => format!("'{text}'"),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(python_repr).collect())),
        Value::Object(fields) => {
            let pairs =
                fields.iter().map(|(key, value)| format!("'{key}': {}", python_repr(value)));
            format!("{{{}}}", joined(pairs.collect()))
        }
    }
}
