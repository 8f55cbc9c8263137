//! Finds the values of `prompt:` keys in a workflow file before it is rendered. They are found by
//! their indentation, since the file is not YAML yet.

use std::ops::Range;

use super::syntax::next_tag;

/// The value of a `prompt:` key.
pub(super) struct PromptRegion {
    pub(super) range: Range<usize>,
    /// The quote that the value starts with, if any.
    pub(super) quote: Option<char>,
    /// The indentation of the value's text.
    pub(super) indent: usize,
}

/// Returns the prompts of a file, in order.
pub(super) fn find_prompt_regions(text: &str) -> Vec<PromptRegion> {
    let mut regions: Vec<PromptRegion> = Vec::new();
    for (offset, key) in text.match_indices("prompt") {
        if regions.last().is_some_and(|region| offset < region.range.end) {
            continue;
        }
        let Some(value) =
            text[offset + key.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':')
        else {
            continue;
        };
        let before_key =
            text[..offset].rsplit('\n').next().unwrap_or_default().trim_end_matches(['"', '\'']);
        if before_key.ends_with(|c: char| c.is_alphanumeric() || c == '_')
            || before_key.trim_start().starts_with('#')
        {
            continue;
        }
        let is_in_braces = before_key.trim_end().ends_with([',', '{']);
        let key_indent = if is_in_braces {
            before_key.len() - before_key.trim_start().len()
        } else {
            before_key.len()
        };
        let start = text.len() - value.len();
        let (length, indent) = measure_value(value, key_indent);
        let mut end = start + length;
        let quote = value.trim_start().chars().next().filter(|c| matches!(c, '"' | '\''));
        if is_in_braces && let Some(quote) = quote {
            end = start + quoted_length(&text[start..end], quote);
        }
        if !is_in_braces {
            end += closing_tags_length(&text[end..]);
        }
        regions.push(PromptRegion {
            range: start..end,
            quote,
            // A value on one line gets the usual YAML indentation of two spaces.
            indent: indent.unwrap_or(key_indent + 2),
        });
    }
    regions
}

/// Measures the value that `rest` starts with, which continues while its lines are indented more
/// than its key. Returns its length, and the indentation of its first line below the key.
fn measure_value(rest: &str, key_indent: usize) -> (usize, Option<usize>) {
    let mut lines = rest.split_inclusive('\n');
    let mut length = lines.next().map_or(0, str::len);
    let mut scanned = length;
    let mut value_indent = None;
    for line in lines {
        scanned += line.len();
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        // A `{% %}` tag may be unindented in the middle of a prompt.
        if content.is_empty() || (indent <= key_indent && content.starts_with("{%")) {
            continue;
        }
        if indent <= key_indent {
            break;
        }
        value_indent.get_or_insert(indent);
        length = scanned;
    }
    (length, value_indent)
}

/// Returns the length of a quoted value in a `{ }` map: up to the quote that is followed by the
/// map's next entry, or by its end.
fn quoted_length(value: &str, quote: char) -> usize {
    let mut from = value.find(quote).map_or(0, |offset| offset + 1);
    while let Some(offset) = value[from..].find(quote).map(|offset| from + offset) {
        match next_tag(value, from).filter(|tag| tag.start < offset) {
            Some(tag) => from = tag.end,
            None if !value[..offset].ends_with('\\')
                && value[offset + 1..].trim_start().starts_with([',', '}']) =>
            {
                return offset;
            }
            None => from = offset + 1,
        }
    }
    value.len()
}

/// Returns the length of the `{% end... %}` lines that `text` starts with. A block that was opened
/// in a prompt may be closed by an unindented tag below it.
fn closing_tags_length(text: &str) -> usize {
    let is_closing_tag = |line: &&str| {
        let tag = line.trim_start().strip_prefix("{%");
        tag.is_some_and(|tag| tag.trim_start_matches(['-', ' ']).starts_with("end"))
    };
    text.split_inclusive('\n').take_while(is_closing_tag).map(str::len).sum()
}
