//! One pass over a command's characters, before it is parsed.
//!
//! The parser recurses and backtracks, so nesting is bounded here. It also reads a few rare
//! spellings differently from bash, and those are refused.

use super::Opaque;

const LONGEST: usize = 16_000;
const DEEPEST: usize = 5;

pub(super) fn check(command: &str) -> Result<(), Opaque> {
    if command.len() > LONGEST {
        return Err(Opaque(format!("the command is longer than {LONGEST} bytes")));
    }
    if command.contains('\0') {
        return Err(Opaque::unparsable());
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
                return Err(Opaque::uses("a line break inside an operator"));
            }
            [b'\\', b'$', b'\'', ..] if !in_quotes => return Err(odd_dollar()),
            [b'\\', _, tail @ ..] => tail,
            [b'`', ..] => return Err(Opaque::uses("backticks")),
            [b'$', b'\'', tail @ ..] if !in_quotes => after_quote(tail, true)?,
            [b'$', tail @ ..] => after_dollar(tail)?,
            [b'"', ..] => {
                in_quotes = !in_quotes;
                tail
            }
            _ if in_quotes => tail,
            [b'\'', ..] => after_quote(tail, false)?,
            [b'#', ..] if starts_word && parentheses == 0 => {
                &tail[tail.iter().position(|&byte| byte == b'\n').unwrap_or(tail.len())..]
            }
            // In an array or a regular expression, it may be no comment.
            [b'#', ..] if starts_word => return Err(Opaque::uses("a comment inside parentheses")),
            [b')', b'#', ..] => return Err(Opaque::unparsable()),
            [b'<' | b'>', b'(', ..] => return Err(Opaque::uses("process substitution")),
            [b'<', b'<', b'<', next, ..] if !b"<(\\".contains(next) => {
                ends_word = true;
                &rest[3..]
            }
            [b'<', b'<', ..] => return Err(Opaque::uses("a heredoc")),
            [b'(', b'(', tail @ ..] => after_arithmetic(tail, b";").ok_or_else(arithmetic)?,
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
        if parentheses.max(brackets) > DEEPEST {
            return Err(too_deep());
        }
    }
    Ok(())
}

pub(super) fn too_deep() -> Opaque {
    Opaque("the command has too many parts, or nests them too deeply".into())
}

fn odd_dollar() -> Opaque {
    Opaque::uses("an ambiguous `$`")
}

pub(super) fn arithmetic() -> Opaque {
    Opaque::uses("`((` around more than plain arithmetic")
}

fn after_quote(mut rest: &[u8], has_escapes: bool) -> Result<&[u8], Opaque> {
    loop {
        rest = match rest {
            [] => return Err(Opaque::unparsable()),
            [b'\'', tail @ ..] => return Ok(tail),
            [b'\\', _, tail @ ..] if has_escapes => tail,
            [_, tail @ ..] => tail,
        };
    }
}

fn after_dollar(rest: &[u8]) -> Result<&[u8], Opaque> {
    match rest {
        [b'(', b'(', tail @ ..] => after_arithmetic(tail, b"").ok_or_else(arithmetic),
        [b'(', ..] => Err(Opaque::uses("`$(...)`")),
        [b'[', ..] => Err(Opaque::uses("`$[...]`")),
        [b'{', tail @ ..] => after_parameter(tail)
            .ok_or_else(|| Opaque::uses("quotes, commands or indirection inside `${...}`")),
        [b'$', b'(' | b'{' | b'[' | b'\'' | b'\\', ..] => Err(odd_dollar()),
        [b'$', tail @ ..] => Ok(tail),
        _ => Ok(rest),
    }
}

/// What follows `${...}`, if that holds only a name, an operator and plain text.
fn after_parameter(rest: &[u8]) -> Option<&[u8]> {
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
fn after_arithmetic<'a>(mut rest: &'a [u8], also: &[u8]) -> Option<&'a [u8]> {
    let mut depth = 0;
    loop {
        rest = match rest {
            [b')', b')', tail @ ..] if depth == 0 => return Some(tail),
            [b'$', b'(', ..] | [b'<', b'<', ..] => return None,
            [b'$', b'{', tail @ ..] => after_parameter(tail)?,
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
