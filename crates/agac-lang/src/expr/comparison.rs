//! What each operator makes of two values. Text is read as the number or boolean that it spells,
//! because every cell of a CSV file is text.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::Value;

use super::Operator;
use super::decimal::Decimal;
use super::text_order::{self, TextOperand, is_iso_date};
use agac_base::pyjson;
use agac_base::text::truncate_chars;

/// Texts that stand for false in some files and for themselves in others, as `NO` does for Norway.
const AMBIGUOUS_FALSE_WORDS: [&str; 13] = [
    "no", "n", "f", "off", "null", "none", "0,0", "0,00", "nein", "non", "falsch", "faux", "falso",
];

/// `Ok(None)` is SQL's "unknown".
pub(super) type TruthResult = Result<Option<bool>, ComparisonError>;

/// Says which values an operator cannot be applied to.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ComparisonError(String);

/// One side of a comparison.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub value: &'a Value,
    /// Whether the condition spells it out, as opposed to reading it from the record.
    pub(crate) is_literal: bool,
}

impl<'a> Operand<'a> {
    /// Whether it is null or empty text.
    fn is_blank(self) -> bool {
        self.value.is_null() || self.value.as_str().is_some_and(|text| text.trim().is_empty())
    }

    fn is_unknown(self) -> bool {
        self.is_blank() && !self.is_literal
    }

    fn items(self) -> Result<impl Iterator<Item = Operand<'a>>, ComparisonError> {
        let not_a_list = || ComparisonError(format!("{} is not a list", display_value(self.value)));
        let items = self.value.as_array().ok_or_else(not_a_list)?;
        Ok(items.iter().map(move |value| Self { value, ..self }))
    }
}

pub(super) fn compare(left: Operand<'_>, operator: Operator, right: Operand<'_>) -> TruthResult {
    let ordered =
        |test: fn(Ordering) -> bool| order_operands(left, right).map(|order| order.map(test));
    let texts = || value_as_text(left.value).zip(value_as_text(right.value));
    match operator {
        Operator::Equal => operands_equal(left, right),
        Operator::NotEqual => Ok(operands_equal(left, right)?.map(|truth| !truth)),
        Operator::Less => ordered(Ordering::is_lt),
        Operator::LessOrEqual => ordered(Ordering::is_le),
        Operator::Greater => ordered(Ordering::is_gt),
        Operator::GreaterOrEqual => ordered(Ordering::is_ge),
        Operator::In => is_member(left, right),
        Operator::Between => is_between(left, right),
        Operator::Like => Ok(texts().map(|(text, pattern)| matches_like(&text, &pattern))),
        Operator::Contains if left.value.is_array() => is_member(right, left),
        Operator::Contains => Ok(texts().map(|(text, part)| text.contains(part.as_ref()))),
    }
}

/// Combines the parts of an `OR` if `decisive` is true, and of an `AND` if it is false. One decisive
/// part settles the whole, even beside parts that are unknown or cannot be compared.
pub(super) fn combine_truths(
    decisive: bool,
    parts: impl IntoIterator<Item = TruthResult>,
) -> TruthResult {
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
    // `== ""` and `== null` ask for the very values that are unknown to other comparisons.
    for (written, other) in [(left, right), (right, left)] {
        if written.is_literal && written.is_blank() {
            let is_known = written.value.is_null() || !other.value.is_null();
            let are_both_empty = *written.value == "" && other.is_blank();
            return Ok(is_known.then(|| are_both_empty || written.value == other.value));
        }
    }
    if left.is_unknown() || right.is_unknown() {
        return Ok(None);
    }
    match (left.value, right.value) {
        (Value::String(_), other @ (Value::Number(_) | Value::Bool(_)))
        | (other @ (Value::Number(_) | Value::Bool(_)), Value::String(_)) => {
            let both = numeric_value(left.value).zip(numeric_value(right.value));
            let kind = if other.is_number() { "a number" } else { "true or false" };
            let culprit = if left.value.is_string() { left } else { right };
            let (left, right) =
                both.ok_or_else(|| type_mismatch_error(kind, culprit.value, other))?;
            Ok(Some(left == right))
        }
        (left, right) => Ok(Some(loosely_equal(left, right))),
    }
}

