//! Extracts the text of a document, which is later cut into chunks. See
//! `docs/reference/documents.md`.
//!
//! `plain`, `html`, `pdf` and `word` each read one format. The other modules hold what they share.

mod html;
mod notation;
mod numerals;
mod pdf;
mod plain;
mod symbols;
#[cfg(test)]
mod tests;
mod text_builder;
mod word;

use std::path::Path;

use super::format::DocumentKind;
use super::{DataSource, FileReadOutcome, InputReadError};

pub(super) fn extract_text(
    kind: DocumentKind,
    path: &Path,
    source: &DataSource,
    outcome: &mut FileReadOutcome,
) -> Result<String, InputReadError> {
    let encoding = source.encoding;
    match kind {
        DocumentKind::Plain => plain::read_text(path, encoding),
        DocumentKind::Html => html::extract_text(path, encoding),
        DocumentKind::Pdf => pdf::extract_text(path, source, outcome),
        DocumentKind::Word => word::extract_text(path, outcome),
    }
}
