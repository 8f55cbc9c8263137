//! Sorts a file's Jinja tags into those that run at load and those that wait.
//!
//! A tag in an inline prompt waits for the record if it reads a name that no load-time tag has
//! bound. Elsewhere, only a tag that reads a version's variable waits.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::{Token, tokenize};

/// Operators, literals and built-in functions: names that nothing binds.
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

pub(super) struct JinjaTag {
    pub(super) range: Range<usize>,
    /// As Jinja is to read it, without the escapes of a quoted YAML string.
    pub(super) text: String,
    pub(super) is_deferred: bool,
    /// The load-time names that it reads, as ranges of `text`.
    pub(super) load_time_reads: Vec<Range<usize>>,
    /// Spaces that keep a deferred tag inside the prompt that it is part of.
    pub(super) padding: usize,
}

#[derive(Default)]
pub(super) struct JinjaScan {
    pub(super) tags: Vec<JinjaTag>,
    /// Macros and variables set at the top level.
    pub(super) exports: Vec<String>,
    /// Every name that a load-time tag binds, at any depth.
    pub(super) bound_names: HashSet<String>,
}

pub(super) struct JinjaNames<'a> {
    /// What the files in `templates/` export.
    pub(super) global: &'a HashSet<String>,
    /// What a file that includes this one may have bound.
    pub(super) outer: &'a HashSet<String>,
    pub(super) version: &'a HashSet<String>,
}

/// An open block, such as a `for`.
#[derive(Default)]
struct JinjaBlock {
    keyword: String,
    is_deferred: bool,
    tag_indexes: Vec<usize>,
    /// Each with whether it is bound at load.
    names: Vec<(String, bool)>,
}

pub(super) fn scan(text: &str, names: &JinjaNames) -> JinjaScan {
    let prompts = prompt_regions(text);
    let mut scan = JinjaScan::default();
    let mut frames = vec![JinjaBlock::default()];
    let mut line = 0..0;
    let mut from = 0;
    while let Some(range) = next_tag(text, from) {
        from = range.end;
        if range.start >= line.end {
            let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
            line = start..text[range.start..].find('\n').map_or(text.len(), |n| range.start + n);
        }
        let before = text[line.start..range.start].trim_start();
        let region = prompts.get(prompts.partition_point(|prompt| prompt.range.end <= range.start));
        let region = region.filter(|region| region.range.contains(&range.start));
        let written = unescape(&text[range.clone()], region.and_then(|region| region.quote));
        let JinjaTagParts { keyword, reads, binds, has_assignment: assigns } =
            JinjaTagParts::parse(&written);
        if keyword == "raw" {
            from = raw_block_end(text, from);
        }

        let in_macro = frames.iter().any(|frame| frame.keyword == "macro");
        let at_load = |name: &str| {
            let mut scopes = frames.iter().rev().flat_map(|frame| frame.names.iter().rev());
            let outside = names.global.contains(name) || (!in_macro && names.outer.contains(name));
            scopes.find(|(bound, _)| bound == name).map_or(outside, |(_, at_load)| *at_load)
        };
        let (bound, free): (Vec<_>, Vec<_>) =
            reads.into_iter().partition(|name| at_load(&written[name.clone()]));
        let waiting = frames.iter().any(|frame| frame.is_deferred);
        let mut deferred = if region.is_some() {
            !free.is_empty()
                || matches!(&*keyword, "filter" | "cache_point")
                || (keyword == "set" && (waiting || !assigns))
        } else {
            let whole = keyword.is_empty() || text[range.start..line.end].contains("{% end");
            let versioned = free.iter().any(|name| names.version.contains(&written[name.clone()]));
            (whole && versioned)
                || (keyword.is_empty() && !free.is_empty() && before.starts_with('#'))
        };

        let index = scan.tags.len();
        let nested = frames.len() > 1;
        match &*keyword {
            "elif" | "else" if nested => {
                if let Some(frame) = frames.last_mut() {
                    frame.is_deferred |= deferred;
                    frame.tag_indexes.push(index);
                }
            }
            "break" | "continue" => {
                let innermost = frames.iter().rfind(|frame| frame.keyword == "for");
                deferred = innermost.is_some_and(|frame| frame.is_deferred);
            }
            end if end.starts_with("end") && nested => {
                let frame = frames.pop().unwrap_or_default();
                deferred = frame.is_deferred;
                frame.tag_indexes.iter().for_each(|tag| scan.tags[*tag].is_deferred = deferred);
                // An `if` has no scope of its own.
                if let Some(outer) = frames.last_mut().filter(|_| frame.keyword == "if") {
                    outer.names.extend(frame.names);
                }
            }
            _ => {
                let mut binds: Vec<_> = binds.into_iter().map(|name| (name, !deferred)).collect();
                if !deferred {
                    scan.bound_names.extend(binds.iter().map(|(name, _)| name.clone()));
                }
                let inner = match &*keyword {
                    "macro" => binds.split_off(binds.len().min(1)),
                    "for" | "with" | "call" => std::mem::take(&mut binds),
                    _ => Vec::new(),
                };
                if let Some(frame) = frames.last_mut() {
                    frame.names.extend(binds);
                }
                let opens = ["for", "if", "with", "call", "macro", "filter", "block", "autoescape"];
                if opens.contains(&&*keyword) || (keyword == "set" && !assigns) {
                    frames.push(JinjaBlock {
                        keyword,
                        is_deferred: deferred,
                        tag_indexes: vec![index],
                        names: inner,
                    });
                }
            }
        }
        let column = range.start - line.start;
        let region = region.filter(|_| before.is_empty());
        let padding = region.map_or(0, |region| region.indent.saturating_sub(column));
        scan.tags.push(JinjaTag {
            range,
            text: written,
            is_deferred: deferred,
            load_time_reads: bound,
            padding,
        });
    }
    let top = frames.swap_remove(0).names.into_iter();
    scan.exports = top.filter_map(|(name, at_load)| at_load.then_some(name)).collect();
    scan
}

