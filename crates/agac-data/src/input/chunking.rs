//! Cuts a document's text into rows.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use tiktoken_rs::CoreBPE;
use unicode_segmentation::UnicodeSegmentation;

use super::limits::MAX_ROW_BYTES;
use super::{InputFile, InputFileError, InputReadError};
use agac_base::digest::Digest;

/// The tokenizer's pattern runs out of room on a longer run of white space, or of anything else.
const MAX_RUN_BYTES: usize = 100_000;
/// The most chunks that one document may be cut into.
const MAX_CHUNKS: usize = 1_000_000;
/// A document's chunks may hold this many times its text, or `MIN_ALLOWED_BYTES` if that is more.
const MAX_GROWTH_FACTOR: usize = 20;
const MIN_ALLOWED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunking {
    pub size: usize,
    /// Less than `size`.
    pub overlap: usize,
    pub method: ChunkMethod,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChunkMethod {
    Tokens(Tokenizer),
    Characters,
    Sentences(Tokenizer),
    Custom(Splitter),
    /// The settings name something that does not exist, which matters only once there is a document.
    Unknown {
        cause: String,
        hint: String,
    },
}

/// A Python function of the project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splitter {
    pub file: PathBuf,
    pub name: String,
    pub digest: Digest,
    /// `tokenizer_model` as written, which only the function interprets.
    pub tokenizer: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tokenizer {
    O200k,
    Cl100k,
    P50k,
    R50k,
}

impl Tokenizer {
    pub const DEFAULT_NAME: &str = "cl100k_base";

    /// By the name of a tiktoken encoding, or of a model that uses one.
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

    /// The length of each token in bytes. A token may end inside a character.
    fn token_lengths(self, text: &str) -> impl Iterator<Item = usize> {
        let vocabulary = self.vocabulary();
        let tokens = split_long_runs(text).flat_map(|piece| vocabulary.encode_ordinary(piece));
        tokens.map(|token| vocabulary.decode_bytes(&[token]).map_or(0, |bytes| bytes.len()))
    }
}

impl Default for Chunking {
    fn default() -> Self {
        Self { size: 300, overlap: 10, method: ChunkMethod::Tokens(Tokenizer::Cl100k) }
    }
}

impl Chunking {
    /// The chunks, or none for a custom splitter, which the caller runs.
    pub fn split_text<'a>(
        &self,
        text: &'a str,
        file: &InputFile,
    ) -> Result<impl Iterator<Item = &'a str> + use<'a>, InputFileError> {
        let ranges = match &self.method {
            ChunkMethod::Characters => self.window_ranges(text.chars().map(char::len_utf8)),
            ChunkMethod::Tokens(tokenizer) => self.window_ranges(tokenizer.token_lengths(text)),
            ChunkMethod::Sentences(tokenizer) => self.sentence_ranges(text, *tokenizer),
            ChunkMethod::Custom(_) => Vec::new(),
            ChunkMethod::Unknown { cause, hint } => {
                return Err(InputReadError::new(None, format!("cannot be cut: {cause}"), hint)
                    .with_file(&file.name));
            }
        };
        let trims = matches!(self.method, ChunkMethod::Sentences(_));
        let mut chunks = Vec::new();
        let mut covered = 0;
        for range in &ranges {
            // A character that two tokens share goes whole to the later chunk.
            let start = text.floor_char_boundary(range.start);
            let end = text.floor_char_boundary(range.end);
            // A chunk that adds only white space to those before it is not worth a call.
            if !text[covered.clamp(start, end)..end].trim_start().is_empty() {
                let chunk = &text[start..end];
                chunks.push(if trims { chunk.trim() } else { chunk });
            }
            covered = end;
        }
        let bytes = chunks.iter().map(|chunk| chunk.len()).sum();
        self.check_size(text, ranges.len(), bytes, file)?;
        Ok(chunks.into_iter())
    }

    /// Refuses what a custom splitter returned for a text, if it is past the limits of a split.
    pub fn check_custom_chunks(
        &self,
        text: &str,
        chunks: &[String],
        file: &InputFile,
    ) -> Result<(), InputFileError> {
        self.check_size(text, chunks.len(), chunks.iter().map(String::len).sum(), file)
    }

    fn check_size(
        &self,
        text: &str,
        chunks: usize,
        bytes: usize,
        file: &InputFile,
    ) -> Result<(), InputFileError> {
        let cause = if chunks > MAX_CHUNKS {
            format!("it would be cut into more than {MAX_CHUNKS} chunks")
        } else if bytes > MIN_ALLOWED_BYTES.max(MAX_GROWTH_FACTOR * text.len()) {
            let floor = MIN_ALLOWED_BYTES >> 20;
            format!(
                "its chunks would hold more than {floor} MiB and {MAX_GROWTH_FACTOR} times its text"
            )
        } else {
            return Ok(());
        };
        let hint = match &self.method {
            ChunkMethod::Custom(Splitter { name, .. }) => {
                format!("make `{name}` return fewer chunks, which repeat less of each other")
            }
            _ => "raise `chunk_size`, or lower `chunk_overlap`".to_owned(),
        };
        Err(InputReadError::new(None, cause, hint).with_file(&file.name))
    }

    /// Windows over units of these lengths. One starts at every step that lies inside the text,
    /// until there are more than `MAX_CHUNKS`.
    fn window_ranges(&self, lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
        let step = self.size - self.overlap;
        let mut windows: Vec<Range<usize>> = Vec::new();
        let mut closed = 0;
        let mut offset = 0;
        for (unit, length) in lengths.enumerate() {
            if windows.len() > MAX_CHUNKS {
                break;
            }
            if unit % step == 0 {
                windows.push(offset..offset);
            }
            offset += length;
            if unit + 1 == closed * step + self.size {
                windows[closed].end = offset;
                closed += 1;
            }
        }
        for window in &mut windows[closed..] {
            window.end = offset;
        }
        windows
    }

    /// As many whole sentences as fit, starting with those at the end of the chunk before that fit
    /// in the overlap. A sentence longer than a chunk stands alone.
    fn sentence_ranges(&self, text: &str, tokenizer: Tokenizer) -> Vec<Range<usize>> {
        let mut held = std::collections::VecDeque::<(usize, usize)>::new();
        let (mut chunks, mut tokens) = (Vec::new(), 0);
        let unwrapped = join_wrapped_lines(text);
        let mut next_start = 0;
        for end in sentence_ends(&unwrapped) {
            if chunks.len() > MAX_CHUNKS {
                break;
            }
            let start = std::mem::replace(&mut next_start, end);
            let count = tokenizer.token_lengths(unwrapped[start..end].trim()).count();
            if count == 0 {
                continue;
            }
            if let Some(&(first, _)) = held.front().filter(|_| tokens + count > self.size) {
                chunks.push(first..start);
                while tokens > self.overlap.min(self.size.saturating_sub(count)) {
                    tokens -= held.pop_front().map_or(tokens, |(_, count)| count);
                }
            }
            held.push_back((start, count));
            tokens += count;
        }
        chunks.extend(held.front().map(|&(first, _)| first..text.len()));
        chunks
    }
}

