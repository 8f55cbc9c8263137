//! Joins the words that a hyphen splits at the end of a line in a PDF. Whether the hyphen stays, as
//! in `well-known`, depends mostly on how the rest of the text spells the word.

use std::collections::HashMap;

/// After these, a hyphen stands for a part that is left out, as in `pre- and postwar`.
const CONJUNCTIONS: [&str; 6] = ["and", "or", "und", "oder", "bzw", "sowie"];
const HYPHENATED_PREFIXES: [&str; 2] = ["self", "non"];
/// A half of a split word that is shorter than this, such as `in` or `be`, is too often just a
/// syllable to count as a word.
const MIN_WORD_CHARACTERS: usize = 4;

/// A word that is split over two lines.
struct SplitWord<'a> {
    /// The offset of the hyphen.
    hyphen_offset: usize,
    first_half: &'a str,
    second_half: &'a str,
    /// Whether it is part of a mail or web address, in which no program adds a hyphen.
    is_in_address: bool,
}

impl SplitWord<'_> {
    /// Returns the spellings whose use elsewhere tells whether the hyphen belongs to the word:
    /// without the hyphen, with it, and each half alone.
    fn spellings(&self) -> [String; 4] {
        let first_half = self.first_half.to_lowercase();
        let second_half = self.second_half.to_lowercase();
        [
            format!("{first_half}{second_half}"),
            format!("{first_half}-{second_half}"),
            first_half,
            second_half,
        ]
    }

    fn keeps_hyphen(&self, use_counts: &HashMap<String, usize>) -> bool {
        if self.is_in_address {
            return true;
        }
        let [joined_count, hyphenated_count, first_half_count, second_half_count] =
            self.spellings().map(|spelling| use_counts[&spelling]);
        if joined_count > 0 || hyphenated_count > 0 {
            return hyphenated_count > joined_count;
        }
        let is_long = |half: &str| half.chars().count() >= MIN_WORD_CHARACTERS;
        let are_words = first_half_count > 0
            && second_half_count > 0
            && is_long(self.first_half)
            && is_long(self.second_half);
        let is_name =
            self.second_half.starts_with(char::is_uppercase) && !is_all_capitals(self.first_half);
        let is_abbreviation =
            is_all_capitals(self.first_half) && !is_all_capitals(self.second_half);
        let has_prefix =
            HYPHENATED_PREFIXES.iter().any(|prefix| self.first_half.eq_ignore_ascii_case(prefix));
        let is_compound =
            has_prefix || self.first_half.contains('-') || self.second_half.contains('-');
        are_words || is_name || is_abbreviation || is_compound
    }
}

/// Moves the second half of each split word up to the first, with or without the hyphen.
///
/// `offsets` are ascending places in `text`, and are changed to the same places in the result.
pub(super) fn join_split_words(text: &str, offsets: &mut [usize]) -> String {
    let mut offsets = offsets.iter_mut().peekable();
    let use_counts = count_spellings(text);
    let mut joined = String::with_capacity(text.len());
    let mut copied_until = 0;
    for split in find_split_words(text) {
        while let Some(offset) = offsets.next_if(|offset| **offset <= split.hyphen_offset) {
            *offset = offset.saturating_sub(copied_until - joined.len());
        }
        let first_half_end = split.hyphen_offset + usize::from(split.keeps_hyphen(&use_counts));
        joined.push_str(&text[copied_until..first_half_end]);
        copied_until = split.hyphen_offset + "-\n".len();
        // The line now ends after the whole word.
        let rest = &text[copied_until..];
        if let Some(end) = rest.find([' ', '\n'])
            && rest[end..].starts_with(' ')
        {
            joined.push_str(&rest[..end]);
            joined.push('\n');
            copied_until += end + 1;
        }
    }
    for offset in offsets {
        *offset = offset.saturating_sub(copied_until - joined.len());
    }
    joined + &text[copied_until..]
}

/// Counts how often the text uses each spelling of its split words.
fn count_spellings(text: &str) -> HashMap<String, usize> {
    let spellings = find_split_words(text).flat_map(|split| split.spellings());
    let mut use_counts: HashMap<String, usize> = spellings.map(|spelling| (spelling, 0)).collect();
    if use_counts.is_empty() {
        return use_counts;
    }
    let mut starts_with_second_half = false;
    for line in text.lines() {
        let words = line.split(|c| !is_word_character(c));
        for word in words.skip(usize::from(starts_with_second_half)) {
            if let Some(count) = use_counts.get_mut(&word.to_lowercase()) {
                *count += 1;
            }
        }
        starts_with_second_half = line.ends_with('-');
    }
    use_counts
}

fn find_split_words(text: &str) -> impl Iterator<Item = SplitWord<'_>> {
    text.match_indices("-\n").filter_map(|(hyphen_offset, found)| {
        let first_half = text[..hyphen_offset].rsplit(|c| !is_word_character(c)).next()?;
        let second_half =
            text[hyphen_offset + found.len()..].split(|c| !is_word_character(c)).next()?;
        let is_word = first_half.ends_with(char::is_alphabetic)
            && second_half.starts_with(char::is_alphabetic);
        let second_half = second_half.trim_end_matches('-');
        let before = text[..hyphen_offset].rsplit(char::is_whitespace).next()?;
        let after = text[hyphen_offset + found.len()..].split(char::is_whitespace).next()?;
        let is_in_address =
            after.contains('@') || ["@", "://", "www."].iter().any(|mark| before.contains(mark));
        (is_word && !CONJUNCTIONS.contains(&second_half)).then_some(SplitWord {
            hyphen_offset,
            first_half,
            second_half,
            is_in_address,
        })
    })
}

fn is_word_character(character: char) -> bool {
    character.is_alphabetic() || character == '-'
}

fn is_all_capitals(word: &str) -> bool {
    !word.contains(char::is_lowercase)
}
