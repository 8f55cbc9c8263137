//! The limits on the size of input. `docs/reference/inputs.md` states the same figures.

pub(super) const MAX_ROW_BYTES: usize = 16 << 20;
/// This is below serde_json's limit of 128, so that a row can still be read from inside a record.
pub(super) const MAX_ROW_DEPTH: usize = 100;
/// A document's text is limited because all of it is kept in memory while it is cut into chunks.
pub(super) const MAX_TEXT_BYTES: usize = 128 << 20;
