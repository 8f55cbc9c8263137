//! The text that a web page shows.

mod css;
mod mathml;
mod parser;
mod table;
mod writer;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;

use self::writer::{HtmlLookahead, HtmlTextWriter};
use super::{InputReadError, MAX_TEXT_BYTES, read_plain_text};

/// How much of a page is searched for a `<meta>` that names its encoding.
const MAX_META_SEARCH_BYTES: usize = 64 << 10;

pub(super) fn extract_text(
    path: &Path,
    setting: Option<&'static Encoding>,
) -> Result<String, InputReadError> {
    let encoding = if setting.is_some() { setting } else { declared_encoding(path)? };
    let page = read_plain_text(path, encoding)?;
    let mut writer = parser::parse(&page, HtmlTextWriter::new(HtmlLookahead::default()))?;
    if writer.needs_second_pass() {
        writer = parser::parse(&page, HtmlTextWriter::new(writer.into_lookahead()))?;
    }
    Ok(writer.into_text())
}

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
