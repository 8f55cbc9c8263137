//! Tags between backticks on one line, which a prompt shows to the model as they are.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Raw blocks, tags and comments, whose backticks do not count; or else a run of backticks.
static TAG_OR_BACKTICKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|`+")
        .expect("the pattern is valid")
});

/// Replaces each brace that would open a quoted tag with `stand_in`.
pub(super) fn escape_quoted_tags(source: &str, stand_in: &str) -> String {
    // Most sources quote nothing, and then the pattern is never compiled.
    if !source.contains('`') {
        return source.to_owned();
    }
    let mut result = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(found) = TAG_OR_BACKTICKS.find(rest) {
        let (seen, after) = rest.split_at(found.end());
        result.push_str(seen);
        rest = after;
        if found.as_str().starts_with('`')
            && let Some(end) = quote_end(after, found.len())
        {
            for (at, c) in after[..end].char_indices() {
                if c == '{' && after[at + 1..].starts_with(['{', '%', '#']) {
                    result.push_str(stand_in);
                } else {
                    result.push(c);
                }
            }
            rest = &after[end..];
        }
    }
    result + rest
}

/// The bytes of each quoted `{{ ... }}` tag.
pub(super) fn quoted_tags(source: &str) -> Vec<Range<usize>> {
    let disarmed = escape_quoted_tags(source, "_");
    let starts = source.match_indices("{{").filter(|(at, _)| disarmed.as_bytes()[*at] == b'_');
    let tags = starts.filter_map(|(start, _)| {
        let tag = start..start + source[start..].find("}}")? + 2;
        (!source[tag.clone()].contains('\n')).then_some(tag)
    });
    tags.collect()
}

/// Where the line's next run of exactly `ticks` backticks ends.
fn quote_end(text: &str, ticks: usize) -> Option<usize> {
    let mut at = 0;
    loop {
        at += text[at..].find(['`', '\n'])?;
        let run = text[at..].bytes().take_while(|&b| b == b'`').count();
        at += run;
        if run == 0 || run == ticks {
            return (run == ticks).then_some(at);
        }
    }
}
