//! Encodes field values as bytes, so that keys can be compared and sorted without parsing them.
//!
//! A number equals the text that spells it, because a CSV file gives text where a JSON file gives a
//! number. Row ids and group ids derive from these bytes, so they are part of the store's format.

use std::borrow::Cow;

use agac_base::pyjson;
use serde_json::Value;

const NUMBER_TAG: u8 = 1;
const TEXT_TAG: u8 = 2;
const NULL_TAG: u8 = 0xff;

/// The values of some fields. Keys sort field by field: numbers by size, then text by code point,
/// then null. No key is a prefix of another that has as many fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn from_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut key = Self::default();
        for value in values {
            key.push(value);
        }
        key
    }

    pub fn push(&mut self, value: &Value) {
        let Some(text) = comparable_text(value) else { return self.0.push(NULL_TAG) };
        match text.trim().parse::<f64>().ok().filter(|number| number.is_finite()) {
            Some(number) => {
                self.0.push(NUMBER_TAG);
                self.0.extend(sortable_bits(number).to_be_bytes());
            }
            None => self.0.push(TEXT_TAG),
        }
        // Two zeros end the text, so a zero inside it is followed by a one.
        for &byte in text.as_bytes() {
            self.0.push(byte);
            if byte == 0 {
                self.0.push(1);
            }
        }
        self.0.extend([0, 0]);
    }

    /// Adds a value to sort by. Null and blank text come last in either direction.
    pub fn push_sorted(&mut self, value: &Value, is_descending: bool) {
        let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
        let after_tag = self.0.len() + 1;
        self.push(if is_blank { &Value::Null } else { value });
        if is_descending {
            for byte in &mut self.0[after_tag..] {
                *byte = !*byte;
            }
        }
    }

    /// Adds bytes that have the same length in all keys, such as a digest.
    pub fn push_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.extend(bytes.as_ref());
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

/// Returns the text by which a value is compared, or `None` for null.
pub fn comparable_text(value: &Value) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::Null => return None,
        Value::String(text) => text.into(),
        Value::Number(number) => {
            let text = number.as_str();
            let has_plain_fraction = text.contains('.') && !text.contains(['e', 'E']);
            if has_plain_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { text }
                .into()
        }
        other => pyjson::to_canonical_json(other).into(),
    })
}

/// Maps a float to an integer that sorts in the same order.
fn sortable_bits(number: f64) -> u64 {
    let bits = number.to_bits();
    if number.is_sign_negative() { !bits } else { bits | 1 << 63 }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sorted(values: &Value, is_descending: bool) -> Value {
        let mut values = values.as_array().unwrap().clone();
        values.sort_by_key(|value| {
            let mut key = Key::default();
            key.push_sorted(value, is_descending);
            key
        });
        values.into()
    }

    #[test]
    fn numbers_sort_by_size_also_as_text_and_blanks_come_last() {
        let values = json!(["ab", null, "10", "a", 9, -2.5, "", "a\u{0}"]);
        assert_eq!(sorted(&values, false), json!([-2.5, 9, "10", "a", "a\u{0}", "ab", null, ""]));
        assert_eq!(sorted(&values, true), json!(["10", 9, -2.5, "ab", "a\u{0}", "a", null, ""]));
    }

    #[test]
    fn only_values_that_are_spelled_alike_are_equal() {
        let key = |values: Value| Key::from_values(values.as_array().unwrap());
        assert_eq!(key(json!([7, 7.0, 70, true])), key(json!(["7", "7", "70", "true"])));
        assert_ne!(key(json!(["007"])), key(json!([7])));
        assert_ne!(key(json!([null])), key(json!([""])));
        assert_ne!(key(json!(["a", "bc"])), key(json!(["ab", "c"])));
        assert_ne!(key(json!([9007199254740993_u64])), key(json!([9007199254740992_u64])));
    }
}
