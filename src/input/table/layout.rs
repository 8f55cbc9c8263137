//! Works out the delimiter and the header of delimited text from its first rows.

use std::cmp::Reverse;

use super::SAMPLE_ROWS;
use super::header_search::{Placement, find_header, has_distinct_names, is_spaced, two_headers};
use super::rows::{Row, Rows};
use crate::input::Fault;
use crate::input::decoded::Damage;

const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) header_line: u64,
    /// How many rows the header takes.
    pub(super) header_rows: usize,
    columns: usize,
    /// The share of the sample's rows that are as wide as the header, in percent.
    regularity: usize,
    /// An earlier line that could as well be the header.
    rival_line: Option<u64>,
    /// Whether the header is the sample's first row, and is a clean row of names.
    starts_with_names: bool,
}

/// The start of a file, from line `line` on.
pub(super) struct Sample<'a> {
    pub(super) text: &'a [u8],
    pub(super) line: u64,
    /// The user has said that the header comes first.
    pub(super) starts_at_header: bool,
}

impl Sample<'_> {
    pub(super) fn layout(&self, stated: Option<u8>, usual: u8) -> Result<Layout, Fault> {
        let expected = self.under(stated.unwrap_or(usual));
        // Commas are common in text, but tabs in a .tsv file are there on purpose.
        let settled = stated.is_some() || (usual == b'\t' && expected.columns > 1);
        let detected = if settled { None } else { self.best_table()? };
        let layout = detected.unwrap_or(expected);
        match layout.rival_line {
            Some(rival) => Err(two_headers(rival, layout.header_line)),
            None => Ok(layout),
        }
    }

    /// The most regular table that a delimiter gives, if any gives several columns.
    fn best_table(&self) -> Result<Option<Layout>, Fault> {
        let mut tables = Vec::from(DELIMITERS.map(|delimiter| self.under(delimiter)));
        tables.retain(|table| table.columns > 1);
        let rank =
            |table: &Layout| (Reverse(table.regularity), table.header_line, Reverse(table.columns));
        tables.sort_by_key(rank);
        if let [best, next, ..] = tables.as_slice() {
            if rank(best) == rank(next) {
                let [a, b] = [best, next].map(|table| table.delimiter.escape_ascii());
                let cause = format!("the columns could be separated by `{a}` or by `{b}`");
                let hint = "set `defaults.data_source.delimiter`";
                return Err(Fault::new(best.header_line, cause, hint));
            }
            // What is a title under one delimiter may be the header under another.
            let is_rival = |table: &Layout| table.starts_with_names && table.regularity > 50;
            if best.header_line > self.line && tables.iter().any(is_rival) {
                return Err(two_headers(self.line, best.header_line));
            }
        }
        Ok(tables.into_iter().next())
    }

    fn under(&self, delimiter: u8) -> Layout {
        // Faults are left for the real reading to report; the sample may end in the middle of a row.
        let text = String::from_utf8_lossy(self.text);
        let rows: Vec<Row> = Rows::new(text.as_bytes(), self.line, delimiter, Damage::Kept)
            .take(SAMPLE_ROWS)
            .flatten()
            .collect();
        let placement =
            if self.starts_at_header { Placement::Found(0..1) } else { find_header(&rows) };
        let (header, rival_line) = match placement {
            Placement::Found(header) => (header, None),
            Placement::Unclear { first, rival } => (rival..rival + 1, Some(rows[first].line)),
        };
        let header_rows = rows.get(header.clone()).unwrap_or_default();
        let columns = header_rows.iter().map(Row::extent).max().unwrap_or(0);
        let cells = header_rows.last().map_or(0, |row| row.cells.len());
        let table = &rows[header.start..];
        let is_regular = |row: &&Row| row.cells.len() >= columns && row.extent() <= cells;
        let is_clean = |row: &Row| has_distinct_names(row) && !is_spaced(row);
        Layout {
            delimiter,
            header_line: if header.start == 0 { self.line } else { table[0].line },
            header_rows: header.len(),
            columns: if columns == 1 && cells > 1 { cells } else { columns },
            regularity: table.iter().filter(is_regular).count() * 100 / table.len().max(1),
            rival_line,
            starts_with_names: header.start == 0 && rows.first().is_some_and(is_clean),
        }
    }
}
