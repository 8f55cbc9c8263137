//! Recognises a row of units directly below the header.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value;

use super::body::{DataRow, SummaryRowMatch};
use super::cell::{CURRENCY_SIGNS, CellKind, cell_text, is_dash, is_empty};

const UNITS: &str = "\
    % ‰ # percent pct ppm ppb count pcs pieces qty units points years year yr yrs months weeks \
    days day d h hr hrs hours min mins minutes s sec secs seconds ms µs μs us ns \
    mm cm m km µm μm um nm in inch inches ft yd mi miles meters metres ha acres sqft sqm \
    mg µg μg ug g kg t oz lb lbs grams tons tonnes ml cl dl l gal liters litres mol mmol \
    c f k ° °c °f ℃ ℉ deg degc degf degrees rad pa hpa kpa mpa bar mbar psi mmhg n kn \
    j kj mj cal kcal w kw mw gw wh kwh mwh gwh v mv kv a ma mah ohm ω hz khz mhz ghz rpm bpm \
    db lux mph kph kmh mpg knots b kb mb gb tb bytes px thousands millions \
    usd eur gbp jpy cny chf cad aud nzd inr brl mxn sek nok dkk pln czk krw zar cents dollars euros \
    utc date yyyy-mm-dd dd/mm/yyyy mm/dd/yyyy dd.mm.yyyy hh:mm hh:mm:ss";
/// What a row of units may be called in its first cell.
const UNIT_ROW_LABELS: [&str; 7] =
    ["unit", "units", "einheit", "unité", "unités", "unidad", "unidades"];
const MAX_UNIT_BYTES: usize = 12;

/// Whether the text is a known unit, or is made of such, as `km/h`, `m²` and `[kg]` are.
pub(super) fn is_unit(text: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| UNITS.split_whitespace().collect());
    if text.len() > 2 * MAX_UNIT_BYTES {
        return false;
    }
    let text = strip_brackets(text).unwrap_or(text).trim().to_lowercase();
    let is_listed = |part: &str| {
        let is_currency = !part.is_empty() && part.trim_start_matches(CURRENCY_SIGNS).is_empty();
        is_currency || KNOWN.contains(part)
    };
    let is_factor = |part: &str| {
        let base = part.strip_suffix(['2', '3', '²', '³']).unwrap_or(part);
        is_listed(base.trim_end_matches(['^', '.']))
    };
    is_listed(&text) || text.split(['/', '·', ' ']).all(is_factor)
}

fn strip_brackets(text: &str) -> Option<&str> {
    text.strip_prefix(['(', '['])?.strip_suffix([')', ']'])
}

/// Judges the first row of a table. Units stand above numbers, and have no text beside them that
/// could name a record.
pub(super) fn classify_row(row: &DataRow, below: &[&DataRow]) -> SummaryRowMatch {
    // A lone value in the first column may be a record's name.
    if row.cells.iter().skip(1).all(is_empty) {
        return SummaryRowMatch::No;
    }
    let mut known = 0;
    let mut unknown = 0;
    let mut doubtful = 0;
    let mut dashes = 0;
    let mut is_labelled = false;
    let filled = row.cells.iter().enumerate().filter(|(_, cell)| !is_empty(cell));
    for (position, (column, cell)) in filled.enumerate() {
        let Value::String(text) = cell else { return SummaryRowMatch::No };
        let text = text.trim();
        let label = text.trim_end_matches(':').to_lowercase();
        if is_dash(text) {
            dashes += usize::from(is_numeric_column(below, column));
        } else if position == 0 && UNIT_ROW_LABELS.contains(&label.as_str()) {
            is_labelled = true;
        } else if !is_numeric_column(below, column) || CellKind::classify(text) == CellKind::Missing
        {
            return SummaryRowMatch::No;
        } else if text.len() == 1 && text.starts_with(char::is_uppercase) && is_unit(text) {
            // It may as well be a grade or a size.
            doubtful += 1;
        } else if is_unit(text) {
            known += 1;
        } else if text.len() > MAX_UNIT_BYTES || text.contains(|c: char| c.is_ascii_digit()) {
            return SummaryRowMatch::No;
        } else if strip_brackets(text).is_some() {
            doubtful += 1;
        } else {
            unknown += 1;
        }
    }
    let has_only_dashes = dashes > 0 && doubtful + unknown == 0;
    let has_mostly_units = known > 0 && known + doubtful > unknown;
    if has_only_dashes || has_mostly_units || is_labelled && known + doubtful + unknown > 0 {
        SummaryRowMatch::Certain
    } else if doubtful + unknown > 0 {
        SummaryRowMatch::Possible
    } else {
        SummaryRowMatch::No
    }
}

/// Whether most values of the column are numbers, dates or times.
fn is_numeric_column(rows: &[&DataRow], column: usize) -> bool {
    let mut values = 0;
    let mut numbers = 0;
    for cell in rows.iter().filter_map(|row| row.cells.get(column)) {
        let kind = CellKind::classify(&cell_text(cell));
        values += usize::from(kind != CellKind::Missing);
        numbers += usize::from(matches!(
            kind,
            CellKind::Number | CellKind::Year | CellKind::SeparatedDigits
        ));
    }
    numbers * 2 > values
}
