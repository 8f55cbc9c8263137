//! Finds the header among a table's first rows.
//!
//! The first row is the header unless something shows that it is not. Two things can:
//!
//! 1. A later row is shaped like a header, and the rows above it like a title or notes.
//! 2. The row lacks names for columns that are in use, and a row below it has them.
//!
//! Where two rows are equally likely, the result is ambiguous, and the user must name the line.

use super::evidence::{HeaderEvidence, has_common_column_names, header_evidence};
use super::groups::{find_grouped_header, last_header_row};
use super::placement::HeaderPlacement;
use super::single_column::find_single_column_header;
use super::titles::{follows_title, is_title_by_shape};
use crate::input::table::cell::CellKind;
use crate::input::table::text_row::TextRow;

/// If a header lacks some names, this many rows below it are searched for a complete header.
const MAX_NOTE_ROWS: usize = 15;

/// Which of the first row and a later one is the header.
enum HeaderChoice {
    First,
    Later,
    Ambiguous,
}

/// Finds the header among `rows`, which are a table's first rows without the empty ones.
pub(in crate::input::table) fn find_header(rows: &[TextRow]) -> HeaderPlacement {
    if rows.iter().all(TextRow::has_single_value) {
        return find_single_column_header(rows);
    }
    let starts_with_group_names = last_header_row(rows, 0) > 0;
    if starts_with_group_names {
        return find_header_from(rows, 0);
    }
    // A row of plain, distinct names is a likelier header than one with years or repeats.
    for is_candidate in [TextRow::has_distinct_names, TextRow::has_unlabelled_values] {
        let Some(later) = (1..rows.len()).find(|&index| follows_title(rows, index, is_candidate))
        else {
            continue;
        };
        match choose_header_row(rows, later) {
            HeaderChoice::First => {}
            HeaderChoice::Later => return find_header_from(rows, later),
            HeaderChoice::Ambiguous => {
                // Both rows may be notes above a header that leaves no doubt.
                return match find_header_from(rows, 0) {
                    HeaderPlacement::Found(header) if header.start > later => {
                        HeaderPlacement::Found(header)
                    }
                    _ => HeaderPlacement::Ambiguous { first: 0, rival: later },
                };
            }
        }
    }
    find_header_from(rows, 0)
}

/// Decides between the first row and `rows[later]`, which is below what may be a title.
fn choose_header_row(rows: &[TextRow], later: usize) -> HeaderChoice {
    let first = &rows[0];
    let candidate_index = last_header_row(rows, later);
    let candidate = &rows[candidate_index];
    let evidence = header_evidence(rows, candidate_index);

    // A data frame leaves its first column without a name.
    let first_names_every_column =
        candidate.filled_columns().all(|column| column == 0 || first.is_filled(column));
    if first_names_every_column {
        return choose_against_full_first_row(rows, later, evidence);
    }

    let is_lone_value_above_gap = first.has_single_value() && rows[1].follows_empty_row;
    let first_has_usual_names = has_common_column_names(first) && !is_lone_value_above_gap;
    let between = &rows[1..later];
    let first_has_records = (first_has_usual_names && !between.is_empty())
        || has_records_below(first, between, candidate.filled_count());
    match evidence {
        HeaderEvidence::Data => HeaderChoice::First,
        HeaderEvidence::Inconclusive => {
            if first_has_records || (first_has_usual_names && !first.has_single_value()) {
                HeaderChoice::First
            } else if !first_has_usual_names && is_title_by_shape(rows, later) {
                HeaderChoice::Later
            } else {
                HeaderChoice::Ambiguous
            }
        }
        HeaderEvidence::Weak if first_has_usual_names || first_has_records => {
            HeaderChoice::Ambiguous
        }
        HeaderEvidence::Strong if first_has_records => HeaderChoice::Ambiguous,
        HeaderEvidence::Weak | HeaderEvidence::Strong => HeaderChoice::Later,
    }
}

/// Decides the case in which the first row fills every column that the later row does. The later
/// row can then make the result ambiguous, but is never chosen. `evidence` is how strongly it looks
/// like a header.
fn choose_against_full_first_row(
    rows: &[TextRow],
    later: usize,
    evidence: HeaderEvidence,
) -> HeaderChoice {
    let first_has_names = rows[0].has_names();
    let is_doubtful = match evidence {
        HeaderEvidence::Data => false,
        HeaderEvidence::Inconclusive => !first_has_names && later == 1,
        HeaderEvidence::Weak => !first_has_names,
        HeaderEvidence::Strong => {
            !first_has_names || header_evidence(&rows[..later], 0) < HeaderEvidence::Weak
        }
    };
    if is_doubtful { HeaderChoice::Ambiguous } else { HeaderChoice::First }
}

