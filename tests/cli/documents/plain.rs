use super::{WHOLE, project, refusal, text_of};

#[test]
fn nul_characters_are_padding_only_at_the_end_of_a_line() {
    assert_eq!(text_of("a.txt", "rye\0\0\r\noats\0"), "rye\noats");
    refusal(&project(WHOLE, "a.txt", "1\0\n\0r\0y\0e\0"))
        .says("a.txt:2: this line is not text: it holds a NUL character")
        .says("`utf-16le`");
}
