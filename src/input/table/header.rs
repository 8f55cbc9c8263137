//! The names of a table's columns, in delimited text or in a sheet.

use serde_json::{Map, Value};

use super::body::DataRow;
use super::cell::{as_text, is_empty};
use super::header_search::replaces;
use super::names::DistinctNames;
use super::rows::{Row, is_blank, unpadded};
use crate::input::Fault;
use crate::input::limits::MAX_ROW_BYTES;

/// The field that names a row's sheet, when several are read.
pub(crate) const SHEET_FIELD: &str = "_sheet";

/// What a file's header says about one column.
#[derive(Clone)]
pub(super) enum Label {
    Written(String),
    /// The column has no name of its own, but lies in a merged cell with this text.
    Merged(String),
    Missing,
}

/// A row of the header.
pub(super) struct HeaderRow {
    own: Row,
    /// For each column, the text of the cell or of the merged cell that covers it.
    shown: Vec<String>,
    has_merged_cells: bool,
}

impl HeaderRow {
    pub(super) fn of_text(own: Row) -> Self {
        let shown = own.cells.iter().map(|cell| unpadded(cell)).collect();
        Self { own, shown, has_merged_cells: false }
    }

    pub(super) fn of_sheet(row: &DataRow, width: usize) -> Result<Self, Fault> {
        let mut header = Self::of_text(row.as_text(width));
        let mut bytes = 0;
        for (column, merged) in row.merged_columns(width) {
            header.has_merged_cells = true;
            if header.shown[column].is_empty() {
                header.shown[column] = unpadded(&as_text(&merged.value));
                bytes += header.shown[column].len();
            }
            if bytes > MAX_ROW_BYTES {
                return Err(Fault::oversized(row.line, "shorten its merged cells"));
            }
        }
        Ok(header)
    }

    /// Where no merged cell shows how far a group reaches, it reaches up to the next one.
    fn spread_groups(&mut self) -> Result<(), Fault> {
        let mut bytes = 0;
        for column in 1..self.shown.len() {
            if !self.has_merged_cells && self.shown[column].is_empty() {
                self.shown[column] = self.shown[column - 1].clone();
                bytes += self.shown[column].len();
            }
            if bytes > MAX_ROW_BYTES {
                return Err(Fault::oversized(self.own.line, "shorten its cells"));
            }
        }
        Ok(())
    }
}

/// The label of each column. The rows of a header are joined, as in `Sales Q1`, unless the last one
/// is enough by itself.
pub(super) fn labels(mut rows: Vec<HeaderRow>) -> Result<Vec<Label>, Fault> {
    let Some(last) = rows.pop() else { return Ok(Vec::new()) };
    if rows.iter().all(|upper| replaces(&last.own, &upper.own)) {
        rows.clear();
    }
    for upper in &mut rows {
        upper.spread_groups()?;
    }
    rows.push(last);
    let width = rows.iter().map(|row| row.shown.len()).max().unwrap_or(0);
    let label = |column: usize| {
        let shown = rows.iter().filter_map(|row| row.shown.get(column));
        let mut parts: Vec<&str> = shown.map(String::as_str).collect();
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        let mut own = rows.iter().filter_map(|row| row.own.cells.get(column));
        if parts.is_empty() {
            Label::Missing
        } else if own.any(|cell| !is_blank(cell)) {
            Label::Written(parts.join(" "))
        } else {
            Label::Merged(parts.join(" "))
        }
    };
    Ok((0..width).map(label).collect())
}

/// The error for a table with no row at or below the line that the user named, if any.
pub(super) fn missing(stated: Option<u64>) -> Fault {
    stated.map_or_else(Fault::empty, |line| {
        let cause = "the file has no column names from this line on";
        Fault::new(line, cause, "correct `defaults.data_source.header_row`")
    })
}

struct Column {
    name: String,
    /// If false, a row has this field only if it has a value for it.
    is_in_every_row: bool,
}

/// Turns the cells of a row into fields.
pub(super) struct Header {
    columns: Vec<Column>,
    /// The number of columns up to the last that is in every row.
    least_width: usize,
    names: DistinctNames,
    /// The value of `SHEET_FIELD`, if rows have it.
    sheet: Option<String>,
}

impl Header {
    /// `sample` is the first rows below the header, which show the unnamed columns that are in use.
    pub(super) fn new(labels: &[Label], sample: &[&DataRow], sheet: Option<&str>) -> Self {
        let written = labels.iter().filter_map(|label| match label {
            Label::Written(name) => Some(name.as_str()),
            Label::Merged(_) | Label::Missing => None,
        });
        let mut header = Self {
            columns: Vec::new(),
            least_width: 0,
            names: DistinctNames::new(written),
            sheet: sheet.map(str::to_owned),
        };
        if sheet.is_some() {
            header.names.for_written(SHEET_FIELD);
        }
        let width = sample.iter().map(|row| row.cells.len()).fold(labels.len(), usize::max);
        for column in 0..width {
            let has_value = |row: &&DataRow| row.cells.get(column).is_some_and(|c| !is_empty(c));
            header.add(labels.get(column).unwrap_or(&Label::Missing), sample.iter().any(has_value));
        }
        header
    }

    fn add(&mut self, label: &Label, has_values: bool) {
        let number = self.columns.len() + 1;
        let (name, is_in_every_row) = match label {
            Label::Written(name) => (self.names.for_written(name), true),
            Label::Merged(name) => (self.names.for_unnamed(name), has_values),
            // Data frames write their index first, under no name.
            Label::Missing if number == 1 => (String::new(), false),
            Label::Missing => (self.names.for_unnamed(&format!("column_{number}")), has_values),
        };
        if is_in_every_row {
            self.least_width = number;
        }
        self.columns.push(Column { name, is_in_every_row });
    }

    pub(super) fn record(
        &mut self,
        mut row: DataRow,
        empty_cell: &Value,
    ) -> Result<Map<String, Value>, Fault> {
        let merged_width = row.merged.last().map_or(0, |merged| merged.columns.start() + 1);
        let width = row.cells.len().max(self.least_width).max(merged_width);
        while self.columns.len() < width {
            self.add(&Label::Missing, false);
        }
        let mut cells = std::mem::take(&mut row.cells);
        cells.resize(width, empty_cell.clone());
        let mut bytes = 0;
        let is_section_title = row.merged.len() == 1
            && cells.iter().filter(|cell| !is_empty(cell)).count() == 1
            && row.merged.iter().all(|merged| !is_empty(&cells[*merged.columns.start()]));
        for (column, merged) in row.merged_columns(width) {
            // A section's title, or a cell that is merged across unnamed columns, is only wide.
            let is_field = column == *merged.columns.start()
                || self.columns[column].is_in_every_row && !is_section_title;
            if is_field && cells[column].is_null() {
                cells[column] = Value::clone(&merged.value);
                bytes += merged.value.as_str().map_or(0, str::len);
            }
            if bytes > MAX_ROW_BYTES {
                return Err(Fault::oversized(row.line, "shorten its merged cells"));
            }
        }
        let mut record = Map::new();
        for (column, cell) in self.columns.iter().zip(cells) {
            if column.is_in_every_row || !is_empty(&cell) {
                record.insert(column.name.clone(), cell);
            }
        }
        if let Some(sheet) = &self.sheet {
            record.insert(SHEET_FIELD.to_owned(), sheet.as_str().into());
        }
        Ok(record)
    }
}
