//! Recognises a title, comments or notes above a table's header.
//!
//! In each function, `rows[top]` is the row that may be the header, or the first of its two rows.

use super::evidence::{HeaderEvidence, has_common_column_names, header_evidence};
use super::groups::last_header_row;
use crate::input::table::text_row::TextRow;

/// Whether `rows[top]` is shaped like a header, and the rows above it like a title or notes. The
/// row with the column names must also pass `is_candidate`.
pub(super) fn follows_title(
    rows: &[TextRow],
    top: usize,
    is_candidate: fn(&TextRow) -> bool,
) -> bool {
    let above = &rows[..top];
    let is_set_apart = is_set_apart(rows, top);
    if !is_set_apart && !above.iter().all(|row| row.has_single_value() || row.is_comment()) {
        return false;
    }
    let header_index = last_header_row(rows, top);
    let header = &rows[header_index];
    let width = header.used_width().max(rows[top].used_width());
    if !is_candidate(header) || !fits_rows(width, &rows[header_index + 1..]) {
        return false;
    }
    let has_notes_above_gap = is_set_apart && above.iter().all(|row| row.used_width() <= width);
    has_notes_above_gap || above.iter().all(|row| is_title_line(row, rows, header_index))
}

/// Whether an empty line sets `rows[top]` apart from the rows above it. In a file with an empty
/// line after every row, it does not.
pub(super) fn is_set_apart(rows: &[TextRow], top: usize) -> bool {
    rows[top].follows_empty_row && !rows[top + 1..].iter().all(|row| row.follows_empty_row)
}

/// Whether a header of `width` columns fits the rows below it: most have that many cells, and the
/// median row uses no more.
fn fits_rows(width: usize, below: &[TextRow]) -> bool {
    let wide_rows = below.iter().filter(|row| row.cells.len() >= width).count();
    wide_rows * 2 > below.len() && width >= median_used_width(below)
}

fn median_used_width(rows: &[TextRow]) -> usize {
    let mut widths: Vec<usize> = rows.iter().map(TextRow::used_width).collect();
    widths.sort_unstable();
    widths.get(widths.len() / 2).copied().unwrap_or(0)
}

/// Whether `row` is a comment or a line of a title above the header `rows[header_index]`.
fn is_title_line(row: &TextRow, rows: &[TextRow], header_index: usize) -> bool {
    if row.is_comment() {
        return true;
    }
    if !row.has_single_value() {
        return false;
    }
    let header = &rows[header_index];
    // A spreadsheet pads a title with empty cells to the table's width.
    if row.cells.len() == header.cells.len() {
        return true;
    }
    // One bare word is probably not a title, but the name of a lone column whose text contains
    // delimiters. So is any line above a supposed header that has spaces after its delimiters, as a
    // sentence does.
    let is_phrase = row.cells[0].trim().contains(' ');
    let header_may_be_sentence =
        header.has_leading_space() && header_evidence(rows, header_index) != HeaderEvidence::Strong;
    let is_table_regular =
        rows[header_index + 1..].iter().all(|below| below.cells.len() == header.cells.len());
    is_phrase && !header_may_be_sentence && is_table_regular
}

/// Whether the rows above `rows[top]` are a title by their shape alone, for tables in which the
/// values do not show which row is the header.
pub(super) fn is_title_by_shape(rows: &[TextRow], top: usize) -> bool {
    let first = &rows[0];
    let above = &rows[..top];
    let header = &rows[top];
    if above.iter().all(TextRow::is_comment) {
        return true;
    }
    let column_count = header.filled_count();
    let is_prose = |cell: &str| cell.starts_with(char::is_lowercase) && cell.contains(' ');
    let header_may_be_sentence = header.has_leading_space() || header.filled_cells().any(is_prose);
    let has_full_row_above = above.iter().any(|row| row.filled_count() >= column_count);
    if !first.has_single_value() || header_may_be_sentence || has_full_row_above {
        return false;
    }
    let is_padded = first.cells.len() == header.cells.len();
    if is_padded {
        // One word may be the only name in a header whose other columns have none.
        header.follows_empty_row || (column_count > 2 && first.has_phrase())
    } else {
        header.follows_empty_row
            && top == 1
            && first.has_phrase()
            && !has_common_column_names(first)
    }
}
