//! Long-lived processes that run a project's own functions.

mod error_mask;
pub(crate) mod isolation;
pub(crate) mod node;
mod process;
mod python;
pub(crate) mod transpile;

pub(crate) use error_mask::ErrorMask;
pub(crate) use process::{Fault, LastWords, watcher};
pub(crate) use python::{Convention, Python, interpreter};
