//! Rows of delimited text. The csv crate accepts any bytes, so each row is held against its own raw text.

use std::io::{self, Read};

use crate::input::InputReadError;
use crate::input::decoded::{InvalidByteMode, count_line_breaks};
use crate::input::limits::MAX_ROW_BYTES;

const QUOTING_HINT: &str = "a cell that starts with a quote must end with one, and a quote inside it is written twice (\"\")";

pub(super) struct TextRow {
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
    /// An empty row lies just above it.
    pub(super) follows_empty_row: bool,
}

impl TextRow {
    /// The number of cells, less the empty ones at the end.
    pub(super) fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
    }

    /// The cells that hold anything, without the spaces around them.
    pub(super) fn filled_cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }
}

pub(super) fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// The rows that hold anything.
pub(super) struct DelimitedRows<R> {
    reader: csv::Reader<RecordingReader<R>>,
    record: csv::ByteRecord,
    delimiter: u8,
    invalid_bytes: InvalidByteMode,
    /// The line on which the row before ended.
    line: u64,
}

/// Keeps the bytes that the csv reader has taken, from the start of the row that it is in.
struct RecordingReader<R> {
    inner: R,
    bytes: Vec<u8>,
    /// How many of them belong to finished rows.
    consumed_bytes: usize,
    ended_on_cr: bool,
}

impl<R: Read> Read for RecordingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..std::mem::take(&mut self.consumed_bytes));
        if self.bytes.len() > MAX_ROW_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let count = self.inner.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}

impl<R: Read> DelimitedRows<R> {
    /// `text` starts on line `line` of its file.
    pub(super) fn new(text: R, line: u64, delimiter: u8, damage: InvalidByteMode) -> Self {
        let tap = RecordingReader {
            inner: text,
            bytes: Vec::new(),
            consumed_bytes: 0,
            ended_on_cr: false,
        };
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(tap);
        Self { reader, record: csv::ByteRecord::new(), delimiter, invalid_bytes: damage, line }
    }

    fn read_row(&mut self) -> Result<Option<TextRow>, InputReadError> {
        let start = self.reader.position().byte();
        match self.reader.read_byte_record(&mut self.record).map_err(csv::Error::into_kind) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(csv::ErrorKind::Io(error)) if error.kind() != io::ErrorKind::FileTooLarge => {
                return Err(error.into());
            }
            Err(_) => {
                return Err(InputReadError::row_too_large(
                    self.line + u64::from(start > 0),
                    QUOTING_HINT,
                ));
            }
        }
        let length = (self.reader.position().byte() - start) as usize;
        let tap = self.reader.get_mut();
        let taken = &tap.bytes[tap.consumed_bytes..tap.consumed_bytes + length];
        // The row's own line break is left for the next row to count, so that a CRLF is never cut in two.
        let is_break = |byte: &&u8| matches!(byte, b'\r' | b'\n');
        let lead = taken.iter().take_while(is_break).count();
        let gap = count_line_breaks(&taken[..lead])
            + u64::from(start > 0 && !(tap.ended_on_cr && taken[0] == b'\n'));
        let raw = &taken[lead..];
        tap.ended_on_cr = raw.ends_with(b"\r");
        let raw = raw.strip_suffix(b"\r").or(raw.strip_suffix(b"\n")).unwrap_or(raw);
        tap.consumed_bytes += length;
        let line = self.line + gap;
        self.line = line + count_line_breaks(raw);
        let mut rest = self.invalid_bytes.validate_text(raw).map_err(|offset| {
            InputReadError::undecodable(line + count_line_breaks(&raw[..offset]))
        })?;
        let mut cells = Vec::with_capacity(self.record.len());
        for field in &self.record {
            let read =
                cell_from_raw(rest, &String::from_utf8_lossy(field), char::from(self.delimiter));
            let (cell, length) = read.ok_or_else(|| {
                InputReadError::new(
                    line,
                    "a quote in this row is not closed properly",
                    QUOTING_HINT,
                )
            })?;
            cells.push(cell);
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        Ok(Some(TextRow { line, cells, follows_empty_row: gap > 1 }))
    }
}

impl<R: Read> Iterator for DelimitedRows<R> {
    type Item = Result<TextRow, InputReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut after_gap = false;
        loop {
            match self.read_row().transpose()? {
                Ok(row) if row.used_width() == 0 => after_gap = true,
                Ok(row) => {
                    return Some(Ok(TextRow {
                        follows_empty_row: after_gap || row.follows_empty_row,
                        ..row
                    }));
                }
                Err(fault) => return Some(Err(fault)),
            }
        }
    }
}

/// The cell at the start of `raw`, which csv read as `field`, and its length in `raw`; `None` if its quotes are broken.
fn cell_from_raw(raw: &str, field: &str, delimiter: char) -> Option<(String, usize)> {
    let Some(inner) = raw.strip_prefix('"') else { return Some((field.to_owned(), field.len())) };
    let escaped = field.replace('"', "\"\"");
    let after = inner.strip_prefix(&escaped).and_then(|rest| rest.strip_prefix('"'));
    if after.is_some_and(|after| after.is_empty() || after.starts_with(delimiter)) {
        // A file's line endings are no part of its data.
        return Some((field.replace("\r\n", "\n"), escaped.len() + 2));
    }
    // Text follows the closing quote. If that is all, as in `"Best" ever`, the quotes belong to the text.
    let plain = raw.split(delimiter).next().unwrap_or_default();
    let is_whole = !plain.contains(['\r', '\n']) && plain.matches('"').count().is_multiple_of(2);
    (is_whole && plain.replace('"', "") == field.replace('"', ""))
        .then(|| (trim_cell(plain), plain.len()))
}

/// A cell without the spaces around it, nor the quotes that those spaces hid from csv.
pub(super) fn trim_cell(cell: &str) -> String {
    let cell = cell.trim();
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if !inner.replace("\"\"", "").contains('"') => inner.replace("\"\"", "\""),
        _ => cell.to_owned(),
    }
}
