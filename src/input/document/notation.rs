//! How raised text, lowered text, fractions and roots are written on one line.

use unicode_normalization::char::is_combining_mark;

use super::prose::{Gap, Prose};

const DIGITS_AND_SIGNS: &str = "0123456789+-−–";
const RAISED: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻";
const LOWERED: &str = "₀₁₂₃₄₅₆₇₈₉₊₋₋₋";
/// Raised endings that are read as part of the number before them, as in `1st` and `2e`.
const ORDINAL_ENDINGS: [&str; 12] =
    ["st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "o", "º", "ª"];

/// What a piece of text is to its neighbours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Raised,
    Lowered,
    /// What an exponent or an index belongs to.
    Base,
    Numerator,
    Denominator,
    /// What stands under a root sign.
    Radicand,
}

/// A piece with a role, whose text is still being written.
pub(super) struct Piece {
    pub(super) role: Role,
    start: usize,
}

impl Piece {
    pub(super) fn open(role: Role, prose: &mut Prose) -> Self {
        match role {
            Role::Numerator => prose.separate(Gap::Word),
            Role::Denominator => prose.push_exactly("/"),
            Role::Radicand => prose.push_exactly("√"),
            Role::Raised | Role::Lowered | Role::Base => {}
        }
        Self { role, start: prose.len() }
    }

    pub(super) fn close(self, prose: &mut Prose) {
        // Whether a letter that follows would seem to belong to the piece, as in `x^i` and `y`.
        let mut needs_gap = matches!(self.role, Role::Denominator | Role::Radicand);
        prose.rewrite(self.start, |before, text| match self.role {
            Role::Raised | Role::Lowered => {
                let written = shifted(before, text, self.role);
                needs_gap = written.starts_with(['^', '_']);
                written
            }
            Role::Base if text.chars().all(|c| c.is_alphanumeric() || is_combining_mark(c)) => {
                text.to_owned()
            }
            Role::Base | Role::Numerator | Role::Denominator | Role::Radicand => grouped(text),
        });
        if needs_gap {
            prose.separate(Gap::Word);
        }
    }
}

/// The text in Unicode's raised or lowered characters, if it holds only digits and signs.
pub(super) fn small_digits(text: &str, role: Role) -> Option<String> {
    let small = if role == Role::Raised { RAISED } else { LOWERED };
    let convert = |character| {
        let index = DIGITS_AND_SIGNS.chars().position(|plain| plain == character)?;
        small.chars().nth(index)
    };
    text.chars().map(convert).collect()
}

/// Writes raised or lowered text that follows the text `before`.
pub(super) fn shifted(before: &str, text: &str, role: Role) -> String {
    if let Some(digits) = small_digits(text, role) {
        return digits;
    }
    // Marks such as `®`, `TM` and `[3]` are clear as they are, and so is a sentence in small print.
    let is_mark = !text.contains(char::is_alphanumeric) && text != "∞"
        || text.starts_with('[')
        || matches!(text, "TM" | "SM");
    let is_sentence = text.split(' ').filter(|word| word.len() > 2).count() > 3;
    if is_mark || is_sentence || (role == Role::Raised && is_ordinal(before, text)) {
        return text.to_owned();
    }
    let sign = if role == Role::Raised { '^' } else { '_' };
    format!("{sign}{}", grouped(text))
}

fn is_ordinal(before: &str, text: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_digit()) && ORDINAL_ENDINGS.contains(&text)
}

/// The text in parentheses, unless it is one number, one symbol or in parentheses already.
fn grouped(text: &str) -> String {
    let core = text.trim_end_matches(|c| RAISED.contains(c) || LOWERED.contains(c));
    let is_number = core.chars().all(|c| c.is_ascii_digit() || c == '.');
    let inner = core.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let is_enclosed = inner.is_some_and(|inner| !inner.contains(['(', ')']));
    if is_number || is_enclosed || core.chars().count() == 1 {
        text.to_owned()
    } else {
        format!("({text})")
    }
}
