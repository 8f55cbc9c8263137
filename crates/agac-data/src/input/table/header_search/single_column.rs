//! Finds the header of a table that has one value in each row.
//!
//! A title is then as wide as the table, so only its wording and an empty line distinguish it from
//! the header.

use super::evidence::{HeaderEvidence, has_common_column_names, header_evidence};
use super::placement::HeaderPlacement;
use super::titles::is_set_apart;
use crate::input::table::text_row::TextRow;

/// At most this many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 5;
const MAX_NAME_BYTES: usize = 40;
const MAX_NAME_WORDS: usize = 3;
const YEAR_DIGITS: usize = 4;

pub(super) fn find_single_column_header(rows: &[TextRow]) -> HeaderPlacement {
    match find_rival(rows) {
        Some(rival) if is_certain_header(rows, rival) => HeaderPlacement::single_row(rival),
        Some(rival) => HeaderPlacement::Ambiguous { first: 0, rival },
        None => HeaderPlacement::single_row(0),
    }
}

/// Finds a later row that could be the header in place of the first.
fn find_rival(rows: &[TextRow]) -> Option<usize> {
    let texts: Vec<&str> = rows.iter().flat_map(TextRow::filled_cells).collect();
    let first = *texts.first()?;
    // A survey's export has a question for its header.
    if first.ends_with('?') {
        return None;
    }
    let first_is_phrase = word_count(first) > 1;
    let first_is_title = first.starts_with("# ") || (first_is_phrase && has_year(first));
    let could_be_header = |&index: &usize| {
        let text = texts[index];
        let is_word_above_phrases = is_one_word_name(text)
            && !texts[index + 1..].iter().any(|below| is_one_word_name(below));
        if is_set_apart(rows, index) {
            return if first_is_phrase { is_name(text) } else { is_word_above_phrases };
        }
        if !first_is_phrase {
            return false;
        }
        let first_has_better_name =
            has_common_column_names(&rows[0]) && !has_common_column_names(&rows[index]);
        (first_is_title && is_one_word_name(text))
            || (index == 1 && is_word_above_phrases && !first_has_better_name)
    };
    // The last row cannot be the header, since it has no values below it.
    (1..rows.len() - 1).take(MAX_TITLE_ROWS).find(could_be_header)
}

/// Whether `rows[index]` is certainly the header: it is a common column name, it differs from the
/// values below it, and it follows comments or a title and an empty line.
fn is_certain_header(rows: &[TextRow], index: usize) -> bool {
    let follows_title =
        rows[index].follows_empty_row && rows[0].has_phrase() && !has_common_column_names(&rows[0]);
    let follows_comments = rows[..index].iter().all(TextRow::is_comment);
    let differs_from_values = header_evidence(rows, index) == HeaderEvidence::Strong
        || rows[index + 1..].iter().all(TextRow::has_phrase);
    has_common_column_names(&rows[index])
        && differs_from_values
        && (follows_title || follows_comments)
}

/// Whether the text could name a column: it is short, starts with a letter and has no punctuation.
fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && word_count(text) <= MAX_NAME_WORDS
        && text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c))
}

fn is_one_word_name(text: &str) -> bool {
    is_name(text) && word_count(text) == 1
}

fn has_year(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() == YEAR_DIGITS)
}

fn word_count(text: &str) -> usize {
    text.split_whitespace().count()
}
