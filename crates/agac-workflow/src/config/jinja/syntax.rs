//! Finds the Jinja tags in a text, and the names that one tag reads and binds, without parsing the
//! whole template.

use std::ops::Range;

use minijinja::machinery::{Token, tokenize};

/// The operators, literals and built-in functions, which no tag has to bind.
const BUILTIN_NAMES: &[&str] = &[
    "and",
    "or",
    "not",
    "in",
    "is",
    "if",
    "else",
    "true",
    "false",
    "none",
    "True",
    "False",
    "None",
    "recursive",
    "range",
    "dict",
    "load_prompt",
];

/// Finds the next `{{ }}` or `{% %}`, skipping `{# #}` comments.
pub(super) fn next_tag(text: &str, mut from: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let (start, close) = loop {
        let start = from + text[from..].find('{')?;
        match bytes.get(start + 1)? {
            b'{' => break (start, "}}"),
            b'%' => break (start, "%}"),
            b'#' => from = start + 2 + text[start + 2..].find("#}")?,
            _ => from = start + 1,
        }
    };
    let mut position = start + 2;
    let mut quote = None;
    let mut depth = 0_usize;
    while let Some(&byte) = bytes.get(position) {
        match (byte, quote) {
            (b'\\', _) => position += 1,
            (_, Some(open)) if byte == open => quote = None,
            (_, Some(_)) => {}
            _ if depth == 0 && bytes[position..].starts_with(close.as_bytes()) => {
                return Some(start..position + 2);
            }
            (b'"' | b'\'', None) => quote = Some(byte),
            (b'{', None) => depth += 1,
            (b'}', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        position += 1;
    }
    None
}

/// Returns the offset after the next `{% endraw %}`, or the end of the text.
pub(super) fn raw_block_end(text: &str, from: usize) -> usize {
    let is_endraw = |(position, _): &(usize, &str)| {
        text[from + position + 2..].trim_start_matches(['-', '+', ' ']).starts_with("endraw")
    };
    let tag = text[from..].match_indices("{%").find(is_endraw);
    tag.and_then(|(position, _)| next_tag(text, from + position)).map_or(text.len(), |tag| tag.end)
}

/// Removes the escapes that a tag has because it is in a YAML string with this `quote`.
pub(super) fn unescape_tag(tag: &str, quote: Option<char>) -> String {
    let doubled = tag.matches("''").count();
    match quote {
        Some('"') if tag.matches("\\\"").count() == tag.matches('"').count() => {
            tag.replace("\\\"", "\"").replace("\\\\", "\\")
        }
        Some('\'') if doubled.is_multiple_of(2) && doubled * 2 == tag.matches('\'').count() => {
            tag.replace("''", "'")
        }
        _ => tag.to_owned(),
    }
}

/// What a tag does with names.
#[derive(Default)]
pub(super) struct JinjaTagParts {
    /// The first word of a `{% %}` tag. It is empty for `{{ }}`.
    pub(super) keyword: String,
    /// The names that the tag reads, as ranges of its text.
    pub(super) reads: Vec<Range<usize>>,
    pub(super) binds: Vec<String>,
    /// Whether the tag contains `=`, which distinguishes `{% set x = 1 %}` from a `set` block.
    pub(super) has_assignment: bool,
}

impl JinjaTagParts {
    pub(super) fn parse(tag: &str) -> Self {
        // Strips the two-byte delimiters and any leading whitespace control.
        let inner = tag[2..tag.len() - 2].trim_start_matches(['-', '+']);
        let offset = tag.len() - 2 - inner.len();
        // Tokenizing stops at a lexer error, or at a stray `}}`, after which the lexer must not be
        // advanced.
        let tokens: Vec<_> = tokenize(inner, true, Default::default())
            .map_while(Result::ok)
            .take_while(|(token, _)| !matches!(token, Token::VariableEnd))
            .collect();
        let token = |index: usize| tokens.get(index).map(|(token, _)| token);
        let word = |index: usize| match token(index) {
            Some(Token::Ident(word)) => *word,
            _ => "",
        };
        let is_statement = tag.starts_with("{%");
        let keyword = if is_statement { word(0) } else { "" };
        let mut parts = Self { keyword: keyword.into(), ..Self::default() };
        // These tags start with the names that they bind.
        let mut is_in_targets = matches!(keyword, "for" | "set" | "macro" | "import" | "from")
            || (keyword == "call" && matches!(token(1), Some(Token::ParenOpen)));
        for (index, (current, span)) in tokens.iter().enumerate().skip(usize::from(is_statement)) {
            let previous = token(index.wrapping_sub(1));
            let next = token(index + 1);
            match (current, keyword) {
                (Token::Assign, "set") => {
                    parts.has_assignment = true;
                    is_in_targets = false;
                }
                (Token::Ident("in"), "for") | (Token::ParenClose, "call") => is_in_targets = false,
                _ => {}
            }
            let Token::Ident(name) = current else { continue };
            let is_test = word(index.wrapping_sub(1)) == "is"
                || (word(index.wrapping_sub(1)) == "not" && word(index.wrapping_sub(2)) == "is");
            let is_argument = matches!(next, Some(Token::Assign));
            if is_test
                || BUILTIN_NAMES.contains(name)
                || matches!(previous, Some(Token::Dot | Token::Pipe))
            {
                continue;
            }
            if (is_in_targets && !matches!(next, Some(Token::Dot)))
                || (is_argument && keyword == "with")
            {
                parts.binds.push((*name).to_owned());
            } else if !is_argument
                && !parts.binds.iter().any(|bound| keyword == "for" && bound == name)
                && !matches!(keyword, "include" | "filter" | "block")
            {
                parts
                    .reads
                    .push(offset + span.start_offset as usize..offset + span.end_offset as usize);
            }
        }
        match keyword {
            "for" => parts.binds.push("loop".into()),
            "macro" => parts.binds.push("caller".into()),
            _ => {}
        }
        parts
    }
}
