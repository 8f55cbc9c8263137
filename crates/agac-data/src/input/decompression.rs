//! Limits the unpacked size of a compressed input file, so that a small file cannot exhaust memory.
//! `docs/reference/inputs.md` states the same figures.

use super::InputReadError;

/// A file may unpack to `min_allowed_bytes` or to `max_ratio` times its size, whichever is more.
pub(super) struct DecompressionLimit {
    min_allowed_bytes: u64,
    max_ratio: u64,
}

impl DecompressionLimit {
    /// Office files and PDFs unpack to some 3 to 30 times their size; deflate can reach 1,032.
    pub(super) const DEFLATED: Self = Self { min_allowed_bytes: 64 << 20, max_ratio: 200 };
    /// Parquet gets a higher limit, since Zstandard finds repeats that lie far apart.
    pub(super) const COLUMNAR: Self = Self { min_allowed_bytes: 1 << 30, max_ratio: 2000 };

    pub(super) fn max_unpacked_bytes(&self, packed_bytes: u64) -> u64 {
        packed_bytes.saturating_mul(self.max_ratio).max(self.min_allowed_bytes)
    }

    pub(super) fn exceeded_error(&self) -> InputReadError {
        let min_mebibytes = self.min_allowed_bytes >> 20;
        let ratio = self.max_ratio;
        let cause =
            format!("it unpacks to more than {min_mebibytes} MiB and {ratio} times its size");
        InputReadError::new(
            None,
            cause,
            "if it holds real data, save that as CSV, JSON Lines or plain text",
        )
    }
}
