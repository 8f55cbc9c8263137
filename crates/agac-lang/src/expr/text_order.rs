//! Orders two texts that are not both numbers, for `<` and `>` in a guard condition.
//!
//! Where the order of the characters would mislead, the comparison is an error instead. By code
//! point, `$10` would come before `$9`, and `n/a` after every date.

use std::cmp::Ordering;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

/// Matches a year and a month, and perhaps a day with whatever follows it.
static ISO_DATE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\d{4}-\d\d(-\d\d([T ].*)?)?$"));
static YEAR: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^\d{4}$"));
static ISO_TIME: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\d\d[\d:.]* ?(Z|UTC|[-+][\d:]+)?$"));

/// Matches the forms of text whose first characters are not the most significant.
static UNSORTABLE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?xi)
          ^\d\d?[/-]\d\d?[/-]\d\d\b | ^\d\d\.\d\d\.\d\d\b    # a date with a short year
        | ^\D*\d\d?\D+(\d\d?\D+)?(19|20)\d\d\b               # a date whose year comes last
        | \b(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?
            |sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)\b
        | \d\s?[ap]m\b                                       # a time on the 12-hour clock
        | ^[^\p{L}\d]*[-−(]                                  # a negative amount",
    )
});

#[derive(Clone, Copy)]
pub(super) struct TextOperand<'a> {
    pub(super) text: &'a str,
    /// Whether the text is written in the condition, and not read from the record.
    pub(super) is_literal: bool,
}

/// Orders two texts. The error says why they have no order.
pub(super) fn compare_texts(
    left: TextOperand<'_>,
    right: TextOperand<'_>,
) -> Result<Ordering, &'static str> {
    let first = left.text.trim();
    let second = right.text.trim();
    if is_iso_date(first) || is_iso_date(second) {
        return compare_dates(first, second);
    }
    match (has_digits(first), has_digits(second)) {
        (true, true) if UNSORTABLE.is_match(first) || UNSORTABLE.is_match(second) => Err(
            "text of this form does not sort; write a date as 2024-03-01, and an amount as a plain number",
        ),
        (true, true) if !character_classes(first).eq(character_classes(second)) => {
            Err("their digits are laid out differently")
        }
        (true, true) => Ok(first.cmp(second)),
        (true, false) if !is_comparable_with_word(left, right) => {
            Err("only the first holds digits")
        }
        (false, true) if !is_comparable_with_word(right, left) => {
            Err("only the second holds digits")
        }
        _ => Ok(left.text.cmp(right.text)),
    }
}

pub(super) fn is_iso_date(text: &str) -> bool {
    ISO_DATE.is_match(text.trim())
}

fn compare_dates(first: &str, second: &str) -> Result<Ordering, &'static str> {
    if ![first, second].iter().all(|text| is_iso_date(text) || YEAR.is_match(text)) {
        return Err("only one of them is a date of the form 2024-03-01");
    }
    // Two times with UTC offsets may be in different zones, so compare them as instants.
    if let (Ok(first), Ok(second)) = (first.parse::<Timestamp>(), second.parse::<Timestamp>()) {
        return Ok(first.cmp(&second));
    }
    let (first_day, first_time) = first.split_once(['T', ' ']).unwrap_or((first, ""));
    let (second_day, second_time) = second.split_once(['T', ' ']).unwrap_or((second, ""));
    let times = [first_time, second_time];
    let times_decide = first_day == second_day && !times.contains(&"");
    if times_decide && !times.iter().all(|time| ISO_TIME.is_match(time)) {
        return Err("a time of day must have the form 09:30");
    }
    Ok(first_day.cmp(second_day).then(first_time.cmp(second_time)))
}

/// Returns whether a text with digits may be ordered against one without. This is allowed if `word`
/// (the text without digits) is a literal, as in `source.name < "M"`, or if both are fields and
/// `with_digits` looks like a name.
fn is_comparable_with_word(with_digits: TextOperand<'_>, word: TextOperand<'_>) -> bool {
    let text = with_digits.text.trim();
    let is_name = text.starts_with(char::is_alphabetic) && !UNSORTABLE.is_match(text);
    word.is_literal || is_name && !with_digits.is_literal
}

fn has_digits(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// Replaces every digit with `0` and every letter with `a`, which leaves the text's layout.
fn character_classes(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| match c {
        '0'..='9' => '0',
        _ if c.is_alphabetic() => 'a',
        _ => c,
    })
}

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is well-formed")
}
