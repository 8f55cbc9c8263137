//! A string that a regular expression matches.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};

/// Repeats stop adding text past this many bytes.
const MAX_TEXT_BYTES: usize = 10_000;

/// `stretch` is the most that a repeat may add to its minimum. `None` for look-arounds and
/// back-references.
pub fn generate_match(pattern: &str, stretch: u32, random: &mut Rng) -> Option<String> {
    let mut text = String::new();
    append_match(&regex_syntax::parse(pattern).ok()?, stretch, random, &mut text);
    Some(text)
}

fn append_match(hir: &Hir, stretch: u32, random: &mut Rng, text: &mut String) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            // `\d` and `\w` mean ASCII in a schema, and ASCII reads best.
            let plain =
                class.iter().flat_map(|range| range.start().max(' ')..=range.end().min('~'));
            let first = class.iter().next().map(|range| range.start());
            text.extend(random.choice(plain.collect::<Vec<_>>()).or(first));
        }
        HirKind::Repetition(repeat) => {
            let most = repeat.min.saturating_add(stretch).min(repeat.max.unwrap_or(u32::MAX));
            for _ in 0..random.u32(repeat.min..=most) {
                let before = text.len();
                append_match(&repeat.sub, stretch, random, text);
                if text.len() == before || text.len() > MAX_TEXT_BYTES {
                    break;
                }
            }
        }
        HirKind::Capture(capture) => append_match(&capture.sub, stretch, random, text),
        HirKind::Concat(parts) => {
            parts.iter().for_each(|it| append_match(it, stretch, random, text))
        }
        HirKind::Alternation(options) => {
            append_match(&options[random.usize(..options.len())], stretch, random, text);
        }
    }
}
