//! How large input may be. `docs/reference/inputs.md` states the same figures.

use super::InputReadError;

pub(super) const MAX_ROW_BYTES: usize = 16 << 20;
/// Below serde_json's 128, so that the row can still be read back from inside a record.
pub(super) const MAX_ROW_DEPTH: usize = 100;
/// A document's text is held whole while it is cut.
pub(super) const MAX_TEXT_BYTES: usize = 128 << 20;

/// How far a compressed file may unpack: to the larger of `floor` and `ratio` times its size.
pub(super) struct DecompressionLimit {
    min_allowed_bytes: u64,
    max_ratio: u64,
}

impl DecompressionLimit {
    /// Office files and PDFs unpack to some 3 to 30 times their size; deflate can reach 1,032.
    pub(super) const DEFLATED: Self = Self { min_allowed_bytes: 64 << 20, max_ratio: 200 };
    /// Zstandard finds repeats that lie far apart.
    pub(super) const COLUMNAR: Self = Self { min_allowed_bytes: 1 << 30, max_ratio: 2000 };

    pub(super) fn max_unpacked_bytes(&self, packed: u64) -> u64 {
        packed.saturating_mul(self.max_ratio).max(self.min_allowed_bytes)
    }

    pub(super) fn exceeded_error(&self) -> InputReadError {
        let (floor, ratio) = (self.min_allowed_bytes >> 20, self.max_ratio);
        let cause = format!("it unpacks to more than {floor} MiB and {ratio} times its size");
        InputReadError::new(
            None,
            cause,
            "if it holds real data, save that as CSV, JSON Lines or plain text",
        )
    }
}
