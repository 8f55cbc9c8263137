//! Applies the operators of the guard language, such as `==`, `IN` and `LIKE`, to two values.
//!
//! Text is read as the number or boolean that it spells, because every cell of a CSV file is text.
//! As in SQL, a result may be "unknown": that is what a null or blank field gives.

use std::borrow::Cow;
use std::cmp::Ordering;

use agac_base::pyjson;
use agac_base::text::truncate_chars;
use serde_json::Value;

use super::ast::Operator;
use super::decimal::Decimal;
use super::text_order::{self, TextOperand, is_iso_date};

/// The maximum number of characters of a value that a message quotes.
const MAX_QUOTED_VALUE_CHARS: usize = 60;

/// Words that mean false in some files but are real values in others, such as `NO` for Norway.
const AMBIGUOUS_FALSE_WORDS: [&str; 13] = [
    "no", "n", "f", "off", "null", "none", "0,0", "0,00", "nein", "non", "falsch", "faux", "falso",
];

/// The result of a condition. `Ok(None)` is SQL's "unknown".
pub(super) type TruthResult = Result<Option<bool>, ComparisonError>;

/// An operator cannot be applied to its values. The message says which values.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ComparisonError(String);

/// One side of a comparison.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub value: &'a Value,
    /// Whether the value is written in the condition, and not read from the record.
    pub(crate) is_literal: bool,
}

impl<'a> Operand<'a> {
    /// Returns whether the value is null, or text of nothing but spaces.
    fn is_blank(self) -> bool {
        self.value.is_null() || self.value.as_str().is_some_and(|text| text.trim().is_empty())
    }

    fn is_unknown(self) -> bool {
        self.is_blank() && !self.is_literal
    }

    /// Returns the items of a list, each as an operand.
    fn items(self) -> Result<impl Iterator<Item = Operand<'a>>, ComparisonError> {
        let not_a_list = || ComparisonError(format!("{} is not a list", display_value(self.value)));
        let items = self.value.as_array().ok_or_else(not_a_list)?;
        Ok(items.iter().map(move |value| Self { value, ..self }))
    }
}

pub(super) fn compare(left: Operand<'_>, operator: Operator, right: Operand<'_>) -> TruthResult {
    let test_order =
        |test: fn(Ordering) -> bool| order_operands(left, right).map(|order| order.map(test));
    let as_texts = || Some((value_as_text(left.value)?, value_as_text(right.value)?));
    match operator {
        Operator::Equal => operands_equal(left, right),
        Operator::NotEqual => Ok(operands_equal(left, right)?.map(|truth| !truth)),
        Operator::Less => test_order(Ordering::is_lt),
        Operator::LessOrEqual => test_order(Ordering::is_le),
        Operator::Greater => test_order(Ordering::is_gt),
        Operator::GreaterOrEqual => test_order(Ordering::is_ge),
        Operator::In => is_member(left, right),
        Operator::Between => is_between(left, right),
        Operator::Like => Ok(as_texts().map(|(text, pattern)| matches_like(&text, &pattern))),
        Operator::Contains if left.value.is_array() => is_member(right, left),
        Operator::Contains => Ok(as_texts().map(|(text, part)| text.contains(part.as_ref()))),
    }
}

/// Combines the parts of an `AND`.
pub(super) fn all_true(parts: impl IntoIterator<Item = TruthResult>) -> TruthResult {
    combine_truths(false, parts)
}

/// Combines the parts of an `OR`.
pub(super) fn any_true(parts: impl IntoIterator<Item = TruthResult>) -> TruthResult {
    combine_truths(true, parts)
}

/// Combines the parts of an `AND` (`decisive` is false) or an `OR` (`decisive` is true). A part
/// that equals `decisive` decides the result, even if other parts are unknown or errors. Otherwise
/// the result is the first error, then "unknown", then `!decisive`.
fn combine_truths(decisive: bool, parts: impl IntoIterator<Item = TruthResult>) -> TruthResult {
    let mut result = Ok(Some(!decisive));
    for part in parts {
        match part {
            Ok(Some(truth)) if truth == decisive => return part,
            Ok(None) | Err(_) if result.is_ok() => result = part,
            _ => {}
        }
    }
    result
}

