//! Counts the tokens of a text with OpenAI's tokenizer, which is near enough to the others for an
//! estimate or a limit.

/// The text is tokenized in pieces of this size, because the time for one long word grows with the
/// square of its length.
const PIECE_BYTES: usize = 2048;

pub(crate) fn count_tokens(mut text: &str) -> u64 {
    let mut count = 0;
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(PIECE_BYTES));
        count += tiktoken_rs::o200k_base_singleton().encode_ordinary(piece).len() as u64;
        text = rest;
    }
    count
}
