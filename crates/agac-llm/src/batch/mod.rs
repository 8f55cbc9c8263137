//! Sends calls through vendors' batch services, which answer later and at a lower price.
//!
//! A `BatchProtocol` translates one vendor's formats and does no I/O. A [`BatchClient`] talks to
//! one model's service. The requests and replies inside a batch have the same format as in an
//! online call.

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
