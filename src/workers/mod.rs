//! Long-lived processes that run a project's own functions.

pub(crate) mod isolation;
pub(crate) mod node;
mod printed;
mod process;
mod python;
mod result_size;
pub(crate) mod transpile;

pub(crate) use self::process::Fault;
pub(crate) use self::python::{Convention, Python, interpreter};
