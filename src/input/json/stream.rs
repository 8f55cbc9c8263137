//! Finds where each JSON value starts and ends, so that limits hold before serde_json builds it.

use std::io::BufRead;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::lenient::parse;
use crate::input::Fault;
use crate::input::decoded::{Decoded, line_breaks};
use crate::input::limits::{MAX_DEPTH, MAX_ROW_BYTES};
use crate::text::clipped;

const SHAPE: &str = "a .json file holds a list of objects, as in `[{\"text\": \"...\"}]`; a .jsonl file, one object on each line";
const WRAPPED: &str =
    "if it wraps a list of rows, name that list's key as `rows` in `defaults.data_source`";

pub(super) struct Stream {
    text: Decoded,
    line: u64,
    /// The bytes of the value that is being read.
    bytes: Vec<u8>,
}

/// How far into one value the reading is.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    comment: Comment,
}

/// Where the reading is in a comment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Comment {
    #[default]
    Outside,
    AfterSlash,
    InLine,
    InBlock,
    InBlockAfterStar,
    /// In the backticks of a Markdown code fence, or the language after them.
    InFence,
}

impl Comment {
    fn after(self, byte: u8) -> Self {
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

impl Nesting {
    /// How many bytes of `buffer` belong to the value, if it ends there or nests too deep.
    fn end_in(&mut self, buffer: &[u8]) -> Option<usize> {
        for (index, &byte) in buffer.iter().enumerate() {
            let is_outside = self.depth == 0 && !self.is_in_string;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.is_in_string => self.is_escaped = true,
                b'"' if self.is_in_string => self.is_in_string = false,
                _ if self.is_in_string => continue,
                _ if byte == b'/' || self.comment != Comment::Outside => {
                    self.comment = self.comment.after(byte);
                    continue;
                }
                b'"' => self.is_in_string = true,
                b',' | b'}' | b']' if is_outside => return Some(index),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => continue,
            }
            if self.depth == 0 && !self.is_in_string || self.depth > MAX_DEPTH {
                return Some(index + 1);
            }
        }
        None
    }
}

impl Stream {
    pub(super) fn new(text: Decoded) -> Result<Self, Fault> {
        let mut stream = Self { text, line: 1, bytes: Vec::new() };
        match stream.peek()? {
            Some(_) => Ok(stream),
            None => Err(Fault::empty()),
        }
    }

    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// The size in bytes of the value that was read last.
    pub(super) fn last_size(&self) -> usize {
        self.bytes.len()
    }

    /// The next byte that is not white space, a comment or a Markdown code fence.
    pub(super) fn peek(&mut self) -> Result<Option<u8>, Fault> {
        let mut comment = Comment::Outside;
        let mut comment_line = self.line;
        while let Some(byte) = self.text.bytes.fill_buf()?.first().copied() {
            comment = match (comment, byte) {
                (Comment::Outside | Comment::InFence, b'`') => Comment::InFence,
                (Comment::InFence, _) if byte.is_ascii_alphanumeric() => Comment::InFence,
                (Comment::InFence, _) if !byte.is_ascii_whitespace() => return Ok(Some(byte)),
                (Comment::Outside, b'/') => {
                    comment_line = self.line;
                    Comment::AfterSlash
                }
                (Comment::Outside, _) if !byte.is_ascii_whitespace() => return Ok(Some(byte)),
                (Comment::AfterSlash, _) if !b"/*".contains(&byte) => {
                    return Err(self.unexpected("`/` or `*` to start a comment")?);
                }
                _ => comment.after(byte),
            };
            self.line += u64::from(byte == b'\n');
            self.text.bytes.consume(1);
        }
        match comment {
            Comment::Outside | Comment::InLine | Comment::InFence => Ok(None),
            _ => Err(Fault::new(comment_line, "this comment is not closed", "end it with `*/`")),
        }
    }

    /// Moves past `byte`, if that comes next.
    pub(super) fn eat(&mut self, byte: u8) -> Result<bool, Fault> {
        let found = self.peek()? == Some(byte);
        self.text.bytes.consume(usize::from(found));
        Ok(found)
    }

