//! Recognises a table's rows of totals and subtotals, which are not records.
//!
//! A label alone proves nothing, since a company may be called Total. The row's numbers must also
//! be the sums of the rows above it, so the detector keeps a running sum of each column.

use serde_json::Value;

use super::cell::{CellNumber, is_dash, is_empty};
use super::data_row::DataRow;
use super::notes::SummaryRowMatch;
use super::total_labels::{TotalLabel, parse_total_label};

/// A label is looked for among this many of a row's first values.
const MAX_LABEL_SEARCH_CELLS: usize = 3;
/// A total may differ from the sum by this fraction of its value, but by no more than 1.0, since
/// the summed numbers are shown rounded.
const DISPLAY_ROUNDING: f64 = 1e-4;
/// A total may also differ by this further fraction, to allow for floating-point error.
const FLOAT_ROUNDING: f64 = 1e-12;
/// A sum with this many significant digits is unlikely to match by chance.
const MIN_SIGNIFICANT_DIGITS: usize = 3;

/// A row that has a total's label, or no label and only numbers.
struct TotalRowCandidate {
    label: TotalLabel,
    /// The numbers after the label, by column.
    numbers: Vec<(usize, CellNumber)>,
    /// The columns in which the row holds text, or a value before the label, as a record would.
    other_columns: Vec<usize>,
}

/// Judges the rows of one table in order, and keeps the sums of the records so far.
#[derive(Default)]
pub(super) struct TotalRowDetector {
    table_sums: ColumnSums,
    /// The sums of the records since the last total.
    group_sums: ColumnSums,
    /// The first row, if it is labelled as a total.
    leading_total: Option<LeadingTotal>,
    /// For each column, the value that all records have in it, such as a currency, or else null.
    shared_values: Vec<Value>,
}

struct LeadingTotal {
    line: u64,
    numbers: Vec<(usize, CellNumber)>,
}

#[derive(Default)]
struct ColumnSums {
    row_count: usize,
    /// The number of cells in the latest row.
    latest_width: usize,
    columns: Vec<ColumnSum>,
}

#[derive(Clone, Copy, Default)]
struct ColumnSum {
    sum: CellNumber,
    /// How many of its cells are numbers other than zero.
    nonzero_count: usize,
    /// How many of its cells hold anything.
    filled_count: usize,
}

/// How the numbers of a row compare with the sums above it.
#[derive(Default)]
struct SumComparison {
    /// The number of cells that are their column's sum, and not zero.
    equal_count: usize,
    different_count: usize,
    /// Whether a sum that the row equals has several terms.
    has_several_terms: bool,
    /// Whether a sum that the row equals has enough digits to rule out chance.
    has_enough_digits: bool,
    /// Whether the row leaves a column empty that every row above it fills.
    has_gap: bool,
}

impl TotalRowDetector {
    /// Judges each row of a table in turn. `next` is the row below it.
    pub(super) fn classify_row(
        &mut self,
        row: &DataRow,
        next: Option<&DataRow>,
    ) -> SummaryRowMatch {
        let Some(candidate) = TotalRowCandidate::from_row(row) else {
            self.add_row(row);
            return SummaryRowMatch::No;
        };
        let TotalRowCandidate { label, numbers, other_columns } = candidate;
        let has_other_values = !other_columns.is_empty();
        if self.table_sums.row_count == 0 {
            if label != TotalLabel::Absent {
                self.leading_total = Some(LeadingTotal { line: row.line, numbers });
            }
            self.add_row(row);
            return SummaryRowMatch::No;
        }
        let comparisons =
            [&self.group_sums, &self.table_sums].map(|sums| sums.compare(row, &numbers));
        let ends_block = ends_block(row, next);
        let adds_up = comparisons.iter().any(SumComparison::adds_up);
        let indicates_total =
            comparisons.iter().any(|sums| sums.indicates_total(label, ends_block));
        // A row that also holds text looks like a record, so stronger evidence is needed.
        let is_certain = if has_other_values {
            let is_shared =
                |&column: &usize| self.shared_values.get(column) == row.cells.get(column);
            let is_exact = |sums: &SumComparison| sums.adds_up() && sums.is_beyond_chance();
            let repeats_shared_values =
                other_columns.iter().all(is_shared) && comparisons.iter().any(is_exact);
            (label == TotalLabel::Certain && adds_up)
                || repeats_shared_values
                || row.has_sum_formula
        } else {
            indicates_total || row.has_sum_formula
        };
        let is_labelled_sum = adds_up && !has_other_values && label != TotalLabel::Absent;
        if is_certain || indicates_total || is_labelled_sum {
            self.group_sums = ColumnSums::default();
            return if is_certain { SummaryRowMatch::Certain } else { SummaryRowMatch::Possible };
        }
        self.add_row(row);
        // The numbers do not add up, but a row that is named and placed like a total still gets a
        // warning.
        let is_labelled = matches!(label, TotalLabel::Certain | TotalLabel::Word);
        if is_labelled && ends_block && !has_other_values && !numbers.is_empty() {
            SummaryRowMatch::Possible
        } else {
            SummaryRowMatch::No
        }
    }

