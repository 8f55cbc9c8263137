//! The text of a document, to be cut into rows. See `docs/documents.md`.

mod html;
mod notation;
mod numerals;
mod pdf;
mod prose;
mod symbols;
#[cfg(test)]
mod tests;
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
        Kind::Html => html::text(path, encoding),
        Kind::Pdf => pdf::text(path, source, reading),
        Kind::Word => word::text(path, reading),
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
    let text = text.replace("\r\n", "\n");
    drop(bytes);
    Ok(text.replace('\r', "\n"))
}
