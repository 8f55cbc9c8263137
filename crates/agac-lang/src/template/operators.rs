//! Three things that minijinja has no hook for. Each is rewritten to a call.
//!
//! - A comparison reads text as a guard does, and an ordering of other mixed types fails. minijinja
//!   orders any two values, so the CSV cell `"2"` would be greater than 3.
//! - `"%.2f" % x` formats.
//! - A list that starts as `[]` can be appended to.

use minijinja::formatting::{FormatStyle, format};
use minijinja::machinery::{Span, Token, tokenize};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::filters::{invalid_operation, require_defined};
use super::growing::AppendableList;
use super::limits;
use crate::expr::{Operand, compare_values};

/// Starts the name of each function that stands in for an operator.
pub(super) const FUNCTION_PREFIX: &str = "__";

pub(super) fn register(environment: &mut Environment<'static>) {
    environment.add_function("__compare", compare);
    environment.add_function("__percent", percent_format);
    environment.add_function("__list", || Value::from_object(AppendableList::default()));
}

/// `source` must parse. Its lines keep their numbers.
pub(super) fn rewrite(source: &str, environment: &Environment<'_>) -> String {
    let (tokens, spans): (Vec<Token<'_>>, Vec<Span>) =
        tokenize(source, false, environment.syntax().clone()).map_while(Result::ok).unzip();
    let (start, end) =
        (|at: usize| spans[at].start_offset as usize, |at: usize| spans[at].end_offset as usize);
    let grows = tokens.iter().any(|token| matches!(token, Token::Ident("append" | "extend")));
    let mut edits: Vec<(usize, usize, String)> = Vec::new();
    for at in 1..tokens.len() {
        let (first, last, call, middle) = match &tokens[at - 1..] {
            [Token::Assign, Token::BracketOpen, Token::BracketClose, ..] if grows => {
                edits.push((start(at), end(at + 1), "__list()".into()));
                continue;
            }
            [Token::Str(_) | Token::String(_), Token::Mod, ..] => {
                let after = find_operand_boundary(&tokens, at, 1, true);
                (at - 1, after - 1, "__percent(", ",".to_owned())
            }
            [_, operator, ..] if is_comparison(operator) => {
                let (before, after) = (
                    find_operand_boundary(&tokens, at, -1, false),
                    find_operand_boundary(&tokens, at, 1, false),
                );
                if is_comparison(&tokens[before]) || is_comparison(&tokens[after]) {
                    continue;
                }
                let is_quoted =
                    |operand: &[Token<'_>]| matches!(operand, [Token::Str(_) | Token::String(_)]);
                let left =
                    if tokens.get(before + 1..at).is_some_and(is_quoted) { "left" } else { "" };
                let right =
                    if tokens.get(at + 1..after).is_some_and(is_quoted) { "right" } else { "" };
                let sign = &source[start(at)..end(at)];
                (before + 1, after - 1, "__compare(", format!(",'{sign}','{left} {right}',"))
            }
            _ => continue,
        };
        if first < at && at < last {
            // The space keeps the name apart from a keyword that touches the operand, as in `not(a) > b`.
            edits.push((start(first), start(first), format!(" {call}")));
            edits.extend([(start(at), end(at), middle), (end(last), end(last), ")".into())]);
        }
    }
    // Where both calls open at one place, the comparison is the outer one, and its name sorts first.
    edits.sort();
    let (mut result, mut done) = (String::new(), 0);
    for (from, to, text) in edits {
        result.extend([&source[done..from], &text]);
        done = to;
    }
    result + &source[done..]
}

fn is_comparison(token: &Token<'_>) -> bool {
    matches!(token, Token::Lt | Token::Lte | Token::Gt | Token::Gte | Token::Eq | Token::Ne)
}

/// The first token past the operand beside the operator at `at`: to its right if `step` is 1, to its left if -1.
/// A `tight` operand also ends at arithmetic.
fn find_operand_boundary(tokens: &[Token<'_>], mut at: usize, step: isize, tight: bool) -> usize {
    let mut depth = 0;
    while let Some(next) = at.checked_add_signed(step).filter(|&next| next < tokens.len()) {
        at = next;
        let before = &tokens[at.saturating_sub(1)];
        let ends = match &tokens[at] {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                depth += step;
                depth < 0
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                depth -= step;
                depth < 0
            }
            _ if depth > 0 => false,
            Token::Ident(_) if matches!(before, Token::Dot | Token::Ident("is")) => false,
            Token::Ident(word) => {
                matches!(before, Token::BlockStart)
                    || ["and", "or", "not", "if", "else", "in", "recursive"].contains(word)
            }
            Token::Plus | Token::Minus => tight && !matches!(before, Token::Mod),
            Token::Mul | Token::Div | Token::FloorDiv | Token::Mod | Token::Tilde => tight,
            Token::Comma
            | Token::Colon
            | Token::Assign
            | Token::VariableStart
            | Token::VariableEnd
            | Token::BlockEnd => true,
            other => is_comparison(other),
        };
        if ends {
            break;
        }
    }
    at
}

fn compare(
    state: &mut State<'_, '_>,
    left: &Value,
    sign: &str,
    quoted_sides: &str,
    right: &Value,
) -> Result<bool, Error> {
    require_defined(state, left)?;
    require_defined(state, right)?;
    let has_text = left.as_str().is_some() || right.as_str().is_some();
    if has_text && let Some((first, second)) = to_json_scalar(left).zip(to_json_scalar(right)) {
        let first = Operand { value: &first, is_literal: quoted_sides.contains("left") };
        let second = Operand { value: &second, is_literal: quoted_sides.contains("right") };
        let is_text_equality = left.kind() == right.kind() && matches!(sign, "==" | "!=");
        if !is_text_equality && let Some(result) = compare_values(first, sign, second) {
            return Ok(result);
        }
    }
    if matches!(sign, "==" | "!=") {
        return state.perform_test(sign, &[left.clone(), right.clone()]);
    }
    let is_filled = |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
    if is_filled(left) && is_filled(right) {
        return Err(invalid_operation(format!(
            "{sign} cannot order these texts; use plain numbers, or dates such as 2024-03-01"
        )));
    }
    let kind = |value: &Value| {
        if value.kind() == ValueKind::Bool { ValueKind::Number } else { value.kind() }
    };
    if kind(left) != kind(right) || left.is_none() {
        let (left, right) = (left.kind(), right.kind());
        return Err(invalid_operation(format!(
            "{sign} cannot compare {left} with {right}; the filters int and float convert"
        )));
    }
    state.perform_test(sign, &[left.clone(), right.clone()])
}

/// The value as a guard sees it, if it is text, a number or a boolean.
fn to_json_scalar(value: &Value) -> Option<serde_json::Value> {
    let is_scalar = matches!(value.kind(), ValueKind::String | ValueKind::Number | ValueKind::Bool);
    is_scalar.then(|| serde_json::to_value(value).ok())?
}

fn percent_format(
    state: &mut State<'_, '_>,
    pattern: &str,
    values: &Value,
) -> Result<String, Error> {
    require_defined(state, values)?;
    let values =
        if values.is_tuple() { values.try_iter()?.collect() } else { vec![values.clone()] };
    limits::check_format(state, FormatStyle::Printf, pattern, &values)?;
    format(FormatStyle::Printf, pattern, &values)
}
