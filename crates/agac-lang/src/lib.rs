//! The small languages that users write inside a workflow. This crate does no I/O.
//!
//! This crate is internal to agac, and its API may change in any release. Of the agac crates, it
//! may import only `agac-base`.
//!
//! - [`expr`]: the guard language, in which a condition decides whether an action runs on a record.
//! - [`template`]: Jinja templates, for prompts and for workflow files.
//! - [`schema`]: output schemas, and finding the JSON in a model's reply.
//! - [`checks`]: the `expect` rules on an action's output, their verdicts, and feedback to a model.
//! - [`bash_policy`]: the rules that decide whether an agent may run a shell command.

pub mod bash_policy;
pub mod checks;
pub mod expr;
pub mod schema;
pub mod template;
