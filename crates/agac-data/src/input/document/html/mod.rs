//! Extracts the text that a browser would show for a web page.
//!
//! `parser` streams the page's tags to `writer`. If earlier text depends on something later in the
//! page, such as a style sheet at its end, the page is parsed a second time.

mod css;
mod element;
mod mathml;
mod parser;
mod table;
mod writer;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;

use self::writer::{HtmlLookahead, HtmlTextWriter};
use super::plain;
use crate::input::InputReadError;
use crate::input::limits::MAX_TEXT_BYTES;

/// How much of a page is searched for a `<meta>` that names its encoding.
const MAX_META_SEARCH_BYTES: usize = 64 << 10;

pub(super) fn extract_text(
    path: &Path,
    configured_encoding: Option<&'static Encoding>,
) -> Result<String, InputReadError> {
    let encoding =
        if configured_encoding.is_some() { configured_encoding } else { declared_encoding(path)? };
    let page = plain::read_text(path, encoding)?;
    let mut writer = parser::parse(&page, HtmlTextWriter::new(HtmlLookahead::default()))?;
    if writer.needs_second_pass() {
        writer = parser::parse(&page, HtmlTextWriter::new(writer.into_lookahead()))?;
    }
    Ok(writer.into_text())
}

/// Returns the encoding that the page names in a `<meta>`, unless its bytes show that it is UTF-8.
fn declared_encoding(path: &Path) -> Result<Option<&'static Encoding>, InputReadError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    // A page that was saved again as UTF-8 still holds its old declaration.
    if !bytes.is_ascii() && str::from_utf8(&bytes).is_ok() {
        return Ok(None);
    }
    bytes.truncate(MAX_META_SEARCH_BYTES);
    Ok(parser::declared_encoding(&String::from_utf8_lossy(&bytes)))
}
