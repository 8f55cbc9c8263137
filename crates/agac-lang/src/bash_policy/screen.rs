//! One pass over a command's characters, before it is parsed.
//!
//! The parser recurses and backtracks, so nesting is bounded here. It also reads a few rare
//! spellings differently from bash, and those are refused.

use super::OpaqueCommandError;

const MAX_COMMAND_BYTES: usize = 16_000;
const MAX_NESTING: usize = 5;

pub(super) fn check(command: &str) -> Result<(), OpaqueCommandError> {
    if command.len() > MAX_COMMAND_BYTES {
        return Err(OpaqueCommandError(format!(
            "the command is longer than {MAX_COMMAND_BYTES} bytes"
        )));
    }
    if command.contains('\0') {
        return Err(OpaqueCommandError::unparsable());
    }
    let mut rest = command.as_bytes();
    let (mut in_quotes, mut parentheses, mut brackets) = (false, 0_usize, 0_usize);
    let mut starts_word = true;
    while let [first, tail @ ..] = rest {
        let mut ends_word = false;
        rest = match rest {
            [b'\\', b'\n', tail @ ..] => {
                ends_word = starts_word;
                tail
            }
            // Bash joins the lines first, so this may be the start of anything.
            [b'$' | b'<' | b'>' | b'(' | b')', b'\\', b'\n', ..] => {
                return Err(OpaqueCommandError::unsupported("a line break inside an operator"));
            }
            [b'\\', b'$', b'\'', ..] if !in_quotes => return Err(ambiguous_dollar_error()),
            [b'\\', _, tail @ ..] => tail,
            [b'`', ..] => return Err(OpaqueCommandError::unsupported("backticks")),
            [b'$', b'\'', tail @ ..] if !in_quotes => skip_quoted(tail, true)?,
            [b'$', tail @ ..] => skip_expansion(tail)?,
            [b'"', ..] => {
                in_quotes = !in_quotes;
                tail
            }
            _ if in_quotes => tail,
            [b'\'', ..] => skip_quoted(tail, false)?,
            [b'#', ..] if starts_word && parentheses == 0 => {
                &tail[tail.iter().position(|&byte| byte == b'\n').unwrap_or(tail.len())..]
            }
            // In an array or a regular expression, it may be no comment.
            [b'#', ..] if starts_word => {
                return Err(OpaqueCommandError::unsupported("a comment inside parentheses"));
            }
            [b')', b'#', ..] => return Err(OpaqueCommandError::unparsable()),
            [b'<' | b'>', b'(', ..] => {
                return Err(OpaqueCommandError::unsupported("process substitution"));
            }
            [b'<', b'<', b'<', next, ..] if !b"<(\\".contains(next) => {
                ends_word = true;
                &rest[3..]
            }
            [b'<', b'<', ..] => return Err(OpaqueCommandError::unsupported("a heredoc")),
            [b'(', b'(', tail @ ..] => skip_arithmetic(tail, b";").ok_or_else(arithmetic_error)?,
            _ => {
                match first {
                    b'(' => parentheses += 1,
                    b')' => parentheses = parentheses.saturating_sub(1),
                    b'[' => brackets += 1,
                    b']' => brackets = brackets.saturating_sub(1),
                    _ => {}
                }
                ends_word = b" \t\n;&|()<>".contains(first);
                tail
            }
        };
        starts_word = ends_word;
        brackets = if starts_word { 0 } else { brackets };
        if parentheses.max(brackets) > MAX_NESTING {
            return Err(too_complex_error());
        }
    }
    Ok(())
}

pub(super) fn too_complex_error() -> OpaqueCommandError {
    OpaqueCommandError("the command has too many parts, or nests them too deeply".into())
}

fn ambiguous_dollar_error() -> OpaqueCommandError {
    OpaqueCommandError::unsupported("an ambiguous `$`")
}

pub(super) fn arithmetic_error() -> OpaqueCommandError {
    OpaqueCommandError::unsupported("`((` around more than plain arithmetic")
}

fn skip_quoted(mut rest: &[u8], has_escapes: bool) -> Result<&[u8], OpaqueCommandError> {
    loop {
        rest = match rest {
            [] => return Err(OpaqueCommandError::unparsable()),
            [b'\'', tail @ ..] => return Ok(tail),
            [b'\\', _, tail @ ..] if has_escapes => tail,
            [_, tail @ ..] => tail,
        };
    }
}

fn skip_expansion(rest: &[u8]) -> Result<&[u8], OpaqueCommandError> {
    match rest {
        [b'(', b'(', tail @ ..] => skip_arithmetic(tail, b"").ok_or_else(arithmetic_error),
        [b'(', ..] => Err(OpaqueCommandError::unsupported("`$(...)`")),
        [b'[', ..] => Err(OpaqueCommandError::unsupported("`$[...]`")),
        [b'{', tail @ ..] => skip_parameter(tail).ok_or_else(|| {
            OpaqueCommandError::unsupported("quotes, commands or indirection inside `${...}`")
        }),
        [b'$', b'(' | b'{' | b'[' | b'\'' | b'\\', ..] => Err(ambiguous_dollar_error()),
        [b'$', tail @ ..] => Ok(tail),
        _ => Ok(rest),
    }
}

/// What follows `${...}`, if that holds only a name, an operator and plain text.
fn skip_parameter(rest: &[u8]) -> Option<&[u8]> {
    let (inside, after) = rest.split_at(rest.iter().position(|&byte| byte == b'}')?);
    // The parser would follow an open bracket past the brace, some twenty times over.
    let brackets = inside.iter().filter(|byte| b"[]".contains(byte));
    let brackets: String = brackets.map(|&byte| char::from(byte)).collect();
    // `${ ls }` runs a command since bash 5.3. `${!x}` and `${x@P}` evaluate a variable's value.
    let is_plain = !b" \t!".contains(inside.first()?)
        && !inside.ends_with(b"@P")
        && !inside.iter().any(|byte| b"'\"\\`(){<>;&|\n".contains(byte))
        && !inside.windows(2).any(|pair| pair == b"$[")
        && ["", "[]", "[][]", "[[]]"].contains(&brackets.as_str());
    is_plain.then(|| &after[1..])
}

/// What follows `((...))`, if that holds only numbers, variables and operators.
fn skip_arithmetic<'a>(mut rest: &'a [u8], also: &[u8]) -> Option<&'a [u8]> {
    let mut depth = 0;
    loop {
        rest = match rest {
            [b')', b')', tail @ ..] if depth == 0 => return Some(tail),
            [b'$', b'(', ..] | [b'<', b'<', ..] => return None,
            [b'$', b'{', tail @ ..] => skip_parameter(tail)?,
            [b'$' | b'0'..=b'9', b'#', tail @ ..] => tail,
            [b'(', tail @ ..] if depth < 3 => {
                depth += 1;
                tail
            }
            [b')', tail @ ..] if depth > 0 => {
                depth -= 1;
                tail
            }
            [byte, tail @ ..]
                if byte.is_ascii_alphanumeric()
                    || b" \t_$+-*/%<>=!&|^~?:,".contains(byte)
                    || also.contains(byte) =>
            {
                tail
            }
            _ => return None,
        };
    }
}
