//! Long-lived processes that run a project's own functions.

pub(crate) mod isolation;
pub(crate) mod node;
mod printed;
mod process;
mod python;
mod result_size;
pub(crate) mod transpile;

pub(crate) use self::process::FunctionCallError;
pub(crate) use self::python::{CallConvention, PythonWorkers, find_interpreter};
