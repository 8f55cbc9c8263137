//! Defines records, decides whether a stored result is current, and manages the SQLite file that
//! contains a workflow's input, results and model calls.
//!
//! This crate is internal to agac, and its interface may change in any release. It may import
//! `agac-base`, `agac-lang`, `agac-data`, `agac-llm` and `agac-workflow`.
//!
//! - [`record`] derives records, their ids and their joins from stored tasks, with no I/O. Its
//!   [`record::freshness`] module decides whether a stored result is current.
//! - [`sqlite`] reads and writes the store, and contains all the SQL.
//! - [`watch`] detects changes to the project files that a user's function has read.

pub mod record;
pub mod sqlite;
pub mod watch;
