//! Decides which task (one action's work on one record) runs next. It knows nothing of HTTP or
//! terminals.
//!
//! A run is a series of passes over the input. Each pass streams the row trees (each an input row
//! with the records made from it) from the store through some of the actions, holding only a window
//! of them in memory. Start reading at `driver`, and then follow `row_tree`, `screening` and
//! `task`.

mod aggregate;
mod candidates;
mod decision;
mod dedupe_pass;
mod driver;
mod engine;
mod file_pass;
mod file_tool;
mod group_pass;
mod limited_run;
mod ordering;
mod outdated_marks;
mod pass_memory;
mod passes;
mod prompt_memory;
mod row_tree;
mod run_context;
mod run_tasks;
mod screening;
mod set_operator;
mod settings;
mod slots;
mod take_pass;
mod task;
mod wave_size;
mod window;

pub(crate) use self::driver::execute;
pub use self::engine::EngineContext;
pub(crate) use self::run_context::is_level_idle;
pub use self::settings::{EngineSettings, ExecutionMode, InputLimits};
