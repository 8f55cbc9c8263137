//! Recognises rows of totals and subtotals.
//!
//! A label alone proves nothing, since a company may be called Total. The row's numbers must also
//! add up the rows above it.

use serde_json::Value;

use super::body::{DataRow, Summary};
use super::cell::{Amount, is_dash, is_empty};

/// Words for a total that could also be the name of something.
const WORDS: [&str; 12] = [
    "total", "sum", "overall", "gesamt", "summe", "somme", "suma", "soma", "totale", "totaal",
    "summa", "razem",
];
/// Labels that nothing but a total has.
const LABELS: [&str; 24] = [
    "totals",
    "grand total",
    "subtotal",
    "sub-total",
    "sub total",
    "gesamtsumme",
    "gesamtergebnis",
    "zwischensumme",
    "insgesamt",
    "totaux",
    "total général",
    "sous-total",
    "total general",
    "total geral",
    "итого",
    "всего",
    "合計",
    "合计",
    "总计",
    "総計",
    "小計",
    "小计",
    "합계",
    "총계",
];
const LONGEST_LABEL: usize = 80;
/// A label is looked for in this many of a row's values.
const MOST_LEADING_CELLS: usize = 3;
/// A sum with this many significant digits is not equalled by chance.
const CONVINCING_DIGITS: usize = 3;

/// What a row is called.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TotalLabel {
    /// `Grand total`, or `Total:`.
    Certain,
    /// `Total`.
    Word,
    /// `North Total`, but also `Total Energies`.
    Phrase,
    /// The row has no label, and starts with an empty cell.
    Absent,
}

/// A row that has a total's label, or no label and only numbers.
struct Candidate {
    label: TotalLabel,
    /// The numbers after the label, by column.
    numbers: Vec<(usize, Amount)>,
    /// The columns in which it holds text, or a value before the label, as a record would.
    other_columns: Vec<usize>,
}

/// The sums of the records so far.
#[derive(Default)]
pub(super) struct Totals {
    table: Sums,
    /// Those of the records since the last total.
    group: Sums,
    /// The line and the numbers of the first row, if it is labelled as a total.
    leading: Option<(u64, Vec<(usize, Amount)>)>,
    /// For each column, the value that all records have in it, such as a currency, or else null.
    shared_values: Vec<Value>,
}

#[derive(Default)]
struct Sums {
    rows: usize,
    /// The number of cells in the latest row.
    latest_width: usize,
    columns: Vec<ColumnSum>,
}

#[derive(Clone, Copy, Default)]
struct ColumnSum {
    sum: Amount,
    /// How many of its cells are numbers other than zero.
    terms: usize,
    /// How many of its cells hold anything.
    filled: usize,
}

/// How the numbers of a row compare with the sums above it.
#[derive(Default)]
struct Comparison {
    /// The number of cells that are their column's sum, and not zero.
    equal: usize,
    different: usize,
    /// An equal sum has several terms.
    has_several_terms: bool,
    /// An equal sum has enough digits to rule out chance.
    is_convincing: bool,
    /// The row leaves a column empty that every row above it fills.
    has_gap: bool,
}

impl Totals {
    /// Judges each row of a table in turn. `next` is the row below it.
    pub(super) fn judge(&mut self, row: &DataRow, next: Option<&DataRow>) -> Summary {
        let Some(candidate) = Candidate::of(row) else {
            self.add(row);
            return Summary::No;
        };
        let Candidate { label, numbers, other_columns } = candidate;
        let has_other_values = !other_columns.is_empty();
        if self.table.rows == 0 {
            self.leading = (label != TotalLabel::Absent).then_some((row.line, numbers));
            self.add(row);
            return Summary::No;
        }
        let comparisons = [&self.group, &self.table].map(|sums| sums.compare(row, &numbers));
        let ends_block = ends_block(row, next);
        let adds_up = comparisons.iter().any(Comparison::adds_up);
        let shows_total = comparisons.iter().any(|sums| sums.shows_total(label, ends_block));
        let is_plain = if has_other_values {
            let is_shared =
                |&column: &usize| self.shared_values.get(column) == row.cells.get(column);
            let is_exact = |sums: &Comparison| sums.adds_up() && sums.is_beyond_chance();
            let repeats_others =
                other_columns.iter().all(is_shared) && comparisons.iter().any(is_exact);
            label == TotalLabel::Certain && adds_up || repeats_others || row.has_sum_formula
        } else {
            shows_total || row.has_sum_formula
        };
        if is_plain || shows_total || adds_up && !has_other_values && label != TotalLabel::Absent {
            self.group = Sums::default();
            return if is_plain { Summary::Plainly } else { Summary::Perhaps };
        }
        self.add(row);
        let is_labelled = matches!(label, TotalLabel::Certain | TotalLabel::Word);
        if is_labelled && ends_block && !has_other_values && !numbers.is_empty() {
            Summary::Perhaps
        } else {
            Summary::No
        }
    }

