//! The store: one SQLite file for each workflow. This is the only module with SQL.
//!
//! The tables are described in `v1.sql` and `v2.sql`. [`Store`] is defined in `store.rs`, and most
//! other files add the methods for one table or one job.

mod answers;
mod batches;
mod call_metrics;
mod calls;
mod copy;
mod counts;
mod database;
mod decisions;
mod failed_inputs;
mod flusher;
mod groups;
mod location;
mod lock;
mod lookup;
mod outdated_marks;
mod outstanding_chunks;
mod previous_outcomes;
mod prune;
mod records;
mod recovery;
mod redo;
mod row_decoder;
mod row_keys;
mod row_tree_cache;
mod row_trees;
mod runs;
mod set_table;
mod setting;
mod spending;
mod staging;
mod stop;
mod store;
mod takes;
mod tasks;
mod watched_files;
mod writer;

pub use self::answers::{AnswerMove, RenewedActions, StoredAnswer, TaskPathsByCall};
pub use self::batches::{NewOutboxRequest, OutboxResult};
pub use self::call_metrics::CallMetrics;
pub use self::calls::{CallHistory, CallPurpose, CallReader, StoredCall};
pub use self::counts::StoreCounts;
pub use self::database::{StoreUpgradeState, damage_hint};
pub use self::decisions::{ReviewDecision, ReviewSubject};
pub use self::location::StoreLocation;
pub use self::outdated_marks::OutdatedCheck;
pub use self::outstanding_chunks::OutstandingChunk;
pub use self::previous_outcomes::PreviousOutcome;
pub use self::prune::Retention;
pub use self::row_keys::InputRowChange;
pub use self::row_tree_cache::RowTreeCache;
pub use self::row_trees::TreeSelection;
pub use self::set_table::{SetEntry, SetEntryId, SetRole, SetTable};
pub use self::setting::StoredSetting;
pub use self::spending::{SpendingGroup, StoredInvocation};
pub use self::staging::{RowPlace, StagingSettings, StagingTransaction};
pub use self::stop::{StopListener, StopReason};
pub use self::store::Store;
pub use self::takes::{Cutoffs, TakeResult, TakeResults};
pub use self::tasks::TaskKey;
pub use self::watched_files::UnknownReads;
pub use self::writer::{CommitReceipt, OutstandingChunkWriter, StoreWriter};
