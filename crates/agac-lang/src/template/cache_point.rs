//! Implements the tag `{% cache_point %}`, which ends a part of a prompt that the vendor may cache.
//!
//! A cache point renders as a random marker that no record can guess. [`extract_offsets`] takes the
//! markers out afterwards.

use std::sync::LazyLock;

use agac_base::text::SyntaxError;
use regex::{Captures, Regex};

const KEYWORD: &str = "cache_point";
const MAX_CACHE_POINTS: usize = 3;
/// The lower bound of the marker's random number, which keeps the marker long.
const MIN_MARKER_NUMBER: u128 = 1 << 120;

/// Matches a `{% ... %}` tag and captures its parts. It also matches whole raw blocks, expressions
/// and comments, so that the tags inside those are skipped.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{\{.*?\}\}|\{#.*?#\}|(?<open>\{%[-+]?\s*)(?<word>\w+)(?<rest>.*?)(?<close>\s*[-+]?%\})")
        .expect("the pattern is valid")
});

/// The text that a cache point renders as. It is all digits, which filters such as `upper` leave
/// alone.
static MARKER: LazyLock<String> =
    LazyLock::new(|| format!("1{}1", fastrand::u128(MIN_MARKER_NUMBER..)));

/// Checks that the cache points are in allowed places, and replaces each with a tag of the same
/// length that Jinja can parse.
pub(super) fn check_and_mask(source: &str) -> Result<String, SyntaxError> {
    if !source.contains(KEYWORD) {
        return Ok(source.to_owned());
    }
    let mut loop_depth = 0;
    let mut count = 0;
    for tag in TAG.captures_iter(source) {
        let error_at_tag = |message: &str, hint: &str| {
            Err(SyntaxError::new(tag.get_match().range(), message, hint))
        };
        match tag.name("word").map(|word| word.as_str()) {
            Some("for" | "macro" | "call") => loop_depth += 1,
            Some("endfor" | "endmacro" | "endcall") => loop_depth -= 1,
            Some(KEYWORD) if !tag["rest"].is_empty() => {
                return error_at_tag(
                    "`cache_point` takes no arguments",
                    "write `{% cache_point %}`",
                );
            }
            Some(KEYWORD) if loop_depth > 0 => {
                return error_at_tag(
                    "a cache point cannot be in a loop or a macro",
                    "move it after that",
                );
            }
            Some(KEYWORD) if count == MAX_CACHE_POINTS => {
                let message = format!("a prompt may have at most {MAX_CACHE_POINTS} cache points");
                return error_at_tag(&message, "keep those that follow the longest fixed parts");
            }
            Some(KEYWORD) => count += 1,
            _ => {}
        }
    }
    // The replacement is a harmless statement with the same length as `cache_point`.
    Ok(replace_tags(source, "set _cp = 0"))
}

/// Makes each cache point print the marker. The marker is put inside an `if` block, so that the
/// space around it is trimmed as it is around any block tag.
pub(super) fn insert_markers(source: &str) -> String {
    replace_tags(source, &format!("if true %}}{}{{% endif", *MARKER))
}

/// Replaces the keyword inside each `{% cache_point %}` tag.
fn replace_tags(source: &str, replacement: &str) -> String {
    if !source.contains(KEYWORD) {
        return source.to_owned();
    }
    let replace_tag = |tag: &Captures| match tag.name("word") {
        Some(word) if word.as_str() == KEYWORD => {
            format!("{}{replacement}{}", &tag["open"], &tag["close"])
        }
        _ => tag[0].to_owned(),
    };
    TAG.replace_all(source, replace_tag).into_owned()
}

/// Takes the markers out of a rendered prompt, and returns the byte offsets at which they were.
pub fn extract_offsets(prompt: &mut String) -> Vec<usize> {
    let mut offsets = Vec::new();
    while let Some(offset) = prompt.find(MARKER.as_str()) {
        prompt.replace_range(offset..offset + MARKER.len(), "");
        offsets.push(offset);
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::super::PromptTemplate;
    use super::*;

    fn render(source: &str) -> (String, Vec<usize>) {
        let mut text =
            PromptTemplate::compile(source).unwrap().render(&Default::default()).unwrap();
        let offsets = extract_offsets(&mut text);
        (text, offsets)
    }

    #[test]
    fn a_cache_point_renders_as_nothing_and_leaves_its_offset() {
        assert_eq!(render("Rules\n  {% cache_point %}\nText"), ("Rules\nText".into(), vec![6]));
        assert_eq!(render("a {%- cache_point -%} b{%cache_point%}"), ("ab".into(), vec![1, 2]));
        assert_eq!(render("{% if false %}{% cache_point %}{% endif %}a"), ("a".into(), vec![]));
        for quoted in ["`{% cache_point %}`", "{% raw %}`{% cache_point %}`{% endraw %}"] {
            assert_eq!(render(quoted), ("`{% cache_point %}`".into(), vec![]));
        }
    }

    #[test]
    fn a_misplaced_cache_point_is_refused() {
        let error = |source: &str| PromptTemplate::compile(source).unwrap_err();
        assert_eq!(error("{% for a in [] %}{% cache_point %}{% endfor %}").span, 17..34);
        assert!(error(&"a{% cache_point %}".repeat(4)).message.contains("at most 3"));
        assert!(error("{% cache_point 1 %}").message.contains("no arguments"));
    }
}
