//! The meanings of the all-zero digest, which no hash gives in practice.
//!
//! The store keeps it in several fields where there is no real digest. As it equals no computed
//! digest, it never makes a result appear current. These values are part of the store's format.

use agac_base::digest::Digest;

const ZERO: Digest = Digest([0; 16]);

/// The `observed` digest of a task that ended before its action saw the record, as at a guard.
pub const NOT_OBSERVED: Digest = ZERO;

/// The `basis` of a task that is kept in the store but no longer matches any record.
pub(super) const INVALIDATED_BASIS: Digest = ZERO;

/// The `key` of a run task that the next run must do again.
pub(super) const INVALIDATED_RUN_KEY: Digest = ZERO;

/// The `definition` of each action in the graph of a stepped run, in which edits do not outdate
/// results.
pub(super) const STEPPED_DEFINITION: Digest = ZERO;

/// The digest of the empty row that a run-level action is given in place of a record.
pub(super) const NO_ROW_DIGEST: Digest = ZERO;

/// The `definition` under which the store watches the files of the project's own splitters, the
/// functions that cut input into chunks.
pub(crate) const SPLITTERS_DEFINITION: Digest = ZERO;
