//! Opens a PDF, and detects content that is missing from its readable pages.

use hayro_syntax::object::Dict;
use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};

use super::streams;
use crate::input::InputReadError;

pub(super) const FORMAT_NAME: &str = "a PDF";

/// Parses the file, once its streams are known to unpack within the limit.
pub(super) fn open_pdf(file: Vec<u8>) -> Result<Pdf, InputReadError> {
    streams::check_structural_streams(&file)?;
    let pdf = Pdf::new(file).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            InputReadError::new(None, "it has a password", "save a copy with none")
        }
        LoadPdfError::Decryption(error) => InputReadError::new(
            None,
            format!("it cannot be decrypted: {error}"),
            "save a copy that is not encrypted",
        ),
        LoadPdfError::Invalid => InputReadError::damaged(FORMAT_NAME, "its pages cannot be found"),
    })?;
    streams::check_all_streams(&pdf)?;
    Ok(pdf)
}

/// Returns an error if the file is an XFA form or a portfolio, lacks pages, or is cut off.
pub(super) fn find_missing_content(pdf: &Pdf, catalog: &Dict<'_>) -> Option<InputReadError> {
    if catalog.get::<bool>("NeedsRendering") == Some(true) {
        let cause = "it is an XFA form, whose pages only some viewers can draw";
        return Some(InputReadError::new(
            None,
            cause,
            "print it to a new PDF from Adobe Acrobat Reader",
        ));
    }
    if catalog.contains_key("Collection") {
        let cause = "it is a portfolio, whose documents are attached files";
        return Some(InputReadError::new(None, cause, "save each of them as a file of its own"));
    }
    let found_count = pdf.pages().len();
    let stated_count = catalog.get::<Dict<'_>>("Pages").and_then(|tree| tree.get::<usize>("Count"));
    match stated_count {
        Some(stated_count) if stated_count > found_count => Some(InputReadError::damaged(
            FORMAT_NAME,
            format!("only {found_count} of its {stated_count} pages can be found"),
        )),
        _ if is_truncated(pdf.data().as_ref()) => {
            Some(InputReadError::damaged(FORMAT_NAME, "its end is missing"))
        }
        _ => None,
    }
}

/// Whether no trailer follows the file's last object.
fn is_truncated(file: &[u8]) -> bool {
    let last_offset = |word: &[u8]| file.windows(word.len()).rposition(|bytes| bytes == word);
    last_offset(b"%%EOF").or_else(|| last_offset(b"startxref")) < last_offset(b"endobj")
}
