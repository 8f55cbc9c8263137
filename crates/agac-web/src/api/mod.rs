//! The handlers of the routes under `/api`, a file for each subject. `routes.rs` gives their paths
//! and who may use them.

pub(crate) mod chat;
pub(crate) mod library;
pub(crate) mod records;
mod requested_run;
pub(crate) mod reviews;
pub(crate) mod run_control;
pub(crate) mod runs;
pub(crate) mod settings;
