//! Reads seed files that are tables (CSV, Excel or Parquet), with the same reader as input files.

use std::path::Path;

use agac_base::diagnostic::{Code, Finding, Findings, SpannedText};
use agac_data::input::{DataSource, InputFile, SeedTableError};
use serde_json::Value;

use super::files::MAX_FILE_BYTES;
use super::project::Project;

pub(super) const EXTENSIONS: [&str; 5] = ["csv", "tsv", "xlsx", "xlsm", "parquet"];

/// Returns the rows of the table at `path`, which the workflow names as `written`.
pub(super) fn read(
    project: &Project,
    path: &Path,
    written: &SpannedText,
    settings: &DataSource,
    findings: &mut Findings,
) -> Result<Value, Finding> {
    let file = InputFile { name: project.display_path(path), path: path.to_owned() };
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        let message = format!("{} is larger than {} MB", file.name, MAX_FILE_BYTES >> 20);
        let finding = Code::Limit.error_at(&written.span, message);
        return Err(finding.with_hint_text("split it, or stage bulk data as input"));
    }
    let example =
        format!("write a seed's settings as `{{file: {}, SETTING: VALUE}}`", written.value);
    let table = settings.read_seed_table(&file).map_err(|error| {
        let SeedTableError { message, hint, needs_setting } = error;
        let hint = if needs_setting { format!("{hint}; {example}") } else { hint };
        Code::Syntax.error_at(&written.span, message).with_hint(hint)
    })?;
    for warning in table.warnings {
        findings.push(
            Code::InvalidValue
                .error_at(&written.span, warning)
                .with_hint_text(&example)
                .into_warning(),
        );
    }
    Ok(Value::Array(table.rows))
}
