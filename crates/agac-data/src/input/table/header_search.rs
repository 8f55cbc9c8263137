//! Finds the header among a table's first rows.
//!
//! The first row is the header unless something shows that it is not. Where a later row has as good
//! a claim, the user is asked.

use std::collections::HashSet;
use std::ops::Range;

use super::cell::CellKind;
use super::evidence::{HeaderEvidence, has_common_column_names, header_evidence};
use super::rows::{TextRow, is_blank};
use crate::input::InputReadError;

const MAX_TITLE_ROWS: usize = 5;
/// How far below a header that lacks names a better one is looked for.
const MAX_NOTE_ROWS: usize = 15;
const MAX_NAME_BYTES: usize = 80;

/// Where the header is, as indexes of rows.
pub(super) enum HeaderPlacement {
    /// The header's rows. There are several if group names stand above the column names.
    Found(Range<usize>),
    Ambiguous {
        first: usize,
        rival: usize,
    },
}

/// Which of the first row and a later one is the header.
enum HeaderChoice {
    First,
    Later,
    Ambiguous,
}

pub(super) fn find_header(rows: &[TextRow]) -> HeaderPlacement {
    if rows.iter().all(has_single_value) {
        return match single_column_header_candidate(rows) {
            Some(rival) if is_single_column_header(rows, rival) => {
                HeaderPlacement::Found(rival..rival + 1)
            }
            Some(rival) => HeaderPlacement::Ambiguous { first: 0, rival },
            None => HeaderPlacement::Found(0..1),
        };
    }
    if last_header_row(rows, 0) > 0 {
        return resolve_header_from(rows, 0);
    }
    // A row of plain, distinct names has a better claim than one with years or repeats.
    for is_candidate in [has_distinct_names, has_no_label] {
        let Some(later) = (1..rows.len()).find(|&at| follows_title(rows, at, is_candidate)) else {
            continue;
        };
        match choose_header_row(rows, later) {
            HeaderChoice::First => {}
            HeaderChoice::Later => return resolve_header_from(rows, later),
            HeaderChoice::Ambiguous => {
                // Both may be notes above a header that leaves no doubt.
                return match resolve_header_from(rows, 0) {
                    HeaderPlacement::Found(header) if header.start > later => {
                        HeaderPlacement::Found(header)
                    }
                    _ => HeaderPlacement::Ambiguous { first: 0, rival: later },
                };
            }
        }
    }
    resolve_header_from(rows, 0)
}

pub(super) fn ambiguous_header_error(line: u64, rival: u64) -> InputReadError {
    let cause = format!("the column names could be on this line or on line {rival}");
    InputReadError::new(line, cause, "set `defaults.data_source.header_row` to their line")
}

/// Decides between the first row and `rows[later]`, which stands below what may be a title.
fn choose_header_row(rows: &[TextRow], later: usize) -> HeaderChoice {
    let first = &rows[0];
    let between = &rows[1..later];
    let last = last_header_row(rows, later);
    let candidate = &rows[last];
    let evidence = header_evidence(rows, last);

    let names_every_column = filled_columns(candidate).all(|at| at == 0 || is_filled(first, at));
    if names_every_column {
        let is_doubtful = match evidence {
            HeaderEvidence::Data => false,
            HeaderEvidence::Inconclusive => !has_names(first) && between.is_empty(),
            HeaderEvidence::Weak => !has_names(first),
            HeaderEvidence::Strong => {
                !has_names(first) || header_evidence(&rows[..later], 0) < HeaderEvidence::Weak
            }
        };
        return if is_doubtful { HeaderChoice::Ambiguous } else { HeaderChoice::First };
    }

    let columns = candidate.filled_cells().count();
    let wide_rows = between.iter().filter(|row| row.filled_cells().count() >= columns).count();
    let is_title_apart = has_single_value(first) && rows[1].follows_empty_row;
    let looks_like_header = has_common_column_names(first) && !is_title_apart;
    let heads_a_table = looks_like_header && !between.is_empty()
        || has_names(first) && (wide_rows > 0 || look_like_records(between))
        || columns > 2 && wide_rows > 1;
    match evidence {
        HeaderEvidence::Data => HeaderChoice::First,
        HeaderEvidence::Inconclusive
            if heads_a_table || looks_like_header && !has_single_value(first) =>
        {
            HeaderChoice::First
        }
        HeaderEvidence::Inconclusive if !looks_like_header && is_plain_title(rows, later) => {
            HeaderChoice::Later
        }
        HeaderEvidence::Weak if !looks_like_header && !heads_a_table => HeaderChoice::Later,
        HeaderEvidence::Strong if !heads_a_table => HeaderChoice::Later,
        _ => HeaderChoice::Ambiguous,
    }
}