    /// Moves past a comma, unless `closing` comes next.
    pub(super) fn separator(&mut self, closing: u8, wanted: &str) -> Result<(), Fault> {
        if self.eat(b',')? || self.peek()? == Some(closing) {
            return Ok(());
        }
        Err(self.unexpected(wanted)?)
    }

    /// Reads a key and its colon.
    pub(super) fn key(&mut self) -> Result<String, Fault> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a key in double quotes")?);
        }
        let key = self.value()?;
        if !self.eat(b':')? {
            return Err(self.unexpected("`:` after a key")?);
        }
        Ok(key)
    }

    pub(super) fn object(&mut self) -> Result<Map<String, Value>, Fault> {
        if self.peek()? != Some(b'{') {
            return Err(self.unexpected("a row in braces")?);
        }
        self.value()
    }

    pub(super) fn value<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        if let Err(limit) = self.take_value() {
            // A mistake early in a row can make it seem endless, so it is reported before a limit.
            let start = String::from_utf8_lossy(&self.bytes);
            let mistake = parse::<IgnoredAny>(&start).err().filter(|error| !error.is_eof());
            return Err(mistake.map_or(limit, |error| self.malformed(&error)));
        }
        let line_at = |offset: usize| self.line + line_breaks(&self.bytes[..offset]);
        let text = self.text.damage.check(&self.bytes);
        let text = text.map_err(|offset| Fault::undecodable(line_at(offset)))?;
        let value = parse(text).map_err(|error| self.malformed(&error))?;
        self.line = line_at(self.bytes.len());
        Ok(value)
    }

    /// Moves past a value of any size.
    pub(super) fn skip_value(&mut self) -> Result<(), Fault> {
        let mut nesting = Nesting::default();
        loop {
            self.bytes.clear();
            let is_whole = self.take_part(&mut nesting)?;
            self.line += self.bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            if is_whole {
                return Ok(());
            }
        }
    }

    /// Moves the next value, or all up to the file's end, into `bytes`.
    fn take_value(&mut self) -> Result<(), Fault> {
        self.bytes.clear();
        let mut nesting = Nesting::default();
        loop {
            let is_whole = self.take_part(&mut nesting)?;
            if self.bytes.len() > MAX_ROW_BYTES {
                return Err(Fault::oversized(self.line, WRAPPED));
            }
            if is_whole {
                return Ok(());
            }
        }
    }

    /// Adds what the buffer holds of a value to `bytes`. True at the end of the value or the file.
    fn take_part(&mut self, nesting: &mut Nesting) -> Result<bool, Fault> {
        let buffer = self.text.bytes.fill_buf()?;
        let end = nesting.end_in(buffer);
        let taken = end.unwrap_or(buffer.len());
        self.bytes.extend_from_slice(&buffer[..taken]);
        self.text.bytes.consume(taken);
        if nesting.depth > MAX_DEPTH {
            return Err(Fault::too_deep(self.line));
        }
        Ok(end.is_some() || taken == 0)
    }

    fn unexpected(&mut self, wanted: &str) -> Result<Fault, Fault> {
        let rest = self.text.head(100)?;
        let rest = String::from_utf8_lossy(&rest);
        Ok(match rest.lines().next().map(|line| clipped(line, 20)) {
            None => Fault::new(
                self.line,
                "the file ends before its list or object does",
                "it may have been cut off; a list ends with `]`, and an object with `}`",
            ),
            Some(found) if found.starts_with('\0') => Fault::undecodable(self.line),
            Some(found) => {
                Fault::new(self.line, format!("expected {wanted}, found `{found}`"), SHAPE)
            }
        })
    }

    fn malformed(&self, error: &serde_json::Error) -> Fault {
        if error.is_eof() {
            let hint = "it may have been cut off; close the row";
            return Fault::new(self.line, "the file ends before this row does", hint);
        }
        let lines_above = error.line().saturating_sub(1);
        let mut lines = self.bytes.split(|&byte| byte == b'\n');
        if lines.nth(lines_above).is_some_and(|line| line.contains(&0)) {
            return Fault::undecodable(self.line);
        }
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let hint =
            format!("fix the row that starts on line {}; JSON takes double quotes", self.line);
        Fault::new(self.line + lines_above as u64, format!("invalid JSON: {cause}"), hint)
    }
}
