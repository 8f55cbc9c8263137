//! Splits the text of a guard condition into tokens for the parser.

use std::ops::Range;

use agac_base::text::{SyntaxError, truncate_chars};
use serde_json::{Number, Value};
use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, delimited, opt, preceded, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, none_of, one_of, take, take_while};

/// The maximum number of repeats of an unexpected character, as in `&&`, that an error quotes.
const MAX_QUOTED_REPEATS: usize = 3;

type ExprLexResult<T> = winnow::Result<T, EmptyError>;

#[derive(Clone)]
pub(super) enum ExprTokenKind {
    /// A keyword or a dotted path.
    Word,
    Symbol,
    /// A number or a quoted string.
    Literal(Value),
    End,
}

#[derive(Clone)]
pub(super) struct ExprToken<'a> {
    pub(super) kind: ExprTokenKind,
    pub(super) text: &'a str,
    pub(super) span: Range<usize>,
}

/// Returns the tokens of `source`. The last is always [`ExprTokenKind::End`].
pub(super) fn tokenize(source: &str) -> Result<Vec<ExprToken<'_>>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while !rest.is_empty() {
        let start = source.len() - rest.len();
        let (kind, text) = lex_token
            .with_taken()
            .parse_next(&mut rest)
            .map_err(|_| unexpected_char_error(source, start))?;
        tokens.push(ExprToken { kind, text, span: start..start + text.len() });
        rest = rest.trim_start();
    }
    let end = source.trim_end().len();
    tokens.push(ExprToken { kind: ExprTokenKind::End, text: "", span: end..end });
    Ok(tokens)
}

fn lex_token(input: &mut &str) -> ExprLexResult<ExprTokenKind> {
    let symbol = alt((
        alt(("==", "!=", "<=", ">=", "<>")).void(),
        one_of(['<', '>', '(', ')', '[', ']', ',']).void(),
    ));
    alt((
        (lex_identifier, repeat(0.., ('.', lex_path_segment))).map(|((), ())| ExprTokenKind::Word),
        lex_number.map(|number| ExprTokenKind::Literal(Value::Number(number))),
        alt((lex_string('"'), lex_string('\'')))
            .map(|text| ExprTokenKind::Literal(Value::String(text))),
        symbol.value(ExprTokenKind::Symbol),
    ))
    .parse_next(input)
}

fn lex_identifier(input: &mut &str) -> ExprLexResult<()> {
    let first = one_of(|c: char| c.is_alphabetic() || c == '_');
    (first, take_while(0.., |c: char| c.is_alphanumeric() || c == '_')).void().parse_next(input)
}

/// Reads a key or a list position inside a path.
fn lex_path_segment(input: &mut &str) -> ExprLexResult<()> {
    take_while(1.., |c: char| c.is_alphanumeric() || c == '_').void().parse_next(input)
}

/// Reads a number. It accepts `+1`, `007`, `.5` and `5.` too, and rewrites them as JSON.
fn lex_number(input: &mut &str) -> ExprLexResult<Number> {
    let sign = opt(one_of(['+', '-'])).parse_next(input)?;
    let with_whole_part = (digit1, opt(preceded('.', digit0)));
    let fraction_only = (digit0, preceded('.', digit1).map(Some));
    let (whole, fraction) = alt((with_whole_part, fraction_only)).parse_next(input)?;
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1).take();
    let exponent = opt(exponent).parse_next(input)?.unwrap_or("");

    let sign = if sign == Some('-') { "-" } else { "" };
    let whole = whole.trim_start_matches('0');
    // The padding puts a zero on whichever side of the point has no digit.
    let fraction = fraction.map(|digits| format!(".{digits:0<1}")).unwrap_or_default();
    format!("{sign}{whole:0>1}{fraction}{exponent}").parse().map_err(|_| EmptyError)
}

fn lex_string<'a>(quote: char) -> impl Parser<&'a str, String, EmptyError> {
    // A backslash that starts no known escape is kept, as in Python.
    delimited(quote, repeat(0.., alt((preceded('\\', lex_escape), none_of([quote])))), quote)
}

/// Reads what follows the backslash of an escape in a string.
fn lex_escape(input: &mut &str) -> ExprLexResult<char> {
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
fn unexpected_char_error(source: &str, start: usize) -> SyntaxError {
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
        format!("unexpected `{}`", truncate_chars(text, MAX_QUOTED_REPEATS)),
        hint,
    )
}
