//! A condition's text, cut into tokens.

use std::ops::Range;

use serde_json::{Number, Value};
use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, delimited, opt, preceded, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, none_of, one_of, take, take_while};

use super::SyntaxError;

type Parsed<T> = winnow::Result<T, EmptyError>;

#[derive(Clone)]
pub(super) enum Kind {
    /// A keyword or a dotted path.
    Word,
    Sign,
    /// A number or a quoted string.
    Literal(Value),
    End,
}

#[derive(Clone)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) span: Range<usize>,
}

/// The last token is always [`Kind::End`].
pub(super) fn tokens(source: &str) -> Result<Vec<Token<'_>>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while !rest.is_empty() {
        let start = source.len() - rest.len();
        let (kind, text) =
            token.with_taken().parse_next(&mut rest).map_err(|_| stray(source, start))?;
        tokens.push(Token { kind, text, span: start..start + text.len() });
        rest = rest.trim_start();
    }
    let end = source.trim_end().len();
    tokens.push(Token { kind: Kind::End, text: "", span: end..end });
    Ok(tokens)
}

fn token(input: &mut &str) -> Parsed<Kind> {
    let sign = alt((
        alt(("==", "!=", "<=", ">=", "<>")).void(),
        one_of(['<', '>', '(', ')', '[', ']', ',']).void(),
    ));
    alt((
        (name, repeat(0.., ('.', step))).map(|((), ())| Kind::Word),
        number.map(|number| Kind::Literal(Value::Number(number))),
        alt((quoted('"'), quoted('\''))).map(|text| Kind::Literal(Value::String(text))),
        sign.value(Kind::Sign),
    ))
    .parse_next(input)
}

fn name(input: &mut &str) -> Parsed<()> {
    let first = one_of(|c: char| c.is_alphabetic() || c == '_');
    (first, take_while(0.., |c: char| c.is_alphanumeric() || c == '_')).void().parse_next(input)
}

/// A key or a list position inside a path.
fn step(input: &mut &str) -> Parsed<()> {
    take_while(1.., |c: char| c.is_alphanumeric() || c == '_').void().parse_next(input)
}

/// Takes `+1`, `007`, `.5` and `5.` too, which JSON does not.
fn number(input: &mut &str) -> Parsed<Number> {
    let digits =
        alt(((digit1, opt(preceded('.', digit0))), (digit0, preceded('.', digit1).map(Some))));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1).take();
    (opt(one_of(['+', '-'])), digits, opt(exponent))
        .verify_map(
            |(sign, (whole, fraction), exponent): (_, (&str, Option<&str>), Option<&str>)| {
                let sign = if sign == Some('-') { "-" } else { "" };
                let fraction = fraction.map(|digits| format!(".{digits:0<1}")).unwrap_or_default();
                format!(
                    "{sign}{:0>1}{fraction}{}",
                    whole.trim_start_matches('0'),
                    exponent.unwrap_or("")
                )
                .parse()
                .ok()
            },
        )
        .parse_next(input)
}

fn quoted<'a>(quote: char) -> impl Parser<&'a str, String, EmptyError> {
    // A backslash that starts no known escape stays, as in Python.
    delimited(quote, repeat(0.., alt((preceded('\\', escape), none_of([quote])))), quote)
}

fn escape(input: &mut &str) -> Parsed<char> {
    let code = take(4_usize).verify_map(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
    let letter = any.verify_map(|c| match c {
        'n' => Some('\n'),
        't' => Some('\t'),
        'r' => Some('\r'),
        'b' => Some('\u{8}'),
        'f' => Some('\u{c}'),
        '\\' | '"' | '\'' => Some(c),
        _ => None,
    });
    alt((preceded('u', code), letter)).parse_next(input)
}

/// Explains the character at `start`, which begins no token.
fn stray(source: &str, start: usize) -> SyntaxError {
    let rest = &source[start..];
    let found = rest.chars().next().unwrap_or_default();
    let hint = match found {
        '"' | '\'' => {
            return SyntaxError::new(
                start..source.len(),
                "this quote is never closed",
                format!("end the text with {found}"),
            );
        }
        '=' => "compare with `==`, `!=`, `<`, `<=`, `>` or `>=`",
        '&' => "write `AND`",
        '|' => "write `OR`",
        '!' => "write `NOT`, or `!=` to compare",
        '{' | '}' | '$' => "name a field with no braces, as in `review.stars >= 4`",
        '.' => "a path is names joined by dots, with no spaces",
        '“' | '”' | '‘' | '’' | '`' => "put text in straight quotes: \" or '",
        '+' | '-' | '*' | '/' | '%' => {
            "a condition has no arithmetic; put text in quotes, and compute values in a tool"
        }
        _ => "put text in quotes",
    };
    let text = &rest[..rest.len() - rest.trim_start_matches(found).len()];
    SyntaxError::new(
        start..start + text.len(),
        format!("unexpected `{}`", crate::text::clipped(text, 3)),
        hint,
    )
}
