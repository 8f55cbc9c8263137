//! Finds the JSON in a model's reply. It unwraps, and never repairs.

use serde::de::IgnoredAny;
use serde_json::Value;

/// Below serde_json's 128, so that the value can still be read back from inside a record.
const MAX_DEPTH: usize = 100;
/// Each bracket of prose that never closes costs one pass over the rest of the reply.
const MAX_STRAY_BRACKETS: usize = 16;
const UNCLOSED_JSON_MESSAGE: &str = "the reply's JSON is not closed";

/// The one JSON value in `reply`: bare, in a code fence, amid prose, or after a block of reasoning.
pub fn extract_json(reply: &str) -> Result<Value, String> {
    let text = strip_reasoning(reply.trim_start_matches('\u{feff}').trim())?.trim();
    if text.is_empty() {
        return Err("the reply is empty".into());
    }
    if !text.starts_with(['{', '['])
        && let Ok(scalar) = serde_json::from_str(text)
    {
        return Ok(scalar);
    }
    let (mut found, mut at, mut strays) = (None, 0, 0);
    while let Some(start) = text[at..].find(['{', '[']).map(|offset| at + offset) {
        let Some(length) = bracketed_length(&text[start..])? else {
            strays += 1;
            if strays > MAX_STRAY_BRACKETS || !is_stray_bracket(&text[start..]) {
                return Err(UNCLOSED_JSON_MESSAGE.into());
            }
            at = start + 1;
            continue;
        };
        // Whatever these brackets hold, nothing inside them is an answer by itself.
        at = start + length;
        let piece = &text[start..at];
        let stands_alone = is_at_line_or_fence_boundary(text[..start].chars().rev())
            && is_at_line_or_fence_boundary(text[at..].chars());
        if !stands_alone && is_prose_in_brackets(piece) {
            continue;
        }
        match serde_json::from_str::<Value>(piece) {
            Ok(_) if has_more_members(&text[at..]) => {
                return Err("the reply is not valid JSON: a bracket closes too early".into());
            }
            Ok(value) if found.as_ref().is_none_or(|earlier| *earlier == value) => {
                found = Some(value)
            }
            Ok(_) => return Err("the reply holds more than one JSON value".into()),
            Err(_) if !piece.contains(['"', ':']) && piece.len() < text.len() => {}
            Err(error) => return Err(format!("the reply is not valid JSON: {error}")),
        }
    }
    found.ok_or_else(|| "the reply holds no JSON".into())
}

fn strip_reasoning(text: &str) -> Result<&str, String> {
    for (open, close) in
        [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<reasoning>", "</reasoning>")]
    {
        if text.starts_with(open) {
            return Ok(text
                .split_once(close)
                .ok_or("the reply ends in the middle of its reasoning")?
                .1);
        }
    }
    // Some servers put the opening tag in the prompt. No JSON string holds a raw newline.
    Ok(text.split_once("\n</think>").map_or(text, |(_, answer)| answer))
}

/// The length of the brackets that `text` starts with, if they close.
fn bracketed_length(text: &str) -> Result<Option<usize>, String> {
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == MAX_DEPTH => {
                return Err(format!("the reply nests more than {MAX_DEPTH} levels deep"));
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Ok(Some(at + 1)),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Ok(None)
}

/// Whether an unclosed bracket is prose, as in "[0, 1)": it stops being JSON before anything nests in it.
fn is_stray_bracket(text: &str) -> bool {
    let end = text[1..].find(['{', '[']).map_or(text.len(), |offset| offset + 1);
    text.starts_with('[')
        && serde_json::from_str::<IgnoredAny>(&text[..end]).is_err_and(|error| !error.is_eof())
}

/// Whether only a line's end or a fence lies in this direction.
fn is_at_line_or_fence_boundary(chars: impl Iterator<Item = char>) -> bool {
    let mut chars = chars.skip_while(|&c| c == ' ' || c == '\t');
    match chars.next() {
        Some('`') => chars.next() == Some('`'),
        next => matches!(next, None | Some('\n' | '\r')),
    }
}

/// Brackets that a sentence may hold: "[1]", "[sic]", "{}" or "{name}".
fn is_prose_in_brackets(piece: &str) -> bool {
    let has_members = piece.contains('{') && piece.contains(':');
    !has_members && !piece.contains('"')
}

/// Whether more members follow, as after the surplus brace in `{"a": 1}, "b": 2}`.
fn has_more_members(after: &str) -> bool {
    after
        .trim_start()
        .strip_prefix(',')
        .is_some_and(|rest| rest.trim_start().starts_with(['"', '{', '[']))
}