    /// The line of the first row, if it adds up all the others. That shows only at the table's end,
    /// when the row is a record already.
    pub(super) fn leading_total(&self) -> Option<u64> {
        let (line, numbers) = self.leading.as_ref()?;
        // The sums include the first row.
        let is_sum = |&(column, amount): &(usize, Amount)| {
            let all = &self.table.columns[column];
            let doubled = Amount {
                with_decimal_point: 2.0 * amount.with_decimal_point,
                with_decimal_comma: 2.0 * amount.with_decimal_comma,
            };
            all.terms > 2 && all.equal_reading(doubled).is_some()
        };
        numbers.iter().any(is_sum).then_some(*line)
    }

    fn add(&mut self, row: &DataRow) {
        if self.table.rows == 0 {
            self.shared_values.clone_from(&row.cells);
        }
        self.shared_values.truncate(row.cells.len());
        for (shared, cell) in self.shared_values.iter_mut().zip(&row.cells) {
            if shared != cell {
                *shared = Value::Null;
            }
        }
        for sums in [&mut self.table, &mut self.group] {
            sums.rows += 1;
            sums.latest_width = row.cells.len();
            sums.columns.resize(sums.columns.len().max(row.cells.len()), ColumnSum::default());
        }
        for (column, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !is_empty(cell)) {
            let amount = Amount::of(cell).unwrap_or_default();
            self.table.columns[column].add(amount);
            self.group.columns[column].add(amount);
        }
    }
}

impl ColumnSum {
    fn add(&mut self, amount: Amount) {
        self.sum.with_decimal_point += amount.with_decimal_point;
        self.sum.with_decimal_comma += amount.with_decimal_comma;
        self.terms += usize::from(amount != Amount::default());
        self.filled += 1;
    }

    /// The reading of `amount` that is this sum, give or take rounding.
    fn equal_reading(&self, amount: Amount) -> Option<f64> {
        let readings = [
            (amount.with_decimal_point, self.sum.with_decimal_point),
            (amount.with_decimal_comma, self.sum.with_decimal_comma),
        ];
        let is_equal = |(stated, sum): &(f64, f64)| {
            let rounding = (stated.abs() * 1e-4).min(1.0) + stated.abs() * 1e-12;
            (stated - sum).abs() <= rounding
        };
        readings.into_iter().find(is_equal).map(|(stated, _)| stated)
    }
}

impl Sums {
    fn compare(&self, row: &DataRow, numbers: &[(usize, Amount)]) -> Comparison {
        let mut comparison = Comparison::default();
        for &(column, amount) in numbers {
            let above = self.columns.get(column).copied().unwrap_or_default();
            let counts_rows = above.terms == 0 && amount.with_decimal_point == self.rows as f64;
            match above.equal_reading(amount) {
                Some(0.0) => {}
                Some(sum) => {
                    comparison.equal += 1;
                    comparison.has_several_terms |= above.terms > 1;
                    comparison.is_convincing |= significant_digits(sum) >= CONVINCING_DIGITS;
                }
                None if counts_rows => {}
                None => comparison.different += 1,
            }
        }
        comparison.has_gap =
            self.columns[..self.latest_width].iter().enumerate().any(|(column, above)| {
                above.filled == self.rows && row.cells.get(column).is_none_or(holds_nothing)
            });
        comparison
    }
}

