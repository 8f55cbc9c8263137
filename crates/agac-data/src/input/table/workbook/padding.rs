//! Applies Excel's number formats that put zeros before a whole number, such as `00000` or
//! `000\-00\-0000`.
//!
//! Such a number is a code, such as a postal code, whose zeros are stored nowhere else, so it is
//! read as it is shown.

use crate::input::table::unit_names::CURRENCY_SIGNS;

/// Excel lets a format be this long.
const MAX_FORMAT_BYTES: usize = 255;

/// The sections of a format, which semicolons separate.
pub(super) struct ZeroPaddingFormat(Vec<NumberFormatSection>);

#[derive(Default)]
struct NumberFormatSection {
    condition: Option<NumberFormatCondition>,
    parts: Vec<NumberFormatPart>,
    /// Whether the section shows an amount or no number at all: it has decimals, thousands, a
    /// currency or the like.
    is_non_code_format: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NumberFormatPart {
    /// `0` shows a digit, or else a zero.
    Digit,
    /// `#` and `?` show a digit if there is one.
    OptionalDigit,
    Literal(char),
}

/// A test in brackets, such as `[<=99999]`.
struct NumberFormatCondition {
    operator: String,
    bound: f64,
}

impl ZeroPaddingFormat {
    /// Parses a format code, and returns `None` if it does not pad.
    pub(super) fn parse(code: &str) -> Option<Self> {
        if code.len() > MAX_FORMAT_BYTES {
            return None;
        }
        let mut sections = Vec::new();
        let mut section = NumberFormatSection::default();
        let mut chars = code.chars();
        while let Some(symbol) = chars.next() {
            match symbol {
                ';' => sections.push(std::mem::take(&mut section)),
                '0' => section.parts.push(NumberFormatPart::Digit),
                '#' | '?' => section.parts.push(NumberFormatPart::OptionalDigit),
                '\\' => section.parts.extend(chars.next().map(NumberFormatPart::Literal)),
                '"' => section.parts.extend(
                    chars.by_ref().take_while(|&c| c != '"').map(NumberFormatPart::Literal),
                ),
                // These only align the cell, by the width of the next character.
                '_' | '*' => {
                    chars.next();
                }
                '[' => {
                    let content: String = chars.by_ref().take_while(|&c| c != ']').collect();
                    section.read_brackets(&content);
                }
                '.' | ',' | '%' | '/' | '@' => section.is_non_code_format = true,
                'E' | 'e' => section.is_non_code_format = true,
                other => section.parts.push(NumberFormatPart::Literal(other)),
            }
        }
        sections.push(section);
        // With no conditions, the first section is the one for positive numbers.
        let deciding_sections =
            if sections[0].condition.is_some() { &sections[..] } else { &sections[..1] };
        deciding_sections
            .iter()
            .any(NumberFormatSection::has_leading_zeros)
            .then_some(Self(sections))
    }

    /// Returns a whole number that is not negative as the format shows it, or `None` if the format
    /// does not show it as a code.
    pub(super) fn apply(&self, number: f64) -> Option<String> {
        let applies = |section: &&NumberFormatSection| {
            section.condition.as_ref().is_none_or(|condition| condition.matches(number))
        };
        let section = match self.0.as_slice() {
            [first, _, for_zero, ..] if number == 0.0 && first.condition.is_none() => for_zero,
            sections => sections.iter().find(applies)?,
        };
        section.is_code_format().then(|| section.format_digits(&number.abs().to_string()))
    }
}

impl NumberFormatSection {
    /// Reads what stands in brackets: a condition, a colour, a locale such as `$-409`, or a
    /// currency such as `$€-407`.
    fn read_brackets(&mut self, content: &str) {
        if let Some(currency) = content.strip_prefix('$') {
            self.is_non_code_format |= !currency.starts_with('-');
        }
        let bound = content.trim_start_matches(['<', '>', '=']);
        let operator = &content[..content.len() - bound.len()];
        if let Ok(bound) = bound.trim().parse()
            && !operator.is_empty()
        {
            self.condition = Some(NumberFormatCondition { operator: operator.to_owned(), bound });
        }
    }

    /// Whether the section shows a whole number, with no currency and no unit such as ` kg`.
    fn is_code_format(&self) -> bool {
        let Some(last_digit) = self.parts.iter().rposition(NumberFormatPart::is_digit) else {
            return false;
        };
        let is_currency = |part: &NumberFormatPart| match part {
            NumberFormatPart::Literal(literal) => CURRENCY_SIGNS.contains(literal),
            NumberFormatPart::Digit | NumberFormatPart::OptionalDigit => false,
        };
        let has_unit = matches!(
            self.parts[last_digit + 1..],
            [NumberFormatPart::Literal(' '), NumberFormatPart::Literal(first), ..] if first.is_alphabetic()
        );
        !self.is_non_code_format && !has_unit && !self.parts.iter().any(is_currency)
    }

    /// Whether a zero may come before the number's own digits.
    fn has_leading_zeros(&self) -> bool {
        let last_digit = self.parts.iter().rposition(NumberFormatPart::is_digit).unwrap_or(0);
        let is_zero = |part: &NumberFormatPart| {
            matches!(part, NumberFormatPart::Digit | NumberFormatPart::Literal('0'))
        };
        self.is_code_format() && self.parts[..last_digit].iter().any(is_zero)
    }

    /// Fills the digit placeholders from the right. The leftmost placeholder takes all digits that
    /// are left.
    fn format_digits(&self, digits: &str) -> String {
        let first_digit = self.parts.iter().position(NumberFormatPart::is_digit);
        let mut digits = digits.chars().rev();
        let mut reversed = Vec::new();
        for (index, part) in self.parts.iter().enumerate().rev() {
            match part {
                NumberFormatPart::Digit => reversed.push(digits.next().unwrap_or('0')),
                NumberFormatPart::OptionalDigit => reversed.extend(digits.next()),
                NumberFormatPart::Literal(literal) => reversed.push(*literal),
            }
            if Some(index) == first_digit {
                reversed.extend(digits.by_ref());
            }
        }
        reversed.iter().rev().collect::<String>().trim().to_owned()
    }
}

impl NumberFormatPart {
    fn is_digit(&self) -> bool {
        matches!(self, Self::Digit | Self::OptionalDigit)
    }
}

impl NumberFormatCondition {
    fn matches(&self, number: f64) -> bool {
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
