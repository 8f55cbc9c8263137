//! CSV and TSV. Every cell stays text.

use std::io::Read;

use serde_json::Value;

use super::body::{Body, DataRow, Notes};
use super::header::{self, HeaderRow};
use super::layout::Sample;
use super::rows::{Row, Rows, unpadded};
use crate::input::decoded::Decoded;
use crate::input::{Each, Fault, Reading, Source};

const SAMPLE_BYTES: usize = 256 * 1024;
const FENCE: &str = "```";

/// `usual` is the delimiter that the file's extension suggests.
pub(in crate::input) fn read(
    mut text: Decoded,
    usual: u8,
    source: &Source,
    each: &mut Each<'_>,
    reading: &mut Reading,
) -> Result<(), Fault> {
    let head = text.head(SAMPLE_BYTES)?;
    if head.starts_with(b"PK\x03\x04") {
        return Err(Fault::new(
            None,
            "this is a workbook or an archive, not delimited text",
            "if it is a workbook, end its name with .xlsx",
        ));
    }
    // UTF-16 with no byte-order mark passes for UTF-8, with a zero beside each letter.
    if head.iter().take(4).any(|&byte| byte == 0) {
        return Err(Fault::undecodable(1));
    }
    // A table that was copied from a chat or a README may still be in its Markdown code fence.
    let is_fenced = head.starts_with(FENCE.as_bytes());
    let announced = announced_delimiter(&head);
    let first_line = 1 + u64::from(is_fenced || announced.is_some());
    let line = source.header_row.unwrap_or(1).max(first_line);
    let unfenced = head.trim_ascii_end().strip_suffix(FENCE.as_bytes()).filter(|_| is_fenced);
    let sample = Sample {
        text: from_line(unfenced.unwrap_or(&head), line),
        line,
        starts_at_header: source.header_row.is_some(),
    };
    let layout = sample.layout(source.delimiter.or(announced), usual)?;
    let table = from_line(&head, layout.header_line).chain(text.bytes);
    let closes_fence = |row: &Row| is_fenced && row.cells == [FENCE];
    let mut rows = Rows::new(table, layout.header_line, layout.delimiter, text.damage)
        .filter(|row| !row.as_ref().is_ok_and(closes_fence));
    let header = rows.by_ref().take(layout.header_rows).collect::<Result<Vec<_>, _>>()?;
    let shape = RowShape::of(&header).ok_or_else(|| header::missing(source.header_row))?;
    let body = Body {
        labels: header::labels(header.into_iter().map(HeaderRow::of_text).collect())?,
        sheet: None,
        empty_cell: Value::from(""),
        keeps_summary_rows: source.keeps_summary_rows,
    };
    let mut notes = Notes::default();
    let _ = body.read(rows.map(|row| shape.check(row?)), each, &mut notes)?;
    reading.warnings.extend(notes.warnings());
    Ok(())
}

/// The delimiter of a first line such as `sep=;`, which spreadsheets honour.
fn announced_delimiter(head: &[u8]) -> Option<u8> {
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

fn from_line(mut text: &[u8], line: u64) -> &[u8] {
    for _ in 1..line {
        let Some(end) = text.iter().position(|byte| matches!(byte, b'\r' | b'\n')) else {
            return &[];
        };
        text = text[end..].strip_prefix(b"\r\n").unwrap_or(&text[end + 1..]);
    }
    text
}

/// Whether the file was typed with a space after each delimiter.
fn is_spaced(header: &Row) -> bool {
    match &header.cells[..header.extent()] {
        [first, rest @ ..] if !rest.is_empty() => {
            !first.starts_with(' ') && rest.iter().all(|cell| cell.starts_with(' '))
        }
        _ => false,
    }
}

/// What the header asks of the rows below it.
struct RowShape {
    header_line: u64,
    /// The number of columns up to the last that has a name.
    named: usize,
    /// The number of the header's cells, with the empty ones at its end.
    cells: usize,
    is_spaced: bool,
}

impl RowShape {
    fn of(header: &[Row]) -> Option<Self> {
        let last = header.last()?;
        Some(Self {
            header_line: last.line,
            named: header.iter().map(Row::extent).max()?,
            cells: last.cells.len(),
            is_spaced: is_spaced(last),
        })
    }

    fn check(&self, row: Row) -> Result<DataRow, Fault> {
        if row.cells.len() < self.named {
            let advice = "give the row a cell for each column, even an empty one";
            return Err(self.mismatch(&row, self.named, row.cells.len(), advice));
        }
        // A stray delimiter pushes a value into an unnamed column, and makes the row longer too.
        if row.extent() > self.named && row.cells.len() > self.cells {
            let advice = "put a cell that holds the delimiter in quotes, with no space before them";
            return Err(self.mismatch(&row, self.cells, row.cells.len(), advice));
        }
        let value = |cell: String| {
            let is_padded = self.is_spaced && cell.starts_with(' ');
            Value::String(if is_padded { unpadded(&cell) } else { cell })
        };
        let cells = row.cells.into_iter().map(value).collect();
        Ok(DataRow { line: row.line, cells, after_gap: row.after_gap, ..DataRow::default() })
    }

    fn mismatch(&self, row: &Row, wanted: usize, found: usize, advice: &str) -> Fault {
        let line = self.header_line;
        let cause =
            format!("the header on line {line} has {wanted} columns, but this row has {found}");
        let hint = format!(
            "{advice}; if the table was misread, set `defaults.data_source.delimiter` or `header_row`"
        );
        Fault::new(row.line, cause, hint)
    }
}
