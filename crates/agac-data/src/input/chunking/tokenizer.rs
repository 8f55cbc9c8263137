//! Measures text in the tokens of OpenAI's encodings, in which the size of a chunk is given.

use tiktoken_rs::CoreBPE;

/// The tokenizer's regular expression overflows on a run of white space, or of text without white
/// space, that is longer than this.
const MAX_RUN_BYTES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tokenizer {
    O200k,
    Cl100k,
    P50k,
    R50k,
}

impl Tokenizer {
    pub const DEFAULT_NAME: &str = "cl100k_base";

    /// Finds a tokenizer by the name of a tiktoken encoding, or of a model that uses one.
    pub fn from_name(name: &str) -> Option<Self> {
        use tiktoken_rs::tokenizer::{Tokenizer as Known, get_tokenizer};
        Some(match (name, get_tokenizer(name)) {
            ("o200k_base" | "o200k_harmony", _)
            | (_, Some(Known::O200kBase | Known::O200kHarmony)) => Self::O200k,
            (Self::DEFAULT_NAME, _) | (_, Some(Known::Cl100kBase)) => Self::Cl100k,
            ("p50k_base" | "p50k_edit", _) | (_, Some(Known::P50kBase | Known::P50kEdit)) => {
                Self::P50k
            }
            ("r50k_base", _) | (_, Some(Known::R50kBase | Known::Gpt2)) => Self::R50k,
            _ => return None,
        })
    }

    fn vocabulary(self) -> &'static CoreBPE {
        match self {
            Self::O200k => tiktoken_rs::o200k_base_singleton(),
            Self::Cl100k => tiktoken_rs::cl100k_base_singleton(),
            Self::P50k => tiktoken_rs::p50k_base_singleton(),
            Self::R50k => tiktoken_rs::r50k_base_singleton(),
        }
    }

    /// Returns the length of each token in bytes. A token may end inside a character.
    pub(super) fn token_lengths(self, text: &str) -> impl Iterator<Item = usize> {
        let vocabulary = self.vocabulary();
        let tokens = split_long_runs(text).flat_map(|piece| vocabulary.encode_ordinary(piece));
        tokens.map(|token| vocabulary.decode_bytes(&[token]).map_or(0, |bytes| bytes.len()))
    }
}

/// Returns the text in pieces, cut only inside a run that is too long for the tokenizer.
fn split_long_runs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(first_piece_length(text));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

fn first_piece_length(text: &str) -> usize {
    let mut run_start = 0;
    let mut is_space_run = false;
    for (offset, character) in text.char_indices() {
        if character.is_whitespace() != is_space_run {
            is_space_run = !is_space_run;
            run_start = offset;
        }
        if offset - run_start >= MAX_RUN_BYTES {
            return offset;
        }
    }
    text.len()
}
