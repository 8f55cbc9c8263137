//! Puts a document's text together from the pieces that its markup gives, with the right white
//! space between them. The readers of HTML, Word and PDF share it.

/// A longer piece is never rewritten, so that nested markup cannot take quadratic time.
const MAX_REWRITTEN_BYTES: usize = 1024;

/// The text so far. A gap is written only when the next piece is added, so consecutive gaps merge
/// into one, and there is none at either end.
#[derive(Default)]
pub(super) struct DocumentTextBuilder {
    text: String,
    pending_gap: TextGap,
    /// How many borders of table cells lie before the next piece. Each becomes a tab.
    pending_tabs: usize,
}

/// What separates two pieces of text, from the narrowest to the widest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TextGap {
    #[default]
    None,
    /// A space, but only where letters or digits would otherwise touch.
    Word,
    Space,
    Line,
    Paragraph,
}

impl DocumentTextBuilder {
    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    /// Asks for at least this gap before the next piece.
    pub(super) fn request_gap(&mut self, gap: TextGap) {
        self.pending_gap = self.pending_gap.max(gap);
        if gap >= TextGap::Line {
            self.pending_tabs = 0;
        }
    }

    /// Starts a new line. A second break in a row leaves an empty line.
    pub(super) fn break_line(&mut self) {
        self.request_gap(if self.pending_gap >= TextGap::Line {
            TextGap::Paragraph
        } else {
            TextGap::Line
        });
    }

    /// Moves to the right in a table's row. An empty cell keeps its place.
    pub(super) fn skip_columns(&mut self, count: usize) {
        self.pending_tabs += count;
    }

    /// Writes the pending gap, and then `text` as it is.
    pub(super) fn push_verbatim(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let tabs = std::mem::take(&mut self.pending_tabs);
        let gap = match std::mem::take(&mut self.pending_gap) {
            _ if self.text.is_empty() => "",
            TextGap::Paragraph => "\n\n",
            TextGap::Line => "\n",
            _ if tabs > 0 => "",
            TextGap::Space if !self.text.ends_with([' ', '\t', '\n']) => " ",
            TextGap::Word if self.would_touch(text) => " ",
            TextGap::None | TextGap::Word | TextGap::Space => "",
        };
        self.text.push_str(gap);
        self.text.extend(std::iter::repeat_n('\t', tabs));
        self.text.push_str(text);
    }

    fn would_touch(&self, next: &str) -> bool {
        self.text.ends_with(char::is_alphanumeric) && next.starts_with(char::is_alphanumeric)
    }

    /// Writes `text` with one space for each run of white space.
    pub(super) fn push_words(&mut self, text: &str) {
        for (index, word) in text.split(|c: char| c.is_ascii_whitespace()).enumerate() {
            if index > 0 {
                self.request_gap(TextGap::Space);
            }
            self.push_verbatim(word);
        }
    }

    /// Replaces what was written since the text had the length `start`, if that is a short piece of
    /// one line and one cell. `rewrite` gets the text before the piece, and the piece.
    pub(super) fn rewrite_from(
        &mut self,
        start: usize,
        rewrite: impl FnOnce(&str, &str) -> String,
    ) {
        let Some(tail) = self.text.get(start..).filter(|tail| tail.len() <= MAX_REWRITTEN_BYTES)
        else {
            return;
        };
        let piece = tail.trim();
        if piece.is_empty() || piece.contains(['\n', '\t']) {
            return;
        }
        let start = self.text.len() - tail.trim_start().len();
        let range = start..start + piece.len();
        let replacement = rewrite(&self.text[..start], piece);
        self.text.replace_range(range, &replacement);
    }
}
