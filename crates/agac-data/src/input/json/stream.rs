//! Reads a JSON document one value at a time. It finds where each value ends before serde_json
//! builds it, so that the limits on a row's size and depth also bound memory.

use std::io::BufRead;

use agac_base::text::truncate_chars;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::lenient::parse;
use crate::input::InputReadError;
use crate::input::decoded::{DecodedFile, count_line_breaks};
use crate::input::limits::{MAX_ROW_BYTES, MAX_ROW_DEPTH};

const EXPECTED_SHAPE_HINT: &str = "a .json file holds a list of objects, as in `[{\"text\": \"...\"}]`; a .jsonl file, one object on each line";
const WRAPPED_ROWS_HINT: &str =
    "if it wraps a list of rows, name that list's key as `rows` in `defaults.data_source`";

/// An error quotes this much of the text that it did not expect.
const MAX_QUOTED_TOKEN_CHARS: usize = 20;
/// This many bytes are enough to hold those characters.
const QUOTE_LOOKAHEAD_BYTES: usize = 100;

pub(super) struct JsonStream {
    text: DecodedFile,
    line: u64,
    /// The bytes of the value that is being read.
    value_bytes: Vec<u8>,
}

/// The state of the search for the end of one value.
#[derive(Default)]
struct JsonScanState {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    comment: JsonCommentState,
}

/// Whether the reader is inside a comment, and in which part of it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum JsonCommentState {
    #[default]
    Outside,
    AfterSlash,
    InLine,
    InBlock,
    InBlockAfterStar,
    /// The reader is in the backticks of a Markdown code fence, or in the language name after them.
    InFence,
}

impl JsonCommentState {
    fn next_state(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::Outside, b'/') => Self::AfterSlash,
            (Self::AfterSlash, b'/') => Self::InLine,
            (Self::AfterSlash, b'*') => Self::InBlock,
            (Self::Outside | Self::AfterSlash | Self::InFence, _) => Self::Outside,
            (Self::InLine, b'\n') | (Self::InBlockAfterStar, b'/') => Self::Outside,
            (Self::InLine, _) => Self::InLine,
            (Self::InBlock | Self::InBlockAfterStar, b'*') => Self::InBlockAfterStar,
            (Self::InBlock | Self::InBlockAfterStar, _) => Self::InBlock,
        }
    }
}

impl JsonScanState {
    /// Returns how many bytes of `buffer` belong to the value, or `None` if the value continues
    /// past `buffer`. The scan also stops where the value nests too deeply.
    fn find_value_end(&mut self, buffer: &[u8]) -> Option<usize> {
        for (index, &byte) in buffer.iter().enumerate() {
            let is_outside = self.depth == 0 && !self.is_in_string;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.is_in_string => self.is_escaped = true,
                b'"' if self.is_in_string => self.is_in_string = false,
                _ if self.is_in_string => continue,
                _ if byte == b'/' || self.comment != JsonCommentState::Outside => {
                    self.comment = self.comment.next_state(byte);
                    continue;
                }
                b'"' => self.is_in_string = true,
                b',' | b'}' | b']' if is_outside => return Some(index),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => continue,
            }
            if self.depth == 0 && !self.is_in_string || self.depth > MAX_ROW_DEPTH {
                return Some(index + 1);
            }
        }
        None
    }
}

impl JsonStream {
    pub(super) fn new(text: DecodedFile) -> Result<Self, InputReadError> {
        let mut stream = Self { text, line: 1, value_bytes: Vec::new() };
        match stream.peek()? {
            Some(_) => Ok(stream),
            None => Err(InputReadError::empty_file()),
        }
    }

    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Returns the size in bytes of the value that was read last.
    pub(super) fn last_value_size(&self) -> usize {
        self.value_bytes.len()
    }

    /// Returns the next byte that is not white space, a comment or a Markdown code fence.
    pub(super) fn peek(&mut self) -> Result<Option<u8>, InputReadError> {
        let mut comment = JsonCommentState::Outside;
        let mut comment_line = self.line;
        while let Some(byte) = self.text.reader.fill_buf()?.first().copied() {
            comment = match (comment, byte) {
                (JsonCommentState::Outside | JsonCommentState::InFence, b'`') => {
                    JsonCommentState::InFence
                }
                (JsonCommentState::InFence, _) if byte.is_ascii_alphanumeric() => {
                    JsonCommentState::InFence
                }
                (JsonCommentState::InFence, _) if !byte.is_ascii_whitespace() => {
                    return Ok(Some(byte));
                }
                (JsonCommentState::Outside, b'/') => {
                    comment_line = self.line;
                    JsonCommentState::AfterSlash
                }
                (JsonCommentState::Outside, _) if !byte.is_ascii_whitespace() => {
                    return Ok(Some(byte));
                }
                (JsonCommentState::AfterSlash, _) if !b"/*".contains(&byte) => {
                    return Err(self.unexpected_token_error("`/` or `*` to start a comment")?);
                }
                _ => comment.next_state(byte),
            };
            self.line += u64::from(byte == b'\n');
            self.text.reader.consume(1);
        }
        match comment {
            JsonCommentState::Outside | JsonCommentState::InLine | JsonCommentState::InFence => {
                Ok(None)
            }
            _ => Err(InputReadError::new(
                comment_line,
                "this comment is not closed",
                "end it with `*/`",
            )),
        }
    }

