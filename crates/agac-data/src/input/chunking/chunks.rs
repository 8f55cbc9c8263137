//! The settings of chunking, and the cutting of a text into overlapping chunks by tokens,
//! characters or sentences. The number and the total size of a document's chunks are limited.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;

use agac_base::digest::Digest;
use serde_json::{Value, json};

use super::sentences::{join_wrapped_lines, sentence_ends};
use super::tokenizer::Tokenizer;
use crate::input::limits::MAX_ROW_BYTES;
use crate::input::{InputFile, InputFileError, InputReadError};

/// The most chunks that one document may be cut into.
const MAX_CHUNKS: usize = 1_000_000;

/// A document's chunks may total this many times the size of its text, or `MIN_ALLOWED_BYTES` if
/// that is more.
const MAX_GROWTH_FACTOR: usize = 20;

const MIN_ALLOWED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunking {
    /// The size of a chunk, in characters for [`ChunkMethod::Characters`] and otherwise in tokens.
    pub size: usize,
    /// How much of a chunk the next one repeats. It is less than `size`.
    pub overlap: usize,
    pub method: ChunkMethod,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChunkMethod {
    Tokens(Tokenizer),
    Characters,
    Sentences(Tokenizer),
    Custom(Splitter),
    /// The settings name a method or tokenizer that does not exist. The error is reported only when
    /// there is a document to split.
    Unknown {
        cause: String,
        hint: String,
    },
}

/// A Python function of the project that cuts text into chunks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splitter {
    pub file: PathBuf,
    pub name: String,
    pub digest: Digest,
    /// The setting `tokenizer_model` as written, which only the function interprets.
    pub tokenizer: String,
}

impl Default for Chunking {
    fn default() -> Self {
        Self { size: 300, overlap: 10, method: ChunkMethod::Tokens(Tokenizer::Cl100k) }
    }
}

impl Chunking {
    /// Returns the chunks of `text`. It returns none for a custom splitter, which the caller runs.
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
        let should_trim = matches!(self.method, ChunkMethod::Sentences(_));
        let mut chunks = Vec::new();
        let mut covered_until = 0;
        for range in &ranges {
            // A character that two tokens share goes whole to the later chunk.
            let start = text.floor_char_boundary(range.start);
            let end = text.floor_char_boundary(range.end);
            // A chunk that adds only white space to the earlier chunks is not worth a model call.
            if !text[covered_until.clamp(start, end)..end].trim_start().is_empty() {
                let chunk = &text[start..end];
                chunks.push(if should_trim { chunk.trim() } else { chunk });
            }
            covered_until = end;
        }
        let bytes = chunks.iter().map(|chunk| chunk.len()).sum();
        self.check_size(text, ranges.len(), bytes, file)?;
        Ok(chunks.into_iter())
    }

    /// Fails if the chunks that a custom splitter returned for `text` are too many or too large in
    /// total.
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
        chunk_count: usize,
        chunk_bytes: usize,
        file: &InputFile,
    ) -> Result<(), InputFileError> {
        let cause = if chunk_count > MAX_CHUNKS {
            format!("it would be cut into more than {MAX_CHUNKS} chunks")
        } else if chunk_bytes > MIN_ALLOWED_BYTES.max(MAX_GROWTH_FACTOR * text.len()) {
            let min_mebibytes = MIN_ALLOWED_BYTES >> 20;
            format!(
                "its chunks would hold more than {min_mebibytes} MiB and {MAX_GROWTH_FACTOR} times its text"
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

    /// Returns the byte ranges of sliding windows over the text. `lengths` gives the byte length of
    /// each token or character. A window starts every `size - overlap` of those units. It stops
    /// early once there are more than `MAX_CHUNKS` windows.
    fn window_ranges(&self, lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
        let step = self.size - self.overlap;
        let mut windows: Vec<Range<usize>> = Vec::new();
        let mut finished_count = 0;
        let mut offset = 0;
        for (unit, length) in lengths.enumerate() {
            if windows.len() > MAX_CHUNKS {
                break;
            }
            if unit % step == 0 {
                windows.push(offset..offset);
            }
            offset += length;
            if unit + 1 == finished_count * step + self.size {
                windows[finished_count].end = offset;
                finished_count += 1;
            }
        }
        for window in &mut windows[finished_count..] {
            window.end = offset;
        }
        windows
    }

    /// Returns the byte ranges of chunks that hold as many whole sentences as fit. Each starts with
    /// the last sentences of the chunk before it, as far as they fit in the overlap. A sentence
    /// longer than a chunk becomes a chunk of its own.
    fn sentence_ranges(&self, text: &str, tokenizer: Tokenizer) -> Vec<Range<usize>> {
        let unwrapped = join_wrapped_lines(text);
        let mut ranges = Vec::new();
        let mut sentences = VecDeque::<ChunkSentence>::new();
        let mut chunk_tokens = 0;
        let mut next_start = 0;
        for end in sentence_ends(&unwrapped) {
            if ranges.len() > MAX_CHUNKS {
                break;
            }
            let start = next_start;
            next_start = end;
            let token_count = tokenizer.token_lengths(unwrapped[start..end].trim()).count();
            if token_count == 0 {
                continue;
            }
            if chunk_tokens + token_count > self.size
                && let Some(first) = sentences.front()
            {
                ranges.push(first.start..start);
                let max_repeated_tokens = self.overlap.min(self.size.saturating_sub(token_count));
                while chunk_tokens > max_repeated_tokens
                    && let Some(dropped) = sentences.pop_front()
                {
                    chunk_tokens -= dropped.token_count;
                }
            }
            sentences.push_back(ChunkSentence { start, token_count });
            chunk_tokens += token_count;
        }
        if let Some(first) = sentences.front() {
            ranges.push(first.start..text.len());
        }
        ranges
    }
}

/// Returns the row that a chunk becomes.
pub fn chunk_row(chunk: &str, file: &InputFile) -> Result<Value, InputFileError> {
    if chunk.len() > MAX_ROW_BYTES {
        let cause = format!("a chunk is larger than {} MiB", MAX_ROW_BYTES >> 20);
        return Err(InputReadError::new(None, cause, "lower `chunk_size`").with_file(&file.name));
    }
    Ok(json!({ "content": chunk }))
}

/// A sentence of the chunk that is being filled.
struct ChunkSentence {
    start: usize,
    token_count: usize,
}