/// The row that a chunk becomes.
pub fn chunk_row(chunk: &str, file: &InputFile) -> Result<Value, InputFileError> {
    if chunk.len() > MAX_ROW_BYTES {
        let cause = format!("a chunk is larger than {} MiB", MAX_ROW_BYTES >> 20);
        return Err(InputReadError::new(None, cause, "lower `chunk_size`").with_file(&file.name));
    }
    Ok(json!({ "content": chunk }))
}

/// The text with a space for each line break that only wraps a paragraph, since Unicode's rules end
/// a sentence at every break. Offsets stay the same.
fn join_wrapped_lines(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut lines = text.split('\n').peekable();
    while let Some(line) = lines.next() {
        joined.push_str(line);
        if let Some(next) = lines.peek().map(|next| next.trim_start()) {
            let stands_alone = |line: &str| line.trim().is_empty() || line.starts_with(['#', '|']);
            let is_item = ["- ", "* ", "• "].iter().any(|mark| next.starts_with(mark));
            let ends = stands_alone(line) || stands_alone(next) || is_item || line.contains('\t');
            joined.push(if ends { '\n' } else { ' ' });
        }
    }
    joined
}

/// The offsets at which sentences end, by Unicode's rules.
///
/// The library looks ahead from each space or closing mark after a full stop, which takes quadratic
/// time for a long run of them. No sentence ends inside such a run, so it sees only the run's start.
fn sentence_ends(text: &str) -> Vec<usize> {
    static LONG_RUN: LazyLock<Regex> = LazyLock::new(|| {
        let ignored = r"\p{SB=Extend}\p{SB=Format}";
        let pattern = format!(r"[\p{{SB=Sp}}{ignored}]{{16,}}|[\p{{SB=Close}}{ignored}]{{16,}}");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let mut shortened = String::with_capacity(text.len());
    // For each run, where it ends in `shortened` and in `text`.
    let mut run_ends = Vec::new();
    let mut copied = 0;
    for run in LONG_RUN.find_iter(text) {
        shortened.push_str(&text[copied..run.start()]);
        shortened.extend(run.as_str().chars().take(8));
        copied = run.end();
        run_ends.push((shortened.len(), copied));
    }
    shortened.push_str(&text[copied..]);

    let mut run_ends = run_ends.into_iter().peekable();
    let mut left_out = 0;
    let mut ends = Vec::new();
    for (start, sentence) in shortened.split_sentence_bound_indices() {
        let end = start + sentence.len();
        while let Some((short, full)) = run_ends.next_if(|&(short, _)| short <= end) {
            left_out = full - short;
        }
        ends.push(end + left_out);
    }
    ends
}

/// The text in pieces, cut only inside a run that is too long for the tokenizer.
fn split_long_runs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (mut start, mut is_space) = (0, false);
        let end = text.char_indices().find(|&(at, c)| {
            if std::mem::replace(&mut is_space, c.is_whitespace()) != is_space {
                start = at;
            }
            at - start >= MAX_RUN_BYTES
        });
        let (piece, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}
