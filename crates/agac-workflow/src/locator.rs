//! Maps ranges of a parsed string back to the file that it was written in. Quotes, escapes and
//! indentation make the two differ. The text is indexed once, so that many lookups stay cheap.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use agac_base::diagnostic::{Span, SpannedText};

/// A shorter text is quicker to search than to index.
const MIN_INDEXED_BYTES: usize = 2_000;

/// Finds where parts of one text were written.
pub struct TextLocator<'a> {
    text: &'a SpannedText,
    /// The words of the parsed value, and those of the text as it is written in the file.
    index: OnceCell<[WordOffsets<'a>; 2]>,
}

/// The offsets at which each word starts.
type WordOffsets<'a> = HashMap<&'a str, Vec<usize>>;

impl<'a> TextLocator<'a> {
    pub fn new(text: &'a SpannedText) -> Self {
        Self { text, index: OnceCell::new() }
    }

    /// Returns the place in the file of a range of the value, as [`SpannedText::span_of`] does.
    pub(crate) fn locate(&self, part: Range<usize>) -> Span {
        let SpannedText { value, span } = self.text;
        if value.len() < MIN_INDEXED_BYTES {
            return self.text.span_of(part);
        }
        match self.source_offset(&part) {
            Some(offset) => {
                let start = span.range.start + offset;
                Span::new(&span.file, start..start + part.len())
            }
            None => span.clone(),
        }
    }

    /// Returns the offset of `part` in the written text. If the part starts with the value's n-th
    /// occurrence of a word, it is looked for at that word's n-th occurrence in the file.
    fn source_offset(&self, part: &Range<usize>) -> Option<usize> {
        let SpannedText { value, span } = self.text;
        let written = &span.file.text[span.range.clone()];
        let needle = value.get(part.clone())?;
        let Some(word) = needle.split(|c| !is_word_char(c)).next().filter(|word| !word.is_empty())
        else {
            return Some(self.text.span_of(part.clone()).range.start - span.range.start);
        };
        let [in_value, in_written] =
            self.index.get_or_init(|| [index_words(value), index_words(written)]);
        let occurrence = in_value.get(word)?.binary_search(&part.start).ok()?;
        let offset = *in_written.get(word)?.get(occurrence)?;
        written[offset..].starts_with(needle).then_some(offset)
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '.'
}

fn index_words(text: &str) -> WordOffsets<'_> {
    let mut words = WordOffsets::new();
    let mut start = 0;
    let mut is_escaped = false;
    for (offset, c) in text.char_indices().chain([(text.len(), ' ')]) {
        // The `n` of a quoted `\n` is no part of the word after it.
        if !is_word_char(c) || is_escaped {
            if start < offset {
                words.entry(&text[start..offset]).or_default().push(start);
            }
            start = offset + c.len_utf8();
        }
        is_escaped = c == '\\';
    }
    words
}
