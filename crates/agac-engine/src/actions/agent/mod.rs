//! Runs agent actions. An agent is a model that works with tools over several turns, and gives its
//! reply by calling the `output` tool.
//!
//! The conversation's setup, each turn and each tool's result are stored. A task that restarts
//! therefore replays its earlier progress without calling a model or running a command.

mod ask;
pub(super) mod conversation;
pub(super) mod resources;
mod session;
mod setup;
mod tool_call;
mod tools;
mod turn_prompt;
mod watched_reads;
