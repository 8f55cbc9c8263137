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
    let text = file.damage.check(&bytes);
    let text = text.map_err(|offset| Fault::undecodable(1 + line_breaks(&bytes[..offset])))?;
    let mut text = text.replace("\r\n", "\n");
    drop(bytes);
    text = text.replace('\r', "\n");
    if text.contains('\0') { without_padding(&text) } else { Ok(text) }
}

/// Drops the NUL characters with which fixed-width exports fill their lines. One inside a line is
/// refused, since UTF-16 with no byte-order mark passes for UTF-8 with a NUL beside each letter.
fn without_padding(text: &str) -> Result<String, Fault> {
    for (number, line) in (1..).zip(text.split('\n')) {
        if line.trim_end_matches('\0').contains('\0') {
            let hint = "if the file is UTF-16, set `defaults.data_source.encoding` to `utf-16le` \
                        or `utf-16be`; otherwise remove the character";
            return Err(Fault::new(
                number,
                "this line is not text: it holds a NUL character",
                hint,
            ));
        }
    }
    Ok(text.replace('\0', ""))
}
