//! Counts of what became of an action's records.

use serde::Serialize;

use super::Disposition;

/// Every incoming record is in exactly one count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DispositionCounts {
    pub success: u64,
    pub failed: u64,
    pub exhausted: u64,
    pub unprocessed: u64,
    pub passthrough: u64,
    pub filtered: u64,
    pub sent_elsewhere: u64,
    pub deferred: u64,
    pub pending: u64,
}

impl DispositionCounts {
    pub fn add(&mut self, disposition: Disposition) {
        *match disposition {
            Disposition::Success => &mut self.success,
            Disposition::Failed => &mut self.failed,
            Disposition::Exhausted => &mut self.exhausted,
            Disposition::Unprocessed => &mut self.unprocessed,
            Disposition::Passthrough => &mut self.passthrough,
            Disposition::Filtered => &mut self.filtered,
            Disposition::SentElsewhere => &mut self.sent_elsewhere,
            Disposition::Deferred => &mut self.deferred,
            Disposition::Pending => &mut self.pending,
        } += 1;
    }

    pub fn failures(&self) -> u64 {
        self.failed + self.exhausted
    }

    pub fn skipped(&self) -> u64 {
        self.passthrough + self.unprocessed
    }

    pub fn waiting(&self) -> u64 {
        self.deferred + self.pending
    }

    pub fn total(&self) -> u64 {
        self.success
            + self.failures()
            + self.filtered
            + self.sent_elsewhere
            + self.skipped()
            + self.waiting()
    }
}
