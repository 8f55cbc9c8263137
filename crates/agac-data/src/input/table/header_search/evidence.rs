//! Estimates whether a table's row holds column names or as data, by comparing each of its cells
//! with the values below it.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::input::table::cell::CellKind;
use crate::input::table::text_row::TextRow;

/// Words that often name a column, or end its name. Only singular forms are listed, since a title
/// usually has the plural.
const COLUMN_WORDS: &str = "\
    account address age amount answer author body brand category city class code color colour \
    comment company content cost count country currency customer date day department description \
    email id item key label language link location message month name note number order owner \
    phone price priority product prompt qty quantity question rank rate rating region response \
    review role score size sku source state status street subject summary tag task team term text \
    time title topic town type unit url user value weight word year zip \
    client employee job member person student supplier vendor \
    adresse anzahl beschreibung betrag datum frage nachname nummer ort preis stadt vorname \
    montant nom numéro pays prix prénom texte ville \
    apellido cidade ciudad código descripción fecha nombre nome país precio preço texto";

/// A value counts as far longer than a cell if it has at least this many more words.
const MIN_EXTRA_WORDS: usize = 3;

/// How strongly a row looks like a header, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::input::table) enum HeaderEvidence {
    /// The row holds values like those below it.
    Data,
    /// There is no sign of names or of data, as in a table of plain words.
    Inconclusive,
    /// There are more signs of names than of data, but too few or too mixed for `Strong`.
    Weak,
    /// There are several signs of names, and none of data.
    Strong,
}

/// Compares `rows[index]` with the rows below it, column by column.
pub(in crate::input::table) fn header_evidence(rows: &[TextRow], index: usize) -> HeaderEvidence {
    let row = &rows[index];
    // Ignore copies of the row, since concatenated files repeat their header.
    let below: Vec<&TextRow> =
        rows[index + 1..].iter().filter(|other| other.cells != row.cells).collect();
    let style = RowStyle::from_row(row);
    let mut signs_of_names = 0;
    let mut signs_of_data = 0;
    for (column, cell) in row.cells.iter().enumerate() {
        let values = below.iter().filter_map(|other| other.cells.get(column));
        let values = ColumnSample::new(values);
        let cell = cell.trim();
        if values.resemble(cell) {
            signs_of_data += 1;
        } else {
            signs_of_names += usize::from(values.contrast_with(cell, &style));
            signs_of_names += usize::from(is_column_word(cell) && !values.has_column_word());
        }
    }
    match (signs_of_names, signs_of_data) {
        (0, 0) => HeaderEvidence::Inconclusive,
        _ if signs_of_data >= signs_of_names => HeaderEvidence::Data,
        (2.., 0) => HeaderEvidence::Strong,
        _ => HeaderEvidence::Weak,
    }
}

/// Whether most of the row's cells are usual names for columns.
pub(super) fn has_common_column_names(row: &TextRow) -> bool {
    row.filled_cells().filter(|cell| is_column_word(cell)).count() * 2 > row.filled_count()
}

/// Whether the text is one or two words that end in a usual name, as `name`, `Order ID` and
/// `unit_price` do.
fn is_column_word(text: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> =
        LazyLock::new(|| COLUMN_WORDS.split_whitespace().collect());
    let mut words = text.rsplit([' ', '_']);
    let last = words.next().unwrap_or_default();
    let has_at_most_two_words = words.nth(1).is_none();
    has_at_most_two_words && KNOWN.contains(last.to_lowercase().as_str())
}

/// Properties of a whole row.
struct RowStyle {
    is_lower_case: bool,
    /// Whether a cell starts with a space, as it does when a sentence is cut at a comma.
    has_leading_space: bool,
    /// Whether several cells are years or dates, as in a table with a column for each period.
    has_time_periods: bool,
}

impl RowStyle {
    fn from_row(row: &TextRow) -> Self {
        let is_period = |cell: &&str| {
            matches!(CellKind::classify(cell), CellKind::Year | CellKind::SeparatedDigits)
        };
        Self {
            is_lower_case: row.filled_cells().all(|cell| cell.starts_with(char::is_lowercase)),
            has_leading_space: row.has_leading_space(),
            has_time_periods: row.filled_cells().filter(is_period).count() > 1,
        }
    }
}

/// The values of one column, without the missing ones.
struct ColumnSample<'a>(Vec<(&'a str, CellKind)>);

impl<'a> ColumnSample<'a> {
    fn new(cells: impl Iterator<Item = &'a String>) -> Self {
        let values = cells.map(|cell| (cell.trim(), CellKind::classify(cell)));
        Self(values.filter(|(_, kind)| *kind != CellKind::Missing).collect())
    }

    fn are_mostly(&self, predicate: impl Fn(CellKind) -> bool) -> bool {
        self.0.iter().filter(|(_, kind)| predicate(*kind)).count() * 2 > self.0.len()
    }

    fn are_all(&self, predicate: impl Fn(&str) -> bool) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(text, _)| predicate(text))
    }

    fn has_column_word(&self) -> bool {
        self.0.iter().any(|(text, _)| is_column_word(text))
    }

    /// Whether `cell` could be one more of these values, and is unlikely to be a column name.
    fn resemble(&self, cell: &str) -> bool {
        match CellKind::classify(cell) {
            CellKind::Missing => false,
            CellKind::Number | CellKind::EmailOrUrl => true,
            CellKind::Words => self.0.iter().any(|(text, _)| *text == cell),
            cell_kind => self.are_mostly(|kind| kind == cell_kind),
        }
    }

    /// Whether `cell` is clearly of a different kind from these values.
    fn contrast_with(&self, cell: &str, style: &RowStyle) -> bool {
        match CellKind::classify(cell) {
            CellKind::Missing | CellKind::Number | CellKind::EmailOrUrl => false,
            CellKind::Year | CellKind::SeparatedDigits => {
                style.has_time_periods && self.are_mostly(|kind| kind == CellKind::Number)
            }
            CellKind::Code => {
                self.are_mostly(|kind| !matches!(kind, CellKind::Code | CellKind::Words))
            }
            CellKind::Words | CellKind::YesOrNo => {
                let words = |text: &str| text.split_whitespace().count();
                let is_far_longer = |text: &str| words(text) >= words(cell) + MIN_EXTRA_WORDS;
                let is_capitalised = |text: &str| text.starts_with(char::is_uppercase);
                let is_one_word = !style.has_leading_space && words(cell) == 1;
                self.are_mostly(|kind| kind != CellKind::Words)
                    || (is_one_word && self.are_all(is_far_longer))
                    || (style.is_lower_case && self.are_all(is_capitalised))
            }
        }
    }
}