fn operands_equal(left: Operand<'_>, right: Operand<'_>) -> TruthResult {
    // `== ""` and `== null` test for blank values, so a blank field is not "unknown" here. The
    // exception is a null field that is compared with text.
    for (literal, other) in [(left, right), (right, left)] {
        if literal.is_literal && literal.is_blank() {
            let is_known = literal.value.is_null() || !other.value.is_null();
            let are_both_empty = *literal.value == "" && other.is_blank();
            return Ok(is_known.then(|| are_both_empty || literal.value == other.value));
        }
    }
    if left.is_unknown() || right.is_unknown() {
        return Ok(None);
    }
    match (left.value, right.value) {
        (Value::String(_), other @ (Value::Number(_) | Value::Bool(_)))
        | (other @ (Value::Number(_) | Value::Bool(_)), Value::String(_)) => {
            if let Some(left_number) = numeric_value(left.value)
                && let Some(right_number) = numeric_value(right.value)
            {
                return Ok(Some(left_number == right_number));
            }
            let expected = if other.is_number() { "a number" } else { "true or false" };
            let text = if left.value.is_string() { left.value } else { right.value };
            Err(type_mismatch_error(expected, text, other))
        }
        (left, right) => Ok(Some(loosely_equal(left, right))),
    }
}

/// Implements `IN`. A mismatch of types is an error only for a text field that cannot be compared
/// with any item of the list.
fn is_member(item: Operand<'_>, list: Operand<'_>) -> TruthResult {
    if list.is_unknown() {
        return Ok(None);
    }
    let mut first_error = None;
    let mut is_comparable = item.is_literal || !item.value.is_string();
    for candidate in list.items()? {
        match operands_equal(item, candidate) {
            Ok(Some(true)) => return Ok(Some(true)),
            Ok(_) => is_comparable |= !candidate.is_blank(),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    match first_error {
        Some(first_error) if !is_comparable => Err(first_error),
        _ => Ok((!item.is_unknown()).then_some(false)),
    }
}

fn is_between(value: Operand<'_>, bounds: Operand<'_>) -> TruthResult {
    if bounds.is_unknown() {
        return Ok(None);
    }
    let [low, high] = bounds.items()?.collect::<Vec<_>>()[..] else {
        return Err(ComparisonError(format!(
            "{} is not a list of two bounds",
            display_value(bounds.value)
        )));
    };
    let above = compare(value, Operator::GreaterOrEqual, low);
    let below = compare(value, Operator::LessOrEqual, high);
    all_true([above, below])
}

/// Orders two numbers or two texts. The order is unknown if either side is null or a blank field.
fn order_operands(
    left: Operand<'_>,
    right: Operand<'_>,
) -> Result<Option<Ordering>, ComparisonError> {
    if [left, right].iter().any(|side| side.is_unknown() || side.value.is_null()) {
        return Ok(None);
    }
    let left_number = Decimal::from_json(left.value);
    let right_number = Decimal::from_json(right.value);
    if let (Some(left), Some(right)) = (&left_number, &right_number) {
        return Ok(Some(left.cmp(right)));
    }
    if let (Value::String(first), Value::String(second)) = (left.value, right.value) {
        let has_number = left_number.is_some() || right_number.is_some();
        match text_order::compare_texts(
            TextOperand { text: first, is_literal: left.is_literal },
            TextOperand { text: second, is_literal: right.is_literal },
        ) {
            Ok(order) => return Ok(Some(order)),
            Err(reason) if !has_number || is_iso_date(first) || is_iso_date(second) => {
                let first = display_value(left.value);
                let second = display_value(right.value);
                let message = format!("{first} and {second} cannot be put in order: {reason}");
                return Err(ComparisonError(message));
            }
            // One text spells a number, so the clearer error is that the other does not.
            Err(_) => {}
        }
    }
    let (non_number, other) = if left_number.is_none() { (left, right) } else { (right, left) };
    Err(type_mismatch_error("a number", non_number.value, other.value))
}

/// Returns the number that a value represents, where true is 1 and false is 0.
fn numeric_value(value: &Value) -> Option<Decimal> {
    let flag = value.as_bool().or_else(|| {
        let text = value.as_str()?.trim();
        let is_true = text.eq_ignore_ascii_case("true");
        (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
    });
    flag.map(Decimal::from_bool).or_else(|| Decimal::from_json(value))
}

/// Returns the truth of a value that is a whole condition by itself, as in `review.is_spam`.
pub(super) fn is_truthy(value: &Value) -> Result<bool, ComparisonError> {
    let may_be_false =
        |text: &str| AMBIGUOUS_FALSE_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    Ok(match value {
        Value::Null => false,
        Value::String(text) if text.trim().is_empty() => false,
        Value::String(text) if may_be_false(text.trim()) => {
            return Err(ComparisonError(format!(
                "{} is not true or false; compare the field with quoted text, as in `== \"yes\"` \
                 or `!= \"\"`",
                display_value(value)
            )));
        }
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => numeric_value(value).is_none_or(|number| !number.is_zero()),
    })
}

/// Compares two values as a guard would, for a symbol such as `>=`. Returns `None` if a guard would
/// find the result unknown, or could not compare them.
pub(crate) fn compare_values(left: Operand<'_>, symbol: &str, right: Operand<'_>) -> Option<bool> {
    let operator = Operator::SYMBOLS.into_iter().find(|operator| operator.as_str() == symbol)?;
    compare(left, operator, right).ok()?
}

/// Tests equality as Python does: 1, 1.0 and true are equal, and text equals only text.
pub fn loosely_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        _ if left == right => true,
        (Value::Number(_) | Value::Bool(_), Value::Number(_) | Value::Bool(_)) => {
            numeric_value(left).is_some_and(|number| Some(number) == numeric_value(right))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| loosely_equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| loosely_equal(a, b)))
        }
        _ => false,
    }
}

