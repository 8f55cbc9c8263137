//! Reads a CSV or TSV file as records. Every cell stays text, and a row with too few or too many
//! cells is an error.

use std::io::Read;

use serde_json::Value;

use super::body::TableBodyReader;
use super::data_row::DataRow;
use super::delimited_layout::{DelimitedLayout, DelimitedSample};
use super::delimited_rows::DelimitedRows;
use super::header::{self, HeaderRow};
use super::notes::TableReadNotes;
use super::text_row::{TextRow, trim_cell};
use crate::input::decoded::DecodedFile;
use crate::input::{DataSource, FileReadOutcome, InputReadError, RowCallback, SettingPrefix};

/// The layout is worked out from this much of the file's start.
const SAMPLE_BYTES: usize = 256 * 1024;
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// A table that was copied from a chat or a README may still be in its Markdown code fence.
const CODE_FENCE: &str = "```";

/// Passes each record to `on_row`. `usual_delimiter` is the one that the file's extension suggests.
pub(in crate::input) fn read(
    mut text: DecodedFile,
    usual_delimiter: u8,
    source: &DataSource,
    prefix: SettingPrefix,
    on_row: &mut RowCallback<'_>,
    outcome: &mut FileReadOutcome,
) -> Result<(), InputReadError> {
    let head = text.read_prefix(SAMPLE_BYTES)?;
    check_is_text(&head)?;
    let is_fenced = head.starts_with(CODE_FENCE.as_bytes());
    let layout = detect_layout(&head, source, usual_delimiter)?;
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
    // The file has only one table, so it does not matter whether `on_row` stopped early.
    let _ = body.read_records(rows.map(|row| shape.check_row(row?)), on_row, &mut notes)?;
    outcome.warnings.extend(notes.warnings(prefix));
    Ok(())
}

fn check_is_text(head: &[u8]) -> Result<(), InputReadError> {
    if head.starts_with(ZIP_MAGIC) {
        let cause = "this is a workbook or an archive, not delimited text";
        return Err(InputReadError::new(
            None,
            cause,
            "if it is a workbook, end its name with .xlsx",
        ));
    }
    // UTF-16 with no byte-order mark can look like valid UTF-8, with a zero byte beside each
    // letter.
    if head.iter().take(4).any(|&byte| byte == 0) {
        return Err(InputReadError::undecodable(1));
    }
    Ok(())
}

/// Works out the layout from the file's first bytes, skipping any code fence or `sep=` line.
fn detect_layout(
    head: &[u8],
    source: &DataSource,
    usual_delimiter: u8,
) -> Result<DelimitedLayout, InputReadError> {
    let fence = CODE_FENCE.as_bytes();
    let is_fenced = head.starts_with(fence);
    let declared = declared_delimiter(head);
    let first_table_line = if is_fenced || declared.is_some() { 2 } else { 1 };
    let line = source.header_row.unwrap_or(1).max(first_table_line);
    let text =
        if is_fenced { head.trim_ascii_end().strip_suffix(fence).unwrap_or(head) } else { head };
    let sample = DelimitedSample {
        text: skip_to_line(text, line),
        line,
        starts_at_header: source.header_row.is_some(),
    };
    sample.detect_layout(source.delimiter.or(declared), usual_delimiter)
}

/// Returns the delimiter of a first line such as `sep=;`, which spreadsheets honour.
fn declared_delimiter(head: &[u8]) -> Option<u8> {
    let (word, rest) = head.strip_prefix(b"\"").unwrap_or(head).split_at_checked("sep=".len())?;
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

/// The shape that the header requires of the rows below it.
struct ExpectedRowShape {
    header_line: u64,
    /// The number of columns up to the last that has a name.
    named_column_count: usize,
    /// The number of the header's cells, including the empty ones at its end.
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

    /// Checks the row's width, and turns its cells into values.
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
        expected: usize,
        found: usize,
        advice: &str,
    ) -> InputReadError {
        let line = self.header_line;
        let cause =
            format!("the header on line {line} has {expected} columns, but this row has {found}");
        InputReadError::naming_setting(row.line, cause, |prefix| {
            format!("{advice}; if the table was misread, set `{prefix}delimiter` or `header_row`")
        })
    }
}
