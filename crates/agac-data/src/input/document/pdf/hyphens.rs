//! Joins the words that a hyphen splits at the end of a line.

use std::collections::HashMap;

/// After these, a hyphen stands for a part that is left out, as in `pre- and postwar`.
const CONJUNCTIONS: [&str; 6] = ["and", "or", "und", "oder", "bzw", "sowie"];
const HYPHENATED_PREFIXES: [&str; 2] = ["self", "non"];
/// A shorter half, such as `in` or `be`, is too often a mere syllable to count as a word.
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
    /// The spellings whose use elsewhere tells whether the hyphen belongs to the word: without the
    /// hyphen, with it, and each half alone.
    fn spellings(&self) -> [String; 4] {
        let front = self.first_half.to_lowercase();
        let back = self.second_half.to_lowercase();
        [format!("{front}{back}"), format!("{front}-{back}"), front, back]
    }

    fn keeps_hyphen(&self, uses: &HashMap<String, usize>) -> bool {
        if self.is_in_address {
            return true;
        }
        let [joined, hyphenated, front, back] = self.spellings().map(|spelling| uses[&spelling]);
        if joined > 0 || hyphenated > 0 {
            return hyphenated > joined;
        }
        let is_long = |half: &str| half.chars().count() >= MIN_WORD_CHARACTERS;
        let are_words =
            front > 0 && back > 0 && is_long(self.first_half) && is_long(self.second_half);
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
pub(super) fn join_split_words(text: &str) -> String {
    let mut uses: HashMap<String, usize> = find_split_words(text)
        .flat_map(|split| split.spellings())
        .map(|spelling| (spelling, 0))
        .collect();
    if uses.is_empty() {
        return text.to_owned();
    }
    let mut is_second_half = false;
    for line in text.lines() {
        for word in line.split(|c| !is_word_character(c)).skip(usize::from(is_second_half)) {
            if let Some(count) = uses.get_mut(&word.to_lowercase()) {
                *count += 1;
            }
        }
        is_second_half = line.ends_with('-');
    }

    let mut joined = String::with_capacity(text.len());
    let mut copied = 0;
    for split in find_split_words(text) {
        joined
            .push_str(&text[copied..split.hyphen_offset + usize::from(split.keeps_hyphen(&uses))]);
        copied = split.hyphen_offset + "-\n".len();
        // The line now ends after the whole word.
        let rest = &text[copied..];
        if let Some(end) = rest.find([' ', '\n']).filter(|&end| rest[end..].starts_with(' ')) {
            joined.push_str(&rest[..end]);
            joined.push('\n');
            copied += end + 1;
        }
    }
    joined + &text[copied..]
}

fn find_split_words(text: &str) -> impl Iterator<Item = SplitWord<'_>> {
    text.match_indices("-\n").filter_map(|(hyphen, found)| {
        let front = text[..hyphen].rsplit(|c| !is_word_character(c)).next()?;
        let back = text[hyphen + found.len()..].split(|c| !is_word_character(c)).next()?;
        let is_word = front.ends_with(char::is_alphabetic) && back.starts_with(char::is_alphabetic);
        let back = back.trim_end_matches('-');
        let before = text[..hyphen].rsplit(char::is_whitespace).next()?;
        let after = text[hyphen + found.len()..].split(char::is_whitespace).next()?;
        let is_in_address =
            after.contains('@') || ["@", "://", "www."].iter().any(|mark| before.contains(mark));
        (is_word && !CONJUNCTIONS.contains(&back)).then_some(SplitWord {
            hyphen_offset: hyphen,
            first_half: front,
            second_half: back,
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
