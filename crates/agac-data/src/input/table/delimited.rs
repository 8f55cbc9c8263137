//! CSV and TSV. Every cell stays text.

use std::io::Read;

use serde_json::Value;

use super::body::{DataRow, TableBodyReader, TableReadNotes};
use super::header::{self, HeaderRow};
use super::layout::DelimitedSample;
use super::rows::{DelimitedRows, TextRow, trim_cell};
use crate::input::decoded::DecodedFile;
use crate::input::{DataSource, FileReadOutcome, InputReadError, RowCallback};

const SAMPLE_BYTES: usize = 256 * 1024;
const CODE_FENCE: &str = "```";

/// `usual` is the delimiter that the file's extension suggests.
pub(in crate::input) fn read(
    mut text: DecodedFile,
    usual: u8,
    source: &DataSource,
    each: &mut RowCallback<'_>,
    reading: &mut FileReadOutcome,
) -> Result<(), InputReadError> {
    let head = text.read_prefix(SAMPLE_BYTES)?;
    if head.starts_with(b"PK\x03\x04") {
        return Err(InputReadError::new(
            None,
            "this is a workbook or an archive, not delimited text",
            "if it is a workbook, end its name with .xlsx",
        ));
    }
    // UTF-16 with no byte-order mark passes for UTF-8, with a zero beside each letter.
    if head.iter().take(4).any(|&byte| byte == 0) {
        return Err(InputReadError::undecodable(1));
    }
    // A table that was copied from a chat or a README may still be in its Markdown code fence.
    let is_fenced = head.starts_with(CODE_FENCE.as_bytes());
    let announced = declared_delimiter(&head);
    let first_line = 1 + u64::from(is_fenced || announced.is_some());
    let line = source.header_row.unwrap_or(1).max(first_line);
    let unfenced = head.trim_ascii_end().strip_suffix(CODE_FENCE.as_bytes()).filter(|_| is_fenced);
    let sample = DelimitedSample {
        text: skip_to_line(unfenced.unwrap_or(&head), line),
        line,
        starts_at_header: source.header_row.is_some(),
    };
    let layout = sample.detect_layout(source.delimiter.or(announced), usual)?;
    let table = skip_to_line(&head, layout.header_line).chain(text.reader);
    let closes_fence = |row: &TextRow| is_fenced && row.cells == [CODE_FENCE];
    let mut rows =
        DelimitedRows::new(table, layout.header_line, layout.delimiter, text.invalid_bytes)
            .filter(|row| !row.as_ref().is_ok_and(closes_fence));
    let header = rows.by_ref().take(layout.header_row_count).collect::<Result<Vec<_>, _>>()?;
    let shape = ExpectedRowShape::from_header(&header)
        .ok_or_else(|| header::missing_header_error(source.header_row))?;
    let body = TableBodyReader {
        labels: header::column_labels(header.into_iter().map(HeaderRow::from_text_row).collect())?,
        sheet: None,
        empty_cell: Value::from(""),
        keeps_summary_rows: source.keeps_summary_rows,
    };
    let mut notes = TableReadNotes::default();
    let _ = body.read_records(rows.map(|row| shape.check_row(row?)), each, &mut notes)?;
    reading.warnings.extend(notes.warnings());
    Ok(())
}

/// The delimiter of a first line such as `sep=;`, which spreadsheets honour.
fn declared_delimiter(head: &[u8]) -> Option<u8> {
    let (word, rest) = head.strip_prefix(b"\"").unwrap_or(head).split_at_checked(4)?;
    match rest {
        [delimiter, b'\r' | b'\n' | b'"', ..]
            if word.eq_ignore_ascii_case(b"sep=") && delimiter.is_ascii() =>
        {
            Some(*delimiter)
        }
        _ => None,
    }
}

fn skip_to_line(mut text: &[u8], line: u64) -> &[u8] {
    for _ in 1..line {
        let Some(end) = text.iter().position(|byte| matches!(byte, b'\r' | b'\n')) else {
            return &[];
        };
        text = text[end..].strip_prefix(b"\r\n").unwrap_or(&text[end + 1..]);
    }
    text
}

/// Whether the file was typed with a space after each delimiter.
fn has_space_after_delimiters(header: &TextRow) -> bool {
    match &header.cells[..header.used_width()] {
        [first, rest @ ..] if !rest.is_empty() => {
            !first.starts_with(' ') && rest.iter().all(|cell| cell.starts_with(' '))
        }
        _ => false,
    }
}

/// What the header asks of the rows below it.
struct ExpectedRowShape {
    header_line: u64,
    /// The number of columns up to the last that has a name.
    named_column_count: usize,
    /// The number of the header's cells, with the empty ones at its end.
    cell_count: usize,
    has_space_after_delimiters: bool,
}

impl ExpectedRowShape {
    fn from_header(header: &[TextRow]) -> Option<Self> {
        let last = header.last()?;
        Some(Self {
            header_line: last.line,
            named_column_count: header.iter().map(TextRow::used_width).max()?,
            cell_count: last.cells.len(),
            has_space_after_delimiters: has_space_after_delimiters(last),
        })
    }

    fn check_row(&self, row: TextRow) -> Result<DataRow, InputReadError> {
        if row.cells.len() < self.named_column_count {
            let advice = "give the row a cell for each column, even an empty one";
            return Err(self.width_mismatch_error(
                &row,
                self.named_column_count,
                row.cells.len(),
                advice,
            ));
        }
        // A stray delimiter pushes a value into an unnamed column, and makes the row longer too.
        if row.used_width() > self.named_column_count && row.cells.len() > self.cell_count {
            let advice = "put a cell that holds the delimiter in quotes, with no space before them";
            return Err(self.width_mismatch_error(&row, self.cell_count, row.cells.len(), advice));
        }
        let value = |cell: String| {
            let is_padded = self.has_space_after_delimiters && cell.starts_with(' ');
            Value::String(if is_padded { trim_cell(&cell) } else { cell })
        };
        let cells = row.cells.into_iter().map(value).collect();
        Ok(DataRow {
            line: row.line,
            cells,
            follows_empty_row: row.follows_empty_row,
            ..DataRow::default()
        })
    }

    fn width_mismatch_error(
        &self,
        row: &TextRow,
        wanted: usize,
        found: usize,
        advice: &str,
    ) -> InputReadError {
        let line = self.header_line;
        let cause =
            format!("the header on line {line} has {wanted} columns, but this row has {found}");
        let hint = format!(
            "{advice}; if the table was misread, set `defaults.data_source.delimiter` or `header_row`"
        );
        InputReadError::new(row.line, cause, hint)
    }
}
