//! Sends calls through vendors' batch services, which answer later and for less.
//!
//! A `BatchProtocol` translates one vendor's formats and does no I/O. A [`BatchClient`] talks to
//! one model's service. The requests and replies inside a batch are those of an online call.

mod anthropic;
mod client;
mod gemini;
mod mistral;
mod openai;
mod payload;
mod protocol;
mod results;
mod stored;

pub use self::client::{BatchClient, BatchCreation, BatchSearchResult};
pub use self::payload::BatchPayload;
pub use self::protocol::{BatchFinalStatus, BatchJob};
pub use self::results::BatchCallOutcome;
pub use self::stored::{Batch, BatchAccount, BatchState};
pub use crate::model::BatchOptions;
