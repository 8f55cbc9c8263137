//! Finds where the sentences of a text end, for chunks that keep sentences whole.

use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

/// The segmenter sees this many characters of a long run of spaces or closing marks.
const KEPT_RUN_CHARS: usize = 8;

/// Returns the text with a space for each line break that only wraps a paragraph, since Unicode's
/// rules end a sentence at every break. Offsets stay the same.
pub(super) fn join_wrapped_lines(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut lines = text.split('\n').peekable();
    while let Some(line) = lines.next() {
        joined.push_str(line);
        if let Some(next) = lines.peek().map(|next| next.trim_start()) {
            let stands_alone = |line: &str| line.trim().is_empty() || line.starts_with(['#', '|']);
            let starts_list_item = ["- ", "* ", "• "].iter().any(|mark| next.starts_with(mark));
            let keeps_break =
                stands_alone(line) || stands_alone(next) || starts_list_item || line.contains('\t');
            joined.push(if keeps_break { '\n' } else { ' ' });
        }
    }
    joined
}

/// Returns the offsets at which sentences end, by Unicode's rules.
///
/// The library looks ahead from each space or closing mark after a full stop, which takes quadratic
/// time for a long run of them. No sentence ends inside such a run, so the library is given only
/// the start of each run, and its offsets are mapped back.
pub(super) fn sentence_ends(text: &str) -> Vec<usize> {
    static LONG_RUN: LazyLock<Regex> = LazyLock::new(|| {
        let ignored = r"\p{SB=Extend}\p{SB=Format}";
        let pattern = format!(r"[\p{{SB=Sp}}{ignored}]{{16,}}|[\p{{SB=Close}}{ignored}]{{16,}}");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let mut shortened = String::with_capacity(text.len());
    // This holds, for each run, where it ends in `shortened` and in `text`.
    let mut run_ends = Vec::new();
    let mut copied = 0;
    for run in LONG_RUN.find_iter(text) {
        shortened.push_str(&text[copied..run.start()]);
        shortened.extend(run.as_str().chars().take(KEPT_RUN_CHARS));
        copied = run.end();
        run_ends.push((shortened.len(), copied));
    }
    shortened.push_str(&text[copied..]);

    let mut run_ends = run_ends.into_iter().peekable();
    let mut removed_bytes = 0;
    let mut ends = Vec::new();
    for (start, sentence) in shortened.split_sentence_bound_indices() {
        let end = start + sentence.len();
        while let Some((shortened_end, original_end)) =
            run_ends.next_if(|&(shortened_end, _)| shortened_end <= end)
        {
            removed_bytes = original_end - shortened_end;
        }
        ends.push(end + removed_bytes);
    }
    ends
}