/// Takes `rows[top]` for the header, unless the names that it lacks stand in a row below it.
fn resolve_header_from(rows: &[TextRow], top: usize) -> HeaderPlacement {
    let header = &rows[top];
    let in_use = columns_in_use(&rows[top + 1..]);
    let mut unnamed = in_use.clone();
    unnamed
        .retain(|&column| (1..header.cells.len()).contains(&column) && !is_filled(header, column));
    let count_filled = |at: usize, columns: &[usize]| {
        columns.iter().filter(|&&column| is_filled(&rows[at], column)).count()
    };
    let is_complete_header = |&at: &usize| {
        count_filled(at, &in_use) == in_use.len()
            && header_evidence(rows, at) == HeaderEvidence::Strong
    };
    let near = top + 1..rows.len().min(top + 1 + MAX_NOTE_ROWS);
    let complete = near.filter(|_| !unnamed.is_empty()).find(is_complete_header);
    if complete.is_none_or(|at| at == top + 1)
        && let Some(placement) = find_grouped_header(rows, top)
    {
        return placement;
    }

    let fills_unnamed =
        |&at: &usize| !unnamed.is_empty() && count_filled(at, &unnamed) * 2 >= unnamed.len();
    let Some(rival) = complete.or_else(|| (top + 1..rows.len()).find(fills_unnamed)) else {
        return HeaderPlacement::Found(top..top + 1);
    };
    let could_be_title = header.filled_cells().count() <= unnamed.len()
        && (has_single_value(header) && has_phrase(header) || !has_common_column_names(header));
    match header_evidence(rows, rival) {
        HeaderEvidence::Strong if could_be_title => resolve_header_from(rows, rival),
        HeaderEvidence::Strong => HeaderPlacement::Ambiguous { first: top, rival },
        HeaderEvidence::Data if has_no_label(header) && rival == top + 1 => {
            HeaderPlacement::Found(top..top + 1)
        }
        _ if could_be_title => HeaderPlacement::Ambiguous { first: top, rival },
        _ => HeaderPlacement::Found(top..top + 1),
    }
}

/// The header, if `rows[top]` holds or may hold group names for the column names below it.
fn find_grouped_header(rows: &[TextRow], top: usize) -> Option<HeaderPlacement> {
    let [upper, lower, data @ ..] = &rows[top..] else { return None };
    if !has_groups(rows, top) {
        return None;
    }
    // A survey's export lists the choices below each question, and nothing below the id.
    let lacks_id =
        has_names(lower) && !is_filled(lower, 0) && data.iter().all(|row| is_filled(row, 0));
    match header_evidence(rows, top + 1) {
        HeaderEvidence::Strong if !may_be_record(upper, lower) => {
            Some(HeaderPlacement::Found(top..top + 2 + usize::from(has_index_name(rows, top))))
        }
        HeaderEvidence::Data | HeaderEvidence::Inconclusive if !lacks_id => None,
        _ => Some(HeaderPlacement::Ambiguous { first: top, rival: top + 1 }),
    }
}

/// Whether the row below a header with repeated or missing names may be its first record.
fn may_be_record(upper: &TextRow, lower: &TextRow) -> bool {
    if has_common_column_names(lower) {
        return false;
    }
    let drops_usual_names = has_common_column_names(upper) && supersedes_upper_row(lower, upper);
    // A data frame's header starts with the empty cell above its index.
    let renamed = if is_filled(upper, 0) { count_renamed_columns(upper, lower) } else { 0 };
    drops_usual_names || renamed > 1 || renamed == 1 && !has_distinct_cells(lower)
}

/// Counts the names in `upper` that head one column only, and have other text below them. In a
/// header of two rows, that is rare.
fn count_renamed_columns(upper: &TextRow, lower: &TextRow) -> usize {
    let heads_one_column = |&column: &usize| {
        let name = &upper.cells[column];
        let ends_here = column + 1 >= lower.used_width()
            || is_filled(upper, column + 1) && upper.cells[column + 1] != *name;
        ends_here && (column == 0 || upper.cells[column - 1] != *name)
    };
    let is_renamed =
        |&column: &usize| is_filled(lower, column) && lower.cells[column] != upper.cells[column];
    filled_columns(upper).filter(heads_one_column).filter(is_renamed).count()
}

