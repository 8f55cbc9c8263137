//! Finds which of a table's first rows hold the column names, in hand-made files that may have a
//! title, notes, or a row of group names above the header.
//!
//! `search` decides. It uses `evidence` (do a row's cells read as names?), `titles` (are the rows
//! above it a title?), `groups` (does the header take two rows?) and `single_column`.

mod evidence;
mod groups;
mod placement;
mod search;
mod single_column;
mod titles;

pub(super) use self::evidence::{HeaderEvidence, header_evidence};
pub(super) use self::placement::{HeaderPlacement, ambiguous_header_error};
pub(super) use self::search::find_header;
