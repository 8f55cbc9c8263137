//! The text of a document, to be cut into rows. See `docs/reference/documents.md`.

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

use super::decoded::{DecodedFile, count_line_breaks};
use super::limits::MAX_TEXT_BYTES;
use super::{DataSource, FileReadOutcome, InputReadError};

#[derive(Clone, Copy)]
pub(super) enum DocumentKind {
    Plain,
    Html,
    Pdf,
    Word,
}

pub(super) fn extract_text(
    kind: DocumentKind,
    path: &Path,
    source: &DataSource,
    reading: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let encoding = source.encoding;
    match kind {
        DocumentKind::Plain => read_plain_text(path, encoding),
        DocumentKind::Html => html::extract_text(path, encoding),
        DocumentKind::Pdf => pdf::extract_text(path, source, reading),
        DocumentKind::Word => word::extract_text(path, reading),
    }
}

/// With LF for every line ending, so that chunks do not depend on where a file was saved.
fn read_plain_text(
    path: &Path,
    encoding: Option<&'static Encoding>,
) -> Result<String, InputReadError> {
    let mut file = DecodedFile::open(path, encoding)?;
    let bytes = file.read_prefix(MAX_TEXT_BYTES + 1)?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(InputReadError::text_too_long());
    }
    let text = file.invalid_bytes.validate_text(&bytes);
    let text = text
        .map_err(|offset| InputReadError::undecodable(1 + count_line_breaks(&bytes[..offset])))?;
    let mut text = text.replace("\r\n", "\n");
    drop(bytes);
    text = text.replace('\r', "\n");
    if text.contains('\0') { strip_nul_padding(&text) } else { Ok(text) }
}

/// Drops the NUL characters with which fixed-width exports fill their lines. One inside a line is
/// refused, since UTF-16 with no byte-order mark passes for UTF-8 with a NUL beside each letter.
fn strip_nul_padding(text: &str) -> Result<String, InputReadError> {
    for (number, line) in (1..).zip(text.split('\n')) {
        if line.trim_end_matches('\0').contains('\0') {
            let hint = "if the file is UTF-16, set `defaults.data_source.encoding` to `utf-16le` \
                        or `utf-16be`; otherwise remove the character";
            return Err(InputReadError::new(
                number,
                "this line is not text: it holds a NUL character",
                hint,
            ));
        }
    }
    Ok(text.replace('\0', ""))
}
