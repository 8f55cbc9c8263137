//! Scans a shell command before the bash policy parses it, and rejects what cannot be parsed
//! safely.
//!
//! The parser recurses and backtracks, so nesting is bounded here. The parser also reads a few rare
//! spellings differently from bash. Those are rejected, as is syntax that hides a command, such as
//! `$(...)`.

use super::error::OpaqueCommandError;

const MAX_COMMAND_BYTES: usize = 16_000;
const MAX_NESTING: usize = 5;
const MAX_ARITHMETIC_NESTING: usize = 3;

/// Fails on a command that the parser must not be given.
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
    let mut in_double_quotes = false;
    let mut paren_depth = 0_usize;
    let mut bracket_depth = 0_usize;
    let mut starts_word = true;
    while let [first, tail @ ..] = rest {
        let mut ends_word = false;
        // Each arm gives what is left after the piece of syntax that it recognises.
        rest = match rest {
            [b'\\', b'\n', tail @ ..] => {
                ends_word = starts_word;
                tail
            }
            // Bash removes the line continuation first, so it could hide an operator such as `$(`.
            [b'$' | b'<' | b'>' | b'(' | b')', b'\\', b'\n', ..] => {
                return Err(OpaqueCommandError::unsupported("a line break inside an operator"));
            }
            [b'\\', b'$', b'\'', ..] if !in_double_quotes => {
                return Err(OpaqueCommandError::ambiguous_dollar());
            }
            [b'\\', _, tail @ ..] => tail,
            [b'`', ..] => return Err(OpaqueCommandError::unsupported("backticks")),
            [b'$', b'\'', tail @ ..] if !in_double_quotes => skip_ansi_c_quoted(tail)?,
            [b'$', tail @ ..] => skip_expansion(tail)?,
            [b'"', ..] => {
                in_double_quotes = !in_double_quotes;
                tail
            }
            _ if in_double_quotes => tail,
            [b'\'', ..] => skip_single_quoted(tail)?,
            [b'#', ..] if starts_word && paren_depth == 0 => {
                &tail[tail.iter().position(|&byte| byte == b'\n').unwrap_or(tail.len())..]
            }
            // In an array or a regular expression, a `#` might not start a comment.
            [b'#', ..] if starts_word => {
                return Err(OpaqueCommandError::unsupported("a comment inside parentheses"));
            }
            [b')', b'#', ..] => return Err(OpaqueCommandError::unparsable()),
            [b'<' | b'>', b'(', ..] => {
                return Err(OpaqueCommandError::unsupported("process substitution"));
            }
            // A here-string is allowed, unlike a heredoc.
            [b'<', b'<', b'<', next, ..] if !b"<(\\".contains(next) => {
                ends_word = true;
                &rest[3..]
            }
            [b'<', b'<', ..] => return Err(OpaqueCommandError::unsupported("a heredoc")),
            // Semicolons separate the three parts of `for ((...))`.
            [b'(', b'(', tail @ ..] => {
                skip_arithmetic(tail, b";").ok_or_else(OpaqueCommandError::not_plain_arithmetic)?
            }
            _ => {
                match first {
                    b'(' => paren_depth += 1,
                    b')' => paren_depth = paren_depth.saturating_sub(1),
                    b'[' => bracket_depth += 1,
                    b']' => bracket_depth = bracket_depth.saturating_sub(1),
                    _ => {}
                }
                ends_word = b" \t\n;&|()<>".contains(first);
                tail
            }
        };
        starts_word = ends_word;
        if starts_word {
            bracket_depth = 0;
        }
        if paren_depth.max(bracket_depth) > MAX_NESTING {
            return Err(OpaqueCommandError::too_complex());
        }
    }
    Ok(())
}

/// Returns what follows the quote that closes `'...'`.
fn skip_single_quoted(rest: &[u8]) -> Result<&[u8], OpaqueCommandError> {
    let end =
        rest.iter().position(|&byte| byte == b'\'').ok_or_else(OpaqueCommandError::unparsable)?;
    Ok(&rest[end + 1..])
}

/// Returns what follows the quote that closes `$'...'`, in which a backslash escapes.
fn skip_ansi_c_quoted(mut rest: &[u8]) -> Result<&[u8], OpaqueCommandError> {
    loop {
        rest = match rest {
            [] => return Err(OpaqueCommandError::unparsable()),
            [b'\'', tail @ ..] => return Ok(tail),
            [b'\\', _, tail @ ..] | [_, tail @ ..] => tail,
        };
    }
}

/// Checks the expansion that follows a `$`, and returns what is left after it.
fn skip_expansion(rest: &[u8]) -> Result<&[u8], OpaqueCommandError> {
    match rest {
        [b'(', b'(', tail @ ..] => {
            skip_arithmetic(tail, b"").ok_or_else(OpaqueCommandError::not_plain_arithmetic)
        }
        [b'(', ..] => Err(OpaqueCommandError::unsupported("`$(...)`")),
        [b'[', ..] => Err(OpaqueCommandError::unsupported("`$[...]`")),
        [b'{', tail @ ..] => skip_parameter(tail).ok_or_else(|| {
            OpaqueCommandError::unsupported("quotes, commands or indirection inside `${...}`")
        }),
        [b'$', b'(' | b'{' | b'[' | b'\'' | b'\\', ..] => {
            Err(OpaqueCommandError::ambiguous_dollar())
        }
        [b'$', tail @ ..] => Ok(tail),
        _ => Ok(rest),
    }
}

/// Returns what follows `${...}`, if the braces contain only a name, an operator and plain text.
fn skip_parameter(rest: &[u8]) -> Option<&[u8]> {
    let (inside, after) = rest.split_at(rest.iter().position(|&byte| byte == b'}')?);
    // Only balanced brackets are allowed. After an unclosed `[`, the parser would scan past the
    // closing brace some twenty times.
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

/// Returns what follows `((...))`, if the parentheses contain only numbers, variables, operators
/// and the bytes in `also_allowed`.
fn skip_arithmetic<'a>(mut rest: &'a [u8], also_allowed: &[u8]) -> Option<&'a [u8]> {
    let mut depth = 0;
    loop {
        rest = match rest {
            [b')', b')', tail @ ..] if depth == 0 => return Some(tail),
            [b'$', b'(', ..] | [b'<', b'<', ..] => return None,
            [b'$', b'{', tail @ ..] => skip_parameter(tail)?,
            // In `$#` and in a number with a base, such as `16#ff`, `#` is not a comment.
            [b'$' | b'0'..=b'9', b'#', tail @ ..] => tail,
            [b'(', tail @ ..] if depth < MAX_ARITHMETIC_NESTING => {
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
                    || also_allowed.contains(byte) =>
            {
                tail
            }
            _ => return None,
        };
    }
}
