//! Writes mathematical notation on one line of plain text: raised and lowered text (`x²`, `x^n`),
//! fractions (`a/b`) and roots (`√x`). Without it, 10² would read as 102.

use unicode_normalization::char::is_combining_mark;

use super::text_builder::{DocumentTextBuilder, TextGap};

const DIGITS_AND_SIGNS: &str = "0123456789+-−–";
const SUPERSCRIPT_CHARS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻";
const SUBSCRIPT_CHARS: &str = "₀₁₂₃₄₅₆₇₈₉₊₋₋₋";
/// Raised or lowered text with more words than this is treated as a sentence in small print. Words
/// of one or two bytes do not count.
const MAX_SCRIPT_WORDS: usize = 3;
/// Raised endings that are read as part of the number before them, as in `1st` and `2e`.
const ORDINAL_ENDINGS: [&str; 12] =
    ["st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "o", "º", "ª"];

/// The part that a piece of text plays in a formula.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NotationRole {
    Superscript,
    Subscript,
    /// The expression that a superscript or a subscript is attached to.
    Base,
    Numerator,
    Denominator,
    /// The expression under a root sign.
    Radicand,
}

/// A part of a formula, such as an exponent, whose text is still being written. Closing the span
/// rewrites that text in one-line notation.
pub(super) struct NotationSpan {
    pub(super) role: NotationRole,
    /// The length of the output where the piece starts.
    start: usize,
}

impl NotationSpan {
    pub(super) fn open(role: NotationRole, output: &mut DocumentTextBuilder) -> Self {
        match role {
            NotationRole::Numerator => output.request_gap(TextGap::Word),
            NotationRole::Denominator => output.push_verbatim("/"),
            NotationRole::Radicand => output.push_verbatim("√"),
            NotationRole::Superscript | NotationRole::Subscript | NotationRole::Base => {}
        }
        Self { role, start: output.len() }
    }

    pub(super) fn close(self, output: &mut DocumentTextBuilder) {
        // A gap is needed if the next letter would seem to belong to the piece, like `y` after
        // `x^i`.
        let mut needs_gap = matches!(self.role, NotationRole::Denominator | NotationRole::Radicand);
        output.rewrite_from(self.start, |before, text| match self.role {
            NotationRole::Superscript | NotationRole::Subscript => {
                let formatted = format_script_text(before, text, self.role);
                needs_gap = formatted.starts_with(['^', '_']);
                formatted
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
            output.request_gap(TextGap::Word);
        }
    }
}

/// Returns the text in Unicode's raised or lowered characters, if it holds only digits and signs.
pub(super) fn to_script_digits(text: &str, role: NotationRole) -> Option<String> {
    let script_chars =
        if role == NotationRole::Superscript { SUPERSCRIPT_CHARS } else { SUBSCRIPT_CHARS };
    let convert = |character| {
        let index = DIGITS_AND_SIGNS.chars().position(|plain| plain == character)?;
        script_chars.chars().nth(index)
    };
    text.chars().map(convert).collect()
}

/// Writes raised or lowered text that follows the text `before`.
pub(super) fn format_script_text(before: &str, text: &str, role: NotationRole) -> String {
    if let Some(digits) = to_script_digits(text, role) {
        return digits;
    }
    // Marks such as `®`, `TM` and `[3]` are clear as they are, and so is a sentence in small print.
    let is_mark = (!text.contains(char::is_alphanumeric) && text != "∞")
        || text.starts_with('[')
        || matches!(text, "TM" | "SM");
    let is_sentence = text.split(' ').filter(|word| word.len() > 2).count() > MAX_SCRIPT_WORDS;
    if is_mark || is_sentence || (role == NotationRole::Superscript && is_ordinal(before, text)) {
        return text.to_owned();
    }
    let sign = if role == NotationRole::Superscript { '^' } else { '_' };
    format!("{sign}{}", parenthesize(text))
}

fn is_ordinal(before: &str, text: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_digit()) && ORDINAL_ENDINGS.contains(&text)
}

/// Puts the text in parentheses, unless it is one number, one symbol or in parentheses already.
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
