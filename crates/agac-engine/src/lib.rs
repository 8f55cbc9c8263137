//! The engine that runs workflows, and the API that agac's user interfaces call.
//!
//! This crate is internal to agac, and promises no stable interface. A caller, such as the command
//! line, the web page or the MCP server, starts at [`api`].
//!
//! - [`api`] has the typed queries and commands for one project.
//! - [`context`] holds an open project's location, environment variables and Node worker.
//! - [`runner`] takes a plan through a run, from reading its input to writing its results.
//! - [`scheduler`] decides which task runs when. A task is one action's work on one record.
//! - [`actions`] does a task: a model call, a tool, an agent or a review.
//! - [`workers`] runs the project's Python and TypeScript in child processes.
//! - [`distributed`] sends tasks to other machines.
//! - [`stepping`] has the runs that a user advances one level at a time.
//! - [`sandbox`] checks a run on fake answers against the project's expectations.
//! - [`event`] lists what a run reports while it works.
//! - `backlog` is the bounded queue of finished records that wait to be written out.
//! - [`output`] writes `target/`, and builds the reports that users read.
//!
//! It may import `agac-base`, `agac-lang`, `agac-data`, `agac-llm`, `agac-workflow`, `agac-agent`
//! and `agac-store`. It never imports `clap`, `axum` or `candle`.

pub mod actions;
pub mod api;
mod backlog;
pub mod context;
pub mod distributed;
pub mod event;
pub mod output;
pub mod runner;
pub mod sandbox;
pub mod scheduler;
pub mod stepping;
mod tokens;
pub mod workers;
