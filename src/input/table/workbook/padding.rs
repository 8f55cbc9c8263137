//! Number formats that put zeros before a whole number, such as `00000` or `000\-00\-0000`.
//!
//! Such a number is a code whose zeros are stored nowhere else, so it is read as it is shown.

use crate::input::table::cell::CURRENCY_SIGNS;

/// As long as Excel lets a format be.
const LONGEST_FORMAT: usize = 255;

/// The sections of a format, which semicolons separate.
pub(super) struct Padding(Vec<Section>);

#[derive(Default)]
struct Section {
    condition: Option<Condition>,
    parts: Vec<Part>,
    /// It shows an amount, or no number at all: it has decimals, thousands, a currency or the like.
    is_other: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// `0` shows a digit, or else a zero.
    Digit,
    /// `#` and `?` show a digit if there is one.
    OptionalDigit,
    Literal(char),
}

/// A test in brackets, such as `[<=99999]`.
struct Condition {
    operator: String,
    bound: f64,
}

impl Padding {
    /// `None` for a format that does not pad.
    pub(super) fn parse(code: &str) -> Option<Self> {
        if code.len() > LONGEST_FORMAT {
            return None;
        }
        let mut sections = Vec::new();
        let mut section = Section::default();
        let mut chars = code.chars();
        while let Some(symbol) = chars.next() {
            match symbol {
                ';' => sections.push(std::mem::take(&mut section)),
                '0' => section.parts.push(Part::Digit),
                '#' | '?' => section.parts.push(Part::OptionalDigit),
                '\\' => section.parts.extend(chars.next().map(Part::Literal)),
                '"' => section
                    .parts
                    .extend(chars.by_ref().take_while(|&c| c != '"').map(Part::Literal)),
                // These only align the cell, by the width of the next character.
                '_' | '*' => drop(chars.next()),
                '[' => section
                    .read_brackets(&chars.by_ref().take_while(|&c| c != ']').collect::<String>()),
                '.' | ',' | '%' | '/' | '@' => section.is_other = true,
                'E' | 'e' => section.is_other = true,
                other => section.parts.push(Part::Literal(other)),
            }
        }
        sections.push(section);
        // With no conditions, the first section is the one for positive numbers.
        let deciding = if sections[0].condition.is_some() { &sections[..] } else { &sections[..1] };
        deciding.iter().any(Section::pads).then_some(Self(sections))
    }

    /// A whole number that is not negative, as the format shows it.
    pub(super) fn apply(&self, number: f64) -> Option<String> {
        let admits =
            |section: &&Section| section.condition.as_ref().is_none_or(|test| test.holds(number));
        let section = match self.0.as_slice() {
            [first, _, for_zero, ..] if number == 0.0 && first.condition.is_none() => for_zero,
            sections => sections.iter().find(admits)?,
        };
        section.shows_code().then(|| section.show(&number.abs().to_string()))
    }
}

impl Section {
    /// Brackets hold a condition, a colour, a locale such as `$-409`, or a currency such as `$€-407`.
    fn read_brackets(&mut self, content: &str) {
        if let Some(currency) = content.strip_prefix('$') {
            self.is_other |= !currency.starts_with('-');
        }
        let bound = content.trim_start_matches(['<', '>', '=']);
        let operator = &content[..content.len() - bound.len()];
        if let Ok(bound) = bound.trim().parse()
            && !operator.is_empty()
        {
            self.condition = Some(Condition { operator: operator.to_owned(), bound });
        }
    }

    /// Whether it shows a whole number, with no currency and no unit such as ` kg`.
    fn shows_code(&self) -> bool {
        let Some(last_digit) = self.parts.iter().rposition(Part::is_digit) else { return false };
        let is_currency =
            |part: &Part| matches!(part, Part::Literal(c) if CURRENCY_SIGNS.contains(c));
        let has_unit = matches!(
            self.parts[last_digit + 1..],
            [Part::Literal(' '), Part::Literal(first), ..] if first.is_alphabetic()
        );
        !self.is_other && !has_unit && !self.parts.iter().any(is_currency)
    }

    /// Whether a zero may come before the number's own digits.
    fn pads(&self) -> bool {
        let last_digit = self.parts.iter().rposition(Part::is_digit).unwrap_or(0);
        let is_zero = |part: &Part| matches!(part, Part::Digit | Part::Literal('0'));
        self.shows_code() && self.parts[..last_digit].iter().any(is_zero)
    }

    /// Fills the places from the right. The first place takes all digits that are left.
    fn show(&self, digits: &str) -> String {
        let first_digit = self.parts.iter().position(Part::is_digit);
        let mut digits = digits.chars().rev();
        let mut reversed = Vec::new();
        for (at, part) in self.parts.iter().enumerate().rev() {
            match part {
                Part::Digit => reversed.push(digits.next().unwrap_or('0')),
                Part::OptionalDigit => reversed.extend(digits.next()),
                Part::Literal(literal) => reversed.push(*literal),
            }
            if Some(at) == first_digit {
                reversed.extend(digits.by_ref());
            }
        }
        reversed.iter().rev().collect::<String>().trim().to_owned()
    }
}

impl Part {
    fn is_digit(&self) -> bool {
        matches!(self, Self::Digit | Self::OptionalDigit)
    }
}

impl Condition {
    fn holds(&self, number: f64) -> bool {
        let sign = if number < self.bound {
            '<'
        } else if number > self.bound {
            '>'
        } else {
            '='
        };
        self.operator.contains(sign)
    }
}
