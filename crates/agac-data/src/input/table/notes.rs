//! Collects the rows of a table that were left out or are in doubt, and builds the warnings about
//! them.

use crate::input::SettingPrefix;

/// A message names this many lines or cells, and counts the rest.
const MAX_LISTED_LOCATIONS: usize = 5;

/// Whether a row is a summary row, which holds totals or units and is not a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SummaryRowMatch {
    No,
    /// The row could be one, so it is read as a record, and the user is told.
    Possible,
    Certain,
}

/// A count of places in a file, such as lines or cells, with the first few listed for a message.
#[derive(Default)]
pub(super) struct TableLocations {
    listed: Vec<String>,
    count: usize,
}

impl TableLocations {
    pub(super) fn add(&mut self, location: impl FnOnce() -> String) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED_LOCATIONS {
            self.listed.push(location());
        }
    }

    /// Returns text such as `B2, B3 and 7 more`, or `None` if there are no locations.
    pub(super) fn display_list(&self) -> Option<String> {
        if self.count == 0 {
            return None;
        }
        let listed = self.listed.join(", ");
        match self.count - self.listed.len() {
            0 => Some(listed),
            more => Some(format!("{listed} and {more} more")),
        }
    }
}

/// The rows of a file that were left out, or that were kept although they may not be records.
#[derive(Default)]
pub(super) struct TableReadNotes {
    pub(super) summary_rows: TableLocations,
    pub(super) possible_summary_rows: TableLocations,
    /// The cells that hold a formula with no saved result.
    pub(super) uncalculated_cells: TableLocations,
}

impl TableReadNotes {
    pub(super) fn warnings(&self, prefix: SettingPrefix) -> impl Iterator<Item = String> {
        let setting = format!("`{prefix}summary_rows: keep`");
        let left_out = self
            .summary_rows
            .display_list()
            .map(|rows| format!("left out {rows}; to read such rows as records, set {setting}"));
        let kept = self.possible_summary_rows.display_list().map(|rows| {
            format!("kept what may be {rows}; delete a row that is no record, or set {setting}")
        });
        left_out.into_iter().chain(kept)
    }
}
