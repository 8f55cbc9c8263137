//! Finds where each JSON value starts and ends, so that limits hold before serde_json builds it.

use std::io::BufRead;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::lenient::parse;
use crate::input::InputReadError;
use crate::input::decoded::{DecodedFile, count_line_breaks};
use crate::input::limits::{MAX_ROW_BYTES, MAX_ROW_DEPTH};
use agac_base::text::truncate_chars;

const EXPECTED_SHAPE_HINT: &str = "a .json file holds a list of objects, as in `[{\"text\": \"...\"}]`; a .jsonl file, one object on each line";
const WRAPPED_ROWS_HINT: &str =
    "if it wraps a list of rows, name that list's key as `rows` in `defaults.data_source`";

pub(super) struct JsonStream {
    text: DecodedFile,
    line: u64,
    /// The bytes of the value that is being read.
    value_bytes: Vec<u8>,
}

/// How far into one value the reading is.
#[derive(Default)]
struct JsonScanState {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    comment: JsonCommentState,
}

/// Where the reading is in a comment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum JsonCommentState {
    #[default]
    Outside,
    AfterSlash,
    InLine,
    InBlock,
    InBlockAfterStar,
    /// In the backticks of a Markdown code fence, or the language after them.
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
    /// How many bytes of `buffer` belong to the value, if it ends there or nests too deep.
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

    /// The size in bytes of the value that was read last.
    pub(super) fn last_value_size(&self) -> usize {
        self.value_bytes.len()
    }

    /// The next byte that is not white space, a comment or a Markdown code fence.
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
        self.text.reader.consume(usize::from(found));
        Ok(found)
    }

    /// Moves past a comma, unless `closing` comes next.
    pub(super) fn expect_separator(
        &mut self,
        closing: u8,
        wanted: &str,
    ) -> Result<(), InputReadError> {
        if self.consume_if(b',')? || self.peek()? == Some(closing) {
            return Ok(());
        }
        Err(self.unexpected_token_error(wanted)?)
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

    pub(super) fn read_value<T: DeserializeOwned>(&mut self) -> Result<T, InputReadError> {
        if let Err(limit) = self.buffer_value() {
            // A mistake early in a row can make it seem endless, so it is reported before a limit.
            let start = String::from_utf8_lossy(&self.value_bytes);
            let mistake = parse::<IgnoredAny>(&start).err().filter(|error| !error.is_eof());
            return Err(mistake.map_or(limit, |error| self.invalid_json_error(&error)));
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
        let mut nesting = JsonScanState::default();
        loop {
            self.value_bytes.clear();
            let is_whole = self.buffer_value_part(&mut nesting)?;
            self.line += self.value_bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            if is_whole {
                return Ok(());
            }
        }
    }

    /// Moves the next value, or all up to the file's end, into `bytes`.
    fn buffer_value(&mut self) -> Result<(), InputReadError> {
        self.value_bytes.clear();
        let mut nesting = JsonScanState::default();
        loop {
            let is_whole = self.buffer_value_part(&mut nesting)?;
            if self.value_bytes.len() > MAX_ROW_BYTES {
                return Err(InputReadError::row_too_large(self.line, WRAPPED_ROWS_HINT));
            }
            if is_whole {
                return Ok(());
            }
        }
    }

    /// Adds what the buffer holds of a value to `bytes`. True at the end of the value or the file.
    fn buffer_value_part(&mut self, nesting: &mut JsonScanState) -> Result<bool, InputReadError> {
        let buffer = self.text.reader.fill_buf()?;
        let end = nesting.find_value_end(buffer);
        let taken = end.unwrap_or(buffer.len());
        self.value_bytes.extend_from_slice(&buffer[..taken]);
        self.text.reader.consume(taken);
        if nesting.depth > MAX_ROW_DEPTH {
            return Err(InputReadError::row_too_deep(self.line));
        }
        Ok(end.is_some() || taken == 0)
    }

    fn unexpected_token_error(&mut self, wanted: &str) -> Result<InputReadError, InputReadError> {
        let rest = self.text.read_prefix(100)?;
        let rest = String::from_utf8_lossy(&rest);
        Ok(match rest.lines().next().map(|line| truncate_chars(line, 20)) {
            None => InputReadError::new(
                self.line,
                "the file ends before its list or object does",
                "it may have been cut off; a list ends with `]`, and an object with `}`",
            ),
            Some(found) if found.starts_with('\0') => InputReadError::undecodable(self.line),
            Some(found) => InputReadError::new(
                self.line,
                format!("expected {wanted}, found `{found}`"),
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
