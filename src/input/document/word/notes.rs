//! The labels that tie footnotes and endnotes to their places in the text.

use std::collections::{HashMap, HashSet};

use crate::input::document::numerals;

/// The footnotes or the endnotes of a document, each known by its id.
pub(super) struct Notes {
    format: &'static str,
    /// The notes' numbers, in the order in which the text refers to them.
    numbers: HashMap<i32, i64>,
    /// The notes that hidden or deleted text refers to.
    hidden: HashSet<i32>,
}

impl Notes {
    pub(super) fn new(format: &'static str) -> Self {
        Self { format, numbers: HashMap::new(), hidden: HashSet::new() }
    }

    pub(super) fn label(&mut self, id: i32) -> String {
        let next = self.numbers.len() as i64 + 1;
        let number = *self.numbers.entry(id).or_insert(next);
        format!("[^{}]", numerals::in_word_format(number, self.format))
    }

    pub(super) fn hide(&mut self, id: i32) {
        self.hidden.insert(id);
    }

    pub(super) fn is_hidden(&self, id: i32) -> bool {
        self.hidden.contains(&id) && !self.numbers.contains_key(&id)
    }
}
