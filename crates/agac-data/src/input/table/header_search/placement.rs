//! The result of the search for a table's header.

use std::ops::Range;

use crate::input::InputReadError;

/// Where the header is, as indexes into the rows that were searched.
pub(in crate::input::table) enum HeaderPlacement {
    /// The header's rows. There are several if group names stand above the column names.
    Found(Range<usize>),
    /// Either the row `first` or the later row `rival` could be the header.
    Ambiguous { first: usize, rival: usize },
}

impl HeaderPlacement {
    pub(in crate::input::table) fn single_row(index: usize) -> Self {
        Self::Found(index..index + 1)
    }
}

pub(in crate::input::table) fn ambiguous_header_error(
    line: u64,
    rival_line: u64,
) -> InputReadError {
    let cause = format!("the column names could be on this line or on line {rival_line}");
    InputReadError::naming_setting(line, cause, |prefix| {
        format!("set `{prefix}header_row` to their line")
    })
}
