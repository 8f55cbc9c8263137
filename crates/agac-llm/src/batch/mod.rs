//! Vendors' batch services: another way to deliver the same calls.
//!
//! A [`Protocol`](protocol::Protocol) translates and does no I/O. A [`Desk`] makes the exchanges
//! with one model's service. Requests and replies inside a batch are those of an online call.

mod anthropic;
mod desk;
mod gemini;
mod ledger;
mod mistral;
mod openai;
mod parcel;
mod protocol;
mod results;

pub use desk::{BatchClient, BatchCreation, BatchSearchResult};
pub use ledger::{Batch, BatchAccount, BatchState};
pub use parcel::BatchPayload;
pub use protocol::{BatchFinalStatus, BatchJob};
pub use results::BatchCallOutcome;

use super::{Model, RunMode, Vendor};

/// What an action says of its batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchOptions {
    /// These two can only lower the vendor's limits.
    pub max_requests: Option<usize>,
    pub max_bytes: Option<usize>,
    /// Whether a request that the results leave out is sent again. It may have been billed.
    pub resends_missing: bool,
}

impl Model {
    /// Whether its calls wait for a batch.
    pub fn is_batched(&self) -> bool {
        self.run_mode == RunMode::Batch && self.emulated_batch_workers().is_none()
    }

    /// Ollama has no batch service, so its batch is so many ordinary calls at a time.
    pub fn emulated_batch_workers(&self) -> Option<usize> {
        let is_ollama = matches!(self.vendor, Vendor::Ollama | Vendor::OllamaCloud);
        (is_ollama && self.run_mode == RunMode::Batch).then_some(self.batch_max_workers)
    }
}
