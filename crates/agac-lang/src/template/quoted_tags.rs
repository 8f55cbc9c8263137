//! Finds "quoted" tags: Jinja tags that are between backticks on one line. A prompt shows these to
//! the model as they are, without rendering them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Matches a run of backticks. It also matches whole raw blocks, tags and comments, so that the
/// backticks inside those are skipped.
static TAG_OR_BACKTICKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|`+")
        .expect("the pattern is valid")
});

/// Hides the quoted tags from the parser. The length stays the same, so offsets still match
/// `source`.
pub(super) fn mask_quoted_tags(source: &str) -> String {
    escape_quoted_tags(source, "_")
}

/// Replaces each brace that would open a quoted tag with `replacement`.
pub(super) fn escape_quoted_tags(source: &str, replacement: &str) -> String {
    // Most sources have no backticks, so check cheaply before compiling the pattern.
    if !source.contains('`') {
        return source.to_owned();
    }
    let mut result = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(found) = TAG_OR_BACKTICKS.find(rest) {
        let (through_match, after) = rest.split_at(found.end());
        result.push_str(through_match);
        rest = after;
        if found.as_str().starts_with('`')
            && let Some(end) = quote_end(after, found.len())
        {
            for (offset, c) in after[..end].char_indices() {
                if c == '{' && after[offset + 1..].starts_with(['{', '%', '#']) {
                    result.push_str(replacement);
                } else {
                    result.push(c);
                }
            }
            rest = &after[end..];
        }
    }
    result + rest
}

/// Returns the byte range of each quoted `{{ ... }}` tag.
pub(super) fn find_quoted_tags(source: &str) -> Vec<Range<usize>> {
    let masked = mask_quoted_tags(source);
    let mut tags = Vec::new();
    for (start, _) in source.match_indices("{{") {
        let is_quoted = masked.as_bytes()[start] != b'{';
        if is_quoted && let Some(length) = source[start..].find("}}") {
            let tag = start..start + length + "}}".len();
            if !source[tag.clone()].contains('\n') {
                tags.push(tag);
            }
        }
    }
    tags
}

/// Returns the offset just past the next run of exactly `tick_count` backticks on this line.
fn quote_end(text: &str, tick_count: usize) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += text[offset..].find(['`', '\n'])?;
        let run_length = text[offset..].bytes().take_while(|&byte| byte == b'`').count();
        offset += run_length;
        if run_length == 0 || run_length == tick_count {
            return (run_length == tick_count).then_some(offset);
        }
    }
}
