//! Reads a text or Markdown file whole. The source of a web page is read this way too.

use std::path::Path;

use encoding_rs::Encoding;

use crate::input::InputReadError;
use crate::input::decoded::{DecodedFile, count_line_breaks};
use crate::input::limits::MAX_TEXT_BYTES;

/// Returns the file's text with LF for every line ending, so that chunks do not depend on where the
/// file was saved.
pub(super) fn read_text(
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

/// Drops the NUL characters with which fixed-width exports fill their lines. A NUL inside a line is
/// an error, since UTF-16 with no byte-order mark can look like valid UTF-8 with a NUL beside each
/// letter.
fn strip_nul_padding(text: &str) -> Result<String, InputReadError> {
    for (line_number, line) in (1..).zip(text.split('\n')) {
        if line.trim_end_matches('\0').contains('\0') {
            let hint = "if the file is UTF-16, set `defaults.data_source.encoding` to `utf-16le` \
                        or `utf-16be`; otherwise remove the character";
            return Err(InputReadError::new(
                line_number,
                "this line is not text: it holds a NUL character",
                hint,
            ));
        }
    }
    Ok(text.replace('\0', ""))
}
