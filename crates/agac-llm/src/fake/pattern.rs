//! Generates a random string that a regular expression matches, for the `pattern` keyword of a
//! schema.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};

/// Repeats stop adding text past this many bytes.
const MAX_TEXT_BYTES: usize = 10_000;

/// Returns a match, or `None` if the pattern cannot be parsed, as with look-arounds and
/// back-references. A repetition goes at most `extra_repeats` beyond its minimum.
pub fn generate_match(pattern: &str, extra_repeats: u32, random: &mut Rng) -> Option<String> {
    let mut text = String::new();
    append_match(&regex_syntax::parse(pattern).ok()?, extra_repeats, random, &mut text);
    Some(text)
}

fn append_match(hir: &Hir, extra_repeats: u32, random: &mut Rng, text: &mut String) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            // `\d` and `\w` mean ASCII in a schema, and ASCII reads best.
            let printable =
                class.iter().flat_map(|range| range.start().max(' ')..=range.end().min('~'));
            let first = class.iter().next().map(|range| range.start());
            text.extend(random.choice(printable.collect::<Vec<_>>()).or(first));
        }
        HirKind::Repetition(repeat) => {
            let max_repeats =
                repeat.min.saturating_add(extra_repeats).min(repeat.max.unwrap_or(u32::MAX));
            for _ in 0..random.u32(repeat.min..=max_repeats) {
                let before = text.len();
                append_match(&repeat.sub, extra_repeats, random, text);
                if text.len() == before || text.len() > MAX_TEXT_BYTES {
                    break;
                }
            }
        }
        HirKind::Capture(capture) => append_match(&capture.sub, extra_repeats, random, text),
        HirKind::Concat(parts) => {
            for part in parts {
                append_match(part, extra_repeats, random, text);
            }
        }
        HirKind::Alternation(options) => {
            append_match(&options[random.usize(..options.len())], extra_repeats, random, text);
        }
    }
}