impl Comparison {
    fn adds_up(&self) -> bool {
        self.equal > 0 && self.different == 0
    }

    fn is_beyond_chance(&self) -> bool {
        self.has_several_terms
            && (self.is_convincing || self.equal > 1 && self.equal > self.different)
    }

    /// The less a label says, the more the numbers must. Numbers that differ may be averages.
    fn shows_total(&self, label: TotalLabel, ends_block: bool) -> bool {
        let is_beyond_chance = self.is_beyond_chance();
        match label {
            TotalLabel::Certain => self.equal > 0,
            TotalLabel::Word => {
                let is_placed_like_one = self.has_gap || ends_block && self.has_several_terms;
                is_beyond_chance || self.adds_up() && is_placed_like_one
            }
            TotalLabel::Phrase => {
                let is_placed_like_one = self.has_gap && self.has_several_terms;
                self.adds_up() && (is_beyond_chance || is_placed_like_one)
            }
            TotalLabel::Absent => self.adds_up() && is_beyond_chance && self.has_gap && ends_block,
        }
    }
}

impl Candidate {
    fn of(row: &DataRow) -> Option<Self> {
        let filled = || row.cells.iter().enumerate().filter(|(_, cell)| !holds_nothing(cell));
        let written = filled()
            .take(MOST_LEADING_CELLS)
            .enumerate()
            .find_map(|(before, (_, cell))| Some((before, label(cell.as_str()?)?)));
        let rest = filled().skip(written.map_or(0, |(before, _)| before + 1));
        let Some((before, label)) = written else {
            // A record whose label is merged down from the row above only seems to have none.
            let is_merged = !row.merged.is_empty() && !row.has_sum_formula;
            if is_merged || !row.cells.first().is_some_and(holds_nothing) {
                return None;
            }
            let numbers = rest.map(|(column, cell)| Some((column, Amount::of(cell)?)));
            let numbers = numbers.collect::<Option<_>>()?;
            return Some(Self { label: TotalLabel::Absent, numbers, other_columns: Vec::new() });
        };
        let other_columns = filled().take(before).map(|(column, _)| column).collect();
        let mut candidate = Self { label, numbers: Vec::new(), other_columns };
        for (column, cell) in rest {
            match Amount::of(cell) {
                Some(amount) => candidate.numbers.push((column, amount)),
                None => candidate.other_columns.push(column),
            }
        }
        Some(candidate)
    }
}

fn label(text: &str) -> Option<TotalLabel> {
    if text.len() > LONGEST_LABEL {
        return None;
    }
    let text = text.trim().to_lowercase();
    let bare = text.trim_matches([':', '：', '*', ' ']);
    let is_listed = |word: &str| WORDS.contains(&word) || LABELS.contains(&word);
    let mut words = bare.split_whitespace().map(|word| word.trim_end_matches([':', ',']));
    if LABELS.contains(&bare) || WORDS.contains(&bare) && text.ends_with(':') {
        Some(TotalLabel::Certain)
    } else if WORDS.contains(&bare) {
        Some(TotalLabel::Word)
    } else if words.next().is_some_and(is_listed) || words.next_back().is_some_and(is_listed) {
        Some(TotalLabel::Phrase)
    } else {
        None
    }
}

/// Whether no record follows the row directly: the table ends, or a gap, a note or a total comes.
fn ends_block(row: &DataRow, next: Option<&DataRow>) -> bool {
    let Some(next) = next else { return true };
    let mut filled = next.cells.iter().filter(|cell| !is_empty(cell));
    let first = filled.next().and_then(Value::as_str).unwrap_or_default();
    let is_note =
        filled.next().is_none() && (first.contains(':') || first.split_whitespace().count() > 2);
    next.after_gap && !row.after_gap || is_note || label(first) == Some(TotalLabel::Certain)
}

fn holds_nothing(cell: &Value) -> bool {
    is_empty(cell) || cell.as_str().is_some_and(is_dash)
}

fn significant_digits(number: f64) -> usize {
    let scientific = format!("{:.11e}", number.abs());
    let mantissa = scientific.split('e').next().unwrap_or_default();
    mantissa.replace('.', "").trim_end_matches('0').len()
}
