//! The handlers of the routes under `/api`, a file for each subject. `routes.rs` gives their paths
//! and who may use them.

pub(crate) mod changes;
pub(crate) mod chat;
pub(crate) mod library;
pub(crate) mod lineage;
mod record_cells;
pub(crate) mod records;
mod requested_run;
mod review_queue;
pub(crate) mod reviews;
pub(crate) mod run_control;
pub(crate) mod run_list;
pub(crate) mod run_overview;
mod setting_version;
pub(crate) mod settings;