    /// Returns the line of the first row, if it is the total of all the others. That is known only
    /// at the table's end, when the row has already been passed on as a record.
    pub(super) fn leading_total_line(&self) -> Option<u64> {
        let LeadingTotal { line, numbers } = self.leading_total.as_ref()?;
        // The sums include the first row, so they are twice a total that it states.
        let is_sum = |&(column, amount): &(usize, CellNumber)| {
            let column_sum = &self.table_sums.columns[column];
            let doubled = CellNumber {
                with_decimal_point: 2.0 * amount.with_decimal_point,
                with_decimal_comma: 2.0 * amount.with_decimal_comma,
            };
            column_sum.nonzero_count > 2 && column_sum.matching_value(doubled).is_some()
        };
        numbers.iter().any(is_sum).then_some(*line)
    }

    fn add_row(&mut self, row: &DataRow) {
        if self.table_sums.row_count == 0 {
            self.shared_values.clone_from(&row.cells);
        }
        self.shared_values.truncate(row.cells.len());
        for (shared, cell) in self.shared_values.iter_mut().zip(&row.cells) {
            if shared != cell {
                *shared = Value::Null;
            }
        }
        for sums in [&mut self.table_sums, &mut self.group_sums] {
            sums.row_count += 1;
            sums.latest_width = row.cells.len();
            sums.columns.resize(sums.columns.len().max(row.cells.len()), ColumnSum::default());
        }
        for (column, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !is_empty(cell)) {
            let amount = CellNumber::from_cell(cell).unwrap_or_default();
            self.table_sums.columns[column].add(amount);
            self.group_sums.columns[column].add(amount);
        }
    }
}

impl ColumnSum {
    fn add(&mut self, amount: CellNumber) {
        self.sum.with_decimal_point += amount.with_decimal_point;
        self.sum.with_decimal_comma += amount.with_decimal_comma;
        self.nonzero_count += usize::from(amount != CellNumber::default());
        self.filled_count += 1;
    }

    /// Returns the interpretation of `amount` that equals this sum, give or take rounding.
    fn matching_value(&self, amount: CellNumber) -> Option<f64> {
        let interpretations = [
            (amount.with_decimal_point, self.sum.with_decimal_point),
            (amount.with_decimal_comma, self.sum.with_decimal_comma),
        ];
        let is_equal = |(stated, sum): &(f64, f64)| {
            let rounding =
                (stated.abs() * DISPLAY_ROUNDING).min(1.0) + stated.abs() * FLOAT_ROUNDING;
            (stated - sum).abs() <= rounding
        };
        interpretations.into_iter().find(is_equal).map(|(stated, _)| stated)
    }
}

impl ColumnSums {
    fn compare(&self, row: &DataRow, numbers: &[(usize, CellNumber)]) -> SumComparison {
        let mut comparison = SumComparison::default();
        for &(column, amount) in numbers {
            let above = self.columns.get(column).copied().unwrap_or_default();
            let counts_rows =
                above.nonzero_count == 0 && amount.with_decimal_point == self.row_count as f64;
            match above.matching_value(amount) {
                Some(0.0) => {}
                Some(sum) => {
                    comparison.equal_count += 1;
                    comparison.has_several_terms |= above.nonzero_count > 1;
                    comparison.has_enough_digits |=
                        significant_digits(sum) >= MIN_SIGNIFICANT_DIGITS;
                }
                None if counts_rows => {}
                None => comparison.different_count += 1,
            }
        }
        comparison.has_gap =
            self.columns[..self.latest_width].iter().enumerate().any(|(column, above)| {
                above.filled_count == self.row_count
                    && row.cells.get(column).is_none_or(is_empty_or_dash)
            });
        comparison
    }
}

