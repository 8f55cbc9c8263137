//! Long-lived processes that run a project's own functions.

pub mod isolation;
pub mod node;
mod printed;
mod process;
mod python;
mod result_size;
pub mod transpile;

pub use self::process::FunctionCallError;
pub(crate) use self::python::CallConvention;
pub use self::python::{PythonWorkers, find_interpreter};
