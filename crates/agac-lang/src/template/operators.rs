//! Rewrites three constructs in a prompt into function calls, because minijinja has no hook to
//! change how they behave.
//!
//! - `a > b` becomes `__compare(a, '>', ..., b)`, which reads text as a guard condition does and
//!   refuses to order other mixed types. minijinja orders any two values, so the CSV cell `"2"`
//!   would be greater than 3.
//! - `"%.2f" % x` becomes `__percent("%.2f", x)`, which formats as Python does.
//! - `= []` becomes `= __list()`, a list that can be appended to.

use minijinja::formatting::{FormatStyle, format};
use minijinja::machinery::{Span, Token, tokenize};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::appendable_list::AppendableList;
use super::errors::{invalid_operation, require_defined};
use super::format_limits::check_format;
use super::syntax_tree::byte_range;
use crate::expr::{Operand, compare_values};

/// The prefix of the name of each function that replaces an operator.
pub(super) const FUNCTION_PREFIX: &str = "__";

pub(super) fn register(environment: &mut Environment<'static>) {
    environment.add_function("__compare", compare);
    environment.add_function("__percent", percent_format);
    environment.add_function("__list", || Value::from_object(AppendableList::default()));
}

/// Replaces the operators in `source`, which must parse, with calls. Its lines keep their numbers.
pub(super) fn rewrite(source: &str, environment: &Environment<'_>) -> String {
    let mut edits = plan_edits(source, environment);
    // If `__compare(` and `__percent(` open at the same offset, the comparison must be the outer
    // call. Sorting ensures this, because its name sorts first.
    edits.sort();
    let mut result = String::new();
    let mut copied_to = 0;
    for edit in edits {
        result += &source[copied_to..edit.start];
        result += &edit.text;
        copied_to = edit.end;
    }
    result + &source[copied_to..]
}

/// The replacement of the bytes `start..end` of the source with `text`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OperatorEdit {
    start: usize,
    end: usize,
    text: String,
}

/// The call that is to replace one operator and its two operands.
struct OperatorCall {
    function: &'static str,
    /// The index of the left operand's first token.
    first_token: usize,
    /// The index of the right operand's last token.
    last_token: usize,
    /// The text that replaces the operator itself, and so goes between the operands.
    separator: String,
}

