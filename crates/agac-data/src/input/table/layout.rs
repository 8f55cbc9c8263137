//! Works out the delimiter and the header of delimited text from its first rows.

use std::cmp::Reverse;

use super::SAMPLE_ROWS;
use super::header_search::{
    HeaderPlacement, ambiguous_header_error, find_header, has_distinct_names, has_leading_space,
};
use super::rows::{DelimitedRows, TextRow};
use crate::input::InputReadError;
use crate::input::decoded::InvalidByteMode;

const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) struct DelimitedLayout {
    pub(super) delimiter: u8,
    pub(super) header_line: u64,
    /// How many rows the header takes.
    pub(super) header_row_count: usize,
    column_count: usize,
    /// The share of the sample's rows that are as wide as the header, in percent.
    regular_row_percent: usize,
    /// An earlier line that could as well be the header.
    alternative_header_line: Option<u64>,
    /// Whether the header is the sample's first row, and is a clean row of names.
    starts_with_names: bool,
}

/// The start of a file, from line `line` on.
pub(super) struct DelimitedSample<'a> {
    pub(super) text: &'a [u8],
    pub(super) line: u64,
    /// The user has said that the header comes first.
    pub(super) starts_at_header: bool,
}

impl DelimitedSample<'_> {
    pub(super) fn detect_layout(
        &self,
        stated: Option<u8>,
        usual: u8,
    ) -> Result<DelimitedLayout, InputReadError> {
        let expected = self.layout_with_delimiter(stated.unwrap_or(usual));
        // Commas are common in text, but tabs in a .tsv file are there on purpose.
        let settled = stated.is_some() || (usual == b'\t' && expected.column_count > 1);
        let detected = if settled { None } else { self.best_layout()? };
        let layout = detected.unwrap_or(expected);
        match layout.alternative_header_line {
            Some(rival) => Err(ambiguous_header_error(rival, layout.header_line)),
            None => Ok(layout),
        }
    }

    /// The most regular table that a delimiter gives, if any gives several columns.
    fn best_layout(&self) -> Result<Option<DelimitedLayout>, InputReadError> {
        let mut tables =
            Vec::from(DELIMITERS.map(|delimiter| self.layout_with_delimiter(delimiter)));
        tables.retain(|table| table.column_count > 1);
        let rank = |table: &DelimitedLayout| {
            (Reverse(table.regular_row_percent), table.header_line, Reverse(table.column_count))
        };
        tables.sort_by_key(rank);
        if let [best, next, ..] = tables.as_slice() {
            if rank(best) == rank(next) {
                let [a, b] = [best, next].map(|table| table.delimiter.escape_ascii());
                let cause = format!("the columns could be separated by `{a}` or by `{b}`");
                let hint = "set `defaults.data_source.delimiter`";
                return Err(InputReadError::new(best.header_line, cause, hint));
            }
            // What is a title under one delimiter may be the header under another.
            let is_rival =
                |table: &DelimitedLayout| table.starts_with_names && table.regular_row_percent > 50;
            if best.header_line > self.line && tables.iter().any(is_rival) {
                return Err(ambiguous_header_error(self.line, best.header_line));
            }
        }
        Ok(tables.into_iter().next())
    }

    fn layout_with_delimiter(&self, delimiter: u8) -> DelimitedLayout {
        // Faults are left for the real reading to report; the sample may end in the middle of a row.
        let text = String::from_utf8_lossy(self.text);
        let rows: Vec<TextRow> = DelimitedRows::new(
            text.as_bytes(),
            self.line,
            delimiter,
            InvalidByteMode::PassedThrough,
        )
        .take(SAMPLE_ROWS)
        .flatten()
        .collect();
        let placement =
            if self.starts_at_header { HeaderPlacement::Found(0..1) } else { find_header(&rows) };
        let (header, rival_line) = match placement {
            HeaderPlacement::Found(header) => (header, None),
            HeaderPlacement::Ambiguous { first, rival } => {
                (rival..rival + 1, Some(rows[first].line))
            }
        };
        let header_rows = rows.get(header.clone()).unwrap_or_default();
        let columns = header_rows.iter().map(TextRow::used_width).max().unwrap_or(0);
        let cells = header_rows.last().map_or(0, |row| row.cells.len());
        let table = &rows[header.start..];
        let is_regular = |row: &&TextRow| row.cells.len() >= columns && row.used_width() <= cells;
        let is_clean = |row: &TextRow| has_distinct_names(row) && !has_leading_space(row);
        DelimitedLayout {
            delimiter,
            header_line: if header.start == 0 { self.line } else { table[0].line },
            header_row_count: header.len(),
            column_count: if columns == 1 && cells > 1 { cells } else { columns },
            regular_row_percent: table.iter().filter(is_regular).count() * 100 / table.len().max(1),
            alternative_header_line: rival_line,
            starts_with_names: header.start == 0 && rows.first().is_some_and(is_clean),
        }
    }
}
