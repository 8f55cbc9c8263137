//! Holds the text of a run's records in one buffer, and finds words, phrases and ids in it.

use std::ops::Range;

use agac_base::text::collapse_whitespace;
use memchr::memmem::Finder;
use serde_json::Value;
use uuid::Uuid;

/// Once this much text is held, further records can be listed and filtered, but not searched.
const MAX_BYTES: usize = 512 << 20;
/// A search term needs this many characters to be matched against the start of a record's id.
const MIN_ID_PREFIX_LENGTH: usize = 6;
const QUOTES: [char; 4] = ['"', '“', '”', '„'];

/// Text in lower case, with single spaces between words and a line for each value.
#[derive(Default)]
pub(crate) struct SearchText {
    text: String,
    pub(crate) is_full: bool,
}

/// A word or a quoted phrase to look for.
pub(crate) struct SearchTerm {
    finder: Finder<'static>,
    looks_like_id: bool,
}

impl SearchText {
    /// Adds `values` and `extra_text`, and returns the range that they take.
    pub(crate) fn append<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a Value>,
        extra_text: &str,
    ) -> Range<u32> {
        let start = self.text.len();
        for value in values {
            self.append_value(value);
        }
        self.append_text(extra_text);
        start as u32..self.text.len() as u32
    }

    /// Adds a value without its keys, which every record would match.
    fn append_value(&mut self, value: &Value) {
        match value {
            Value::Null => {}
            Value::Bool(flag) => self.append_text(if *flag { "true" } else { "false" }),
            Value::Number(number) => self.append_text(number.as_str()),
            Value::String(text) => self.append_text(text),
            Value::Array(items) => {
                for item in items {
                    self.append_value(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    self.append_value(field);
                }
            }
        }
    }

    fn append_text(&mut self, text: &str) {
        self.is_full |= self.text.len() + text.len() > MAX_BYTES;
        if !self.is_full {
            self.text += &normalize(text);
            self.text.push('\n');
        }
    }

    pub(crate) fn contains(&self, range: &Range<u32>, term: &SearchTerm) -> bool {
        let text = &self.text.as_bytes()[range.start as usize..range.end as usize];
        term.finder.find(text).is_some()
    }
}

impl SearchTerm {
    /// Splits a search into its words and its quoted phrases. An unclosed phrase runs to the end.
    pub(crate) fn parse_all(search: &str) -> Vec<Self> {
        let mut terms = Vec::new();
        let mut rest = search.trim_start();
        while !rest.is_empty() {
            let (term, after) = match rest.strip_prefix(QUOTES) {
                Some(phrase) => phrase.split_once(QUOTES).unwrap_or((phrase, "")),
                None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            terms.push(Self::new(&normalize(term)));
            rest = after.trim_start();
        }
        terms
    }

    fn new(text: &str) -> Self {
        let has_id_characters = text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let looks_like_id = text.len() >= MIN_ID_PREFIX_LENGTH && has_id_characters;
        Self { finder: Finder::new(text).into_owned(), looks_like_id }
    }

    pub(crate) fn is_prefix_of(&self, id: Uuid) -> bool {
        if !self.looks_like_id {
            return false;
        }
        let mut buffer = Uuid::encode_buffer();
        let id_text = id.hyphenated().encode_lower(&mut buffer);
        id_text.as_bytes().starts_with(self.finder.needle())
    }
}

fn normalize(text: &str) -> String {
    collapse_whitespace(text).to_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_phrase_matches_within_one_value_whatever_its_spacing() {
        let mut text = SearchText::default();
        let range =
            text.append([&json!({"a": "Charged\n  TWICE for a 5\" nail", "b": "today"})], "");
        for (search, is_found) in [
            ("\"charged twice\" today", true),
            ("“twice for", true),
            ("twice charged 5\"", true),
            ("\"twice charged\"", false),
            ("\"nail today\"", false),
            ("\"\"", true),
        ] {
            let terms = SearchTerm::parse_all(search);
            assert_eq!(terms.iter().all(|term| text.contains(&range, term)), is_found, "{search}");
        }
    }
}