fn is_member(item: Operand<'_>, list: Operand<'_>) -> TruthResult {
    if list.is_unknown() {
        return Ok(None);
    }
    let mut error = None;
    let mut is_comparable = item.is_literal || !item.value.is_string();
    for candidate in list.items()? {
        match operands_equal(item, candidate) {
            Ok(Some(true)) => return Ok(Some(true)),
            Ok(_) => is_comparable |= !candidate.is_blank(),
            Err(found) => error = error.or(Some(found)),
        }
    }
    match error {
        Some(error) if !is_comparable => Err(error),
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
    combine_truths(false, [above, below])
}

fn order_operands(
    left: Operand<'_>,
    right: Operand<'_>,
) -> Result<Option<Ordering>, ComparisonError> {
    if [left, right].iter().any(|side| side.is_unknown() || side.value.is_null()) {
        return Ok(None);
    }
    let numbers = (Decimal::from_json(left.value), Decimal::from_json(right.value));
    if let (Some(left), Some(right)) = &numbers {
        return Ok(Some(left.cmp(right)));
    }
    if let (Value::String(first), Value::String(second)) = (left.value, right.value) {
        let has_number = numbers.0.is_some() || numbers.1.is_some();
        match text_order::compare_texts(
            TextOperand { text: first, is_literal: left.is_literal },
            TextOperand { text: second, is_literal: right.is_literal },
        ) {
            Ok(order) => return Ok(Some(order)),
            Err(reason) if !has_number || is_iso_date(first) || is_iso_date(second) => {
                let [first, second] = [left.value, right.value].map(display_value);
                let message = format!("{first} and {second} cannot be put in order: {reason}");
                return Err(ComparisonError(message));
            }
            Err(_) => {}
        }
    }
    let (culprit, other) = if numbers.0.is_none() { (left, right) } else { (right, left) };
    Err(type_mismatch_error("a number", culprit.value, other.value))
}

/// The number that a value stands for, where true is 1 and false is 0.
fn numeric_value(value: &Value) -> Option<Decimal> {
    let flag = value.as_bool().or_else(|| {
        let text = value.as_str()?.trim();
        let is_true = text.eq_ignore_ascii_case("true");
        (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
    });
    flag.map(Decimal::from_bool).or_else(|| Decimal::from_json(value))
}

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

/// Compares two values as a guard would, for a sign such as `>=`. `None` if a guard would find the
/// result unknown, or could not compare them.
pub(crate) fn compare_values(left: Operand<'_>, sign: &str, right: Operand<'_>) -> Option<bool> {
    let operator = Operator::SYMBOLS.into_iter().find(|operator| operator.as_str() == sign)?;
    compare(left, operator, right).ok()?
}

/// As Python compares: 1, 1.0 and true are equal, and text equals only text.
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

fn type_mismatch_error(kind: &str, value: &Value, other: &Value) -> ComparisonError {
    let [value, other] = [value, other].map(display_value);
    ComparisonError(format!("{value} is not {kind}, so it cannot be compared with {other}"))
}

pub(super) fn display_value(value: &Value) -> String {
    truncate_chars(&value.to_string(), 60).into_owned()
}

pub(super) fn value_as_text(value: &Value) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::Null => return None,
        Value::String(text) => text.into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Number(_) => pyjson::to_canonical_json(value).into(),
        Value::Array(_) | Value::Object(_) => pyjson::to_spaced_json(value).into(),
    })
}

/// Each piece between `%` signs is matched at the first place it fits, so nothing backtracks.
fn matches_like(text: &str, pattern: &str) -> bool {
    let folded = |text: &str| -> Vec<char> {
        text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
    };
    let fits = |text: &[char], piece: &[char]| {
        text.len() == piece.len() && text.iter().zip(piece).all(|(t, p)| t == p || *p == '_')
    };
    let (text, pattern) = (folded(text), folded(pattern));
    let pieces: Vec<&[char]> = pattern.split(|&c| c == '%').collect();
    let [first, middle @ .., last] = pieces.as_slice() else { return fits(&text, &pattern) };
    let Some((head, mut rest)) = text.split_at_checked(first.len()) else { return false };
    for piece in middle.iter().filter(|piece| !piece.is_empty()) {
        let Some(at) = rest.windows(piece.len()).position(|window| fits(window, piece)) else {
            return false;
        };
        rest = &rest[at + piece.len()..];
    }
    fits(head, first) && fits(&rest[rest.len().saturating_sub(last.len())..], last)
}
