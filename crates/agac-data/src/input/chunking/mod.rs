//! Cuts a document's text into chunks, each of which becomes a row.

mod chunks;
mod sentences;
mod tokenizer;

pub use self::chunks::{ChunkMethod, Chunking, Splitter, chunk_row};
pub use self::tokenizer::Tokenizer;
