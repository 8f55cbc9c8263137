//! Tests the text that is read from plain text files.

use super::{ONE_CHUNK, project, run_expecting_error, text_of};

#[test]
fn nul_characters_are_padding_only_at_the_end_of_a_line() {
    assert_eq!(text_of("a.txt", "rye\0\0\r\noats\0"), "rye\noats");
    run_expecting_error(&project(ONE_CHUNK, "a.txt", "1\0\n\0r\0y\0e\0"))
        .says("a.txt:2: this line is not text: it holds a NUL character")
        .says("`utf-16le`");
}
