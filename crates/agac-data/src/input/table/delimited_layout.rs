//! Works out the delimiter and the header of a CSV or TSV file from its first rows. Each usual
//! delimiter is tried, and the one that gives the most regular table wins.

use std::cmp::Reverse;

use super::delimited_rows::DelimitedRows;
use super::header_search::{HeaderPlacement, ambiguous_header_error, find_header};
use super::text_row::{SAMPLE_ROWS, TextRow};
use crate::input::InputReadError;
use crate::input::decoded::InvalidByteMode;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// Another delimiter's layout can make the header ambiguous only if more than this share of its
/// rows are as wide as its header.
const MIN_RIVAL_REGULAR_PERCENT: usize = 50;

/// How a file reads with one delimiter.
pub(super) struct DelimitedLayout {
    pub(super) delimiter: u8,
    pub(super) header_line: u64,
    /// How many rows the header takes.
    pub(super) header_row_count: usize,
    column_count: usize,
    /// The share of the sample's rows that are as wide as the header, in percent.
    regular_row_percent: usize,
    /// An earlier line that could equally be the header.
    alternative_header_line: Option<u64>,
    /// Whether the header is the sample's first row, and has distinct names with no leading spaces.
    starts_with_names: bool,
}

/// The start of a file, from line `line` on.
pub(super) struct DelimitedSample<'a> {
    pub(super) text: &'a [u8],
    pub(super) line: u64,
    /// Whether the user has said that the header is on `line`.
    pub(super) starts_at_header: bool,
}

impl DelimitedSample<'_> {
    /// Returns the layout, or an error if it is ambiguous. `configured` is the delimiter that the
    /// user or the file names, and `usual_delimiter` is the one that the extension suggests.
    pub(super) fn detect_layout(
        &self,
        configured: Option<u8>,
        usual_delimiter: u8,
    ) -> Result<DelimitedLayout, InputReadError> {
        let expected = self.layout_with_delimiter(configured.unwrap_or(usual_delimiter));
        // Commas are common in text, but tabs in a .tsv file are there on purpose.
        let is_settled =
            configured.is_some() || (usual_delimiter == b'\t' && expected.column_count > 1);
        let detected = if is_settled { None } else { self.best_layout()? };
        let layout = detected.unwrap_or(expected);
        match layout.alternative_header_line {
            Some(earlier_line) => Err(ambiguous_header_error(earlier_line, layout.header_line)),
            None => Ok(layout),
        }
    }

    /// Returns the most regular layout that a delimiter gives, if any gives several columns.
    fn best_layout(&self) -> Result<Option<DelimitedLayout>, InputReadError> {
        let mut layouts =
            Vec::from(DELIMITERS.map(|delimiter| self.layout_with_delimiter(delimiter)));
        layouts.retain(|layout| layout.column_count > 1);
        let rank = |layout: &DelimitedLayout| {
            (Reverse(layout.regular_row_percent), layout.header_line, Reverse(layout.column_count))
        };
        layouts.sort_by_key(rank);
        if let [best, next, ..] = layouts.as_slice() {
            if rank(best) == rank(next) {
                let one = best.delimiter.escape_ascii();
                let other = next.delimiter.escape_ascii();
                let cause = format!("the columns could be separated by `{one}` or by `{other}`");
                let hint = |prefix| format!("set `{prefix}delimiter`");
                return Err(InputReadError::naming_setting(best.header_line, cause, hint));
            }
            // What is a title under one delimiter may be the header under another.
            let is_rival = |layout: &DelimitedLayout| {
                layout.starts_with_names && layout.regular_row_percent > MIN_RIVAL_REGULAR_PERCENT
            };
            if best.header_line > self.line && layouts.iter().any(is_rival) {
                return Err(ambiguous_header_error(self.line, best.header_line));
            }
        }
        Ok(layouts.into_iter().next())
    }

    fn layout_with_delimiter(&self, delimiter: u8) -> DelimitedLayout {
        // Errors are left for the real reader to report, since the sample may end in the middle of
        // a row.
        let text = String::from_utf8_lossy(self.text);
        let invalid_bytes = InvalidByteMode::PassedThrough;
        let rows = DelimitedRows::new(text.as_bytes(), self.line, delimiter, invalid_bytes);
        let rows: Vec<TextRow> = rows.take(SAMPLE_ROWS).flatten().collect();
        let placement =
            if self.starts_at_header { HeaderPlacement::single_row(0) } else { find_header(&rows) };
        let (header, alternative_header_line) = match placement {
            HeaderPlacement::Found(header) => (header, None),
            HeaderPlacement::Ambiguous { first, rival } => {
                (rival..rival + 1, Some(rows[first].line))
            }
        };
        let header_rows = rows.get(header.clone()).unwrap_or_default();
        let named_width = header_rows.iter().map(TextRow::used_width).max().unwrap_or(0);
        let cell_count = header_rows.last().map_or(0, |row| row.cells.len());
        let table = &rows[header.start..];
        let is_regular =
            |row: &&TextRow| row.cells.len() >= named_width && row.used_width() <= cell_count;
        let is_clean = |row: &TextRow| row.has_distinct_names() && !row.has_leading_space();
        DelimitedLayout {
            delimiter,
            header_line: if header.start == 0 { self.line } else { table[0].line },
            header_row_count: header.len(),
            // One name followed by empty cells still shows that the delimiter is in use.
            column_count: if named_width == 1 && cell_count > 1 { cell_count } else { named_width },
            regular_row_percent: table.iter().filter(is_regular).count() * 100 / table.len().max(1),
            alternative_header_line,
            starts_with_names: header.start == 0 && rows.first().is_some_and(is_clean),
        }
    }
}
