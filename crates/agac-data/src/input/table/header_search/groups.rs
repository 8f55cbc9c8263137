//! Recognises a header of two rows, in which group names stand above the column names:
//!
//! ```text
//! Region, Sales,   , Costs,
//!       , Q1,    Q2, Q1,    Q2
//! ```
//!
//! Here `upper` is the row of group names, `top` is its index, and `lower` is the row below it.

use super::evidence::{HeaderEvidence, has_common_column_names, header_evidence};
use super::placement::HeaderPlacement;
use crate::input::table::text_row::TextRow;

/// Returns the header, if `rows[top]` holds or may hold group names for the column names below it.
pub(super) fn find_grouped_header(rows: &[TextRow], top: usize) -> Option<HeaderPlacement> {
    let [upper, lower, data @ ..] = &rows[top..] else { return None };
    if !has_groups(rows, top) {
        return None;
    }
    // A survey's export lists the choices below each question, and leaves the cell below the id
    // column's name empty.
    let lists_survey_choices =
        lower.has_names() && !lower.is_filled(0) && data.iter().all(|row| row.is_filled(0));
    match header_evidence(rows, top + 1) {
        HeaderEvidence::Strong if !may_be_record(upper, lower) => {
            let row_count = if has_index_name(rows, top) { 3 } else { 2 };
            Some(HeaderPlacement::Found(top..top + row_count))
        }
        HeaderEvidence::Data | HeaderEvidence::Inconclusive if !lists_survey_choices => None,
        _ => Some(HeaderPlacement::Ambiguous { first: top, rival: top + 1 }),
    }
}

/// Returns `top + 1` if that row clearly holds the column names for groups in `rows[top]`, and
/// otherwise `top`.
pub(super) fn last_header_row(rows: &[TextRow], top: usize) -> usize {
    let has_names_below =
        has_groups(rows, top) && header_evidence(rows, top + 1) == HeaderEvidence::Strong;
    if has_names_below { top + 1 } else { top }
}

/// Whether a name in `rows[top]` stretches over several cells of the next row, because the cell to
/// its right is empty or repeats it.
fn has_groups(rows: &[TextRow], top: usize) -> bool {
    let [upper, lower, _, ..] = &rows[top..] else { return false };
    let may_be_title = upper.has_single_value() && !has_index_name(rows, top);
    if may_be_title || lower.follows_empty_row || lower.used_width() > upper.cells.len() {
        return false;
    }
    let first_group_column = upper.filled_columns().next().unwrap_or(0);
    let continues_group =
        |column: usize| !upper.is_filled(column) || upper.cells[column] == upper.cells[column - 1];
    lower.filled_columns().filter(|&column| column > first_group_column).any(continues_group)
}

/// Whether the two-row header at `top` has a third row, with only the name of a data frame's index.
fn has_index_name(rows: &[TextRow], top: usize) -> bool {
    let [upper, _, third, data @ ..] = &rows[top..] else { return false };
    !upper.is_filled(0)
        && third.used_width() == 1
        && !data.is_empty()
        && !data.iter().any(TextRow::has_single_value)
}

/// Whether `lower` may be the first record below a one-row header with repeated or missing names.
fn may_be_record(upper: &TextRow, lower: &TextRow) -> bool {
    if has_common_column_names(lower) {
        return false;
    }
    let would_drop_usual_names = has_common_column_names(upper) && lower.supersedes(upper);
    // A data frame's header starts with the empty cell above its index.
    let renamed_count = if upper.is_filled(0) { count_renamed_columns(upper, lower) } else { 0 };
    would_drop_usual_names
        || renamed_count > 1
        || (renamed_count == 1 && !lower.has_distinct_cells())
}

/// Counts the names in `upper` that cover only one column and have different text below them. Such
/// names are rare in a real two-row header.
fn count_renamed_columns(upper: &TextRow, lower: &TextRow) -> usize {
    let heads_one_column = |&column: &usize| {
        let name = &upper.cells[column];
        let starts_here = column == 0 || upper.cells[column - 1] != *name;
        let is_last_column = column + 1 >= lower.used_width();
        let has_other_name_next = upper.is_filled(column + 1) && upper.cells[column + 1] != *name;
        starts_here && (is_last_column || has_other_name_next)
    };
    let is_renamed =
        |&column: &usize| lower.is_filled(column) && lower.cells[column] != upper.cells[column];
    upper.filled_columns().filter(heads_one_column).filter(is_renamed).count()
}
