//! Long-lived processes that run a project's own functions.

mod error_mask;
pub(crate) mod isolation;
pub(crate) mod node;
mod printed;
mod process;
mod python;
mod result_size;
pub(crate) mod transpile;

pub(crate) use error_mask::ErrorMask;
pub(crate) use printed::LastWords;
pub(crate) use process::{Fault, WATCHER_SCRIPT, watcher};
pub(crate) use python::{Convention, Python, interpreter};
