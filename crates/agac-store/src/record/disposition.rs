//! A record's disposition (what happened to it at an action), and the counts of each disposition
//! over an action's records.

use serde::Serialize;

pub(super) const SENT_ELSEWHERE: &str = "sent_elsewhere";

/// What happened to one incoming record at one action. The names follow Agent Actions, agac's
/// predecessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Success,
    Failed,
    /// The record failed because its attempts ran out.
    Exhausted,
    /// The record failed at an earlier action, or a file tool (an action that is given a whole
    /// file's records) returned no row for it or withholds the row that it was combined into. Or it
    /// is a group that lacks too many failed records.
    Unprocessed,
    /// The record was skipped here, and passed on.
    Passthrough,
    Filtered,
    /// The record took another branch of a route, or left a loop before this round.
    SentElsewhere,
    /// A `take` had enough records before this one, and nothing else needs the action.
    NotNeeded,
    /// The task is parked until an answer comes from outside the process.
    Deferred,
    /// The record has not been reached yet, is outdated, or is to be redone.
    Pending,
}

impl Disposition {
    /// Whether the action has yet to give a result.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Deferred)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::Exhausted => "exhausted",
            Self::Unprocessed => "unprocessed",
            Self::Passthrough => "passthrough",
            Self::Filtered => "filtered",
            Self::SentElsewhere => SENT_ELSEWHERE,
            Self::NotNeeded => "not_needed",
            Self::Deferred => "deferred",
            Self::Pending => "pending",
        }
    }
}

/// How many of an action's records have each disposition. Every incoming record is in exactly one
/// count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DispositionCounts {
    pub success: u64,
    pub failed: u64,
    pub exhausted: u64,
    pub unprocessed: u64,
    pub passthrough: u64,
    pub filtered: u64,
    pub sent_elsewhere: u64,
    pub not_needed: u64,
    pub deferred: u64,
    pub pending: u64,
}

impl DispositionCounts {
    pub fn add(&mut self, disposition: Disposition) {
        let count = match disposition {
            Disposition::Success => &mut self.success,
            Disposition::Failed => &mut self.failed,
            Disposition::Exhausted => &mut self.exhausted,
            Disposition::Unprocessed => &mut self.unprocessed,
            Disposition::Passthrough => &mut self.passthrough,
            Disposition::Filtered => &mut self.filtered,
            Disposition::SentElsewhere => &mut self.sent_elsewhere,
            Disposition::NotNeeded => &mut self.not_needed,
            Disposition::Deferred => &mut self.deferred,
            Disposition::Pending => &mut self.pending,
        };
        *count += 1;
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
            + self.not_needed
            + self.skipped()
            + self.waiting()
    }
}
