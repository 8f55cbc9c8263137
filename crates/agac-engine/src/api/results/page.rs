//! Reads one page of an action's records.

use std::io::Write;
use std::sync::Arc;

use agac_store::record::{Record, RecordEnvelope};
use anyhow::Result;

use super::stored::{StoredResults, not_run_note};
use crate::api::project::{ApiNotice, ProjectApi};

/// The number of records on a page, unless another is asked for.
pub const DEFAULT_PAGE_SIZE: usize = 10;

pub struct RecordPage {
    pub records: Vec<Arc<Record>>,
    /// The number of records before the page. It is less than the offset if the offset is past the
    /// end.
    pub skipped: u64,
    /// The offset of the next page, if there is one.
    next_offset: Option<usize>,
}

impl RecordPage {
    /// The records as they are written to `target/`.
    pub fn envelopes(&self) -> Vec<RecordEnvelope> {
        self.records.iter().cloned().map(RecordEnvelope).collect()
    }

    /// Says how to get the next page, if there is one.
    pub fn next_page_note(&self) -> Option<String> {
        self.next_offset.map(|offset| format!("More follow: add --offset {offset}."))
    }
}

impl StoredResults {
    pub fn page(&self, action: &str, offset: usize, limit: usize) -> Result<RecordPage> {
        let mut remaining = self.store.records(&self.graph, self.graph.find(action)?)?;
        // `Iterator::skip` would silently discard errors.
        let mut skipped = 0;
        for record in remaining.by_ref().take(offset) {
            record?;
            skipped += 1;
        }
        let records = remaining.by_ref().take(limit).collect::<Result<_>>()?;
        let next_offset = remaining.next().map(|_| offset.saturating_add(limit));
        Ok(RecordPage { records, skipped, next_offset })
    }
}

impl ProjectApi {
    /// Writes a page of records as a JSON array on one line. It is empty before the first run.
    pub fn write_record_page(
        &self,
        workflow: &str,
        action: &str,
        offset: usize,
        limit: Option<usize>,
        mut out: impl Write,
    ) -> Result<()> {
        if !self.store_location(workflow)?.exists() {
            self.notify(ApiNotice::Note(not_run_note(workflow)));
            return Ok(writeln!(out, "[]")?);
        }
        let limit = limit.unwrap_or(DEFAULT_PAGE_SIZE);
        let page = self.results(workflow)?.page(action, offset, limit)?;
        if let Some(note) = page.next_page_note() {
            self.notify(ApiNotice::Note(note));
        }
        serde_json::to_writer(&mut out, &page.envelopes()).map_err(std::io::Error::from)?;
        Ok(writeln!(out)?)
    }
}
