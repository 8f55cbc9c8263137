//! How raised text, lowered text, fractions and roots are written on one line.

use unicode_normalization::char::is_combining_mark;

use super::prose::{DocumentTextBuilder, TextGap};

const DIGITS_AND_SIGNS: &str = "0123456789+-−–";
const SUPERSCRIPT_CHARS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻";
const SUBSCRIPT_CHARS: &str = "₀₁₂₃₄₅₆₇₈₉₊₋₋₋";
/// Raised endings that are read as part of the number before them, as in `1st` and `2e`.
const ORDINAL_ENDINGS: [&str; 12] =
    ["st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "o", "º", "ª"];

/// What a piece of text is to its neighbours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NotationRole {
    Superscript,
    Subscript,
    /// What an exponent or an index belongs to.
    Base,
    Numerator,
    Denominator,
    /// What stands under a root sign.
    Radicand,
}

/// A piece with a role, whose text is still being written.
pub(super) struct NotationSpan {
    pub(super) role: NotationRole,
    start: usize,
}

impl NotationSpan {
    pub(super) fn open(role: NotationRole, prose: &mut DocumentTextBuilder) -> Self {
        match role {
            NotationRole::Numerator => prose.request_gap(TextGap::Word),
            NotationRole::Denominator => prose.push_verbatim("/"),
            NotationRole::Radicand => prose.push_verbatim("√"),
            NotationRole::Superscript | NotationRole::Subscript | NotationRole::Base => {}
        }
        Self { role, start: prose.len() }
    }

    pub(super) fn close(self, prose: &mut DocumentTextBuilder) {
        // Whether a letter that follows would seem to belong to the piece, as in `x^i` and `y`.
        let mut needs_gap = matches!(self.role, NotationRole::Denominator | NotationRole::Radicand);
        prose.rewrite_from(self.start, |before, text| match self.role {
            NotationRole::Superscript | NotationRole::Subscript => {
                let written = format_script_text(before, text, self.role);
                needs_gap = written.starts_with(['^', '_']);
                written
            }
            NotationRole::Base
                if text.chars().all(|c| c.is_alphanumeric() || is_combining_mark(c)) =>
            {
                text.to_owned()
            }
            NotationRole::Base
            | NotationRole::Numerator
            | NotationRole::Denominator
            | NotationRole::Radicand => parenthesize(text),
        });
        if needs_gap {
            prose.request_gap(TextGap::Word);
        }
    }
}

/// The text in Unicode's raised or lowered characters, if it holds only digits and signs.
pub(super) fn to_script_digits(text: &str, role: NotationRole) -> Option<String> {
    let small = if role == NotationRole::Superscript { SUPERSCRIPT_CHARS } else { SUBSCRIPT_CHARS };
    let convert = |character| {
        let index = DIGITS_AND_SIGNS.chars().position(|plain| plain == character)?;
        small.chars().nth(index)
    };
    text.chars().map(convert).collect()
}

/// Writes raised or lowered text that follows the text `before`.
pub(super) fn format_script_text(before: &str, text: &str, role: NotationRole) -> String {
    if let Some(digits) = to_script_digits(text, role) {
        return digits;
    }
    // Marks such as `®`, `TM` and `[3]` are clear as they are, and so is a sentence in small print.
    let is_mark = !text.contains(char::is_alphanumeric) && text != "∞"
        || text.starts_with('[')
        || matches!(text, "TM" | "SM");
    let is_sentence = text.split(' ').filter(|word| word.len() > 2).count() > 3;
    if is_mark || is_sentence || (role == NotationRole::Superscript && is_ordinal(before, text)) {
        return text.to_owned();
    }
    let sign = if role == NotationRole::Superscript { '^' } else { '_' };
    format!("{sign}{}", parenthesize(text))
}

fn is_ordinal(before: &str, text: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_digit()) && ORDINAL_ENDINGS.contains(&text)
}

/// The text in parentheses, unless it is one number, one symbol or in parentheses already.
fn parenthesize(text: &str) -> String {
    let core =
        text.trim_end_matches(|c| SUPERSCRIPT_CHARS.contains(c) || SUBSCRIPT_CHARS.contains(c));
    let is_number = core.chars().all(|c| c.is_ascii_digit() || c == '.');
    let inner = core.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let is_enclosed = inner.is_some_and(|inner| !inner.contains(['(', ')']));
    if is_number || is_enclosed || core.chars().count() == 1 {
        text.to_owned()
    } else {
        format!("({text})")
    }
}
