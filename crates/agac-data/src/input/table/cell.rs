//! Classifies the text of a table's cell as a number, a date, words and so on. This helps to tell
//! headers and totals from records, and never changes a value.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::text_row::is_blank;
use super::unit_names::{CURRENCY_SIGNS, is_unit};

/// The placeholder for a formula with no saved result, when a row is converted to text.
pub(super) const UNCALCULATED_MARKER: &str = "=";
const MISSING_VALUE_MARKERS: [&str; 9] =
    ["n/a", "na", "#n/a", "nan", "none", "null", "tbd", "unknown", UNCALCULATED_MARKER];
/// Longer text is neither a number nor a code.
const MAX_NUMBER_BYTES: usize = 40;
const MAX_CODE_WORDS: usize = 3;
/// A whole number in this range is treated as a year.
const YEARS: RangeInclusive<u16> = 1900..=2100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellKind {
    /// Nothing, or a mark for a missing value.
    Missing,
    Year,
    Number,
    /// Digits with punctuation between them: a date, a time or a phone number.
    SeparatedDigits,
    /// An email or web address.
    EmailOrUrl,
    YesOrNo,
    /// A short mix of letters and digits, such as `A17`.
    Code,
    Words,
}

impl CellKind {
    pub(super) fn classify(text: &str) -> Self {
        let text = text.trim();
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let word_count = text.split_whitespace().count();
        let has_digit = text.contains(char::is_numeric);
        let is_email = text.split_once('@').is_some_and(|(_, host)| host.contains('.'));
        if text.is_empty() || is_dash(text) || is_one_of(&MISSING_VALUE_MARKERS) {
            Self::Missing
        } else if text.parse().is_ok_and(|year: u16| YEARS.contains(&year)) {
            Self::Year
        } else if CellNumber::parse(text).is_some() {
            Self::Number
        } else if has_digit && !text.contains(|c: char| c.is_alphabetic() && !"TZ".contains(c)) {
            // `T` and `Z` occur in an ISO timestamp, but never at its start.
            if text.starts_with(['T', 'Z']) { Self::Code } else { Self::SeparatedDigits }
        } else if word_count == 1 && (is_email || text.contains("://")) {
            Self::EmailOrUrl
        } else if is_one_of(&["true", "false", "yes", "no"]) {
            Self::YesOrNo
        } else if has_digit && word_count <= MAX_CODE_WORDS && text.len() <= MAX_NUMBER_BYTES {
            Self::Code
        } else {
            Self::Words
        }
    }
}

/// Whether the text is nothing but dashes.
pub(super) fn is_dash(text: &str) -> bool {
    let text = text.trim();
    !text.is_empty() && text.chars().all(|c| matches!(c, '-' | '–' | '—'))
}

pub(super) fn is_empty(cell: &Value) -> bool {
    cell.is_null() || cell.as_str().is_some_and(is_blank)
}

/// Returns a cell as delimited text would hold it.
pub(super) fn cell_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A number as people write it. `1,234` has two values, depending on the decimal mark, so both are
/// kept.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct CellNumber {
    pub(super) with_decimal_point: f64,
    pub(super) with_decimal_comma: f64,
}

impl CellNumber {
    pub(super) fn from_cell(cell: &Value) -> Option<Self> {
        match cell {
            Value::Number(number) => number.as_f64().map(Self::exact),
            Value::String(text) => Self::parse(text),
            _ => None,
        }
    }

    fn exact(number: f64) -> Self {
        Self { with_decimal_point: number, with_decimal_comma: number }
    }

    fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_NUMBER_BYTES || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return None;
        }
        if let Ok(whole) = text.parse::<i64>() {
            return Some(Self::exact(whole as f64));
        }
        let text = strip_unit(text.trim());
        // Accountants write a negative number in parentheses.
        let is_negative = (text.starts_with('(') && text.ends_with(')'))
            || text.trim_start_matches(CURRENCY_SIGNS).starts_with(['-', '−'])
            || text.ends_with('-');
        let is_sign =
            |c: char| c.is_whitespace() || CURRENCY_SIGNS.contains(&c) || "()+-−%".contains(c);
        let digits = text.trim_matches(is_sign);
        let with_point = parse_magnitude(digits, '.', ',');
        let with_comma = parse_magnitude(digits, ',', '.');
        let sign = if is_negative { -1.0 } else { 1.0 };
        Some(Self {
            with_decimal_point: sign * with_point.or(with_comma)?,
            with_decimal_comma: sign * with_comma.or(with_point)?,
        })
    }
}

/// Returns `12` for `12 kg` or `USD 12`.
fn strip_unit(text: &str) -> &str {
    if !text.contains(char::is_alphabetic) {
        return text;
    }
    if let Some((number, unit)) = text.rsplit_once(' ')
        && is_unit(unit)
    {
        return number;
    }
    if let Some((unit, number)) = text.split_once(' ')
        && is_unit(unit)
    {
        return number;
    }
    text
}

/// Parses a number without a sign using the given decimal mark and thousands separator.
fn parse_magnitude(text: &str, decimal_mark: char, group_mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal_mark).unwrap_or((text, ""));
    let is_group_mark = |c: char| c == group_mark || c.is_whitespace() || c == '\'';
    if whole.rsplit_once(is_group_mark).is_some_and(|(_, last_group)| last_group.len() != 3) {
        return None;
    }
    let mut plain = whole.replace(is_group_mark, "");
    if !fraction.is_empty() {
        plain.push('.');
        plain.push_str(fraction);
    }
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}
