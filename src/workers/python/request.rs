//! The requests that `agac_worker.py` answers.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::plan::Function;
use crate::workers::Fault;
use crate::workers::isolation::Isolation;
use crate::workers::process::Call;
use crate::workers::result_size::ResultSize;

/// How a function is called. `agac_calls.py` has the arguments and result of each.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Convention {
    Load,
    Plain,
    Record,
    Guard,
    Text,
    File,
    Validation,
    Check,
}

#[derive(Serialize)]
struct Fields<'a> {
    convention: Convention,
    file: &'a Path,
    name: &'a str,
    limit: ResultSize,
    args: &'a RawValue,
}

pub(super) struct Request<'a> {
    line: Vec<u8>,
    name: &'a str,
    result_limit: ResultSize,
}

impl<'a> Request<'a> {
    /// `args` must serialize as an array.
    pub(super) fn new(
        function: &'a Function,
        isolation: &Isolation,
        convention: Convention,
        args: impl Serialize,
    ) -> Result<Self, Fault> {
        let unavailable = |error: serde_json::Error| Fault::Unavailable(error.into());
        let args = &to_raw_value(&args).map_err(unavailable)?;
        let limit = match convention {
            Convention::File | Convention::Plain => ResultSize::file_limit(args.get().as_bytes()),
            _ => ResultSize::RECORD_LIMIT,
        };
        let file = &isolation.worker_path(&function.file);
        let fields = Fields { convention, file, name: &function.name, limit, args };
        let mut line = serde_json::to_vec(&fields).map_err(unavailable)?;
        line.push(b'\n');
        Ok(Self { line, name: &function.name, result_limit: limit })
    }

    pub(super) fn within(&self, time_limit: Option<Duration>) -> Call<'_> {
        Call { request: &self.line, label: self.name, time_limit, result_limit: self.result_limit }
    }
}