/// Whether the rows `between` the first row and a later header of `column_count` columns look like
/// records of the first row, and not like notes.
fn has_records_below(first: &TextRow, between: &[TextRow], column_count: usize) -> bool {
    let full_rows = between.iter().filter(|row| row.filled_count() >= column_count).count();
    // In two columns, a full row may well be a note such as `Author, Ann`.
    let has_several_wide_rows = column_count > 2 && full_rows > 1;
    has_several_wide_rows || (first.has_names() && (full_rows > 0 || look_like_records(between)))
}

/// Whether the rows are alike, column by column, and hold numbers. Notes are seldom so regular.
fn look_like_records(rows: &[TextRow]) -> bool {
    let cell_kinds =
        |row: &TextRow| row.cells.iter().map(|cell| CellKind::classify(cell)).collect::<Vec<_>>();
    let [first, rest @ ..] = rows else { return false };
    let first_kinds = cell_kinds(first);
    first_kinds.contains(&CellKind::Number)
        && !rest.is_empty()
        && rest.iter().all(|row| cell_kinds(row) == first_kinds)
}

/// Chooses `rows[top]` as the header, unless the names that it lacks are in a row below it.
fn find_header_from(rows: &[TextRow], top: usize) -> HeaderPlacement {
    let header = &rows[top];
    let used_columns = columns_in_use(&rows[top + 1..]);
    let lacks_name =
        |&column: &usize| (1..header.cells.len()).contains(&column) && !header.is_filled(column);
    let unnamed_columns: Vec<usize> = used_columns.iter().copied().filter(lacks_name).collect();
    if unnamed_columns.is_empty() {
        return find_grouped_header(rows, top).unwrap_or(HeaderPlacement::single_row(top));
    }

    let complete_header = find_complete_header(rows, top, &used_columns);
    if complete_header.is_none_or(|index| index == top + 1)
        && let Some(placement) = find_grouped_header(rows, top)
    {
        return placement;
    }
    let fills_half_of_unnamed = |&index: &usize| {
        let filled = unnamed_columns.iter().filter(|&&column| rows[index].is_filled(column));
        filled.count() * 2 >= unnamed_columns.len()
    };
    let rival = complete_header.or_else(|| (top + 1..rows.len()).find(fills_half_of_unnamed));
    let Some(rival) = rival else { return HeaderPlacement::single_row(top) };

    let is_lone_phrase = header.has_single_value() && header.has_phrase();
    let could_be_title = header.filled_count() <= unnamed_columns.len()
        && (is_lone_phrase || !has_common_column_names(header));
    let ambiguous = HeaderPlacement::Ambiguous { first: top, rival };
    match header_evidence(rows, rival) {
        HeaderEvidence::Strong if could_be_title => find_header_from(rows, rival),
        HeaderEvidence::Strong => ambiguous,
        // Data directly below a row of several values confirms that row.
        HeaderEvidence::Data if header.has_unlabelled_values() && rival == top + 1 => {
            HeaderPlacement::single_row(top)
        }
        _ if could_be_title => ambiguous,
        _ => HeaderPlacement::single_row(top),
    }
}

/// Finds a row not far below `rows[top]` that names all of `used_columns` and is clearly a header.
fn find_complete_header(rows: &[TextRow], top: usize, used_columns: &[usize]) -> Option<usize> {
    (top + 1..rows.len()).take(MAX_NOTE_ROWS).find(|&index| {
        used_columns.iter().all(|&column| rows[index].is_filled(column))
            && header_evidence(rows, index) == HeaderEvidence::Strong
    })
}

/// Returns the columns that are filled in most rows, or in most of the later half of the rows,
/// since the first rows may be notes.
fn columns_in_use(rows: &[TextRow]) -> Vec<usize> {
    let later_half = &rows[rows.len() / 2..];
    let width = later_half.iter().map(TextRow::used_width).max().unwrap_or(0);
    let is_mostly_filled = |rows: &[TextRow], column| {
        rows.iter().filter(|row| row.is_filled(column)).count() * 2 > rows.len()
    };
    (0..width)
        .filter(|&column| is_mostly_filled(later_half, column) || is_mostly_filled(rows, column))
        .collect()
}
