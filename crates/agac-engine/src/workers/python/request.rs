//! Encodes a call of a Python function as the line of JSON that `python/agac_worker.py` answers.

use std::path::Path;
use std::time::Duration;

use agac_workflow::plan::PythonFunction;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::workers::error::FunctionCallError;
use crate::workers::isolation::Isolation;
use crate::workers::process::WorkerCall;
use crate::workers::result_size::ResultSize;

/// How a function is called. `agac_calls.py` has the arguments and result of each.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CallConvention {
    /// Imports the function's file, and calls nothing.
    Load,
    /// Passes the arguments as they are.
    Plain,
    /// Calls a tool with the namespaces of one record.
    Record,
    /// Calls a guard with the namespaces of one record, and returns a boolean.
    Guard,
    /// Passes strings, and returns a string or null.
    Text,
    /// Calls a tool with all the records of a file, and returns rows with their sources.
    File,
    /// Calls a `reprompt_validation` function with a model's replies.
    Validation,
    /// Calls an `expectation_check` function with a value and the rule's parameters.
    Check,
}

#[derive(Serialize)]
struct PythonRequestBody<'a> {
    convention: CallConvention,
    file: &'a Path,
    name: &'a str,
    limit: ResultSize,
    args: &'a RawValue,
}

/// An encoded request, which can be sent again if its worker turns out to be dead.
pub(super) struct PythonRequest<'a> {
    line: Vec<u8>,
    function_name: &'a str,
    result_limit: ResultSize,
}

impl<'a> PythonRequest<'a> {
    /// Encodes a call. `args` must serialize as an array.
    pub(super) fn new(
        function: &'a PythonFunction,
        isolation: &Isolation,
        convention: CallConvention,
        args: impl Serialize,
    ) -> Result<Self, FunctionCallError> {
        let unavailable = |error: serde_json::Error| FunctionCallError::Unavailable(error.into());
        let args = &to_raw_value(&args).map_err(unavailable)?;
        let limit = match convention {
            CallConvention::File | CallConvention::Plain => {
                ResultSize::file_limit(args.get().as_bytes())
            }
            _ => ResultSize::RECORD_LIMIT,
        };
        let file = &isolation.worker_path(&function.file);
        let fields = PythonRequestBody { convention, file, name: &function.name, limit, args };
        let mut line = serde_json::to_vec(&fields).map_err(unavailable)?;
        line.push(b'\n');
        Ok(Self { line, function_name: &function.name, result_limit: limit })
    }

    pub(super) fn to_call(&self, time_limit: Option<Duration>) -> WorkerCall<'_> {
        WorkerCall {
            request: &self.line,
            function_name: self.function_name,
            time_limit,
            result_limit: self.result_limit,
        }
    }
}