/// Whether the rows are alike, column by column, and hold numbers. Notes are seldom so regular.
fn look_like_records(rows: &[TextRow]) -> bool {
    let kinds =
        |row: &TextRow| row.cells.iter().map(|cell| CellKind::classify(cell)).collect::<Vec<_>>();
    let [first, rest @ ..] = rows else { return false };
    let wanted = kinds(first);
    wanted.contains(&CellKind::Number)
        && !rest.is_empty()
        && rest.iter().all(|row| kinds(row) == wanted)
}

/// The columns that most rows fill, or most of the later ones, since the first may be notes.
fn columns_in_use(rows: &[TextRow]) -> Vec<usize> {
    let later = &rows[rows.len() / 2..];
    let width = later.iter().map(TextRow::used_width).max().unwrap_or(0);
    let is_in_use = |&column: &usize| {
        let filling = |rows: &[TextRow]| rows.iter().filter(|row| is_filled(row, column)).count();
        filling(later) * 2 > later.len() || filling(rows) * 2 > rows.len()
    };
    (0..width).filter(is_in_use).collect()
}

/// Whether the two-row header at `top` has a third row, with only the name of a data frame's index.
fn has_index_name(rows: &[TextRow], top: usize) -> bool {
    let [upper, _, third, data @ ..] = &rows[top..] else { return false };
    !is_filled(upper, 0)
        && third.used_width() == 1
        && !data.is_empty()
        && !data.iter().any(has_single_value)
}

/// Whether `lower` names every column that `upper` does, and no two columns alike.
pub(super) fn supersedes_upper_row(lower: &TextRow, upper: &TextRow) -> bool {
    has_distinct_cells(lower) && filled_columns(upper).all(|column| is_filled(lower, column))
}

/// `top`, or the row below it if that plainly holds the column names for the groups in `top`.
fn last_header_row(rows: &[TextRow], top: usize) -> usize {
    top + usize::from(
        has_groups(rows, top) && header_evidence(rows, top + 1) == HeaderEvidence::Strong,
    )
}

/// Whether a name in `rows[top]` stretches over several cells of the next row.
fn has_groups(rows: &[TextRow], top: usize) -> bool {
    let [upper, lower, _, ..] = &rows[top..] else { return false };
    let may_be_title = has_single_value(upper) && !has_index_name(rows, top);
    if may_be_title || lower.follows_empty_row || lower.used_width() > upper.cells.len() {
        return false;
    }
    let start = filled_columns(upper).next().unwrap_or(0);
    filled_columns(lower)
        .filter(|&column| column > start)
        .any(|column| !is_filled(upper, column) || upper.cells[column] == upper.cells[column - 1])
}

/// Whether `rows[top]` is shaped like a header, and the rows above it like a title or notes.
fn follows_title(rows: &[TextRow], top: usize, is_candidate: fn(&TextRow) -> bool) -> bool {
    let above = &rows[..top];
    // In a file with an empty line after every row, a gap sets nothing apart.
    let is_set_apart =
        rows[top].follows_empty_row && !rows[top + 1..].iter().all(|row| row.follows_empty_row);
    if !is_set_apart && !above.iter().all(|row| has_single_value(row) || is_comment(row)) {
        return false;
    }
    let last = last_header_row(rows, top);
    let header = &rows[last];
    let below = &rows[last + 1..];
    let extent = header.used_width().max(rows[top].used_width());
    let wide = below.iter().filter(|row| row.cells.len() >= extent).count();
    if wide * 2 <= below.len() || !is_candidate(header) || extent < median_extent(below) {
        return false;
    }
    let is_title = |row: &TextRow| {
        // One bare word is more likely the name of a lone column whose text has delimiters in it,
        // and so is any line above "names" that go on after a space, as a sentence does.
        let is_phrase = row.cells[0].trim().contains(' ')
            && (!has_leading_space(header)
                || header_evidence(rows, last) == HeaderEvidence::Strong)
            && below.iter().all(|row| row.cells.len() == header.cells.len());
        is_comment(row)
            || has_single_value(row) && (row.cells.len() == header.cells.len() || is_phrase)
    };
    is_set_apart && above.iter().all(|row| row.used_width() <= extent) || above.iter().all(is_title)
}

