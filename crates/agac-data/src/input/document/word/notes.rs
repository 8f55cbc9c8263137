//! The labels that tie footnotes and endnotes to their places in the text.

use std::collections::{HashMap, HashSet};

use crate::input::document::numerals;

/// The footnotes or the endnotes of a document, each known by its id.
pub(super) struct WordNotes {
    number_format: &'static str,
    /// The notes' numbers, in the order in which the text refers to them.
    numbers: HashMap<i32, i64>,
    /// The notes that hidden or deleted text refers to.
    hidden_ids: HashSet<i32>,
}

impl WordNotes {
    pub(super) fn new(format: &'static str) -> Self {
        Self { number_format: format, numbers: HashMap::new(), hidden_ids: HashSet::new() }
    }

    pub(super) fn label(&mut self, id: i32) -> String {
        let next = self.numbers.len() as i64 + 1;
        let number = *self.numbers.entry(id).or_insert(next);
        format!("[^{}]", numerals::format_for_word(number, self.number_format))
    }

    pub(super) fn hide(&mut self, id: i32) {
        self.hidden_ids.insert(id);
    }

    pub(super) fn is_hidden(&self, id: i32) -> bool {
        self.hidden_ids.contains(&id) && !self.numbers.contains_key(&id)
    }
}