fn plan_edits(source: &str, environment: &Environment<'_>) -> Vec<OperatorEdit> {
    let (tokens, spans): (Vec<Token<'_>>, Vec<Span>) =
        tokenize(source, false, environment.syntax().clone()).map_while(Result::ok).unzip();
    let start_of = |index: usize| byte_range(spans[index]).start;
    let end_of = |index: usize| byte_range(spans[index]).end;
    let appends_to_lists =
        tokens.iter().any(|token| matches!(token, Token::Ident("append" | "extend")));
    let mut edits = Vec::new();
    let mut replace = |start, end, text| edits.push(OperatorEdit { start, end, text });
    for index in 1..tokens.len() {
        // Each pattern starts with the token before the one at `index`.
        let call = match &tokens[index - 1..] {
            [Token::Assign, Token::BracketOpen, Token::BracketClose, ..] if appends_to_lists => {
                replace(start_of(index), end_of(index + 1), "__list()".to_owned());
                continue;
            }
            [Token::Str(_) | Token::String(_), Token::Mod, ..] => Some(OperatorCall {
                function: "__percent",
                first_token: index - 1,
                last_token: find_operand_boundary(&tokens, index, OperandRole::FormatValues) - 1,
                separator: ",".to_owned(),
            }),
            [_, operator, ..] if is_comparison(operator) => {
                comparison_call(&tokens, index, &source[byte_range(spans[index])])
            }
            _ => None,
        };
        if let Some(call) = call
            && call.first_token < index
            && index < call.last_token
        {
            let call_start = start_of(call.first_token);
            let call_end = end_of(call.last_token);
            // The space separates the name from a keyword that touches the operand: `not(a) > b`.
            replace(call_start, call_start, format!(" {}(", call.function));
            replace(start_of(index), end_of(index), call.separator);
            replace(call_end, call_end, ")".to_owned());
        }
    }
    edits
}

/// Returns the call for the comparison at `index`, or `None` if it is in a chain like `a < b < c`.
fn comparison_call(tokens: &[Token<'_>], index: usize, symbol: &str) -> Option<OperatorCall> {
    let before = find_operand_boundary(tokens, index, OperandRole::ComparisonLeft);
    let after = find_operand_boundary(tokens, index, OperandRole::ComparisonRight);
    if is_comparison(&tokens[before]) || is_comparison(&tokens[after]) {
        return None;
    }
    let is_quoted = |operand: &[Token<'_>]| matches!(operand, [Token::Str(_) | Token::String(_)]);
    let left = if tokens.get(before + 1..index).is_some_and(is_quoted) { "left" } else { "" };
    let right = if tokens.get(index + 1..after).is_some_and(is_quoted) { "right" } else { "" };
    Some(OperatorCall {
        function: "__compare",
        first_token: before + 1,
        last_token: after - 1,
        separator: format!(",'{symbol}','{left} {right}',"),
    })
}

/// Which operand of which operator [`find_operand_boundary`] looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OperandRole {
    ComparisonLeft,
    ComparisonRight,
    /// The right side of `%`, which binds tightly and so also ends at arithmetic.
    FormatValues,
}

fn is_comparison(token: &Token<'_>) -> bool {
    matches!(token, Token::Lt | Token::Lte | Token::Gt | Token::Gte | Token::Eq | Token::Ne)
}

/// Walks away from the operator at `index`, and returns the index of the first token that is not
/// part of the operand.
fn find_operand_boundary(tokens: &[Token<'_>], mut index: usize, role: OperandRole) -> usize {
    let step: isize = if role == OperandRole::ComparisonLeft { -1 } else { 1 };
    let ends_at_arithmetic = role == OperandRole::FormatValues;
    let mut bracket_depth = 0;
    while let Some(next) = index.checked_add_signed(step).filter(|&next| next < tokens.len()) {
        index = next;
        let previous = &tokens[index.saturating_sub(1)];
        let is_boundary = match &tokens[index] {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                bracket_depth += step;
                bracket_depth < 0
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                bracket_depth -= step;
                bracket_depth < 0
            }
            _ if bracket_depth > 0 => false,
            // After a dot or `is`, a word is the name of a field or a test, and not a keyword.
            Token::Ident(_) if matches!(previous, Token::Dot | Token::Ident("is")) => false,
            Token::Ident(word) => {
                matches!(previous, Token::BlockStart)
                    || ["and", "or", "not", "if", "else", "in", "recursive"].contains(word)
            }
            // Directly after `%`, these are the sign of a number.
            Token::Plus | Token::Minus => ends_at_arithmetic && !matches!(previous, Token::Mod),
            Token::Mul | Token::Div | Token::FloorDiv | Token::Mod | Token::Tilde => {
                ends_at_arithmetic
            }
            Token::Comma
            | Token::Colon
            | Token::Assign
            | Token::VariableStart
            | Token::VariableEnd
            | Token::BlockEnd => true,
            other => is_comparison(other),
        };
        if is_boundary {
            break;
        }
    }
    index
}

/// Implements `__compare`. `quoted_sides` contains the word `left` or `right` for each operand that
/// is a string literal in the template.
fn compare(
    state: &mut State<'_, '_>,
    left: &Value,
    symbol: &str,
    quoted_sides: &str,
    right: &Value,
) -> Result<bool, Error> {
    require_defined(state, left)?;
    require_defined(state, right)?;
    let has_text = left.as_str().is_some() || right.as_str().is_some();
    if has_text
        && let Some(first) = to_json_scalar(left)
        && let Some(second) = to_json_scalar(right)
    {
        let first = Operand { value: &first, is_literal: quoted_sides.contains("left") };
        let second = Operand { value: &second, is_literal: quoted_sides.contains("right") };
        let is_text_equality = left.kind() == right.kind() && matches!(symbol, "==" | "!=");
        if !is_text_equality && let Some(result) = compare_values(first, symbol, second) {
            return Ok(result);
        }
    }
    if matches!(symbol, "==" | "!=") {
        return state.perform_test(symbol, &[left.clone(), right.clone()]);
    }
    let is_nonblank_text =
        |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
    if is_nonblank_text(left) && is_nonblank_text(right) {
        return Err(invalid_operation(format!(
            "{symbol} cannot order these texts; use plain numbers, or dates such as 2024-03-01"
        )));
    }
    let kind = |value: &Value| {
        if value.kind() == ValueKind::Bool { ValueKind::Number } else { value.kind() }
    };
    if kind(left) != kind(right) || left.is_none() {
        let left = left.kind();
        let right = right.kind();
        return Err(invalid_operation(format!(
            "{symbol} cannot compare {left} with {right}; the filters int and float convert"
        )));
    }
    state.perform_test(symbol, &[left.clone(), right.clone()])
}

/// Converts text, a number or a boolean to the JSON that the guard language compares.
fn to_json_scalar(value: &Value) -> Option<serde_json::Value> {
    let is_scalar = matches!(value.kind(), ValueKind::String | ValueKind::Number | ValueKind::Bool);
    if is_scalar { serde_json::to_value(value).ok() } else { None }
}

/// Implements `__percent`. As in Python, a tuple supplies one value for each field of the pattern.
fn percent_format(
    state: &mut State<'_, '_>,
    pattern: &str,
    values: &Value,
) -> Result<String, Error> {
    require_defined(state, values)?;
    let values =
        if values.is_tuple() { values.try_iter()?.collect() } else { vec![values.clone()] };
    check_format(state, FormatStyle::Printf, pattern, &values)?;
    format(FormatStyle::Printf, pattern, &values)
}