/// The next `{{ }}` or `{% %}`, passing over `{# #}`.
fn next_tag(text: &str, mut from: usize) -> Option<Range<usize>> {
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
    let (mut at, mut quote, mut depth) = (start + 2, None, 0_usize);
    while let Some(&byte) = bytes.get(at) {
        match (byte, quote) {
            (b'\\', _) => at += 1,
            (_, Some(open)) if byte == open => quote = None,
            (_, Some(_)) => {}
            _ if depth == 0 && bytes[at..].starts_with(close.as_bytes()) => {
                return Some(start..at + 2);
            }
            (b'"' | b'\'', None) => quote = Some(byte),
            (b'{', None) => depth += 1,
            (b'}', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    None
}

fn raw_block_end(text: &str, from: usize) -> usize {
    let ends = |(at, _): &(usize, &str)| {
        text[from + at + 2..].trim_start_matches(['-', '+', ' ']).starts_with("endraw")
    };
    let tag = text[from..].match_indices("{%").find(ends);
    tag.and_then(|(at, _)| next_tag(text, from + at)).map_or(text.len(), |tag| tag.end)
}

fn unescape(tag: &str, quote: Option<char>) -> String {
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
struct JinjaTagParts {
    /// Empty for `{{ }}`.
    keyword: String,
    reads: Vec<Range<usize>>,
    binds: Vec<String>,
    /// Whether it holds `=`, which tells the two forms of `set` apart.
    has_assignment: bool,
}

impl JinjaTagParts {
    fn parse(tag: &str) -> Self {
        let inner = tag[2..tag.len() - 2].trim_start_matches(['-', '+']);
        let offset = tag.len() - 2 - inner.len();
        // The lexer must not be asked for more after a stray `}}`.
        let tokens: Vec<_> = tokenize(inner, true, Default::default())
            .map_while(Result::ok)
            .take_while(|(token, _)| !matches!(token, Token::VariableEnd))
            .collect();
        let token = |index: usize| tokens.get(index).map(|(token, _)| token);
        let word = |index: usize| match token(index) {
            Some(Token::Ident(word)) => *word,
            _ => "",
        };
        let first = usize::from(tag.starts_with("{%"));
        let keyword = if first == 1 { word(0) } else { "" };
        let mut parts = Self { keyword: keyword.into(), ..Self::default() };
        let mut targets = matches!(keyword, "for" | "set" | "macro" | "import" | "from")
            || (keyword == "call" && matches!(token(1), Some(Token::ParenOpen)));
        for (index, (current, span)) in tokens.iter().enumerate().skip(first) {
            let (previous, next) = (token(index.wrapping_sub(1)), token(index + 1));
            match (current, keyword) {
                (Token::Assign, "set") => (parts.has_assignment, targets) = (true, false),
                (Token::Ident("in"), "for") | (Token::ParenClose, "call") => targets = false,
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
            if (targets && !matches!(next, Some(Token::Dot))) || (is_argument && keyword == "with")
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

/// The value of a `prompt:` key.
struct PromptRegion {
    range: Range<usize>,
    quote: Option<char>,
    /// That of its text.
    indent: usize,
}

/// Goes by indentation, since the file is not YAML until it has been rendered.
fn prompt_regions(text: &str) -> Vec<PromptRegion> {
    let mut regions: Vec<PromptRegion> = Vec::new();
    for (at, key) in text.match_indices("prompt") {
        if regions.last().is_some_and(|region| at < region.range.end) {
            continue;
        }
        let Some(value) =
            text[at + key.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':')
        else {
            continue;
        };
        let head = text[..at].rsplit('\n').next().unwrap_or_default().trim_end_matches(['"', '\'']);
        if head.ends_with(|c: char| c.is_alphanumeric() || c == '_')
            || head.trim_start().starts_with('#')
        {
            continue;
        }
        let in_flow = head.trim_end().ends_with([',', '{']);
        let key_indent = if in_flow { head.len() - head.trim_start().len() } else { head.len() };
        let start = text.len() - value.len();
        let mut lines = value.split_inclusive('\n');
        let mut end = start + lines.next().map_or(0, str::len);
        let (mut reached, mut indent) = (end, None);
        for line in lines {
            reached += line.len();
            let content = line.trim();
            let depth = line.len() - line.trim_start().len();
            if content.is_empty() || (depth <= key_indent && content.starts_with("{%")) {
                continue;
            }
            if depth <= key_indent {
                break;
            }
            indent.get_or_insert(depth);
            end = reached;
        }
        let quote = value.trim_start().chars().next().filter(|c| matches!(c, '"' | '\''));
        if in_flow && let Some(quote) = quote {
            end = start + quoted_length(&text[start..end], quote);
        }
        regions.push(PromptRegion {
            range: start..end,
            quote,
            indent: indent.unwrap_or(key_indent + 2),
        });
        // A block that was opened in the prompt may be closed at the margin below it.
        if let Some(region) = regions.last_mut().filter(|_| !in_flow) {
            let closers = text[end..].split_inclusive('\n').take_while(|line| {
                let tag = line.trim_start().strip_prefix("{%");
                tag.is_some_and(|tag| tag.trim_start_matches(['-', ' ']).starts_with("end"))
            });
            region.range.end += closers.map(str::len).sum::<usize>();
        }
    }
    regions
}

/// Up to the quote that is followed by the next entry of a `{ }` map, or by its end.
fn quoted_length(value: &str, quote: char) -> usize {
    let mut from = value.find(quote).map_or(0, |at| at + 1);
    while let Some(at) = value[from..].find(quote).map(|at| from + at) {
        match next_tag(value, from).filter(|tag| tag.start < at) {
            Some(tag) => from = tag.end,
            None if !value[..at].ends_with('\\')
                && value[at + 1..].trim_start().starts_with([',', '}']) =>
            {
                return at;
            }
            None => from = at + 1,
        }
    }
    value.len()
}
