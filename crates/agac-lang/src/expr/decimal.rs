//! Exact decimal numbers for the comparisons in guard conditions, so that two 20-digit ids that
//! round to the same float still differ.

use std::cmp::Ordering;

use serde_json::Value;

/// The number `sign × 0.digits × 10^exponent`. Each number has one such form.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Decimal {
    /// The sign is -1, 0 or 1.
    sign: i8,
    exponent: i64,
    /// The significant digits, which neither start nor end with a zero.
    digits: String,
}

impl Decimal {
    /// Reads a number, or text that contains nothing but a number.
    pub(super) fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => Self::parse(number.as_str()),
            Value::String(text) => Self::parse(text.trim()),
            _ => None,
        }
    }

    pub(super) fn from_bool(flag: bool) -> Self {
        if flag { Self { sign: 1, exponent: 1, digits: "1".into() } } else { Self::default() }
    }

    pub(super) fn is_zero(&self) -> bool {
        self.sign == 0
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let power: i64 = power.parse().ok()?;
        let all_digits = [whole, fraction].concat();
        if all_digits.is_empty() || !all_digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all_digits.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Self::default());
        }
        let digits_before_point = significant.len() as i64 - fraction.len() as i64;
        Some(Self {
            sign: if text.starts_with('-') { -1 } else { 1 },
            exponent: power.checked_add(digits_before_point)?,
            digits: significant.trim_end_matches('0').to_owned(),
        })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_magnitude = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 {
            by_magnitude.reverse()
        } else {
            by_magnitude
        })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