fn type_mismatch_error(expected: &str, value: &Value, other: &Value) -> ComparisonError {
    let value = display_value(value);
    let other = display_value(other);
    ComparisonError(format!("{value} is not {expected}, so it cannot be compared with {other}"))
}

/// Returns a value as JSON, shortened for a message.
pub(super) fn display_value(value: &Value) -> String {
    truncate_chars(&value.to_string(), MAX_QUOTED_VALUE_CHARS).into_owned()
}

/// Returns the text that `LIKE`, `CONTAINS` and the functions see in a value. Returns `None` for
/// null.
pub(super) fn value_as_text(value: &Value) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::Null => return None,
        Value::String(text) => text.into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Number(_) => pyjson::to_canonical_json(value).into(),
        Value::Array(_) | Value::Object(_) => pyjson::to_spaced_json(value).into(),
    })
}

/// Implements `LIKE`, ignoring case. Each piece between `%` signs is matched at the first place
/// where it fits, so nothing backtracks.
fn matches_like(text: &str, pattern: &str) -> bool {
    let lowercase = |text: &str| -> Vec<char> {
        text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
    };
    let fits = |text: &[char], piece: &[char]| {
        text.len() == piece.len()
            && text.iter().zip(piece).all(|(actual, wanted)| actual == wanted || *wanted == '_')
    };
    let text = lowercase(text);
    let pattern = lowercase(pattern);
    let pieces: Vec<&[char]> = pattern.split(|&c| c == '%').collect();
    let [first, middle @ .., last] = pieces.as_slice() else { return fits(&text, &pattern) };
    let Some((head, mut rest)) = text.split_at_checked(first.len()) else { return false };
    for piece in middle.iter().filter(|piece| !piece.is_empty()) {
        let Some(offset) = rest.windows(piece.len()).position(|window| fits(window, piece)) else {
            return false;
        };
        rest = &rest[offset + piece.len()..];
    }
    fits(head, first) && fits(&rest[rest.len().saturating_sub(last.len())..], last)
}
