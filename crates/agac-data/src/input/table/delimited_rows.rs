//! Reads the rows of CSV or TSV text, each with its line number.
//!
//! The csv crate accepts any bytes, even a quote that is never closed. So the raw text of each row
//! is recorded, and the cells that the crate returns are checked against it.

use std::io::{self, Read};

use super::text_row::{TextRow, trim_cell};
use crate::input::InputReadError;
use crate::input::decoded::{InvalidByteMode, count_line_breaks};
use crate::input::limits::MAX_ROW_BYTES;

const QUOTING_HINT: &str = "a cell that starts with a quote must end with one, and a quote inside it is written twice (\"\")";

/// An iterator over the rows that are not empty.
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
    /// How many of the bytes belong to finished rows.
    consumed_bytes: usize,
    /// Whether the previous row ended on a CR, whose LF then starts the next row's bytes.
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
    /// Reads `text`, which starts on line `line` of its file.
    pub(super) fn new(text: R, line: u64, delimiter: u8, invalid_bytes: InvalidByteMode) -> Self {
        let recorder = RecordingReader {
            inner: text,
            bytes: Vec::new(),
            consumed_bytes: 0,
            ended_on_cr: false,
        };
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(recorder);
        Self { reader, record: csv::ByteRecord::new(), delimiter, invalid_bytes, line }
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
        let recorder = self.reader.get_mut();
        let taken = &recorder.bytes[recorder.consumed_bytes..recorder.consumed_bytes + length];
        recorder.consumed_bytes += length;

        // A row's own line break is left for the next row to count, so that a CRLF is never cut in
        // two.
        let leading_break_bytes =
            taken.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let (leading_breaks, raw) = taken.split_at(leading_break_bytes);
        let mut breaks_before = count_line_breaks(leading_breaks);
        let continues_crlf = recorder.ended_on_cr && taken[0] == b'\n';
        if start > 0 && !continues_crlf {
            breaks_before += 1;
        }
        recorder.ended_on_cr = raw.ends_with(b"\r");
        let raw = raw.strip_suffix(b"\r").or(raw.strip_suffix(b"\n")).unwrap_or(raw);
        let line = self.line + breaks_before;
        self.line = line + count_line_breaks(raw);

        let text = self.invalid_bytes.validate_text(raw).map_err(|offset| {
            InputReadError::undecodable(line + count_line_breaks(&raw[..offset]))
        })?;
        let Some(cells) = checked_cells(text, &self.record, char::from(self.delimiter)) else {
            let cause = "a quote in this row is not closed properly";
            return Err(InputReadError::new(line, cause, QUOTING_HINT));
        };
        Ok(Some(TextRow { line, cells, follows_empty_row: breaks_before > 1 }))
    }
}

impl<R: Read> Iterator for DelimitedRows<R> {
    type Item = Result<TextRow, InputReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut follows_empty_row = false;
        loop {
            match self.read_row().transpose()? {
                Ok(row) if row.used_width() == 0 => follows_empty_row = true,
                Ok(row) => {
                    return Some(Ok(TextRow {
                        follows_empty_row: follows_empty_row || row.follows_empty_row,
                        ..row
                    }));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// Returns the cells of the row `raw`, which the csv crate parsed as `record`, or `None` if its
/// quotes are broken.
fn checked_cells(mut raw: &str, record: &csv::ByteRecord, delimiter: char) -> Option<Vec<String>> {
    let mut cells = Vec::with_capacity(record.len());
    for field in record {
        let (cell, length) = cell_from_raw(raw, &String::from_utf8_lossy(field), delimiter)?;
        cells.push(cell);
        raw = raw.get(length + 1..).unwrap_or_default();
    }
    Some(cells)
}

/// Returns the cell at the start of `raw`, which the csv crate parsed as `field`, and its length in
/// `raw`. It returns `None` if the cell's quotes are broken.
fn cell_from_raw(raw: &str, field: &str, delimiter: char) -> Option<(String, usize)> {
    let Some(inner) = raw.strip_prefix('"') else { return Some((field.to_owned(), field.len())) };
    let escaped = field.replace('"', "\"\"");
    let after = inner.strip_prefix(&escaped).and_then(|rest| rest.strip_prefix('"'));
    if after.is_some_and(|after| after.is_empty() || after.starts_with(delimiter)) {
        // A file's line endings are not part of its data.
        return Some((field.replace("\r\n", "\n"), escaped.len() + 2));
    }
    // Text follows the closing quote. If that is the only problem, as in `"Best" ever`, the quotes
    // belong to the text.
    let plain = raw.split(delimiter).next().unwrap_or_default();
    let has_balanced_quotes =
        !plain.contains(['\r', '\n']) && plain.matches('"').count().is_multiple_of(2);
    let is_same_text = has_balanced_quotes && plain.replace('"', "") == field.replace('"', "");
    is_same_text.then(|| (trim_cell(plain), plain.len()))
}
