//! The text of a document, to be cut into rows.

mod html;
mod pdf;
mod word;

use std::path::Path;

use encoding_rs::Encoding;

use super::decoded::{Decoded, line_breaks};
use super::limits::MAX_TEXT_BYTES;
use super::{Fault, Reading, Source};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Plain,
    Html,
    Pdf,
    Word,
}

pub(super) fn text(
    kind: Kind,
    path: &Path,
    source: &Source,
    reading: &mut Reading,
) -> Result<String, Fault> {
    let encoding = source.encoding;
    match kind {
        Kind::Plain => plain(path, encoding),
        Kind::Html => html::text(&plain(path, encoding)?),
        Kind::Pdf => pdf::text(path, &mut reading.warnings),
        Kind::Word => word::text(path),
    }
}

/// With LF for every line ending, so that chunks do not depend on where a file was saved.
fn plain(path: &Path, encoding: Option<&'static Encoding>) -> Result<String, Fault> {
    let mut file = Decoded::open(path, encoding)?;
    let bytes = file.head(MAX_TEXT_BYTES + 1)?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(Fault::too_long());
    }
    // UTF-16 with no byte-order mark passes for UTF-8, with a zero beside each letter.
    let checked = file.damage.check(&bytes).and_then(|text| text.find('\0').map_or(Ok(text), Err));
    let text = checked.map_err(|offset| Fault::undecodable(1 + line_breaks(&bytes[..offset])))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Text put together from marked-up pieces. What parts two pieces is written only once the second
/// has come, so gaps never pile up, and there is none at either end.
#[derive(Default)]
struct Prose {
    text: String,
    gap: Gap,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    /// This many cell borders.
    Cells(usize),
    Line,
    Paragraph,
}

impl Prose {
    fn part(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    /// A second break in a row leaves an empty line.
    fn break_line(&mut self) {
        self.part(if self.gap >= Gap::Line { Gap::Paragraph } else { Gap::Line });
    }

    /// Starts a cell that is not the first of its row. An empty cell keeps its place.
    fn next_cell(&mut self) {
        match self.gap {
            Gap::Cells(count) => self.gap = Gap::Cells(count + 1),
            Gap::Line | Gap::Paragraph => self.push_exactly("\t"),
            Gap::None | Gap::Space => self.gap = Gap::Cells(1),
        }
    }

    fn push_exactly(&mut self, text: &str) {
        match std::mem::take(&mut self.gap) {
            _ if self.text.is_empty() => {}
            Gap::Space if !self.text.ends_with([' ', '\t', '\n']) => self.text.push(' '),
            Gap::None | Gap::Space => {}
            Gap::Cells(count) => self.text.extend(std::iter::repeat_n('\t', count)),
            Gap::Line => self.text.push('\n'),
            Gap::Paragraph => self.text.push_str("\n\n"),
        }
        self.text.push_str(text);
    }

    /// Any run of white space counts as one space.
    fn push_words(&mut self, text: &str) {
        for (at, word) in text.split(|c: char| c.is_ascii_whitespace()).enumerate() {
            if at > 0 {
                self.part(Gap::Space);
            }
            if !word.is_empty() {
                self.push_exactly(word);
            }
        }
    }
}
