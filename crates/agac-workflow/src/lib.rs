//! Turns a project's files into a checked [`plan::Plan`], which the engine runs.
//!
//! - [`config`] reads and merges the files, and keeps the place of each value.
//! - [`compile`] resolves every name, checks all that can be known before a call, and builds the
//!   plan.
//! - [`plan`] holds the types of that plan.
//! - [`lint`] gives the further warnings of `agac validate`.
//! - [`locator`] finds where a part of a text was written, for diagnostics.
//!
//! This crate is internal to agac, and its API may change in any release. It may import
//! `agac-base`, `agac-lang`, `agac-data` and `agac-llm`.

pub mod compile;
pub mod config;
pub mod lint;
pub mod locator;
mod paths;
pub mod plan;