impl SumComparison {
    fn adds_up(&self) -> bool {
        self.equal_count > 0 && self.different_count == 0
    }

    /// Whether the equal sums are too unlikely to be a coincidence.
    fn is_beyond_chance(&self) -> bool {
        self.has_several_terms
            && (self.has_enough_digits
                || (self.equal_count > 1 && self.equal_count > self.different_count))
    }

    /// Whether the numbers make a row with this label a total. The weaker the label, the stronger
    /// the evidence from the numbers must be. Numbers that differ may be averages.
    fn indicates_total(&self, label: TotalLabel, ends_block: bool) -> bool {
        let is_beyond_chance = self.is_beyond_chance();
        match label {
            TotalLabel::Certain => self.equal_count > 0,
            TotalLabel::Word => {
                let is_placed_like_total = self.has_gap || (ends_block && self.has_several_terms);
                is_beyond_chance || (self.adds_up() && is_placed_like_total)
            }
            TotalLabel::Phrase => {
                let is_placed_like_total = self.has_gap && self.has_several_terms;
                self.adds_up() && (is_beyond_chance || is_placed_like_total)
            }
            TotalLabel::Absent => self.adds_up() && is_beyond_chance && self.has_gap && ends_block,
        }
    }
}

impl TotalRowCandidate {
    fn from_row(row: &DataRow) -> Option<Self> {
        let found = filled_cells(row)
            .take(MAX_LABEL_SEARCH_CELLS)
            .find_map(|(column, cell)| Some((column, parse_total_label(cell.as_str()?)?)));
        let Some((label_column, label)) = found else { return Self::from_unlabelled_row(row) };
        let mut candidate = Self { label, numbers: Vec::new(), other_columns: Vec::new() };
        for (column, cell) in filled_cells(row).filter(|&(column, _)| column != label_column) {
            match CellNumber::from_cell(cell) {
                Some(amount) if column > label_column => candidate.numbers.push((column, amount)),
                _ => candidate.other_columns.push(column),
            }
        }
        Some(candidate)
    }

    /// Accepts a row that starts with an empty cell and holds only numbers.
    fn from_unlabelled_row(row: &DataRow) -> Option<Self> {
        // A record whose label is merged down from the row above only seems to have no label.
        let is_merged = !row.merged_cells.is_empty() && !row.has_sum_formula;
        if is_merged || !row.cells.first().is_some_and(is_empty_or_dash) {
            return None;
        }
        let mut numbers = Vec::new();
        for (column, cell) in filled_cells(row) {
            numbers.push((column, CellNumber::from_cell(cell)?));
        }
        Some(Self { label: TotalLabel::Absent, numbers, other_columns: Vec::new() })
    }
}

/// Returns the cells that are neither empty nor a dash, each with its column.
fn filled_cells(row: &DataRow) -> impl Iterator<Item = (usize, &Value)> {
    row.cells.iter().enumerate().filter(|(_, cell)| !is_empty_or_dash(cell))
}

/// Whether no record follows the row directly: the table ends, or a gap, a note or a total comes.
fn ends_block(row: &DataRow, next: Option<&DataRow>) -> bool {
    let Some(next) = next else { return true };
    let mut filled = next.cells.iter().filter(|cell| !is_empty(cell));
    let first = filled.next().and_then(Value::as_str).unwrap_or_default();
    let is_note =
        filled.next().is_none() && (first.contains(':') || first.split_whitespace().count() > 2);
    let has_gap_below = next.follows_empty_row && !row.follows_empty_row;
    has_gap_below || is_note || parse_total_label(first) == Some(TotalLabel::Certain)
}

fn is_empty_or_dash(cell: &Value) -> bool {
    is_empty(cell) || cell.as_str().is_some_and(is_dash)
}

fn significant_digits(number: f64) -> usize {
    let scientific = format!("{:.11e}", number.abs());
    let mantissa = scientific.split('e').next().unwrap_or_default();
    mantissa.replace('.', "").trim_end_matches('0').len()
}
