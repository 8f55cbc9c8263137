//! Finds the page of a document on which each of its chunks starts.

pub struct PageFinder<'a> {
    text: &'a str,
    /// The offset in `text` at which each page starts. It is empty if the format has no pages.
    page_starts: &'a [usize],
    /// Where the last chunk started. A splitter's chunks come in order, and may overlap.
    search_from: usize,
}

impl<'a> PageFinder<'a> {
    pub fn new(text: &'a str, page_starts: &'a [usize]) -> Self {
        Self { text, page_starts, search_from: 0 }
    }

    /// Returns the page of the next chunk's first word, counted from 1. It is `None` if there are
    /// no pages, or if a project's own splitter has rewritten the text.
    pub fn page_of(&mut self, chunk: &str) -> Option<u64> {
        self.page_starts.first()?;
        let chunk = chunk.trim_start();
        // A built-in splitter's chunk is a slice of the text, so its address gives its offset.
        let offset = chunk.as_ptr().addr().checked_sub(self.text.as_ptr().addr());
        let offset = match offset.filter(|&offset| offset < self.text.len()) {
            Some(offset) => offset,
            None => self.search_from + self.text[self.search_from..].find(chunk)?,
        };
        self.search_from = self.text.ceil_char_boundary(offset + 1);
        Some(self.page_starts.partition_point(|&start| start <= offset) as u64)
    }
}
