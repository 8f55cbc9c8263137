//! Labels the footnotes and endnotes of a Word document, as in `[^1]`. The same label is written at
//! the reference in the text and before the note.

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
    pub(super) fn new(number_format: &'static str) -> Self {
        Self { number_format, numbers: HashMap::new(), hidden_ids: HashSet::new() }
    }

    /// Returns a note's label, and gives it the next number if it has none yet.
    pub(super) fn label(&mut self, id: i32) -> String {
        let next = self.numbers.len() as i64 + 1;
        let number = *self.numbers.entry(id).or_insert(next);
        format!("[^{}]", numerals::format_for_word(number, self.number_format))
    }

    pub(super) fn hide(&mut self, id: i32) {
        self.hidden_ids.insert(id);
    }

    /// Whether only hidden or deleted text refers to the note.
    pub(super) fn is_hidden(&self, id: i32) -> bool {
        self.hidden_ids.contains(&id) && !self.numbers.contains_key(&id)
    }
}