/// Whether the rows above `rows[top]` are a title by their shape alone.
fn is_plain_title(rows: &[TextRow], top: usize) -> bool {
    let above = &rows[..top];
    let header = &rows[top];
    let first = &rows[0];
    if above.iter().all(is_comment) {
        return true;
    }
    let columns = header.filled_cells().count();
    let is_prose = |cell: &str| cell.starts_with(char::is_lowercase) && cell.contains(' ');
    if !has_single_value(first)
        || has_leading_space(header)
        || header.filled_cells().any(is_prose)
        || above.iter().any(|row| row.filled_cells().count() >= columns)
    {
        return false;
    }
    let is_padded = first.cells.len() == header.cells.len();
    if is_padded {
        // One word may be the only name in a header whose other columns have none.
        header.follows_empty_row || columns > 2 && has_phrase(first)
    } else {
        header.follows_empty_row && top == 1 && has_phrase(first) && !has_common_column_names(first)
    }
}

/// In one column a title is as wide as the table, so only the wording tells it from the header.
fn single_column_header_candidate(rows: &[TextRow]) -> Option<usize> {
    let texts: Vec<&str> = rows.iter().flat_map(TextRow::filled_cells).collect();
    let words = |text: &str| text.split_whitespace().count();
    let is_name = |text: &str| {
        text.len() <= 40
            && words(text) <= 3
            && text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c))
    };
    let is_word = |text: &str| is_name(text) && words(text) == 1;
    // A survey's export has a question for its header.
    let first = texts.first().filter(|first| !first.ends_with('?'))?;
    let is_phrase = words(first) > 1;
    let is_title = first.starts_with("# ")
        || is_phrase && first.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() == 4);
    let outranks =
        |at: usize| has_common_column_names(&rows[0]) && !has_common_column_names(&rows[at]);
    let could_be_header = |&at: &usize| {
        let is_set_apart =
            rows[at].follows_empty_row && !rows[at + 1..].iter().all(|row| row.follows_empty_row);
        let stands_out = is_word(texts[at]) && !texts[at + 1..].iter().any(|text| is_word(text));
        match (is_set_apart, is_phrase) {
            (true, true) => is_name(texts[at]),
            (true, false) => stands_out,
            (false, true) => {
                is_title && is_word(texts[at]) || at == 1 && stands_out && !outranks(at)
            }
            (false, false) => false,
        }
    };
    (1..rows.len().min(MAX_TITLE_ROWS + 2) - 1).find(could_be_header)
}

/// Whether `rows[at]` is a usual name, unlike its values, below comments or a title set apart.
fn is_single_column_header(rows: &[TextRow], at: usize) -> bool {
    let follows_title =
        rows[at].follows_empty_row && has_phrase(&rows[0]) && !has_common_column_names(&rows[0]);
    let stands_out = header_evidence(rows, at) == HeaderEvidence::Strong
        || rows[at + 1..].iter().all(has_phrase);
    has_common_column_names(&rows[at])
        && stands_out
        && (follows_title || rows[..at].iter().all(is_comment))
}

fn is_filled(row: &TextRow, column: usize) -> bool {
    row.cells.get(column).is_some_and(|cell| !is_blank(cell))
}

fn filled_columns(row: &TextRow) -> impl Iterator<Item = usize> {
    (0..row.cells.len()).filter(|&column| is_filled(row, column))
}

fn has_single_value(row: &TextRow) -> bool {
    row.filled_cells().count() == 1
}

fn has_phrase(row: &TextRow) -> bool {
    row.filled_cells().any(|cell| cell.contains(' '))
}

fn is_comment(row: &TextRow) -> bool {
    row.cells[0].starts_with("# ")
}

pub(super) fn has_leading_space(row: &TextRow) -> bool {
    row.cells.iter().any(|cell| cell.starts_with(' '))
}

fn median_extent(rows: &[TextRow]) -> usize {
    let mut extents: Vec<usize> = rows.iter().map(TextRow::used_width).collect();
    extents.sort_unstable();
    extents.get(extents.len() / 2).copied().unwrap_or(0)
}

/// Whether the row has several cells, and none is a label such as `Date:` or an exclamation.
fn has_no_label(row: &TextRow) -> bool {
    !has_single_value(row) && !row.filled_cells().any(|cell| cell.ends_with(['!', ':', '：']))
}

/// Whether each cell could name a column: it is short, and has a letter.
fn has_names(row: &TextRow) -> bool {
    let is_name = |cell: &str| cell.len() <= MAX_NAME_BYTES && cell.contains(char::is_alphabetic);
    has_no_label(row) && row.filled_cells().all(is_name)
}

fn has_distinct_cells(row: &TextRow) -> bool {
    let mut seen = HashSet::new();
    row.filled_cells().all(|cell| seen.insert(cell))
}

pub(super) fn has_distinct_names(row: &TextRow) -> bool {
    has_names(row) && has_distinct_cells(row)
}
