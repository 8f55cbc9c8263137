//! Tests the edge cases and the limits of splitting a document into chunks.

use super::{chunks_of, project, run_expecting_error};

#[test]
fn no_chunk_only_repeats_the_one_before() {
    let cut = |text| {
        chunks_of(&project("split_method: chars, chunk_size: 6, chunk_overlap: 3", "a.txt", text))
    };
    assert_eq!(cut("abcde"), ["abcde"]);
    assert_eq!(cut("abcdef\n"), ["abcdef"]);
    assert_eq!(cut("abcdefg"), ["abcdef", "defg"]);
    assert_eq!(cut("abcdefghi"), ["abcdef", "defghi"]);
}

#[test]
fn long_runs_of_spaces_and_brackets_keep_their_sentences() {
    let spaces = " ".repeat(200_000);
    let brackets = ")".repeat(40);
    let text = format!("One ends.{spaces}Two ends.{brackets} Three, e.g.{} this.", " ".repeat(40));
    let settings = "split_method: spacy, chunk_size: 2, chunk_overlap: 0";
    let chunks = chunks_of(&project(settings, "a.txt", &text));
    let last = &text[text.find("Three").unwrap()..];
    assert_eq!(chunks, ["One ends.", &format!("Two ends.{brackets}"), last]);
}

#[test]
fn a_split_past_the_limits_is_refused() {
    let settings = "split_method: chars, chunk_size: 1000, chunk_overlap: 999";
    run_expecting_error(&project(settings, "a.txt", "x".repeat(20_000)))
        .says("a.txt: its chunks would hold more than 16 MiB and 20 times its text")
        .says("lower `chunk_overlap`");
    let settings = "split_method: chars, chunk_size: 1, chunk_overlap: 0";
    run_expecting_error(&project(settings, "a.txt", "x".repeat(1_000_001)))
        .says("more than 1000000 chunks");

    let custom = project("split_method: again", "a.txt", "x".repeat(10_000));
    custom.write("tools/again.py", "def again(text, *_):\n    return [text] * 1700\n");
    run_expecting_error(&custom).says("20 times its text").says("make `again` return fewer chunks");
}
