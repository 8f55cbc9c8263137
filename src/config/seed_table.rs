//! Seed files that are tables. The reader of input reads them.

use std::path::Path;

use serde_json::Value;

use super::project::{MAX_FILE_BYTES, Project};
use crate::diagnostic::{Code, Finding, Findings, Text};
use crate::input::{InputFile, SeedTableError, Source};

pub(super) const EXTENSIONS: [&str; 5] = ["csv", "tsv", "xlsx", "xlsm", "parquet"];

/// The rows of the table at `path`, which the workflow names as `written`.
pub(super) fn read(
    project: &Project,
    path: &Path,
    written: &Text,
    settings: &Source,
    findings: &mut Findings,
) -> Result<Value, Finding> {
    let file = InputFile { name: project.show(path), path: path.to_owned() };
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        let message = format!("{} is larger than {} MB", file.name, MAX_FILE_BYTES >> 20);
        let finding = Code::Limit.at(&written.span, message);
        return Err(finding.fix("split it, or stage bulk data as input"));
    }
    let example =
        format!("write a seed's settings as `{{file: {}, SETTING: VALUE}}`", written.value);
    let table = settings.read_seed_table(&file).map_err(|error| {
        let SeedTableError { message, hint, needs_setting } = error;
        let hint = if needs_setting { format!("{hint}; {example}") } else { hint };
        Code::Syntax.at(&written.span, message).hint(hint)
    })?;
    for warning in table.warnings {
        findings.push(Code::InvalidValue.at(&written.span, warning).fix(&example).warning());
    }
    Ok(Value::Array(table.rows))
}
