//! Chooses how many more rows go through the actions above a `take`.

/// The rows of the first wave, which shows how many records a row gives.
const FIRST_WAVE_ROWS: u64 = 5;
/// The same for waves that wait for a batch or a review, of which there should be few.
const FIRST_PARKING_WAVE_ROWS: u64 = 50;

pub(super) struct WaveSizer {
    /// How many records the take wants.
    pub(super) count: u64,
    /// Whether a wave waits for a batch or a review.
    pub(super) parks_tasks: bool,
}

impl WaveSizer {
    /// Returns the size of the next wave, after `done` rows have given `found` records.
    pub(super) fn next_wave(&self, done: u64, found: u64) -> u64 {
        let missing = self.count.saturating_sub(found).max(1);
        if done == 0 {
            let first = if self.parks_tasks { FIRST_PARKING_WAVE_ROWS } else { FIRST_WAVE_ROWS };
            return missing.min(first);
        }
        // The rows that would complete the count at the rate so far.
        let expected = missing.saturating_mul(done).div_ceil(found.max(1));
        if self.parks_tasks {
            return expected.saturating_add(expected.div_ceil(10)).min(done * 20);
        }
        // While a row gives at most one record, a wave of `missing` rows wastes none. The lower
        // bound keeps the number of waves small when few records qualify.
        expected.min(missing).min(done * 2).max(done.div_ceil(10))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type RecordsOfRow = fn(u64) -> u64;

    /// Returns the rows done and the waves taken, if row `n` gives `records(n)` records.
    fn simulate(sizer: &WaveSizer, records: impl Fn(u64) -> u64) -> (u64, u64) {
        let mut done = 0;
        let mut found = 0;
        let mut waves = 0;
        while found < sizer.count {
            let end = done + sizer.next_wave(done, found);
            found += (done..end).map(&records).sum::<u64>();
            done = end;
            waves += 1;
        }
        (done, waves)
    }

    #[test]
    fn at_most_a_tenth_more_rows_are_done_than_are_needed() {
        let sizer = WaveSizer { count: 200, parks_tasks: false };
        let cases: [(RecordsOfRow, u64); 4] = [
            (|row| row % 2, 400),
            (|row| u64::from(row >= 500), 700),
            (|_| 8, 25),
            (|row| u64::from(row % 100 == 99), 20_000),
        ];
        for (records, needed) in cases {
            let (done, waves) = simulate(&sizer, records);
            assert!(done <= needed + needed.div_ceil(10) && waves <= 45, "{done} {waves}");
        }
    }

    #[test]
    fn batches_take_few_waves() {
        let (done, waves) = simulate(&WaveSizer { count: 200, parks_tasks: true }, |row| row % 2);
        assert!(done <= 440 && waves == 2, "{done} {waves}");
    }
}
