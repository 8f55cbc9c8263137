//! Runs a project's own functions in workers: long-lived Python or Node processes that answer each
//! line of JSON with another.
//!
//! `python` and [`node`] start and manage the workers of each language, and [`transpile`] prepares
//! TypeScript for Node. `process` talks to one worker, within the bounds of `print_limit` and
//! `result_size`. [`isolation`] keeps the workers of a sandbox run away from the real files.

mod error;
pub mod isolation;
pub mod node;
mod print_limit;
mod process;
mod python;
mod reply;
mod result_size;
pub mod transpile;

pub use self::error::FunctionCallError;
pub(crate) use self::python::CallConvention;
pub use self::python::{PythonWorkers, find_interpreter};
