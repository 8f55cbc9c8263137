//! Decodes text files, and escapes and shortens text for display. Also defines [`SyntaxError`],
//! which the parsers of guard conditions and templates return.

use std::borrow::Cow;
use std::io;
use std::path::Path;

/// Reads a file as UTF-8, or in the encoding that its byte-order mark names. Bytes that do not
/// decode are an error.
pub fn read_text_file(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors {
        let line = text
            .chars()
            .take_while(|&c| c != char::REPLACEMENT_CHARACTER)
            .filter(|&c| c == '\n')
            .count()
            + 1;
        let message =
            format!("line {line} is not valid {}; save the file as UTF-8", encoding.name());
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(text.into_owned())
}

/// Escapes the control characters that a terminal would act on. Newlines and tabs stay.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    // The two ranges are the overrides and isolates that reorder a line on screen.
    let needs_escape = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Returns the words of `text`, with one space between them.
pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns the first `limit` characters, with an ellipsis if there were more.
pub fn truncate_chars(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// A mistake in the text of a guard condition or a prompt template.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    /// The byte range of the mistake in the text that was parsed.
    pub span: std::ops::Range<usize>,
    pub message: String,
    pub hint: String,
}

impl SyntaxError {
    pub fn new(
        span: std::ops::Range<usize>,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { span, message: message.into(), hint: hint.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8]) -> io::Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(file.path(), bytes)?;
        read_text_file(file.path())
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        for bytes in
            [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\x00", b"\xfe\xff\x00\xe9"]
        {
            assert_eq!(read_bytes(bytes).unwrap(), "é");
        }
    }

    #[test]
    fn undecodable_bytes_are_refused_with_their_line() {
        assert!(
            read_bytes(b"a\ncaf\xe9\n")
                .unwrap_err()
                .to_string()
                .starts_with("line 2 is not valid UTF-8")
        );
        assert!(read_bytes(b"\xff\xfe\x00\xd8a\x00").unwrap_err().to_string().contains("UTF-16LE"));
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(
            escape_controls("a\tb\r\nc\x1b[2J\rd\u{9b}\u{202e}é"),
            "a\tb\nc\\u{1b}[2J\\rd\\u{9b}\\u{202e}é"
        );
    }
}