    /// Moves past `byte`, if that comes next.
    pub(super) fn consume_if(&mut self, byte: u8) -> Result<bool, InputReadError> {
        let found = self.peek()? == Some(byte);
        if found {
            self.text.reader.consume(1);
        }
        Ok(found)
    }

    /// Moves past a comma, unless `closing` comes next.
    pub(super) fn expect_separator(
        &mut self,
        closing: u8,
        expected: &str,
    ) -> Result<(), InputReadError> {
        if self.consume_if(b',')? || self.peek()? == Some(closing) {
            return Ok(());
        }
        Err(self.unexpected_token_error(expected)?)
    }

    /// Reads a key and its colon.
    pub(super) fn read_key(&mut self) -> Result<String, InputReadError> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected_token_error("a key in double quotes")?);
        }
        let key = self.read_value()?;
        if !self.consume_if(b':')? {
            return Err(self.unexpected_token_error("`:` after a key")?);
        }
        Ok(key)
    }

    pub(super) fn read_object(&mut self) -> Result<Map<String, Value>, InputReadError> {
        if self.peek()? != Some(b'{') {
            return Err(self.unexpected_token_error("a row in braces")?);
        }
        self.read_value()
    }

    /// Reads the next value, which must be within the limits of a row.
    pub(super) fn read_value<T: DeserializeOwned>(&mut self) -> Result<T, InputReadError> {
        if let Err(limit_error) = self.buffer_value() {
            // A syntax error early in a row can hide the row's end, so report it instead of the
            // limit.
            let start = String::from_utf8_lossy(&self.value_bytes);
            let syntax_error = parse::<IgnoredAny>(&start).err().filter(|error| !error.is_eof());
            return Err(syntax_error.map_or(limit_error, |error| self.invalid_json_error(&error)));
        }
        let line_at = |offset: usize| self.line + count_line_breaks(&self.value_bytes[..offset]);
        let text = self.text.invalid_bytes.validate_text(&self.value_bytes);
        let text = text.map_err(|offset| InputReadError::undecodable(line_at(offset)))?;
        let value = parse(text).map_err(|error| self.invalid_json_error(&error))?;
        self.line = line_at(self.value_bytes.len());
        Ok(value)
    }

    /// Moves past a value of any size.
    pub(super) fn skip_value(&mut self) -> Result<(), InputReadError> {
        let mut scan = JsonScanState::default();
        loop {
            self.value_bytes.clear();
            let is_whole = self.buffer_value_part(&mut scan)?;
            self.line += self.value_bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            if is_whole {
                return Ok(());
            }
        }
    }

    /// Moves the next value, or the rest of the file if the value never ends, into `value_bytes`.
    fn buffer_value(&mut self) -> Result<(), InputReadError> {
        self.value_bytes.clear();
        let mut scan = JsonScanState::default();
        loop {
            let is_whole = self.buffer_value_part(&mut scan)?;
            if self.value_bytes.len() > MAX_ROW_BYTES {
                return Err(InputReadError::row_too_large(self.line, WRAPPED_ROWS_HINT));
            }
            if is_whole {
                return Ok(());
            }
        }
    }

    /// Adds the next buffered part of a value to `value_bytes`. Returns whether the value or the
    /// file has ended.
    fn buffer_value_part(&mut self, scan: &mut JsonScanState) -> Result<bool, InputReadError> {
        let buffer = self.text.reader.fill_buf()?;
        let end = scan.find_value_end(buffer);
        let taken = end.unwrap_or(buffer.len());
        self.value_bytes.extend_from_slice(&buffer[..taken]);
        self.text.reader.consume(taken);
        if scan.depth > MAX_ROW_DEPTH {
            return Err(InputReadError::row_too_deep(self.line));
        }
        Ok(end.is_some() || taken == 0)
    }

    /// Returns an error that quotes what comes next. That error is the `Ok` value; `Err` means that
    /// the text to quote could not be read.
    fn unexpected_token_error(&mut self, expected: &str) -> Result<InputReadError, InputReadError> {
        let rest = self.text.read_prefix(QUOTE_LOOKAHEAD_BYTES)?;
        let rest = String::from_utf8_lossy(&rest);
        Ok(match rest.lines().next().map(|line| truncate_chars(line, MAX_QUOTED_TOKEN_CHARS)) {
            None => InputReadError::new(
                self.line,
                "the file ends before its list or object does",
                "it may have been cut off; a list ends with `]`, and an object with `}`",
            ),
            Some(found) if found.starts_with('\0') => InputReadError::undecodable(self.line),
            Some(found) => InputReadError::new(
                self.line,
                format!("expected {expected}, found `{found}`"),
                EXPECTED_SHAPE_HINT,
            ),
        })
    }

    fn invalid_json_error(&self, error: &serde_json::Error) -> InputReadError {
        if error.is_eof() {
            let hint = "it may have been cut off; close the row";
            return InputReadError::new(self.line, "the file ends before this row does", hint);
        }
        let lines_above = error.line().saturating_sub(1);
        let mut lines = self.value_bytes.split(|&byte| byte == b'\n');
        if lines.nth(lines_above).is_some_and(|line| line.contains(&0)) {
            return InputReadError::undecodable(self.line);
        }
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let hint =
            format!("fix the row that starts on line {}; JSON takes double quotes", self.line);
        InputReadError::new(self.line + lines_above as u64, format!("invalid JSON: {cause}"), hint)
    }
}
